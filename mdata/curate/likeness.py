"""Fingerprints and comparisons of a project's images, each worked out once and kept in a cache."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from mdata.core.errors import MdataError
from mdata.core.files import file_key
from mdata.core.ids import stable_id
from mdata.core.images import Header, ImageError
from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.parallel import map_processes, map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample, check_header, checked_header
from mdata.curate.candidates import pairs_by_keypoints, pairs_by_layout
from mdata.curate.comparison import Comparison, Picture, compare
from mdata.curate.fingerprint import Fingerprint, encoded_fingerprint

Pair = tuple[int, int]  # rows of `Likeness.samples`, the lower first

_CACHE_FILE = "likeness-4.sqlite"  # the number changes with the method, which orphans the old cache
_BATCH = 128
_MANY_IMAGES = 2000  # from here on, worker processes repay their start


class _Identity(NamedTuple):
    content: str  # of the file, and the key of its fingerprint
    digest: str  # of its pixels


_decode_identity = msgspec.msgpack.Decoder(_Identity).decode
_decode_fingerprint = msgspec.msgpack.Decoder(Fingerprint).decode
_decode_comparison = msgspec.msgpack.Decoder(Comparison | None).decode


@contextmanager
def open_likeness(
    samples: Sequence[Sample], cache_folder: Path, reporter: Reporter, *, with_absent: bool = False
) -> Iterator[Likeness]:
    """`with_absent` lets a picture take part by its fingerprint, though its file is gone or has changed."""
    cache_folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(cache_folder / _CACHE_FILE, timeout=600)) as cache:
            cache.execute("PRAGMA page_size = 32768")  # fingerprints are large
            cache.execute("PRAGMA synchronous = OFF")
            cache.execute("CREATE TABLE IF NOT EXISTS known (key TEXT PRIMARY KEY, value BLOB)")
            yield Likeness(samples, cache, reporter, with_absent)
    except sqlite3.DatabaseError as error:
        raise MdataError(
            f"The cache in {cache_folder} failed ({error}). Unless its disk is full, delete it."
        ) from error


class Likeness:
    def __init__(
        self, samples: Sequence[Sample], cache: sqlite3.Connection, reporter: Reporter, with_absent: bool
    ) -> None:
        self.samples, self.cache, self.reporter = samples, cache, reporter
        self._with_absent = with_absent
        self.unreadable: dict[int, ImageError] = {}
        pictures = self._identify_pictures()
        self._contents = {row: picture.content for row, picture in pictures.items()}
        self.digests = {row: pictures[row].digest for row in sorted(pictures)}  # of the rows that can be read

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
        by_keypoints = pairs_by_keypoints(rows, self.fingerprint)
        by_layout = pairs_by_layout(rows, self.fingerprint)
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

    def _identify_pictures(self) -> dict[int, _Identity]:
        """By row. A file is opened only if its size or time has changed, and decoded only if its content is new."""
        samples = self.samples
        keys = [f"file {file_key(sample.path)} {sample.content}" for sample in samples]
        pictures = {row: _decode_identity(cached) for row, key in enumerate(keys) if (cached := self._get(key))}
        unknown = [row for row in range(len(samples)) if row not in pictures]
        new = [row for row in unknown if not self._get(samples[row].content)]
        map_all = map_processes if len(new) >= _MANY_IMAGES else map_threads
        made = map_all(encoded_fingerprint, [samples[row].path for row in new])
        results = zip(new, self.reporter.track(made, "Looking at images", len(new)), strict=True)
        moved = ((row, None) for row in set(unknown).difference(new))
        for count, (row, result) in enumerate(chain(moved, results)):
            try:
                pictures[row] = self._identify(samples[row], result)
                self._put(keys[row], pictures[row])
            except ImageError as error:
                if self._with_absent and (encoded := self._get(samples[row].content)):
                    pictures[row] = _Identity(samples[row].content, _decode_fingerprint(encoded).digest)
                else:
                    self.unreadable[row] = error
            if count % _MANY_IMAGES == 0:
                self.cache.commit()
        self.cache.commit()
        return pictures

    def _identify(self, sample: Sample, made: tuple[bytes, Header] | ImageError | None) -> _Identity:
        """`made` is None if the cache has the sample's content."""
        if isinstance(made, ImageError):
            raise made
        if made is None:
            encoded, header = self._get(sample.content) or b"", checked_header(sample)
        else:
            encoded, header = made[0], check_header(sample, made[1])
            self._put_encoded(header.content, encoded)
        return _Identity(header.content, _decode_fingerprint(encoded).digest)

    def _get(self, key: str) -> bytes | None:
        found = self.cache.execute("SELECT value FROM known WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def _put(self, key: str, value: object) -> None:
        self._put_encoded(key, msgspec.msgpack.encode(value))

    def _put_encoded(self, key: str, encoded: bytes) -> None:
        self.cache.execute("INSERT OR REPLACE INTO known VALUES (?, ?)", (key, encoded))
