"""Marks of the images that a model or a search has seen, so that it is never scored on them or their family.

A mark is made from the image's file, so it holds in another project too.
"""

import os
from collections.abc import Iterable, Set
from functools import lru_cache
from pathlib import Path

from mdata.core.dataset import Dataset, Split
from mdata.core.files import file_key
from mdata.core.ids import stable_id

_PIECE_BYTES = 1 << 14


def marks(dataset: Dataset, ids: Iterable[str]) -> frozenset[str]:
    paths = {dataset.source_of(dataset.by_id[id_]).path for id_ in ids}
    return frozenset(_mark(path, file_key(path)) for path in paths)


def would_leak(seen: Set[str], dataset: Dataset, split: Split) -> bool:
    if not seen:
        return False
    barred = set(split.test_ids)
    if not split.allows_leaks:
        families = {dataset.by_id[id_].family for id_ in barred} - {None}
        barred |= {id_ for pair in dataset.neighbours if not barred.isdisjoint(pair) for id_ in pair}
        barred |= {sample.id for sample in dataset.labelled_originals if sample.family in families}
    present = (id_ for id_ in barred if id_ in dataset.by_id and dataset.by_id[id_].path.exists())
    return not seen.isdisjoint(marks(dataset, present))


@lru_cache(maxsize=1 << 17)  # every fold of every model asks
def _mark(path: Path, _: str) -> str:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - _PIECE_BYTES) // 2)
        return stable_id(size, file.read(_PIECE_BYTES).hex())[:16]
