"""The area, widths and place of outlines, in pixels, for many at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mdata.core.geometry import areas_px2
from mdata.core.objects import Flags, Floats, Objects, Outline

_EDGE = 0.004  # of the longer side: an outline that comes this near the frame is cut by it
_ON_THE_CIRCLE = 0.93
_VALUES_AT_ONCE = 1 << 21


class Shapes(NamedTuple):
    areas_px2: Floats
    widths_px: Floats  # the least Feret width, which is nearest to a sieve
    lengths_px: Floats  # the greatest
    places: Floats  # (n, 2): the centres, as shares of the width and the height
    cut_axes: Flags  # (n, 2): whether the frame cuts it at the left or right, and at the top or bottom
    weights: Floats  # Miles-Lantuejoul's: large objects are more often cut, so the whole ones stand for more

    @property
    def is_cut(self) -> Flags:
        return np.asarray(self.cut_axes.any(axis=1))

    @classmethod
    def of(cls, objects: Objects, frames_wh: Floats | Sequence[float]) -> Shapes:
        """`frames_wh` is one image's size, or each object's image's. Of a box, the widths are its sides."""
        boxes, frames = objects.boxes_xyxy, np.asarray(frames_wh, dtype=float)
        sides, margin = boxes[:, 2:] - boxes[:, :2], _EDGE * frames.max(axis=-1, keepdims=True)
        widths, lengths = sides.min(axis=1), sides.max(axis=1)
        by_corners = defaultdict(list)
        for row, outline in enumerate(objects.outlines):
            if outline:
                hull = cv2.convexHull((outline[0] if len(outline) == 1 else np.concatenate(outline)).astype(np.float32))
                by_corners[len(hull)].append((row, hull))
        for corners, entries in by_corners.items():
            step = max(1, _VALUES_AT_ONCE // corners**2)
            for start in range(0, len(entries), step):
                rows, hulls = zip(*entries[start : start + step], strict=True)
                widths[list(rows)], lengths[list(rows)] = _feret_widths(np.array(hulls, dtype=float)[:, :, 0])
        cut_axes = (boxes[:, :2] < margin) | (boxes[:, 2:] > frames - margin)
        inner = frames - 2 * margin
        weights = np.where(cut_axes.any(axis=1), 0, (inner / np.maximum(inner - sides, 0.2 * inner)).prod(axis=1))
        return cls(areas_px2(objects), widths, lengths, (boxes[:, :2] + sides / 2) / frames, cut_axes, weights)


def roundness(outline: Outline) -> float:
    """The share of directions in which it reaches its enclosing circle: 1 for a ball, and under 0.5 for most rocks."""
    points = np.concatenate(outline)
    centre, radius = cv2.minEnclosingCircle(points.astype(np.float32))
    bearings = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    reaches = ((points - centre) @ np.array([np.cos(bearings), np.sin(bearings)])).max(axis=0)
    return float(np.mean(reaches > _ON_THE_CIRCLE * radius))


def _feret_widths(hulls: Floats) -> tuple[Floats, Floats]:
    """Of (shapes, corners, 2). A convex shape is narrowest across one of its edges, and longest between corners."""
    x, y = hulls[:, :, 0], hulls[:, :, 1]
    across, down = x[:, None, :] - x[:, :, None], y[:, None, :] - y[:, :, None]  # (shapes, from corner, to corner)
    edge_x, edge_y = np.roll(x, -1, axis=1) - x, np.roll(y, -1, axis=1) - y
    heights = abs(edge_x[..., None] * down - edge_y[..., None] * across).max(axis=2)
    widths = (heights / np.maximum(np.hypot(edge_x, edge_y), 1e-9)).min(axis=1)
    return widths, np.sqrt((across * across + down * down).max(axis=(1, 2)))
