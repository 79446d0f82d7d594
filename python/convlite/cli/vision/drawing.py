"""Draws results on their pictures."""

import colorsys
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...pictures import Pixels
from ...tasks import Detection, Prediction

Colour = tuple[int, int, int]


def class_colour(label: int) -> Colour:
    """Steps of the golden angle keep neighbouring classes apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb(label * 0.381966 % 1, 0.65, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


class _Canvas:
    def __init__(self, pixels: Pixels) -> None:
        self.image = Image.fromarray(pixels).copy()
        self.draw = ImageDraw.Draw(self.image)
        self.line = max(2, max(self.image.size) // 300)
        self.font = ImageFont.load_default(7 * self.line)
        self.caption_height = 10 * self.line

    def caption(self, x: float, y: float, result: Detection | Prediction) -> None:
        text = f"{result.label if result.name is None else result.name} {result.score:.2f}"
        width = self.draw.textlength(text, self.font) + 2 * self.line
        x, y = max(0, min(x, self.image.width - width)), max(0, y)
        self.draw.rectangle((x, y, x + width, y + self.caption_height), class_colour(result.label))
        self.draw.text((x + self.line, y + self.caption_height / 2), text, "black", self.font, "lm")


def draw_detections(pixels: Pixels, detections: Sequence[Detection]) -> Image.Image:
    canvas = _Canvas(pixels)
    for detection in reversed(detections):
        corners = np.nan_to_num(np.reshape(detection.box, (2, 2))).clip(0, np.subtract(canvas.image.size, 1))
        x1, y1, x2, y2 = np.sort(corners, axis=0).ravel().tolist()
        canvas.draw.rectangle((x1, y1, x2, y2), outline=class_colour(detection.label), width=canvas.line)
        canvas.caption(x1, y1 - canvas.caption_height, detection)
    return canvas.image


def draw_predictions(pixels: Pixels, predictions: Sequence[Prediction]) -> Image.Image:
    canvas = _Canvas(pixels)
    for row, prediction in enumerate(predictions):
        canvas.caption(0, row * canvas.caption_height, prediction)
    return canvas.image


def paint_mask(mask: Pixels) -> Image.Image:
    """A palette picture whose values are the labels."""
    image = Image.fromarray(mask)
    image.putpalette([0, 0, 0, *(part for label in range(1, 256) for part in class_colour(label))])
    return image


def draw_mask(pixels: Pixels, mask: Pixels) -> Image.Image:
    """Tints every class but the first, which is the background."""
    opacity = Image.fromarray((mask > 0) * np.uint8(140))
    return Image.composite(paint_mask(mask).convert("RGB"), Image.fromarray(pixels), opacity)
