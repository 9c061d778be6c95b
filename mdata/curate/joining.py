"""Gives new images their families, and stores them."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from mdata.core.dataset import Dataset
from mdata.core.leaving_out import leave_out
from mdata.core.sample import Sample
from mdata.curate.families import find_families
from mdata.curate.folds import join_folds, require_folding
from mdata.curate.likeness import open_likeness
from mdata.history.repository import Repository
from mdata.history.snapshot import Snapshot


def with_families(repository: Repository, *, folds: bool = False) -> tuple[Dataset, Snapshot]:
    """The present, once new images have joined their families and folds. `folds` asks for folds or a split."""
    with repository.change("new images get their families and folds", by_command=False) as change:
        if folds and not change.dataset.splitting:
            require_folding(change.dataset)
        change.dataset = join_folds(join_families(change.dataset, repository), repository.reporter)
    return change.dataset, change.snapshot


def find_families_anew(dataset: Dataset, repository: Repository) -> Dataset:
    cleared = dataset.updated(
        replace(sample, family=None) for sample in dataset.samples if sample.family and sample.is_original
    )
    return join_families(replace(cleared, neighbours=()), repository)


def join_families(dataset: Dataset, repository: Repository) -> Dataset:
    """Returns `dataset` itself if every usable image has its family.

    Excluded images take part, since a model may have seen them, and they may be included again.
    """
    if all(sample.family for sample in dataset.labelled_originals):
        return dataset
    samples = [
        sample
        for sample in dataset.samples
        if sample.is_original and (sample.is_labelled or sample.family or sample.id in dataset.locked_ids)
    ]
    while True:
        with open_likeness(samples, repository.work / "cache", repository.reporter) as likeness:
            unreadable = likeness.unreadable
            if not unreadable:
                families = find_families(likeness)
                break
        # They get neither a family nor a fold until they can be read.
        if errors := [error for row, error in unreadable.items() if samples[row].is_usable]:
            leave_out(errors, len(samples), repository.reporter)
        samples = [sample for row, sample in enumerate(samples) if row not in unreadable]
    names = _sparing_test_set(samples, families.names, dataset.locked_ids)
    named = (replace(sample, family=name) for sample, name in zip(samples, names, strict=True) if sample.family != name)
    neighbours = tuple(sorted({*dataset.neighbours, *families.neighbours}))
    joined = dataset.updated(named)
    return joined if neighbours == dataset.neighbours else replace(joined, neighbours=neighbours)


def _sparing_test_set(samples: Sequence[Sample], names: list[str], locked_ids: Set[str]) -> list[str]:
    """A new image that resembles both a locked test image and a training image joins the test image alone.

    It then never trains or scores. To join the two families through it would void every earlier score.
    """
    locked_members = defaultdict(list)
    for sample, name in zip(samples, names, strict=True):
        if sample.id in locked_ids:
            locked_members[name].append(sample.family)
    test_family = {name: families[0] for name, families in locked_members.items() if all(families)}
    return [
        sample.family or test_family[name] or name if name in test_family else name
        for sample, name in zip(samples, names, strict=True)
    ]
