"""Another detector's output: a COCO results list, a folder of YOLO txt files with confidences, or `mdata predict`'s."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdata.converters import coco, yolo
from mdata.converters.folder import Folder
from mdata.converters.paths import stem_of
from mdata.converters.reading import DEFAULT_ENCODING, MALFORMED, LabelError, cause, class_name, read_json, read_text
from mdata.converters.repair import refuse_shares
from mdata.converters.source_keys import kept
from mdata.converters.writing import MANIFEST
from mdata.converters.yolo_layout import is_class_file, read_class_file
from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import UNFINISHED_FILE
from mdata.core.geometry import box_ious
from mdata.core.objects import Objects, Shape
from mdata.core.sample import Sample

LINES_FILE = "predictions.jsonl"  # of `mdata predict`
RUN_KEY = "run_id"  # in its lines
_MATCH_IOU = 0.5
_CLEAR_LEAD = 3  # a numbering is the one meant if it puts more than this many times as many results on objects

_Reading = Mapping[str, list[Shape]]  # by sample id


@collector_paused()
def read_predictions(path: Path, dataset: Dataset) -> dict[str, Objects]:
    """By sample id, for the images that the file speaks of. One bad entry refuses all: a part would score wrongly."""
    if not path.exists():
        raise MdataError(f"{path} does not exist.")
    if lines := _lines_file(path.resolve()):
        if lines.with_name(UNFINISHED_FILE).exists():
            raise MdataError(f"{lines} is not complete. Run its `mdata predict` to the end.")
        predictions = _read_lines(lines, dataset)
    elif path.suffix.lower() == ".json":
        predictions = _read_coco(path, dataset)
    else:
        predictions = _read_yolo(path.resolve(), dataset)
    return {id_: _objects(shapes) for id_, shapes in predictions.items()}


def predicting_runs(path: Path) -> set[str] | None:
    """The ids of the runs that `mdata predict` wrote these predictions with; None for another detector's.

    For a file that `read_predictions` has accepted.
    """
    if (file := _lines_file(path.resolve())) is None:
        return None
    return {str(id_) for text in file.read_bytes().splitlines() if (id_ := json.loads(text).get(RUN_KEY))}


def _objects(shapes: list[Shape]) -> Objects:
    """A detector's box need not be that of its mask, and box AP goes by the box."""
    objects = Objects.of(shapes)
    for row, shape in enumerate(shapes) if any(objects.outlines) else ():
        if any(shape.box_xyxy):
            objects.boxes_xyxy[row] = shape.box_xyxy
    return objects


class _Stems:
    """Finds an image by its name, as imported or as an export made it unique."""

    def __init__(self, dataset: Dataset) -> None:
        self.uses = Counter(stem_of(sample.file_name) for sample in dataset.samples)
        self.samples = {f"{stem_of(sample.file_name)}_{sample.number}": sample for sample in dataset.samples}
        self.samples |= {stem_of(sample.file_name): sample for sample in dataset.samples}

    def unique(self) -> dict[str, Sample]:
        """By the ids that a trainer makes of the names: Ultralytics writes 7 for 0007.jpg."""
        samples = {stem: sample for stem, sample in self.samples.items() if self.uses[stem] <= 1}
        numbers = {stem: stem.lstrip("0") or "0" for stem in self.uses if stem.isdecimal()}
        uses = Counter(numbers.values())
        ambiguous = {number for number, count in uses.items() if count > 1}
        samples |= {number: samples[stem] for stem, number in numbers.items() if stem in samples}
        return {key: sample for key, sample in samples.items() if key not in ambiguous}

    def find(self, file_name: str) -> Sample:
        stem = stem_of(file_name.replace("\\", "/").rpartition("/")[2])
        if self.uses[stem] > 1:
            raise LabelError(f"{self.uses[stem]} images are named {stem}; predict on an export, whose names differ")
        if stem not in self.samples:
            raise LabelError(f"the project has no image named {stem}")
        return self.samples[stem]


