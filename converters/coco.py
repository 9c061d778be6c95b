"""COCO JSON: polygons, both kinds of RLE, boxes and crowds."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import msgspec
import numpy as np

from mdata.converters.folder import Folder
from mdata.converters.ignore_flags import says_ignore, without_ignore_flags
from mdata.converters.intake import Intake, Labels
from mdata.converters.paths import split_named, stem_of, words_of
from mdata.converters.reading import MALFORMED, LabelError, Reading, ReadOptions, cause, class_name, read_json
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep, kept
from mdata.converters.writing import DECIMALS_PX, Export, File, Item
from mdata.core.geometry import areas_px2, box_ring, rotated_ring
from mdata.core.images import Header
from mdata.core.masks import outline_of_runs, runs_of_text
from mdata.core.objects import IGNORE_LABEL, Outline, Shape

_ANNOTATION_KEYS = {
    "id",
    "image_id",
    "category_id",
    "bbox",
    "segmentation",
    "area",
    "iscrowd",
    "any_class",
    "score",
}
_SUPPLEMENTS = ("person_keypoints", "stuff_")  # files that describe the images of an `instances` file again


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    classes: list[str] = []

    def read_file(file: str) -> str | None:
        content = read_json(file, options.encoding)
        try:
            if not (reason := _why_not_objects(file, content)):
                classes.extend(_read_file(intake, file, content))
        except MALFORMED as error:
            raise LabelError(f"its images, annotations or categories are malformed ({cause(error)})") from error
        return reason

    intake.read_listings(sorted(folder.with_suffix(".json"), key=_is_supplement), read_file)
    return intake.finish(classes)


def _is_supplement(file: str) -> bool:
    return stem_of(file).startswith(_SUPPLEMENTS)


def _why_not_objects(file: str, content: Any) -> str | None:
    if not (isinstance(content, dict) and "images" in content and "categories" in content):
        return "has no `images` or `categories`"
    first: Any = next(iter(content.get("annotations") or ()), {})
    if "caption" in first or stem_of(file).startswith("captions_"):
        return "holds captions"
    return "holds panoptic segments" if "segments_info" in first else None


def id_text(written: Any) -> str:
    return str(written).removesuffix(".0")


def _by_id(entries: Sequence[Any], what: str) -> dict[str, Any]:
    table = {id_text(entry["id"]): entry for entry in entries}
    if len(table) < len(entries):
        doubled = Counter(id_text(entry["id"]) for entry in entries).most_common(1)[0][0]
        raise LabelError(f"two {what} have the id {doubled}, so their annotations cannot be told apart")
    return table


def _read_file(intake: Intake, file: str, content: dict[str, Any]) -> list[str]:
    categories, images = _by_id(content["categories"], "categories"), _by_id(content["images"], "images")
    names = {key: class_name(category["name"]) for key, category in categories.items()}
    annotations = defaultdict(list)
    for annotation in content.get("annotations", ()):
        annotations[id_text(annotation["image_id"])].append(annotation)
    for missing in annotations.keys() - images.keys():
        intake.reject(file, f"annotations name the image id {missing}, which the file does not list")
    used = {id_text(annotation.get("category_id")) for listed in annotations.values() for annotation in listed}
    parents = {category.get("supercategory") for key, category in categories.items() if key != "0"}
    if "0" in names and "0" not in used and names["0"] in parents:
        del names["0"]  # Roboflow's name for the whole set
    file_split = split_named(words_of(stem_of(file)))
    lists_images_only = "annotations" not in content or (stem_of(file).startswith("image_info") and not annotations)
    file_name, is_supplement = intake.folder.name_of(file), _is_supplement(file)
    unrecorded = dict(names)

    def labels_of(image_id: str, header: Header) -> Labels:
        labels = _labels(images[image_id], annotations[image_id], names, header)
        # Predictions may use the file's ids. One image records all categories, and each the ones that it has.
        category_ids = sorted({id_text(annotation["category_id"]) for annotation in annotations[image_id]})
        recorded = unrecorded or {category_id: names[category_id] for category_id in category_ids}
        labels.fields = keep("coco", {"file": file_name, "id": image_id, "categories": recorded})
        unrecorded.clear()
        return labels

    for image_id, entry in intake.options.reporter.track(images.items(), "Reading COCO", len(images)):
        tags = split_named([str(entry.get("split"))]) or file_split
        labels = None if lists_images_only else partial(labels_of, image_id)
        intake.add_listed(file, str(entry["file_name"]), labels, tags, is_supplement=is_supplement)
    return [name for name in names.values() if name != IGNORE_LABEL]


def _labels(entry: dict[str, Any], annotations: list[Any], names: Mapping[str, str], header: Header) -> Labels:
    labels = Labels(declared_size=(float(entry.get("width") or 0), float(entry.get("height") or 0)))
    for annotation in annotations:
        place = Place(name=f"annotation {annotation.get('id')}")
        try:
            labels.add(read_shape(annotation, names, header[:2]), place)
        except MALFORMED as error:
            raise LabelError(place.describe(f"it is malformed ({cause(error)})")) from error
    return labels


def read_shape(annotation: dict[str, Any], names: Mapping[str, str], size: tuple[int, int]) -> Shape:
    if id_text(annotation["category_id"]) not in names:
        raise ValueError(f"the category {annotation['category_id']} is not listed")
    label = IGNORE_LABEL if annotation.get("any_class") else names[id_text(annotation["category_id"])]
    outline = _outline(annotation.get("segmentation"), size)
    has_only_outline = outline and not annotation.get("bbox")
    if not has_only_outline and len(annotation["bbox"]) != 4:
        raise ValueError("a bbox is [x, y, width, height]; write a rotated box as a `segmentation`")
    x, y, width, height = (0, 0, 0, 0) if has_only_outline else map(float, annotation["bbox"])
    box = x, y, x + width, y + height
    score = None if annotation.get("score") is None else float(annotation["score"])
    others = {key: value for key, value in annotation.items() if key not in _ANNOTATION_KEYS}
    is_crowd = bool(int(annotation.get("iscrowd") or 0))
    if isinstance(attributes := others.get("attributes"), dict):  # as CVAT writes them
        if "occluded" in attributes and isinstance(annotation.get("segmentation"), dict):
            is_crowd = False  # it sets that on every mask
        if degrees := float(attributes.get("rotation") or 0) % 360:
            outline = outline or (rotated_ring(box_ring(box), degrees),)
            others["attributes"] = attributes | {"rotation": 0}  # the outline holds it now
    ignore = label == IGNORE_LABEL or is_crowd or (bool(others) and says_ignore(others))
    return Shape(label, box, outline, ignore=ignore, score=score, attributes=keep("coco", others))


def _outline(segmentation: Any, size: tuple[int, int]) -> Outline:
    if not segmentation:
        return ()
    if isinstance(segmentation, dict):
        (rows, columns), runs = segmentation["size"], segmentation["counts"]
        runs = runs_of_text(runs) if isinstance(runs, str) else np.array(runs, dtype=np.int64)
        in_range = ((runs >= 0) & (runs <= rows * columns)).all()
        if sorted((rows, columns)) != sorted(size) or not in_range or runs.sum() > rows * columns:
            raise ValueError("its RLE does not fit the image")
        return outline_of_runs(runs, int(rows))
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    rings = (np.array(part, dtype=float).reshape(-1, 2) for part in parts)
    return tuple(ring for ring in rings if len(ring) >= 3)


def write(export: Export) -> Iterator[File]:
    splits = sorted({item.split or "train" for item in export.items})
    for split in splits if export.folder_per_split else [None]:
        folder = f"{split}/" if split else ""
        items = [item for item in export.items if split in (None, item.split or "train")]
        yield from ((f"{folder}images/{item.image_name}", item.sample) for item in items)
        yield f"{folder}annotations.json", _file(items, export)


def _file(items: list[Item], export: Export) -> bytes:
    classes = export.classes or {IGNORE_LABEL: 1}
    ids = count(1)  # pycocotools takes a match with id 0 for a miss
    annotations = [
        msgspec.Raw(msgspec.json.encode({"id": next(ids), **annotation}))  # text takes a tenth of lists' memory
        for item in items
        for annotation in _annotations(item, classes, export.boxes_only)
    ]
    images = [
        {
            "id": item.sample.number,
            "file_name": item.image_name,
            "width": item.sample.width,
            "height": item.sample.height,
            "original_name": item.sample.file_name,
            "fold": item.sample.fold,
            "augmented_from": export.numbers[item.sample.lineage.source_id] if item.sample.lineage else None,
            "pasted_from": export.numbers.get((item.sample.lineage and item.sample.lineage.donor_id) or ""),
            "split": item.split,
        }
        for item in items
    ]
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in classes.items()]
    content = {
        "info": {},
        "licenses": [],
        "categories": categories,
        "images": images,
        "annotations": annotations,
    }
    # Escaped, because pycocotools opens the file in the Windows code page.
    text = msgspec.json.encode(content).decode()
    return re.sub(r"[^\x00-\x7f]+", lambda match: json.dumps(match[0])[1:-1], text).encode()


def _annotations(item: Item, classes: Mapping[str, int], boxes_only: bool) -> Iterator[dict[str, Any]]:
    objects = item.sample.objects
    if not objects:
        return
    for shape, area in zip(objects, areas_px2(objects).tolist(), strict=True):
        x0, y0, x1, y1 = shape.box_xyxy
        others = kept("coco", shape.attributes) or {}
        rings = () if boxes_only else shape.outline
        yield {
            "image_id": item.sample.number,
            "category_id": classes.get(shape.label) or next(iter(classes.values())),
            "bbox": [round(value, DECIMALS_PX) for value in (x0, y0, x1 - x0, y1 - y0)],
            "area": round((x1 - x0) * (y1 - y0) if boxes_only else area, DECIMALS_PX),
            "segmentation": [ring.round(DECIMALS_PX).ravel().tolist() for ring in rings],
            "iscrowd": int(shape.ignore),
            **({"any_class": True} if shape.label == IGNORE_LABEL else {}),
            **({} if shape.score is None else {"score": shape.score}),
            **(others if shape.ignore or not others else without_ignore_flags(others)),
        }
