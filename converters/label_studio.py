"""Label Studio's JSON and JSON-MIN. Coordinates are percentages of the image's width and height."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import msgspec
import numpy as np

from mdata.converters.folder import Folder, path_in_url
from mdata.converters.ignore_flags import says_ignore
from mdata.converters.intake import Intake, Labels
from mdata.converters.paths import split_named, stem_of, suffix_of, words_of
from mdata.converters.reading import MALFORMED, LabelError, Reading, ReadOptions, cause, class_name, read_json
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep
from mdata.converters.writing import Export, File
from mdata.converters.xml_files import xml_bytes
from mdata.core.geometry import as_one_ring, box_ring, ellipse_ring, rotated_ring
from mdata.core.images import IMAGE_SUFFIXES, Header
from mdata.core.masks import MAX_CORNERS, outline_of_mask
from mdata.core.objects import IGNORE_LABEL, Flags, Shape
from mdata.core.sample import Mark, Sample

SIGNATURE = r'"original_width"|"was_cancelled"|"data"\s*:\s*\{\s*"image"'
_GEOMETRY_KEYS = ("x", "points", "rle", "sequence", "imageDataURL", "vertices")
_CONTROLS = {"box": "RectangleLabels", "outline": "PolygonLabels", "point": "KeyPointLabels"}

Json = dict[str, Any]


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)

    def read_file(file: str) -> str | None:
        content = read_json(file, options.encoding)
        tasks = [_as_task(entry) for entry in (content if isinstance(content, list) else [content])]
        if not any(tasks):
            return "is not a Label Studio file"
        _add_tasks(intake, file, tasks)
        return None

    intake.read_listings(folder.with_suffix(".json"), read_file)
    return intake.finish()


def _as_task(entry: Any) -> Json | None:
    """In the full format, with `data` and `annotations`."""
    if not isinstance(entry, dict):
        return None
    if isinstance(entry.get("data"), dict):
        return {"annotations": entry.get("completions"), **entry}
    if "result" in entry and isinstance(entry.get("task"), dict):  # one annotation, as written to cloud storage
        return {"data": {}, **entry["task"], "annotations": [entry]}
    lists = [value for value in entry.values() if isinstance(value, list)]
    regions = [region for listed in lists for region in listed if isinstance(region, dict)]
    results = [{**region, "value": region} for region in regions if "original_width" in region]
    if results or "annotation_id" in entry:  # JSON-MIN
        return {"id": entry.get("id"), "data": entry, "annotations": [{"result": results}]}
    return None


def _add_tasks(intake: Intake, file: str, tasks: Sequence[Json | None]) -> None:
    file_split = split_named(words_of(stem_of(file)))
    for number, task in enumerate(intake.options.reporter.track(tasks, "Reading Label Studio"), 1):
        data = task["data"] if task else {}
        urls = [url for url in data.values() if isinstance(url, str) and suffix_of(path_in_url(url)) in IMAGE_SUFFIXES]
        if data.get("image") in urls:
            urls = [data["image"]]
        if task is None or len(urls) != 1:
            intake.reject(file, f"entry {number} is not a task with one image in its `data`")
            continue
        tags = split_named([str(data.get("split"))]) or file_split
        intake.add_listed(file, urls[0], partial(_task_labels, task), tags)
    if any(_classifies(task) for task in tasks if task):
        intake.doubt_empty_images(file)
    if predicted := sum(bool(task and task.get("predictions")) for task in tasks):
        intake.notes.append(f"Tasks with a model's predictions, which are not labels and were left out: {predicted:,}.")


def _classifies(task: Json) -> bool:
    with suppress(*MALFORMED):  # such a task has been rejected
        results = [result for annotation in task["annotations"] for result in annotation["result"]]
        return any(result.get("type") in ("choices", "taxonomy") for result in results)
    return False


def _task_labels(task: Json, header: Header) -> Labels:
    annotations = [annotation for annotation in task["annotations"] or () if not annotation.get("was_cancelled")]
    annotations = [annotation for annotation in annotations if annotation.get("ground_truth")] or annotations
    if not annotations:
        return Labels(confirms_empty=False)
    versions = [_labels(annotation["result"], header) for annotation in annotations]
    if len({repr([shape[:4] for shape in labels.shapes]) for labels in versions}) > 1:
        raise LabelError(
            f"it has {len(versions)} annotations that differ; in Label Studio, delete the wrong ones or make one "
            "the ground truth"
        )
    return versions[-1]


def _labels(results: Sequence[Json], header: Header) -> Labels:
    """A region's label and its choices may stand in further results that have its id."""
    regions: dict[object, Json] = {}
    for position, result in enumerate(results):
        if "value" in result:  # a relation between two regions has none
            value = result["value"]
            earlier = regions.setdefault(result.get("id") or position, {**result, "value": {}})
            if any(earlier["value"].get(key, value[key]) != value[key] for key in _GEOMETRY_KEYS if key in value):
                earlier = regions[position, "another with this id"] = {**result, "value": {}}
            earlier["value"] |= value
    labels, image_values = Labels(), []
    for number, region in enumerate(regions.values(), 1):
        if not any(key in region["value"] for key in _GEOMETRY_KEYS):
            image_values.append(region["value"])
            continue
        place = Place(name=f"region {region.get('id') or number}")
        labels.declared_size = _size(region, header)
        try:
            _add_region(labels, region, place)
        except (LabelError, *MALFORMED) as error:
            raise LabelError(place.describe(cause(error))) from error
    labels.fields = keep("label-studio", image_values)
    return labels


