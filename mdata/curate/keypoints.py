"""Keypoints with binary descriptors, which are the same in a scaled, turned or mirrored copy.

Unlike ORB's, they are spread evenly over the picture at every scale, however faint it is there. So a crop, or the rim
of a tile, always has its share of them. A descriptor takes 8 bytes and also serves for the mirror image.
"""

import threading
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.objects import Flags

Points = NDArray[np.complex64]  # x + iy, counted from the centre of the first pixel
Descriptors = NDArray[np.uint64]
Keypoints = NDArray[np.void]  # of KEYPOINT

KEYPOINT = np.dtype([("x", "<u2"), ("y", "<u2"), ("angle", "u1"), ("level", "u1"), ("mirrored", "?")])

_STEPS_PER_PX, _STEPS_PER_TURN = 64, 256
_LEVELS_PER_OCTAVE, _MAX_LEVELS = 3, 9
_SMALLEST_LEVEL_PX = 36
_MARGIN_PX = 5
_PAD_PX = 4
_MIN_RESPONSE = 0.01
_SPACING = np.ones((11, 11), np.uint8)  # a keypoint is the strongest blob in such a window


def _circle(count: int, radius_px: float) -> Points:
    return (radius_px * np.exp(2j * np.pi * (np.arange(count) + 0.5) / count)).astype(np.complex64)


_PATTERN = np.concatenate(
    [_circle(7, 3.2), _circle(13, 6.2), _circle(19, 9.1), _circle(25, 12)]
)  # a point for each bit
_PATTERNS = np.stack([_PATTERN, _PATTERN.conj()])  # as it is, and mirrored
_RING = _circle(16, 7)
_HARMONICS = np.column_stack([_circle(16, 1), _circle(16, 1) ** 2]).view(np.float32)
_DIRECTIONS = np.exp(2j * np.pi * np.arange(_STEPS_PER_TURN) / _STEPS_PER_TURN).astype(np.complex64)
_SIZES = np.float32(2) ** (np.arange(_MAX_LEVELS, dtype=np.float32) / _LEVELS_PER_OCTAVE)


class Poses(NamedTuple):
    """Keypoints in a form to compute with."""

    points: Points
    axes: Points  # a keypoint's direction, as long as a pixel of its level
    mirrored: Flags

    @classmethod
    def of(cls, keypoints: Keypoints) -> Poses:
        points = np.empty(len(keypoints), np.complex64)
        points.real, points.imag = keypoints["x"], keypoints["y"]
        axes = _DIRECTIONS[keypoints["angle"]] * _SIZES[keypoints["level"]]
        return cls(points * np.float32(1 / _STEPS_PER_PX), axes, keypoints["mirrored"])


class _Pyramid(NamedTuple):
    """Where the levels of an image pyramid lie on one sheet, so that one call filters them all."""

    shapes: list[tuple[int, int]]
    windows: list[tuple[slice, slice]]  # each with its padding
    levels: NDArray[np.uint8]  # for each pixel of the sheet
    thresholds: NDArray[np.float32]  # the least response of a keypoint: infinite where none may lie
    origins_xy: NDArray[np.float32]  # (levels, 2)
    scales_xy: NDArray[np.float32]  # (levels, 2): the image's pixels for each of the level's


def find_keypoints(grey: NDArray) -> tuple[Keypoints, Descriptors]:
    pyramid = _pyramid(*grey.shape)
    sheet, smooth, spare = _buffers(threading.get_ident(), pyramid.levels.shape)
    _fill(sheet, grey, pyramid)
    cv2.GaussianBlur(sheet, (7, 7), 1.5, smooth)
    sheet_xy, levels = _blobs(smooth, pyramid, sheet, spare)
    keypoints = np.zeros(len(levels), KEYPOINT)
    if not len(levels):
        return keypoints, np.empty(0, np.uint64)

    centres = sheet_xy.view(np.complex64)
    # Around the ring, the first harmonic of the brightness gives a direction, and the second tells left from right.
    first, second = (_sampled(smooth, centres + _RING) @ _HARMONICS).view(np.complex64).T
    angles = np.rint(np.angle(first) * (_STEPS_PER_TURN / (2 * np.pi))).astype(int) % _STEPS_PER_TURN
    mirrored = (second * np.conj(first * first)).imag < 0
    pattern = centres + _DIRECTIONS[angles, None] * _PATTERNS[mirrored.view(np.uint8)]
    bits = _sampled(cv2.subtract(smooth, cv2.blur(smooth, (5, 5), sheet), sheet), pattern) > 0

    image_xy = (sheet_xy - pyramid.origins_xy[levels] + 0.5) * pyramid.scales_xy[levels] - 0.5
    keypoints["x"], keypoints["y"] = (image_xy * _STEPS_PER_PX).T
    keypoints["angle"], keypoints["level"], keypoints["mirrored"] = angles, levels, mirrored
    return keypoints, np.packbits(bits).view(np.uint64)


