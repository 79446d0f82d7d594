"""Saves the small models that the tests run, as the fuzz targets' seeds."""

import functools
import hashlib
import weakref
from pathlib import Path

import numpy as np

import convlite

LARGEST_SEED = 32_000
# One ONNX file in so many also seeds the scripts of calls, which spend most of their time elsewhere.
SHARE_FOR_CALLS = 32


def source_of(model):
    opener = model._recipe[0]
    source = opener.args[0] if getattr(opener, "args", None) else None
    if isinstance(source, Path) and source.is_file() and source.stat().st_size <= LARGEST_SEED:
        return source.read_bytes()
    return source if isinstance(source, bytes) and len(source) <= LARGEST_SEED else b""


def with_inputs(file, arrays):
    """The ONNX file with its inputs' shapes fixed, and with the values of all but the first, which often are sizes."""
    import onnx

    model = onnx.load_from_string(file)
    for port in model.graph.input:
        if port.name not in arrays:
            continue
        tensor = onnx.numpy_helper.from_array(arrays[port.name], port.name)
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, tensor.data_type, tensor.dims))
        if port.name != next(iter(arrays)):
            model.graph.initializer.append(tensor)
    model.graph.ClearField("value_info")
    return model.SerializeToString()


def save(folder, model, inputs):
    file = source_of(model)
    is_onnx = file.startswith(b"\x08")
    arrays = dict(zip((port.name for port in model.inputs), inputs, strict=False))
    if is_onnx and all(isinstance(array, np.ndarray) and array.nbytes <= LARGEST_SEED for array in arrays.values()):
        file = with_inputs(file, arrays)
    if not 0 < len(file) <= LARGEST_SEED:
        return
    name = hashlib.sha1(file).hexdigest()
    is_for_calls = not is_onnx or int(name, 16) % SHARE_FOR_CALLS == 0
    for target in ["onnx" if is_onnx else "darknet", *["calls"] * is_for_calls]:
        (folder / target).mkdir(parents=True, exist_ok=True)
        (folder / target / name).write_bytes(file)


def record(folder, patch):
    """From now on, saves each model after its first run, or as it is given to a vision task."""
    run, start_task = convlite.Model.run, convlite.tasks.Task.__init__
    saved = weakref.WeakSet()

    def save_once(model, inputs):
        if model not in saved:
            saved.add(model)
            save(folder, model, inputs)

    @functools.wraps(run)
    def recording_run(model, inputs, **options):
        results = run(model, inputs, **options)
        save_once(model, model.arrange(inputs, None)[0])
        return results

    def recording_start(task, model, *arguments, **options):
        start_task(task, model, *arguments, **options)
        if isinstance(model, convlite.Model):
            save_once(model, [])

    patch.setattr(convlite.Model, "run", recording_run)
    patch.setattr(convlite.tasks.Task, "__init__", recording_start)
