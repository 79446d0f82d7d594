"""Profiles models on the GPU, and lists the launches that matter and are far from their floors.

A launch's floor is the largest of its arithmetic's time, its bytes' time and the cost of a launch.
"""

import argparse
import sys
from collections.abc import Sequence

import convlite

from . import cpu, trained, zoo

LAUNCH_MICROSECONDS = 2
LEAST_SHARE = 0.05
MOST_FLOORS = 5


def floors(step: convlite.Timing) -> float:
    return step.microseconds / max(step.arithmetic_microseconds, step.memory_microseconds, LAUNCH_MICROSECONDS)


def large_steps(steps: Sequence[convlite.Timing]) -> list[convlite.Timing]:
    """Those with more than `LEAST_SHARE` of the time, the farthest from its floor first."""
    total = sum(step.microseconds for step in steps)
    return sorted((step for step in steps if step.microseconds > LEAST_SHARE * total), key=floors, reverse=True)


def _profile(name: str, precision: str | None) -> list[convlite.Timing]:
    darknet = zoo.data_folder() / "darknet" / f"{name}.cfg"
    path = darknet if darknet.exists() else zoo.onnx_file(name)
    return convlite.Context(convlite.load(path, "cuda", precision)).profile(trained.input_for(name, path))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.floors", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help="by default every float one that the tests hold")
    parser.add_argument("--precision", choices=["fp32", "fp16", "bf16"], help="by default each model's own")
    options = parser.parse_args(arguments)
    darknet = sorted(path.stem for path in (zoo.data_folder() / "darknet").glob("*.cfg"))
    names = options.networks or [*cpu.ROWS, *darknet, *cpu.WIDE_ROWS]
    failed = 0
    for name in names:
        steps = _profile(name, options.precision)
        total, large = sum(step.microseconds for step in steps), large_steps(steps)
        worst = f"its large ones take at most {floors(large[0]):.1f} floors" if large else "none is large"
        print(f"{name}: {total:.0f} µs in {len(steps)} launches; {worst}", flush=True)
        far = [step for step in large if floors(step) > MOST_FLOORS]
        for step in far:
            figures = f"{step.microseconds:.1f} µs, {step.microseconds / total:.0%}, {floors(step):.1f} floors"
            print(f"    FAILED {figures}: {step.layer} by {step.kernel} {step.detail}", flush=True)
        failed += bool(far)
    print(f"\n{len(names) - failed} of {len(names)} networks have no large launch past {MOST_FLOORS} floors")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
