"""Which pairs of images are worth comparing, found without looking at all pairs.

Codes are sorted by a random choice of their bits, many times over, and neighbours in that order vote for their two
images. A corner of a fixed camera's background is in every image, so it gives any one pair next to no votes; a corner
that only two images share votes for them again and again.
"""

import numpy as np
from numpy.typing import NDArray

from mdata.core.objects import Flags, Indices
from mdata.core.parallel import map_threads
from mdata.curate.fingerprint import Bytes

_CHUNK = 1 << 19
_SORTINGS = 16
_REMEMBERED = 24  # partners of each image that stay in the running from one sorting to the next


def likely_pairs(
    codes: Bytes, owners: NDArray[np.int32], max_differing_bits: int, by_chance: int
) -> tuple[Indices, Indices]:
    """Pairs of owners as (pairs, 2), the lower first, and their votes. The most voted come first.

    `codes` is (codes, 32). In each sorting, a pair's first `by_chance` alike codes do not count.
    """
    rng = np.random.default_rng(0)
    choices = [rng.permutation(codes.shape[1])[:8] for _ in range(_SORTINGS if len(codes) > 1 else 0)]
    pairs, votes = np.empty(0, np.int64), np.empty(0, np.int64)
    workers = 1 if len(codes) > 8 * _CHUNK else None  # each takes 20 bytes a code
    for found in map_threads(
        lambda columns: _alike_neighbours(codes, owners, columns, max_differing_bits), choices, workers
    ):
        new, counts = np.unique(found, return_counts=True)
        pairs, rows = np.unique(np.concatenate([pairs, new[counts > by_chance]]), return_inverse=True)
        votes = np.bincount(rows, np.concatenate([votes, counts[counts > by_chance] - by_chance])).astype(np.int64)
        order = np.argsort(-votes, kind="stable")
        order = order[among_best(_unpacked(pairs[order]), _REMEMBERED)]
        pairs, votes = pairs[order], votes[order]
    return _unpacked(pairs), votes


def _unpacked(pairs: Indices) -> Indices:
    return np.column_stack(np.divmod(pairs, 1 << 32))


def _alike_neighbours(codes: Bytes, owners: NDArray[np.int32], columns: Indices, max_bits: int) -> Indices:
    """`lower owner << 32 | higher owner` wherever sorting by `columns` puts alike codes of two images side by side."""
    row_bits = np.uint64((len(codes) - 1).bit_length())
    keys = np.empty(len(codes), np.uint64)
    for start in range(0, len(codes), _CHUNK):
        chosen = np.take(codes[start : start + _CHUNK], columns, axis=1).view(np.uint64)[:, 0]
        keys[start : start + _CHUNK] = chosen >> row_bits << row_bits | np.arange(
            start, start + len(chosen), dtype=np.uint64
        )
    keys.sort()
    found = []
    for start in range(0, len(keys), _CHUNK):
        rows = (keys[start : start + _CHUNK + 1] & ((np.uint64(1) << row_bits) - np.uint64(1))).view(np.int64)
        ordered = codes.view(np.uint64).take(rows, axis=0)
        counts = np.bitwise_count(ordered[1:] ^ ordered[:-1]).astype(np.uint16)
        close = np.flatnonzero(counts[:, 0] + counts[:, 1] + counts[:, 2] + counts[:, 3] <= max_bits)
        first, second = owners[rows[close]].astype(np.int64), owners[rows[close + 1]].astype(np.int64)
        found.append((np.minimum(first, second) << 32 | np.maximum(first, second))[first != second])
    return np.concatenate(found)


def among_best(pairs: Indices, count: int) -> Flags:
    """Which of the pairs, given best first, are among the first `count` of either image."""
    images = pairs.ravel()
    by_image = np.argsort(images, kind="stable")
    ranks = np.empty(len(images), np.int64)
    ranks[by_image] = np.arange(len(images)) - np.searchsorted(images[by_image], images[by_image])
    return np.asarray((ranks.reshape(-1, 2) < count).any(axis=1))
