"""Runs a network on samples, to find its tensors' ranges and the layers that 8 bits would spoil."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ..errors import InvalidArgumentError, UnsupportedError
from ..model import Model
from .equalisation import equalised, find_bundles
from .network import Array, Network
from .parameters import by_channel
from .placement import Layer, Placement
from .ranges import CLIPPING, Histogram, Range
from .rewriting import quantised
from .samples import Progress, spread

_TRIAL_SAMPLES = 8
_EQUALISING_SAMPLES = 32


def _require_numbers(name: str, tensor: Array) -> None:
    if tensor.size == 0 or not np.isfinite(tensor).all():
        raise InvalidArgumentError(f'tensor "{name}" is empty or not finite: check the inputs and their preprocessing')


class Calibration:
    """`samples` are inputs of `Model.run`, and are read several times. `load` opens the bytes of a model."""

    def __init__(
        self, network: Network, samples: Sequence[Any], load: Callable[[bytes], Model], progress: Progress
    ) -> None:
        self._network = network
        self._samples = samples
        self._load = load
        self._progress = progress
        self._placement = Placement(network)
        self._ranges: dict[str, Range] = {}
        self._means: dict[Layer, Array] = {}
        self.layers = self._placement.layers
        if not self.layers:
            raise UnsupportedError("the model has no convolution or product with constant float weights to quantise")
        self._trials = [samples[index] for index in spread(len(samples), _TRIAL_SAMPLES)]
        self._expected = self._run_trials(network)
        for name, tensor in zip(self._placement.ends, self._expected, strict=True):
            _require_numbers(name, tensor)

    def named(self, patterns: Sequence[str]) -> list[Layer]:
        found = []
        for pattern in patterns:
            matches = [layer for layer in self.layers if layer.name == pattern or fnmatchcase(layer.name, pattern)]
            if not matches:
                names = ", ".join(layer.name for layer in self.layers)
                raise InvalidArgumentError(f'no layer is called "{pattern}": the layers are {names}')
            found += matches
        return found

    def equalise(self) -> None:
        all_held = self._placement.groups(self.layers).keys()
        bundles = [each for each in find_bundles(self._network) if each.tensors & all_held]
        held = {name for each in bundles for name in each.tensors & all_held}
        samples = [self._samples[index] for index in spread(len(self._samples), _EQUALISING_SAMPLES)]
        peaks: dict[str, Array] = {}
        for name, tensor in self._watch(held, samples, "channels"):
            peaks[name] = np.maximum(np.abs(tensor).max((0, *range(2, tensor.ndim))), peaks.get(name, 0))
        self._network = equalised(self._network, bundles, peaks)

    def find_ranges(self, method: str) -> None:
        sources = set[str]().union(*self._placement.groups(self.layers).values())
        nodes = {layer: self._network.nodes[layer.position] for layer in self.layers}
        readers = defaultdict(list)
        for layer, node in nodes.items():
            readers[node.input[0]].append(layer)
        self._ranges = dict.fromkeys(sources, Range())
        for name, tensor in self._watch(sources | readers.keys(), self._samples, "ranges"):
            if name in sources:
                seen = Range(float(tensor.min(initial=0)), float(tensor.max(initial=0)))
                self._ranges[name] = self._ranges[name].union(seen)
            for layer in readers[name]:
                share = by_channel(nodes[layer], tensor).mean(1) / len(self._samples)
                self._means[layer] = self._means.get(layer, 0) + share
        if method in CLIPPING:
            histograms = {name: Histogram(extremes) for name, extremes in self._ranges.items()}
            for name, tensor in self._watch(sources, self._samples, "histograms"):
                histograms[name].add(tensor)
            self._ranges = {name: CLIPPING[method](histogram) for name, histogram in histograms.items()}

    def quantised(self, layers: Sequence[Layer]) -> Network:
        return quantised(self._network, self._placement, layers, self._ranges, self._means)

    def error(self, layers: Sequence[Layer]) -> float:
        """How far quantising those moves the last layers' results, as a share of their standard deviations."""
        pairs = zip(self._run_trials(self.quantised(layers)), self._expected, strict=True)
        return math.sqrt(np.mean([np.mean((got - wanted) ** 2) / (wanted.var() or 1) for got, wanted in pairs]))

    def sensitive(self, layers: Sequence[Layer], tolerance: float) -> dict[Layer, float]:
        """Those whose error alone is past the tolerance. A run of layers that is within it is not searched further."""
        found: dict[Layer, float] = {}
        if not layers or tolerance == math.inf:
            return found

        def search(part: Sequence[Layer]) -> Iterator[Layer]:
            if (error := self.error(part)) <= tolerance:
                yield from part
            elif len(part) == 1:
                found[part[0]] = error
                yield part[0]
            else:
                yield from search(part[: len(part) // 2])
                yield from search(part[len(part) // 2 :])

        for _ in self._progress(search(layers), len(layers), "sensitivity"):
            pass
        return found

    def _watch(self, tensors: Collection[str], samples: Sequence[Any], title: str) -> Iterator[tuple[str, Array]]:
        """Each of the tensors for each sample."""
        if not tensors:
            return
        probe = self._load(self._network.giving(sorted(tensors)).to_bytes())
        for sample in self._progress(samples, len(samples), title):
            for name, tensor in zip(sorted(tensors), probe.run(sample), strict=True):
                _require_numbers(name, tensor)
                yield name, tensor

    def _run_trials(self, network: Network) -> list[Array]:
        model = self._load(network.giving(self._placement.ends).to_bytes())
        runs = [model.run(sample) for sample in self._trials]
        return [np.concatenate([each.ravel() for each in end], dtype=np.float64) for end in zip(*runs, strict=True)]
