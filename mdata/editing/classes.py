"""Renaming, merging and dropping classes. Each is remembered, and applied to later imports."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from mdata.core.counts import Counts, totals
from mdata.core.dataset import ClassChanges, Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.objects import IGNORE_LABEL
from mdata.history.repository import Repository


def rename_class(repository: Repository, old: str, new: str) -> Counts:
    return _commit(repository, f"classes rename {old} {new}", _merging([old], new), must_be_new=new.strip())


def merge_classes(repository: Repository, names: Sequence[str], into: str) -> Counts:
    return _commit(repository, f"classes merge {' '.join(names)} --into {into}", _merging(names, into))


def drop_classes(repository: Repository, names: Sequence[str]) -> Counts:
    return _commit(repository, f"classes drop {' '.join(names)}", dict.fromkeys(names))


def reorder_classes(repository: Repository, names: Sequence[str]) -> Counts:
    """A class's place is its id in a YOLO export. Those that are not named follow, in their present order."""
    if not names or len(set(names)) < len(names):
        raise UsageError("Name the classes in the order that they should have, each once.")
    with repository.change(f"classes reorder {' '.join(names)}") as change:
        classes = change.dataset.classes
        require_classes(names, classes)
        change.dataset = replace(change.dataset, classes={name: classes[name] for name in [*names, *classes]})
    return Counts(**totals(change.dataset))


def require_classes(wanted: Iterable[str], known: Collection[str], cure: str = "") -> None:
    if missing := [name for name in wanted if name not in known]:
        others = f"The classes are: {', '.join(known)}." if known else "There are no classes yet."
        raise MdataError(f"There is no class {missing[0]!r}. {others} {cure}".rstrip())


def change_classes(dataset: Dataset, changes: ClassChanges) -> Dataset:
    """A class that gets a new name keeps its id, and its samples are not visited."""
    require_classes(changes, dataset.classes)
    changes = {old: new for old, new in changes.items() if old != new}
    classes: dict[str, int] = {}
    for name, class_id in dataset.classes.items():
        new = changes.get(name, name)
        if new is not None and (name not in changes or new not in dataset.classes):
            classes.setdefault(new, class_id)
    ended = {
        dataset.classes[old]: classes[new] if new else None
        for old, new in changes.items()
        if dataset.classes[old] not in classes.values()
    }
    table = dataset.table
    touched = table.with_classes(ended) | (table["drafts"] > 0)  # drafts go by name, as they may be of no class yet
    pairs = ((sample, sample.renamed(changes)) for sample in map(dataset.by_id.__getitem__, table.ids(touched)))
    changed = {old.id: new for old, new in pairs if new is not old}
    # Labels that were in step with their file still are.
    digests = dict(zip(table.ids(touched), table.texts("labels_digest", touched), strict=True))
    lines = {
        key: line._replace(stored_digest=changed[line.sample_id].labels_digest(classes))
        for key, line in (dataset.ledger.where("sample_id", changed.__contains__).items() if ended else ())
        if line.stored_digest == digests[line.sample_id]
    }
    remembered = {**changes, **{old: new and changes.get(new, new) for old, new in dataset.class_changes.items()}}
    return replace(
        dataset.changed(changed),
        classes=classes,
        class_changes={old: new for old, new in remembered.items() if old != new},
        former_classes={**dataset.former_classes, **ended},
        ledger=dataset.ledger.changed(lines),
    )


def _merging(names: Sequence[str], into: str) -> ClassChanges:
    if not into.strip() or into == IGNORE_LABEL:
        raise UsageError(f"{into!r} cannot be the name of a class.")
    return dict.fromkeys(names, into.strip())


def _commit(repository: Repository, event: str, changes: ClassChanges, must_be_new: str = "") -> Counts:
    with repository.change(event) as change:
        if must_be_new in change.dataset.classes:
            raise MdataError(f"There is already a class {must_be_new!r}. To join the two, use `mdata classes merge`.")
        change.dataset = change_classes(change.dataset, changes)
        change.rebase = lambda old, new, edited: edited and edited.renamed(changes)
    return Counts(**totals(change.dataset))
