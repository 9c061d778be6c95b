"""What each marker says of the scale, and what a photo's markers say together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mdata.core.geometry import areas_px2, box_ring
from mdata.core.objects import Floats, Objects, Shape
from mdata.measure.scale import AGREEMENT, Far, PhotoScale, Scale, perspective_scale, uniform_scale
from mdata.measure.shapes import Shapes, roundness
from mdata.pages.language import tr

_WHOLE_ENOUGH = 0.9  # of a ball that the frame grazes
_A_BALL, _NO_BALL = 0.8, 0.5  # roundness; a ball that is half hidden has 0.6
_AN_ELLIPSE = 0.985  # area, over that of the ellipse with the same second moments; a rectangle has 0.955
_SAME_ASPECT = 0.1
_SIDE_BY_SIDE = 3  # two markers' distance across the photo, over that down it


class Marker(NamedTuple):
    x_px: float
    y_px: float
    length_px: float
    nearness: float
    place: Floats  # x and y, as fractions of the width and the height
    pixels_per_mm: float
    fault: str | None  # why it is not used


def read_markers(markers: Objects, shapes: Shapes, rows: Sequence[int], scale: Scale) -> list[Marker]:
    """Those `rows` are one photo's. The largest come first."""
    listed = {row: next(iter(markers[row : row + 1])) for row in sorted(rows, key=lambda row: -shapes.lengths_px[row])}
    compared = listed.items() if scale.marker_diameter_mm and len(listed) > 1 else ()
    roundnesses = {row: roundness(shape.outline) for row, shape in compared if shape.outline}
    has_ball = max(roundnesses.values(), default=0) >= _A_BALL
    read: list[Marker] = []
    for row, shape in listed.items():
        x, y = np.reshape(shape.box_xyxy, (2, 2)).mean(axis=0).tolist()
        if any(math.dist((x, y), (other.x_px, other.y_px)) < other.length_px / 4 for other in read):
            continue  # the same one, drawn twice
        length = float(shapes.lengths_px[row])
        # A ball's diameter, like a disc's long axis, is the same from any angle and when it is partly hidden.
        if scale.marker_diameter_mm:
            pixels_per_mm, fault = length / scale.marker_diameter_mm, None
        else:
            pixels_per_mm, fault = _flat(shape, scale)
        if shapes.cut_axes[row].any() and not (scale.marker_diameter_mm and _only_grazed(shape, shapes, row)):
            fault = tr("the frame cuts a marker")
        elif has_ball and roundnesses.get(row, 1) < _NO_BALL:
            fault = tr("one marker is round and another is not")
        elif not pixels_per_mm > 0:
            fault = tr("a marker has no size")
        nearness = float(scale.nearness(shapes.places[[row]])[0])
        read.append(Marker(x, y, length, nearness, shapes.places[row], pixels_per_mm, fault))
    return read


def photo_scale(markers: Sequence[Marker], rock_nearness: Floats, scale: Scale, photo_name: str) -> PhotoScale:
    if not markers:
        return PhotoScale.refused(tr("it has no marker"))
    usable = [marker for marker in markers if not marker.fault]
    needed = 1 if scale.far == "none" else min(len(markers), 2)  # who lays two markers expects a perspective
    if len(usable) < needed:
        fault = next(marker.fault for marker in markers if marker.fault)
        alone = tr("{fault}, and one marker alone cannot give the perspective", fault=fault)
        return PhotoScale.refused(alone if usable else fault)
    marker_scales = np.array([marker.pixels_per_mm for marker in usable])
    if needed == 1:
        return uniform_scale(marker_scales)
    fitted = perspective_scale(np.array([marker.nearness for marker in usable]), marker_scales, rock_nearness)
    if fitted.refusal and scale.far == "top" and (far := far_side(usable)):
        on_its_side = tr(
            "its markers are side by side, but differ in size. If the photo lies on its side, "
            'add --far "{photo}={far}". If not, one of them is not a marker',
            photo=photo_name,
            far=far,
        )
        return PhotoScale.refused(on_its_side)
    return fitted


def far_side(markers: Sequence[Marker], least_ratio: float = _SIDE_BY_SIDE) -> Far | None:
    """The edge that would be farthest in a photo on its side, where the markers suggest one."""
    smallest, *_, largest = sorted(markers, key=lambda marker: marker.pixels_per_mm)
    are_side_by_side = abs(smallest.x_px - largest.x_px) > least_ratio * abs(smallest.y_px - largest.y_px)
    if not are_side_by_side or smallest.pixels_per_mm > (1 - AGREEMENT) * largest.pixels_per_mm:
        return None
    return "left" if smallest.x_px < largest.x_px else "right"


def _only_grazed(marker: Shape, shapes: Shapes, row: int) -> bool:
    """Whether the frame took no more than a sliver of a ball. A box in a corner may be any part of one."""
    if marker.outline:
        return bool(shapes.areas_px2[row] > _WHOLE_ENOUGH * math.pi / 4 * shapes.lengths_px[row] ** 2)
    return bool(shapes.cut_axes[row].sum() == 1 and shapes.widths_px[row] > _WHOLE_ENOUGH * shapes.lengths_px[row])


def _flat(marker: Shape, scale: Scale) -> tuple[float, str | None]:
    """Pixels per mm, and any fault. Tilt shortens one axis, so a disc's or a square's aspect undoes it."""
    points = np.concatenate(marker.outline or [box_ring(marker.box_xyxy)])
    hull = cv2.moments(cv2.convexHull((points - points.mean(axis=0)).astype(np.float32)))
    if not hull["m00"]:
        return 0, None
    short, long = np.linalg.eigvalsh([[hull["mu20"], hull["mu11"]], [hull["mu11"], hull["mu02"]]]) / hull["m00"]
    aspect = math.sqrt(long / max(short, 1e-12))
    is_ellipse = hull["m00"] > _AN_ELLIPSE * 4 * math.pi * long / aspect
    area_px2 = areas_px2(Objects.of([marker]))[0]
    facing = math.sqrt(area_px2 / (scale.marker_area_mm2 or math.nan))
    if scale.marker_aspect == 1 or (scale.marker_aspect is None and is_ellipse):
        return facing * math.sqrt(aspect), None
    if abs(aspect / (scale.marker_aspect or 1) - 1) < _SAME_ASPECT:
        return facing, None
    if scale.marker_aspect:
        return facing, tr("an oblong marker does not face the camera")
    return facing, tr(
        "a marker is either a tilted square or an oblong that faces the camera. "
        "Give its length over its width as --marker-aspect, which is 1 for a square"
    )
