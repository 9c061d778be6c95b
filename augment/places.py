"""Finds where in a photo an object could lie: on free ground that looks like what surrounds it in its own photo."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.augment.pasting import Cutout, Paste, Rectangle, shape_key
from mdata.core.images import Pixels, load_with_content
from mdata.core.objects import Flags, Floats, Shape
from mdata.core.sample import Sample, check_header

Look = NDArray[np.float32]  # (rows, columns, 4): the logarithms of brightness, two colour ratios, and roughness

_CELLS = 160  # along a photo's longer side
_BLACK_LEVEL = 8.0
_SIZES = (0.8, 1.25)  # of a pasted object, against the share of the frame that it had
_REACH_CELLS = (3, 20)  # beyond the patch: the surface that it lies on, and the part of the scene that it is in

# For each reach and each channel of a `Look`, the difference that counts as a mismatch of 1. Brightness may differ
# most, as the blend corrects it.
_MEAN_TOLERANCE = np.array([[0.55, 0.13, 0.13, 0.5], [0.9, 0.25, 0.25, 0.7]], np.float32)
_SPREAD_TOLERANCE = np.array([[0.12, 0.04, 0.04, 0.3], [0.4, 0.1, 0.1, 0.5]], np.float32)
# An object on a patch or a seam has busier surroundings than most of its photo. That must not make rollers fit.
_MAX_SPREAD = 1.5  # times what is usual in the photo
# The tolerance for how a place differs from the most of its photo. This tells a pale floor from a belt in bright light.
_CONTRAST_TOLERANCE = np.array([0.45, 0.12, 0.12, 0.9], np.float32)
_SHIFT_TOLERANCE = (0.45, 0.3)  # across and down, as shares of the frame. Perspective changes sizes down a photo
_RIM_CELLS, _RIM_MISMATCH = 6, 0.6  # at the frame, part of the surroundings is unknown
_MAX_MISMATCH = 2.8  # the sum of the squares of all these
_NEAR_BEST = 0.5  # a place is drawn from those with at most this much more than the best
_TRIES = 8


@dataclass(frozen=True)
class Surroundings:
    """Of an object, in its own photo. Each array is (reaches, channels)."""

    cutout: Cutout
    means: NDArray[np.float32]
    spreads: NDArray[np.float32]
    usual: NDArray[np.float32]  # (channels,): of the whole photo

    @classmethod
    def of(cls, cutout: Cutout, small: Pixels) -> Surroundings:
        """`small` is the donor's `thumbnail`."""
        look = _look(small)
        scale = _cells_per_px(cutout.donor, small)
        outside = np.ones(look.shape[:2], bool)
        outside[_window(np.multiply(cutout.shape.box_xyxy, np.tile(scale, 2)), 1)] = False
        means, spreads = [], []
        for reach in _REACH_CELLS:
            window = _window(np.multiply(cutout.region, np.tile(scale, 2)), reach)
            cells = look[window][outside[window]] if outside[window].any() else look.reshape(-1, 4)
            low, middle, high = np.quantile(cells, (0.25, 0.5, 0.75), axis=0)
            means.append(middle)
            spread = (high - low) / 1.35  # a standard deviation that a rail nearby does not raise
            _, elsewhere = _in_windows(look, outside[window].shape[::-1], anchor=-1)
            spreads.append(np.minimum(spread, _MAX_SPREAD * _usual(elsewhere)))
        return cls(cutout, np.array(means, np.float32), np.array(spreads, np.float32), _usual(look))


def thumbnail(sample: Sample) -> Pixels:
    small, header = load_with_content(sample.path, _CELLS)
    check_header(sample, header)
    return small


def find_place(surroundings: Surroundings, source: Sample, small: Pixels, rng: np.random.Generator) -> Paste | None:
    """`small` is the `thumbnail` of `source`. An object that the frame cuts stays at that side of the frame."""
    cutout = surroundings.cutout
    donor, (x0, y0, x1, y1) = cutout.donor, cutout.region
    frame = np.array([source.width, source.height])
    zoom = np.sqrt(frame.prod() / (donor.width * donor.height)) * np.exp(rng.uniform(*np.log(_SIZES)))
    size = np.rint(zoom * np.array([x1 - x0, y1 - y0])).astype(int).clip(1)
    mirror = bool(rng.random() < 0.5)
    left, top, right, bottom = cutout.cut_sides
    at_start, at_end = np.array([right if mirror else left, top]), np.array([left if mirror else right, bottom])
    size = np.where(at_start & at_end, frame, size)
    if (size > frame).any():
        return None

    def paste_at(corner: NDArray[np.int_]) -> Paste:
        place: Rectangle = (int(corner[0]), int(corner[1]), int(corner[0] + size[0]), int(corner[1] + size[1]))
        return Paste(donor.id, shape_key(cutout.shape), cutout.region, place, mirror)

    scale = _cells_per_px(source, small)
    columns, rows = np.rint(size * scale).astype(int).clip(1, small.shape[1::-1]).tolist()
    covered = np.ones((rows, columns), np.float32)
    if cutout.shape.outline:
        covered = _drawn([paste_at(np.zeros(2, int)).moved(cutout.shape)], scale, (rows, columns))
    taken = _drawn(list(source.objects or ()), scale, small.shape[:2])
    is_free = cv2.matchTemplate(taken, covered, cv2.TM_CCORR) < 0.5  # for each top left corner
    is_free &= _at_sides(is_free.shape, at_start, at_end)
    if not is_free.any():
        return None
    mismatch = _mismatch(surroundings, _look(small), rows, columns) + _shift(cutout, mirror, small.shape, rows, columns)
    corners = np.argwhere(is_free & (mismatch <= min(_MAX_MISMATCH, mismatch[is_free].min() + _NEAR_BEST)))
    for cell in rng.permutation(corners)[:_TRIES]:
        corner = np.rint((cell[::-1] + rng.uniform(-0.5, 0.5, 2)) / scale).astype(int).clip(0, frame - size)
        paste = paste_at(np.where(at_start, 0, np.where(at_end, frame - size, corner)))
        if paste.is_clear(cutout.shape, source):
            return paste
    return None


