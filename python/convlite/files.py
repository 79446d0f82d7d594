"""Finds and reads the user's files, and writes files without harming any."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import FileError, InvalidArgumentError

PICTURE_SUFFIXES = frozenset(
    [".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"]
)
VIDEO_SUFFIXES = frozenset(
    [".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"]
)


def expand(argument: str, suffixes: Collection[str]) -> list[str]:
    """A file as it is given; or those with the suffixes in a folder, at any depth, or among a pattern's matches.

    The case of a suffix does not count, in a pattern either.
    """
    if Path(argument).is_dir():
        pattern = f"{glob.escape(argument.rstrip('/'))}/**"
    elif not os.path.lexists(argument) and glob.escape(argument) != argument:
        stem, suffix = os.path.splitext(argument)  # noqa: PTH122 (Path would drop a leading "./")
        any_case = "".join(f"[{letter.lower()}{letter.upper()}]" for letter in suffix)
        pattern = stem + any_case if suffix.lower() in suffixes else argument
    else:
        return [argument]
    paths = glob.glob(pattern, recursive=True)  # noqa: PTH207 (Path.glob takes hidden files, but no absolute pattern)
    return sorted(path for path in paths if Path(path).suffix.lower() in suffixes and not Path(path).is_dir())


def weights_file(cfg: str | os.PathLike[str], given: str | os.PathLike[str] | None) -> Path:
    """A Darknet model's: the one that is given, or else the one beside its cfg."""
    return Path(given or Path(cfg).with_suffix(".weights"))


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise FileError(f'cannot read "{path}": {error.strerror}') from error


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    """The lines of a UTF-8 file, however they end."""
    try:
        return re.split(r"\r\n?|\n", read_bytes(path).decode("utf-8-sig"))
    except UnicodeError as error:
        raise FileError(f'cannot read "{path}": save it as UTF-8 ({error})') from error


def refuse_overwriting(output: Path, inputs: Iterable[object]) -> None:
    """Inputs that are not paths are passed over."""
    paths = (Path(each) for each in inputs if isinstance(each, (str, os.PathLike)))
    if output.exists() and any(path.exists() and output.samefile(path) for path in paths):
        raise InvalidArgumentError(f'"{output}" is one of the inputs, and will not be overwritten')


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` only if the block ends well."""
    if path.exists() and not path.is_file():
        raise FileError(f'cannot write "{path}": it is not a regular file')
    target = path.resolve()
    draft = target.with_name(f".convlite-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except (FileError, BrokenPipeError):
        raise
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise FileError(f'cannot write "{path}": {error.strerror}') from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def writing(path: Path) -> AbstractContextManager[BinaryIO]:
    """As `replacing`, but a pipe or a device is written directly."""
    return path.open("wb") if path.exists() and not path.is_file() else replacing(path)