class _Numbering(NamedTuple):
    """What the ids of a results list may stand for."""

    name: str
    samples: Mapping[str, Sample]  # by image id
    classes: Mapping[str, str]  # by category id


def _read_coco(file: Path, dataset: Dataset) -> _Reading:
    stems = _Stems(dataset)
    try:
        content = read_json(file, DEFAULT_ENCODING)
        is_whole_file = isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()
        results = content["annotations"] if is_whole_file else content
        if not isinstance(results, list) or not all(isinstance(result, dict) for result in results):
            raise LabelError("expected a COCO results list, [{image_id, category_id, bbox, score}, ...]")
        numberings = (
            [_own_numbering(content, stems)] if is_whole_file else _possible_numberings(results, dataset, stems)
        )
        readings = _readings(file, results, numberings, dataset, stems)
        for reading in readings.values():
            refuse_shares(np.reshape([shape.box_xyxy for shapes in reading.values() for shape in shapes], (-1, 4)))
            _refuse_corners(reading, dataset)
    except LabelError as error:
        raise error.fatal(file, "Nothing was scored") from error
    return _likeliest(file, readings, dataset)


def _own_numbering(content: Mapping[str, Any], stems: _Stems) -> _Numbering:
    """Of a whole COCO file, whose annotations have scores."""
    try:
        samples = {coco.id_text(image["id"]).casefold(): stems.find(image["file_name"]) for image in content["images"]}
        classes = {coco.id_text(category["id"]): class_name(category["name"]) for category in content["categories"]}
    except MALFORMED as error:
        raise LabelError(f"its images or categories are malformed ({cause(error)})") from error
    return _Numbering("the file's `images`", samples, classes)


def _refuse_corners(reading: _Reading, dataset: Dataset) -> None:
    """Most detectors give two corners, and a script may pass them on for a corner and a size."""

    def as_corners(shape: Shape) -> Shape:
        x0, y0, x1, y1 = shape.box_xyxy
        return Shape(shape.label, (x0, y0, x1 - x0, y1 - y0), score=shape.score)

    boxes = (as_corners(shape).box_xyxy for shapes in reading.values() for shape in shapes)
    if all(x1 >= x0 and y1 >= y0 for x0, y0, x1, y1 in boxes):
        by_corners = {sample_id: list(map(as_corners, shapes)) for sample_id, shapes in reading.items()}
        if _matches(by_corners, dataset) > _CLEAR_LEAD * max(_matches(reading, dataset), 1):
            raise LabelError("the boxes fit the labels as [x1, y1, x2, y2]; write them as [x, y, width, height]")


def _readings(
    file: Path, results: list[Any], numberings: list[_Numbering], dataset: Dataset, stems: _Stems
) -> dict[str, _Reading]:
    """By the name of each numbering under which every result can be read."""
    readings, errors = {}, []
    named_classes = _classes_of_named_images([result for result in results if "file_name" in result], dataset)
    for numbering in numberings:
        try:
            readings[numbering.name] = _read_results(file, results, numbering, stems, named_classes)
        except MdataError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    return readings


def _likeliest(file: Path, readings: Mapping[str, _Reading], dataset: Dataset) -> _Reading:
    if len(readings) == 1:
        return next(iter(readings.values()))
    matches = Counter({name: _matches(reading, dataset) for name, reading in readings.items()})
    (best, most), (second, next_most) = matches.most_common(2)
    if most <= _CLEAR_LEAD * next_most:
        raise MdataError(
            f"The ids in {file} may be {best}, or {second}, and the two give different scores. Add each image's "
            "`file_name` to its results, and count the classes from 1 in the project's order. Nothing was scored."
        )
    return readings[best]


def _by_position(dataset: Dataset, first: int) -> dict[str, str]:
    return {str(position): name for position, name in enumerate(dataset.classes, first)}


