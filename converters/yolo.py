"""YOLO txt, with boxes or outlines, in the layouts of Ultralytics, darknet and labelImg."""

import re
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import msgspec
import numpy as np

from mdata.converters.folder import Folder, folder_of, stem_of, suffix_of, walk
from mdata.converters.intake import Intake, Labels
from mdata.converters.reading import LabelError, Reading, ReadOptions, read_text
from mdata.converters.repair import Place
from mdata.converters.writing import Export, File
from mdata.converters.yolo_layout import Description, is_class_file, label_folder, read_class_file, read_descriptions
from mdata.core.errors import MdataError
from mdata.core.geometry import box_ring, from_region, join_rings, to_region
from mdata.core.images import read_header
from mdata.core.objects import NO_OBJECTS, Shape
from mdata.core.sample import Sample

_SLACK = 0.5  # how far outside 0..1 a value may lie and still be a share of the image
_LABEL_ROW = re.compile(rb"\W*\d[\d.]*([ \t]+[-+\d.,eE]+){4}")

ClassList = Mapping[int, str] | None  # None names the classes by their numbers


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    descriptions = read_descriptions(folder, options.encoding, intake.notes)
    splits = {image: tags for description in descriptions for image, tags in description.splits.items()}
    _widen(folder, splits)
    class_lists = _ClassLists(folder, descriptions, options.encoding)
    lists = {file for description in descriptions for file in description.lists}
    conventional = {(label_folder(folder_of(image)), stem_of(image)): image for image in folder.images}
    unambiguous = len(conventional) == len(folder.images)
    labelled_folders = set()
    for file in options.reporter.track(folder.with_suffix(".txt"), "Reading YOLO"):
        with intake.reading(file):
            image = conventional.get((folder_of(file), stem_of(file))) if unambiguous else None
            if image is None and (file in lists or is_class_file(file)):
                continue
            image = image or folder.image_of(file)
            if image:
                labelled_folders.add(folder_of(image))
                header = read_header(Path(image))
                text = read_text(Path(file), options.encoding)
                labels = read_rows(text, class_lists.of(file, image), header.width, header.height)
                intake.add(file, image, labels, header, splits.get(image, ()))
            elif _holds_labels(file):
                raise LabelError("no image of this name is beside it, nor in a folder nearby")
    if not labelled_folders and not descriptions and not intake.problems:
        return Reading([])
    _add_images_without_labels(intake, splits, labelled_folders)
    if None in class_lists.used.values():
        intake.notes.append("No file names the classes, so they are named by number. See `mdata classes rename`.")
    return intake.finish(name for classes in class_lists.used.values() if classes for name in classes.values())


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
                f"Images with no txt file, taken as {state}: {count} (or use --missing-labels {other})."
            )


def _widen(folder: Folder, splits: Mapping[str, object]) -> None:
    """Add the listed images and the label folders that lie outside the path that was named."""
    images = list(dict.fromkeys([*folder.images, *splits]))
    places = {place for parent in {*map(folder_of, images)} for place in (parent, label_folder(parent))}
    outside = sorted(place for place in places if folder.is_file or not Path(place).is_relative_to(folder.root))
    if outside:
        stems = {*map(stem_of, images)}
        texts = [file for place in outside for file in walk(place) if suffix_of(file) == ".txt"]
        folder.files = list(dict.fromkeys([*folder.files, *images, *(f for f in texts if stem_of(f) in stems)]))
        folder.images = images


def _holds_labels(file: str) -> bool:
    with open(file, "rb") as stream:
        return bool(_LABEL_ROW.match(stream.read(200)))


class _ClassLists:
    """Which list of names a label file's numbers refer to."""

    def __init__(self, folder: Folder, descriptions: list[Description], encoding: str) -> None:
        self.folder = folder
        self.named = [description for description in descriptions if description.classes is not None]
        self.read = cache(partial(read_class_file, encoding=encoding))
        self.class_files = [Path(file) for file in folder.files if is_class_file(file)]
        self.used: dict[object, ClassList] = {d.file: d.classes for d in self.named}

    def of(self, label_file: str, image: str) -> ClassList:
        key = (folder_of(label_file), *(image in description.splits for description in self.named))
        if key not in self.used:
            listing = {d.file: d.classes for d in self.named if image in d.splits}
            self.used[key] = _agreed(listing or self._nearest(Path(label_file).parent))
        return self.used[key]

    def _nearest(self, labels: Path) -> dict[Path, ClassList]:
        for place in (labels, *labels.parents):
            here: dict[Path, ClassList] = {d.file: d.classes for d in self.named if d.file.parent == place}
            if here := here or {file: self.read(file) for file in self.class_files if file.parent == place}:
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


