"""Tells a thing that has moved a little, as between neighbouring frames, from one that only one image has."""

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.objects import Floats

_PATCH_PX = 16
_MARGIN_PX, _REACH_PX = 2, 5  # in the patch's pixels: the surroundings that are matched too, and the largest shift
_MIDDLE = np.s_[_REACH_PX:-_REACH_PX, _REACH_PX:-_REACH_PX]
_MIN_CORRELATION, _SURE_CORRELATION, _MIN_DETAIL_CORRELATION = 0.8, 0.86, 0.78
_LARGEST_THING = 0.35  # of the picture; more than that is a new load on the belt


def follow_flow(first: NDArray, second: NDArray) -> NDArray:
    """The detail `second`, with whatever has moved by a few pixels put back where it is in `first`."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    before, after = (cv2.convertScaleAbs(np.maximum(30 * detail + 128, 0)) for detail in (first, second))
    flow = finder.calc(before, after, np.empty(0))
    relative = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(second, flow, np.empty(0), relative, borderMode=cv2.BORDER_REPLICATE)


def has_only_moved(first: NDArray, second: NDArray, box_xyxy: Floats) -> bool:
    """Whether the box's coarse look in each grey image is found close by in the other. A stride does not change it."""
    scale = np.maximum(box_xyxy[2:] - box_xyxy[:2], 4) / _PATCH_PX
    side = _PATCH_PX + 2 * (_MARGIN_PX + _REACH_PX)
    origin = (box_xyxy[:2] + box_xyxy[2:] - side * scale) / 2
    # Sampled three times finer and then averaged, so that a large thing's texture does not show through.
    matrix, flags = np.column_stack([np.diag(scale / 3), origin]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = (
        cv2.warpAffine(image, matrix, (3 * side,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        for image in (first, second)
    )
    before, after = (cv2.resize(patch, (side, side), interpolation=cv2.INTER_AREA) for patch in fine)
    return _is_found(before, after) and _is_found(after, before)


def _is_found(patch: NDArray, other_patch: NDArray) -> bool:
    if np.ptp(patch[_MIDDLE]) <= 8:
        return False
    correlation = float(_correlations(patch, other_patch).max())
    if not _MIN_CORRELATION <= correlation < _SURE_CORRELATION:
        return correlation >= _SURE_CORRELATION
    # A bright wall over a dark floor correlates this well whatever stands before it, so the detail must agree too.
    greys = patch.astype(np.float32), other_patch.astype(np.float32)
    details = (cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (13, 13)) for grey in greys)
    within_reach = _correlations(*details)[1:-1, 1:-1]  # at the rim lies the slope of a peak that is further away
    return bool(within_reach.max() >= _MIN_DETAIL_CORRELATION)


def _correlations(patch: NDArray, other_patch: NDArray) -> NDArray:
    """Of the patch's middle, for each shift."""
    return cv2.matchTemplate(other_patch, patch[_MIDDLE], cv2.TM_CCOEFF_NORMED)


def share_only_moved(first: NDArray, second: NDArray, changed: NDArray) -> float:
    """Where no label says what the things are: the share of the `changed` pixels that belong to one that only moved."""
    joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
    patches = cv2.connectedComponentsWithStats(joined)[2][1:].tolist()
    moved = sum(
        area
        for x, y, width, height, area in patches
        if width * height < _LARGEST_THING * first.size
        and has_only_moved(first, second, np.array([x, y, x + width, y + height], float))
    )
    return float(moved / max(1, sum(area for *_, area in patches)))
