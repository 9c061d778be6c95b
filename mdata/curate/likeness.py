"""Fingerprints and comparisons of a project's images, each worked out once and kept in a cache."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mdata.core.errors import MdataError
from mdata.core.files import file_key
from mdata.core.ids import stable_id
from mdata.core.images import ImageError
from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.curate.candidates import among_best, likely_pairs
from mdata.curate.comparison import Comparison, compare
from mdata.curate.fingerprint import CODE_BYTES, CORNERS, Fingerprint, fingerprint

Pair = tuple[int, int]  # rows of `Likeness.samples`, the lower first

_CACHE_FILE = "likeness-1.sqlite"  # the number changes with the method, which orphans the old cache
_BATCH = 128
_BY_CORNERS, _BY_LAYOUT = 6, 2  # partners to compare for each image
_MIN_VOTES = 2
_decoded = msgspec.msgpack.Decoder(Fingerprint).decode


@contextmanager
def open_likeness(samples: Sequence[Sample], cache_folder: Path, reporter: Reporter) -> Iterator["Likeness"]:
    cache_folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(cache_folder / _CACHE_FILE, timeout=600)) as cache:
            cache.execute("PRAGMA synchronous = OFF")
            cache.execute("CREATE TABLE IF NOT EXISTS known (key TEXT PRIMARY KEY, value BLOB)")
            yield Likeness(samples, cache, reporter)
    except sqlite3.DatabaseError as error:
        raise MdataError(
            f"The cache in {cache_folder} failed ({error}). Unless its disk is full, delete it."
        ) from error


class Likeness:
    def __init__(self, samples: Sequence[Sample], cache: sqlite3.Connection, reporter: Reporter) -> None:
        self.samples, self.cache, self.reporter = samples, cache, reporter
        self.unreadable: dict[int, ImageError] = {}
        self._keys = [file_key(sample.path) for sample in samples]
        digests = {row: _decoded(known).digest for row, key in enumerate(self._keys) if (known := self._get(key))}
        missing = [row for row in range(len(samples)) if row not in digests]
        made = reporter.track(map_threads(self._fingerprint, missing), "Looking at images", len(missing))
        for count, (row, found) in enumerate(zip(missing, made, strict=True)):
            if found:
                self._put(self._keys[row], found)
                digests[row] = found.digest
            if count % _BATCH == 0:
                cache.commit()
        cache.commit()
        self.digests = dict(sorted(digests.items()))

    def fingerprint(self, row: int) -> Fingerprint:
        return _decoded(self._get(self._keys[row]) or b"")

    def identical(self) -> list[list[int]]:
        """The groups of rows that show the very same picture."""
        groups = defaultdict(list)
        for row, digest in self.digests.items():
            groups[digest].append(row)
        return list(groups.values())

    def candidates(self) -> list[Pair]:
        """The pairs worth comparing, likeliest first. Of identical pictures, only the first takes part."""
        key = stable_id("candidates", self.digests)
        if known := self._get(key):
            return msgspec.msgpack.decode(known, type=list[Pair])
        rows = [group[0] for group in self.identical()]
        pairs, votes = likely_pairs(*self._stacked(rows, lambda found: found.codes, 2 * CORNERS), 48, by_chance=1)
        by_corners = pairs[among_best(pairs, _BY_CORNERS) & (votes >= _MIN_VOTES)]
        pairs, _ = likely_pairs(*self._stacked(rows, lambda found: found.layouts, 8), 40, by_chance=0)
        by_layout = pairs[among_best(pairs, _BY_LAYOUT)]
        found = list(dict.fromkeys((first, second) for first, second in (*by_corners.tolist(), *by_layout.tolist())))
        self._put(key, found)
        self.cache.commit()
        return found

    def compare(self, pairs: Sequence[Pair]) -> list[Comparison | None]:
        boxes = {row: self.boxes(row) for row in {row for pair in pairs for row in pair}}
        marks = {row: (self.digests.get(row), own.round(4).tobytes()) for row, own in boxes.items()}
        keys = [stable_id([marks[row] for row in pair]) for pair in pairs]
        known = {key: msgspec.msgpack.decode(own, type=Comparison | None) for key in keys if (own := self._get(key))}
        jobs = {
            key: (self.fingerprint(first), self.fingerprint(second), boxes[first], boxes[second])
            for key, (first, second) in zip(keys, pairs, strict=True)
            if key not in known and first in self.digests and second in self.digests
        }
        for key, found in zip(jobs, map_threads(lambda job: compare(*job), jobs.values()), strict=True):
            self._put(key, found)
            known[key] = found
        self.cache.commit()
        return [known.get(key) for key in keys]

    def compared(self, pairs: Sequence[Pair], needed: Callable[[Pair], bool]) -> Iterator[tuple[Pair, Comparison]]:
        """The related ones among `pairs`. `needed` is asked late, so that it can go by what was found so far."""
        starts = range(0, len(pairs), _BATCH)
        for start in self.reporter.track(starts, "Comparing look-alikes", len(starts)):
            batch = [pair for pair in pairs[start : start + _BATCH] if needed(pair)]
            yield from (
                (pair, found)
                for pair, found in zip(batch, self.compare(batch), strict=True)
                if found and found.is_related
            )

    def boxes(self, row: int) -> Floats:
        """The row's objects, in shares of its image."""
        sample = self.samples[row]
        return (sample.objects or NO_OBJECTS).targets.boxes_xyxy / ((sample.width, sample.height) * 2)

    def _stacked(self, rows: list[int], codes_of: Callable[[Fingerprint], Any], most: int) -> tuple[Any, Any]:
        """The rows' codes end to end, and each code's row."""
        codes, counts, end = np.empty((len(rows) * most, CODE_BYTES), np.uint8), [], 0
        for row in rows:
            own = codes_of(self.fingerprint(row))
            codes[end : (end := end + len(own))] = own
            counts.append(len(own))
        return codes[:end], np.repeat(np.array(rows, np.int32), counts)

    def _fingerprint(self, row: int) -> Fingerprint | None:
        try:
            return fingerprint(self.samples[row].path)
        except ImageError as error:
            self.unreadable[row] = error
            return None

    def _get(self, key: str) -> bytes | None:
        found = self.cache.execute("SELECT value FROM known WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def _put(self, key: str, value: object) -> None:
        self.cache.execute("INSERT OR REPLACE INTO known VALUES (?, ?)", (key, msgspec.msgpack.encode(value)))
