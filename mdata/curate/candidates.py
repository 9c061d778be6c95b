"""Which pairs of images are worth comparing, found without looking at all pairs.

Binary codes are sorted by a random choice of their bits, many times over, which puts similar ones side by side. A
keypoint of a fixed camera's background is in every image, so it gives any one pair next to no votes. A keypoint that
only two images share votes for them again and again.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mdata.core.objects import Indices
from mdata.core.parallel import map_threads
from mdata.curate.keypoints import Descriptors, Keypoints
from mdata.curate.matches import Matches

Images = NDArray[np.int32]  # the image of each code, in rising order

_CHUNK = 1 << 16
_SORTINGS, _SORTINGS_OF_MANY = 32, 20
_MANY_CODES = 5_000_000  # from here on, the sortings take turns, since each needs 8 bytes a code
_KEY_BITS = 40  # the first of a word. In a descriptor they lie near the keypoint, where scale and angle matter least
_MAX_DESCRIPTOR_BITS, _MAX_LAYOUT_BITS = 12, 40  # that may differ
_CROWD, _CROWD_BITS = 8, 15  # a descriptor that is still this close, so many places further on, is too common
_BY_KEYPOINTS, _BY_LAYOUT = 6, 2  # partners for each image
_MIN_MATCHES = 3
_WITNESSES = 4  # the following matches that each is checked against
_TOLERANCE = 0.3
_LOW_HALF = (1 << 32) - 1


def pairs_by_keypoints(keypoints: Keypoints, descriptors: Descriptors, images: Images) -> Indices:
    """(pairs, 2), the lower image first: those with most keypoints that match and lie alike. The best come first."""
    sortings = _similar_codes(descriptors[:, None], images, _MAX_DESCRIPTOR_BITS, skip_common=True)
    # A part holds all the matches of its lower images.
    part_rows = np.unique(np.searchsorted(images, images[sortings[0][:: _CHUNK // len(sortings)] >> 32]))
    bounds = np.concatenate([[0], part_rows[1:], [len(images)]]) << 32

    def count_votes(ends: tuple[int, int]) -> tuple[Indices, NDArray]:
        packed = np.concatenate([matches[slice(*np.searchsorted(matches, ends))] for matches in sortings])
        return _votes(np.sort(packed), keypoints, images)

    pairs, votes, kept = np.empty((0, 2), np.int64), np.empty(0), 0
    for new_pairs, new_votes in map_threads(count_votes, pairwise(bounds)):
        pairs, votes = np.concatenate([pairs, new_pairs]), np.concatenate([votes, new_votes])
        if len(pairs) > 2 * kept + _CHUNK:
            pairs, votes = _best(pairs, votes, _BY_KEYPOINTS)
            kept = len(pairs)
    return _best(pairs, votes, _BY_KEYPOINTS)[0]


def pairs_by_layout(layouts: Descriptors, images: Images) -> Indices:
    """The same for whole pictures, which finds those that are too small, noisy or stretched for keypoints."""
    packed = np.sort(np.concatenate(_similar_codes(layouts, images, _MAX_LAYOUT_BITS, skip_common=False)))
    first, second = _halves(packed[_starts(packed)])
    differing = _differing_bits(layouts[first], layouts[second])
    packed_pairs = images[first].astype(np.int64) << 32 | images[second]
    order = np.lexsort((differing, packed_pairs))
    closest = order[_starts(packed_pairs[order])]
    return _best(np.column_stack(_halves(packed_pairs[closest])), -differing[closest], _BY_LAYOUT)[0]


def _similar_codes(codes: Descriptors, images: Images, max_bits: int, *, skip_common: bool) -> list[Indices]:
    """For each sorting, `lower row << 32 | higher row` of the similar codes that it puts side by side, in order.

    `codes` is (rows, words).
    """

    def side_by_side(sorting: int) -> Indices:
        parts = [np.empty(0, np.int64)]
        for rows in _sorted_rows(codes[:, sorting % codes.shape[1]], np.random.default_rng(sorting)):
            ordered = codes.take(rows, axis=0)
            is_match = _differing_bits(ordered[1:], ordered[:-1]) <= max_bits
            if skip_common and len(rows) > _CROWD:
                is_rare = _differing_bits(ordered[_CROWD:], ordered[:-_CROWD]) > _CROWD_BITS
                is_match[: len(is_rare)] &= is_rare
                is_match[-len(is_rare) :] &= is_rare
            places = np.flatnonzero(is_match)
            first, second = rows[places], rows[places + 1]
            packed = np.minimum(first, second) << 32 | np.maximum(first, second)
            parts.append(packed[images[first] != images[second]])
        return np.sort(np.concatenate(parts))

    count, workers = (_SORTINGS_OF_MANY, 1) if len(codes) > _MANY_CODES else (_SORTINGS, None)
    return list(map_threads(side_by_side, range(count), workers))


def _differing_bits(first: Descriptors, second: Descriptors) -> NDArray[np.int16]:
    """Between the rows of two arrays of (rows, words)."""
    first_word, *other_words = np.bitwise_count(first ^ second).T
    return np.asarray(sum(other_words, first_word.astype(np.int16)))


def _sorted_rows(words: Descriptors, rng: np.random.Generator) -> Iterator[Indices]:
    """The rows in the order of 32 random bits of their words, in chunks that overlap by one."""
    weights = np.zeros((3, 2, 8), int)  # what each bit of the first three pairs of bytes adds to the key
    weights.flat[rng.permutation(_KEY_BITS)[:32]] = 1 << np.arange(32)
    by_byte = (weights @ (np.arange(256) >> np.arange(8)[:, None] & 1)).astype(np.uint32)
    tables = (by_byte[:, 1, :, None] | by_byte[:, 0, None, :]).reshape(3, -1)
    keyed = np.empty((len(words), 2), "<u4")  # the row, and above it the key
    for start in range(0, len(words), _CHUNK):
        part = keyed[start : start + _CHUNK]
        byte_pairs = np.ascontiguousarray(words[start : start + _CHUNK]).view("<u2").reshape(-1, 4).T
        part[:, 0] = np.arange(start, start + len(part), dtype=np.uint32)
        part[:, 1] = sum(map(np.take, tables, byte_pairs))
    keyed.view("<u8")[:, 0].sort()
    for start in range(0, len(words), _CHUNK):
        yield keyed[start : start + _CHUNK + 1, 0].astype(np.int64)


def _votes(packed: Indices, keypoints: Keypoints, images: Images) -> tuple[Indices, NDArray]:
    """Pairs of images, and how often the sortings found those of their matches that agree with another."""
    starts = _starts(packed)
    repeats = np.diff(starts, append=len(packed))
    first, second = _halves(packed[starts])
    packed_pairs, pair_rows, counts = np.unique(
        images[first].astype(np.int64) << 32 | images[second], return_inverse=True, return_counts=True
    )
    kept = np.flatnonzero(counts[pair_rows] >= _MIN_MATCHES)
    matches = Matches.of(keypoints.take(first[kept]), keypoints.take(second[kept]))
    # Within a pair, matches that agree have about the same angle. Angles wrap at one that copies seldom have.
    angles = np.angle(matches.factors * np.complex64(1 + 1j))
    order = np.argsort(16.0 * pair_rows[kept] + 8 * matches.mirrored + angles)
    matches, pair_rows, repeats = matches.at(order), pair_rows[kept[order]], repeats[kept[order]]
    is_confirmed = np.zeros(len(order), bool)
    for step in range(1, _WITNESSES + 1):
        before, after = np.s_[:-step], np.s_[step:]
        agree = matches.at(before).agree_with(matches.at(after), _TOLERANCE) & (pair_rows[before] == pair_rows[after])
        is_confirmed[before] |= agree
        is_confirmed[after] |= agree
    confirmed = np.bincount(pair_rows[is_confirmed], minlength=len(packed_pairs))
    votes = np.bincount(pair_rows[is_confirmed], repeats[is_confirmed], len(packed_pairs))
    enough = confirmed >= _MIN_MATCHES
    return np.column_stack(_halves(packed_pairs[enough])), votes[enough]


def _halves(packed: Indices) -> tuple[Indices, Indices]:
    return packed >> 32, packed & _LOW_HALF


def _starts(ordered: Indices) -> Indices:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.diff(ordered, prepend=-1))


def _best(pairs: Indices, scores: NDArray, count: int) -> tuple[Indices, NDArray]:
    """The pairs that are among the `count` best of either image, and their scores. The best come first."""
    order = np.argsort(-scores, kind="stable")
    images = pairs[order].ravel()
    by_image = np.argsort(images, kind="stable")
    ranks = np.empty(len(images), np.int64)
    ranks[by_image] = np.arange(len(images)) - np.searchsorted(images[by_image], images[by_image])
    chosen = order[(ranks.reshape(-1, 2) < count).any(axis=1)]
    return pairs[chosen], scores[chosen]
