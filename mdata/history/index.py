"""The stamp that each sample had in the store when it last agreed with the history.

Only samples with another stamp need to be read. Stamps are compared for equality, as each client has its own clock.
The index is a cache: without it, every sample is read and compared.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mdata.core.files import WORK_FOLDER, remove, write_atomically
from mdata.core.objects import Flags, Indices
from mdata.store.dataset import NO_STAMP, StoredDataset, hex_ids

_ROW = np.dtype([("id", "S12"), ("stamp", "<i8"), ("agrees", "?")])
# FiftyOne gives all the writes of one call the same stamp, so a sample with a recent one may change again under it.
RECENT_MS = 30_000


@dataclass(frozen=True, eq=False)
class Index:
    rows: NDArray[np.void]  # in the order of their ids

    @classmethod
    def load(cls, root: Path, stored: StoredDataset, snapshot_id: str | None) -> Index | None:
        data, heading = _file(root).read_bytes() if _file(root).exists() else b"", _heading(stored, snapshot_id)
        if not data.startswith(heading) or (len(data) - len(heading)) % _ROW.itemsize:
            return None
        return cls(np.frombuffer(data, _ROW, offset=len(heading)))

    @classmethod
    def unknown(cls, ids: Sequence[str]) -> Index:
        return cls(np.empty(0, _ROW)).with_stamps(dict.fromkeys(ids, NO_STAMP), agree=False)

    def save(self, root: Path, stored: StoredDataset, snapshot_id: str | None) -> None:
        write_atomically(_file(root), _heading(stored, snapshot_id) + self.rows.tobytes())

    def scanned(self, stored: StoredDataset) -> tuple[Index, list[str]]:
        """The index as it will be once the returned ids have been read: those that are changed, new or gone."""
        ids, stamps = stored.stamps()
        positions, is_known = self._find(ids)
        known = self.rows[positions[is_known]]
        unchanged = is_known.copy()
        unchanged[is_known] = known["agrees"] & (known["stamp"] == stamps[is_known])
        is_gone = np.ones(len(self.rows), bool)
        is_gone[positions[is_known]] = False
        rows = np.empty(len(ids), _ROW)
        rows["id"], rows["stamp"] = ids, stamps
        rows["agrees"] = unchanged | ((stamps != NO_STAMP) & (np.abs(time.time_ns() // 10**6 - stamps) > RECENT_MS))
        return Index(rows), hex_ids(ids[~unchanged]) + hex_ids(self.rows["id"][is_gone])

    def stamps_of(self, ids: Sequence[str]) -> dict[str, int]:
        positions, is_known = self._find(_binary(ids))
        known = self.rows[positions[is_known]]
        return dict(zip(hex_ids(known["id"]), known["stamp"].tolist(), strict=True))

    def with_stamps(self, stamps: Mapping[str, int], *, agree: bool) -> Index:
        if not stamps:
            return self
        new = np.empty(len(stamps), _ROW)
        new["id"], new["stamp"], new["agrees"] = _binary(stamps), list(stamps.values()), agree
        new = new[np.argsort(new["id"])]
        others = self.without(stamps).rows
        return Index(np.insert(others, np.searchsorted(others["id"], new["id"]), new))

    def without(self, ids: Iterable[str]) -> Index:
        positions, is_known = self._find(_binary(ids))
        return Index(np.delete(self.rows, positions[is_known])) if is_known.any() else self

    def _find(self, ids: NDArray[np.bytes_]) -> tuple[Indices, Flags]:
        positions = np.searchsorted(self.rows["id"], ids)
        is_known = positions < len(self.rows)
        is_known[is_known] = self.rows["id"][positions[is_known]] == ids[is_known]
        return positions, is_known


def forget_index(root: Path) -> None:
    remove(_file(root))


def _binary(ids: Iterable[str]) -> NDArray[np.bytes_]:
    return np.frombuffer(bytes.fromhex("".join(ids)), "S12")


def _heading(stored: StoredDataset, snapshot_id: str | None) -> bytes:
    return f"{stored.id} {snapshot_id}\n".encode()


def _file(root: Path) -> Path:
    return root / WORK_FOLDER / "cache" / "stamps"
