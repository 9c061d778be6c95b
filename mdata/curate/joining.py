"""Gives new images their families, and stores them."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from mdata.core.dataset import Dataset
from mdata.core.images import ImageError
from mdata.core.leaving_out import leave_out
from mdata.core.sample import Sample
from mdata.curate.closeness import needs_families
from mdata.curate.families import Families, find_families
from mdata.curate.folds import join_folds, require_folding
from mdata.curate.likeness import open_likeness
from mdata.history.repository import Repository
from mdata.history.snapshot import Snapshot


def with_families(repository: Repository, *, folds: bool = False) -> tuple[Dataset, Snapshot]:
    """The present, once new images have joined their families and folds. `folds` asks for folds or a split."""
    with repository.change("images get their families", by_command=False) as change:
        change.event += " and folds" if change.dataset.folding else ""
        if folds and not change.dataset.splitting:
            require_folding(change.dataset)
        change.dataset = join_folds(join_families(change.dataset, repository), repository.reporter)
    return change.dataset, change.snapshot


def find_families_anew(dataset: Dataset, repository: Repository) -> Dataset:
    originals = [sample for sample in (*dataset.samples, *_former_test_images(dataset)) if sample.is_original]
    cleared = _with_names(dataset, {sample.id: None for sample in originals if sample.family})
    return join_families(replace(cleared, neighbours=()), repository)


def join_families(dataset: Dataset, repository: Repository) -> Dataset:
    """Returns `dataset` itself if every image that needs a family has one.

    Excluded and absent images take part, since a model may have seen them, and they may come back.
    """
    if not needs_families(dataset):
        return dataset
    originals = (sample for sample in dataset.samples if sample.is_original)
    samples = [sample for sample in originals if sample.is_labelled or sample.family or sample.id in dataset.locked_ids]
    samples += _former_test_images(dataset)
    # One that was away when others came is compared like a new one. While it is still away, it keeps its family.
    samples = [replace(sample, family=None) if sample.id in dataset.uncompared else sample for sample in samples]
    total = len(samples)
    samples, families, unreadable = _compared(samples, repository)
    if errors := [error for sample, error in unreadable.items() if sample.is_usable]:
        leave_out(errors, total, repository.reporter)
    uncompared = {sample.id for sample in unreadable}
    names = _sparing_test_set(samples, families.names, dataset.locked_ids)
    changed = {sample.id: name for sample, name in zip(samples, names, strict=True) if sample.family != name}
    neighbours = tuple(sorted({*dataset.neighbours, *families.neighbours}))
    joined = _with_names(dataset, changed)
    if (neighbours, uncompared) == (dataset.neighbours, dataset.uncompared):
        return joined
    return replace(joined, neighbours=neighbours, uncompared=frozenset(uncompared))


def near_deleted(deleted: Sequence[Sample], present: Sequence[Sample], repository: Repository) -> set[str]:
    """The ids of those `present` images that are near-duplicates of images which the project no longer has."""
    if not deleted:
        return set()
    samples, families, _ = _compared([*present, *(replace(sample, family=None) for sample in deleted)], repository)
    deleted_ids = {sample.id for sample in deleted}
    names = dict(zip((sample.id for sample in samples), families.names, strict=True))
    barred = {name for id_, name in names.items() if id_ in deleted_ids}
    neighbours = {id_ for pair in families.neighbours if not deleted_ids.isdisjoint(pair) for id_ in pair}
    return {id_ for id_, name in names.items() if name in barred or id_ in neighbours} - deleted_ids


def _compared(samples: list[Sample], repository: Repository) -> tuple[list[Sample], Families, dict[Sample, ImageError]]:
    """The samples that have a file or a cached fingerprint, their families, and why the others have neither."""
    unreadable: dict[Sample, ImageError] = {}
    while True:
        with open_likeness(samples, repository.work / "cache", repository.reporter, with_absent=True) as likeness:
            if not (errors := likeness.unreadable):
                return samples, find_families(likeness), unreadable
        unreadable |= {samples[row]: error for row, error in errors.items()}
        samples = [sample for row, sample in enumerate(samples) if row not in errors]


def _former_test_images(dataset: Dataset) -> list[Sample]:
    """Their files are gone, so only their cached fingerprints can be compared."""
    former = dataset.splitting.former if dataset.splitting else ()
    return [Sample(Path(os.devnull, image.name), **image._asdict()) for image in former]


def _with_names(dataset: Dataset, families: Mapping[str, str | None]) -> Dataset:
    """`families` is by id, and may have former test images too."""
    named = dataset.updated(
        replace(dataset.by_id[id_], family=name) for id_, name in families.items() if id_ in dataset.by_id
    )
    if (splitting := dataset.splitting) and any(image.id in families for image in splitting.former):
        former = tuple(image._replace(family=families.get(image.id, image.family)) for image in splitting.former)
        return replace(named, splitting=replace(splitting, former=former))
    return named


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
