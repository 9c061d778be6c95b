"""Which images are best labelled next, by their vectors. Nothing here reads an image or a project."""

import heapq
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from mdata.core.objects import Flags, Floats
from mdata.curate.embeddings import Vectors, unit

_MAX_TARGETS = 2000  # of a larger heap, so many images stand for all
_AT_ONCE = 2000
_NEAR_COPY = 0.985  # cosine
_SHRINKAGE = 0.1  # of the patches' covariance, in shares of their mean variance


class Needs(NamedTuple):
    """What a model makes of each image."""

    doubt: Floats  # (images,), from 0
    predicted: Flags  # (images, classes): whether it finds any of the class
    labelled: Floats  # (classes,): how many labelled images show each


def representative(
    vectors: Vectors,
    is_taken: Flags,
    families: Sequence[Hashable],
    count: int,
    needs: Needs | None = None,
    sources: Sequence[Hashable] | None = None,
) -> list[int]:
    """Rows that stand for the images to which nothing taken is near, the most useful first.

    Each row is the one that brings all images nearest to a taken one (greedy facility location), but no family gets
    a further image while another has fewer. `needs` favours doubtful images, and those of thin classes.
    Rows with equal `sources` are copies of one photo, and come after the other photos of any family.
    """
    coverage = _Coverage(vectors, is_taken)
    per_family = Counter({families[row]: 1 for row in np.flatnonzero(is_taken).tolist()})
    photos = sources or range(len(vectors))
    per_photo = Counter({photos[row]: 1 for row in np.flatnonzero(is_taken).tolist()})
    per_class = needs.labelled.copy() if needs else np.zeros(0)
    doubt = needs.doubt / max(needs.doubt[~is_taken].mean(), 1e-9) if needs else np.zeros(len(vectors))

    def rank(row: int) -> tuple[int, int, float, int]:
        """The lowest is best. It only grows as images are taken, so a stale rank is a bound."""
        weight = 1 + doubt[row]
        if needs:
            weight *= 1 + (needs.labelled.max(initial=0) / (per_class + 1))[needs.predicted[row]].max(initial=0)
        return per_photo[photos[row]], per_family[families[row]], -weight * coverage.gain(row), row

    queue = sorted(map(rank, np.flatnonzero(~is_taken).tolist()))
    chosen: list[int] = []
    while queue and len(chosen) < count:
        *_, row = present = rank(heapq.heappop(queue)[-1])
        if queue and present > queue[0]:
            heapq.heappush(queue, present)
            continue
        chosen.append(row)
        coverage.take(row)
        per_photo[photos[row]] += 1
        per_family[families[row]] += 1
        if needs:
            per_class += needs.predicted[row]
    return chosen


class _Coverage:
    """How near each image is to the nearest taken one."""

    def __init__(self, vectors: Vectors, is_taken: Flags) -> None:
        self._vectors = unit(vectors - vectors.mean(axis=0))  # what all photos of one site share tells nothing
        self._targets = self._vectors[:: -(-len(vectors) // _MAX_TARGETS)]
        self._nearest = np.zeros(len(self._targets), np.float32)
        taken = self._vectors[is_taken]
        for start in range(0, len(taken), _AT_ONCE):
            nearest = (self._targets @ taken[start : start + _AT_ONCE].T).max(axis=1)
            self._nearest = np.maximum(self._nearest, nearest)

    def gain(self, row: int) -> float:
        return float((self._targets @ self._vectors[row] - self._nearest).clip(min=0).sum())

    def take(self, row: int) -> None:
        self._nearest = np.maximum(self._nearest, self._targets @ self._vectors[row])


def best_distinct(scores: Floats, vectors: Vectors, count: int) -> list[int]:
    """The rows of the highest scores. A near-copy of a better one comes only when nothing else is left."""
    chosen: list[int] = []
    near_copies = []
    for row in np.argsort(-scores, kind="stable").tolist():
        if len(chosen) == count:
            break
        if (vectors[chosen] @ vectors[row] > _NEAR_COPY).any():
            near_copies.append(row)
        else:
            chosen.append(row)
    return [*chosen, *near_copies][:count]


def discriminant(examples: Vectors, background: Vectors) -> Vectors:
    """The direction in which patches like the `examples` stand out from the `background`: Fisher's."""
    covariance = np.cov(background, rowvar=False)
    ridge = (_SHRINKAGE * covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance))
    return np.linalg.solve(covariance + ridge, examples.mean(axis=0) - background.mean(axis=0)).astype(np.float32)
