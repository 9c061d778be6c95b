"""What all readers do once a file is parsed: check it against its image, and keep the account."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mdata.converters.folder import Folder
from mdata.converters.paths import folder_of, split_named, stem_of, suffix_of
from mdata.converters.reading import MALFORMED, Entry, LabelError, Problem, Reading, ReadOptions, cause, read_text
from mdata.converters.repair import Place, repair
from mdata.core.geometry import box_ious, box_ring
from mdata.core.images import Header, ImageError, read_header
from mdata.core.objects import NO_ATTRIBUTES, NO_OBJECTS, Objects, Shape, outline_box
from mdata.core.sample import Mark, Sample
from mdata.core.text import tr

_UNDECODED = re.compile("[\udc80-\udcff]")
_SAME_OBJECT_IOU = 0.9


@dataclass
class Labels:
    """One image's labels as its file has them, in pixels."""

    shapes: list[Shape] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    declared_size: tuple[float, float] = (0, 0)  # width, height; 0 where the file does not say
    fields: Mapping[str, Any] = field(default_factory=dict)
    confirms_empty: bool = True  # whether having no shape means that the image shows no object
    repairs: list[str] = field(default_factory=list)  # those that the reader made

    def add(self, shape: Shape, place: Place) -> None:
        self.shapes.append(shape)
        self.places.append(place)


