"""Lays one image over another and measures what is left unexplained.

Likeness overall cannot tell a copy from the same belt with another nut on it. The most different spot can, and so
can the places where the labelled objects are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.geometry import box_areas, moved_boxes, with_origin_at
from mdata.core.objects import Floats
from mdata.core.touching import touching
from mdata.curate.fingerprint import GLANCE_PX, Bytes, Fingerprint
from mdata.curate.motion import follow_flow, has_only_moved, share_only_moved

_MIN_INLIERS = 7
_MIN_OVERLAP = 0.3  # of the image that overlaps more
_MIN_CORRELATION = 0.3
_MIN_COPY_CORRELATION = 0.7
_MIN_GLANCE_CORRELATION = 0.65
_SURE_CORRELATION = 0.9
_MOTION_XYXY_PX = np.array([-4, -4, 4, 4])
_LARGE_PX = 28
_MAX_COPY_DIFFERENCE = 0.45
_SAME_OBJECT_CORRELATION = 0.7
_MIN_SAME_OBJECTS = 0.66
_RIM = np.ones((15, 15), np.uint8)  # the reach of the filters, within which a frame's edge shows


class Comparison(NamedTuple):
    correlation: float  # of the fine detail where the two overlap
    difference: float  # at the most different spot: near 0 if there is none, near 1 for an object in only one
    same_objects: float  # the share of both images' labelled objects that the other shows too
    matrix: tuple[float, ...]  # (2, 3), row by row: shares of the first image -> shares of the second

    @property
    def is_copy(self) -> bool:
        return self.difference <= _MAX_COPY_DIFFERENCE and self.correlation >= _MIN_COPY_CORRELATION

    @property
    def is_related(self) -> bool:
        return self.is_copy or self.same_objects >= _MIN_SAME_OBJECTS


class _Overlay(NamedTuple):
    """One way to lay the second thumbnail over the first."""

    matrix: Floats  # (2, 3), from pixel centres of the first to those of the second
    shares: Floats  # the same, between shares of their sides
    is_symmetry: bool
    boxes_xyxy: Floats  # the objects of both, on the first
    could_share: bool  # whether they lie so that they could be the same objects

    @classmethod
    def of(cls, matrix: Floats, is_symmetry: bool, shapes: tuple[tuple[int, int], ...], *boxes: Floats) -> "_Overlay":
        size, other_size = (shape[::-1] for shape in shapes)
        shares = with_origin_at(matrix, -0.5) * (*size, 1) / np.array(other_size)[:, None]
        own, other = boxes[0] * (size * 2), moved_boxes(boxes[1], cv2.invertAffineTransform(shares)) * (size * 2)
        return cls(matrix, shares, is_symmetry, np.concatenate([own, other]), _could_be_the_same(own, other, size))

    @property
    def must_be_a_copy(self) -> bool:
        """Labelled objects that lie apart leave no other way to be related."""
        return bool(len(self.boxes_xyxy)) and not self.could_share


def compare(first: Fingerprint, second: Fingerprint, first_boxes: Floats, second_boxes: Floats) -> Comparison | None:
    """None if the two cannot be laid over each other. Boxes are in shares of their image."""
    best = None
    for matrix, is_symmetry in _alignments(first, second):
        overlay = _Overlay.of(matrix, is_symmetry, (first.shape, second.shape), first_boxes, second_boxes)
        if overlay.must_be_a_copy and _likeness_at_a_glance(first, second, overlay.shares) < _MIN_GLANCE_CORRELATION:
            continue
        found = _measure(first.thumbnail(), second.thumbnail(), overlay)
        if found and (best is None or (found.is_related, found.correlation) > (best.is_related, best.correlation)):
            best = found
        if best and (best.is_related or best.correlation >= _SURE_CORRELATION):
            break
    return best


def _alignments(first: Fingerprint, second: Fingerprint) -> Iterator[tuple[Floats, bool]]:
    """Matrices, and whether each is one of the eight symmetries."""
    own, other = first.shape, second.shape
    differing = np.bitwise_count(second.layouts ^ first.layouts[0]).sum(axis=1)
    symmetry = _symmetry(int(differing.argmin()), own, other) if differing.min() < 64 else None
    if symmetry is not None:
        yield symmetry, True
    matrix = _fit_corners(first, second)
    if matrix is not None and (symmetry is None or np.abs((matrix - symmetry) * (*own[::-1], 1)).max() > 2):
        yield matrix, False


def _symmetry(symmetry: int, own: tuple[int, ...], other: tuple[int, ...]) -> Floats:
    """The alignment under which the centre squares are each other's mirror or quarter turn."""
    linear = np.diag([-1.0 if symmetry & 1 else 1.0, -1.0 if symmetry & 2 else 1.0]) * min(other) / min(own)
    linear = linear[:, ::-1] if symmetry & 4 else linear
    own_centre, other_centre = ((np.array(shape[::-1]) - 1) / 2 for shape in (own, other))
    return np.column_stack([linear, other_centre - linear @ own_centre])


