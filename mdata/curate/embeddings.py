"""The embeddings of images and objects. The network sees each picture once, and what it gives is kept by content.

An object's embedding is taken from its image's patches, so labels can be drawn and changed without the network.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.errors import MdataError
from mdata.core.images import ImageError, Pixels, load_image
from mdata.core.leaving_out import leave_out
from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample, checked_header
from mdata.core.words import many
from mdata.history.repository import Repository

Vectors = NDArray[np.float32]  # (n, DIMENSIONS), each of length 1

DIMENSIONS = 768
CELLS = 16  # an image has this many patches a side

_CACHE_FILE = "embeddings-1.sqlite"  # the number changes with the method, which orphans the old cache
_SIDE_PX = 14 * CELLS
_DECODED_PX = 3 * _SIDE_PX  # a large JPEG is decoded much faster at a fraction of its size
_BATCH = 8
_MANY_IMAGES = 100
_MIDDLE = 0.5  # of a box's width and height. Its rim is mostly background and neighbours.


def has_embeddings(repository: Repository) -> bool:
    return cache_file(repository).exists()


def cache_file(repository: Repository) -> Path:
    return repository.work / "cache" / _CACHE_FILE


@contextmanager
def open_embeddings(repository: Repository) -> Iterator[Embeddings]:
    file = cache_file(repository)
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file, timeout=600)) as cache:
            cache.execute("PRAGMA synchronous = OFF")
            cache.execute("CREATE TABLE IF NOT EXISTS images (content TEXT PRIMARY KEY, vector BLOB, patches BLOB)")
            yield Embeddings(cache, repository.reporter)
    except sqlite3.DatabaseError as error:
        raise MdataError(f"The cache {file} failed ({error}). Unless its disk is full, delete it.") from error


class Embeddings:
    """Only `embed` needs the network and its weights. The other methods give what is cached."""

    def __init__(self, cache: sqlite3.Connection, reporter: Reporter) -> None:
        self._cache, self._reporter = cache, reporter

    def missing(self, samples: Iterable[Sample]) -> list[Sample]:
        """One for each picture that has no embedding."""
        known = self._contents()
        return list({content: sample for sample in samples if (content := _content(sample)) not in known}.values())

    def embedded(self, samples: Iterable[Sample]) -> list[Sample]:
        known = self._contents()
        return [sample for sample in samples if _content(sample) in known]

    def embed(self, samples: Sequence[Sample]) -> None:
        """Images that cannot be read are named, and get no embedding."""
        if not (missing := self.missing(samples)):
            return
        from mdata.models.embedder import Embedder

        embedder = Embedder(self._reporter)
        if len(missing) >= _MANY_IMAGES:
            self._reporter.say(f"Embedding {many(len(missing), 'image')}. This is done only once.")
        pictures = self._pictures(missing, len(samples))
        while batch := dict(islice(pictures, _BATCH)):
            self.store(list(batch), *embedder(np.stack(list(batch.values()))))

    def store(self, contents: Sequence[str], tokens: NDArray[np.float32], patches: NDArray[np.float32]) -> None:
        """What the `Embedder` gave. Patches are rounded to bytes, which keeps their directions."""
        last_block = patches[..., -tokens.shape[1] :].mean(axis=(1, 2))
        vectors = unit(np.hstack([unit(tokens), unit(last_block)])).astype("<f2")
        rounded = np.rint(127 * patches / abs(patches).max(axis=-1, keepdims=True)).astype(np.int8)
        rows = zip(contents, map(np.ndarray.tobytes, vectors), map(np.ndarray.tobytes, rounded), strict=True)
        self._cache.executemany("INSERT OR REPLACE INTO images VALUES (?, ?, ?)", rows)
        self._cache.commit()

    def images(self, samples: Iterable[Sample]) -> Vectors:
        """Of samples that are embedded, as for the methods below."""
        values = b"".join(self._read("vector", sample) for sample in samples)
        return np.frombuffer(values, "<f2").reshape(-1, DIMENSIONS).astype(np.float32)

    def patches(self, sample: Sample) -> Vectors:
        """Row after row."""
        values = np.frombuffer(self._read("patches", sample), np.int8)
        return unit(values.reshape(CELLS * CELLS, DIMENSIONS).astype(np.float32))

    def boxes(self, sample: Sample, boxes_xyxy: Floats) -> Vectors:
        """For each, the mean of the patches under its middle."""
        if not len(boxes_xyxy):
            return np.empty((0, DIMENSIONS), np.float32)
        corners = boxes_xyxy.reshape(-1, 2, 2) / (sample.width, sample.height)
        centres = corners.mean(axis=1, keepdims=True)
        middles = centres + _MIDDLE * (corners - centres)
        return unit(cell_shares(middles.reshape(-1, 4)).astype(np.float32) @ self.patches(sample))

    def objects(self, samples: Iterable[Sample]) -> Vectors:
        """Those of each sample's targets, end to end."""
        vectors = (self.boxes(sample, (sample.objects or NO_OBJECTS).targets.boxes_xyxy) for sample in samples)
        return np.concatenate([np.empty((0, DIMENSIONS), np.float32), *vectors])

    def _pictures(self, samples: Sequence[Sample], total: int) -> Iterator[tuple[str, Pixels]]:
        """The content and the network's input, for each of `samples`, which are some of a `total`."""
        errors = []
        for picture in self._reporter.track(map_threads(_picture, samples), "Embedding", len(samples)):
            if isinstance(picture, ImageError):
                errors.append(picture)
            else:
                yield picture
        if errors:
            leave_out(errors, total, self._reporter)

    def _contents(self) -> set[str]:
        return {content for (content,) in self._cache.execute("SELECT content FROM images")}

    def _read(self, column: str, sample: Sample) -> bytes:
        query = f"SELECT {column} FROM images WHERE content = ?"
        return bytes(self._cache.execute(query, [_content(sample)]).fetchone()[0])


def unit(vectors: NDArray[np.float32]) -> Vectors:
    """Of length 1, so that a dot product is a cosine."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9)


def cell_shares(boxes_xyxy: Floats) -> Floats:
    """(boxes, cells): how much of each box, given in shares of its image, lies in each patch."""
    edges = np.linspace(0, 1, CELLS + 1)
    starts, ends = np.maximum(boxes_xyxy[:, :2, None], edges[:-1]), np.minimum(boxes_xyxy[:, 2:, None], edges[1:])
    across, down = (ends - starts).clip(min=0).swapaxes(0, 1)
    areas = (down[:, :, None] * across[:, None]).reshape(len(boxes_xyxy), CELLS * CELLS)
    return areas / areas.sum(axis=1, keepdims=True).clip(min=1e-12)


def _content(sample: Sample) -> str:
    """An image that was stored without its content, and cannot be read, gets one under which nothing is kept."""
    try:
        return sample.content or checked_header(sample).content
    except ImageError:
        return sample.id


def _picture(sample: Sample) -> tuple[str, Pixels] | ImageError:
    try:
        content, pixels = checked_header(sample).content, load_image(sample.path, _DECODED_PX)
    except ImageError as error:
        return error
    interpolation = cv2.INTER_AREA if max(pixels.shape) > _SIDE_PX else cv2.INTER_LINEAR
    return content, np.asarray(cv2.resize(pixels, (_SIDE_PX, _SIDE_PX), interpolation=interpolation), np.uint8)
