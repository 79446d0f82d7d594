"""The `convlite` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from .. import Error, __version__
from . import bench, check, classify, demo, detect, evaluate, inspect, quantize, run, segment
from .report import complain

_COMMANDS = {
    "demo": demo,
    "classify": classify,
    "detect": detect,
    "segment": segment,
    "eval": evaluate,
    "quantize": quantize,
    "run": run,
    "bench": bench,
    "inspect": inspect,
    "check": check,
}
_PIPE_CLOSED = 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("convlite", description="Runs trained vision networks on the CPU and on GPUs.")
    parser.add_argument("--version", action="version", version=f"convlite {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON line for each result")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 if anything failed, or 2 for wrong usage."""
    args = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = _COMMANDS[args.command].run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again as it exits.
        return _PIPE_CLOSED
    except (Error, OSError) as error:
        complain(str(error))
        return 1
    return status
