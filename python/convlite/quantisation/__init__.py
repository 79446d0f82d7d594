"""Makes 8-bit ONNX models. The modules that need the onnx package are imported on first use."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InvalidArgumentError
from ..extras import import_extra
from ..files import refuse_overwriting, replacing
from ..model import load
from ..tasks import Preprocessor
from .agreement import Agreement, compare, task_of
from .samples import PictureSamples, Progress, list_pictures, spread

METHODS = ("minmax", "percentile", "entropy")
DEFAULT_METHOD = "percentile"
DEFAULT_TOLERANCE = 0.15
DEFAULT_LIMIT = 500

__all__ = ["Agreement", "Quantisation", "quantize"]


@dataclass(frozen=True)
class Quantisation:
    """What was written. An error is the change in the last layers' results, as a share of their deviation."""

    samples: int
    quantised: list[str]
    """The layers that work on integers."""
    floating: Mapping[str, float]
    """The layers that were kept in floating point, each with the error that quantising it alone makes."""
    error: float
    agreement: Agreement | None
    """On the calibration pictures, for a classifier, a detector or a segmenter."""


def _quietly(items: Iterable[Any], total: int, title: str) -> Iterable[Any]:
    return items


def _check(method: str, tolerance: float, limit: int) -> None:
    if method not in METHODS:
        raise InvalidArgumentError(f"unknown method {method!r}: the methods are {', '.join(METHODS)}")
    if not tolerance > 0:
        raise InvalidArgumentError(f"the tolerance is {tolerance}, but must be positive")
    if limit < 1:
        raise InvalidArgumentError(f"the limit is {limit}, but must be positive")


def quantize(
    model: str | os.PathLike[str],
    samples: Any,
    output: str | os.PathLike[str],
    *,
    tensors: bool = False,
    method: str = DEFAULT_METHOD,
    tolerance: float = DEFAULT_TOLERANCE,
    keep: Sequence[str] = (),
    limit: int = DEFAULT_LIMIT,
    weights: str | os.PathLike[str] | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Progress = _quietly,
    **settings: Any,
) -> Quantisation:
    """Calibrates a model and writes it in 8 bits, as standard ONNX. The file appears whole or not at all.

    Args:
        model: An ONNX file, a Darknet cfg or "hf:OWNER/NAME[/FILE]". `weights`, `device` and `threads` are `load`'s.
        samples: A folder, a pattern, or a list of those and of pictures as a task takes them.
        output: The file to write. It is replaced if it exists, unless it is one of the inputs.
        tensors: The samples are not pictures, but each the inputs of one `Model.run`.
        method: "minmax", "percentile" or "entropy": how each tensor's range is chosen.
        tolerance: A layer stays in floating point if its error alone is past this. With `math.inf` none does.
        keep: More layers that stay in floating point, by name or by a pattern with * and ?.
        limit: The most samples that are used. They are taken evenly from all.
        progress: Wraps each long loop. It gets the items, their number and a title, and yields the items.
        settings: A task's, such as `preset` and `names`. The file states them all, so that it needs none.
    """
    import_extra("onnx", "quantize")
    from .calibration import Calibration
    from .preparation import prepare
    from .source import read_source

    _check(method, tolerance, limit)
    if tensors and settings:
        raise InvalidArgumentError(f"tensors are used as they are, so they take no {', '.join(settings)}")
    given = list(samples) if tensors else list_pictures(samples)
    if not given:
        raise InvalidArgumentError(f"there are no {'tensors' if tensors else 'pictures'} to calibrate on")
    chosen = [given[index] for index in spread(len(given), limit)]
    original = load(model, device, threads=threads, weights=weights)
    source, files = read_source(original, weights)
    refuse_overwriting(Path(output), [*files, settings.get("names"), *given])

    with replacing(Path(output)) as file:
        network = prepare(source)
        inputs: Sequence[Any] = chosen
        task = None
        if not tensors:
            preprocessor = Preprocessor(original, **settings)
            inputs, task = PictureSamples(preprocessor, chosen), task_of(preprocessor, chosen[0])
            network.state(preprocessor.settings_in_force())
        open_bytes = partial(load, device=original.device, threads=threads)
        calibration = Calibration(network, inputs, open_bytes, progress)
        kept = calibration.named([keep] if isinstance(keep, str) else keep)
        calibration.equalise()
        calibration.find_ranges(method)
        floating = {layer: calibration.error([layer]) for layer in kept}
        floating |= calibration.sensitive([layer for layer in calibration.layers if layer not in kept], tolerance)
        layers = [layer for layer in calibration.layers if layer not in floating]
        if not layers:
            raise InvalidArgumentError("every layer would stay in floating point: raise the tolerance, or keep fewer")

        contents = calibration.quantised(layers).to_bytes()
        result = open_bytes(contents)
        report = Quantisation(
            len(chosen),
            [layer.name for layer in layers],
            {layer.name: floating[layer] for layer in calibration.layers if layer in floating},
            calibration.error(layers),
            None if task is None else compare(task, result, progress(chosen, len(chosen), "agreement")),
        )
        file.write(contents)
    return report
