"""Pascal VOC XML.

Coordinates are read and written as labelImg has them: box edges from 0. Only a file that names the VOC
challenge's database is read by the challenge's rule, whole pixels from 1 with both ends included.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from mdata.converters.folder import Folder
from mdata.converters.ignore_flags import is_set, says_ignore, without_ignore_flags
from mdata.converters.intake import Intake, Labels
from mdata.converters.paths import stem_of
from mdata.converters.reading import LabelError, Reading, ReadOptions, class_name
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep, kept
from mdata.converters.writing import Export, File, Item
from mdata.converters.xml_files import number_in, pixels_text, read_xml, xml_bytes
from mdata.core.geometry import box_ring, rotated_ring
from mdata.core.objects import IGNORE_LABEL, Ring, Shape

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_CORNERS = ("_left_top", "_right_top", "_right_bottom", "_left_bottom")
_OBJECT_DEFAULTS = {"pose": "Unspecified", "truncated": "0"}
_READ_TAGS = ("name", "difficult", "type", "deleted")


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    splits = intake.image_sets("Main")
    has_label_files = False
    for file in options.reporter.track(folder.with_suffix(".xml"), "Reading VOC"):
        with intake.reading(file):
            root = read_xml(file, options.encoding)
            if root.tag != "annotation":
                intake.notes.append(f"{folder.name_of(file)} is not a VOC file and was skipped.")
                continue
            has_label_files = True
            image = folder.image_of(file, (root.findtext("filename") or "").strip())
            if image is None:
                raise LabelError("no image of its name is beside it, nor in a folder nearby")
            intake.add(file, image, _labels(root), tags=splits.get(stem_of(file), ()))
    if has_label_files:
        intake.add_remaining(splits=splits)
    return intake.finish()


def _number(parent: Element, path: str, default: float | None = None) -> float:
    return number_in(parent.findtext(path), f"<{path}>", default)


def _labels(root: Element) -> Labels:
    labels = Labels(declared_size=(_number(root, "size/width", 0), _number(root, "size/height", 0)))
    first_pixel = 1 if re.search(r"VOC ?20\d\d", root.findtext("source/database") or "") else 0
    for number, element in enumerate(root.iter("object"), 1):
        place = Place(name=f"object {number}")
        if is_set(element.findtext("deleted")):  # the LabelMe website keeps those in the file
            labels.repairs.append(place.describe("dropped, as the file says that it was deleted"))
            continue
        try:
            labels.add(_shape(element, first_pixel), place)
        except LabelError as error:
            raise LabelError(place.describe(str(error))) from error
    return labels


def _shape(element: Element, first_pixel: int) -> Shape:
    label = class_name(element.findtext("name"))
    children = {child.tag: (child.text or "").strip() for child in element}
    cvat_attributes = {}
    if "attributes" in children:
        listed = element.iterfind("attributes/attribute")
        cvat_attributes = {attribute.findtext("name", ""): attribute.findtext("value") for attribute in listed}
    ignore = label == IGNORE_LABEL or says_ignore(children | cvat_attributes)
    others = {tag: text for tag, text in children.items() if text and tag not in _READ_TAGS}
    others = {tag: text for tag, text in others.items() if text != _OBJECT_DEFAULTS.get(tag)}
    shape = Shape(label, ignore=ignore, attributes=keep("voc", others))
    if "robndbox" in children:
        return shape._replace(outline=(_rotated_box(element),))
    rings = [_polygon(polygon) for polygon in element.findall("polygon")]
    if outline := tuple(ring for ring in rings if len(ring) >= 3):
        return shape._replace(outline=outline)
    x0, y0, x1, y1 = (_number(element, f"bndbox/{edge}") for edge in _EDGES)
    box = min(x0, x1) - first_pixel, min(y0, y1) - first_pixel, max(x0, x1), max(y0, y1)
    if degrees := number_in(cvat_attributes.get("rotation"), "the rotation", 0) % 360:
        return shape._replace(outline=(rotated_ring(box_ring(box), degrees),))
    return shape._replace(box_xyxy=box)


def _rotated_box(element: Element) -> Ring:
    """By its centre, size and angle in radians, as roLabelImg writes it, or by its corners."""
    if element.find("robndbox/x_left_top") is not None:
        return np.array([[_number(element, f"robndbox/{axis}{corner}") for axis in "xy"] for corner in _CORNERS])
    x, y, width, height, radians = (_number(element, f"robndbox/{tag}") for tag in ("cx", "cy", "w", "h", "angle"))
    upright = box_ring((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return rotated_ring(upright, np.degrees(radians))


def _polygon(polygon: Element) -> Ring:
    """Roboflow writes `<x1>`, `<y1>`, `<x2>` and so on; others put `<x>` and `<y>` in an element for each point."""
    xs, ys = (
        [number_in(child.text, f"<{child.tag}>") for child in polygon.iter() if re.fullmatch(rf"{axis}\d*", child.tag)]
        for axis in "xy"
    )
    if len(xs) != len(ys):
        raise LabelError(f"<polygon> has {len(xs)} x and {len(ys)} y values")
    return np.column_stack([xs, ys])


def write(export: Export) -> Iterator[File]:
    image_sets = defaultdict(list)
    for item in export.items:
        yield f"JPEGImages/{item.image_name}", item.sample
        yield f"Annotations/{item.stem}.xml", _xml(item)
        if item.split:
            image_sets[item.split].append(item.stem + "\n")
    yield from ((f"ImageSets/Main/{split}.txt", "".join(stems).encode()) for split, stems in image_sets.items())
    if export.has_outlines:
        export.notes.append("VOC has no outlines, so each is written as its box.")


def _xml(item: Item) -> bytes:
    root = Element("annotation")
    size = {"width": item.sample.width, "height": item.sample.height, "depth": 3}
    _fill(root, {"folder": "JPEGImages", "filename": item.image_name, "size": size, "segmented": 0})
    for shape in item.sample.objects or ():
        box = {edge: pixels_text(value) for edge, value in zip(_EDGES, shape.box_xyxy, strict=True)}
        others = _OBJECT_DEFAULTS | without_ignore_flags(kept("voc", shape.attributes) or {})
        _fill(root, {"object": {"name": shape.label, **others, "difficult": int(shape.ignore), "bndbox": box}})
    return xml_bytes(root)


def _fill(parent: Element, children: dict[str, Any]) -> None:
    for tag, value in children.items():
        child = SubElement(parent, tag)
        if isinstance(value, dict):
            _fill(child, value)
        else:
            child.text = str(value)
