"""The ways in which one thumbnail may lie on another: from their layouts, and from their keypoints."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from mdata.core.geometry import with_origin_at
from mdata.core.objects import Floats
from mdata.curate.fingerprint import Box, Fingerprint
from mdata.curate.matches import Matches

_MAX_LAYOUT_BITS, _MAX_DESCRIPTOR_BITS = 63, 18  # that may differ
_MAX_MATCHES = 64
_ROWS_AT_ONCE = 64  # so that the work stays in the processor's cache
_MIN_INLIERS, _MIN_INLIERS_TO_STRETCH, _MIN_COARSE_INLIERS = 4, 9, 16
_COARSE_LEVEL = 2
_TOLERANCE = 0.4  # wide enough for a picture that was stretched from 4:3 to a square
_MAX_ERROR_PX = 2.0
_MAX_SCALE = 4.5


class Alignment(NamedTuple):
    matrix: Floats  # (2, 3), from pixel centres of the first thumbnail to those of the second
    first_box: Box  # the part of each that is compared: all of it, or a panel of a mosaic
    second_box: Box

    def reversed(self) -> Alignment:
        return Alignment(np.asarray(cv2.invertAffineTransform(self.matrix), float), self.second_box, self.first_box)


def alignments(first: Fingerprint, second: Fingerprint) -> Iterator[Alignment]:
    """The cheapest first."""
    by_layout = _from_layouts(first, second)
    if by_layout:
        yield by_layout
    # The few large keypoints are enough for pictures that have much in common, and cost a tenth.
    fitted = _fit_keypoints(_mutual_matches(first, second, _COARSE_LEVEL), _MIN_COARSE_INLIERS)
    fitted = fitted or _fit_keypoints(_mutual_matches(first, second, 0), _MIN_INLIERS)
    if fitted is None:
        return
    matrix, middle_xy = fitted
    if by_layout and _are_close(matrix, by_layout.matrix, first):
        return
    yield Alignment(matrix, first.frame, second.frame)
    # A fixed camera may see lines that look like seams. A corner of its background must not pass for a photo.
    if (first.panels or second.panels) and not _are_close(matrix, np.eye(2, 3), first, 8):
        yield Alignment(matrix, _panel_at(first, middle_xy), _panel_at(second, matrix @ (*middle_xy, 1)))


def _are_close(matrix: Floats, other: Floats, first: Fingerprint, max_px: float = 2) -> bool:
    return bool(np.abs((matrix - other) * (*first.shape[::-1], 1)).max() <= max_px)


def _panel_at(fingerprint: Fingerprint, point_xy: Floats) -> Box:
    if not fingerprint.panels:
        return fingerprint.frame
    *_, seam_x, seam_y = fingerprint.panels[0]
    return fingerprint.panels[int(point_xy[0] > seam_x) + 2 * int(point_xy[1] > seam_y)]


def _from_layouts(first: Fingerprint, second: Fingerprint) -> Alignment | None:
    """A frame or panel of the first on one of the second, mirrored or turned by quarters."""
    differing = np.bitwise_count(first.layouts[:, None, :1] ^ second.layouts).sum(axis=3)
    if differing[0, 0].min() <= _MAX_LAYOUT_BITS:
        differing = differing[:1, :1]
    first_part, second_part, symmetry = np.unravel_index(differing.argmin(), differing.shape)
    if differing[first_part, second_part, symmetry] > _MAX_LAYOUT_BITS:
        return None
    first_box, second_box = [first.frame, *first.panels][first_part], [second.frame, *second.panels][second_part]
    if first_part and first_part == second_part and differing[0, 0, 0] < 96:
        return None  # a fixed camera, as above
    (first_start, first_end), (second_start, second_end) = np.reshape([first_box, second_box], (2, 2, 2))
    linear = np.diag([-1.0 if symmetry & 1 else 1.0, -1.0 if symmetry & 2 else 1.0])
    linear = linear[:, ::-1] if symmetry & 4 else linear
    linear = linear * (second_end - second_start)[:, None] / (first_end - first_start)
    shift = (second_start + second_end - linear @ (first_start + first_end)) / 2
    return Alignment(with_origin_at(np.column_stack([linear, shift]), 0.5), first_box, second_box)


def _fit_keypoints(matches: Matches, min_inliers: int) -> tuple[Floats, Floats] | None:
    """The matrix, and the middle of the keypoints of the first that it rests on."""
    if len(matches.factors) < min_inliers:
        return None
    likeliest = matches.at(np.s_[:_MAX_MATCHES, None])
    agree = likeliest.agree_with(matches.at(np.s_[:_MAX_MATCHES]), _TOLERANCE)
    best = int(agree.sum(axis=1).argmax())
    chosen = matches.at(np.append(np.flatnonzero(agree[best]), best))
    if len(chosen.factors) < min_inliers:
        return None
    first_xy, second_xy = (points.view(np.float32).reshape(-1, 2) for points in chosen[:2])
    max_error_px = _MAX_ERROR_PX * max(1, float(np.abs(chosen.factors).mean()))
    options = {"ransacReprojThreshold": max_error_px, "maxIters": 100, "refineIters": 2}
    matrix, inliers = cv2.estimateAffine2D(first_xy, second_xy, **options)  # type: ignore[call-overload]
    if matrix is None or inliers.sum() < _MIN_INLIERS_TO_STRETCH:
        matrix, inliers = cv2.estimateAffinePartial2D(first_xy, second_xy, **options)  # type: ignore[call-overload]
    if matrix is None or inliers.sum() < min_inliers or not np.isfinite(matrix).all():
        return None
    longer, shorter = np.linalg.svd(matrix[:, :2], compute_uv=False)
    if not 1 / _MAX_SCALE < shorter <= longer < _MAX_SCALE:
        return None
    y_sign = -1 if matches.mirrored[best] else 1
    return matrix * (1, y_sign, 1), first_xy[inliers[:, 0] > 0].mean(axis=0) * (1, y_sign)


def _mutual_matches(first: Fingerprint, second: Fingerprint, lowest_level: int) -> Matches:
    """Keypoints that are each other's most similar. The closest come first."""
    first_used, second_used = (np.flatnonzero(image.keypoints["level"] >= lowest_level) for image in (first, second))
    first_descriptors, second_descriptors = first.descriptors[first_used], second.descriptors[second_used]
    differing = np.empty((len(first_descriptors), len(second_descriptors)), np.uint8)
    for start in range(0, len(differing), _ROWS_AT_ONCE):
        part = np.s_[start : start + _ROWS_AT_ONCE]
        np.bitwise_count(first_descriptors[part, None] ^ second_descriptors, out=differing[part])
    rows = columns = np.empty(0, int)
    if differing.size:
        columns = differing.argmin(axis=1)
        least = differing[np.arange(len(columns)), columns]
        rows = np.flatnonzero((least <= _MAX_DESCRIPTOR_BITS) & (least == differing.min(axis=0)[columns]))
        rows = rows[np.argsort(least[rows], kind="stable")]
    return Matches.of(first.keypoints.take(first_used[rows]), second.keypoints.take(second_used[columns[rows]]))
