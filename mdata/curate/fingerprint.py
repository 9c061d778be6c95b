"""What is kept of each image to recognise it again: a thumbnail, its corners, and its layout."""

from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.images import load_with_header

Bytes = NDArray[np.uint8]

THUMBNAIL_PX = 256
GLANCE_PX = 64
CORNERS = 160
CODE_BYTES = 32
_PATCH_PX = 25
_LAYOUT_CELLS = 16


class Fingerprint(NamedTuple):
    """Arrays are held as bytes, which is how the cache stores them."""

    digest: str  # equal for equal pictures
    size: tuple[int, int]  # of the image: width, height
    contrast: float  # the spread of its grey levels
    sharpness: float  # fine detail over coarse detail
    jpeg: bytes  # the thumbnail, grey and stretched to full contrast
    shape: tuple[int, int]  # of the thumbnail: rows, columns
    glance_bytes: bytes
    corner_bytes: bytes
    code_bytes: bytes
    layout_bytes: bytes

    def thumbnail(self) -> Bytes:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE), dtype=np.uint8)

    @property
    def glance(self) -> NDArray[np.float32]:
        """The thumbnail's detail, shrunk to a small square: enough to dismiss most pairs."""
        return np.frombuffer(self.glance_bytes, np.int8).reshape(GLANCE_PX, GLANCE_PX).astype(np.float32)

    @property
    def corners_xy(self) -> NDArray[np.float32]:
        """(corners, 2), counted from the centre of the thumbnail's first pixel."""
        return np.frombuffer(self.corner_bytes, "<f4").reshape(-1, 2)

    @property
    def codes(self) -> Bytes:
        """(2 * corners, 32): ORB's description of each corner, then of each one's mirror image."""
        return np.frombuffer(self.code_bytes, np.uint8).reshape(-1, CODE_BYTES)

    @property
    def layouts(self) -> Bytes:
        """(8, 32): light and dark across the centre square, under each of its eight symmetries."""
        return np.frombuffer(self.layout_bytes, np.uint8).reshape(-1, CODE_BYTES)


def fingerprint(path: Path) -> Fingerprint:
    pixels, header = load_with_header(path, THUMBNAIL_PX)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = cv2.GaussianBlur(grey, (3, 3), 0.7), cv2.blur(grey, (21, 21))
    darkest, brightest, *_ = cv2.minMaxLoc(grey)
    stretched = cv2.convertScaleAbs(grey - darkest, alpha=255 / max(brightest - darkest, 64))
    corners, codes = _corners(fine - coarse)
    return Fingerprint(
        blake2b(pixels.data, digest_size=12).hexdigest(),
        header[:2],
        float(cv2.meanStdDev(grey)[1][0, 0]),
        cv2.norm(grey, fine) / (cv2.norm(fine, coarse) + 1e-3),
        cv2.imencode(".jpg", stretched, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes(),
        (grey.shape[0], grey.shape[1]),
        _glance(stretched).tobytes(),
        corners.astype("<f4").tobytes(),
        codes.tobytes(),
        _layouts(grey).tobytes(),
    )


def _corners(detail: NDArray) -> tuple[NDArray[np.float32], Bytes]:
    # Underground pictures are dim and flat. Evened out, their faint corners count as much as a sunlit frame's.
    local = cv2.blur(np.abs(detail), (31, 31))
    even = cv2.convertScaleAbs(np.maximum(128 + 45 * detail / (local + local.mean() + 0.1), 0))
    orb = cv2.ORB.create(CORNERS, 1.25, 3, edgeThreshold=_PATCH_PX // 2 + 1, patchSize=_PATCH_PX, fastThreshold=18)
    corners, codes = orb.detectAndCompute(even, None) if min(even.shape) > _PATCH_PX + 4 else ((), None)
    if codes is None:
        return np.empty((0, 2), np.float32), np.empty((2, 0, CODE_BYTES), np.uint8)
    right = even.shape[1] - 1
    mirrored = [cv2.KeyPoint(right - c.pt[0], c.pt[1], c.size, (180 - c.angle) % 360, 0, c.octave) for c in corners]
    orb.setEdgeThreshold(0)  # so that it drops none, and the rows stay in step
    both = np.stack([codes, orb.compute(cv2.flip(even, 1), mirrored)[1]]).astype(np.uint8)
    return np.asarray(cv2.KeyPoint.convert(corners), np.float32)[:CORNERS], both[:, :CORNERS]


def _glance(thumbnail: NDArray) -> NDArray[np.int8]:
    small = cv2.resize(thumbnail, (GLANCE_PX, GLANCE_PX), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = small - cv2.blur(small, (3, 3))
    return np.rint(detail * (127 / (np.abs(detail).max() + 1e-3))).astype(np.int8)


def _layouts(thumbnail: NDArray) -> Bytes:
    side = min(thumbnail.shape)
    top, left = ((length - side) // 2 for length in thumbnail.shape)
    square = thumbnail[top : top + side, left : left + side]
    cells = cv2.resize(square, (_LAYOUT_CELLS, _LAYOUT_CELLS), interpolation=cv2.INTER_AREA)
    light = cells > cv2.blur(cells, (3, 3))
    return np.packbits([_symmetric(light, symmetry).ravel() for symmetry in range(8)], axis=1)


def _symmetric(image: NDArray, symmetry: int) -> NDArray:
    """Bit 0 of `symmetry` mirrors x, bit 1 mirrors y, and bit 2 then swaps the axes."""
    mirrored = image[:: -1 if symmetry & 2 else 1, :: -1 if symmetry & 1 else 1]
    return mirrored.T if symmetry & 4 else mirrored
