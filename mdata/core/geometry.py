"""Areas, overlaps and clipping of boxes and outlines."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mdata.core.objects import Flags, Floats, Objects, Outline, Ring

MIN_AREA_PX2 = 1e-6  # below this, a piece is rounding noise
_FEW_PARTS = 100  # up to here, comparing every pair of boxes is quicker than a union
_ELLIPSE_RADIANS = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def box_ring(box_xyxy: Sequence[float]) -> Ring:
    x0, y0, x1, y1 = box_xyxy
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], dtype=float)


def ellipse_ring(centre_xy: Sequence[float] | Floats, radii_xy: Sequence[float]) -> Ring:
    return np.column_stack([np.cos(_ELLIPSE_RADIANS), np.sin(_ELLIPSE_RADIANS)]) * radii_xy + centre_xy


def rotated_ring(ring: Ring, degrees: float, pivot_xy: Sequence[float] | None = None) -> Ring:
    """Turned clockwise, as the image is shown, about the pivot or else about the mean of its points."""
    with np.errstate(all="ignore"):  # a file's infinite coordinate becomes NaN, which the caller refuses
        pivot = ring.mean(axis=0) if pivot_xy is None else np.array(pivot_xy)
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return ((ring - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot).round(9)


def box_areas(boxes_xyxy: Floats) -> Floats:
    return (boxes_xyxy[..., 2] - boxes_xyxy[..., 0]) * (boxes_xyxy[..., 3] - boxes_xyxy[..., 1])


def moved_boxes(boxes_xyxy: Floats, matrix: NDArray) -> Floats:
    """The upright boxes around boxes that a (2, 3) matrix has moved."""
    corners = boxes_xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ matrix[:, :2].T + matrix[:, 2]
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def moved(objects: Objects, scale_xy: Sequence[float], shift_xy: Sequence[float]) -> Objects:
    """Scaled by positive factors, then shifted."""
    outlines = tuple(tuple(ring * scale_xy + shift_xy for ring in outline) for outline in objects.outlines)
    return replace(
        objects, boxes_xyxy=objects.boxes_xyxy * np.tile(scale_xy, 2) + np.tile(shift_xy, 2), outlines=outlines
    )


def with_origin_at(matrix: Floats, offset_px: float) -> Floats:
    """The same (2, 3) move, for coordinates that start `offset_px` further right and down.

    OpenCV counts from the first pixel's centre and we from its corner: 0.5 converts to OpenCV's, and -0.5 back.
    """
    linear = matrix[:, :2]
    return np.column_stack([linear, matrix[:, 2] + (linear.sum(axis=1) - 1) * offset_px])


def shared_areas(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """The area that boxes have in common; the two arrays broadcast."""
    top_left = np.maximum(first_xyxy[..., :2], second_xyxy[..., :2])
    sides = np.minimum(first_xyxy[..., 2:], second_xyxy[..., 2:]) - top_left
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def paired_ious(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """Intersection over union; the two arrays broadcast."""
    shared = shared_areas(first_xyxy, second_xyxy)
    return shared / np.maximum(box_areas(first_xyxy) + box_areas(second_xyxy) - shared, MIN_AREA_PX2)


def box_ious(first_xyxy: Floats, second_xyxy: Floats) -> Floats:
    """Of every pair: (first, second)."""
    return paired_ious(first_xyxy[:, None], second_xyxy[None])


def ring_areas(points: Floats, lengths: Sequence[int]) -> Floats:
    """The shoelace area of each ring in `points`. The lobes of a self-crossing ring offset each other."""
    counts = np.array(lengths)
    ends = counts.cumsum()
    starts = ends - counts
    following = np.concatenate([points[1:], points[:1]])
    following[ends - 1] = points[starts]
    cross = points[:, 0] * following[:, 1] - points[:, 1] * following[:, 0]
    return np.abs(np.add.reduceat(cross, starts)) / 2


def areas_px2(objects: Objects) -> Floats:
    """Each object's area: its outline's, or else its box's."""
    areas = box_areas(objects.boxes_xyxy)
    if any(objects.outlines):
        rows = [row for row, outline in enumerate(objects.outlines) for _ in outline]
        lengths = [len(ring) for outline in objects.outlines for ring in outline]
        areas[rows] = 0
        np.add.at(areas, rows, ring_areas(objects.points(), lengths))
    return areas


