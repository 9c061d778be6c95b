"""A whole project's data at one moment."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mdata.core.collector import collector_paused
from mdata.core.folding import Folding
from mdata.core.ledger import Ledger
from mdata.core.objects import IGNORE_LABEL
from mdata.core.overlay import Overlay
from mdata.core.sample import Sample
from mdata.core.splitting import Splitting
from mdata.core.table import NO_IMAGES, Table

ClassChanges = Mapping[str, str | None]  # a name -> its new name, or None to drop it


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything that cannot be recomputed. A command turns one Dataset into the next.

    Samples load when they are asked for: one by `by_id`, all by `samples`. `table` describes all without loading any.
    """

    by_id: Overlay[Sample] = field(default_factory=Overlay)
    classes: Mapping[str, int] = field(default_factory=dict)  # in order; name -> its lasting id, from 1
    class_changes: ClassChanges = field(default_factory=dict)  # for the names in imported files
    former_classes: Mapping[int, int | None] = field(default_factory=dict)  # id -> what it was merged into, if any
    folding: Folding | None = None
    splitting: Splitting | None = None
    # Ids of look-alikes in different families, where a chain of them had to be cut. While one of a pair is scored,
    # the other is kept from training.
    neighbours: tuple[tuple[str, str], ...] = ()
    uncompared: frozenset[str] = frozenset()  # ids of images that could not be read when new ones got their families
    ledger: Ledger = field(default_factory=Ledger)
    sources: tuple[Path, ...] = ()  # the folders and files that were imported
    repairs: Mapping[Path, Mapping[str, int]] = field(default_factory=dict)  # by source: how often import made each
    last_image_number: int = 0
    last_class_number: int = 0
    field_schema: tuple[Mapping[str, Any], ...] = ()  # the store's declarations of users' own fields
    base_table: Callable[[], Table] = lambda: NO_IMAGES  # that of `by_id.base`

    @cached_property
    def samples(self) -> tuple[Sample, ...]:
        with collector_paused():
            return tuple(self.by_id.values())

    @cached_property
    def table(self) -> Table:
        changes = self.by_id.changes
        return self.base_table().changed(changes, self.classes) if changes else self.base_table()

    @cached_property
    def labelled_originals(self) -> tuple[Sample, ...]:
        """The images that can be scored: no copies, none unlabelled, none excluded."""
        return tuple(sample for sample in self.samples if sample.is_original and sample.is_usable)

    @property
    def locked_ids(self) -> frozenset[str]:
        """The test set, once `mdata split` has made or adopted one."""
        return self.splitting.test_ids if self.splitting else frozenset()

    def source_of(self, sample: Sample) -> Sample:
        """The original that `sample` is a copy of, or `sample` itself."""
        return self.by_id[sample.lineage.source_id] if sample.lineage else sample

    def sources_of(self, sample: Sample) -> tuple[Sample, ...]:
        """Every original that `sample` shows pixels of: `source_of`, and then the donor of a pasted object."""
        return tuple(self.by_id[id_] for id_ in sample.lineage.source_ids) if sample.lineage else (sample,)

    def originals_of(self, samples: Iterable[Sample]) -> list[Sample]:
        """The `sources_of` them all, each once."""
        return list(dict.fromkeys(source for sample in samples for source in self.sources_of(sample)))

    def updated(self, samples: Iterable[Sample]) -> Dataset:
        """With `samples` in the place of those that have their ids, and the others of them at the end."""
        return self.changed({sample.id: sample for sample in samples})

    def without(self, ids: Iterable[str]) -> Dataset:
        return self.changed(dict.fromkeys(ids))

    def changed(self, changes: Mapping[str, Sample | None]) -> Dataset:
        return replace(self, by_id=self.by_id.changed(changes)) if changes else self

    def with_classes(self, names: Iterable[str]) -> Dataset:
        """With an id for each of `names` that has none."""
        new = [name for name in dict.fromkeys(names) if name not in self.classes and name != IGNORE_LABEL]
        if not new:
            return self
        ids = {name: number for number, name in enumerate(new, self.last_class_number + 1)}
        return replace(self, classes={**self.classes, **ids}, last_class_number=self.last_class_number + len(new))

    def class_changes_since(self, earlier: Mapping[str, int]) -> dict[str, str | None]:
        """What has become of the `earlier` classes of a run or a working copy. Names are reused, so ids tell."""
        names = {class_id: name for name, class_id in self.classes.items()}

        def present_name(name: str, class_id: int | None) -> str | None:
            while class_id is not None and class_id in self.former_classes:
                class_id = self.former_classes[class_id]
            if class_id is None:
                return None
            return names.get(class_id) or self.class_changes.get(name, name)  # an id is unknown after a restore

        present = {name: present_name(name, class_id) for name, class_id in earlier.items()}
        return {old: new for old, new in present.items() if old != new}


@dataclass(frozen=True)
class Split:
    """What one model trains on and what it is scored on, as sample ids."""

    name: str  # "fold-3", "holdout" or "final"
    train_ids: tuple[str, ...]  # labelled originals and their copies
    test_ids: tuple[str, ...]  # labelled originals only
    left_out: int = 0  # originals kept from training because they are family or neighbours of a test image
    allows_leaks: bool = False
