"""A snapshot's samples and ledger, as mappings that read their chunks when asked and write only those that change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

import bson
import msgspec

from mdata.core.ledger import Column, LedgerLine, StoredLines
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample
from mdata.core.table import Table
from mdata.history.chunks import Chunks
from mdata.history.encoding import (
    LedgerRow,
    decode_ledger,
    decode_sample,
    encode_ledger,
    encode_sample,
    split_documents,
)
from mdata.history.paths import Paths

SAMPLES_PER_CHUNK = 256
LINES_PER_CHUNK = 1024


class Block(NamedTuple):
    """The images whose numbers lie in one stretch of `SAMPLES_PER_CHUNK`, as the names of two chunks."""

    stretch: int
    samples: str
    table: str


class ChunkedSamples(Mapping[str, Sample]):
    def __init__(self, chunks: Chunks, blocks: Sequence[Block], paths: Paths, classes: Mapping[str, int]) -> None:
        self.chunks, self.paths, self.classes = chunks, paths, classes
        self.blocks = {block.stretch: block for block in blocks}
        self._class_names = {class_id: name for name, class_id in classes.items()}
        self._decoded: dict[str, Sample] = {}
        self._table_bytes: dict[str, list[bytes]] = {}  # by the chunk's name
        self._undecoded: dict[
            int, dict[str, bytes]
        ] = {}  # by stretch and id; what is left of the chunks that were read
        self._decoding = Lock()

    @cached_property
    def table(self) -> Table:
        return Table.from_bytes([self._table_of(stretch) for stretch in self.blocks])

    @cached_property
    def _stretch_of(self) -> dict[str, int]:
        return dict(zip(self.table.ids(), (self.table["number"] // SAMPLES_PER_CHUNK).tolist(), strict=True))

    def __getitem__(self, id_: str) -> Sample:
        return self._decoded.get(id_) or self._decode(id_)

    def __contains__(self, id_: object) -> bool:
        return id_ in self._stretch_of

    def __iter__(self) -> Iterator[str]:
        return iter(self._stretch_of)

    def __len__(self) -> int:
        return len(self.table)

    def changed(self, changes: Mapping[str, Sample | None], paths: Paths, classes: Mapping[str, int]) -> ChunkedSamples:
        """Stores the blocks that `changes` touch. The other samples in them are copied without being decoded."""
        by_stretch: dict[int, dict[str, Sample | None]] = defaultdict(dict)
        for id_, sample in changes.items():
            if id_ in self._stretch_of:
                by_stretch[self._stretch_of[id_]][id_] = None
            if sample:
                by_stretch[sample.number // SAMPLES_PER_CHUNK][id_] = sample
        encoded = (self._encoded(stretch, by_stretch[stretch], paths, classes) for stretch in sorted(by_stretch))
        blocks = [block for block in self.blocks.values() if block.stretch not in by_stretch]
        blocks += filter(None, map_threads(self._stored, encoded))
        after = ChunkedSamples(self.chunks, sorted(blocks), paths, classes)
        after._table_bytes = self._table_bytes
        if self.classes.items() <= classes.items():  # else those that are decoded have old names
            decoded = {**self._decoded, **changes}
            after._decoded = {id_: sample for id_, sample in decoded.items() if sample}
        return after

    def ids_unlike(self, other: ChunkedSamples) -> list[str]:
        """Of the samples that the two store differently."""
        ids: list[str] = []
        for stretch in sorted(self.blocks.keys() | other.blocks.keys()):
            if self.blocks.get(stretch) != other.blocks.get(stretch):
                first, second = self._documents(stretch), other._documents(stretch)
                ids += (id_ for id_ in first | second if first.get(id_) != second.get(id_))
        return ids

    def _decode(self, id_: str) -> Sample:
        """Its bytes are then let go, as they are a quarter of the memory of a loaded project."""
        with self._decoding:
            if id_ not in self._decoded:
                if (stretch := self._stretch_of[id_]) not in self._undecoded:
                    self._undecoded[stretch] = self._documents(stretch)
                document = bson.decode(self._undecoded[stretch].pop(id_))
                self._decoded[id_] = decode_sample(document, self.paths, self._class_names)
            return self._decoded[id_]

    def _encoded(
        self, stretch: int, changes: Mapping[str, Sample | None], paths: Paths, classes: Mapping[str, int]
    ) -> tuple[int, bytes, bytes]:
        table = Table.from_bytes([self._table_of(stretch)] if stretch in self.blocks else []).changed(changes, classes)
        ids = table.ids()
        unchanged = {} if changes.keys() >= set(ids) else self._documents(stretch)
        documents = (
            encode_sample(sample, paths, classes) if (sample := changes.get(id_)) else unchanged[id_] for id_ in ids
        )
        return stretch, b"".join(documents), msgspec.msgpack.encode(table.to_bytes())

    def _stored(self, encoded: tuple[int, bytes, bytes]) -> Block | None:
        stretch, samples, table = encoded
        if not samples:
            return None
        _, old_samples, old_table = self.blocks.get(stretch) or (stretch, None, None)
        return Block(stretch, self.chunks.put(samples, like=old_samples), self.chunks.put(table, like=old_table))

    def _table_of(self, stretch: int) -> list[bytes]:
        name = self.blocks[stretch].table
        if name not in self._table_bytes:
            self._table_bytes[name] = msgspec.msgpack.decode(self.chunks.get(name))
        return self._table_bytes[name]

    def _documents(self, stretch: int) -> dict[str, bytes]:
        if stretch not in self.blocks:
            return {}
        ids = Table.from_bytes([self._table_of(stretch)]).ids()
        return dict(zip(ids, split_documents(self.chunks.get(self.blocks[stretch].samples)), strict=True))


class ChunkedLedger(StoredLines):
    """A line stays in the chunk where it began, and new lines go to the last."""

    def __init__(self, names: Sequence[str], read: Callable[[str], bytes], paths: Paths) -> None:
        self.names, self._read, self.paths = names, read, paths

    @cached_property
    def _parts(self) -> list[dict[str, LedgerRow]]:
        absolute = self.paths.absolute
        return [{absolute(row.key): row for row in decode_ledger(self._read(name))} for name in self.names]

    @cached_property
    def _rows(self) -> dict[str, LedgerRow]:
        rows: dict[str, LedgerRow] = {}
        for part in self._parts:
            rows |= part
        return rows

    def column(self, name: Column) -> list[str]:
        return list(map(attrgetter(name), self._rows.values()))

    def __getitem__(self, key: str) -> LedgerLine:
        return self._rows[key].line(self.paths)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def changed(self, changes: Mapping[str, LedgerLine | None], chunks: Chunks, paths: Paths) -> ChunkedLedger:
        if not changes:
            return self
        parts: list[tuple[str | None, list[str]]] = list(zip(self.names, map(list, self._parts), strict=True))
        for key in (key for key in changes if key not in self._rows):
            if not parts or len(parts[-1][1]) >= LINES_PER_CHUNK:
                parts.append((None, []))
            parts[-1][1].append(key)
        names = []
        for name, keys in parts:
            if name and changes.keys().isdisjoint(keys):
                names.append(name)
            elif lines := [(key, line) for key in keys if (line := changes[key] if key in changes else self[key])]:
                names.append(chunks.put(encode_ledger(lines, paths), like=name))
        return ChunkedLedger(names, chunks.get, paths)