class Intake:
    """Collects one import's images, repairs and rejections."""

    def __init__(self, folder: Folder, options: ReadOptions) -> None:
        self.folder, self.options = folder, options
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self._entries: dict[str, Entry] = {}
        self._left_out: set[str] = set()  # images whose labels were rejected
        self._rejected: dict[str, list[str]] = defaultdict(list)  # label files, by stem

    @contextmanager
    def reading(self, label_file: str) -> Iterator[None]:
        """Turns a fault in the file or in its image into a rejection."""
        try:
            yield
        except LabelError as error:
            self.reject(label_file, error.message, error.line)
        except ImageError as error:
            self._rejected[stem_of(label_file)].append(label_file)
            self.leave_out(str(error.path))
            self.reject(str(error.path), error.cause)

    def reject(self, file: str, message: str, line: int | None = None) -> None:
        """Leave a file out, and with it any image of its name that has no other labels."""
        self.problems.append(Problem(Path(file), line, message, rejected=True))
        self._rejected[stem_of(file)].append(file)

    def leave_out(self, image: str) -> None:
        self._left_out.add(image)

    def add(
        self,
        label_file: str,
        image: str,
        labels: Labels,
        header: Header | None = None,
        tags: tuple[str, ...] = (),
        stored_at: Path | None = None,
    ) -> None:
        """Take an image with its labels. `stored_at` is where its pixels are, if not at `image`."""
        source, key = Path(label_file), Path(image)
        header = header or read_header(stored_at or key)
        labels = self._on_upright_image(labels, header, source)
        objects, repairs = repair(labels.shapes, labels.places, header.width, header.height)
        self.problems += [Problem(source, place.line, place.describe(what)) for place, what in repairs]
        self.problems += [Problem(source, None, what) for what in labels.repairs]
        nothing_left = bool(labels.shapes) and not len(objects)
        if nothing_left:
            self.problems.append(Problem(source, None, "no shape is left, so the image counts as unlabelled"))
        is_labelled = len(objects) or (labels.confirms_empty and not nothing_left)
        path = stored_at or key
        sample = self._sample(image, path, header, objects if is_labelled else None, tags, labels.marks, labels.fields)
        if earlier := self._entries.get(image):
            if earlier.label_file and earlier.sample.labels_digest() != sample.labels_digest():
                self.leave_out(image)
                if earlier.label_file == source:
                    raise LabelError(f"two of its entries give different labels for {image}; remove the wrong one")
                raise LabelError(
                    f"{earlier.label_file} gives other labels for the same image, {image}; "
                    "remove one of the two, or import the right one by its file name"
                )
            sample = _with_tags(sample, earlier.sample.tags + sample.tags)
        self._entries[image] = Entry(key, source, sample)

    def add_frame(self, label_file: str, frame: Entry, labels: Labels) -> None:
        """Take a frame of a video with its labels."""
        key, unlabelled = str(frame.key), frame.sample
        self.add(label_file, key, labels, stored_at=unlabelled.path)
        entry = self._entries[key]
        sample = replace(entry.sample, name=unlabelled.name, clip=unlabelled.clip, time_s=unlabelled.time_s)
        self._entries[key] = entry._replace(sample=sample)

    def read_listings(self, files: Sequence[str], read_file: Callable[[str], str | None]) -> None:
        """Read files that each hold many images' labels. `read_file` returns why a file is none of them, if so."""
        files_read = files_passed_over = 0
        for file in files:
            with self.reading(file):
                if reason := read_file(file):
                    self.notes.append(f"{self.folder.name_of(file)} {reason} and was skipped.")
                    files_passed_over += 1
                else:
                    files_read += 1
        if files_read and files_read + files_passed_over == len(files):  # else any image may be a rejected file's
            self.add_remaining()

    def add_listed(
        self,
        listing: str,
        declared: str,
        labels_of: Callable[[Header], Labels] | None,
        tags: tuple[str, ...],
        *,
        is_supplement: bool = False,
    ) -> None:
        """Take the image that such a file calls `declared`. A fault in its labels leaves out that image alone."""
        with self.reading(listing):
            if (image := self.folder.listed_image(listing, declared)) is None:
                raise LabelError(f"the image {declared} is not beside it, nor in a folder nearby")
            if labels_of is None:
                self.add_bare(image, tags=tags)
                return
            header = read_header(image)
            try:
                add = self._supplement if is_supplement else self.add
                add(listing, image, labels_of(header), header, tags)
            except (LabelError, *MALFORMED) as error:
                self.leave_out(image)
                raise LabelError(f"{declared}: {cause(error)}") from error

    def _supplement(self, label_file: str, image: str, labels: Labels, header: Header, tags: tuple[str, ...]) -> None:
        """As `add`, for a file that says more about images which another file may have labelled."""
        earlier = self._entries.pop(image, None)
        self.add(label_file, image, labels, header, tags)
        if earlier and earlier.label_file:
            known, more = earlier.sample.objects or NO_OBJECTS, self._entries[image].sample.objects or NO_OBJECTS
            is_new = box_ious(more.boxes_xyxy, known.boxes_xyxy).max(axis=1, initial=0) < _SAME_OBJECT_IOU
            objects = Objects.joined([known, more[is_new]]) if is_new.any() else earlier.sample.objects
            self._entries[image] = earlier._replace(sample=replace(earlier.sample, objects=objects))

    def doubt_empty_images(self, listing: str) -> None:
        """For a file that gives whole images a class. If it has no shape at all, nobody has looked for objects."""
        entries = {image: entry for image, entry in self._entries.items() if entry.label_file == Path(listing)}
        if not any(entry.sample.objects for entry in entries.values()):
            for image, entry in entries.items():
                self._entries[image] = entry._replace(sample=replace(entry.sample, objects=None))
            self.notes.append(f"{self.folder.name_of(listing)} only classifies whole images, so they are unlabelled.")

    def has(self, image: str) -> bool:
        return image in self._entries

    def unclaimed(self, images: Iterable[str]) -> list[str]:
        """Those of `images` that no label file, good or bad, belongs to."""
        return [
            image
            for image in images
            if image not in self._entries and image not in self._left_out
            if not any(self.folder.may_describe(file, image) for file in self._rejected.get(stem_of(image), ()))
        ]

    def add_bare(self, image: str, objects: Objects | None = None, tags: tuple[str, ...] = ()) -> None:
        """Take an image that has no label file."""
        if earlier := self._entries.get(image):
            self._entries[image] = earlier._replace(sample=_with_tags(earlier.sample, earlier.sample.tags + tags))
            return
        path = Path(image)
        try:
            sample = self._sample(image, path, read_header(path), objects, tags)
        except ImageError as error:
            self.problems.append(Problem(path, None, error.cause, rejected=True))
        else:
            self._entries[image] = Entry(path, None, sample)

    def add_remaining(self, objects: Objects | None = None, splits: Mapping[str, tuple[str, ...]] = {}) -> None:
        """Take the folder's other images, as unlabelled unless `objects` is given. `splits` go by stem."""
        for image in self.options.reporter.track(self.unclaimed(self.folder.images), "Reading images"):
            self.add_bare(image, objects, splits.get(stem_of(image), ()) if splits else ())

    def image_sets(self, task: str) -> dict[str, tuple[str, ...]]:
        """The splits that VOC's `ImageSets/TASK/train.txt` and its like give each stem."""
        splits: dict[str, tuple[str, ...]] = {}
        for file in self.folder.with_suffix(".txt"):
            if file.split(os.sep)[-3:-1] == ["ImageSets", task] and (tags := split_named([stem_of(file)])):
                with self.reading(file):
                    for stem in {*map(str.strip, read_text(file, self.options.encoding).casefold().splitlines())}:
                        splits[stem] = splits.get(stem, ()) + tags
        return splits

    def finish(self, classes: Iterable[str] = (), *, took_masks: bool = False) -> Reading:
        for file in self.folder.unreadable_images:
            self.reject(file, tr("mdata does not read {suffix} images; save it as JPEG or PNG", suffix=suffix_of(file)))
        masks, previews = self.folder.companions
        passed_over = {
            "Masks, not imported as photos": [] if took_masks else masks,
            "Previews, not imported as photos": previews,
            "GIF files, which are not read": self.folder.with_suffix(".gif"),
        }
        for kind, files in passed_over.items():
            if files := [file for file in files if file not in self._entries]:
                self.notes.append(f"{kind}: {len(files):,}, such as {self.folder.name_of(files[0])}.")
        entries = [entry for image, entry in self._entries.items() if image not in self._left_out]
        return Reading(entries, list(dict.fromkeys(classes)), self.problems, self.notes)

    def _sample(
        self,
        image: str,
        path: Path,
        header: Header,
        objects: Objects | None,
        tags: tuple[str, ...],
        marks: Sequence[Mark] = (),
        fields: Mapping[str, Any] = NO_ATTRIBUTES,
    ) -> Sample:
        if not image.isascii() and _UNDECODED.search(image):
            raise ImageError(
                path, "its path is not valid text, as after unpacking a zip in another encoding; rename it"
            )
        tags = tags or self.folder.split_of_folder(folder_of(image))
        name = self.folder.name_of(image)
        return Sample(
            path, name, header.width, header.height, objects, tuple(marks), tags, fields=fields, content=header.content
        )

    def _on_upright_image(self, labels: Labels, header: Header, source: Path) -> Labels:
        width, height = labels.declared_size
        if not (width and height) or (width, height) == header[:2]:
            return labels
        sizes = tr(
            "the file gives the size {declared}, but the image is {actual}",
            declared=f"{width:g}x{height:g}",
            actual=f"{header.width}x{header.height}",
        )
        if (height, width) != header[:2] or header.orientation < 5:
            raise LabelError(
                tr("{sizes}; put back the image that was labelled, or correct the size in the file", sizes=sizes)
            )
        self.problems.append(Problem(source, None, f"turned upright: {sizes}, so its tool ignored EXIF"))
        shapes = [
            shape._replace(outline=tuple(map(header.upright_points, shape.outline)))
            if shape.outline
            else shape._replace(box_xyxy=outline_box((header.upright_points(box_ring(shape.box_xyxy)),)))
            for shape in labels.shapes
        ]
        marks = [mark._replace(points=header.upright_points(mark.points)) for mark in labels.marks]
        return replace(labels, shapes=shapes, marks=marks)


def _with_tags(sample: Sample, tags: tuple[str, ...]) -> Sample:
    return replace(sample, tags=tuple(dict.fromkeys(tags)))