def _fit_corners(first: Fingerprint, second: Fingerprint) -> Floats | None:
    if min(len(first.corners_xy), len(second.corners_xy)) < _MIN_INLIERS:
        return None
    distances, nearest = cv2.batchDistance(
        first.codes[: len(first.corners_xy)], second.codes, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
    )
    distinct = np.flatnonzero((distances[:, 0] < 64) & (distances[:, 0] < 0.9 * distances[:, 1]))
    mirrored, partners = np.divmod(nearest[distinct, 0], len(second.corners_xy))
    chosen = mirrored == (2 * mirrored.sum() > len(mirrored))
    if len(set(partners[chosen].tolist())) < _MIN_INLIERS:
        return None
    own, other = first.corners_xy[distinct[chosen]], second.corners_xy[partners[chosen]]
    matrix, inliers = cv2.estimateAffine2D(own, other, ransacReprojThreshold=2.5, maxIters=200)
    if matrix is None or inliers.sum() < _MIN_INLIERS or not np.isfinite(matrix).all():
        return None
    longer, shorter = np.linalg.svd(matrix[:, :2], compute_uv=False)
    return np.asarray(matrix, dtype=float) if 0.4 < shorter <= longer < 2.5 else None


def _likeness_at_a_glance(first: Fingerprint, second: Fingerprint, shares: Floats) -> float:
    centred = with_origin_at(shares * (1, 1, GLANCE_PX), 0.5)
    other = cv2.warpAffine(
        second.glance, centred, (GLANCE_PX, GLANCE_PX), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    own = first.glance * (other != 0)
    return float(np.vdot(own, other) / (cv2.norm(own) * cv2.norm(other) + 1e-6))


def _measure(first: Bytes, second: Bytes, overlay: _Overlay) -> Comparison | None:
    (matrix, shares, is_symmetry, boxes, could_share), size = overlay, first.shape[::-1]

    def laid_over(image: NDArray, interpolation: int, border: int = cv2.BORDER_CONSTANT) -> NDArray:
        return cv2.warpAffine(image, matrix, size, flags=interpolation | cv2.WARP_INVERSE_MAP, borderMode=border)

    covered = laid_over(np.ones_like(second), cv2.INTER_NEAREST)
    inside = cv2.erode(covered, _RIM) if min(first.shape) > 4 * len(_RIM) else covered
    enough = _MIN_OVERLAP * min(first.size, second.size / abs(np.linalg.det(matrix[:, :2])))
    if cv2.countNonZero(covered) < enough or not cv2.countNonZero(inside):
        return None
    laid = laid_over(second, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
    own, other = _detail(first, inside), _detail(laid, inside)
    correlation = float(cv2.mean(own * other, inside)[0])
    # One bold thing that has moved can outweigh all of a faint background, unless each pixel has the same say.
    if correlation < _MIN_COPY_CORRELATION and (
        overlay.must_be_a_copy or max(correlation, cv2.mean(np.sign(own * other), inside)[0]) < _MIN_CORRELATION
    ):
        return None
    changed = None if len(boxes) else (cv2.blur(np.square(own - other) * inside, (5, 5)) > 1).astype(np.uint8)
    if correlation < 0.95 and min(first.shape) >= 32 and (could_share or not is_symmetry):
        other = follow_flow(own, other)
    left, energy = np.square(own - other) * inside, (own * own + other * other) * inside
    if changed is None:
        same_objects = _same_objects(left, energy, inside, boxes, (first, laid)) if could_share else 0.0
    elif is_symmetry or correlation < _SURE_CORRELATION:
        same_objects = share_only_moved(first, laid, changed)
    else:
        same_objects = 1.0  # a freely turned empty picture, whose reflected fill may reach the middle
    # A freely turned copy has its corners filled with black, streaks or a reflection, which the other lacks.
    judged = inside if is_symmetry else inside & _oval(first) & laid_over(_oval(second), cv2.INTER_NEAREST)
    return Comparison(correlation, _worst_spot(left, energy, judged), same_objects, tuple(shares.ravel().tolist()))


def _could_be_the_same(own_xyxy: Floats, other_xyxy: Floats, size: tuple[int, ...]) -> bool:
    """Whether half the objects in view of either image lie where the other has one. It spares most pixel work."""
    own, other = (len(set(rows.tolist())) for rows in touching(own_xyxy + _MOTION_XYXY_PX, other_xyxy))
    in_view = int(np.count_nonzero(box_areas(other_xyxy.clip(0, size * 2)))) if own else 0
    return own > 0 and (2 * own >= len(own_xyxy) or 2 * other >= in_view)


def _detail(image: NDArray, inside: NDArray) -> NDArray:
    """Without the lighting and the grain; with a spread of 1 where the images overlap."""
    grey = image.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (5, 5), 1.1) - cv2.blur(grey, (9, 9))
    return detail * np.float32(1 / (cv2.meanStdDev(detail, mask=inside)[1][0, 0] + 1e-3))


def _oval(like: NDArray) -> NDArray:
    rows, columns = like.shape
    return cv2.ellipse(np.zeros_like(like), ((columns / 2, rows / 2), (0.85 * columns, 0.85 * rows), 0), 1, -1)


def _worst_spot(left: NDArray, energy: NDArray, judged: NDArray) -> float:
    """What is left unexplained as a share of the detail there, with an allowance for the pair's usual noise."""
    left, energy = cv2.blur(left, (5, 5)), cv2.blur(energy, (5, 5))
    sampled = np.sort(left[::4, ::4][judged[::4, ::4] > 0])
    if not len(sampled):
        return 1.0
    return float(cv2.minMaxLoc(left / (energy + (1 + 10 * sampled[len(sampled) * 7 // 10])), judged)[1])


def _same_objects(
    left: NDArray, energy: NDArray, inside: NDArray, boxes_xyxy: Floats, greys: tuple[NDArray, NDArray]
) -> float:
    verdicts = []
    for box in boxes_xyxy:
        x0, y0, x1, y1 = (box + np.array([-1, -1, 2, 2])).astype(int).tolist()
        window = np.s_[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]
        if np.count_nonzero(inside[window]) > 0.3 * (x1 - x0) * (y1 - y0):
            same_detail = left[window].sum() < (1 - _SAME_OBJECT_CORRELATION) * energy[window].sum()
            is_large = max(x1 - x0, y1 - y0) > _LARGE_PX  # the flow follows small things, but not a change of pose
            verdicts.append(same_detail or (is_large and has_only_moved(*greys, box)))
    return float(np.mean(verdicts)) if verdicts else 0.0