@lru_cache(maxsize=8)
def _pyramid(rows: int, columns: int) -> _Pyramid:
    shapes = [(round(rows / size), round(columns / size)) for size in _SIZES.tolist()]
    shapes = shapes[:1] + [shape for shape in shapes[1:] if min(shape) >= _SMALLEST_LEVEL_PX]
    sheet_width = round(1.43 * columns) + 1 + 4 * _PAD_PX  # the second and third levels fit side by side
    windows, top, left, bottom = [], 0, 0, 0
    for height, width in shapes:
        height, width = height + 2 * _PAD_PX, width + 2 * _PAD_PX
        if left + width > sheet_width:
            top, left = bottom, 0
        windows.append(np.s_[top : top + height, left : left + width])
        left, bottom = left + width, max(bottom, top + height)
    levels = np.zeros((bottom, sheet_width), np.uint8)
    thresholds = np.full(levels.shape, np.inf, np.float32)
    rim = _PAD_PX + _MARGIN_PX
    for level, window in enumerate(windows):
        levels[window] = level
        thresholds[window][rim:-rim, rim:-rim] = _MIN_RESPONSE
    origins_xy = np.array([(across.start, down.start) for down, across in windows], np.float32) + _PAD_PX
    scales_xy = np.array([(columns / width, rows / height) for height, width in shapes], np.float32)
    return _Pyramid(shapes, windows, levels, thresholds, origins_xy, scales_xy)


@lru_cache(maxsize=16)
def _buffers(thread: int, shape: tuple[int, int]) -> NDArray[np.float32]:
    """Three sheets for one thread to reuse, since fresh memory costs more than the filters do."""
    return np.empty((3, *shape), np.float32)


def _fill(sheet: NDArray, grey: NDArray, pyramid: _Pyramid) -> None:
    sheet.fill(0)
    levels: list[NDArray] = [grey.astype(np.float32)]
    for number, shape in enumerate(pyramid.shapes[1:], 1):
        levels.append(cv2.resize(levels[max(0, number - _LEVELS_PER_OCTAVE)], shape[::-1]))
    for level, window in zip(levels, pyramid.windows, strict=True):
        cv2.copyMakeBorder(level, _PAD_PX, _PAD_PX, _PAD_PX, _PAD_PX, cv2.BORDER_REPLICATE, sheet[window])


def _blobs(smooth: NDArray, pyramid: _Pyramid, *buffers: NDArray) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """The peaks of the Hessian's determinant: (peaks, 2) to a fraction of a pixel, and their levels."""
    response, buffer = buffers
    cv2.multiply(cv2.Sobel(smooth, -1, 2, 0, response), cv2.Sobel(smooth, -1, 0, 2, buffer), response)
    response -= np.square(cv2.Sobel(smooth, -1, 1, 1, buffer), out=buffer)
    to_reach = cv2.max(cv2.dilate(response, _SPACING, buffer), pyramid.thresholds, buffer)
    peaks = np.flatnonzero(response >= to_reach)
    width = response.shape[1]
    values = response.ravel()[peaks[:, None] + np.array([0, -1, -width, 1, width])]
    peak, before, after = values[:, :1], values[:, 1:3], values[:, 3:]
    sheet_xy = (after - before) / (2 * (2 * peak - before - after) + 1e-9)  # the top of a parabola
    sheet_xy[:, 0] += peaks % width
    sheet_xy[:, 1] += peaks // width
    return sheet_xy, pyramid.levels.ravel()[peaks]


def _sampled(image: NDArray, points: Points) -> NDArray:
    return cv2.remap(image, points.view(np.float32).reshape(*points.shape, 2), np.empty(0), cv2.INTER_LINEAR)
