"""The one image loader. Pixels are upright 8-bit RGB, (rows, columns, 3), whatever the file holds."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from mdata.core.content import JPEG_END, content_id, decoded_picture, jpeg_picture, png_picture
from mdata.core.errors import MdataError
from mdata.core.files import write_atomically
from mdata.core.objects import Floats
from mdata.core.text import tr

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"}
)
MAX_PIXELS = 170_000_000
MAX_SIDE_PX = 200_000
JPEG_QUALITY = 92
MISSING = tr("the image is missing; if it moved, run `mdata relink OLD NEW`")

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF")
_SUFFIXES = {
    "JPEG": ".jpg",
    "AVIF": ".avif",
    "MPO": ".jpg",
    "PNG": ".png",
    "BMP": ".bmp",
    "WEBP": ".webp",
    "TIFF": ".tif",
}
_ENDINGS = {".jpg": JPEG_END, ".png": b"IEND\xaeB`\x82"}
_REDUCED = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_SENSOR_BITS = (1, 8, 10, 12, 14, 16)
_HOT_PIXEL_SHARE = 0.001
_TOO_LARGE = tr(
    "the image has more than {megapixels} megapixels or {side:,} pixels a side; cut it into tiles",
    megapixels=MAX_PIXELS // 10**6,
    side=MAX_SIDE_PX,
)

# EXIF orientation -> what makes the stored pixels upright: swap the axes, then mirror x, then mirror y.
_UPRIGHT = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


class ImageError(MdataError):
    """An image that is missing, damaged or too large."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = Path(path), cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Header(NamedTuple):
    width: int  # upright
    height: int
    orientation: int  # EXIF; 1 when the stored pixels are upright
    suffix: str  # of the format that the file really has
    content: str = ""  # see `content_id`; only `read_header` and `load_with_content` work it out

    def upright_points(self, stored_xy: Floats) -> Floats:
        """Where points given on the stored pixels lie on the upright image."""
        swap, *mirror = _UPRIGHT[self.orientation]
        points = stored_xy[:, ::-1] if swap else stored_xy
        return np.where(mirror, np.array([self.width, self.height]) - points, points)


def read_header(path: Path | str, data: bytes | None = None) -> Header:
    """The header of the file, or of `data` in its place. A file that was cut off is an error."""
    with _opened(path, data) as (file, image):
        return _with_content(_header(image), file, image, scan_start=file.tell())


def _with_content(header: Header, file: BinaryIO, image: Image.Image, scan_start: int) -> Header:
    """`scan_start` is where Pillow left the file on opening it: of a JPEG, it reads just what precedes the scan."""
    file.seek(-8, os.SEEK_END)
    ends_well = header.suffix in _ENDINGS and file.read().endswith(_ENDINGS[header.suffix])
    if header.suffix == ".jpg":
        picture = jpeg_picture(file, scan_start, has_trailer=not ends_well or image.format == "MPO")
    else:
        picture = png_picture(file) if header.suffix == ".png" else decoded_picture(image.tobytes())
    if not ends_well:
        image.draft(None, (1, 1))  # cameras append data behind the picture, so only decoding can tell
        image.load()
    return header._replace(content=content_id(header[:3], picture))


def taken_at(path: Path) -> str | None:
    """When the camera says it took the photo, as text that sorts by time."""
    with _opened(path) as (_, image):
        exif = image.getexif()
        taken = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal) or exif.get(ExifTags.Base.DateTime)
        return str(taken) if taken else None


def load_image(path: Path, longest_side: int | None = None) -> Pixels:
    """The image's pixels, shrunk (never enlarged) to `longest_side` if that is given."""
    return load_with_header(path, longest_side)[0]


def load_with_header(path: Path, longest_side: int | None = None, data: bytes | None = None) -> tuple[Pixels, Header]:
    with _opened(path, data) as (file, image):
        header = _header(image)
        return _decoded(header, file, image, longest_side), header


def load_with_content(path: Path, longest_side: int | None = None) -> tuple[Pixels, Header]:
    """`load_image` and `read_header` in one. On a small image, opening it costs more than decoding it."""
    with _opened(path) as (file, image):
        header, scan_start = _header(image), file.tell()
        pixels = _decoded(header, file, image, longest_side)
        return pixels, _with_content(header, file, image, scan_start)


def _decoded(header: Header, file: BinaryIO, image: Image.Image, longest_side: int | None) -> Pixels:
    shrink = max(1, max(image.size) / longest_side) if longest_side else 1
    if header.suffix == ".jpg" and image.mode != "CMYK":
        file.seek(0)
        pixels = _decode_jpeg(file.read(), shrink)
    else:
        pixels = _to_rgb(file, image)
    return _resized(_upright(pixels, header), header.width / shrink, header.height / shrink)


