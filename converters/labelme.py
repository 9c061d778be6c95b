"""labelme JSON, as labelme 3 to 7 and X-AnyLabeling write it: one file for each image."""

import base64
import binascii
import io
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from mdata.converters.folder import Folder, suffix_of
from mdata.converters.intake import Intake, Labels
from mdata.converters.reading import LabelError, Reading, ReadOptions, class_name, read_json
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep, kept
from mdata.converters.writing import DECIMALS_PX, Export, File, Item
from mdata.core.files import write_atomically
from mdata.core.geometry import box_ring
from mdata.core.images import IMAGE_SUFFIXES, read_header
from mdata.core.masks import outline_of_mask
from mdata.core.objects import IGNORE_LABEL, Floats, Outline, Shape, outline_box
from mdata.core.sample import Mark

_POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
_MARKS = ("line", "linestrip", "point", "points", "cuboid")
_FILE_KEYS = {"version", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth"}
_SHAPE_KEYS = {"label", "points", "shape_type", "mask", "ignored_label"}
_SHAPE_DEFAULTS: Mapping[str, Any] = {"group_id": None, "description": "", "flags": {}}
_NUMBERED = re.compile(r"(.*?[^\d\s_-])[\s_-]*\d+")
_CIRCLE_RADIANS = np.linspace(0, 2 * np.pi, 64, endpoint=False)


@dataclass
class _Object:
    """The shapes that make one object."""

    label: str
    place: Place
    ignore: bool
    is_box: bool
    outline: Outline = ()
    keys: list[dict[str, Any]] = field(default_factory=list)  # one for each shape


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    names: set[str] = set()
    found = False
    for file in options.reporter.track(folder.with_suffix(".json"), "Reading labelme"):
        with intake.reading(file):
            content = read_json(Path(file), options.encoding)
            if isinstance(content, dict) and ("shapes" in content or "imagePath" in content):
                found = True
                labels = _labels(content, options.strip_numbers)
                names.update(shape.label for shape in labels.shapes)
                _add(intake, file, content, labels)
            else:
                intake.notes.append(f"{folder.name_of(file)} is not a labelme file and was passed over.")
    if not found and not intake.problems:
        return Reading([])
    intake.add_unlabelled()
    numbered = sorted(name for name in names if _NUMBERED.fullmatch(name))
    if len({_NUMBERED.sub(r"\1", name) for name in numbered}) < len(numbered):
        intake.notes.append(
            f"Labels such as {', '.join(numbered[:3])} look like numbered instances of one class. "
            "If they are, import again with --strip-numbers."
        )
    return intake.finish()


def _add(intake: Intake, file: str, content: dict[str, Any], labels: Labels) -> None:
    declared, embedded = str(content.get("imagePath") or ""), content.get("imageData")
    image = intake.folder.image_of(file, declared, search=not embedded)
    if not embedded:
        if image is None:
            raise LabelError(f"its image ({declared or 'not named'}) is not beside it, nor in a folder nearby")
        intake.add(file, image, labels)
        return
    # labelme shows the embedded image, so that is what was labelled.
    data = _base64(embedded, "imageData")
    header = read_header(Path(file), data)
    if image and os.path.getsize(image) == len(data) and Path(image).read_bytes() == data:
        intake.add(file, image, labels, header)
        return
    stored_at = intake.options.work_folder / "embedded" / (sha256(data).hexdigest()[:24] + header.suffix)
    if not stored_at.exists():
        write_atomically(stored_at, data)
    stem = file.rpartition(".")[0]
    absent = stem if suffix_of(stem) in IMAGE_SUFFIXES else stem + header.suffix
    intake.add(file, image or absent, labels, header, stored_at=stored_at)


def _base64(text: Any, key: str) -> bytes:
    try:
        return base64.b64decode(text.rpartition("base64,")[2] if text.startswith("data:") else text)
    except (binascii.Error, ValueError, AttributeError) as error:
        raise LabelError(f"{key} is not base64 text") from error


def _labels(content: dict[str, Any], strip_numbers: bool) -> Labels:
    if not isinstance(content.get("shapes"), list):
        raise LabelError("`shapes` is missing or not a list")
    try:
        size = float(content.get("imageWidth") or 0), float(content.get("imageHeight") or 0)
    except (TypeError, ValueError) as error:
        raise LabelError("imageWidth or imageHeight is not a number") from error
    others = {key: value for key, value in content.items() if key not in _FILE_KEYS and (key, value) != ("flags", {})}
    labels = Labels(declared_size=size, fields=keep("labelme", others))
    objects: dict[object, _Object] = {}
    for number, shape in enumerate(content["shapes"], 1):
        place = Place(name=f"shape {number}")
        try:
            _take_shape(shape, place, strip_numbers, objects, labels.marks)
        except LabelError as error:
            raise LabelError(place.describe(str(error))) from error
    for found in objects.values():
        attributes = keep("labelme", found.keys if any(found.keys) else None)
        if found.is_box or not found.outline:
            box = outline_box(found.outline) if found.outline else (0, 0, 0, 0)
            labels.add(Shape(found.label, box, ignore=found.ignore, attributes=attributes), found.place)
        else:
            labels.add(Shape(found.label, (), found.outline, found.ignore, attributes=attributes), found.place)
    return labels


def _take_shape(
    shape: Any, place: Place, strip_numbers: bool, objects: dict[object, _Object], marks: list[Mark]
) -> None:
    if not isinstance(shape, dict):
        raise LabelError("it is not a JSON object")
    label, kind, points = class_name(shape.get("label")), shape.get("shape_type") or "polygon", _points(shape)
    keys = {
        key: value
        for key, value in shape.items()
        if key not in _SHAPE_KEYS and not (key in _SHAPE_DEFAULTS and value in (None, _SHAPE_DEFAULTS[key]))
    }
    if kind in _MARKS:
        marks.append(Mark(label, kind, points, attributes=keep("labelme", keys and [keys])))
        return
    identity: object = place if shape.get("group_id") in (None, "") else (label, str(shape["group_id"]))
    if strip_numbers and (match := _NUMBERED.fullmatch(label)):
        label = match[1]  # a number typed twice is more often a slip than one object in two parts
    ignore = label == IGNORE_LABEL
    if ignore and shape.get("ignored_label"):
        label = class_name(shape["ignored_label"])
    rings = _rings(kind, points, shape)
    found = objects.setdefault(identity, _Object(label, place, ignore, is_box=kind == "rectangle"))
    if not found.outline or not any(np.array_equal(ring, known) for ring in rings for known in found.outline):
        found.is_box = found.is_box and not found.keys
        found.outline += rings
        found.keys.append(keys)


def _points(shape: dict[str, Any]) -> Floats:
    try:
        points = np.array(shape["points"], dtype=float)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise LabelError("`points` is not a list of x, y pairs of numbers") from error
    if points.shape != (0,) and (points.ndim != 2 or points.shape[1] != 2 or not abs(points).max() < 2e5):
        raise LabelError("`points` is not a list of x, y pairs of pixels")
    return points.reshape(-1, 2)


def _rings(kind: Any, points: Floats, shape: dict[str, Any]) -> Outline:
    if kind in _POLYGONS:
        return (points,) if len(points) >= 3 else ()
    if kind == "rectangle" and len(points) in (1, 2, 4):
        return (box_ring(outline_box((points,))),)
    if kind == "circle" and len(points) == 2:
        radius = np.hypot(*(points[1] - points[0]))
        return (points[0] + radius * np.column_stack([np.cos(_CIRCLE_RADIANS), np.sin(_CIRCLE_RADIANS)]),)
    if kind == "mask" and len(points) == 2:
        try:
            mask = np.array(Image.open(io.BytesIO(_base64(shape.get("mask"), "`mask`")), formats=["PNG"]).convert("L"))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise LabelError("`mask` is not a PNG") from error
        return outline_of_mask(mask > 0, *points.min(axis=0).astype(int))
    if kind in ("rectangle", "circle", "mask"):
        raise LabelError(f"a {kind} cannot have {len(points)} points")
    raise LabelError(f"the shape type {kind!r} is unknown")


def write(export: Export) -> Iterator[File]:
    for item in export.items:
        folder = f"{item.split}/" if item.split else ""
        yield folder + item.image_name, item.sample
        if item.sample.is_labelled or item.sample.marks:
            yield f"{folder}{item.stem}.json", encode(item, export.boxes_only)


def encode(item: Item, boxes_only: bool = False) -> bytes:
    """One image's labelme file."""
    sample = item.sample
    objects = [(shape, kept("labelme", shape.attributes) or [{}]) for shape in sample.objects or ()]
    known_groups = {str(keys[0].get("group_id")) for _, keys in objects}
    new_groups = (group for group in count(1) if str(group) not in known_groups)
    shapes, groups = [], set()
    for shape, keys in objects:
        label = IGNORE_LABEL if shape.ignore else shape.label
        as_box = boxes_only or not shape.outline
        parts = (np.reshape(shape.box_xyxy, (2, 2)),) if as_box else shape.outline
        group = keys[0].get("group_id")
        if len(parts) > 1 if group is None else (label, str(group)) in groups:  # merged classes share groups
            group = next(new_groups)
        groups.add((label, str(group)))
        own = {"group_id": group} | ({"ignored_label": shape.label} if label != shape.label else {})
        for index, part in enumerate(parts):
            part_keys = keys[min(index, len(keys) - 1)] | own
            shapes.append(_shape(label, "rectangle" if as_box else "polygon", part, part_keys))
    shapes += [_shape(m.label, m.kind, m.points, (kept("labelme", m.attributes) or [{}])[0]) for m in sample.marks]
    content = {
        "version": "5.5.0",
        "flags": {},
        **(kept("labelme", sample.fields) or {}),
        "shapes": shapes,
        "imagePath": item.image_name,
        "imageData": None,
        "imageHeight": sample.height,
        "imageWidth": sample.width,
    }
    return msgspec.json.encode(content)


def _shape(label: str, kind: str, points: Floats, keys: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "label": label,
        "points": points.round(DECIMALS_PX).tolist(),
        "shape_type": kind,
        **_SHAPE_DEFAULTS,
        **keys,
    }
