"""Objects and marks as FiftyOne's labels, whose coordinates are shares of the image's width and height.

A field cannot mix label types. Where there are only boxes it holds Detections, which the App resizes as boxes. Else it
holds Polylines, and a box is four corners with `shape="box"`, believed for as long as they are a rectangle.
"""

import io
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from bson import ObjectId

from mdata.core.images import load_image
from mdata.core.masks import outline_of_mask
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

_GEOMETRY_KEYS = {"points", "bounding_box", "mask", "mask_path", "closed", "filled", "shape"}
_STANDARD_KEYS = frozenset({"_id", "_cls", "label", "ignore", "confidence", *_GEOMETRY_KEYS})
_EMPTY_BY_DEFAULT = ("tags", "attributes")
_BOX = "box"
_FURTHEST_PX = 2**31 / STEPS_PER_PIXEL
UNUSABLE_COORDINATE = "a label has a coordinate that is not a number, or lies far outside the image"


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
    shapes: list[Shape] = []
    rings, ring_lengths = [], []
    ends, point_counts = [0], []
    lines: list[list[Document]] = []
    for document, size in zip(documents, sizes, strict=True):
        lines.append([])
        point_counts.append(0)
        for label in document.get("polylines") or document.get("detections") or ():
            if label is None:
                raise ValueError(
                    "its list of labels has a gap, as when a sample is saved that was loaded before a change"
                )
            box, outline = _geometry(label, size)
            if not box and not outline:
                lines[-1].append(label)
                continue
            rings += outline
            ring_lengths.append(list(map(len, outline)))
            point_counts[-1] += sum(ring_lengths[-1])
            name = _name(label)
            ignore = bool(label.get("ignore")) or name == IGNORE_LABEL
            shapes.append(Shape(name, box, (), ignore, label.get("confidence"), str(label["_id"]), _attributes(label)))
        ends.append(len(shapes))
    frames = np.repeat(np.reshape(sizes, (-1, 2)), point_counts, axis=0)
    outlines = split_outlines(_pixels(chain.from_iterable(rings), frames), ring_lengths)
    objects = Objects.of(shape._replace(outline=outline) for shape, outline in zip(shapes, outlines, strict=True))
    return [(objects[start:end], marks) for (start, end), marks in zip(pairwise(ends), lines, strict=True)]


def _geometry(label: Document, size: tuple[int, int]) -> tuple[tuple[float, ...], list[Any]]:
    """A box in pixels, or else an outline's rings in shares of the image, or neither."""
    if len(label.get("bounding_box") or ()) == 4:
        x, y, width, height = label["bounding_box"]
        rings = _mask_rings(label) if label.get("mask") or label.get("mask_path") else []
        return () if rings else _box(x, y, x + width, y + height, size), rings
    rings = [ring for ring in label.get("points") or () if len(ring) >= 3]
    box = _rectangle(rings, size) if label.get("shape") == _BOX else ()
    return box, [] if box else rings


def _mask_rings(detection: Document) -> list[Any]:
    """A mask is stretched over its detection's box."""
    if detection.get("mask"):
        mask = np.load(io.BytesIO(zlib.decompress(detection["mask"])))
    else:
        mask = load_image(Path(detection["mask_path"]))
    mask = np.asarray(np.atleast_3d(mask).any(axis=2))
    x, y, width, height = detection["bounding_box"]
    cell = np.divide((width, height), mask.shape[::-1])
    return [(ring * cell + (x, y)).tolist() for ring in outline_of_mask(mask)] if mask.any() else []


def _name(label: Document) -> str:
    return str(label.get("label") or UNNAMED)


def read_mark(polyline: Document, size: tuple[int, int]) -> Mark:
    points = _pixels(chain.from_iterable(polyline.get("points") or ()), size)
    kind = polyline.get("shape") or ("point" if len(points) == 1 else "linestrip")
    return Mark(_name(polyline), kind, points, str(polyline["_id"]), _attributes(polyline))


def _pixels(points: Iterable[list[float]], size: tuple[int, int] | Indices) -> Floats:
    pixels = np.fromiter(chain.from_iterable(points), float).reshape(-1, 2) * size
    if not (np.abs(pixels) < _FURTHEST_PX).all():
        raise ValueError(UNUSABLE_COORDINATE)
    return to_steps(pixels) / STEPS_PER_PIXEL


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
    right, bottom = _FURTHEST_PX / size[0], _FURTHEST_PX / size[1]
    if not (abs(x0) < right and abs(x1) < right and abs(y0) < bottom and abs(y1) < bottom):
        raise ValueError(UNUSABLE_COORDINATE)
    across, down, steps = size[0] * STEPS_PER_PIXEL, size[1] * STEPS_PER_PIXEL, STEPS_PER_PIXEL
    (x0, x1), (y0, y1) = (x0, x1) if x0 <= x1 else (x1, x0), (y0, y1) if y0 <= y1 else (y1, y0)
    return round(x0 * across) / steps, round(y0 * down) / steps, round(x1 * across) / steps, round(y1 * down) / steps


def _attributes(label: Document) -> Mapping[str, Any]:
    attributes = {
        key: value
        for key, value in label.items()
        if key not in _STANDARD_KEYS
        and value is not None
        and (value or key not in _EMPTY_BY_DEFAULT)
        and not key.startswith(SCORING_PREFIX)
    }
    return attributes or NO_ATTRIBUTES
