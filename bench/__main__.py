"""Checks convlite's outputs, times it beside its peers in the same run, and prints the ratios."""

import argparse
import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import results
from .results import Result, Row


class Suite(NamedTuple):
    title: str
    rows: Sequence[str]
    peers: Sequence[str]
    precision: str
    measure: Callable[[Row, Sequence[str]], list[Result]]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="NETWORK[:BATCH[:PRECISION]]", help="by default the device's whole table")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--peers", help="with commas: onnxruntime, openvino on the CPU; cudnn, compile on the GPU; or none")
    add("--batch", type=int, default=1, help="for the rows that name none")
    add("--precision", choices=list(results.PRECISIONS), help="likewise; by default fp32 on the CPU, fp16 on the GPU")
    add("--rounds", type=int, default=7, help="how many turns each engine gets")
    add("--threads", type=int, default=2, help="for every engine on the CPU")
    add("--avx2", action="store_true", help="hold convlite and OpenVINO to AVX2; ONNX Runtime has no such setting")
    add("--wide", action="store_true", help="on the CPU, the tests' other float networks, beside ONNX Runtime")
    add("--start", action="store_true", help="on the CPU, measure the time to a first result, and peak memory")
    return parser


def _suite(options: argparse.Namespace) -> Suite:
    if options.device == "cuda":
        from . import gpu

        timer = functools.partial(gpu.measure, rounds=options.rounds)
        return Suite(f"Microseconds on {gpu.processor()}", gpu.ROWS, gpu.PEERS, "fp16", timer)

    from . import cpu, int8

    if options.avx2:
        os.environ.update(CONVLITE_CPU="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
    measure = cpu.measure_start if options.start else cpu.measure
    title = f"{'Starting' if options.start else 'Milliseconds'} on {options.threads} threads of {cpu.processor()}"
    peers = ("openvino",) if options.avx2 else ("onnxruntime",) if options.wide else cpu.PEERS
    timer = functools.partial(measure, threads=options.threads, rounds=options.rounds)
    rows = int8.ROWS if options.precision == "int8" else cpu.WIDE_ROWS if options.wide else cpu.ROWS
    return Suite(title, rows, peers, "fp32", timer)


def _row(text: str, batch: int, precision: str) -> Row:
    network, given_batch, given_precision = [*text.split(":", 2), "", ""][:3]
    if not (given_batch or "1").isdigit() or (given_precision or precision) not in results.PRECISIONS:
        sys.exit(f"{text} is not NETWORK[:BATCH[:PRECISION]] with a precision among {', '.join(results.PRECISIONS)}")
    return Row(network, int(given_batch or batch), given_precision or precision)


def main(arguments: Sequence[str] | None = None) -> int:
    import convlite

    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    suite = _suite(options)
    peers = suite.peers if options.peers is None else [peer for peer in options.peers.split(",") if peer != "none"]
    if not set(peers) <= set(suite.peers):
        parser.error(f"the peers here are {', '.join(suite.peers)}")
    rows = [_row(text, options.batch, options.precision or suite.precision) for text in options.rows or suite.rows]

    print(suite.title, results.table_head(peers), sep="\n\n", flush=True)
    measured: list[Result] = []
    failures: list[str] = []
    for row in rows:
        try:
            for result in suite.measure(row, peers):
                measured.append(result)
                print(results.table_row(result, peers), flush=True)
        except (results.WrongOutputError, convlite.Error, FileNotFoundError) as error:
            failures.append(f"FAILED {row}: {error}")
    print("", *([] if options.start else [results.summary(measured)]), *failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
