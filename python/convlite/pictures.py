"""Picture files as the 8-bit arrays that the vision tasks take."""

import io
import os

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from .errors import FileError, InvalidArgumentError

Pixels = NDArray[np.uint8]


def from_image(image: Image.Image) -> Pixels:
    """The upright picture as [height, width, 3] RGB. Transparency is ignored."""
    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        raise InvalidArgumentError("a floating-point picture has no defined range: convert it to 8 or 16 bits")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to 255 instead of scaling it.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.mode == "P":
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_picture(source: str | os.PathLike[str] | bytes, name: str | None = None) -> Pixels:
    """Decodes a file, or a file's contents, to [height, width, 3] RGB, turned as its EXIF data says."""
    name = name or ("the picture" if isinstance(source, bytes) else os.fspath(source))
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            return from_image(image)
    except UnidentifiedImageError:
        raise FileError(f'cannot read "{name}": it is not a picture in a known format') from None
    except Exception as error:  # Pillow's decoders report damage with many kinds of exception.
        raise FileError(f'cannot read "{name}": {getattr(error, "strerror", None) or error}') from error


def from_any(picture: object) -> Pixels:
    """From a Pillow image, a file's path or a file's contents."""
    if isinstance(picture, Image.Image):
        return from_image(picture)
    if isinstance(picture, (str, os.PathLike, bytes)):
        return read_picture(picture)
    raise InvalidArgumentError(f"a picture is a path, bytes, an image or an array, not {type(picture).__name__}")
