"""Where a pipeline has moved an image's pixels, and so where its labels go."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from mdata.augment.geometry import MAX_BOX_GROWTH, MIN_IN_FRAME
from mdata.core.geometry import MIN_AREA_PX2, box_areas, box_ring, from_region, regions_of, ring_areas
from mdata.core.objects import Floats, Objects
from mdata.core.sample import Mark

Size = tuple[int, int]  # width and height


@dataclass(frozen=True)
class Warp:
    """Straight lines stay straight under it, so that a polygon's corners are all that has to move."""

    matrix: Floats  # (3, 3), from the source's continuous coordinates to the copy's
    visible: Floats  # (corners, 2): the convex part of the source that no step has cut away; may have no corners
    size: Size

    @classmethod
    def identity(cls, size: Size) -> Warp:
        return cls(np.eye(3), box_ring((0, 0, *size)), size)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Warp:
        width, height = stored["size"]
        return cls(np.array(stored["matrix"]), np.reshape(stored["visible"], (-1, 2)), (width, height))

    def to_json(self) -> dict[str, Any]:
        return {"matrix": self.matrix.tolist(), "visible": self.visible.tolist(), "size": list(self.size)}

    def then(self, move: Floats, size: Size) -> Warp:
        """Followed by a (3, 3) move into a frame of that size."""
        matrix = move @ self.matrix
        in_frame = shapely.Polygon(_projected(self.visible, matrix)).intersection(shapely.box(0, 0, *size))
        corners = shapely.get_coordinates(in_frame.convex_hull)[:-1] if in_frame.area else np.empty((0, 2))
        return Warp(matrix, _projected(corners, np.linalg.inv(matrix).astype(float)).round(6), size)

    def points(self, points_xy: Floats) -> Floats:
        return _projected(points_xy, self.matrix)

    def boxes(self, boxes_xyxy: Floats) -> Floats:
        """The upright boxes around them, not clipped."""
        corners = self._corners(boxes_xyxy)
        return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)

    def box_growth(self, boxes_xyxy: Floats) -> Floats:
        """By what share of its area each box's upright box is larger than itself, once it is moved."""
        if not len(boxes_xyxy):
            return np.zeros(0)
        areas = ring_areas(self._corners(boxes_xyxy).reshape(-1, 2), [4] * len(boxes_xyxy))
        return box_areas(self.boxes(boxes_xyxy)) / areas.clip(min=MIN_AREA_PX2) - 1

    def objects(self, objects: Objects) -> Objects:
        """What is left of them. One that is mostly cut off, or has only a box that is now loose, is ignored."""
        is_loose = self.box_growth(objects.boxes_xyxy) > 2 * MAX_BOX_GROWTH
        shapes = []
        for row, (shape, region) in enumerate(zip(objects, regions_of(objects), strict=True)):
            is_whole = self._region.covers(region)
            left = region if is_whole else region.intersection(self._region)
            rings = shape.outline if shape.outline and is_whole else from_region(left)
            if not rings:
                continue
            moved = tuple(self.points(ring).clip(0, self.size) for ring in rings)
            corners = np.concatenate(moved)
            ignore = shape.ignore or left.area < MIN_IN_FRAME * region.area or (is_loose[row] and not shape.outline)
            box = (*corners.min(axis=0), *corners.max(axis=0))
            shapes.append(shape._replace(box_xyxy=box, outline=moved if shape.outline else (), ignore=ignore, id=""))
        return Objects.of(shapes)

    def marks(self, marks: tuple[Mark, ...]) -> tuple[Mark, ...]:
        in_view = (mark for mark in marks if self._region.intersects(shapely.MultiPoint(mark.points).convex_hull))
        return tuple(mark._replace(points=self.points(mark.points), id="") for mark in in_view)

    @cached_property
    def _region(self) -> Any:
        return shapely.Polygon(self.visible)

    def _corners(self, boxes_xyxy: Floats) -> Floats:
        """(boxes, 4, 2)"""
        return self.points(boxes_xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])


def _projected(points_xy: Floats, matrix: Floats) -> Floats:
    homogeneous = points_xy @ matrix[:, :2].T + matrix[:, 2]
    return homogeneous[..., :2] / homogeneous[..., 2:]
