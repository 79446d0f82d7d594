"""What is measured, how outputs are checked, and how results are shown."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = Sequence[NDArray[Any]]

# The most that ‖y − reference‖ / ‖reference‖ may be. bf16 has three bits fewer than fp16.
TOLERANCES = {"fp32": 2e-5, "fp16": 5e-3, "bf16": 4e-2}
PRECISIONS = (*TOLERANCES, "int8")


class Row(NamedTuple):
    network: str
    batch: int
    precision: str

    def __str__(self) -> str:
        return f"{self.network}:{self.batch}:{self.precision}"


@dataclass
class Result:
    """Figures for which less is better. A peer that refused the network has none."""

    label: str
    convlite: float
    peers: dict[str, float] = field(default_factory=dict)
    error: float | None = None

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.convlite if self.peers else None


class WrongOutputError(Exception):
    """A row is not timed if convlite's answer is wrong."""


def relative_errors(outputs: Arrays, reference: Arrays) -> list[float]:
    errors = []
    for output, wanted in zip(outputs, reference, strict=True):
        if output.shape != wanted.shape:
            raise WrongOutputError(f"an output has shape {output.shape}, not {wanted.shape}")
        difference = np.linalg.norm(output.astype(np.float64) - wanted)
        errors.append(float(difference and difference / np.linalg.norm(wanted.astype(np.float64))))
    return errors


def checked_error(row: Row, outputs: Arrays, reference: Arrays) -> float:
    """The relative error of the worst output."""
    error = float(np.max(relative_errors(outputs, reference)))
    if not error <= TOLERANCES[row.precision]:
        raise WrongOutputError(f"the error is {error:.2g}, past {TOLERANCES[row.precision]:g}")
    return error


def table_head(peers: Sequence[str]) -> str:
    titles = ["convlite", *peers, "best ÷ ours", "error"]
    return _line("", titles) + "\n" + _line("-" * 34, ["-" * 11] * len(titles))


def table_row(result: Result, peers: Sequence[str]) -> str:
    figures = [result.convlite, *(result.peers.get(peer) for peer in peers)]
    cells = ["refused" if figure is None else f"{figure:.{max(0, 4 - len(str(int(figure))))}f}" for figure in figures]
    cells.append("" if result.ratio is None else f"{result.ratio:.2f}")
    cells.append("" if result.error is None else f"{result.error:.1e}")
    return _line(result.label, cells)


def summary(results: Sequence[Result]) -> str:
    ratios = [result.ratio for result in results if result.ratio is not None]
    if not ratios:
        return "No peer ran."
    return f"Geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.2f}; least {min(ratios):.2f}"


def _line(label: str, cells: Sequence[str]) -> str:
    return f"| {label:34} | " + " | ".join(f"{cell:>11}" for cell in cells) + " |"
