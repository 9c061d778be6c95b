"""The audit's checks of shapes and class names. Each gives its finding, with or without images."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.geometry import cross_themselves, outline_iou, paired_ious
from mdata.core.objects import NO_OBJECTS, Flags, Indices, Objects, owners_of
from mdata.core.sample import Sample
from mdata.core.touching import touching
from mdata.curate.finding import Finding
from mdata.models.sizing import input_side_px
from mdata.pages.language import listing, sentences, tr

_RARE_FAMILIES = 10
_DOUBLED_IOU, _DOUBLED_OUTLINE_IOU = 0.9, 0.8
_THINNEST_PX = 2
_VANISHING_PX = 4
_MAX_LISTED = 8
_PLURALS = ((r"(?<=..)s$", ""), (r"(?<=..)es$", ""), (r"ies$", "y"), (r"people$", "person"))


def check_labels(dataset: Dataset, samples: Sequence[Sample], families: list[str]) -> list[Finding]:
    return [*_shapes(samples), _similar_classes(dataset, samples), _rare_classes(samples, families)]


def redundant_labels(objects: Objects) -> Flags:
    """Of each pair of doubled labels of one class, the later; but a box rather than an outline."""
    is_redundant = np.zeros(len(objects), dtype=bool)
    for first, second in _doubled_pairs(objects, np.zeros(len(objects), dtype=np.intp)):
        if objects.labels[first] == objects.labels[second] and not is_redundant[[first, second]].any():
            is_redundant[first if objects.outlines[second] and not objects.outlines[first] else second] = True
    return is_redundant


def _shapes(samples: Sequence[Sample]) -> list[Finding]:
    per_image = [(sample.objects or NO_OBJECTS).targets for sample in samples]
    objects, images = Objects.joined(per_image), owners_of(per_image)
    side_px = input_side_px(samples)
    short_sides = (objects.boxes_xyxy[:, 2:] - objects.boxes_xyxy[:, :2]).min(axis=1)
    shrinks = np.array([min(1, side_px / max(sample.width, sample.height)) for sample in samples])
    degenerate = np.flatnonzero((short_sides < _THINNEST_PX) | cross_themselves(objects))
    vanishing = np.flatnonzero(short_sides * shrinks[images] < _VANISHING_PX)
    pairs = _doubled_pairs(objects, images)
    doubled = [tr("Objects that almost exactly overlap another: {count:,}.", count=len({later for _, later in pairs}))]
    if mixed := sum(objects.labels[first] != objects.labels[second] for first, second in pairs):
        doubled.append(tr("Pairs with two different classes, where a person must choose: {count:,}.", count=mixed))

    def finding(kind: str, rows: Indices, message: str, cure: str) -> Finding:
        object_ids = defaultdict(list)
        for row in rows.tolist():
            object_ids[samples[images[row]].id].append(objects.ids[row])
        return Finding(kind, message, cure, list(object_ids), object_ids=dict(object_ids))

    return [
        finding("doubled labels", np.unique(pairs), sentences(doubled), tr("Delete one label of each pair.")),
        finding(
            "degenerate labels",
            degenerate,
            tr(
                "Objects that are under {px} px thin or cross themselves: {count:,}.",
                px=_THINNEST_PX,
                count=len(degenerate),
            ),
            tr("Draw them again."),
        ),
        finding(
            "vanishing objects",
            vanishing,
            tr(
                "Objects that are under {px} px across at the training size of {side} px: {count:,}.",
                px=_VANISHING_PX,
                side=side_px,
                count=len(vanishing),
            ),
            tr("Photograph them from closer, or mark them as ignore regions."),
        ),
    ]


def _doubled_pairs(objects: Objects, images: Indices) -> list[tuple[int, int]]:
    """Rows of targets in one image, the earlier first."""
    boxes = objects.boxes_xyxy
    firsts, seconds = touching(boxes, boxes, (images, images))
    alike = (firsts < seconds) & (paired_ious(boxes[firsts], boxes[seconds]) > _DOUBLED_IOU)
    alike &= ~(objects.ignore[firsts] | objects.ignore[seconds])
    pairs = []
    for first, second in zip(firsts[alike].tolist(), seconds[alike].tolist(), strict=True):
        outlines = objects.outlines[first], objects.outlines[second]
        if not all(outlines) or outline_iou(*outlines) > _DOUBLED_OUTLINE_IOU:  # two rods may cross in one box
            pairs.append((first, second))
    return sorted(pairs)


def _similar_classes(dataset: Dataset, samples: Sequence[Sample]) -> Finding:
    counts = Counter(label for sample in samples if sample.objects for label in sample.objects.labels)
    names = sorted(dataset.classes, key=lambda name: -counts[name])
    groups = []
    while names:
        commonest, *others = names
        variants = [name for name in others if is_variant(name, commonest, 10 * counts[name] <= counts[commonest])]
        groups += [[commonest, *variants]] if variants else []
        names = [name for name in others if name not in variants]
    object_ids = _objects_of(samples, {name for group in groups for name in group[1:]})
    listed = _listed([" / ".join(f"{name!r} ({counts[name]:,})" for name in group) for group in groups])
    return Finding(
        "similar class names",
        tr("Names that may be one class: {names}.", names=listed),
        tr("If they are, merge each group into its first name."),
        list(object_ids),
        class_groups=groups,
        object_ids=object_ids,
    )


def is_variant(name: str, commoner: str, is_rare: bool) -> bool:
    """`srock` and `mrock` are two classes. One letter apart, a name is taken for a typo only if it is rarely used."""
    texts = [unicodedata.normalize("NFKC", text).casefold() for text in (name, commoner)]
    first_numbers, second_numbers = (re.findall(r"[<>]|\d+(?:\.\d+)?", text) for text in texts)
    if first_numbers != second_numbers:  # `bolt M8` and `bolt M6`
        return False
    first, second = (re.sub(r"[\W_]", "", text) for text in texts)
    if not first or not second:
        return False
    if _singulars(first) & _singulars(second):
        return True
    return is_rare and _is_one_slip_apart(first, second)


def _is_one_slip_apart(first: str, second: str) -> bool:
    """A letter added, left out or changed, or two swapped. Not so `unbroken` and `broken`, or two Chinese words."""
    if not (first + second).isascii() or min(len(first), len(second)) < 3 or abs(len(first) - len(second)) > 1:
        return False
    matching = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return matching >= max(len(first), len(second), 4) - 1


def _singulars(word: str) -> set[str]:
    """The word, and what it may be the plural of."""
    return {word, *(re.sub(plural, singular, word) for plural, singular in _PLURALS)}


def _rare_classes(samples: Sequence[Sample], families: list[str]) -> Finding:
    families_by_class = defaultdict(set)
    for sample, family in zip(samples, families, strict=True):
        for label in (sample.objects or NO_OBJECTS).targets.labels:
            families_by_class[label].add(family)
    rare = {label: len(seen) for label, seen in sorted(families_by_class.items()) if len(seen) < _RARE_FAMILIES}
    object_ids = _objects_of(samples, rare)
    return Finding(
        "rare classes",
        tr(
            "Classes seen in fewer than {count} families, too few for a reliable score: {names}.",
            count=_RARE_FAMILIES,
            names=_listed([f"{label} ({count})" for label, count in rare.items()]),
        ),
        tr("Photograph more scenes with them. Augmented copies help training, but are never scored."),
        list(object_ids),
        object_ids=object_ids,
    )


def _objects_of(samples: Sequence[Sample], classes: Collection[str]) -> dict[str, list[str]]:
    """Their ids, by the id of their sample."""
    object_ids = defaultdict(list)
    for sample in samples if classes else ():
        objects = sample.objects or NO_OBJECTS
        for label, object_id in zip(objects.labels, objects.ids, strict=True):
            if label in classes:
                object_ids[sample.id].append(object_id)
    return dict(object_ids)


def _listed(items: Sequence[str]) -> str:
    more = [tr("and {count:,} more", count=len(items) - _MAX_LISTED)] if items[_MAX_LISTED:] else []
    return listing([*items[:_MAX_LISTED], *more]) if items else ""
