"""The files that a command's arguments stand for, and the pictures in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ... import Error
from ...extras import import_extra
from ...files import PICTURE_SUFFIXES, VIDEO_SUFFIXES, expand
from ...pictures import Pixels, read_picture

# In seconds. Some containers only estimate their duration.
_DURATION_SLACK = 1


@dataclass(frozen=True)
class Frame:
    """A picture's place in a video."""

    number: int
    seconds: float
    rate: Fraction


@dataclass
class Picture:
    """A picture file, or one frame of a video. It ends with a `result`, or an `error` that says why not."""

    path: str
    frame: Frame | None = None
    pixels: Pixels | None = None
    contents: bytes | None = None  # The file, where it is decoded on another machine.
    result: Any = None
    error: str | None = None

    def load(self) -> Pixels:
        if self.pixels is None:
            self.pixels = read_picture(self.path if self.contents is None else self.contents, self.path)
        return self.pixels


def is_video(path: str) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def list_files(arguments: Iterable[str]) -> list[Picture]:
    """Files as they are given; the pictures and videos in folders, at any depth; and those that patterns match."""
    files: list[Picture] = []
    for argument in arguments:
        found = [Picture(path) for path in expand(argument, PICTURE_SUFFIXES | VIDEO_SUFFIXES)]
        files += found or [Picture(argument, error=f'found no pictures or videos in "{argument}"')]
    return files


def _decode_whole(container: Any, stream: Any) -> Iterator[Any]:
    """FFmpeg takes the end of a file that was cut short for the end of the video."""
    count, seconds = 0, 0.0
    for packet in container.demux():
        if packet.pts is not None:
            seconds = max(seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        for frame in packet.decode() if packet.stream.index == stream.index else ():
            count += 1
            yield frame
    if count == 0:
        raise Error("it has no frames")
    stated = (container.duration or 0) / 1e6
    if 0 < seconds < stated - _DURATION_SLACK:
        raise Error(f"it ends after {seconds:.1f} of its {stated:.1f} seconds")


def _frames(path: str) -> Iterator[Picture]:
    av = import_extra("av", "video")
    # FFmpeg would take a name with a colon for an address, and would follow the addresses in a playlist.
    with Path(path).open("rb") as file, av.open(file, container_options={"protocol_whitelist": "none"}) as container:
        if not container.streams.video:
            raise Error("it has no video stream")
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        stated = stream.average_rate or stream.guessed_rate or 25
        rate = Fraction(stated.numerator, stated.denominator)
        for number, frame in enumerate(_decode_whole(container, stream)):
            upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
            seconds = float(number / rate) if frame.time is None else frame.time
            yield Picture(path, Frame(number, seconds, rate), upright)


def pictures_in(files: Iterable[Picture]) -> Iterator[Picture]:
    """Each video gives its frames, decoded. Picture files are left for `Picture.load`."""
    for file in files:
        if file.error is not None or not is_video(file.path):
            yield Picture(file.path, error=file.error)
            continue
        try:
            yield from _frames(file.path)
        except Exception as error:  # FFmpeg reports damage with many kinds of exception.
            yield Picture(file.path, error=f'cannot read "{file.path}": {getattr(error, "strerror", None) or error}')
