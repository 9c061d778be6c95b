"""What is kept of each image to recognise it again: a thumbnail, its keypoints, and its layout."""

from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from mdata.core.images import Header, ImageError, load_with_content
from mdata.curate.keypoints import KEYPOINT, Descriptors, Keypoints, find_keypoints

Grey = NDArray[np.uint8]
Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in a thumbnail

THUMBNAIL_PX = 256
PREVIEW_PX = 64
SYMMETRIES = 8
LAYOUT_WORDS = 4
_LAYOUT_CELLS = 16
_MIN_SEAM_SHARE = 0.2
_MIN_MOSAIC_PX = 160


def _symmetric(image: NDArray, symmetry: int) -> NDArray:
    """Bit 0 of `symmetry` mirrors x, bit 1 mirrors y, and bit 2 then swaps the axes."""
    mirrored = image[:: -1 if symmetry & 2 else 1, :: -1 if symmetry & 1 else 1]
    return mirrored.T if symmetry & 4 else mirrored


# For each symmetry, the cell of each bit. Shuffled, so that every word has cells from all over the picture.
_CELLS = np.arange(_LAYOUT_CELLS**2).reshape(_LAYOUT_CELLS, _LAYOUT_CELLS)
_CELL_ORDERS = np.array([_symmetric(_CELLS, n).ravel()[_CELLS.ravel() * 101 % _CELLS.size] for n in range(SYMMETRIES)])


class Fingerprint(NamedTuple):
    """Arrays are held as bytes, which is how the cache stores them."""

    digest: str  # equal for equal pictures
    jpeg: bytes  # the thumbnail, grey and stretched to full contrast
    contrast: float  # the standard deviation of its grey levels, before that
    shape: tuple[int, int]  # of the thumbnail: rows, columns
    panels: list[Box]  # if it may be a mosaic: the four parts between its seams, then its four quarters
    preview_bytes: bytes
    keypoint_bytes: bytes
    descriptor_bytes: bytes
    layout_bytes: bytes

    def thumbnail(self) -> Grey:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE), dtype=np.uint8)

    @property
    def frame(self) -> Box:
        return 0, 0, self.shape[1], self.shape[0]

    @property
    def preview(self) -> NDArray[np.float32]:
        """The thumbnail's detail, shrunk to a small square: enough to dismiss most pairs."""
        return np.frombuffer(self.preview_bytes, np.int8).reshape(PREVIEW_PX, PREVIEW_PX).astype(np.float32)

    @property
    def keypoints(self) -> Keypoints:
        return np.frombuffer(self.keypoint_bytes, KEYPOINT)

    @property
    def descriptors(self) -> Descriptors:
        return np.frombuffer(self.descriptor_bytes, np.uint64)

    @property
    def layouts(self) -> Descriptors:
        """(frame and panels, symmetries, words): light and dark across each, whatever its aspect ratio."""
        return np.frombuffer(self.layout_bytes, np.uint64).reshape(-1, SYMMETRIES, LAYOUT_WORDS)


def encoded_fingerprint(path: Path) -> tuple[bytes, Header] | ImageError:
    """As the cache holds it, with the file's header. An error is returned, so that it stops no other worker."""
    try:
        made, header = fingerprint(path)
    except ImageError as error:
        return error
    return msgspec.msgpack.encode(made), header


def fingerprint(path: Path) -> tuple[Fingerprint, Header]:
    pixels, header = load_with_content(path, THUMBNAIL_PX)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    darkest, brightest, *_ = cv2.minMaxLoc(grey)
    gain = 255 / max(brightest - darkest, 64)
    stretched = cv2.convertScaleAbs(grey, alpha=gain, beta=-gain * darkest)
    keypoints, descriptors = find_keypoints(grey)
    panels = _panels(grey)
    small = _shrunk(stretched, PREVIEW_PX)
    layouts = [_layouts(small), *(_layouts(stretched[y0:y1, x0:x1]) for x0, y0, x1, y1 in panels)]
    return Fingerprint(
        digest=f"{header.width}x{header.height} {sha256(pixels.data).hexdigest()[:24]}",
        jpeg=cv2.imencode(".jpg", stretched, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes(),
        contrast=float(cv2.meanStdDev(grey)[1][0, 0]),
        shape=(grey.shape[0], grey.shape[1]),
        panels=panels,
        preview_bytes=_preview(small).tobytes(),
        keypoint_bytes=keypoints.tobytes(),
        descriptor_bytes=descriptors.tobytes(),
        layout_bytes=b"".join(layouts),
    ), header


def _shrunk(grey: NDArray, side_px: int) -> NDArray:
    return cv2.resize(grey.astype(np.float32, copy=False), (side_px, side_px), interpolation=cv2.INTER_AREA)


def _preview(small: NDArray) -> NDArray[np.int8]:
    detail = small - cv2.blur(small, (3, 3))
    return np.rint(detail * (127 / (cv2.norm(detail, cv2.NORM_INF) + 1e-3))).astype(np.int8)


def _layouts(grey: NDArray) -> bytes:
    cells = _shrunk(grey, _LAYOUT_CELLS)
    is_light = cells > cv2.blur(cells, (3, 3))
    return np.packbits(is_light.ravel()[_CELL_ORDERS]).tobytes()


def _panels(grey: NDArray) -> list[Box]:
    rows, columns = grey.shape
    if min(rows, columns) < _MIN_MOSAIC_PX // 2 or max(rows, columns) < _MIN_MOSAIC_PX:
        return []
    if not ((y := _seam(grey)) and (x := _seam(cv2.transpose(grey)))):
        return []
    centres = dict.fromkeys([(x, y), (columns // 2, rows // 2)])
    return [
        box for x, y in centres for box in ((0, 0, x, y), (x, 0, columns, y), (0, y, x, rows), (x, y, columns, rows))
    ]


def _seam(grey: NDArray) -> int:
    """The row at which one picture ends and another begins, along much of the width; or 0."""
    first = len(grey) // 4  # nearer the rim lie the black bars of a turned copy
    middle = grey[first - 3 : len(grey) - first + 3]
    steps = cv2.absdiff(middle[2:], middle[:-2])  # over two rows, since shrinking spreads a seam
    beside = cv2.max(steps[:-4], steps[4:])
    is_step = cv2.compare(steps[2:-2] // 2, beside, cv2.CMP_GT)
    thirds = cv2.resize(is_step, (3, len(is_step)), interpolation=cv2.INTER_AREA) / 255
    thirds = thirds[:-1] + thirds[1:]  # a seam between two rows shows in the steps of each
    best = int(np.sqrt(thirds).sum(axis=1).argmax())  # a line within one panel does not reach across
    return first + best + 1 if thirds[best].mean() >= 2 * _MIN_SEAM_SHARE else 0
