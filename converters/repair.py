"""Shapes as a file gave them, made fit to store, with an account of every change."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdata.converters.reading import LabelError
from mdata.core.geometry import MIN_AREA_PX2, areas_px2, clip_outline, to_region, without_overlaps
from mdata.core.objects import Floats, Objects, Shape

MAX_POINTS = 150_000  # per image; with its predictions, an image must fit MongoDB's 16 MB document
MAX_OBJECTS = 20_000
_ROUNDING_PX = 0.05  # an overshoot this small is the file's rounding, and not worth a line


class Place(NamedTuple):
    """Where a shape stands in its file."""

    line: int | None = None
    name: str = ""  # such as "shape 3", in formats without meaningful lines

    def describe(self, message: str) -> str:
        return f"{self.name}: {message}" if self.name else message


def repair(
    shapes: Sequence[Shape], places: Sequence[Place], width: int, height: int
) -> tuple[Objects, list[tuple[Place, str]]]:
    """The objects inside the frame, and what was changed or dropped."""
    objects = Objects.of(shapes)
    outlined = any(objects.outlines)
    if len(objects) > MAX_OBJECTS or (outlined and sum(map(sum, objects.ring_lengths())) > MAX_POINTS):
        raise LabelError(f"one image may have {MAX_OBJECTS:,} objects and {MAX_POINTS:,} points; cut it into tiles")
    refuse_shares(objects.boxes_xyxy)
    with np.errstate(all="ignore"):
        areas = areas_px2(objects).tolist() if outlined else None
    kept: list[Shape] = []
    repairs: list[tuple[Place, str]] = []
    seen = set()
    changed = False
    for row, (shape, place, box) in enumerate(zip(shapes, places, objects.boxes_xyxy.tolist(), strict=True)):
        x0, y0, x1, y1 = box
        if not math.isfinite(x0 + y0 + x1 + y1) or max(-x0, -y0, x1, y1) > 1e9:
            raise LabelError(place.describe("a coordinate is not a usable number"), place.line)
        if x1 < x0 or y1 < y0:
            (x0, x1), (y0, y1) = sorted((x0, x1)), sorted((y0, y1))
            shape = shape._replace(box_xyxy=(x0, y0, x1, y1))
            repairs.append((place, "the box was drawn backwards"))
        elif len(shape.outline) > 1 and (joined := without_overlaps(shape.outline)) is not shape.outline:
            shape = shape._replace(outline=joined)
            repairs.append((place, "parts that overlap were joined"))
        identity = (shape.label, shape.ignore, x0, y0, x1, y1, *(ring.tobytes() for ring in shape.outline))
        overshoot = max(-x0, -y0, x1 - width, y1 - height)
        area = areas[row] if areas and shape.outline else (x1 - x0) * (y1 - y0)
        if area <= MIN_AREA_PX2 and not (shape.outline and to_region(shape.outline).area > MIN_AREA_PX2):
            repairs.append((place, "dropped: it has no area"))
        elif identity in seen:
            repairs.append((place, "dropped: an exact duplicate"))
        elif overshoot <= 0:
            kept.append(shape)
        elif clipped := _clip(shape, width, height):
            kept.append(clipped)
            changed = True
            if overshoot > _ROUNDING_PX:
                repairs.append((place, "clipped to the image"))
        else:
            repairs.append((place, "dropped: it lies outside the image"))
        seen.add(identity)
    return (Objects.of(kept) if changed or repairs else objects), repairs


def refuse_shares(boxes_xyxy: Floats) -> None:
    """Scripts often write YOLO's shares of the image where pixels belong. All objects then lie in its first pixels."""
    has_area = (boxes_xyxy[:, 2:] > boxes_xyxy[:, :2]).all(axis=1).any()
    if has_area and abs(boxes_xyxy).max() <= 2 and (boxes_xyxy % 1).any():  # 2 is a centre plus a width
        raise LabelError(
            "the coordinates are fractions of the image, from 0 to 1; multiply them by its width and height"
        )


def _clip(shape: Shape, width: int, height: int) -> Shape | None:
    if shape.outline:
        outline = clip_outline(shape.outline, width, height)
        return shape._replace(outline=outline) if outline else None
    x0, y0, x1, y1 = shape.box_xyxy
    x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
    return shape._replace(box_xyxy=(x0, y0, x1, y1)) if x1 > x0 and y1 > y0 else None