def _classes_of_named_images(results: list[Any], dataset: Dataset) -> Mapping[str, str]:
    """By position, from 0 where a result has that. Where positions cannot be meant, as the imported files have them."""
    category_ids = {coco.id_text(result.get("category_id")) for result in results}
    by_position = _by_position(dataset, 0 if "0" in category_ids else 1)
    if category_ids <= by_position.keys():
        return by_position
    imported = [numbering.classes for numbering in _imported_numberings(dataset)]
    fitting = {tuple(map(classes.get, category_ids)): classes for classes in imported if category_ids <= classes.keys()}
    return next(iter(fitting.values())) if len(fitting) == 1 else by_position


def _image_id(result: Mapping[str, Any]) -> str:
    return coco.id_text(result.get("image_id")).casefold()


def _possible_numberings(results: list[Any], dataset: Dataset, stems: _Stems) -> list[_Numbering]:
    """Those that know every id and that differ in what they make of them; else the one that knows most images."""
    results = [result for result in results if "file_name" not in result]
    image_ids = sorted({_image_id(result) for result in results})
    category_ids = sorted({coco.id_text(result.get("category_id")) for result in results})
    by_number = {str(sample.number): sample for sample in dataset.samples}
    class_ids = {str(number): name for name, number in dataset.classes.items()}
    numberings = [
        _Numbering("those of `mdata export coco`", by_number, class_ids),
        *_imported_numberings(dataset),
        _Numbering("the images' file names", stems.unique(), _classes_of_named_images(results, dataset)),
    ]
    distinct: dict[object, _Numbering] = {}
    for numbering in numberings:
        if numbering.samples.keys() >= {*image_ids} and numbering.classes.keys() >= {*category_ids}:
            sample_ids = tuple(numbering.samples[image_id].id for image_id in image_ids)
            distinct.setdefault((sample_ids, *map(numbering.classes.get, category_ids)), numbering)
    return [*distinct.values()] or [max(numberings, key=lambda numbering: len(numbering.samples.keys() & image_ids))]


def _imported_numberings(dataset: Dataset) -> list[_Numbering]:
    """One for each COCO file that images came from."""
    samples: dict[str, dict[str, Sample]] = defaultdict(dict)
    classes: dict[str, dict[str, str]] = defaultdict(dict)
    for sample in dataset.samples:
        if sample.is_original and (source := kept("coco", sample.fields)):
            file, image_id = source["file"], source["id"].casefold()
            while image_id in samples[file]:  # each delivery has a file of this name, with ids from 1
                file += " of a later import"
            samples[file][image_id] = sample
            for category_id, name in source["categories"].items():
                classes[file][category_id] = dataset.class_changes.get(name) or name
    return [_Numbering(f"those of the imported {file}", samples[file], classes[file]) for file in samples]


def _read_results(
    file: Path, results: list[Any], numbering: _Numbering, stems: _Stems, named_classes: Mapping[str, str]
) -> _Reading:
    shapes = defaultdict(list)
    for number, result in enumerate(results, 1):
        try:
            if "file_name" in result:  # as Ultralytics writes them
                sample, classes = stems.find(result["file_name"]), named_classes
            elif (image_id := _image_id(result)) in numbering.samples:
                sample, classes = numbering.samples[image_id], numbering.classes
            else:
                raise LabelError(f"the image id {result['image_id']!r} is not one of {numbering.name}")
            shapes[sample.id].append(_scored(coco.read_shape(result, classes, (sample.width, sample.height))))
        except (LabelError, *MALFORMED) as error:
            raise LabelError(cause(error)).fatal(f"{file}, result {number}", "Nothing was scored") from error
    return shapes