def load_values(path: Path) -> tuple[NDArray, Pixels | None]:
    """A mask's numbers as they are stored, upright: (rows, columns), or with RGB or RGBA behind. And any palette."""
    with _opened(path) as (_, image):
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise ImageError(path, "the mask has several pages; save one mask for each photo")
        header = _header(image)
        palette = None
        if image.mode == "P":
            colours = (image.getpalette() or []) + [0] * 768
            palette = np.array(colours[:768], np.uint8).reshape(-1, 3)
        elif image.mode == "1":
            image = image.convert("L")
        elif len(image.getbands()) > 1 and image.mode != "RGB":
            image = image.convert("RGBA")
        return _upright(np.asarray(image), header), palette


def _upright(pixels: NDArray, header: Header) -> NDArray:
    swap, mirror_x, mirror_y = _UPRIGHT[header.orientation]
    if swap:
        pixels = cv2.transpose(pixels)
    return pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]


def shrunk(pixels: Pixels, longest_side: int) -> Pixels:
    return scaled(pixels, min(longest_side, max(pixels.shape[:2])))


def scaled(pixels: Pixels, longest_side: int) -> Pixels:
    """Shrunk or enlarged."""
    shrink = max(pixels.shape[:2]) / longest_side
    return _resized(pixels, pixels.shape[1] / shrink, pixels.shape[0] / shrink)


def _resized(pixels: NDArray, width: float, height: float) -> Pixels:
    size = max(1, round(width)), max(1, round(height))
    if size != pixels.shape[1::-1]:
        slight = pixels.shape[1] < 1.4 * size[0]  # then interpolating skips no pixel, and is much the quicker
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR if slight else cv2.INTER_AREA)
    return np.ascontiguousarray(pixels, dtype=np.uint8)


def encode_image(pixels: Pixels, suffix: str) -> bytes:
    quality = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1].tobytes()


def save_image(path: Path, pixels: Pixels) -> None:
    write_atomically(path, encode_image(pixels, path.suffix))


@contextmanager
def _opened(path: Path | str, data: bytes | None = None) -> Iterator[tuple[BinaryIO, Image.Image]]:
    try:
        with open(path, "rb") if data is None else io.BytesIO(data) as file:
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE_PX:
                raise ImageError(path, _TOO_LARGE)
            yield file, image
    except FileNotFoundError as error:
        raise ImageError(path, MISSING) from error
    except Image.DecompressionBombError as error:
        raise ImageError(path, _TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise ImageError(path, tr("the image is damaged, or not a JPEG, PNG, BMP, WebP, TIFF or AVIF")) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:  # all of which Pillow raises for damage
        raise ImageError(path, tr("the image cannot be read ({error})", error=str(error))) from error


def _header(image: Image.Image) -> Header:
    # Pillow turns a TIFF upright by itself. The base method leaves out PNG's search behind the pixels.
    exif = Image.Image.getexif(image) if "exif" in image.info and image.format != "TIFF" else {}
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    orientation = orientation if orientation in _UPRIGHT else 1
    width, height = image.size[::-1] if orientation > 4 else image.size
    return Header(width, height, orientation, _SUFFIXES[str(image.format)])


def _decode_jpeg(data: bytes, shrink: float) -> NDArray:
    reduced = _REDUCED[max(factor for factor in _REDUCED if factor <= shrink)]
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduced
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("its JPEG data is damaged")
    return pixels


def _to_rgb(file: BinaryIO, image: Image.Image) -> NDArray:
    if image.mode.startswith(("I", "F")):
        return cv2.cvtColor(_to_8_bits(np.asarray(image)), cv2.COLOR_GRAY2RGB)
    if image.format in ("PNG", "TIFF") and ";16" in str(getattr(image, "tile", "")):
        file.seek(0)  # of deep colour, Pillow keeps only the high byte
        deep = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if deep is not None and deep.ndim == 3:
            return _to_8_bits(deep[..., 2::-1])
    return np.array(image.convert("RGBA" if image.mode == "P" else "RGB"))[..., :3]


def _to_8_bits(values: NDArray) -> NDArray:
    """A 16-bit file often holds a 10 or 12-bit sensor's values, which its high byte would show as black."""
    deep = np.nan_to_num(values.astype(np.float32)).clip(min=0)
    hot_pixels = _HOT_PIXEL_SHARE * deep.size
    whites = (2**bits - 1 for bits in _SENSOR_BITS if np.count_nonzero(deep >= 2**bits) <= hot_pixels)
    return cv2.convertScaleAbs(deep, alpha=255 / float(next(whites, deep.max())))
