"""What has changed between two releases or states of the history."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from mdata.core.changes import LABEL_CHANGES, label_changes
from mdata.core.dataset import Dataset
from mdata.core.sample import EXCLUDED, SPLITS, Sample
from mdata.curate.keys import sort_key
from mdata.history.log import History
from mdata.history.releases import find_release
from mdata.history.repository import Repository
from mdata.history.snapshot import Snapshot, differing_ids
from mdata.history.transition import class_renames


@dataclass(frozen=True)
class ImageChange:
    image: str
    changes: list[str]  # in words


@dataclass(frozen=True)
class Diff:
    """The counts are of originals, since copies follow them."""

    first: str
    second: str
    classes: list[str]  # in words
    labels: dict[str, int]  # objects added, removed, redrawn and relabelled, on images that both have
    images: dict[str, int]  # by the kind of change: added, removed, replaced, labels, split, excluded, included, ...
    copies_added: int
    copies_removed: int
    changed: list[ImageChange]


def diff(repository: Repository, first: str | int, second: str | int | None) -> Diff:
    repository.read()  # which records edits in the App
    (first_name, before), (second_name, after) = _load(repository, first), _load(repository, second)
    renames = class_renames(before, after)
    tally, copies = _Tally(), Counter[bool]()
    pairs = [(before.by_id.get(id_), after.by_id.get(id_)) for id_ in differing_ids(before, after)]
    # Another picture under the same path is another image, with another id.
    removed = {old.path: old for old, new in pairs if old and not new and old.is_original}
    for old, new in pairs:
        if (sample := new or old) and sample.lineage:
            copies[new is not None] += old is None or new is None
        elif new:
            old = old or removed.pop(new.path, None)
            tally.add(old and old.renamed(renames), new)
    for old in removed.values():
        tally.add(old, None)
    return Diff(
        first=first_name,
        second=second_name,
        classes=list(_class_changes(before, after, renames)),
        labels={change: tally.labels[change] for change in LABEL_CHANGES},
        images=dict(tally.images),
        copies_added=copies[True],
        copies_removed=copies[False],
        changed=sorted(tally.changed, key=lambda change: sort_key(change.image)),
    )


def _load(repository: Repository, name: str | int | None) -> tuple[str, Dataset]:
    """A number is a state, any other name a release, and None the present."""
    root, history = repository.root, History(repository.root)
    if name is None:
        return "the present", Snapshot(root, history.states[-1].snapshot).load()
    if str(name).isdecimal():
        return f"state {name}", Snapshot(root, history.state(int(name)).snapshot).load()
    release = find_release(root, str(name))
    return f"release {release.name}", release.dataset(root)


@dataclass
class _Tally:
    labels: Counter[str] = field(default_factory=Counter)
    images: Counter[str] = field(default_factory=Counter)
    changed: list[ImageChange] = field(default_factory=list)

    def add(self, old: Sample | None, new: Sample | None) -> None:
        sample = new or old
        assert sample
        if old and new:
            changes = dict(self._differences(old, new))
        else:
            kind = "added" if new else "removed"
            changes = {kind: f"{kind} ({sample.split})" if sample.split else kind}
        self.images.update(changes.keys())
        if changes:
            self.changed.append(ImageChange(sample.name, list(changes.values())))

    def _differences(self, old: Sample, new: Sample) -> Iterator[tuple[str, str]]:
        """Each as its kind, and in words."""
        if old.id != new.id:
            yield "replaced", "another picture"
        if old.name != new.name:
            yield "renamed", f"was {old.name}"
        if counts := label_changes(old.objects, new.objects):
            self.labels += counts
            yield (
                "labels",
                "labels: " + ", ".join(f"{counts[change]} {change}" for change in LABEL_CHANGES if counts[change]),
            )
        elif old.is_labelled != new.is_labelled:
            yield "labels", "confirmed complete" if new.is_labelled else "now unlabelled"
        if set(old.splits) != set(new.splits):
            yield "split", " -> ".join("+".join(sample.splits) or "no split" for sample in (old, new))
        if old.is_excluded != new.is_excluded:
            kind = "excluded" if new.is_excluded else "included"
            yield kind, kind
        old_tags, new_tags = (set(sample.tags) - {*SPLITS, EXCLUDED} for sample in (old, new))
        if old_tags != new_tags:
            signed = [
                *(f"+{tag}" for tag in sorted(new_tags - old_tags)),
                *(f"-{tag}" for tag in sorted(old_tags - new_tags)),
            ]
            yield "tags", f"tags: {' '.join(signed)}"
        if old.fold != new.fold:
            yield (
                "fold",
                " -> ".join("no fold" if sample.fold is None else f"fold {sample.fold}" for sample in (old, new)),
            )


def _class_changes(before: Dataset, after: Dataset, renames: dict[str, str]) -> Iterator[str]:
    old_ids, new_ids = list(before.classes.values()), list(after.classes.values())
    became = after.class_changes_since(before.classes)
    yield from (f"{old} renamed to {new}" for old, new in renames.items())
    for name, class_id in before.classes.items():
        if class_id not in new_ids:
            yield f"{name} merged into {became[name]}" if became.get(name) else f"{name} dropped"
    yield from (f"{name} added" for name, class_id in after.classes.items() if class_id not in old_ids)
    for name, class_id in after.classes.items():
        if class_id in old_ids and (old := old_ids.index(class_id)) != (new := new_ids.index(class_id)):
            yield f"{name} has YOLO id {new}, and had {old}"
