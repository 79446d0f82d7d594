"""The ONNX Backend API. It needs the onnx package.

>>> outputs = convlite.backend.prepare(onnx.load("net.onnx"), "CUDA").run([x])
"""

from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from .model import Model, load
from .options import devices


class PreparedModel(base.BackendRep):
    """A loaded model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes what `Model.run` does. The outputs are NumPy arrays, by position or by name."""
        return self._outputs(*map(np.asarray, self.model.run(inputs)))


class Backend(base.Backend):
    """Devices are "CPU", "CUDA" and "CUDA:N". Keywords of `convlite.load` pass through, and others are ignored."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **keywords: Any) -> PreparedModel:
        options = {name: keywords[name] for name in ("precision", "threads", "affinity") if name in keywords}
        return PreparedModel(load(model.SerializeToString(), device.lower(), **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **keywords: Any
    ) -> tuple[Any, ...]:
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        ports = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", keywords.get("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", ports, results), opset_imports=[opset])
        return cls.prepare(onnx.shape_inference.infer_shapes(model), device, **keywords).run(arrays)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return any(device.lower() in (known.name, known.name.partition(":")[0]) for known in devices())


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
