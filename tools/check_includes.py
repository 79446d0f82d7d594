"""Checks that each folder includes only what its place in the layout allows.

Usage: check_includes.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "c_api/include"
SHARED = ("src/core", "src/ops", "src/graph")
# What each folder may include besides its own files. A folder that is not listed may include nothing else.
MAY_INCLUDE = {
    "src/core": (),
    "src/ops": ("src/core",),
    "src/graph": ("src/core", "src/ops"),
    "src/formats": SHARED,
    "src/cpu": SHARED,
    "src/cuda": SHARED,
    "lite": (*SHARED, "src/formats", "src/cpu", "src/cuda"),
    PUBLIC: (),
    "c_api": (*SHARED, "src/formats", "lite", PUBLIC),
    "python": (PUBLIC,),
    "examples": (PUBLIC,),
}
# Others see only the headers at the top of these.
BACKENDS = ("src/cpu", "src/cuda")

INCLUDE_PATH = (".", "src", PUBLIC)
SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def folder_of(file: Path) -> str:
    listed = (folder for folder in MAY_INCLUDE if file.is_relative_to(folder))
    return max(listed, key=len, default=str(file.parent))


def includes(root: Path, file: Path) -> Iterator[tuple[int, Path]]:
    """The project's own files that `file` includes, each with its line's number."""
    for number, line in enumerate((root / file).read_text("utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            candidates = ((root / folder / match[1]).resolve() for folder in (file.parent, *INCLUDE_PATH))
            if found := next((path for path in candidates if path.is_file() and path.is_relative_to(root)), None):
                yield number, found.relative_to(root)


def is_allowed(file: Path, header: Path) -> bool:
    own, other = folder_of(file), folder_of(header)
    is_private = other in BACKENDS and header.parent != Path(other)
    return other == own or (other in MAY_INCLUDE.get(own, ()) and not is_private)


def main(root: Path) -> int:
    tops = {Path(folder).parts[0] for folder in MAY_INCLUDE}
    files = sorted(
        path.relative_to(root) for top in tops for path in (root / top).rglob("*") if path.suffix in SUFFIXES
    )
    faults = [
        f"{file}:{number}: {folder_of(file)} may not include {header}"
        for file in files
        for number, header in includes(root, file)
        if not is_allowed(file, header)
    ]
    print(*faults, f"include order: {len(faults)} faults in {len(files)} files", sep="\n")
    return 1 if faults or not files else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]))
