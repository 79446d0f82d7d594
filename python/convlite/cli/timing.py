"""Times repeated calls."""

import time
from collections.abc import Callable

_LEAST_SAMPLES = 3


def sample(call: Callable[[], object], seconds: float) -> list[float]:
    """The microseconds of each call made in about `seconds`, sorted, after a fifth of that spent warming up."""
    warm = time.perf_counter() + seconds / 5
    call()
    while time.perf_counter() < warm:
        call()
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(samples) < _LEAST_SAMPLES:
        call()
        samples.append(1e6 * (time.perf_counter() - start))
    return sorted(samples)