def _size(region: Json, header: Header) -> tuple[float, float]:
    """Percentages still hold for an image that was resized since, but a brush's pixels do not."""
    width, height = float(region.get("original_width") or 0), float(region.get("original_height") or 0)
    has_same_shape = abs(width * header.height - height * header.width) <= max(width, height, *header[:2])
    is_resized = has_same_shape and "rle" not in region["value"]
    return (header.width, header.height) if is_resized or min(width, height) <= 1 else (width, height)


def _add_region(labels: Labels, region: Json, place: Place) -> None:
    value, size = region["value"], np.array(labels.declared_size)
    names = [name for key, listed in value.items() if key.endswith("labels") for name in _as_list(listed)]
    if len(names) > 1:
        raise LabelError(f"it has {len(names)} labels, and an object has one class")
    label = class_name(names[0]) if names else IGNORE_LABEL
    notes = {key: value[key] for key in ("choices", "text", "rating", "number", "taxonomy") if key in value}
    ignore = label == IGNORE_LABEL or says_ignore(dict.fromkeys(map(str, _as_list(value.get("choices"))), True))
    if label == IGNORE_LABEL and value.get("ignored_label"):
        label = class_name(value["ignored_label"])
    shape = Shape(label, (0, 0, 0, 0), ignore=ignore, attributes=keep("label-studio", notes))

    def pixels(x_key: str, y_key: str) -> Any:
        return _pixels([[value[x_key], value[y_key]]], size)[0]

    degrees = float(value.get("rotation") or 0) % 360
    if "rle" in value:
        shape = shape._replace(outline=outline_of_mask(_brush_mask(value["rle"], *map(int, size))))
    elif "points" in value:
        ring = _pixels(value["points"], size)
        shape = shape._replace(outline=(ring,) if len(ring) >= 3 else ())
    elif "radiusX" in value:
        ring = ellipse_ring(pixels("x", "y"), pixels("radiusX", "radiusY"))
        shape = shape._replace(outline=(rotated_ring(ring, degrees),))
    elif "height" in value:
        corner = pixels("x", "y")
        box = [*corner.tolist(), *(corner + pixels("width", "height")).tolist()]
        outline = (rotated_ring(box_ring(box), degrees, corner),) if degrees else ()
        shape = shape._replace(box_xyxy=box, outline=outline)
    elif "x" in value:
        labels.marks.append(Mark(label, "point", pixels("x", "y")[None], attributes=shape.attributes))
        return
    else:
        raise LabelError(f"mdata does not read regions of the type {region.get('type')}")
    if not names:
        labels.repairs.append(place.describe("a shape with no label is an ignore region"))
    labels.add(shape, place)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _pixels(percentages: Any, size: Any) -> Any:
    points = np.array(percentages, dtype=float)
    if points.shape != (0,) and (points.shape[1:] != (2,) or not (abs(points - 50) <= 150).all()):
        raise LabelError("its coordinates are not percentages of the image")
    return points.reshape(-1, 2) * size / 100


