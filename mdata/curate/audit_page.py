"""The audit as one page, to send to whoever delivered the images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path

from mdata.core.dataset import Dataset
from mdata.core.objects import NO_OBJECTS
from mdata.core.parallel import map_threads
from mdata.core.sample import SPLITS, Sample
from mdata.curate.audit import audited_images
from mdata.curate.finding import Finding
from mdata.pages.cutouts import Cutout, cut_out, svg_points
from mdata.pages.language import tr
from mdata.pages.page import write_page

_GROUPS, _OF_A_GROUP, _SINGLES = 8, 3, 12  # pictures for each finding
_FEW_NAMES, _MANY_NAMES = 50, 1000
_MAX_SHAPES = 200  # drawn on a picture
_COPIES = ("duplicates", "re-encoded copies", "duplicates that disagree")
_TITLES = {
    "leaks": tr("Leaks between the splits"),
    "duplicates": tr("Exact copies"),
    "re-encoded copies": tr("Re-encoded copies"),
    "overlapping views": tr("Overlapping views"),
    "duplicates that disagree": tr("Copies whose labels disagree"),
    "overlaps that disagree": tr("Overlapping views whose labels disagree"),
    "unreadable images": tr("Unreadable images"),
    "blank images": tr("Blank images"),
    "blurred images": tr("Blurred images"),
    "unusual images": tr("Unusual images"),
    "unlike the training": tr("New images unlike the training images"),
    "doubled labels": tr("Doubled labels"),
    "degenerate labels": tr("Thin or self-crossing labels"),
    "vanishing objects": tr("Very small objects"),
    "similar class names": tr("Similar class names"),
    "rare classes": tr("Rare classes"),
}


@dataclass(frozen=True)
class _Picture:
    name: str
    notes: list[str]
    cutout: Cutout
    labelled: list[str]  # SVG point lists
    marked: list[str]


@dataclass(frozen=True)
class _Section:
    title: str
    finding: Finding
    pictures: list[list[_Picture]]  # by group
    names: list[list[str]]  # all of them, by group

    @property
    def is_printed(self) -> bool:
        """Whether the names are. Those of leaks and overlaps are many, and ask nothing of the reader."""
        is_for_mdata = self.finding.kind in ("leaks", "overlapping views")
        return len(self.finding.sample_ids) <= (_FEW_NAMES if is_for_mdata else _MANY_NAMES)


def write_audit_page(file: Path, name: str, dataset: Dataset, findings: Sequence[Finding], lang: str | None) -> None:
    samples = audited_images(dataset)
    write_page(
        file,
        "audit",
        tr("Audit of {name}", name=name),
        lang,
        images=len(samples),
        objects=sum(len(sample.objects or NO_OBJECTS) for sample in samples),
        excluded=int(dataset.table.is_original.sum()) - len(samples),
        sections=[_section(dataset, finding) for finding in findings],
    )


def _section(dataset: Dataset, finding: Finding) -> _Section:
    groups = [[dataset.by_id[id_] for id_ in ids] for ids in finding.groups or [[id_] for id_ in finding.sample_ids]]
    if finding.kind == "unreadable images":
        shown = []
    elif finding.groups:
        shown = [
            list(islice(_most_telling(group, finding), _OF_A_GROUP)) for group in islice(_unshown(groups), _GROUPS)
        ]
    else:
        shown = groups[:_SINGLES]

    def pictures(group: list[Sample]) -> list[_Picture]:
        return [picture for sample in group if (picture := _picture(sample, finding, is_first=sample is group[0]))]

    names = [[sample.name for sample in group] for group in groups]
    return _Section(_TITLES[finding.kind], finding, list(filter(None, map_threads(pictures, shown))), names)


def _unshown(groups: list[list[Sample]]) -> Iterator[list[Sample]]:
    """Without those that repeat an image of an earlier group."""
    seen: set[Sample] = set()
    for group in groups:
        if seen.isdisjoint(group):
            seen.update(group)
            yield group


def _most_telling(group: list[Sample], finding: Finding) -> Iterator[Sample]:
    """Of a leak, one image from each split in turn. Of copies, the best and then those with a label that it lacks."""
    if finding.kind == "leaks":
        by_split = [[sample for sample in group if sample.split == split] for split in SPLITS]
        return filter(None, chain(*zip_longest(*by_split)))
    return chain(group[:1], sorted(group[1:], key=lambda sample: sample.id not in finding.object_ids))


def _picture(sample: Sample, finding: Finding, *, is_first: bool) -> _Picture | None:
    marked_ids = set(finding.object_ids.get(sample.id, ()))
    shapes = list(sample.objects or NO_OBJECTS)
    marked = [shape for shape in shapes if shape.id in marked_ids][:_MAX_SHAPES]
    has_other_labels = bool(finding.groups and finding.object_ids)
    labelled = [shape for shape in shapes if shape.id not in marked_ids][:_MAX_SHAPES] if has_other_labels else []
    cutout = cut_out(sample, [] if finding.groups else marked[:1])
    if cutout is None:
        return None
    notes = list(dict.fromkeys(shape.label for shape in marked))
    if finding.kind == "leaks":
        notes += sample.splits
    if finding.kind in _COPIES and is_first:
        notes.insert(0, tr("the best copy"))
    return _Picture(sample.name, notes, cutout, svg_points(labelled), svg_points(marked))
