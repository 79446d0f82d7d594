"""Loads models and runs them."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from . import _native, hub
from .files import read_bytes
from .options import Allocator, Log, Options
from .ports import in_order, to_ports

Source = str | os.PathLike[str] | bytes | bytearray | memoryview
Opener = Callable[[_native.Options], _native.Model]


class Model:
    """A network on a device, from `load` or `Graph.build`. Any number of threads may run it at once.

    A pickled model holds its options and its source, which is a file's absolute path if it came from one.
    """

    def __init__(
        self, opener: Opener, options: Options, path: Path | None = None, handle: _native.Model | None = None
    ) -> None:
        self._recipe = (opener, options, path)
        self.path = path
        self.handle = handle or opener(options.native())
        self.device: str = self.handle.device()
        self.inputs = to_ports(self.handle.inputs())
        self.outputs = to_ports(self.handle.outputs())
        self.metadata: Mapping[str, str] = self.handle.metadata()

    def run(self, inputs: Any, *, out: Any = None, stream: int | None = None) -> list[Any]:
        """Returns the outputs, in the order of `self.outputs`.

        `inputs` is one tensor, a list of them or a mapping from names. NumPy arrays give NumPy arrays. DLPack tensors
        give `Tensor`s on the same device; on a GPU the work is only queued, on their stream or else on `stream`.
        `out` takes tensors to write, in the same forms.
        """
        inputs, out = self.arrange(inputs, out)
        return self.handle.run(inputs, out, stream)

    def arrange(self, inputs: Any, out: Any) -> tuple[Sequence[Any], Sequence[Any] | None]:
        """The tensors of a run, in the order of the ports."""
        if out is not None:
            out = in_order(out, self.outputs, self.handle.find_output)
        return in_order(inputs, self.inputs, self.handle.find_input), out

    def __reduce__(self) -> tuple[type["Model"], tuple[Opener, Options, Path | None]]:
        return Model, self._recipe

    def __repr__(self) -> str:
        return f"convlite.Model(device={self.device!r}, inputs={self.inputs}, outputs={self.outputs})"


def _contents(source: Source) -> bytes:
    return read_bytes(source) if isinstance(source, (str, os.PathLike)) else bytes(source)


def _open_file(path: Path, weights: Path | None, options: _native.Options) -> _native.Model:
    return _native.Model.load(path, weights, options)


def _open_bytes(data: bytes, weights: bytes | None, options: _native.Options) -> _native.Model:
    return _native.Model.load_memory(data, weights, options)


def _open_resnet(path: Path, options: _native.Options) -> _native.Model:
    from .hub.resnet import assemble  # It builds on this module.

    return assemble(path).open(options)


def load(
    source: Source,
    device: str = "auto",
    precision: str | None = None,
    threads: int | None = None,
    *,
    weights: Source | None = None,
    affinity: Sequence[int] = (),
    allocator: Allocator | None = None,
    log: Log | None = None,
) -> Model:
    """Opens an ONNX model or a Darknet cfg, from a path or from its bytes.

    Args:
        source: The file, its contents, or "hf:OWNER/NAME[/FILE]" to download it from Hugging Face.
        device: "cpu", "cuda", "cuda:N", or "auto" for the first usable GPU or else the CPU.
        precision: "fp32", "fp16", "bf16", or None for the model's own. Inputs and outputs keep their types.
        threads: The most CPU threads that one run uses; by default all that the process may use.
        weights: For a cfg; by default the .weights file beside it.
        affinity: The cores to which the library's threads are pinned while they serve this model.
        allocator: The source of packed weights, arenas and new outputs on the device.
        log: Gets a level and a message for each plan that is made, as `logging.getLogger().log` can.
    """
    path = hub.locate(source).absolute() if isinstance(source, (str, os.PathLike)) else None
    opener: Opener
    if path is not None and hub.is_resnet(path):
        opener = partial(_open_resnet, path)
    elif path is not None and (weights is None or isinstance(weights, (str, os.PathLike))):
        opener = partial(_open_file, path, None if weights is None else Path(weights).absolute())
    else:
        opener = partial(_open_bytes, _contents(path or source), None if weights is None else _contents(weights))
    return Model(opener, Options(device, precision, threads, tuple(affinity), allocator, log), path)
