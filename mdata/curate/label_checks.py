"""The audit's checks of shapes and class names. Each gives its finding, with or without images."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations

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
            "Photograph them from nearer, or mark them `ignore` in the App.",
        ),
    ]


def _doubled(objects: Objects, images: Indices) -> Flags:
    doubled, boxes = np.zeros(len(objects), dtype=bool), objects.boxes_xyxy
    firsts, seconds = touching(boxes, boxes, (images, images))
    alike = (firsts < seconds) & (paired_ious(boxes[firsts], boxes[seconds]) > _DOUBLED_IOU)
    for first, second in zip(firsts[alike], seconds[alike], strict=True):
        own, other = objects.outlines[first], objects.outlines[second]
        doubled[second] |= not (own and other) or outline_iou(own, other) > 0.8  # two rods may cross in one box
    return doubled


def _similar_classes(dataset: Dataset, samples: Sequence[Sample]) -> Finding:
    counts = Counter(label for sample in samples if sample.objects for label in sample.objects.labels)
    plain = {name: re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold()) for name in dataset.classes}
    pairs = [
        sorted(pair, key=counts.__getitem__)
        for pair in combinations(dataset.classes, 2)
        if _alike(
            plain[pair[0]],
            plain[pair[1]],
            min(counts[name] for name in pair) * 10 <= max(counts[name] for name in pair),
        )
    ]
    rarer = {pair[0] for pair in pairs}
    return Finding(
        "similar class names",
        "Names that may be one class: "
        + "; ".join(f"{a!r} and {b!r}" for a, b in pairs[:8])
        + ("; and more." if pairs[8:] else "."),
        'If so: `mdata classes merge "{}" --into "{}"`.'.format(*pairs[0]) if pairs else "",
        [sample.id for sample in samples if sample.objects and not rarer.isdisjoint(sample.objects.labels)],
    )


def _alike(first: str, second: str, one_is_rare: bool) -> bool:
    """`srock` and `mrock` are two classes. One letter apart, a name is taken for a slip only if it is rarely used."""
    if first.removesuffix("s") == second.removesuffix("s"):
        return True
    return one_is_rare and (sorted(first) == sorted(second) or SequenceMatcher(None, first, second).ratio() >= 0.75)


def _rare_classes(samples: Sequence[Sample], families: list[str]) -> Finding:
    seen = {
        (label, family)
        for s, family in zip(samples, families, strict=True)
        if s.objects
        for label in s.objects.targets.labels
    }
    rare = {
        label: count for label, count in sorted(Counter(label for label, _ in seen).items()) if count < _RARE_FAMILIES
    }
    listed = ", ".join(f"{label} ({count})" for label, count in list(rare.items())[:8]) + (
        " and more" if len(rare) > 8 else ""
    )
    return Finding(
        "rare classes",
        f"Classes seen in fewer than {_RARE_FAMILIES} families, too few for a steady score: {listed}.",
        "Photograph more. `mdata augment --class NAME` helps training, but adds nothing to score on.",
        [sample.id for sample in samples if sample.objects and not rare.keys().isdisjoint(sample.objects.labels)],
    )
