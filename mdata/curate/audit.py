"""Finds what would spoil a score. Each check is a function that returns its finding, with or without images."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.geometry import box_areas, moved_boxes, paired_ious
from mdata.core.objects import Flags, Floats
from mdata.core.sample import Sample
from mdata.core.touching import touching
from mdata.curate.families import find_families
from mdata.curate.finding import Finding
from mdata.curate.label_checks import check_labels
from mdata.curate.likeness import Likeness, open_likeness
from mdata.history.repository import Repository
from mdata.models.sizing import input_side_px


def audit_project(repository: Repository) -> list[Finding]:
    dataset = repository.read()
    originals = [sample for sample in dataset.samples if sample.is_original]
    with open_likeness(originals, repository.work / "cache", repository.reporter) as likeness:
        return audit(dataset, likeness, input_side_px(originals))


def audit(dataset: Dataset, likeness: Likeness, training_side_px: int) -> list[Finding]:
    """`likeness` holds the dataset's originals."""
    samples = likeness.samples
    families = find_families(likeness).names
    findings = [
        _leaks(samples, families),
        *_duplicates(likeness),
        *_pictures(likeness),
        *check_labels(dataset, samples, families, training_side_px),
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


def _far_below(values: Floats, share: float) -> Flags:
    """Below that share of the median, and an outlier among the values as well."""
    if not len(values):
        return np.zeros(0, dtype=bool)
    logs = np.log(values + 1e-6)
    below = np.median(logs) - logs
    return np.asarray((below > -np.log(share)) & (below > 3 * 1.4826 * np.median(np.abs(below))))
