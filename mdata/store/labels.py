"""Objects and marks as FiftyOne's labels, whose coordinates are shares of the image's width and height.

A field cannot mix label types. Where there are only boxes it holds Detections, which the App resizes as boxes. Else it
holds Polylines, and a box is four corners with `shape="box"`, believed for as long as they are a rectangle.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from bson import ObjectId

from mdata.core.objects import (
    IGNORE_LABEL,
    NO_ATTRIBUTES,
    STEPS_PER_PIXEL,
    Floats,
    Indices,
    Objects,
    Shape,
    split_outlines,
    to_steps,
)
from mdata.core.sample import Mark
from mdata.store.connection import Document
from mdata.store.schema import SCORING_PREFIX, LabelType

UNNAMED = "unnamed"  # the class of a shape that was drawn in the App and given no label

_OWN_KEYS = frozenset(
    {"_id", "_cls", "label", "points", "bounding_box", "closed", "filled", "shape", "ignore", "confidence"}
)
_EMPTY_BY_DEFAULT = ("tags", "attributes")
_BOX = "box"


def _shares(pixels: Floats, size: tuple[int, ...]) -> list[Any]:
    # Rounded first, so that reading gives back exactly the steps that the snapshot holds.
    shares: list[Any] = (to_steps(pixels) / [side * STEPS_PER_PIXEL for side in size]).tolist()
    return shares


def label_type(all_objects: Iterable[Objects | None]) -> LabelType:
    present = [objects for objects in all_objects if objects]
    return "Detection" if present and not any(any(objects.outlines) for objects in present) else "Polyline"


def _label(kind: LabelType, id_: str, label: str, attributes: Mapping[str, Any], **geometry: Any) -> Document:
    return {"_id": ObjectId(id_), "_cls": kind, "tags": [], "attributes": {}, "label": label, **attributes, **geometry}


def objects_document(objects: Objects, size: tuple[int, int], kind: LabelType, *, filled: bool = True) -> Document:
    points = _shares(objects.points(), size) if any(objects.outlines) else []
    labels, start = [], 0
    for shape, (x0, y0, x1, y1) in zip(objects, _shares(objects.boxes_xyxy, size * 2), strict=True):
        label = _label(kind, shape.id, shape.label, shape.attributes)
        if kind == "Detection":
            label["bounding_box"] = [x0, y0, x1 - x0, y1 - y0]
        elif shape.outline:
            rings = [points[start : (start := start + len(ring))] for ring in shape.outline]
            label.update(points=rings, closed=True, filled=filled)
        else:
            label.update(points=[[[x0, y0], [x1, y0], [x1, y1], [x0, y1]]], closed=True, filled=filled, shape=_BOX)
        if shape.ignore:
            label["ignore"] = True
        if shape.score is not None:
            label["confidence"] = shape.score
        labels.append(label)
    return {"_cls": f"{kind}s", f"{kind.lower()}s": labels}


def marks_document(marks: Iterable[Mark], size: tuple[int, int]) -> Document:
    polylines = [
        _label("Polyline", mark.id, mark.label, mark.attributes, points=[_shares(mark.points, size)], shape=mark.kind)
        for mark in marks
    ]
    return {"_cls": "Polylines", "polylines": polylines}


def read_objects(
    documents: Sequence[Document], sizes: Sequence[tuple[int, int]]
) -> list[tuple[Objects, list[Document]]]:
    """For each image: its objects, and the labels that enclose nothing and so are marks.

    The points of all the images are converted together, as numpy's cost is in the number of calls.
    """
    rows, rings, lengths, ends, point_ends = [], [], [], [0], [0]
    lines: list[list[Document]] = []
    for document, size in zip(documents, sizes, strict=True):
        lines.append([])
        point_ends.append(point_ends[-1])
        for label in document.get("polylines") or document.get("detections") or ():
            own = [ring for ring in label.get("points") or () if len(ring) >= 3]
            if len(label.get("bounding_box") or ()) == 4:
                x, y, width, height = label["bounding_box"]
                box = _box(x, y, x + width, y + height, size)
            elif own:
                box = _rectangle(own, size) if label.get("shape") == _BOX else ()
            else:
                lines[-1].append(label)
                continue
            rings += [] if box else own
            lengths.append([] if box else list(map(len, own)))
            point_ends[-1] += sum(lengths[-1])
            name = label.get("label") or UNNAMED
            ignore = bool(label.get("ignore")) or name == IGNORE_LABEL
            rows.append((name, box, ignore, label.get("confidence"), str(label["_id"]), _attributes(label)))
        ends.append(len(rows))
    frames = np.repeat(np.reshape(sizes, (-1, 2)), np.diff(point_ends), axis=0)
    outlines = split_outlines(_pixels(chain.from_iterable(rings), frames), lengths)
    objects = Objects.of(Shape._make((*row[:2], own, *row[2:])) for row, own in zip(rows, outlines, strict=True))
    return [(objects[start:end], own) for (start, end), own in zip(pairwise(ends), lines, strict=True)]


def read_mark(polyline: Document, size: tuple[int, int]) -> Mark:
    points = _pixels(chain.from_iterable(polyline.get("points") or ()), size)
    kind = polyline.get("shape") or ("point" if len(points) == 1 else "linestrip")
    return Mark(polyline.get("label") or UNNAMED, kind, points, str(polyline["_id"]), _attributes(polyline))


def _pixels(points: Iterable[list[float]], size: tuple[int, int] | Indices) -> Floats:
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
    return _box(x0, y0, x2, y2, size)


def _box(x0: float, y0: float, x1: float, y1: float, size: tuple[int, int]) -> tuple[float, ...]:
    across, down, steps = size[0] * STEPS_PER_PIXEL, size[1] * STEPS_PER_PIXEL, STEPS_PER_PIXEL
    (x0, x1), (y0, y1) = (x0, x1) if x0 <= x1 else (x1, x0), (y0, y1) if y0 <= y1 else (y1, y0)
    return round(x0 * across) / steps, round(y0 * down) / steps, round(x1 * across) / steps, round(y1 * down) / steps


def _attributes(label: Document) -> Mapping[str, Any]:
    own = {
        key: value
        for key, value in label.items()
        if key not in _OWN_KEYS
        and value is not None
        and (value or key not in _EMPTY_BY_DEFAULT)
        and not key.startswith(SCORING_PREFIX)
    }
    return own or NO_ATTRIBUTES
