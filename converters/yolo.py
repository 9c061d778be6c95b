"""YOLO txt, with boxes or outlines, in the layouts of Ultralytics, darknet and labelImg."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import msgspec
import numpy as np

from mdata.converters import dota
from mdata.converters.folder import Folder, walk
from mdata.converters.intake import Intake, Labels
from mdata.converters.paths import folder_of, stem_of, suffix_of
from mdata.converters.reading import LabelError, Reading, ReadOptions, read_text
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep
from mdata.converters.writing import Export, File, outline_or_box, with_ignore_regions_painted
from mdata.converters.yolo_layout import (
    MAX_CLASSES,
    Description,
    is_class_file,
    label_folder,
    read_class_file,
    read_descriptions,
)
from mdata.core.errors import MdataError
from mdata.core.geometry import as_one_ring
from mdata.core.images import read_header
from mdata.core.objects import IGNORE_LABEL, NO_ATTRIBUTES, NO_OBJECTS, Shape
from mdata.core.sample import Mark, Sample

SIGNATURE = r"^\s*\d+(\.0*)?([ \t]+-?[01]?[.,]\d\S*|[ \t]+[01]\b){4}"
_SLACK = 0.5  # how far outside 0..1 a value may lie and still be a share of the image
_LABEL_ROW = re.compile(rb"\W*\d[\d.]*([ \t]+[-+\d.,eE]+){4}")

ClassList = Mapping[int, str] | None  # None names the classes by their numbers


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    descriptions = read_descriptions(folder, options.encoding, intake.notes)
    splits = _splits(descriptions, folder)
    _widen(folder, splits)
    class_lists = _ClassLists(folder, descriptions, options.encoding)
    lists = {file for description in descriptions for file in description.lists}
    conventional = {(label_folder(folder_of(image)), stem_of(image)): image for image in folder.images}
    unambiguous = len(conventional) == len(folder.images)
    labelled_folders = set()
    numbered: set[str] = set()  # the classes that no file names
    for file in options.reporter.track(folder.with_suffix(".txt"), "Reading YOLO"):
        with intake.reading(file):
            image = conventional.get((folder_of(file), stem_of(file))) if unambiguous else None
            if image is None and (file in lists or is_class_file(file)):
                continue
            image = image or folder.image_of(file)
            if image:
                labelled_folders.add(folder_of(image))
                header = read_header(image)
                text = read_text(file, options.encoding)
                if not dota.SIGNATURE.match(text):
                    classes, keypoint_shape = class_lists.of(file, image), _keypoint_shape(descriptions, image)
                    labels = read_rows(text, classes, header.width, header.height, keypoint_shape=keypoint_shape)
                    numbered.update(shape.label for shape in labels.shapes if classes is None)
                elif intake.has(image) and folder_of(file).endswith("_original"):
                    continue  # Ultralytics keeps DOTA's rows there when it has converted them
                else:
                    labels = dota.read_rows(text)
                intake.add(file, image, labels, header, splits.get(image, ()))
            elif _holds_labels(file):
                raise LabelError("no image of this name is beside it, nor in a folder nearby")
    if not labelled_folders and not descriptions and not intake.problems:
        return Reading([])
    _add_images_without_labels(intake, splits, labelled_folders)
    declared = [name for classes in class_lists.used.values() if classes for name in _in_order(classes)]
    if numbered:
        intake.notes.append("No file names the classes, so they are named by number. See `mdata classes rename`.")
        last_declared = max((description.class_count for description in descriptions), default=0) - 1
        declared += map(str, range(max(last_declared, *map(int, numbered)) + 1))
    return intake.finish(declared)


def _in_order(classes: Mapping[int, str]) -> Iterable[str]:
    """With a name for each gap, so that an export gives every class the id that it came with."""
    return (classes.get(number, str(number)) for number in range(max(classes) + 1))


def _splits(descriptions: list[Description], folder: Folder) -> dict[str, tuple[str, ...]]:
    """The tags of each listed photo. Of two descriptions of one set, such as those of two folds, the last counts."""
    listed = (entry for description in descriptions for entry in description.splits.items())
    return {image: tags for image, tags in listed if image not in folder.not_photos}


def _keypoint_shape(descriptions: list[Description], image: str) -> tuple[int, int] | None:
    listing = [description for description in descriptions if image in description.splits] or descriptions
    return next((description.keypoint_shape for description in listing if description.keypoint_shape), None)


def _add_images_without_labels(
    intake: Intake, splits: Mapping[str, tuple[str, ...]], labelled_folders: set[str]
) -> None:
    choice = intake.options.missing_labels
    labelled_splits = {tags for image, tags in splits.items() if folder_of(image) in labelled_folders}
    images = intake.unclaimed(intake.folder.images)
    # A split with no label file at all was not labelled; nobody confirmed that all of it is empty.
    empty = {image for image in images if choice == "empty" or (not choice and splits.get(image) in labelled_splits)}
    for image in images:
        intake.add_bare(image, NO_OBJECTS if image in empty else None, splits.get(image, ()))
    for count, state, other in (
        (len(empty), "empty", "unlabelled"),
        (len(images) - len(empty), "unlabelled", "empty"),
    ):
        if count:
            intake.notes.append(
                f"Images with no txt file, taken as {state} unless they had labels: {count} "
                f"(or use --missing-labels {other})."
            )


def _widen(folder: Folder, splits: Mapping[str, object]) -> None:
    """Add the listed images and the label folders that lie outside the path that was named."""
    images = list(dict.fromkeys([*folder.images, *splits]))
    places = {place + os.sep for parent in {*map(folder_of, images)} for place in (parent, label_folder(parent))}
    outside = sorted(place for place in places if folder.is_file or not Path(place).is_relative_to(folder.root))
    if outside:
        stems = {*map(stem_of, images)}
        texts = [file for place in outside for file in walk(place) if suffix_of(file) == ".txt"]
        folder.extend([text for text in texts if stem_of(text) in stems], images)


def _holds_labels(file: str) -> bool:
    with open(file, "rb") as stream:
        beginning = stream.read(200)
    return bool(_LABEL_ROW.match(beginning)) or beginning.startswith(b"imagesource:")


class _ClassLists:
    """Which list of names a label file's numbers refer to."""

    def __init__(self, folder: Folder, descriptions: list[Description], encoding: str) -> None:
        self.folder = folder
        self.named = [description for description in descriptions if description.classes is not None]
        self.read = cache(partial(read_class_file, encoding=encoding))
        self.class_files = [Path(file) for file in folder.files if is_class_file(file)]
        self.used: dict[object, ClassList] = {description.file: description.classes for description in self.named}

    def of(self, label_file: str, image: str) -> ClassList:
        key = (folder_of(label_file), *(image in description.splits for description in self.named))
        if key not in self.used:
            listing = {named.file: named.classes for named in self.named if image in named.splits}
            self.used[key] = _agreed(listing or self._nearest(Path(label_file).parent))
        return self.used[key]

    def _nearest(self, labels: Path) -> dict[Path, ClassList]:
        for place in (labels, *labels.parents):
            here: dict[Path, ClassList] = {
                named.file: named.classes for named in self.named if named.file.parent == place
            }
            here = here or {file: self.read(file) for file in self.class_files if file.parent == place}
            if here:
                return here
        anywhere: dict[Path, ClassList] = {description.file: description.classes for description in self.named}
        beside = [file for place in (labels, labels.parent) for file in place.glob("classes.txt")]
        return anywhere or {file: self.read(file) for file in self.class_files or beside[:1]}


