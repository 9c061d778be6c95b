"""Lays one image over another and measures what is left unexplained.

Overall similarity cannot tell a copy from the same belt with another nut on it. The most different spot can, and so
can the places where the labelled objects are.
"""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.geometry import box_areas, moved_boxes, with_origin_at
from mdata.core.objects import Floats
from mdata.core.touching import touching
from mdata.curate.alignment import Alignment, alignments
from mdata.curate.fingerprint import PREVIEW_PX, Box, Fingerprint
from mdata.curate.motion import follow_flow, has_only_moved, share_only_moved

_MIN_OVERLAP, _MIN_COPY_OVERLAP = 0.3, 0.08  # of the image that overlaps more
_MIN_OVERLAP_PX = 20  # across, unless it is the whole image
_MIN_CORRELATION = 0.3
_MIN_COPY_CORRELATION = 0.7
_MIN_PREVIEW_CORRELATION = 0.65
_SURE_CORRELATION = 0.9
_MOTION_XYXY_PX = np.array([-4, -4, 4, 4])
_LARGE_PX = 28
_MAX_COPY_DIFFERENCE, _MAX_SAME_DIFFERENCE = 0.45, 0.2
_SAME_OBJECT_CORRELATION = 0.7
_MIN_SAME_OBJECTS = 0.66
_FINER = 1.25  # a thumbnail with this many pixels for each of the other's is shrunk first
_SEAM_PX, _BEYOND_PX = 2, 6
_RIM = np.ones((15, 15), np.uint8)  # the reach of the filters, within which a frame's edge shows

Shares = tuple[float, ...]


