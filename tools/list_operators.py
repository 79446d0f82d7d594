"""Rewrites the lists in docs/operators.md, or in the file that is named, from the library's operator table."""

import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import convlite

ONLY_IN_FILES = [
    "If",
    "Loop",
    "Scan",
    "ConcatFromSequence",
    "SequenceAt",
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceErase",
    "SequenceInsert",
    "SequenceLength",
    "SplitToSequence",
]
MARK = "<!-- tools/list_operators.py writes the rest of this page. -->\n"


def listing() -> str:
    by_domain = defaultdict(list)
    for operator in sorted([*convlite.operators(), *ONLY_IN_FILES]):
        domain, _, name = operator.rpartition(".")
        by_domain[domain or "ai.onnx"].append(f"`{name}`")
    return "".join(
        f"\n## {domain} ({len(names)})\n\n{textwrap.fill(', '.join(names), 120)}\n"
        for domain, names in by_domain.items()
    )


if __name__ == "__main__":
    page = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1] / "docs" / "operators.md"
    page.write_text(page.read_text("utf-8").partition(MARK)[0] + MARK + listing(), "utf-8")
