"""Finds what has been changed in the App or through FiftyOne since a snapshot."""

from dataclasses import dataclass, replace

from mdata.core.changes import Changes
from mdata.core.dataset import Dataset
from mdata.core.sample import Sample
from mdata.core.words import many
from mdata.history.encoding import are_equal
from mdata.history.index import Index
from mdata.store import schema
from mdata.store.dataset import StoredDataset


@dataclass(frozen=True)
class Edits:
    recorded: Dataset
    dataset: Dataset  # as the store has it, less the samples that are left out
    index: Index  # to match
    unreadable: dict[str, str]  # by id: the image's name and the cause. They are left out, with their copies
    left_out: set[str]
    were_read: bool  # whether any sample had to be read

    def __bool__(self) -> bool:
        return self.dataset is not self.recorded

    def __str__(self) -> str:
        recorded, changes = self.recorded.by_id, self.dataset.by_id.changes
        edited = Changes.of((recorded.get(id_), sample) for id_, sample in changes.items() if id_ not in self.left_out)
        phrases = [str(edited)]
        if damaged := sum(id_ in recorded for id_ in self.unreadable):
            phrases.append(f"{many(damaged, 'image')} made unreadable")
        return "; ".join(filter(None, phrases))


def find_edits(stored: StoredDataset, recorded: Dataset, index: Index) -> Edits:
    """`index` is that of `recorded`."""
    index, ids = index.scanned(stored)
    stored.mend_count(len(index.rows))
    reader, _ = stored.fetch(ids, recorded)
    changes: dict[str, Sample | None] = {
        id_: sample for id_ in ids if not are_equal(sample := reader.samples.get(id_), recorded.by_id.get(id_))
    }
    left_out = set(reader.unreadable)
    if left_out:
        left_out.update(recorded.table.ids(recorded.table.copies_of(reader.unreadable)))
        sources = {sample.id: sample.lineage.source_ids for sample in reader.samples.values() if sample.lineage}
        left_out.update(id_ for id_, source_ids in sources.items() if reader.unreadable.keys() & source_ids)
        changes = {id_: sample for id_, sample in changes.items() if id_ not in left_out}
        changes |= {id_: None for id_ in left_out if id_ in recorded.by_id}
        index = index.with_stamps(index.stamps_of(list(left_out)), agree=False)  # so each command tries them again
    dataset = recorded.changed(changes)
    if (field_schema := schema.users_fields(stored.record()["sample_fields"])) != recorded.field_schema:
        dataset = replace(dataset, field_schema=field_schema)
    return Edits(recorded, dataset, index, reader.unreadable, left_out, were_read=bool(ids))
