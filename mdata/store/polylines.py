"""Objects and marks as FiftyOne's Polylines, whose points are shares of the image's width and height."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from bson import ObjectId

from mdata.core.objects import (
    IGNORE_LABEL,
    NO_ATTRIBUTES,
    STEPS_PER_PIXEL,
    Floats,
    Objects,
    Shape,
    split_outlines,
    to_steps,
)
from mdata.core.sample import Mark
from mdata.store.connection import Document

UNNAMED = "unnamed"  # the class of a shape that was drawn in the App and given no label

_OWN_KEYS = frozenset({"_id", "_cls", "label", "points", "closed", "filled", "shape", "ignore", "confidence"})
_EMPTY_BY_DEFAULT = ("tags", "attributes")
_BOX = "box"


def _shares(pixels: Floats, size: tuple[int, ...]) -> list[Any]:
    # Rounded first, so that reading gives back exactly the steps that the snapshot holds.
    shares: list[Any] = (to_steps(pixels) / [side * STEPS_PER_PIXEL for side in size]).tolist()
    return shares


def _polyline(id_: str, label: str, points: list[Any], closed: bool, attributes: Mapping[str, Any]) -> Document:
    fixed = {"_id": ObjectId(id_), "_cls": "Polyline", "tags": [], "attributes": {}, "label": label, "points": points}
    return {**fixed, "closed": closed, "filled": closed, **attributes}


def objects_document(objects: Objects, size: tuple[int, int]) -> Document:
    points = _shares(objects.points(), size) if any(objects.outlines) else []
    polylines, start = [], 0
    for shape, (x0, y0, x1, y1) in zip(objects, _shares(objects.boxes_xyxy, size * 2), strict=True):
        rings = [points[start : (start := start + len(ring))] for ring in shape.outline]
        polyline = _polyline(
            shape.id, shape.label, rings or [[[x0, y0], [x1, y0], [x1, y1], [x0, y1]]], True, shape.attributes
        )
        if not rings:
            polyline["shape"] = _BOX
        if shape.ignore:
            polyline["ignore"] = True
        if shape.score is not None:
            polyline["confidence"] = shape.score
        polylines.append(polyline)
    return {"_cls": "Polylines", "polylines": polylines}


def marks_document(marks: Iterable[Mark], size: tuple[int, int]) -> Document:
    polylines = [
        _polyline(m.id, m.label, [_shares(m.points, size)], False, m.attributes) | {"shape": m.kind} for m in marks
    ]
    return {"_cls": "Polylines", "polylines": polylines}


def read_objects(polylines: list[Document], size: tuple[int, int]) -> tuple[Objects, list[Document]]:
    """The objects, and the polylines that enclose nothing and so are marks."""
    shapes, rings, lengths, lines = [], [], [], []
    for polyline in polylines:
        own = [ring for ring in polyline.get("points") or () if len(ring) >= 3]
        if not own:
            lines.append(polyline)
            continue
        box = _rectangle(own, size) if polyline.get("shape") == _BOX else ()
        rings += [] if box else own
        lengths.append([] if box else [len(ring) for ring in own])
        label = polyline.get("label") or UNNAMED
        ignore = bool(polyline.get("ignore")) or label == IGNORE_LABEL
        shapes.append(
            Shape(label, box, (), ignore, polyline.get("confidence"), str(polyline["_id"]), _attributes(polyline))
        )
    if rings:
        outlines = split_outlines(_pixels(chain.from_iterable(rings), size), lengths)
        shapes = [Shape(*shape[:2], outline, *shape[3:]) for shape, outline in zip(shapes, outlines, strict=True)]
    return Objects.of(shapes), lines


def read_mark(polyline: Document, size: tuple[int, int]) -> Mark:
    points = _pixels(chain.from_iterable(polyline.get("points") or ()), size)
    kind = polyline.get("shape") or ("point" if len(points) == 1 else "linestrip")
    return Mark(polyline.get("label") or UNNAMED, kind, points, str(polyline["_id"]), _attributes(polyline))


def _pixels(points: Iterable[list[float]], size: tuple[int, int]) -> Floats:
    shares = np.fromiter(chain.from_iterable(points), float).reshape(-1, 2)
    return to_steps(shares * size) / STEPS_PER_PIXEL


def _rectangle(rings: list[Any], size: tuple[int, int]) -> tuple[float, ...]:
    """The box of four corners that are still an upright rectangle; else nothing, as they are now an outline."""
    if len(rings) != 1 or len(rings[0]) != 4:
        return ()
    (x0, y0), (x1, y1), (x2, y2), (x3, y3) = rings[0]
    across_first = abs(y0 - y1) + abs(x1 - x2) + abs(y2 - y3) + abs(x3 - x0)
    if across_first > 1e-7 and abs(x0 - x1) + abs(y1 - y2) + abs(x2 - x3) + abs(y3 - y0) > 1e-7:
        return ()
    edges = min(x0, x2), min(y0, y2), max(x0, x2), max(y0, y2)
    return tuple(round(e * side * STEPS_PER_PIXEL) / STEPS_PER_PIXEL for e, side in zip(edges, size * 2, strict=True))


def _attributes(polyline: Document) -> Mapping[str, Any]:
    own = {
        key: value
        for key, value in polyline.items()
        if key not in _OWN_KEYS and value is not None and (value or key not in _EMPTY_BY_DEFAULT)
    }
    return own or NO_ATTRIBUTES