def _matches(reading: _Reading, dataset: Dataset) -> int:
    """How many of the labelled objects have a prediction of their class on them."""
    count = 0
    for sample_id, shapes in reading.items():
        if truth := dataset.by_id[sample_id].objects:
            most_confident = Objects.of(sorted(shapes, key=lambda shape: -(shape.score or 0))[: min(len(truth), 300)])
            same_class = np.array(most_confident.labels)[:, None] == np.array(truth.labels)
            overlapping = box_ious(most_confident.boxes_xyxy, truth.boxes_xyxy) >= _MATCH_IOU
            count += int((same_class & overlapping).any(axis=0).sum())
    return count


def _lines_file(path: Path) -> Path | None:
    """The label files that `predict --format` writes stand for its lines, as some lack confidences."""
    if path.suffix.lower() == ".jsonl":
        return path
    exports = [folder for folder in (path, *path.parents) if (folder / MANIFEST).is_file()]
    folders = [path, *(export.parent for export in exports[:1])]
    return next((folder / LINES_FILE for folder in folders if (folder / LINES_FILE).is_file()), None)


def _read_lines(file: Path, dataset: Dataset) -> _Reading:
    predictions, stems, by_content = {}, _Stems(dataset), defaultdict(list)
    for sample in dataset.samples:
        if sample.content:
            by_content[sample.content].append(sample)
    for number, text in enumerate(file.read_bytes().splitlines(), 1):
        try:
            line = json.loads(text)
            if "video" in line:
                raise LabelError("frames of a video cannot be scored; import them, and use `mdata evaluate RUN --on`")
            for sample in by_content.get(line.get("content")) or [stems.find(line["image"])]:
                is_same_size = (line["width"], line["height"]) == (sample.width, sample.height)
                if not is_same_size or (sample.content and line.get("content", sample.content) != sample.content):
                    raise LabelError(f"the project's {sample.name} is not the picture that was predicted")
                predictions[sample.id] = [_shape_of_row(row) for row in line["objects"]]
        except (LabelError, *MALFORMED) as error:
            raise LabelError(cause(error)).fatal(f"{file}, line {number}", "Nothing was scored") from error
    return predictions


def _shape_of_row(row: Mapping[str, Any]) -> Shape:
    outline = tuple(np.array(ring, dtype=float).reshape(-1, 2) for ring in row.get("outline", ()))
    x0, y0, x1, y1 = map(float, row["box_xyxy"])
    return _scored(Shape(str(row["class"]), (x0, y0, x1, y1), outline, score=row["score"]))


def _read_yolo(path: Path, dataset: Dataset) -> _Reading:
    files = Folder(path).with_suffix(".txt")
    if not files:
        raise MdataError(f"{path} is neither a COCO results .json nor a folder of YOLO .txt files.")
    class_file = next(filter(is_class_file, files), None)
    classes = read_class_file(Path(class_file), DEFAULT_ENCODING) if class_file else dict(enumerate(dataset.classes))
    predictions, stems = {}, _Stems(dataset)
    for file in files:
        try:
            if not is_class_file(file):
                sample = stems.find(file)
                if sample.id in predictions:
                    raise LabelError("another file in the folder is for the same image")
                labels = yolo.read_rows(
                    read_text(file, DEFAULT_ENCODING), classes, sample.width, sample.height, scored=True
                )
                predictions[sample.id] = list(map(_scored, labels.shapes))
        except LabelError as error:
            raise error.fatal(file, "Nothing was scored") from error
    return predictions


def _scored(shape: Shape) -> Shape:
    if shape.score is None or not 0 <= shape.score <= 1:
        raise LabelError("every prediction needs a confidence from 0 to 1 (Ultralytics writes it with save_conf=True)")
    if not math.fsum(map(abs, shape.box_xyxy)) + sum(abs(ring).max() for ring in shape.outline) < 2e5:
        raise LabelError("a coordinate is not a usable number")
    if not shape.outline and (shape.box_xyxy[2] < shape.box_xyxy[0] or shape.box_xyxy[3] < shape.box_xyxy[1]):
        raise LabelError("the box has a negative width or height")
    return Shape(shape.label, shape.box_xyxy, shape.outline, score=shape.score)