def _look(small: Pixels) -> Look:
    red, green, blue = cv2.split(cv2.log(small.astype(np.float32) + _BLACK_LEVEL))
    brightness = (red + green + blue) / 3
    roughness = cv2.blur(np.abs(brightness - cv2.blur(brightness, (3, 3))), (3, 3))
    return np.asarray(cv2.merge([brightness, red - green, blue - green, cv2.log(roughness + 0.01)]), np.float32)


def _usual(look: Look) -> NDArray[np.float32]:
    return np.asarray(np.median(look[::3, ::3].reshape(-1, 4), axis=0), np.float32)


def _in_windows(look: Look, size: tuple[int, ...], anchor: int) -> tuple[Look, Look]:
    """The mean and the standard deviation in each cell's window. `anchor` is the cell's place in it; -1 centres it."""
    mean, square = (np.asarray(cv2.blur(v, size, anchor=(anchor, anchor)), np.float32) for v in (look, look * look))
    return mean, np.sqrt((square - mean * mean).clip(0))


def _mismatch(surroundings: Surroundings, look: Look, rows: int, columns: int) -> NDArray[np.float32]:
    """For each top left corner of a patch of that many cells. Ground may be plainer than the object's, not busier."""
    corners = np.s_[: len(look) - rows + 1, : look.shape[1] - columns + 1]
    total = np.zeros(look[corners].shape, np.float32)
    for number, reach in enumerate(_REACH_CELLS):
        window = (columns + 2 * reach, rows + 2 * reach)
        mean, spread = (values[corners] for values in _in_windows(look, window, anchor=reach))
        total += np.square((mean - surroundings.means[number]) / _MEAN_TOLERANCE[number])
        total += np.square((spread - surroundings.spreads[number]).clip(0) / _SPREAD_TOLERANCE[number])
        if number == 0:
            total += np.square(
                (mean - (_usual(look) + surroundings.means[0] - surroundings.usual)) / _CONTRAST_TOLERANCE
            )
    return np.asarray(cv2.transform(total, np.ones((1, 4), np.float32)), np.float32).reshape(total.shape[:2])


def _shift(cutout: Cutout, mirror: bool, grid: tuple[int, ...], rows: int, columns: int) -> Floats:
    """The mismatch of lying elsewhere in the frame, for each top left corner."""
    x0, y0, x1, y1 = cutout.region
    x, y = (x0 + x1) / 2 / cutout.donor.width, (y0 + y1) / 2 / cutout.donor.height
    across = (np.arange(grid[1] - columns + 1) + columns / 2) / grid[1] - (1 - x if mirror else x)
    down = (np.arange(grid[0] - rows + 1) + rows / 2) / grid[0] - y
    mismatch = np.square(across / _SHIFT_TOLERANCE[0]) + np.square(down / _SHIFT_TOLERANCE[1])[:, None]
    if not any(cutout.cut_sides):
        mismatch += _RIM_MISMATCH
        mismatch[_RIM_CELLS:-_RIM_CELLS, _RIM_CELLS:-_RIM_CELLS] -= _RIM_MISMATCH
    return np.asarray(mismatch)


def _at_sides(corners: tuple[int, ...], at_start: Flags, at_end: Flags) -> Flags:
    """The corners that put a patch against those sides; the flags are for x and y."""
    across, down = (
        (~start | (np.arange(count) == 0)) & (~end | (np.arange(count) == count - 1))
        for count, start, end in zip(corners[::-1], at_start, at_end, strict=True)
    )
    return np.asarray(across & down[:, None])


def _drawn(shapes: list[Shape], scale: Floats, grid: tuple[int, ...]) -> NDArray[np.float32]:
    """1 in the cells that the shapes touch."""
    canvas = np.zeros(grid, np.float32)
    for shape in shapes:
        for ring in shape.outline:
            cv2.fillPoly(canvas, [(ring * scale).astype(np.int32)], 1)
        if not shape.outline:
            canvas[_window(np.multiply(shape.box_xyxy, np.tile(scale, 2)), 0)] = 1
    return canvas


def _window(box_xyxy: Floats, reach: int) -> tuple[slice, slice]:
    x0, y0, x1, y1 = box_xyxy.astype(int).tolist()
    return slice(max(0, y0 - reach), y1 + 1 + reach), slice(max(0, x0 - reach), x1 + 1 + reach)


def _cells_per_px(sample: Sample, small: Pixels) -> Floats:
    return np.array([small.shape[1] / sample.width, len(small) / sample.height])
