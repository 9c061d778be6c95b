"""Finds what would spoil a score. Each check is a function that returns its finding, with or without images."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mdata.core.dataset import Dataset
from mdata.core.geometry import box_areas, cross_themselves, moved_boxes, outline_iou, paired_ious
from mdata.core.objects import NO_OBJECTS, Floats, Objects, owners_of
from mdata.core.sample import Sample
from mdata.core.touching import Rows, touching
from mdata.curate.families import find_families
from mdata.curate.likeness import Likeness

_RARE_FAMILIES = 10
_DOUBLED_IOU = 0.9
_THINNEST_PX = 2
_VANISHING_PX = 4


@dataclass(frozen=True)
class Finding:
    kind: str  # also the name of its saved view
    message: str
    cure: str
    sample_ids: list[str]


def audit(dataset: Dataset, likeness: Likeness, training_side_px: int) -> list[Finding]:
    """`likeness` holds the dataset's originals."""
    samples = likeness.samples
    families = find_families(likeness).names
    findings = [
        _leaks(samples, families),
        *_duplicates(likeness),
        *_pictures(likeness),
        *_shapes(samples, training_side_px),
        _similar_classes(dataset, samples),
        _rare_classes(samples, families),
    ]
    return [finding for finding in findings if finding.sample_ids]


def _leaks(samples: Sequence[Sample], families: list[str]) -> Finding:
    members = defaultdict(list)
    for sample, family in zip(samples, families, strict=True):
        if sample.split:
            members[family].append(sample)
    crossing = [group for group in members.values() if len({sample.split for sample in group}) > 1]
    exposed = Counter(s.split for group in crossing if any(s.split == "train" for s in group) for s in group)
    totals = Counter(sample.split for sample in samples)
    shares = [f"{exposed[split]} of {totals[split]} {split} images" for split in ("val", "test") if exposed[split]]
    return Finding(
        "leaks",
        f"Families that cross the imported splits: {len(crossing)}."
        + (f" {' and '.join(shares)} have family in train." if shares else ""),
        "`mdata kfold` and `mdata train --holdout` both keep families on one side.",
        [sample.id for group in crossing for sample in group],
    )


def _duplicates(likeness: Likeness) -> list[Finding]:
    copies = [((group[0], row), np.eye(2, 3)) for group in likeness.identical() for row in group[1:]]
    copies += [
        (pair, np.reshape(found.matrix, (2, 3)))
        for pair, found in likeness.compared(likeness.candidates(), lambda _: True)
        if found.is_copy
    ]
    disagreeing = [pair for pair, matrix in copies if _disagree(likeness, *pair, matrix)]

    def ids(pairs: Iterable[tuple[int, int]]) -> list[str]:
        return list(dict.fromkeys(likeness.samples[row].id for pair in sorted(pairs) for row in pair))

    doubled = ids(pair for pair, _ in copies)
    return [
        Finding(
            "duplicates",
            f"Images that are copies or near-copies of another: {len(doubled)}.",
            "None is needed: folds keep them together.",
            doubled,
        ),
        Finding(
            "duplicates that disagree",
            f"Pairs of copies in which an object is missing from one, or of another class: {len(disagreeing)}.",
            "The view puts them side by side; correct the wrong one in the App.",
            ids(disagreeing),
        ),
    ]


def _disagree(likeness: Likeness, first: int, second: int, matrix: Floats) -> bool:
    own, other = likeness.samples[first].objects, likeness.samples[second].objects
    if own is None or other is None:
        return False
    inverse = np.linalg.inv(np.vstack([matrix, (0, 0, 1)]))[:2]
    own_labels, other_labels = (np.array(objects.targets.labels, dtype=str) for objects in (own, other))
    ways = (first, second, matrix, own_labels, other_labels), (second, first, inverse, other_labels, own_labels)
    for source, target, move, labels, target_labels in ways:
        moved, boxes = 1000 * moved_boxes(likeness.boxes(source), move), 1000 * likeness.boxes(target)
        alone = box_areas(moved.clip(0, 1000)) > 0.8 * box_areas(moved)  # those in view
        rows, partners = touching(moved, boxes)
        # A turn loosens a box, so any real overlap counts as the same object.
        alone[rows[(paired_ious(moved[rows], boxes[partners]) > 0.05) & (labels[rows] == target_labels[partners])]] = 0
        if alone.any():
            return True
    return False


def _pictures(likeness: Likeness) -> list[Finding]:
    """Judged against the dataset's own middle, since underground everything is dark."""
    samples, rows = likeness.samples, np.array(list(likeness.digests), dtype=int)
    measures = np.reshape(
        [(*found.size, found.contrast, found.sharpness) for found in map(likeness.fingerprint, rows)], (-1, 4)
    )
    resized = [
        row
        for row, size in zip(rows, measures[:, :2].tolist(), strict=True)
        if size != [samples[row].width, samples[row].height]
    ]
    blank = _far_below(measures[:, 2], 0.2) | (measures[:, 2] < 0.5)
    blurred = _far_below(measures[:, 3], 0.6) & ~blank
    unreadable = [*likeness.unreadable, *resized]

    def finding(kind: str, chosen: Iterable[int], what: str, cure: str) -> Finding:
        ids = [samples[row].id for row in chosen]
        return Finding(kind, f"Images that {what}: {len(ids)}.", cure, ids)

    return [
        finding(
            "unreadable images",
            unreadable,
            "are missing, damaged or no longer their imported size",
            "Put them back, or run `mdata relink OLD NEW`.",
        ),
        finding(
            "blank images",
            rows[blank],
            "show next to nothing beside the others",
            "Delete them in the App unless the camera really sees this.",
        ),
        finding(
            "blurred images",
            rows[blurred],
            "are far more blurred than the others",
            "Check that their labels can be trusted.",
        ),
    ]


def _far_below(values: Floats, share: float) -> NDArray[np.bool_]:
    """Below that share of the median, and an outlier among the values as well."""
    if not len(values):
        return np.zeros(0, dtype=bool)
    logs = np.log(values + 1e-6)
    below = np.median(logs) - logs
    return np.asarray((below > -np.log(share)) & (below > 3 * 1.4826 * np.median(np.abs(below))))


def _shapes(samples: Sequence[Sample], training_side_px: int) -> list[Finding]:
    per_image = [(sample.objects or NO_OBJECTS).targets for sample in samples]
    objects, images = Objects.joined(per_image), owners_of(per_image)
    short_sides = (objects.boxes_xyxy[:, 2:] - objects.boxes_xyxy[:, :2]).min(axis=1)
    shrinks = np.array([min(1, training_side_px / max(sample.width, sample.height)) for sample in samples])

    def finding(kind: str, chosen: NDArray[np.bool_], what: str, cure: str) -> Finding:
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


def _doubled(objects: Objects, images: Rows) -> NDArray[np.bool_]:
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
