"""Writes drawn pictures and videos into a folder, never over a file that is there."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image

from ...extras import import_extra
from .sources import Frame, Picture

_KEPT_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
_LONGEST_STEM_BYTES = 200


class Folder:
    """Names each result after its source, with a number if that name is taken. Close it to finish the last video."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._taken: Counter[tuple[str, str]] = Counter()
        self._open_video = ExitStack()
        self._video: tuple[str, Any] | None = None

    def close(self) -> None:
        self._open_video.close()

    def save(self, picture: Picture, image: Image.Image) -> str:
        """A picture keeps a JPEG's or WebP's format, and is otherwise a PNG. A frame goes into an MP4."""
        if picture.frame is not None:
            return self._add_frame(picture.path, picture.frame, image)
        suffix = Path(picture.path).suffix
        if suffix.lower() not in _KEPT_FORMATS:
            return self.save_png(picture, image)
        with self._create(picture.path, suffix) as file:
            image.save(file, _KEPT_FORMATS[suffix.lower()], quality=92)
            return file.name

    def save_png(self, picture: Picture, image: Image.Image) -> str:
        with self._create(picture.path, ".png" if picture.frame is None else f".{picture.frame.number:06}.png") as file:
            image.save(file, "PNG")
            return file.name

    @contextmanager
    def _create(self, source: str, ending: str) -> Iterator[BinaryIO]:
        """A new file, which is removed if the block does not end well."""
        file = self._open_new(source, ending)
        try:
            with file:
                yield file
        except BaseException:
            Path(file.name).unlink()
            raise

    def _open_new(self, source: str, ending: str) -> BinaryIO:
        stem = Path(source).stem.encode(errors="replace")[:_LONGEST_STEM_BYTES].decode(errors="ignore")
        while True:
            taken = self._taken[stem, ending]
            try:
                return (self._path / (f"{stem}-{taken + 1}{ending}" if taken else stem + ending)).open("xb")
            except FileExistsError:
                self._taken[stem, ending] += 1

    def _add_frame(self, source: str, frame: Frame, image: Image.Image) -> str:
        av = import_extra("av", "video")
        if frame.number == 0 or self._video is None:
            self.close()
            file = self._open_video.enter_context(self._create(source, ".mp4"))
            container = self._open_video.enter_context(av.open(file, "w", "mp4"))
            opened = container.add_stream("h264", rate=frame.rate.limit_denominator(1001), options={"preset": "fast"})
            codec = opened.codec_context
            codec.width, codec.height = (side + side % 2 for side in image.size)  # 4:2:0 needs even sides.
            self._open_video.callback(lambda: container.mux(opened.encode(None)))
            self._video = file.name, opened
        name, stream = self._video
        stream.container.mux(stream.encode(av.VideoFrame.from_image(image)))
        return name
