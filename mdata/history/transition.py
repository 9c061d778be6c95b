"""Takes the store from one dataset to another, around whatever is edited there meanwhile."""

from collections.abc import Mapping, Sequence

from mdata.core.dataset import Dataset
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.core.table import Table
from mdata.history.encoding import are_equal
from mdata.history.index import Index
from mdata.history.rebasing import ConflictError, Rebase, rebased_or_edited
from mdata.history.snapshot import differing_ids
from mdata.store.dataset import NO_STAMP, StoredDataset
from mdata.store.writing import Pair, SampleWriter

_ATTEMPTS = 10


class Transition:
    """`index` begins as that of `before` and ends as that of `after`, whose `table` the caller has at hand."""

    def __init__(
        self, stored: StoredDataset, before: Dataset, after: Dataset, index: Index, reporter: Reporter, table: Table
    ) -> None:
        self.stored, self.before, self.after, self.index, self.reporter = stored, before, after, index, reporter
        self._writer = SampleWriter(stored, table)

    def write(self, ids: Sequence[str], rebase: Rebase) -> None:
        """For a store that was as `before` when it was last read. Only samples that have changed since are read."""
        pairs = {id_: pair for id_, pair in self._pairs(ids).items() if pair[0] is not pair[1]}
        missed = self._write(pairs, self.index.stamps_of(list(pairs)))
        self._read_and_write(self._pairs(missed), rebase)
        self._finish(check_types=False)

    def catch_up(self, rebase: Rebase) -> None:
        """Between two snapshots, for a store that may be anywhere between them. Doing it twice does no harm."""
        self._read_and_write(self._pairs(ids_to_write(self.before, self.after)), rebase)
        self._finish(check_types=True)

    def _pairs(self, ids: Sequence[str]) -> dict[str, Pair]:
        return {id_: (self.before.by_id.get(id_), self.after.by_id.get(id_)) for id_ in ids}

    def _write(self, pairs: Mapping[str, Pair], stamps: Mapping[str, int], retype: bool = False) -> list[str]:
        missed = self._writer.write(self.reporter.track(pairs.values(), "Storing"), stamps, retype=retype)
        written = {id_: self._writer.stamp for id_, (_, new) in pairs.items() if new}
        self.index = self.index.without(pairs.keys() - written.keys()).with_stamps(written, agree=True)
        return missed

    def _read_and_write(self, pairs: Mapping[str, Pair], rebase: Rebase, retype: bool = False) -> None:
        for _ in range(_ATTEMPTS):
            if not pairs:
                return
            reader, stamps = self.stored.fetch(list(pairs), self._known(pairs))
            results = {
                id_: rebase(old, new, reader.samples.get(id_))
                for id_, (old, new) in pairs.items()
                if id_ not in reader.unreadable
            }
            writes = {
                id_: (edited, result)
                for id_, result in results.items()
                if (edited := reader.samples.get(id_)) is not result or (retype and result)
            }
            self.index = self.index.with_stamps(dict.fromkeys(pairs, NO_STAMP), agree=False)
            missed = self._write(writes, stamps, retype)
            # The history lacks the edits that these have kept, so the next command must read them.
            edited_ids = (id_ for id_, (_, result) in writes.items() if not are_equal(result, pairs[id_][1]))
            self.index = self.index.with_stamps(dict.fromkeys(edited_ids, NO_STAMP), agree=False)
            pairs = {id_: pairs[id_] for id_ in missed}
        if busy := [sample for pair in pairs.values() for sample in pair if sample]:
            raise ConflictError(busy[0].name)

    def _known(self, pairs: Mapping[str, Pair]) -> Dataset:
        """So that reading these samples need not open their images."""
        known: list[Sample] = [sample for old, new in pairs.values() if (sample := old or new)]
        return self.before.updated(known)

    def _finish(self, *, check_types: bool) -> None:
        if check_types or self._writer.changes_types():
            samples = [self.after.by_id.get(id_) for id_ in self._writer.mistyped()]
            as_they_are = {sample.id: (sample, sample) for sample in samples if sample}
            self._read_and_write(as_they_are, rebased_or_edited, retype=True)
        self._writer.rename_classes(plain_renames(self.before, self.after))
        self._writer.declare(self.before, self.after)


def plain_renames(before: Dataset, after: Dataset) -> dict[str, str]:
    """Those whose two names mean no other class on either side. They need no sample to be written."""
    return {
        old: new
        for old, new in class_renames(before, after).items()
        if old not in after.classes and new not in before.classes
    }


def ids_to_write(before: Dataset, after: Dataset) -> list[str]:
    """Of the samples that must be written one by one to get from one snapshot to the other."""
    reused = class_renames(before, after).keys() - plain_renames(before, after).keys()
    showing = before.table.ids(before.table.with_classes([before.classes[name] for name in reused])) if reused else []
    return list(dict.fromkeys([*differing_ids(before, after), *showing]))


def class_renames(before: Dataset, after: Dataset) -> dict[str, str]:
    names = {class_id: name for name, class_id in after.classes.items()}
    return {old: new for old, class_id in before.classes.items() if (new := names.get(class_id, old)) != old}
