"""The audit's checks of shapes and class names. Each gives its finding, with or without images."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.geometry import cross_themselves, outline_iou, paired_ious
from mdata.core.objects import NO_OBJECTS, Flags, Indices, Objects, owners_of
from mdata.core.sample import Sample
from mdata.core.touching import touching
from mdata.curate.finding import Finding

_RARE_FAMILIES = 10
_DOUBLED_IOU = 0.9
_THINNEST_PX = 2
_VANISHING_PX = 4
_MAX_LISTED = 8
_PLURALS = ((r"(?<=..)s$", ""), (r"(?<=..)es$", ""), (r"ies$", "y"), (r"people$", "person"))


def check_labels(dataset: Dataset, samples: Sequence[Sample], families: list[str], side_px: int) -> list[Finding]:
    """`side_px` is the size that images are trained at."""
    return [*_shapes(samples, side_px), _similar_classes(dataset, samples), _rare_classes(samples, families)]


def _shapes(samples: Sequence[Sample], training_side_px: int) -> list[Finding]:
    per_image = [(sample.objects or NO_OBJECTS).targets for sample in samples]
    objects, images = Objects.joined(per_image), owners_of(per_image)
    short_sides = (objects.boxes_xyxy[:, 2:] - objects.boxes_xyxy[:, :2]).min(axis=1)
    shrinks = np.array([min(1, training_side_px / max(sample.width, sample.height)) for sample in samples])

    def finding(kind: str, chosen: Flags, what: str, cure: str) -> Finding:
        ids = [samples[image].id for image in np.unique(images[chosen])]
        return Finding(kind, f"Objects that {what}: {np.count_nonzero(chosen)}.", cure, ids)

    return [
        finding(
            "doubled labels",
            _doubled(objects, images),
            "lie almost exactly on another",
            "Delete one of each pair in the App.",
        ),
        finding(
            "degenerate labels",
            (short_sides < _THINNEST_PX) | cross_themselves(objects),
            f"are under {_THINNEST_PX} px thin or cross themselves",
            "Redraw them in the App.",
        ),
        finding(
            "vanishing objects",
            short_sides * shrinks[images] < _VANISHING_PX,
            f"are under {_VANISHING_PX} px across at the training size of {training_side_px} px",
            "Photograph them from nearer, or set them to `ignore` in the App.",
        ),
    ]


def _doubled(objects: Objects, images: Indices) -> Flags:
    doubled, boxes = np.zeros(len(objects), dtype=bool), objects.boxes_xyxy
    firsts, seconds = touching(boxes, boxes, (images, images))
    alike = (firsts < seconds) & (paired_ious(boxes[firsts], boxes[seconds]) > _DOUBLED_IOU)
    for first, second in zip(firsts[alike], seconds[alike], strict=True):
        outlines = objects.outlines[first], objects.outlines[second]
        doubled[second] |= not all(outlines) or outline_iou(*outlines) > 0.8  # two rods may cross in one box
    return doubled


def _similar_classes(dataset: Dataset, samples: Sequence[Sample]) -> Finding:
    counts = Counter(label for sample in samples if sample.objects for label in sample.objects.labels)
    names = sorted(dataset.classes, key=lambda name: -counts[name])
    groups = []
    while names:
        commonest, *others = names
        variants = [name for name in others if _is_variant(name, commonest, 10 * counts[name] <= counts[commonest])]
        groups += [[commonest, *variants]] if variants else []
        names = [name for name in others if name not in variants]
    rarer = {name for group in groups for name in group[1:]}
    cure = ""
    if groups:
        quoted = [f'"{name}"' for name in groups[0]]
        cure = f"If so: `mdata classes merge {' '.join(quoted[1:])} --into {quoted[0]}`."
    listed = _listed([" and ".join(map(repr, group)) for group in groups], "; ")
    return Finding(
        "similar class names",
        f"Names that may be one class: {listed}.",
        cure,
        [sample.id for sample in samples if sample.objects and not rarer.isdisjoint(sample.objects.labels)],
        class_groups=groups,
    )


def _is_variant(name: str, commoner: str, is_rare: bool) -> bool:
    """`srock` and `mrock` are two classes. One letter apart, a name is taken for a typo only if it is rarely used."""
    first, second = (re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold()) for text in (name, commoner))
    if _singulars(first) & _singulars(second):
        return True
    return is_rare and (sorted(first) == sorted(second) or SequenceMatcher(None, first, second).ratio() >= 0.75)


def _singulars(word: str) -> set[str]:
    """The word, and what it may be the plural of."""
    return {word, *(re.sub(plural, singular, word) for plural, singular in _PLURALS)}


def _rare_classes(samples: Sequence[Sample], families: list[str]) -> Finding:
    families_by_class = defaultdict(set)
    for sample, family in zip(samples, families, strict=True):
        for label in (sample.objects or NO_OBJECTS).targets.labels:
            families_by_class[label].add(family)
    rare = {label: len(seen) for label, seen in sorted(families_by_class.items()) if len(seen) < _RARE_FAMILIES}
    listed = _listed([f"{label} ({count})" for label, count in rare.items()], ", ")
    return Finding(
        "rare classes",
        f"Classes seen in fewer than {_RARE_FAMILIES} families, too few for a steady score: {listed}.",
        "Photograph more. `mdata augment --class NAME` helps training, but adds nothing to score on.",
        [sample.id for sample in samples if sample.objects and not rare.keys().isdisjoint(sample.objects.labels)],
    )


def _listed(items: Sequence[str], separator: str) -> str:
    return separator.join(items[:_MAX_LISTED]) + (" and more" if len(items) > _MAX_LISTED else "")
