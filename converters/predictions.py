"""Another detector's output: a COCO results list, or a folder of YOLO txt files with confidences."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mdata.converters import coco, yolo
from mdata.converters.folder import Folder, stem_of
from mdata.converters.reading import DEFAULT_ENCODING, LabelError, read_json, read_text
from mdata.converters.yolo_layout import is_class_file, read_class_file
from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.objects import Objects, Shape
from mdata.core.sample import Sample


@collector_paused()
def read_predictions(path: Path, dataset: Dataset) -> dict[str, Objects]:
    """By sample id, for the images that the file speaks of. One bad entry refuses all: a part would score wrongly."""
    if not path.exists():
        raise MdataError(f"{path} does not exist.")
    found = _read_coco(path, dataset) if path.suffix.lower() == ".json" else _read_yolo(path.resolve(), dataset)
    return {id_: _objects(shapes) for id_, shapes in found.items()}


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

    def find(self, file_name: str) -> Sample:
        stem = stem_of(file_name.replace("\\", "/").rpartition("/")[2])
        if self.uses[stem] > 1:
            raise LabelError(f"{self.uses[stem]} images are named {stem}; predict on an export, whose names differ")
        if stem not in self.samples:
            raise LabelError(f"the project has no image named {stem}")
        return self.samples[stem]


def _read_coco(file: Path, dataset: Dataset) -> Mapping[str, list[Shape]]:
    by_number, stems = {sample.number: sample for sample in dataset.samples}, _Stems(dataset)
    names = {str(number): name for name, number in dataset.classes.items()}
    by_position = {str(position): name for position, name in enumerate(dataset.classes, 1)}
    found, place = defaultdict(list), ""
    try:
        results = read_json(file, DEFAULT_ENCODING)
        if not isinstance(results, list):
            raise LabelError("expected a COCO results list, [{image_id, category_id, bbox, score}, ...]")
        for number, result in enumerate(results, 1):
            try:
                # Ultralytics gives the file's name, puts its stem for the id, and counts classes from 1.
                sample = (
                    stems.find(result["file_name"])
                    if "file_name" in result
                    else _numbered(result["image_id"], by_number)
                )
                found[sample.id].append(
                    _scored(
                        coco.read_shape(
                            result, by_position if "file_name" in result else names, (sample.width, sample.height)
                        )
                    )
                )
            except (LabelError, *coco.MALFORMED) as error:
                place = f", result {number}"
                raise LabelError(coco.cause(error)) from error
    except LabelError as error:
        raise error.fatal(f"{file}{place}", "Nothing was scored") from error
    return found


def _numbered(image_id: Any, by_number: Mapping[int, Sample]) -> Sample:
    if image_id not in by_number:
        raise LabelError(f"the image id {image_id!r} is not one of `mdata export coco`'s")
    return by_number[image_id]


def _read_yolo(path: Path, dataset: Dataset) -> Mapping[str, list[Shape]]:
    files = Folder(path).with_suffix(".txt")
    if not files:
        raise MdataError(f"{path} is neither a COCO results .json nor a folder of YOLO .txt files.")
    class_file = next(filter(is_class_file, files), None)
    classes = read_class_file(Path(class_file), DEFAULT_ENCODING) if class_file else dict(enumerate(dataset.classes))
    found, stems = {}, _Stems(dataset)
    for file in files:
        try:
            if not is_class_file(file):
                sample = stems.find(file)
                if sample.id in found:
                    raise LabelError("another file in the folder is for the same image")
                labels = yolo.read_rows(
                    read_text(Path(file), DEFAULT_ENCODING), classes, sample.width, sample.height, scored=True
                )
                found[sample.id] = list(map(_scored, labels.shapes))
        except LabelError as error:
            raise error.fatal(file, "Nothing was scored") from error
    return found


def _scored(shape: Shape) -> Shape:
    if shape.score is None or not 0 <= shape.score <= 1:
        raise LabelError("every prediction needs a confidence from 0 to 1 (Ultralytics writes it with save_conf=True)")
    if not math.fsum(map(abs, shape.box_xyxy)) + sum(abs(ring).max() for ring in shape.outline) < 2e5:
        raise LabelError("a coordinate is not a usable number")
    return Shape(shape.label, shape.box_xyxy, shape.outline, score=shape.score)