def read_rows(text: str, classes: ClassList, width: int, height: int, *, scored: bool = False) -> Labels:
    """A box may end in a confidence. An outline may only where it is `scored`: else a number is missing."""
    labels = Labels()
    for line, row in enumerate(text.replace(",", ".").splitlines(), 1):
        if not (fields := row.split()):
            continue
        try:
            number, *values = map(float, fields)
        except ValueError as error:
            written = text.splitlines()[line - 1].strip()[:60]
            raise LabelError(f"expected numbers with spaces between them, found {written!r}", line) from error
        score = values.pop() if len(values) == 5 or (scored and len(values) % 2) else None
        if len(values) != 4 and (len(values) < 6 or len(values) % 2):
            raise LabelError(f"{len(fields)} fields; a row is `class cx cy w h` or `class x1 y1 x2 y2 x3 y3 ...`", line)
        if not (number >= 0 and number.is_integer()):
            raise LabelError(f"the class {fields[0]} is not a whole number from 0", line)
        label = str(int(number)) if classes is None else classes.get(int(number))
        if label is None:
            raise LabelError(
                f"the class {fields[0]} is unknown: the class list has {len(classes or ())} names, from 0",
                line,
            )
        for value in values:
            if not -_SLACK <= value <= 1 + _SLACK:
                cause = "is not a number" if value != value else "is far outside 0..1; are these pixel coordinates?"
                raise LabelError(f"{value:g} {cause}", line)
        labels.add(_shape(label, values, score, (width, height), line), Place(line))
    return labels


def _shape(label: str, values: list[float], score: float | None, size: tuple[int, int], line: int) -> Shape:
    if score is not None and not 0 <= score <= 1:
        raise LabelError(f"the last field, {score:g}, is no confidence from 0 to 1", line)
    if len(values) > 4:
        return Shape(label, outline=(np.reshape(values, (-1, 2)) * size,), score=score)
    (x, y, w, h), (width, height) = values, size
    if w < 0 or h < 0:
        raise LabelError("the width or height is negative", line)
    return Shape(
        label, ((x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height), score=score
    )


def write(export: Export) -> Iterator[File]:
    numbers = {name: number for number, name in enumerate(export.classes)}
    labelled = [item.sample.objects for item in export.items if item.sample.objects]
    outlines = not export.boxes_only and any(any(objects.outlines) for objects in labelled)
    for item in export.items:
        split = item.split or "train"
        yield f"images/{split}/{item.image_name}", item.sample
        yield f"labels/{split}/{item.stem}.txt", "".join(_rows(item.sample, numbers, outlines)).encode()
    splits = {"train", "val"} | {item.split for item in export.items if item.split}
    if not any(item.split == "val" for item in export.items):
        yield "images/val/.keep", b""  # trainers insist on this folder, and naming train there would leak
        export.notes.append("There is no val split. `--fold N` writes train and val sets that do not leak.")
    if ignored := sum(objects.ignore.any() and int(objects.ignore.sum()) for objects in labelled):
        export.notes.append(f"YOLO has no ignore regions; left out: {ignored}.")
    lines = [f"{split}: images/{split}" for split in sorted(splits)] + [f"nc: {len(numbers)}", "names:"]
    lines += [f"  {number}: {msgspec.json.encode(name).decode()}" for name, number in numbers.items()]
    yield "data.yaml", "\n".join([*lines, ""]).encode()


def _rows(sample: Sample, numbers: Mapping[str, int], outlines: bool) -> Iterator[str]:
    width, height = sample.width, sample.height
    for shape in sample.objects or ():
        if shape.ignore:
            continue
        if outlines:
            parts = shape.outline or (box_ring(shape.box_xyxy),)
            # Through a region, parts that overlap become one and all run the same way round.
            ring = parts[0] if len(parts) == 1 else join_rings(from_region(to_region(parts)))
            values = (ring / (width, height)).ravel().tolist()
        else:
            x0, y0, x1, y1 = shape.box_xyxy
            values = [(x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height]
        yield ("%d" + " %.6f" * len(values) + "\n") % (numbers[shape.label], *values)
