"""Objects and their captions, drawn on a picture."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mdata.core.geometry import box_ring
from mdata.core.images import Pixels
from mdata.core.objects import Objects

COLOURS = ("#00e5ff", "#ffea00", "#ff4081", "#76ff03", "#ff9100", "#b388ff", "#1de9b6", "#ff8a80")
GREY = "#9e9e9e"

# Pillow's default font has no Chinese. These come with Windows, macOS and most Linux desktops.
_CHINESE_FONTS = ("msyh.ttc", "Hiragino Sans GB.ttc", "NotoSansCJK-Regular.ttc")


def class_colour(classes: Sequence[str], label: str) -> str:
    return COLOURS[classes.index(label) % len(COLOURS)] if label in classes else GREY


def drawn(pixels: Pixels, objects: Objects, scale: float, colours: Sequence[str], captions: Sequence[str]) -> Pixels:
    """A copy of `pixels`, which show the objects' image at `scale`. A caption lies within an outline, or on a box."""
    picture, side = pixels.copy(), max(pixels.shape)
    for shape, colour in zip(objects, colours, strict=True):
        rings = [
            np.rint((ring * scale - 0.5) * 16).astype(np.int32) for ring in shape.outline or [box_ring(shape.box_xyxy)]
        ]
        cv2.polylines(picture, rings, True, tuple(bytes.fromhex(colour[1:])), 1 + side // 1000, cv2.LINE_AA, shift=4)
    for shape, colour, caption in zip(objects, colours, captions, strict=True):
        if caption:
            tag = _tag(caption, colour, max(10, side // 90))[: len(picture), : picture.shape[1]]
            x0, y0, x1, y1 = (scale * edge for edge in shape.box_xyxy)
            rows, columns, _ = tag.shape
            x, y = ((x0 + x1 - columns) / 2, (y0 + y1 - rows) / 2) if shape.outline else (x0, y0 - rows)
            left = int(min(max(x, 0), picture.shape[1] - columns))
            top = int(min(max(y, 0), len(picture) - rows))
            picture[top : top + rows, left : left + columns] = tag
    return picture


@lru_cache(maxsize=4096)
def _tag(text: str, colour: str, size_px: int) -> Pixels:
    font = _font(size_px, text.isascii())
    tag = Image.new("RGB", (round(font.getlength(text)) + 4, round(1.25 * size_px)), "#1c1c1c")
    ImageDraw.Draw(tag).text((2, tag.height / 2), text, colour, font, anchor="lm")
    return np.asarray(tag)


@cache
def _font(size_px: int, is_ascii: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in () if is_ascii else _CHINESE_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size_px)
    return ImageFont.load_default(size_px)