def _brush_mask(packed: Sequence[int], width: int, height: int) -> Flags:
    """The alpha of an RGBA image, packed into bits.

    They give the count of values (32 bits), the bits of a value (5) and four sizes for a run's length (4 each). Each
    run then says whether it repeats one value (1 bit), which size its length has (2), its length, and its values.
    """
    if len(packed) > 8 * MAX_CORNERS:
        raise LabelError("its brush mask is too complex; remove the noise from it")
    zeros_and_ones = np.unpackbits(np.frombuffer(bytes(list(packed)), np.uint8))
    bits = (zeros_and_ones + ord("0")).tobytes()  # as text, of which `int` reads any slice
    position = 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise LabelError("its brush mask is cut off")
        return int(bits[position - count : position], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * width * height:
        raise LabelError(f"its brush mask is not of {width}x{height} pixels")
    values, ends = [], [0]
    while ends[-1] < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            values.append(take(value_bits))
            ends.append(min(ends[-1] + run, total))
    alpha = np.array(values)
    return np.repeat(2 * alpha > alpha.max(), np.diff(np.array(ends) // 4)).reshape(height, width)


def write(export: Export) -> Iterator[File]:
    tasks, names = [], dict.fromkeys(export.classes)
    for item in export.items:
        yield f"images/{item.image_name}", item.sample
        url = f"/data/local-files/?d=images/{quote(item.image_name)}"
        results = list(_results(item.sample, export.boxes_only))
        names |= {result["value"][result["type"]][0]: None for result in results}
        annotations = [{"result": results}] if item.sample.is_labelled else []
        data = {"image": url, "split": item.split} if item.split else {"image": url}
        tasks.append(msgspec.Raw(msgspec.json.encode({"data": data, "annotations": annotations})))
    yield "tasks.json", msgspec.json.encode(tasks)
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    for name, tag in _CONTROLS.items():
        control = SubElement(view, tag, name=name, toName="image")
        for label in names:
            SubElement(control, "Label", value=label)
    yield "labeling-interface.xml", xml_bytes(view)
    export.notes.append(
        "In Label Studio, paste labeling-interface.xml into a new project, add `images` as its local storage with "
        "this folder as the document root, and import tasks.json."
    )


def _results(sample: Sample, boxes_only: bool) -> Iterator[Json]:
    scale = 100 / np.array([sample.width, sample.height])
    regions: list[tuple[str, str, Mapping[str, Any]]] = []
    for shape in sample.objects or ():
        label = IGNORE_LABEL if shape.ignore else shape.label
        ignored = {"ignored_label": shape.label} if label != shape.label else {}
        if shape.outline and not boxes_only:
            regions.append(("outline", label, {"points": (as_one_ring(shape.outline) * scale).tolist(), **ignored}))
        else:
            (x0, y0), (x1, y1) = (np.reshape(shape.box_xyxy, (2, 2)) * scale).tolist()
            box = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}
            regions.append(("box", label, box | ignored))
    for mark in sample.marks:
        if mark.kind in ("point", "points"):
            regions += [("point", mark.label, {"x": x, "y": y, "width": 1}) for x, y in (mark.points * scale).tolist()]
    for number, (control, label, geometry) in enumerate(regions, 1):
        kind = _CONTROLS[control].lower()
        yield {
            "id": f"r{number}",
            "type": kind,
            "from_name": control,
            "to_name": "image",
            "original_width": sample.width,
            "original_height": sample.height,
            "image_rotation": 0,
            "value": {**geometry, kind: [label]},
        }
