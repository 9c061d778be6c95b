"""Snapshots: all of a project that cannot be recomputed, at one moment.

A snapshot is a manifest: the project's state, and the names of the chunks of its samples and ledger. It is a chunk
itself, and its id is its hash. Where the project then lay is kept outside that hash.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import bson

from mdata.core.dataset import Dataset
from mdata.core.files import write_atomically
from mdata.core.ledger import Ledger
from mdata.core.overlay import Overlay
from mdata.core.sample import Sample
from mdata.history.chunked import Block, ChunkedLedger, ChunkedSamples
from mdata.history.chunks import HISTORY, Chunks
from mdata.history.encoding import are_equal, decode_state, encode_state
from mdata.history.format1 import format1_file, read_format1
from mdata.history.paths import Paths


@dataclass(frozen=True)
class Snapshot:
    root: Path  # the project's folder
    id: str
    folder: str = HISTORY  # of its chunks, below the work folder

    def load(self, *, seen_from: Path | None = None) -> Dataset:
        """With paths for a project at `seen_from`, if that is given. Only the manifest is read at once."""
        chunks = self._chunks()
        paths = Paths(seen_from or self.root, Path(chunks.header(self.id)["root"]))
        manifest = bson.decode(chunks.get(self.id))
        state = decode_state(manifest, paths)
        samples = ChunkedSamples(chunks, list(map(Block._make, manifest["blocks"])), paths, state.classes)
        return _assembled(state, samples, ChunkedLedger(manifest["ledger"], chunks.get, paths))

    def followed_by(self, dataset: Dataset, *, made_at: Path | None = None) -> tuple[Snapshot, Dataset]:
        """Store `dataset`, which was made from this one. Returns its snapshot, and itself as that would load it.

        `made_at` is where the project lay when the dataset's paths were right, if it has moved since.
        """
        chunks, made_at = Chunks(self.root), made_at or self.root
        name, saved = _save(chunks, dataset, Paths(made_at, made_at), like=self.id or None)
        if self.id and name != self.id and chunks.get(name) == chunks.get(self.id):  # ids of format 1 are other hashes
            name = self.id
        return Snapshot(self.root, name), saved

    def chunks_besides_samples(self) -> list[str]:
        return [self.id, *bson.decode(self._chunks().get(self.id))["ledger"]]

    def copy_to(self, folder: Path) -> None:
        """Every chunk that is needed to load it."""
        chunks = self._chunks()
        blocks = map(Block._make, bson.decode(chunks.get(self.id))["blocks"])
        names = {*self.chunks_besides_samples(), *(name for block in blocks for name in (block.samples, block.table))}
        names |= {chunks.header(name).get("base", name) for name in names}
        for file in map(chunks.file, names):
            write_atomically(folder / file.name, file.read_bytes(), durable=True)

    def _chunks(self) -> Chunks:
        """With this snapshot among them, converted if it is of format 1."""
        chunks = Chunks(self.root, self.folder)
        if not chunks.file(self.id).exists() and (file := format1_file(chunks.folder, self.id)).exists():
            dataset, made_at = read_format1(file, self.root)
            _save(chunks, dataset, Paths(made_at, made_at), like=None, name=self.id)
        return chunks


def without_samples(snapshot_id: str, read: Callable[[str], bytes], root: Path) -> Dataset:
    """A snapshot's state and ledger, from `chunks_besides_samples` that were kept elsewhere."""
    manifest, paths = bson.decode(read(snapshot_id)), Paths(root, root)
    ledger = dict(ChunkedLedger(manifest["ledger"], read, paths))
    return replace(decode_state(manifest, paths), ledger=Ledger(changes=ledger))


def differing_ids(first: Dataset, second: Dataset) -> list[str]:
    """Of the samples that differ between two snapshots as they were loaded, in more than the names of classes."""
    before, after = first.by_id.base, second.by_id.base
    if isinstance(before, ChunkedSamples) and isinstance(after, ChunkedSamples) and before.paths.is_like(after.paths):
        return before.ids_unlike(after)
    return [id_ for id_ in dict.fromkeys([*before, *after]) if not are_equal(before.get(id_), after.get(id_))]


def has_same_ledger(first: Dataset, second: Dataset) -> bool:
    """Of two snapshots as they were loaded. It reads neither ledger, and so may say no to equal ones."""
    before, after = first.ledger.base, second.ledger.base
    if isinstance(before, ChunkedLedger) and isinstance(after, ChunkedLedger):
        return before.names == after.names and before.paths.is_like(after.paths)
    return False


def _save(
    chunks: Chunks, dataset: Dataset, paths: Paths, like: str | None, name: str | None = None
) -> tuple[str, Dataset]:
    samples, ledger = dataset.by_id.base, dataset.ledger.base
    sample_changes, ledger_changes = dataset.by_id.changes, dataset.ledger.changes
    if not (
        isinstance(samples, ChunkedSamples) and samples.paths.is_like(paths)
    ):  # the first, or the first since a move
        samples, sample_changes = ChunkedSamples(chunks, [], paths, dataset.classes), _every_sample(dataset)
    if not (isinstance(ledger, ChunkedLedger) and ledger.paths.is_like(paths)):
        ledger, ledger_changes = ChunkedLedger([], chunks.get, paths), dict(dataset.ledger)
    samples = samples.changed(sample_changes, paths, dataset.classes)
    ledger = ledger.changed(ledger_changes, chunks, paths)
    manifest = encode_state(dataset, paths) | {"blocks": list(samples.blocks.values()), "ledger": ledger.names}
    name = chunks.put(bson.encode(manifest), like, name=name, root=str(paths.root))
    return name, _assembled(dataset, samples, ledger)


def _assembled(state: Dataset, samples: ChunkedSamples, ledger: ChunkedLedger) -> Dataset:
    return replace(state, by_id=Overlay(samples), ledger=Ledger(ledger), base_table=lambda: samples.table)


def _every_sample(dataset: Dataset) -> dict[str, Sample | None]:
    """Those that have not changed are loaded under the classes' former names."""
    base = dataset.by_id.base
    renames = dataset.class_changes_since(base.classes) if isinstance(base, ChunkedSamples) else {}
    return {id_: sample.renamed(renames) for id_, sample in base.items()} | {**dataset.by_id.changes}
