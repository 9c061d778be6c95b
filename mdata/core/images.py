"""The one image loader. Pixels are upright 8-bit RGB, (rows, columns, 3), whatever the file holds."""

import io
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mdata.core.errors import MdataError
from mdata.core.files import write_atomically

Pixels = NDArray[np.uint8]

JPEG_QUALITY = 92


class ImageError(MdataError):
    """An image that is missing, damaged or too large."""


def image_size(path: Path) -> tuple[int, int]:
    """The upright width and height, from the header."""
    try:
        with Image.open(path) as image:
            return image.size[::-1] if image.getexif().get(0x0112, 1) > 4 else image.size
    except OSError as error:
        raise ImageError(f"{path}: {error}") from error


def load_image(path: Path, longest_side: int | None = None) -> Pixels:
    """The image's pixels, shrunk (never enlarged) to `longest_side` if that is given."""
    try:
        with Image.open(io.BytesIO(path.read_bytes())) as image:
            if longest_side:
                image.thumbnail((longest_side, longest_side), reducing_gap=1)
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError as error:
        raise ImageError(f"{path}: {error}") from error


def save_image(path: Path, pixels: Pixels) -> None:
    """Write a JPEG or a PNG, by the suffix."""
    quality = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if path.suffix == ".jpg" else []
    _, encoded = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)
    write_atomically(path, encoded.data)
