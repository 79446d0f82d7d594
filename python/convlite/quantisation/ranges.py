"""The range that 8 bits are to cover, from the values that a tensor took."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .network import Array

LEVELS = 256

_BINS = 4096
_COUNTED_AT_ONCE = 1 << 16
_PERCENTILE = 99.999
_CANDIDATES = 48


class Range(NamedTuple):
    """It always includes zero."""

    low: float = 0
    high: float = 0

    def union(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))


class Histogram:
    """Counts the values other than zero, which is exact in any range. Of a large tensor it counts an even sample."""

    def __init__(self, extremes: Range) -> None:
        self.edges = np.linspace(extremes.low, extremes.high, _BINS + 1)
        self.counts = np.zeros(_BINS, np.int64)
        self._random = np.random.default_rng(0)

    def add(self, tensor: Array) -> None:
        values = tensor.ravel()
        if values.size > _COUNTED_AT_ONCE:
            values = values[self._random.integers(values.size, size=_COUNTED_AT_ONCE)]
        low, high = self.edges[[0, -1]].astype(np.float32)
        if high > low:
            bins = ((values[values != 0] - low) / (high - low) * _BINS).astype(np.intp)
            self.counts += np.bincount(bins.clip(0, _BINS - 1), minlength=_BINS)

    def range_of(self, first: int, end: int) -> Range:
        return Range().union(Range(float(self.edges[first]), float(self.edges[end])))


def _percentile(histogram: Histogram) -> Range:
    below = np.concatenate([[0], histogram.counts.cumsum()])
    spare = int(below[-1] * (1 - _PERCENTILE / 100))
    if spare == 0:
        return histogram.range_of(0, _BINS)
    return histogram.range_of(int(below.searchsorted(spare, "right")) - 1, int(below.searchsorted(below[-1] - spare)))


def _divergence(counts: Array, first: int, end: int) -> float:
    """Kullback and Leibler's, between the counts clipped to those bins and what 256 levels keep of those bins."""
    kept = counts[first:end].astype(np.float64)
    clipped = kept.copy()
    clipped[0] += counts[:first].sum()
    clipped[-1] += counts[end:].sum()
    used = clipped > 0
    levels = np.arange(len(kept)) * LEVELS // len(kept)
    coarse = np.bincount(levels, kept)[levels][used] / np.bincount(levels, used)[levels][used]
    coarse = np.maximum(coarse, 0.5)  # Outliers may have been clipped into an empty level.
    shares = clipped[used] / clipped.sum()
    return float(np.sum(shares * np.log(shares * coarse.sum() / coarse)))


def _entropy(histogram: Histogram) -> Range:
    edges, counts = histogram.edges, histogram.counts
    if not counts.any():
        return histogram.range_of(0, _BINS)
    # Flat parts of a picture make spikes, which would outweigh the shape of the rest.
    neighbours = np.pad(counts, 1, "edge")
    counts = np.minimum(counts, 2 * np.maximum(neighbours[:-2], neighbours[2:]) + 1)
    bounds = np.abs(edges).max() * np.geomspace(1, 1 / 8, _CANDIDATES)
    spans = [(int(edges.searchsorted(-bound)), int(edges.searchsorted(bound, "right")) - 1) for bound in bounds]
    return histogram.range_of(*min(spans, key=lambda span: _divergence(counts, *span)))


CLIPPING: dict[str, Callable[[Histogram], Range]] = {"percentile": _percentile, "entropy": _entropy}
