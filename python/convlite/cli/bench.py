"""Times a model, and with --profile each of its steps."""

import argparse
import json
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import Context, Model, Tensor, Timing, devices
from ..files import refuse_overwriting, writing
from . import arguments, tensors, timing
from .report import duration_text, emit, shape_text, table

_QUEUED_RUNS = 20


def _seconds(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds up to 3600")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    tensors.add_inputs(parser)
    arguments.add_device(parser)
    parser.add_argument("--seconds", type=_seconds, default=2, help="how long to measure; by default 2")
    parser.add_argument("--profile", action="store_true", help="list the steps, slowest first")
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="write the steps for Perfetto or Chrome")


def _resident_time(model: Model, inputs: dict[str, Any], seconds: float) -> float:
    """Microseconds a run, with the tensors on the GPU and the runs queued back to back."""
    context = Context(model, stream=0)
    resident = {name: Tensor(array).to(model.device) for name, array in inputs.items()}
    context.bind(resident, out=context.run(resident))

    def run_many() -> None:
        for _ in range(_QUEUED_RUNS):
            context.run()
        context.wait()

    return statistics.median(timing.sample(run_many, seconds)) / _QUEUED_RUNS


def _chrome_trace(steps: Sequence[Timing]) -> dict[str, Any]:
    events = []
    start = 0.0
    for layer, kernel, detail, microseconds, *_ in steps:
        event = {"name": layer or kernel, "cat": kernel, "args": {"kernel": kernel, "detail": detail}}
        events.append(event | {"ph": "X", "ts": start, "dur": microseconds, "pid": 0, "tid": 0})
        start += microseconds
    return {"traceEvents": events}


def _distance(step: Timing, limit: float) -> str:
    return f"{step.microseconds / limit:.1f}×" if limit else ""


def _profile_lines(steps: Sequence[Timing]) -> list[str]:
    total = sum(step.microseconds for step in steps) or 1
    has_limits = any(step.memory_microseconds for step in steps)
    rows = [("µs", "share", *(("of arithmetic", "of memory") if has_limits else ()), "layer", "kernel", "")]
    for step in sorted(steps, key=lambda step: -step.microseconds):
        limits = (step.arithmetic_microseconds, step.memory_microseconds) if has_limits else ()
        times = (f"{step.microseconds:.1f}", f"{step.microseconds / total:.1%}")
        rows.append((*times, *(_distance(step, limit) for limit in limits), step.layer, step.kernel, step.detail))
    return table(rows, ">>>><<<" if has_limits else ">><<<")


def run(args: argparse.Namespace) -> int:
    start = time.perf_counter()
    model = arguments.load_model(args)
    loading = time.perf_counter() - start
    if args.trace:
        refuse_overwriting(args.trace, [*arguments.model_files(args), *tensors.input_files(args, model)])
    inputs = tensors.make_inputs(args, model)
    start = time.perf_counter()
    model.run(inputs)
    first = 1e6 * (loading + time.perf_counter() - start)
    samples = timing.sample(lambda: model.run(inputs), args.seconds)

    times = {"first": first, "median": statistics.median(samples), "best": samples[0]}
    times["p90"] = samples[len(samples) * 9 // 10]
    meanings = ["from the file to the first result", f"of {len(samples)} runs, from host arrays to host arrays", "", ""]
    if model.device != "cpu":
        times["device"] = _resident_time(model, inputs, args.seconds)
        meanings.append("a run, queued back to back on tensors that stay on the GPU")
    shapes = {name: array.shape for name, array in inputs.items()}
    record = {"model": args.model, "device": model.device, "inputs": shapes, "runs": len(samples)}
    record |= {f"{name}_us": round(value, 2) for name, value in times.items()}
    where = f"{model.device} ({dict(devices())[model.device]})"
    title = f"{args.model} on {where}, {' '.join(map(shape_text, shapes.values()))}"
    lines = [title, *table([*zip(times, map(duration_text, times.values()), meanings, strict=True)], "<><")]

    steps = Context(model).profile(inputs) if args.profile or args.trace else []
    if args.profile:
        record["steps"] = [step._asdict() for step in steps]
        lines += ["", *_profile_lines(steps)]
    if args.trace:
        with writing(args.trace) as file:
            file.write(json.dumps(_chrome_trace(steps)).encode())
    emit(args.json, record, lines)
    return 0
