"""What commands print. Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")


def printable(text: str) -> str:
    """Escapes what a terminal would obey, since names come from other people's files."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def complain(message: str) -> None:
    """Lines after the first are indented, so that none can pass for a message of its own."""
    first, *rest = map(printable, message.split("\n"))
    print(f"convlite: {first}", *(f"  {line.lstrip()}" for line in rest), sep="\n", file=sys.stderr)


def emit(as_json: bool, record: Mapping[str, Any], lines: Iterable[str]) -> None:
    print(json.dumps(record) if as_json else "\n".join(map(printable, lines)), flush=True)


def table(rows: Sequence[Sequence[object]], alignments: str) -> list[str]:
    """`alignments` has "<" or ">" for each column."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell!s:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True)).rstrip()
        for row in rows
    ]


def shape_text(shape: Sequence[int | None] | None) -> str:
    return "[...]" if shape is None else f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def duration_text(microseconds: float) -> str:
    return f"{microseconds:.1f} µs" if microseconds < 1000 else f"{microseconds / 1000:.2f} ms"


def with_progress(items: Iterable[_Item], total: int | None, title: str = "") -> Iterator[_Item]:
    """Shows a bar if standard error is a terminal."""
    if total == 1 or not sys.stderr.isatty():
        yield from items
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    terminal = console.Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        title, *columns, console=terminal, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        yield from bar.track(items, total)