class Comparison(NamedTuple):
    correlation: float  # of the fine detail where the two overlap
    difference: float  # at the most different spot: near 0 if there is none, near 1 for an object in only one
    same_objects: float  # the share of both images' labelled objects that the other shows too
    matrix: Shares  # (2, 3), row by row: shares of the first image -> shares of the second
    overlaps_xyxy: tuple[Shares, Shares]  # around what both show: in shares of the first, and of the second
    is_mosaic: bool  # only a panel of one of them was compared

    @property
    def is_copy(self) -> bool:
        """Where they overlap."""
        return self.difference <= _MAX_COPY_DIFFERENCE and self.correlation >= _MIN_COPY_CORRELATION

    @property
    def is_related(self) -> bool:
        return self.is_copy or self.same_objects >= _MIN_SAME_OBJECTS

    @property
    def overlap(self) -> float:
        """The share of the image that overlaps less."""
        return min((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in self.overlaps_xyxy)

    @property
    def is_partial(self) -> bool:
        """Most of one image is not in the other, as with a crop, a tile or a mosaic."""
        return self.overlap < 0.5

    @property
    def is_same_picture(self) -> bool:
        """Frame on frame, with nothing changed but the encoding, size, brightness or orientation."""
        return self.overlap > 0.97 and self.correlation >= 0.95 and self.difference <= _MAX_SAME_DIFFERENCE

    def reversed(self) -> Comparison:
        matrix = cv2.invertAffineTransform(np.array(self.matrix, float).reshape(2, 3))
        first_xyxy, second_xyxy = self.overlaps_xyxy
        return self._replace(matrix=tuple(matrix.ravel().tolist()), overlaps_xyxy=(second_xyxy, first_xyxy))


SAME_PICTURE = Comparison(1, 0, 1, (1, 0, 0, 0, 1, 0), ((0, 0, 1, 1), (0, 0, 1, 1)), is_mosaic=False)


class Picture(NamedTuple):
    fingerprint: Fingerprint
    boxes_xyxy: Floats  # its labelled objects, in shares of its sides


def compare(first: Picture, second: Picture) -> Comparison | None:
    """None if the two cannot be laid over each other."""
    best = None
    for alignment in alignments(first.fingerprint, second.fingerprint):
        if _area_scale(alignment.matrix) < 1 / _FINER**2:  # work in the coarser one, whose detail both have
            found = _Overlay(second, first, alignment.reversed()).compare()
            found = found and found.reversed()
        else:
            found = _Overlay(first, second, alignment).compare()
        if found and (best is None or (found.is_related, found.correlation) > (best.is_related, best.correlation)):
            best = found
        if best and (best.is_related or best.correlation >= _SURE_CORRELATION):
            break
    return best


def _area_scale(matrix: Floats) -> float:
    (a, b, _), (c, d, _) = matrix.tolist()
    return float(abs(a * d - b * c))


class _Overlay:
    """One way to lay the second thumbnail over the first. Lengths are in pixels of the first."""

    def __init__(self, first: Picture, second: Picture, alignment: Alignment) -> None:
        self.first, self.second, self.alignment = first.fingerprint, second.fingerprint, alignment
        self.size, self.second_size = self.first.shape[::-1], self.second.shape[::-1]
        self.matrix = with_origin_at(alignment.matrix, -0.5)  # between corners of pixels, as boxes are
        self.shares = self.matrix * (*self.size, 1) / np.array(self.second_size)[:, None]
        first_xyxy = first.boxes_xyxy * (self.size * 2)
        second_xyxy = moved_boxes(second.boxes_xyxy, cv2.invertAffineTransform(self.shares)) * (self.size * 2)
        self.boxes_xyxy = np.concatenate([first_xyxy, second_xyxy])
        self.may_share_objects = _may_be_the_same(first_xyxy, second_xyxy, self.size)
        self.is_mosaic = alignment[1:] != (self.first.frame, self.second.frame)

    @property
    def objects_lie_apart(self) -> bool:
        """Then the images are related only if they are copies."""
        return bool(len(self.boxes_xyxy)) and not self.may_share_objects

    @cached_property
    def is_upright(self) -> bool:
        """Turned only by quarters, if at all."""
        (a, b), _ = np.abs(self.matrix[:, :2])
        return bool(min(a, b) < 0.01 * max(a, b))

    @property
    def is_symmetry(self) -> bool:
        """Upright, with one centre on the other."""
        return self.is_upright and bool(np.abs(self.shares @ (0.5, 0.5, 1) - 0.5).max() < 0.005)

    def compare(self) -> Comparison | None:
        if self.objects_lie_apart and self._previews_differ():
            return None
        overlap_xyxy = self._overlap_xyxy(self.alignment.first_box, self.alignment.second_box)
        if self.is_mosaic:
            if self._goes_on_beyond(overlap_xyxy):
                return None
            overlap_xyxy += (_SEAM_PX, _SEAM_PX, -_SEAM_PX, -_SEAM_PX)
        x0, y0, x1, y1 = overlap_xyxy.tolist()
        if min(x1 - x0, y1 - y0) < min(_MIN_OVERLAP_PX, *self.size):
            return None
        window = np.s_[y0:y1, x0:x1]
        covered = self._laid(np.ones(self.second.shape, np.uint8), window, cv2.INTER_NEAREST)
        inside = cv2.erode(covered, _RIM) if min(self.size) > 4 * len(_RIM) else covered
        areas = np.prod(self.size), np.prod(self.second_size) / _area_scale(self.matrix)
        overlap = cv2.countNonZero(covered) / min(areas)
        if overlap < _MIN_COPY_OVERLAP or not cv2.countNonZero(inside):
            return None
        must_be_a_copy = self.objects_lie_apart or overlap < _MIN_OVERLAP

        greys = self._greys(window)
        first, second = (_detail(grey, inside) for grey in greys)
        product = first * second
        correlation = float(cv2.mean(product, inside)[0])
        if correlation < (_MIN_COPY_CORRELATION if must_be_a_copy else _MIN_CORRELATION):
            # One bold thing that has moved can outweigh all of a faint background, unless each pixel has one vote.
            agreeing = cv2.mean(np.sign(product), inside)[0]
            if must_be_a_copy or agreeing < _MIN_CORRELATION:
                return None
        followed = second
        if correlation < 0.95 and min(first.shape) >= 32 and (self.may_share_objects or not self.is_symmetry):
            followed = follow_flow(first, second)
        residual, energy = np.square(first - followed) * inside, (first * first + followed * followed) * inside

        if must_be_a_copy:
            same_objects = 0.0
        elif len(self.boxes_xyxy):
            same_objects = _same_objects(residual, energy, inside, self.boxes_xyxy - (x0, y0, x0, y0), greys)
        elif self.is_symmetry or correlation < _SURE_CORRELATION:
            changed = cv2.blur(np.square(first - second) * inside, (5, 5)) > 1
            same_objects = share_only_moved(*greys, changed.astype(np.uint8))
        else:
            same_objects = 1.0  # a freely turned empty picture, whose reflected fill may reach the middle

        # A turned or shifted copy has its rim filled with black, streaks or a reflection, which the other lacks.
        if not self.is_symmetry and cv2.countNonZero(covered) > _MIN_OVERLAP * max(areas) and not self.is_mosaic:
            ovals = _oval(self.first.shape)[window] & self._laid(_oval(self.second.shape), window, cv2.INTER_NEAREST)
            inside = inside & ovals
        first_xyxy = overlap_xyxy / (self.size * 2)
        second_xyxy = moved_boxes(first_xyxy[None], self.shares)[0].clip(0, 1)
        return Comparison(
            correlation=correlation,
            difference=_worst_spot(residual, energy, inside),
            same_objects=same_objects,
            matrix=tuple(self.shares.ravel().tolist()),
            overlaps_xyxy=(tuple(first_xyxy.tolist()), tuple(second_xyxy.tolist())),
            is_mosaic=self.is_mosaic,
        )

    def _previews_differ(self) -> bool:
        if (
            self.is_mosaic
            or not 0.25 < _area_scale(self.shares) < 4
            or np.abs(self.shares @ (0.5, 0.5, 1) - 0.5).max() > 0.6
        ):
            return False  # they have too little in common to tell
        matrix = with_origin_at(self.shares * (1, 1, PREVIEW_PX), 0.5)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        second = cv2.warpAffine(self.second.preview, matrix, (PREVIEW_PX, PREVIEW_PX), flags=flags)
        return not correlates(self.first.preview * (second != 0), second, _MIN_PREVIEW_CORRELATION)

    def _overlap_xyxy(self, first_box: Box, second_box: Box) -> NDArray[np.int64]:
        second_xyxy = moved_boxes(np.array([second_box]), cv2.invertAffineTransform(self.matrix))[0]
        corners = np.maximum(first_box[:2], second_xyxy[:2]), np.minimum(first_box[2:], second_xyxy[2:])
        return np.rint(corners).astype(np.int64).ravel()

    def _goes_on_beyond(self, panel_xyxy: NDArray[np.int64]) -> bool:
        """Whether the two also agree just across a seam. Then it is a line in the scene, and this is no mosaic."""
        left, top, right, bottom = self._overlap_xyxy(self.first.frame, self.second.frame).tolist()
        if min(right - left, bottom - top) < _MIN_OVERLAP_PX:
            return False
        first, second = (_detail(grey) for grey in self._greys(np.s_[top:bottom, left:right]))
        x0, y0, x1, y1 = (panel_xyxy - (left, top, left, top)).clip(0).tolist()
        rows, columns = slice(y0, y1), slice(x0, x1)
        sides = [(rows, slice(x, x + _BEYOND_PX)) for x in (x0 - _BEYOND_PX, x1) if 0 <= x <= right - left - _BEYOND_PX]
        sides += [
            (slice(y, y + _BEYOND_PX), columns) for y in (y0 - _BEYOND_PX, y1) if 0 <= y <= bottom - top - _BEYOND_PX
        ]
        return any(correlates(first[side], second[side], _MIN_COPY_CORRELATION) for side in sides)

    def _greys(self, window: tuple[slice, slice]) -> tuple[NDArray, NDArray]:
        return self.first.thumbnail()[window], self._laid(self._second_thumbnail(), window, cv2.INTER_LINEAR)

    def _second_thumbnail(self) -> NDArray:
        """With no finer detail than the first has, which would turn into noise."""
        thumbnail = self.second.thumbnail()
        scales = np.hypot(*self.matrix[:, :2].T)
        if scales.max() < _FINER:
            return thumbnail
        sigma_x, sigma_y = 0.33 * np.sqrt(np.maximum(scales**2 - 1, 0.01))
        return cv2.GaussianBlur(thumbnail, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)

    def _laid(self, image: NDArray, window: tuple[slice, slice], interpolation: int) -> NDArray:
        """An image of the second's size, as it lies in a window of the first. Masks are 0 beyond their edge."""
        down, across = window
        matrix = self.alignment.matrix.copy()
        matrix[:, 2] = matrix @ (across.start, down.start, 1)
        size = across.stop - across.start, down.stop - down.start
        border = cv2.BORDER_CONSTANT if interpolation == cv2.INTER_NEAREST else cv2.BORDER_REPLICATE
        return cv2.warpAffine(image, matrix, size, flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=border)


def _may_be_the_same(first_xyxy: Floats, second_xyxy: Floats, size: tuple[int, ...]) -> bool:
    """Whether half the objects in view of either image lie where the other has one. It spares most pixel work."""
    first_count, second_count = (
        len(set(rows.tolist())) for rows in touching(first_xyxy + _MOTION_XYXY_PX, second_xyxy)
    )
    if not first_count:
        return False
    in_view = int(np.count_nonzero(box_areas(second_xyxy.clip(0, size * 2))))
    return 2 * first_count >= len(first_xyxy) or 2 * second_count >= in_view


def correlates(first: NDArray, second: NDArray, threshold: float) -> bool:
    return bool(np.vdot(first, second) > threshold * np.sqrt(np.vdot(first, first) * np.vdot(second, second)))


def _detail(image: NDArray, inside: NDArray | None = None) -> NDArray:
    """Without the lighting and the grain; with a standard deviation of 1 where the images overlap."""
    grey = image.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (5, 5), 1.1) - cv2.blur(grey, (9, 9))
    return detail * np.float32(1 / (cv2.meanStdDev(detail, mask=inside)[1][0, 0] + 1e-3))


