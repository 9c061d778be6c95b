"""labelme JSON, as labelme 3 to 7 and X-AnyLabeling write it: one file for each image."""

import base64
import binascii
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from mdata.converters.folder import Folder
from mdata.converters.ignore_flags import says_ignore, without_ignore_flags
from mdata.converters.intake import Intake, Labels
from mdata.converters.paths import folder_of, suffix_of
from mdata.converters.reading import LabelError, Reading, ReadOptions, class_name, read_json
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep, kept
from mdata.converters.writing import DECIMALS_PX, Export, File, Item
from mdata.core.files import write_atomically
from mdata.core.geometry import box_ring, ellipse_ring
from mdata.core.images import IMAGE_SUFFIXES, Header, ImageError, load_with_header, read_header
from mdata.core.masks import outline_of_mask
from mdata.core.objects import IGNORE_LABEL, Floats, Outline, Shape, outline_box
from mdata.core.sample import Mark
from mdata.core.text import tr

_POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
_MARKS = ("line", "linestrip", "point", "points", "cuboid")
_UNLABELLED = "mdata_unlabelled"  # in the file of an image that has marks, and whose objects nobody has drawn
_FILE_KEYS = {_UNLABELLED, "version", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth"}
_SHAPE_KEYS = {"label", "points", "shape_type", "mask", "ignored_label"}
_SHAPE_DEFAULTS: Mapping[str, Any] = {"group_id": None, "description": "", "flags": {}}
_NUMBERED = re.compile(r"(.*?[^\d\s_-])[\s_-]*\d+")

# Encoding a photo again moves the pixels of its thumbnail by less than this, in grey levels.
_THUMBNAIL_PX = 32
_MEAN_CHANGE, _LARGEST_CHANGE = 3, 24
_PAIRS_TO_COMPARE = 10


@dataclass
class _Group:
    """The shapes that make one object."""

    label: str
    place: Place
    ignore: bool
    is_box: bool
    outline: Outline = ()
    keys: list[dict[str, Any]] = field(default_factory=list)  # one for each shape


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    images = _Images(intake)
    names: set[str] = set()
    has_label_files = False
    for file in options.reporter.track(folder.with_suffix(".json"), "Reading labelme"):
        with intake.reading(file):
            content = read_json(file, options.encoding)
            if isinstance(content, dict) and ("shapes" in content or "imagePath" in content):
                has_label_files = True
                labels = _labels(content, options.strip_numbers)
                names.update(shape.label for shape in labels.shapes)
                images.add(file, content, labels)
            else:
                intake.notes.append(f"{folder.name_of(file)} is not a labelme file and was skipped.")
    if not has_label_files and not intake.problems:
        return Reading([])
    intake.add_remaining()
    if images.not_compared:
        intake.notes.append(
            f"Images taken from imageData, in place of a file of the same size: {images.not_compared:,}."
        )
    numbered = sorted(name for name in names if _NUMBERED.fullmatch(name))
    if len({_NUMBERED.sub(r"\1", name) for name in numbered}) < len(numbered):
        intake.notes.append(
            f"Labels such as {', '.join(numbered[:3])} look like numbered instances of one class. "
            "If they are, import again with --strip-numbers."
        )
    return intake.finish()


class _Images:
    """Finds the image of each file. labelme shows the embedded one, so where there is one, that was labelled."""

    def __init__(self, intake: Intake) -> None:
        self.intake = intake
        self.not_compared = 0
        self._agreeing: Counter[str] = Counter()  # by folder: files whose image beside them is the embedded picture
        self._doubted: set[str] = set()  # the folders in which one is not

    def add(self, file: str, content: dict[str, Any], labels: Labels) -> None:
        declared, embedded = str(content.get("imagePath") or ""), content.get("imageData")
        image = self.intake.folder.image_of(file, declared, search=not embedded)
        if embedded:
            self._add_embedded(file, declared, image, _base64(embedded, "imageData"), labels)
        elif image:
            self.intake.add(file, image, labels)
        else:
            raise LabelError(
                tr("its image ({name}) is not beside it, nor in a folder nearby", name=declared or tr("not named"))
            )

    def _add_embedded(self, file: str, declared: str, beside: str | None, data: bytes, labels: Labels) -> None:
        intake, header = self.intake, read_header(file, data)
        images = (
            [beside]
            if beside
            else [image for image in intake.folder.namesakes(file, declared) if not intake.has(image)]
        )
        headers = {image: _header_or_none(image) for image in images}
        if identical := next((image for image in images if headers[image] == header), None):
            intake.add(file, identical, labels, header)
            return
        same_size = [image for image, other in headers.items() if other and other[:2] == header[:2]]
        if beside and not (same_size and self._agrees(beside, data)):
            self._doubted.add(folder_of(beside))
            name = intake.folder.name_of(beside)
            labels.repairs.append(f"{name}: the picture in imageData was taken, and not this file, which shows another")
        original = beside or next((image for image in same_size if _is_original(image, data)), None)
        stored_at = intake.options.work_folder / "embedded" / (sha256(data).hexdigest()[:24] + header.suffix)
        if not stored_at.exists():
            write_atomically(stored_at, data)
        stem = file.rpartition(".")[0]
        absent = stem if suffix_of(stem) in IMAGE_SUFFIXES else stem + header.suffix
        intake.add(file, original or absent, labels, header, stored_at=stored_at)

    def _agrees(self, beside: str, data: bytes) -> bool:
        """Decoding both takes five times as long as all else, so it stops in a folder where many pairs agree."""
        folder = folder_of(beside)
        if self._agreeing[folder] >= _PAIRS_TO_COMPARE and folder not in self._doubted:
            self.not_compared += 1
            return True
        self._agreeing[folder] += 1
        return _is_original(beside, data)


def _header_or_none(image: str) -> Header | None:
    try:
        return read_header(image)
    except ImageError:
        return None


def _is_original(image: str, embedded: bytes) -> bool:
    """Whether the file shows the embedded picture, which labelme has encoded again."""
    try:
        first, second = (load_with_header(Path(image), _THUMBNAIL_PX, data)[0] for data in (None, embedded))
    except ImageError:
        return False
    change = abs(first.mean(axis=2) - second.mean(axis=2))
    return bool(change.mean() < _MEAN_CHANGE and change.max() < _LARGEST_CHANGE)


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
    labels = Labels(declared_size=size, fields=keep("labelme", others), confirms_empty=not content.get(_UNLABELLED))
    groups: dict[object, _Group] = {}
    for number, shape in enumerate(content["shapes"], 1):
        place = Place(name=f"shape {number}")
        try:
            _take_shape(shape, place, strip_numbers, groups, labels.marks)
        except LabelError as error:
            raise LabelError(place.describe(str(error))) from error
    for group in groups.values():
        attributes = keep("labelme", group.keys if any(group.keys) else None)
        if group.is_box or not group.outline:
            box = outline_box(group.outline) if group.outline else (0, 0, 0, 0)
            labels.add(Shape(group.label, box, ignore=group.ignore, attributes=attributes), group.place)
        else:
            labels.add(
                Shape(group.label, outline=group.outline, ignore=group.ignore, attributes=attributes), group.place
            )
    return labels


def _take_shape(shape: Any, place: Place, strip_numbers: bool, groups: dict[object, _Group], marks: list[Mark]) -> None:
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
    ignore = ignore or (bool(keys) and says_ignore(keys))
    group = groups.setdefault(identity, _Group(label, place, ignore, is_box=kind == "rectangle"))
    if not group.outline or not any(np.array_equal(ring, known) for ring in rings for known in group.outline):
        group.is_box = group.is_box and not group.keys
        group.outline += rings
        group.keys.append(keys)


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
        return (ellipse_ring(points[0], (radius, radius)),)
    if kind == "mask" and len(points) == 2:
        try:
            mask = np.array(Image.open(io.BytesIO(_base64(shape.get("mask"), "`mask`")), formats=["PNG"]).convert("L"))
            return outline_of_mask(mask > 0, *points.min(axis=0).astype(int))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise LabelError("`mask` is not a PNG") from error
        except ValueError as error:
            raise LabelError(str(error)) from error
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
        if not shape.ignore:
            keys = [without_ignore_flags(part_keys) for part_keys in keys]
        label = IGNORE_LABEL if shape.ignore and not says_ignore(keys[0]) else shape.label
        as_box = boxes_only or not shape.outline
        parts = (np.reshape(shape.box_xyxy, (2, 2)),) if as_box else shape.outline
        group = keys[0].get("group_id")
        lacks_group = group is None and len(parts) > 1
        is_taken = group is not None and (label, str(group)) in groups  # merged classes share groups
        if lacks_group or is_taken:
            group = next(new_groups)
        groups.add((label, str(group)))
        object_keys = {"group_id": group} | ({"ignored_label": shape.label} if label != shape.label else {})
        for index, part in enumerate(parts):
            part_keys = keys[min(index, len(keys) - 1)] | object_keys
            shapes.append(_shape(label, "rectangle" if as_box else "polygon", part, part_keys))
    for mark in sample.marks:
        mark_keys = kept("labelme", mark.attributes) or [{}]
        shapes.append(_shape(mark.label, mark.kind, mark.points, mark_keys[0]))
    content = {
        "version": "5.5.0",
        "flags": {},
        **(kept("labelme", sample.fields) or {}),
        **({} if sample.is_labelled else {_UNLABELLED: True}),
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
