"""Fingerprints and comparisons of a project's images, each worked out once and kept in a cache."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from mdata.core.errors import MdataError
from mdata.core.files import file_key
from mdata.core.ids import stable_id
from mdata.core.images import ImageError
from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample, checked_header
from mdata.curate.candidates import Images, pairs_by_keypoints, pairs_by_layout
from mdata.curate.comparison import Comparison, Picture, compare
from mdata.curate.fingerprint import LAYOUT_WORDS, Fingerprint, fingerprint
from mdata.curate.keypoints import KEYPOINT

Pair = tuple[int, int]  # rows of `Likeness.samples`, the lower first

_CACHE_FILE = "likeness-3.sqlite"  # the number changes with the method, which orphans the old cache
_BATCH = 128
_decode_fingerprint = msgspec.msgpack.Decoder(Fingerprint).decode
_decode_comparison = msgspec.msgpack.Decoder(Comparison | None).decode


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
        self._contents = self._find_contents()
        digests = self._fingerprint_all()
        self.digests = {row: digests[content] for row, content in self._contents.items() if row not in self.unreadable}

    def fingerprint(self, row: int) -> Fingerprint:
        return _decode_fingerprint(self._get(self._contents[row]) or b"")

    def measure(self, measure: Callable[[Fingerprint], float], description: str) -> Floats:
        """A figure for each readable row, in the order of `digests`."""
        keys = [f"{measure.__name__} {digest}" for digest in self.digests.values()]
        missing = {key: row for key, row in zip(keys, self.digests, strict=True) if not self._get(key)}
        values = map_threads(measure, map(self.fingerprint, missing.values()))
        for key, value in zip(missing, self.reporter.track(values, description, len(missing)), strict=True):
            self._put(key, value)
        self.cache.commit()
        return np.array([msgspec.msgpack.decode(self._get(key) or b"") for key in keys], dtype=float)

    def boxes(self, row: int) -> Floats:
        """The row's objects, in shares of its image."""
        sample = self.samples[row]
        return (sample.objects or NO_OBJECTS).targets.boxes_xyxy / ((sample.width, sample.height) * 2)

    @cached_property
    def identical(self) -> list[list[int]]:
        """The groups of two or more rows that show the very same picture."""
        groups = defaultdict(list)
        for row, digest in self.digests.items():
            groups[digest].append(row)
        return [rows for rows in groups.values() if len(rows) > 1]

    @cached_property
    def candidates(self) -> list[Pair]:
        """The pairs worth comparing, likeliest first. Of identical pictures, only the first takes part."""
        key = stable_id("candidates", self.digests)
        if cached := self._get(key):
            return msgspec.msgpack.decode(cached, type=list[Pair])
        repeated = {row for rows in self.identical for row in rows[1:]}
        rows = [row for row in self.digests if row not in repeated]
        keypoints, descriptors, layouts = bytearray(), bytearray(), bytearray()
        keypoint_counts, layout_counts = [], []
        for found in map(self.fingerprint, rows):
            keypoints += found.keypoint_bytes
            descriptors += found.descriptor_bytes
            layouts += found.layout_bytes
            keypoint_counts.append(len(found.keypoint_bytes) // KEYPOINT.itemsize)
            layout_counts.append(len(found.layout_bytes) // (8 * LAYOUT_WORDS))

        def images(counts: list[int]) -> Images:
            return np.repeat(np.array(rows, np.int32), counts)

        by_keypoints = pairs_by_keypoints(
            np.frombuffer(keypoints, KEYPOINT), np.frombuffer(descriptors, np.uint64), images(keypoint_counts)
        )
        del keypoints, descriptors
        by_layout = pairs_by_layout(np.frombuffer(layouts, np.uint64).reshape(-1, LAYOUT_WORDS), images(layout_counts))
        pairs = list(dict.fromkeys(map(tuple, np.concatenate([by_keypoints, by_layout]).tolist())))
        self._put(key, pairs)
        self.cache.commit()
        return pairs

    def compare(self, pairs: Sequence[Pair]) -> list[Comparison | None]:
        boxes = {row: self.boxes(row) for row in {row for pair in pairs for row in pair}}
        states = {row: (self.digests.get(row), boxes[row].round(4).tobytes().hex()) for row in boxes}
        keys = [stable_id(states[first], states[second]) for first, second in pairs]
        known = {key: _decode_comparison(cached) for key in keys if (cached := self._get(key))}
        jobs = {
            key: [Picture(self.fingerprint(row), boxes[row]) for row in pair]
            for key, pair in zip(keys, pairs, strict=True)
            if key not in known and all(row in self.digests for row in pair)
        }
        for key, comparison in zip(jobs, map_threads(lambda job: compare(*job), jobs.values()), strict=True):
            self._put(key, comparison)
            known[key] = comparison
        self.cache.commit()
        return [known.get(key) for key in keys]

    def related(
        self, pairs: Sequence[Pair], is_needed: Callable[[Pair], bool] = lambda _: True
    ) -> Iterator[tuple[Pair, Comparison]]:
        """The related ones among `pairs`. `is_needed` is asked late, so that it can go by what was found so far."""
        starts = range(0, len(pairs), _BATCH)
        for start in self.reporter.track(starts, "Comparing look-alikes", len(starts)) if len(starts) > 1 else starts:
            batch = list(filter(is_needed, pairs[start : start + _BATCH]))
            for pair, comparison in zip(batch, self.compare(batch), strict=True):
                if comparison and comparison.is_related:
                    yield pair, comparison

    def _find_contents(self) -> dict[int, str]:
        """By row. A file is opened only if its size or time is not as it was."""
        contents = {}
        for row, sample in enumerate(self.samples):
            stamp = file_key(sample.path)
            key = f"file {stamp} {sample.content}"
            if cached := self._get(key):
                contents[row] = msgspec.msgpack.decode(cached)
                continue
            try:
                contents[row] = checked_header(sample).content
            except ImageError as error:
                self.unreadable[row] = error
            else:
                self._put(key, contents[row])
        return contents

    def _fingerprint_all(self) -> dict[str, str]:
        """The digest of each content that can be read."""
        digests, missing = {}, {}
        for row, content in self._contents.items():
            if cached := self._get(content):
                digests[content] = _decode_fingerprint(cached).digest
            else:
                missing[content] = self.samples[row].path
        made = self.reporter.track(map_threads(_try_fingerprint, missing.values()), "Looking at images", len(missing))
        errors = {}
        for count, (content, result) in enumerate(zip(missing, made, strict=True)):
            if isinstance(result, ImageError):
                errors[content] = result
            else:
                self._put(content, result)
                digests[content] = result.digest
            if count % _BATCH == 0:
                self.cache.commit()
        self.cache.commit()
        self.unreadable |= {row: errors[content] for row, content in self._contents.items() if content in errors}
        return digests

    def _get(self, key: str) -> bytes | None:
        found = self.cache.execute("SELECT value FROM known WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def _put(self, key: str, value: object) -> None:
        self.cache.execute("INSERT OR REPLACE INTO known VALUES (?, ?)", (key, msgspec.msgpack.encode(value)))


def _try_fingerprint(path: Path) -> Fingerprint | ImageError:
    try:
        return fingerprint(path)
    except ImageError as error:
        return error
