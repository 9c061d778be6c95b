"""Pascal VOC XML.

Coordinates are read and written as labelImg has them: box edges from 0. Only a file that names the VOC
challenge's own database is read by the challenge's rule, whole pixels from 1 with both ends included.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from defusedxml import DefusedXmlException, ElementTree

from mdata.converters.folder import Folder, split_named, stem_of
from mdata.converters.intake import Intake, Labels
from mdata.converters.reading import LabelError, Reading, ReadOptions, class_name, read_text
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep, kept
from mdata.converters.writing import DECIMALS_PX, Export, File, Item
from mdata.core.objects import IGNORE_LABEL, Shape

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_OBJECT_DEFAULTS = {"pose": "Unspecified", "truncated": "0"}


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    splits = _image_sets(intake)
    found = False
    for file in options.reporter.track(folder.with_suffix(".xml"), "Reading VOC"):
        with intake.reading(file):
            root = _parse(read_text(Path(file), options.encoding))
            if root.tag != "annotation":
                intake.notes.append(f"{folder.name_of(file)} is not a VOC file and was passed over.")
                continue
            found = True
            image = folder.image_of(file, (root.findtext("filename") or "").strip())
            if image is None:
                raise LabelError("no image of its name is beside it, nor in a folder nearby")
            intake.add(file, image, _labels(root), tags=splits.get(stem_of(file), ()))
    if found:
        intake.add_unlabelled()
    return intake.finish()


def _image_sets(intake: Intake) -> dict[str, tuple[str, ...]]:
    splits: dict[str, tuple[str, ...]] = {}
    for file in intake.folder.with_suffix(".txt"):
        if file.split(os.sep)[-3:-1] == ["ImageSets", "Main"] and (tags := split_named([stem_of(file)])):
            with intake.reading(file):
                lines = read_text(Path(file), intake.options.encoding).splitlines()
                splits |= {line.strip().casefold(): tags for line in lines}
    return splits


def _parse(text: str) -> Element:
    try:
        root: Element = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise LabelError(f"the XML is broken or cut off: {error}", error.position[0]) from error
    except DefusedXmlException as error:
        raise LabelError("the XML declares entities, which a label file has no use for") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()  # without its namespace
    return root


def _number(parent: Element, path: str, default: float | None = None) -> float:
    text = (parent.findtext(path) or "").strip()
    try:
        return default if default is not None and not text else float(text.replace(",", "."))
    except ValueError as error:
        raise LabelError(f"<{path}> is {text!r}, not a number" if text else f"<{path}> is missing") from error


def _labels(root: Element) -> Labels:
    labels = Labels(declared_size=(_number(root, "size/width", 0), _number(root, "size/height", 0)))
    first = 1 if re.search(r"VOC ?20\d\d", root.findtext("source/database") or "") else 0
    for number, element in enumerate(root.iter("object"), 1):
        place = Place(name=f"object {number}")
        try:
            label = class_name(element.findtext("name"))
            x0, y0, x1, y1 = (_number(element, f"bndbox/{edge}") for edge in _EDGES)
            if x0 != x0 or y0 != y0 or x1 != x1 or y1 != y1:
                raise LabelError("a coordinate is not a number")
        except LabelError as error:
            raise LabelError(place.describe(str(error))) from error
        box = min(x0, x1) - first, min(y0, y1) - first, max(x0, x1), max(y0, y1)
        ignore = label == IGNORE_LABEL or (element.findtext("difficult") or "").strip().lower() in (
            "1",
            "1.0",
            "true",
        )
        others = {
            child.tag: text
            for child in element
            if child.tag not in ("name", "difficult") and (text := (child.text or "").strip())
            if text != _OBJECT_DEFAULTS.get(child.tag)
        }
        labels.add(Shape(label, box, ignore=ignore, attributes=keep("voc", others)), place)
    return labels


def write(export: Export) -> Iterator[File]:
    image_sets = defaultdict(list)
    for item in export.items:
        yield f"JPEGImages/{item.image_name}", item.sample
        yield f"Annotations/{item.stem}.xml", _xml(item)
        if item.split:
            image_sets[item.split].append(item.stem + "\n")
    yield from ((f"ImageSets/Main/{split}.txt", "".join(stems).encode()) for split, stems in image_sets.items())
    if not export.boxes_only and any(
        item.sample.objects and any(item.sample.objects.outlines) for item in export.items
    ):
        export.notes.append("VOC has no outlines, so each is written as its box.")


def _xml(item: Item) -> bytes:
    root = Element("annotation")
    size = {"width": item.sample.width, "height": item.sample.height, "depth": 3}
    _fill(root, {"folder": "JPEGImages", "filename": item.image_name, "size": size, "segmented": 0})
    for shape in item.sample.objects or ():
        box = {edge: f"{round(value, DECIMALS_PX):.10g}" for edge, value in zip(_EDGES, shape.box_xyxy, strict=True)}
        others = _OBJECT_DEFAULTS | (kept("voc", shape.attributes) or {})
        _fill(root, {"object": {"name": shape.label, **others, "difficult": int(shape.ignore), "bndbox": box}})
    indent(root)
    return tostring(root, encoding="utf-8") + b"\n"


def _fill(parent: Element, children: dict[str, Any]) -> None:
    for tag, value in children.items():
        child = SubElement(parent, tag)
        if isinstance(value, dict):
            _fill(child, value)
        else:
            child.text = str(value)