def to_region(outline: Outline) -> Any:
    """The area that an outline covers as a valid shapely geometry, with slits opened into holes."""
    parts = [shapely.Polygon(ring) for ring in outline if len(ring) >= 3]
    valid = shapely.make_valid(np.array(parts, dtype=object), method="structure", keep_collapsed=False)
    return valid[0] if len(valid) == 1 else shapely.union_all(valid)


def regions_of(objects: Objects) -> NDArray[Any]:
    """Each object's outline, or else its box."""
    regions = [to_region(shape.outline) if shape.outline else shapely.box(*shape.box_xyxy) for shape in objects]
    return np.array(regions, dtype=object)


def from_region(region: Any) -> Outline:
    """The outline of a shapely geometry's polygons; empty if it has no area."""
    polygons = shapely.get_parts(shapely.get_parts(region))
    return tuple(_slit_ring(polygon) for polygon in polygons if polygon.area > MIN_AREA_PX2)


def outline_iou(first: Outline, second: Outline) -> float:
    first_region, second_region = to_region(first), to_region(second)
    shared_px2 = first_region.intersection(second_region).area
    return float(shared_px2 / max(first_region.union(second_region).area, MIN_AREA_PX2))


def without_overlaps(outline: Outline) -> Outline:
    """Parts that overlap become one, so that no area counts twice. Else `outline` itself."""
    boxes = np.array([(*ring.min(axis=0), *ring.max(axis=0)) for ring in outline])
    if len(outline) <= _FEW_PARTS and not np.triu(shared_areas(boxes[:, None], boxes[None]), 1).any():
        return outline
    region = to_region(outline)
    parts_px2 = ring_areas(np.concatenate(outline), [len(ring) for ring in outline]).sum()
    return from_region(region) if parts_px2 - region.area > 1e-6 * parts_px2 else outline


def as_one_ring(outline: Outline) -> Ring:
    """For formats that give an object one polygon. Through a region, all parts run the same way round."""
    return outline[0] if len(outline) == 1 else join_rings(from_region(to_region(outline)))


def cross_themselves(objects: Objects) -> Flags:
    """For each, whether a twentieth or more of one of its rings is twisted the other way round. A slit is no twist."""
    crossing = np.zeros(len(objects), dtype=bool)
    if rings := [(row, ring) for row, outline in enumerate(objects.outlines) for ring in outline]:
        numbers = np.repeat(np.arange(len(rings)), [len(ring) for _, ring in rings])
        for number in np.flatnonzero(~shapely.is_simple(shapely.linearrings(objects.points(), indices=numbers))):
            row, ring = rings[number]
            crossing[row] |= ring_areas(ring, [len(ring)])[0] < 0.9 * to_region((ring,)).area
    return crossing


def clip_outline(outline: Outline, width: float, height: float) -> Outline:
    """The part of an outline inside the frame. It may fall into more parts, or be empty."""
    if all(ring.min() >= 0 and (ring <= (width, height)).all() for ring in outline):
        return outline
    return from_region(to_region(outline).intersection(shapely.box(0, 0, width, height)))


def join_rings(rings: Sequence[Ring]) -> Ring:
    """One ring that walks the first and steps out to each of the others and back along one line."""
    joined = rings[0]
    for ring in rings[1:]:
        nearest = int(np.square(joined - ring[0]).sum(axis=1).argmin())
        joined = np.concatenate([joined[: nearest + 1], ring, ring[:1], joined[nearest:]])
    return joined


def _slit_ring(polygon: Any) -> Ring:
    polygon = shapely.orient_polygons(polygon)  # holes run against the shell, so areas and fills subtract
    return join_rings([shapely.get_coordinates(ring)[:-1] for ring in (polygon.exterior, *polygon.interiors)])
