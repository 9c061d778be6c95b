"""A whole project's data at one moment."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mdata.core.folding import Folding
from mdata.core.sample import Sample


class LedgerLine(NamedTuple):
    """What an image's labels were when they were last taken from a file."""

    sample_id: str
    label_file: str  # "" if there was none
    encoding: str
    file_digest: str  # of the labels as the file had them
    stored_digest: str  # of the labels as they were stored, after class renames


@dataclass(frozen=True, eq=False)
class Dataset:
    """Everything that cannot be recomputed. A command turns one Dataset into the next."""

    samples: tuple[Sample, ...] = ()
    classes: Mapping[str, int] = field(default_factory=dict)  # in order; name -> its lasting id, from 1
    class_changes: Mapping[str, str | None] = field(default_factory=dict)  # imported name -> name; None drops
    folding: Folding | None = None
    # Ids of look-alikes in different families, where a chain of them had to be cut. While one of a pair is scored,
    # the other is kept from training.
    neighbours: tuple[tuple[str, str], ...] = ()
    ledger: Mapping[str, LedgerLine] = field(default_factory=dict)  # by the path where the image was found
    sources: tuple[Path, ...] = ()  # the folders and files that were imported
    last_image_number: int = 0
    last_class_number: int = 0
    field_schema: tuple[Mapping[str, Any], ...] = ()  # the store's declarations of users' own fields

    @cached_property
    def by_id(self) -> Mapping[str, Sample]:
        return {sample.id: sample for sample in self.samples}

    @cached_property
    def labelled_originals(self) -> tuple[Sample, ...]:
        """The images that can be scored: no copies, none unlabelled."""
        return tuple(sample for sample in self.samples if sample.is_original and sample.is_labelled)

    def source_of(self, sample: Sample) -> Sample:
        """The original that `sample` is a copy of, or `sample` itself."""
        return self.by_id[sample.lineage.source_id] if sample.lineage else sample

    def updated(self, samples: Iterable[Sample]) -> "Dataset":
        """With `samples` in the place of those that have their ids, and the others of them at the end."""
        return replace(self, samples=tuple({**self.by_id, **{s.id: s for s in samples}}.values()))


@dataclass(frozen=True)
class Split:
    """What one model trains on and what it is scored on, as sample ids."""

    name: str  # "fold-3", "holdout" or "final"
    train_ids: tuple[str, ...]  # labelled originals and their copies
    test_ids: tuple[str, ...]  # labelled originals only
    left_out: int = 0  # originals kept from training because they are family or neighbours of a test image
    allows_leaks: bool = False
