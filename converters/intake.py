"""What all readers do once a file is parsed: check it against its image, and keep the account."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mdata.converters.folder import Folder, folder_of, stem_of
from mdata.converters.reading import Entry, LabelError, Problem, Reading, ReadOptions
from mdata.converters.repair import Place, repair
from mdata.core.geometry import box_ring
from mdata.core.images import Header, ImageError, read_header
from mdata.core.objects import NO_ATTRIBUTES, Objects, Shape, outline_box
from mdata.core.sample import Mark, Sample

_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass
class Labels:
    """One image's labels as its file has them, in pixels."""

    shapes: list[Shape] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    declared_size: tuple[float, float] = (0, 0)  # width, height; 0 where the file does not say
    fields: Mapping[str, Any] = field(default_factory=dict)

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
        self._rejected_stems: set[str] = set()

    @contextmanager
    def reading(self, label_file: str) -> Iterator[None]:
        """Turns a fault in the file or in its image into a rejection."""
        try:
            yield
        except LabelError as error:
            self.reject(label_file, str(error), error.line)
        except ImageError as error:
            self._rejected_stems.add(stem_of(label_file))
            self.reject(str(error.path), error.cause)

    def reject(self, file: str, message: str, line: int | None = None) -> None:
        """Leave a file out, and with it any image of its name that has no other labels."""
        self.problems.append(Problem(Path(file), line, message, rejected=True))
        self._rejected_stems.add(stem_of(file))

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
        nothing_left = bool(labels.shapes) and not len(objects)
        if nothing_left:
            self.problems.append(Problem(source, None, "no shape is left, so the image counts as unlabelled"))
        sample = self._sample(
            image,
            stored_at or key,
            header,
            None if nothing_left else objects,
            tags,
            labels.marks,
            labels.fields,
        )
        if earlier := self._entries.get(image):
            if earlier.sample.labels_digest() != sample.labels_digest():
                self.leave_out(image)
                raise LabelError(
                    f"{earlier.label_file} gives other labels for the same image, {image}; "
                    "remove one of the two, or import the right one by its file name"
                )
            sample = replace(sample, tags=tuple(dict.fromkeys(earlier.sample.tags + sample.tags)))
        self._entries[image] = Entry(key, source, sample)

    def unclaimed(self, images: Iterable[str]) -> list[str]:
        """Those of `images` that no label file, good or bad, belongs to."""
        return [
            image
            for image in images
            if image not in self._entries and image not in self._left_out and stem_of(image) not in self._rejected_stems
        ]

    def add_bare(self, image: str, objects: Objects | None = None, tags: tuple[str, ...] = ()) -> None:
        """Take an image that has no label file."""
        path = Path(image)
        try:
            sample = self._sample(image, path, read_header(path), objects, tags)
        except ImageError as error:
            self.problems.append(Problem(path, None, error.cause, rejected=True))
        else:
            self._entries[image] = Entry(path, None, sample)

    def add_unlabelled(self) -> None:
        """Take the folder's remaining images as unlabelled."""
        for image in self.options.reporter.track(self.unclaimed(self.folder.images), "Reading images"):
            self.add_bare(image)

    def finish(self, classes: Iterable[str] = ()) -> Reading:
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
        sizes = f"the file gives the size {width:g}x{height:g}, but the image is {header.width}x{header.height}"
        if (height, width) != header[:2] or header.orientation < 5:
            raise LabelError(f"{sizes}; put back the image that was labelled, or correct the size in the file")
        self.problems.append(Problem(source, None, f"turned upright: {sizes}, so its tool ignored EXIF"))
        shapes = [
            shape._replace(outline=tuple(map(header.upright_points, shape.outline)))
            if shape.outline
            else shape._replace(box_xyxy=outline_box((header.upright_points(box_ring(shape.box_xyxy)),)))
            for shape in labels.shapes
        ]
        marks = [mark._replace(points=header.upright_points(mark.points)) for mark in labels.marks]
        return replace(labels, shapes=shapes, marks=marks)