def _oval(shape: tuple[int, int]) -> NDArray:
    rows, columns = shape
    return cv2.ellipse(np.zeros(shape, np.uint8), ((columns / 2, rows / 2), (0.85 * columns, 0.85 * rows), 0), 1, -1)


def _worst_spot(residual: NDArray, energy: NDArray, judged: NDArray) -> float:
    """What is left unexplained as a share of the detail there, with an allowance for the pair's usual noise."""
    residual, energy = cv2.blur(residual, (5, 5)), cv2.blur(energy, (5, 5))
    sampled = np.sort(residual[::4, ::4][judged[::4, ::4] > 0])
    if not len(sampled):
        return 1.0
    usual = sampled[len(sampled) * 7 // 10]
    return float(cv2.minMaxLoc(residual / (energy + (1 + 10 * usual)), judged)[1])


def _same_objects(
    residual: NDArray, energy: NDArray, inside: NDArray, boxes_xyxy: Floats, greys: tuple[NDArray, NDArray]
) -> float:
    verdicts = []
    for box in boxes_xyxy:
        x0, y0, x1, y1 = (box + np.array([-1, -1, 2, 2])).astype(int).tolist()
        window = np.s_[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]
        if np.count_nonzero(inside[window]) > 0.3 * (x1 - x0) * (y1 - y0):
            same_detail = residual[window].sum() < (1 - _SAME_OBJECT_CORRELATION) * energy[window].sum()
            is_large = max(x1 - x0, y1 - y0) > _LARGE_PX  # the flow follows small things, but not a change of pose
            verdicts.append(same_detail or (is_large and has_only_moved(*greys, box)))
    return float(np.mean(verdicts)) if verdicts else 0.0
