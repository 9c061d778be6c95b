"""Finds what would make a score wrong. Each check is a function that returns its finding, with or without images."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mdata.core.dataset import Dataset
from mdata.core.sample import SPLITS, Sample
from mdata.curate.copy_checks import check_copies
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.families import find_families
from mdata.curate.finding import Finding
from mdata.curate.label_checks import check_labels
from mdata.curate.likeness import Likeness, open_likeness
from mdata.curate.picture_checks import check_pictures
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
    families = find_families(likeness)
    findings = [
        _leaks(samples, families.names, [*dataset.neighbours, *families.neighbours]),
        *check_copies(likeness),
        *check_pictures(likeness),
        *check_labels(dataset, samples, families.names, training_side_px),
    ]
    return [finding for finding in findings if finding.sample_ids]


def _leaks(samples: Sequence[Sample], families: list[str], neighbours: Iterable[tuple[str, str]]) -> Finding:
    """Look-alikes in different splits are a leak, also where the cut of a chain has parted their families."""
    splits = [set(SPLITS).intersection(sample.tags) for sample in samples]  # an image may be listed in two
    rows_by_id = {sample.id: row for row, sample in enumerate(samples) if splits[row]}
    related = DisjointSets(len(samples))
    related.merge_equal(family if splits[row] else None for row, family in enumerate(families))
    for first_id, second_id in neighbours:
        if first_id in rows_by_id and second_id in rows_by_id:
            first, second = rows_by_id[first_id], rows_by_id[second_id]
            if splits[first] != splits[second]:
                related.merge(first, second)
    crossing = [rows for rows in related.groups() if len({split for row in rows for split in splits[row]}) > 1]
    with_train = [rows for rows in crossing if any("train" in splits[row] for row in rows)]
    exposed = Counter(split for rows in with_train for row in rows for split in splits[row])
    totals = Counter(split for sample_splits in splits for split in sample_splits)
    message = f"Families that cross the imported splits: {len(crossing)}."
    if shares := [f"{exposed[split]} of {totals[split]} {split} images" for split in ("val", "test") if exposed[split]]:
        message += f" {' and '.join(shares)} have family in train."
    if listed_twice := sum(len(sample_splits) > 1 for sample_splits in splits):
        message += f" Images that are listed in more than one split: {listed_twice}."
    groups = [[samples[row].id for row in rows] for rows in crossing]
    return Finding(
        "leaks",
        message,
        "`mdata kfold` and `mdata train --holdout` both keep families on one side.",
        [sample_id for group in groups for sample_id in group],
        groups,
    )
