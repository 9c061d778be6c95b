"""Finds what would make a score wrong. Each check is a function that returns its finding, with or without images."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mdata.core.dataset import Dataset
from mdata.core.sample import Sample
from mdata.curate.closeness import held_out_ids
from mdata.curate.copy_checks import check_copies
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.finding import Finding
from mdata.curate.joining import join_families
from mdata.curate.label_checks import check_labels
from mdata.curate.likeness import open_likeness
from mdata.curate.novelty_checks import check_novelty
from mdata.curate.picture_checks import check_pictures
from mdata.history.repository import Repository
from mdata.pages.language import sentences, tr


def audited_images(dataset: Dataset) -> list[Sample]:
    return [sample for sample in dataset.samples if sample.is_original and not sample.is_excluded]


def audit(dataset: Dataset, repository: Repository) -> list[Finding]:
    samples = audited_images(dataset)
    with open_likeness(samples, repository.work / "cache", repository.reporter) as likeness:
        of_pixels = [*check_copies(likeness, _held_out_first(dataset)), *check_pictures(likeness)]
        # The families are those that an export or a split would find. They are not stored.
        joined = join_families(dataset.without(samples[row].id for row in likeness.unreadable), repository)
        families = [joined.by_id.get(sample.id, sample).family or sample.id for sample in samples]
        of_pixels += check_novelty(repository, likeness, families)
    # Once there is a locked split, whatever would leak is left out by every command.
    leaks = [] if dataset.splitting else [_leaks(samples, families, joined.neighbours)]
    findings = [*leaks, *of_pixels, *check_labels(dataset, samples, families)]
    return [finding for finding in findings if finding.sample_ids]


def _held_out_first(dataset: Dataset) -> dict[str, int]:
    """After `split`, a fix keeps the copy that is scored, so that earlier scores stay comparable."""
    val = held_out_ids(dataset, "val") if dataset.splitting else set()
    return dict.fromkeys(val, 1) | dict.fromkeys(dataset.locked_ids, 2)


def _leaks(samples: Sequence[Sample], families: list[str], neighbours: Iterable[tuple[str, str]]) -> Finding:
    """Look-alikes in different splits are a leak, also where the cut of a chain has parted their families."""
    # An image may be listed in two splits. An unlabelled one neither trains nor scores.
    splits = [set(sample.splits if sample.is_labelled else ()) for sample in samples]
    rows_by_id = {sample.id: row for row, sample in enumerate(samples) if splits[row]}
    in_train = {family for row, family in enumerate(families) if "train" in splits[row]}
    exposed = {row for row, family in enumerate(families) if family in in_train}
    related = DisjointSets(len(samples))
    related.merge_equal(family if splits[row] else None for row, family in enumerate(families))
    for first_id, second_id in neighbours:
        first, second = rows_by_id.get(first_id), rows_by_id.get(second_id)
        if first is not None and second is not None and splits[first] != splits[second]:
            related.merge(first, second)
            exposed.update(row for row, other in ((first, second), (second, first)) if "train" in splits[other])
    crossing = [rows for rows in related.groups() if len({split for row in rows for split in splits[row]}) > 1]

    counts = Counter(split for row in exposed for split in splits[row])
    totals = Counter(split for sample_splits in splits for split in sample_splits)
    message = [tr("Families that cross the splits: {count:,}.", count=len(crossing))]
    message += [
        tr(
            "{count:,} of {total:,} {split} images have a near-duplicate in train.",
            count=count,
            total=totals[split],
            split=split,
        )
        for split in ("val", "test")
        if (count := counts[split])
    ]
    if listed_twice := sum(len(sample_splits) > 1 for sample_splits in splits):
        message.append(tr("Images that are listed in more than one split: {count:,}.", count=listed_twice))
    groups = [[samples[row].id for row in rows] for rows in crossing]
    return Finding(
        "leaks",
        sentences(message),
        tr("Move each of these families to one split."),
        [sample_id for group in groups for sample_id in group],
        groups,
    )
