"""One image and all that is known about it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from mdata.core.ids import stable_id
from mdata.core.images import Header, ImageError, Pixels, load_with_content, read_header
from mdata.core.objects import NO_ATTRIBUTES, Floats, Objects, to_steps
from mdata.core.text import tr

SPLITS = ("train", "val", "test")
EXCLUDED = "exclude"  # the tag of an image that stays in the project, but never trains, scores or is exported
REPLACES = "replaces"  # the attribute of a draft outline: the id of the box that it would replace

# Keys of a sample's `fields`.
DECISIONS = "review_decisions"  # JSON: the kind, acceptance and box of each suspect that was decided on
DRAFT_PRIORITY = "draft_priority"


class Mark(NamedTuple):
    """A shape with no area, such as a line or a point. Kept and written back, never trained on."""

    label: str
    kind: str  # labelme's shape type
    points: Floats  # (points, 2)
    id: str = ""
    attributes: Mapping[str, Any] = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Lineage:
    """How an augmented copy was made: enough to make it again, pixel for pixel."""

    source_id: str
    parameters: Mapping[str, Any]  # plain JSON values, written by mdata.augment alone
    is_edited: bool = False  # someone has changed the labels that were derived from the source's

    @property
    def donor_id(self) -> str | None:
        """Of the original that an object was pasted from. The copy is related to it as much as to its source."""
        paste = self.parameters.get("paste")
        return str(paste["donor_id"]) if paste else None

    @property
    def source_ids(self) -> tuple[str, ...]:
        """Its source, and then any donor."""
        return (self.source_id, self.donor_id) if self.donor_id else (self.source_id,)


@dataclass(frozen=True, eq=False, slots=True)
class Sample:
    """An image with its labels. `objects` is None while it is unlabelled, and empty when confirmed empty."""

    path: Path  # absolute
    name: str  # as imported: the path below the imported folder, with forward slashes
    width: int  # pixels, upright
    height: int
    objects: Objects | None = None
    marks: tuple[Mark, ...] = ()
    tags: tuple[str, ...] = ()
    id: str = ""  # 24 hex digits; "" until the sample joins a project
    number: int = 0  # the image's id in exports, from 1; never changed or used again
    fold: int | None = None
    family: str | None = None  # shared by images that must stay on one side of a split
    lineage: Lineage | None = None  # None for an original
    clip: str | None = None  # the video that a frame came from
    time_s: float | None = None  # and its place there
    drafts: Objects | None = None  # what a model proposes; never trained on or scored
    fields: Mapping[str, Any] = field(default_factory=dict)  # users' own fields; never mutated
    content: str = ""  # what the picture is known by, wherever it lies; "" for a copy, or while it is not known

    @property
    def file_name(self) -> str:
        """The file's name as imported, without folders."""
        return self.name.rpartition("/")[2]

    @property
    def splits(self) -> tuple[str, ...]:
        """Its tags among `SPLITS`. A set can list one image in two by mistake."""
        return tuple(tag for tag in self.tags if tag in SPLITS)

    @property
    def split(self) -> str | None:
        """From the tags. Of two, the one that is further from training counts."""
        return next((split for split in reversed(SPLITS) if split in self.tags), None)

    @property
    def is_original(self) -> bool:
        return self.lineage is None

    @property
    def is_pasted(self) -> bool:
        return bool(self.lineage and self.lineage.donor_id)

    @property
    def is_labelled(self) -> bool:
        """Whether its labels are complete. Those of a drafted image are not, until its drafts are decided."""
        if self.objects is None or self.drafts is None:
            return self.objects is not None
        return bool(self.drafts) and all(REPLACES in attributes for attributes in self.drafts.attributes)

    @property
    def is_excluded(self) -> bool:
        return EXCLUDED in self.tags

    @property
    def is_usable(self) -> bool:
        """Whether it may train or be scored."""
        return self.is_labelled and not self.is_excluded

    def tagged(self, tag: str) -> Sample:
        """Itself if it has the tag already. An image is in one split, so the tag of a split replaces the others."""
        if tag in SPLITS:
            return self.in_split(tag)
        return self if tag in self.tags else replace(self, tags=(*self.tags, tag))

    def untagged(self, tag: str) -> Sample:
        return replace(self, tags=tuple(other for other in self.tags if other != tag)) if tag in self.tags else self

    def in_split(self, split: str | None) -> Sample:
        """In that split alone, or in none; itself if it is so already."""
        wanted = (split,) if split else ()
        if self.splits == wanted:
            return self
        return replace(self, tags=(*wanted, *(tag for tag in self.tags if tag not in SPLITS)))

    def labels_digest(self, classes: Mapping[str, int] | None = None) -> str:
        """Equal while the objects and marks are. Given the `classes`, it goes by their ids and outlasts a rename."""
        marks = [(m.label, m.kind, to_steps(m.points).tobytes(), sorted(m.attributes.items())) for m in self.marks]
        return stable_id(None if self.objects is None else self.objects.digest(classes), marks)

    def renamed(self, changes: Mapping[str, str | None]) -> Sample:
        """With its classes renamed or dropped; itself if it has none of them."""
        objects = self.objects and self.objects.renamed(changes)
        drafts = self.drafts and self.drafts.renamed(changes)
        if objects is self.objects and drafts is self.drafts:
            return self
        if self.is_labelled and not drafts:  # no outline is left to decide on
            drafts = None
        return replace(self, objects=objects, drafts=drafts)


def checked_header(sample: Sample) -> Header:
    """The header of the sample's file, which must still hold the picture that was imported and labelled."""
    return check_header(sample, read_header(sample.path))


def checked_pixels(sample: Sample) -> Pixels:
    """The pixels of the sample's file, under the same condition."""
    pixels, header = load_with_content(sample.path)
    check_header(sample, header)
    return pixels


def check_header(sample: Sample, header: Header) -> Header:
    if (header.width, header.height) != (sample.width, sample.height):
        now, before = f"{header.width}x{header.height}", f"{sample.width}x{sample.height}"
        raise ImageError(
            sample.path, tr("the image is {now} now, and was {before}; import its folder again", now=now, before=before)
        )
    if sample.content and header.content != sample.content:
        raise ImageError(sample.path, tr("the image has changed since it was imported; import its folder again"))
    return header


def is_intact(sample: Sample) -> bool:
    try:
        return bool(checked_header(sample))
    except ImageError:
        return False


def check_images(samples: Iterable[Sample]) -> None:
    """Before long work, so that it does not fail midway."""
    for sample in samples:
        checked_header(sample)
