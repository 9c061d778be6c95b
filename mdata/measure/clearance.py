"""The vertical gap between two machines, and the verdict on it. This is for analysis. It is not a safety interlock."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdata.core.errors import UsageError
from mdata.core.geometry import box_ring
from mdata.core.objects import Floats, Objects, Shape

SAFE, TOO_HIGH, TOO_LOW, UNKNOWN = VERDICTS = ("safe", "too high", "too low", "unknown")


class Gap(NamedTuple):
    size: float | None  # below 0 where they overlap; None if either was not seen
    verdict: str


@dataclass(frozen=True)
class Clearance:
    """`moving` works below `fixed`, as a tamper does below its conveyor, unless `above`. Verdicts are on its height."""

    moving: str
    fixed: str
    least: float = 0
    most: float | None = None
    mm_per_pixel: float | None = None  # without it, gaps and limits are in pixels
    above: bool = False

    def __post_init__(self) -> None:
        if self.moving == self.fixed or not -math.inf < self.least < self._most:
            raise UsageError("Name two different classes, and a --min that is below --max.")
        if self.mm_per_pixel is not None and not 0 < self.mm_per_pixel < math.inf:
            raise UsageError("--mm-per-pixel must be above 0.")

    @property
    def unit(self) -> str:
        return "mm" if self.mm_per_pixel else "px"

    @property
    def _most(self) -> float:
        return math.inf if self.most is None else self.most

    def judge(self, objects: Objects) -> Gap:
        """With several of a class, the worst: each moving one is held against the fixed one that is nearest."""
        moving, fixed = ([s for s in objects.targets if s.label == label] for label in (self.moving, self.fixed))
        if not moving or not fixed:
            return Gap(None, UNKNOWN)
        edges = np.array([shape.box_xyxy[1::2] for shape in fixed])  # top and bottom
        gaps = [self._least_gap_px(shape, fixed, edges) * (self.mm_per_pixel or 1) for shape in moving]
        too_near, too_far = (TOO_LOW, TOO_HIGH) if self.above else (TOO_HIGH, TOO_LOW)
        if min(gaps) < self.least:
            return Gap(min(gaps), too_near)
        return Gap(max(gaps), too_far) if max(gaps) > self._most else Gap(min(gaps), SAFE)

    def _least_gap_px(self, moving: Shape, fixed: list[Shape], edges: Floats) -> float:
        """No gap is less than that between the boxes, which spares most pairs."""
        bounds = edges[:, 0] - moving.box_xyxy[3] if self.above else moving.box_xyxy[1] - edges[:, 1]
        least = math.inf
        for row in np.argsort(bounds):
            if bounds[row] >= least:
                break
            least = min(least, _gap_px(moving, fixed[row]) if self.above else _gap_px(fixed[row], moving))
        return least


def _gap_px(upper: Shape, lower: Shape) -> float:
    """The least, over the columns that they share; between their boxes where they share none."""
    left, right = max(upper.box_xyxy[0], lower.box_xyxy[0]), min(upper.box_xyxy[2], lower.box_xyxy[2])
    between_boxes = lower.box_xyxy[1] - upper.box_xyxy[3]
    if left > right or not (upper.outline or lower.outline):
        return between_boxes
    edges = [_edges(shape) for shape in (upper, lower)]
    columns = np.concatenate([shape_edges[:, 0] for shape_edges in edges])
    columns = columns[(columns >= left) & (columns <= right)]
    gaps = _crossings(edges[1], columns, np.inf).min(axis=1) - _crossings(edges[0], columns, -np.inf).max(axis=1)
    return float(gaps.min()) if np.isfinite(gaps).any() else between_boxes


def _edges(shape: Shape) -> Floats:
    """(edges, 4) as x0, y0, x1, y1."""
    return np.concatenate(
        [np.hstack([ring, np.roll(ring, -1, 0)]) for ring in shape.outline or [box_ring(shape.box_xyxy)]]
    )


def _crossings(edges: Floats, columns: Floats, missing: float) -> Floats:
    """(columns, edges): the row at which each edge crosses each column."""
    x0, y0, x1, y1 = edges[edges[:, 0] != edges[:, 2]].T
    along = (columns[:, None] - x0) / (x1 - x0)
    return np.where((along >= 0) & (along <= 1), y0 + along * (y1 - y0), missing)