def _agreed(class_lists: Mapping[Path, ClassList]) -> ClassList:
    first = next(iter(class_lists.values()), None)
    if any(classes != first for classes in class_lists.values()):
        files = " and ".join(map(str, class_lists))
        raise MdataError(f"{files} name the classes differently. Remove the wrong one, or import one YAML by name.")
    return first


def read_rows(
    text: str,
    classes: ClassList,
    width: int,
    height: int,
    *,
    scored: bool = False,
    keypoint_shape: tuple[int, int] | None = None,
) -> Labels:
    """A box may end in a confidence. An outline may only where it is `scored`: else a number is missing."""
    labels = Labels()
    rows = [row.split() for row in text.replace(",", ".").splitlines()]
    is_tracked = not keypoint_shape and bool(rows) and len(rows[0]) != 5 and _ends_in_track_ids(rows, scored)
    for line, fields in enumerate(rows, 1):
        if not fields:
            continue
        try:
            number, *values = map(float, fields)
        except ValueError as error:
            written = text.splitlines()[line - 1].strip()[:60]
            raise LabelError(f"expected numbers with spaces between them, found {written!r}", line) from error
        try:
            label = _label(number, classes)
            attributes = NO_ATTRIBUTES
            if keypoint_shape and len(values) > 5:
                labels.marks += _keypoints(label, values[4:], keypoint_shape, (width, height))
                del values[4:]
            elif is_tracked or (len(values) == 5 and not scored and _is_track_id(fields[-1])):
                attributes = keep("yolo", {"track_id": int(values.pop())})
            ends_in_score = len(values) == 5 or (scored and len(values) % 2 == 1)
            score = values.pop() if ends_in_score else None
            _check(values, score, len(fields))
        except LabelError as error:
            raise LabelError(str(error), line) from error
        ignore = label == IGNORE_LABEL
        if len(values) > 4:
            outline = (np.reshape(values, (-1, 2)) * (width, height),)
            labels.add(Shape(label, outline=outline, ignore=ignore, score=score, attributes=attributes), Place(line))
        else:
            x, y, w, h = values
            box = (x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height
            labels.add(Shape(label, box, ignore=ignore, score=score, attributes=attributes), Place(line))
    return labels


def _is_track_id(field: str) -> bool:
    """A whole number that is not written as a confidence is. -1 is an object that has no track."""
    return bool(re.fullmatch(r"-1|\d{1,9}|([2-9]|[1-9]\d{1,8})\.0*", field, re.ASCII))


def _ends_in_track_ids(rows: list[list[str]], scored: bool) -> bool:
    """Whether a tracker wrote the file: it puts the id last in every row, after any confidence."""
    if not all(len(fields) > 5 and _is_track_id(fields[-1]) for fields in rows if fields):
        return False
    lengths = {len(fields) for fields in rows if fields}
    last_values = {float(fields[-1]) for fields in rows if fields}
    if max(last_values, default=0) > 1:  # which is neither a coordinate nor a confidence
        return scored or all(length == 7 or length % 2 == 0 for length in lengths)
    return lengths == {7} and last_values == {1}


def _label(number: float, classes: ClassList) -> str:
    if not (0 <= number < MAX_CLASSES and number.is_integer()):
        raise LabelError(f"the class {number:g} is not a whole number from 0 to {MAX_CLASSES - 1:,}")
    if classes is None:
        return str(int(number))
    if (label := classes.get(int(number))) is None:
        raise LabelError(f"the class {number:g} is unknown: the class list has {len(classes)} names, from 0")
    return label


def _check(values: list[float], score: float | None, field_count: int) -> None:
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise LabelError(
            f"{field_count} fields; a row is `class cx cy w h` or `class x1 y1 x2 y2 x3 y3 ...`, "
            "and keypoints need `kpt_shape` in data.yaml"
        )
    if 2 in values and set(values[6::3]) <= {0, 1, 2} and len(values) > 6:  # every third number is a visibility
        raise LabelError("the row looks like a box with keypoints, and those need `kpt_shape` in data.yaml")
    for value in values:
        if not -_SLACK <= value <= 1 + _SLACK:
            cause = "is not a number" if value != value else "is far outside 0..1; are these pixel coordinates?"
            raise LabelError(f"{value:g} {cause}")
    if score is not None and not 0 <= score <= 1:
        raise LabelError(f"the last field, {score:g}, is neither a confidence from 0 to 1 nor a track id")


def _keypoints(label: str, values: list[float], shape: tuple[int, int], size: tuple[int, int]) -> list[Mark]:
    """A mark of those that are labelled: the others have 0 for their visibility, or for both coordinates."""
    if len(values) != shape[0] * shape[1]:
        raise LabelError(f"{len(values)} numbers follow the box, and `kpt_shape` asks for {shape[0] * shape[1]}")
    keypoints = np.reshape(values, shape)
    has_visibility = shape[1] == 3
    is_labelled = keypoints[:, 2] > 0 if has_visibility else (keypoints > 0).any(axis=1)
    labelled = keypoints[is_labelled, :2]
    if not (abs(labelled - 0.5) <= 0.5 + _SLACK).all():
        raise LabelError("a keypoint is far outside 0..1; are these pixel coordinates?")
    return [Mark(label, "points", labelled * size)] if len(labelled) else []


def write(export: Export) -> Iterator[File]:
    numbers = {name: number for number, name in enumerate(export.classes)}
    outlines, painted = export.has_outlines, 0
    for item in export.items:
        sample, split = item.sample, item.split or "train"
        has_ignore_regions = sample.objects is not None and bool(sample.objects.ignore.any())
        painted += has_ignore_regions
        image = partial(with_ignore_regions_painted, sample) if has_ignore_regions else sample
        yield f"images/{split}/{item.image_name}", image
        yield f"labels/{split}/{item.stem}.txt", "".join(_rows(sample, numbers, outlines)).encode()
    if painted:
        export.notes.append(f"YOLO has no ignore regions, so they are painted grey. Images with any: {painted:,}.")
    splits = sorted({item.split or "train" for item in export.items})
    lines = [f"{split}: images/{split}" for split in splits]
    if "val" not in splits:  # naming train there, as trainers would like, would leak
        advice = "This export has no val split, which trainers ask for. `mdata split` or `--fold N` gives one."
        export.notes.append(advice)
        lines.append(f"# {advice}")
    lines += [f"nc: {len(numbers)}", "names:"]
    lines += [f"  {number}: {msgspec.json.encode(name).decode()}" for name, number in numbers.items()]
    yield "data.yaml", "\n".join([*lines, ""]).encode()


def _rows(sample: Sample, numbers: Mapping[str, int], outlines: bool) -> Iterator[str]:
    width, height = sample.width, sample.height
    for shape in sample.objects or ():
        if shape.ignore:
            continue
        if outlines:
            values = (as_one_ring(outline_or_box(shape)) / (width, height)).ravel().tolist()
        else:
            x0, y0, x1, y1 = shape.box_xyxy
            values = [(x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height]
        yield ("%d" + " %.6f" * len(values) + "\n") % (numbers[shape.label], *values)
