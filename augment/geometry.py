"""Mirrors and turns, as one matrix that moves pixels and labels alike."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.geometry import MIN_AREA_PX2, areas_px2, box_areas, clip_outline, moved_boxes, with_origin_at
from mdata.core.objects import Floats, Objects, split_outlines
from mdata.core.sample import Mark

MAX_BOX_GROWTH = 0.1  # how much larger in area a turn may make a box that has no outline to be taken from
MIN_IN_FRAME = 0.25  # an object that a turn leaves less of is an ignore region
_QUARTER_TURNS = {1: cv2.ROTATE_90_CLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_COUNTERCLOCKWISE}


@dataclass(frozen=True)
class Placement:
    """Mirror, then turn clockwise about the centre. The frame follows the nearest quarter turn; gaps are black."""

    width: int
    height: int
    turn_deg: float = 0.0
    mirror: bool = False  # left to right
    flip: bool = False  # top to bottom

    @classmethod
    def draw(
        cls, width: int, height: int, severities: Mapping[str, float], bare_boxes_xyxy: Floats, rng: np.random.Generator
    ) -> Placement:
        """A turn of severity 1 is half a circle; the severity of a mirror is its chance."""
        sign, mirror, flip = rng.random(3).tolist()
        turn = 180 * severities.get("rotate", 0) * (1 if sign < 0.5 else -1)
        if len(bare_boxes_xyxy):
            limit = _tight_turn_deg(bare_boxes_xyxy)
            turn = 90 * round(turn / 90) or min(max(turn, -limit), limit)
        return cls(width, height, turn, mirror < severities.get("mirror", 0), flip < severities.get("flip", 0))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height afterwards."""
        return (self.height, self.width) if round(self.turn_deg / 90) % 2 else (self.width, self.height)

    @cached_property
    def matrix(self) -> Floats:
        """(2, 3), on continuous coordinates."""
        cos, sin = (round(function(math.radians(self.turn_deg)), 15) for function in (math.cos, math.sin))
        linear = np.array([[cos, -sin], [sin, cos]]) * (-1 if self.mirror else 1, -1 if self.flip else 1)
        return np.column_stack([linear, (self.size - linear @ (self.width, self.height)) / 2])

    def points(self, points_xy: Floats) -> Floats:
        return points_xy @ self.matrix[:, :2].T + self.matrix[:, 2]

    def boxes(self, boxes_xyxy: Floats) -> Floats:
        return moved_boxes(boxes_xyxy, self.matrix)

    def pixels(self, image: NDArray, interpolation: int = cv2.INTER_LINEAR) -> NDArray:
        if self.turn_deg % 90:
            return cv2.warpAffine(image, with_origin_at(self.matrix, 0.5), self.size, flags=interpolation)
        if self.mirror or self.flip:
            image = cv2.flip(image, -1 if self.mirror and self.flip else int(self.mirror))
        quarters = round(self.turn_deg / 90) % 4
        return cv2.rotate(image, _QUARTER_TURNS[quarters]) if quarters else image

    def marks(self, marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
        return tuple(mark._replace(points=self.points(mark.points), id="") for mark in marks)

    def objects(self, objects: Objects) -> Objects:
        """Outlines are turned and clipped as polygons, and their boxes taken anew."""
        outlines = split_outlines(self.points(objects.points()), objects.ring_lengths())
        boxes = self.boxes(objects.boxes_xyxy)
        clipped = boxes.clip(0, self.size * 2)
        if not self.turn_deg % 90 and (clipped == boxes).all() and (box_areas(boxes) > MIN_AREA_PX2).all():
            return replace(objects, boxes_xyxy=boxes, outlines=outlines, ids=("",) * len(objects))  # nothing is cut
        is_loose = box_areas(boxes) > (1 + 2 * MAX_BOX_GROWTH) * box_areas(objects.boxes_xyxy)
        shapes, rows = [], []
        for row, shape in enumerate(objects):
            inside = (clipped[row] == boxes[row]).all()
            outline = outlines[row] if inside else clip_outline(outlines[row], *self.size)
            if outline or (not shape.outline and box_areas(clipped[row : row + 1])[0] > MIN_AREA_PX2):
                ignore = shape.ignore or (not outline and is_loose[row])
                shapes.append(shape._replace(box_xyxy=clipped[row], outline=outline, ignore=ignore, id=""))
                rows.append(row)
        placed = Objects.of(shapes)
        return placed.ignoring(areas_px2(placed) < MIN_IN_FRAME * areas_px2(objects)[rows])


def _tight_turn_deg(boxes_xyxy: Floats) -> float:
    """A w x h box turned by t grows by (w/h + h/w) sin t cos t of its area."""
    sides = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).clip(min=1e-3)
    slenderness = (sides[:, 0] / sides[:, 1] + sides[:, 1] / sides[:, 0]).max()
    return math.degrees(math.asin(2 * MAX_BOX_GROWTH / slenderness) / 2)
