"""Renaming, merging and dropping classes. Each is remembered, and applied to later imports."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdata.core.counts import Counts, totals
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.objects import IGNORE_LABEL, Objects
from mdata.core.sample import Sample
from mdata.history.repository import Repository

ClassChanges = Mapping[str, str | None]  # a name -> its new name, or None to drop it


def require_classes(wanted: Iterable[str], known: Collection[str], cure: str = "") -> None:
    if missing := [name for name in wanted if name not in known]:
        raise MdataError(f"There is no class {missing[0]!r}. The classes are: {', '.join(known)}. {cure}".rstrip())


def refuse_taken(dataset: Dataset, new: str) -> None:
    if new.strip() in dataset.classes:
        raise MdataError(f"There is already a class {new!r}. To join the two, use `mdata classes merge`.")


def merging(names: Sequence[str], into: str) -> ClassChanges:
    if not into.strip() or into == IGNORE_LABEL:
        raise UsageError(f"{into!r} cannot be the name of a class.")
    return dict.fromkeys(names, into.strip())


def change_classes(dataset: Dataset, changes: ClassChanges) -> Dataset:
    require_classes(changes, dataset.classes)
    changes = {old: new for old, new in changes.items() if old != new}
    classes: dict[str, int] = {}
    for name, number in dataset.classes.items():
        new = changes.get(name, name)
        if new is not None and (name not in changes or new not in dataset.classes):
            classes.setdefault(new, number)
    remembered = {**changes, **{old: new and changes.get(new, new) for old, new in dataset.class_changes.items()}}
    changed = {s.id: new_sample for s in dataset.samples if (new_sample := apply_changes(s, changes)) is not s}
    # Labels that were in step with their file or their source still are, though their digests have changed.
    digests = {(id_, dataset.by_id[id_].labels_digest()): sample.labels_digest() for id_, sample in changed.items()}
    ledger = {
        key: line._replace(stored_digest=digests.get((line.sample_id, line.stored_digest), line.stored_digest))
        for key, line in dataset.ledger.items()
    }
    samples = []
    for sample in dataset.updated(changed.values()).samples:
        if (lineage := sample.lineage) and (digest := digests.get((lineage.source_id, lineage.source_digest))):
            sample = replace(sample, lineage=replace(lineage, source_digest=digest))
        samples.append(sample)
    class_changes = {old: new for old, new in remembered.items() if old != new}
    return replace(dataset, samples=tuple(samples), classes=classes, class_changes=class_changes, ledger=ledger)


def apply_changes(sample: Sample, changes: ClassChanges) -> Sample:
    objects = sample.objects and renamed(sample.objects, changes)
    drafts = sample.drafts and renamed(sample.drafts, changes)
    return (
        sample
        if objects is sample.objects and drafts is sample.drafts
        else replace(sample, objects=objects, drafts=drafts)
    )


def renamed(objects: Objects, changes: ClassChanges) -> Objects:
    if changes.keys().isdisjoint(objects.labels):
        return objects
    labels = [changes.get(label, label) for label in objects.labels]
    kept = np.array([label is not None for label in labels])
    return replace(objects, labels=tuple(label or "" for label in labels))[kept]


def rename_class(repository: Repository, old: str, new: str) -> Counts:
    return _commit(repository, f"classes rename {old} {new}", merging([old], new), must_be_new=new)


def merge_classes(repository: Repository, names: Sequence[str], into: str) -> Counts:
    return _commit(repository, f"classes merge {' '.join(names)} --into {into}", merging(names, into))


def drop_classes(repository: Repository, names: Sequence[str]) -> Counts:
    return _commit(repository, f"classes drop {' '.join(names)}", dict.fromkeys(names))


def _commit(repository: Repository, event: str, changes: ClassChanges, must_be_new: str = "") -> Counts:
    with repository.change(event) as change:
        refuse_taken(change.dataset, must_be_new)
        change.dataset = change_classes(change.dataset, changes)
    return Counts(**totals(change.dataset))
