"""Which pairs of images are worth comparing, found without looking at all pairs.

Binary codes are sorted by a random choice of their bits, many times over, which puts similar ones side by side. A
keypoint of a fixed camera's background is in every image, so it gives any one pair next to no votes. A keypoint that
only two images share votes for them again and again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mdata.core.objects import Indices
from mdata.core.parallel import core_count, map_threads
from mdata.curate.fingerprint import LAYOUT_WORDS, Fingerprint
from mdata.curate.keypoints import KEYPOINT, Descriptors, Keypoints
from mdata.curate.matches import Matches

_CHUNK, _BLOCK = 1 << 16, 8
_SORTINGS, _SORTINGS_OF_MANY = 32, 20
_MANY_CODES = 8_000_000
_PART = 2_000_000  # codes that are sorted at once, roughly
_MAX_SORTERS = 4  # threads, each with a part in memory
_KEY_BITS = 40  # the first of a word. In a descriptor they lie near the keypoint, where scale and angle matter least
_MAX_DESCRIPTOR_BITS, _MAX_LAYOUT_BITS = 12, 40  # that may differ
_CROWD, _CROWD_BITS = 8, 15  # a descriptor that is still this close, so many places further on, is too common
_BY_KEYPOINTS, _BY_LAYOUT = 6, 2  # partners for each image
_MIN_MATCHES = 3
_WITNESSES = 4  # the following matches that each is checked against
_TOLERANCE = 0.3
_LOW_HALF = (1 << 32) - 1


class _Owners:
    """The image of each code, without a number for each of millions."""

    def __init__(self, images: Indices, starts: Indices) -> None:
        self.images, self.starts = images, starts  # `starts` ends with the number of codes
        self._at_blocks = np.searchsorted(starts, np.arange(0, starts[-1], _BLOCK), side="right").astype(np.int32) - 1

    def places(self, rows: Indices) -> Indices:
        """In `images`. A block of codes mostly lies within one image; only for the others is it searched."""
        places = self._at_blocks[rows // _BLOCK].astype(np.int64)
        beyond = np.flatnonzero(rows >= self.starts[places + 1])
        places[beyond] = np.searchsorted(self.starts, rows[beyond], side="right") - 1
        return places

    def of(self, rows: Indices) -> Indices:
        return self.images[self.places(rows)]


def pairs_by_keypoints(images: Sequence[int], fingerprint: Callable[[int], Fingerprint]) -> Indices:
    """(pairs, 2), the lower image first: those with most keypoints that match and lie alike. The best come first.

    `images` are in rising order. Their descriptors and their keypoints are read in turn, which halves the memory.
    """
    descriptors, owners = _joined(images, (fingerprint(image).descriptors for image in images), np.uint64)
    sortings = _similar_codes(descriptors[:, None], owners, _MAX_DESCRIPTOR_BITS, skip_common=True)
    del descriptors
    keypoints, _ = _joined(images, (fingerprint(image).keypoints for image in images), KEYPOINT)
    # A part holds all the matches of its lower images.
    part_rows = np.unique(owners.starts[owners.places(sortings[0][:: _CHUNK // len(sortings)] >> 32)])
    bounds = np.concatenate([[0], part_rows[1:], [len(keypoints)]]) << 32

    def count_votes(ends: tuple[int, int]) -> tuple[Indices, NDArray]:
        packed = np.concatenate([matches[slice(*np.searchsorted(matches, ends))] for matches in sortings])
        return _votes(np.sort(packed), keypoints, owners)

    pairs, votes, kept = np.empty((0, 2), np.int64), np.empty(0), 0
    for new_pairs, new_votes in map_threads(count_votes, pairwise(bounds)):
        pairs, votes = np.concatenate([pairs, new_pairs]), np.concatenate([votes, new_votes])
        if len(pairs) > 2 * kept + _CHUNK:
            pairs, votes = _best(pairs, votes, _BY_KEYPOINTS)
            kept = len(pairs)
    return _best(pairs, votes, _BY_KEYPOINTS)[0]


def pairs_by_layout(images: Sequence[int], fingerprint: Callable[[int], Fingerprint]) -> Indices:
    """The same for whole pictures, which finds those that are too small, noisy or stretched for keypoints."""
    per_image = (fingerprint(image).layouts.reshape(-1, LAYOUT_WORDS) for image in images)
    words, owners = _joined(images, per_image, np.uint64)
    layouts = words.reshape(-1, LAYOUT_WORDS)
    packed = np.sort(np.concatenate(_similar_codes(layouts, owners, _MAX_LAYOUT_BITS, skip_common=False)))
    first, second = _halves(packed[_starts(packed)])
    differing = _differing_bits(layouts[first], layouts[second])
    packed_pairs = owners.of(first) << 32 | owners.of(second)
    order = np.lexsort((differing, packed_pairs))
    closest = order[_starts(packed_pairs[order])]
    return _best(np.column_stack(_halves(packed_pairs[closest])), -differing[closest], _BY_LAYOUT)[0]


def _joined(images: Sequence[int], per_image: Iterable[NDArray], dtype: DTypeLike) -> tuple[NDArray, _Owners]:
    """The images' rows end to end, flat."""
    buffer, starts = bytearray(), [0]
    for rows in per_image:
        buffer += rows.tobytes()
        starts.append(starts[-1] + len(rows))
    return np.frombuffer(buffer, dtype), _Owners(np.array(images, np.int64), np.array(starts))


def _similar_codes(codes: Descriptors, owners: _Owners, max_bits: int, *, skip_common: bool) -> list[Indices]:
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
            parts.append(packed[owners.places(first) != owners.places(second)])
        found = np.concatenate(parts)
        found.sort()
        return found

    count = _SORTINGS_OF_MANY if len(codes) > _MANY_CODES else _SORTINGS
    return list(map_threads(side_by_side, range(count), min(core_count(), _MAX_SORTERS)))


def _differing_bits(first: Descriptors, second: Descriptors) -> NDArray[np.int16]:
    """Between the rows of two arrays of (rows, words)."""
    first_word, *other_words = np.bitwise_count(first ^ second).T
    return np.asarray(sum(other_words, first_word.astype(np.int16)))


def _sorted_rows(words: Descriptors, rng: np.random.Generator) -> Iterator[Indices]:
    """The rows in the order of 32 random bits of their words, in chunks that overlap by one."""
    bits = rng.permutation(_KEY_BITS)[:32]  # the last counts most
    weights = np.zeros((3, 2, 8), int)  # what each bit of the first three pairs of bytes adds to the key
    weights.flat[bits] = 1 << np.arange(32)
    by_byte = (weights @ (np.arange(256) >> np.arange(8)[:, None] & 1)).astype(np.uint32)
    tables = (by_byte[:, 1, :, None] | by_byte[:, 0, None, :]).reshape(3, -1)
    # Many words are sorted in parts, one for each value of the key's highest bits, to save memory.
    part_bits = [1 << bit for bit in bits[32 - (len(words) // _PART).bit_length() :].tolist()]
    keyed = np.empty((len(words), 2), "<u4")  # the row, and above it the key. Only what a part fills takes memory
    for values in product(*((0, bit) for bit in part_bits)):
        filled = 0
        for start in range(0, len(words), _CHUNK):
            chunk = words[start : start + _CHUNK]
            rows = np.flatnonzero(chunk & np.uint64(sum(part_bits)) == np.uint64(sum(values)))
            byte_pairs = chunk.take(rows).view("<u2").reshape(-1, 4).T[:3]
            part = keyed[filled : filled + len(rows)]
            part[:, 0], part[:, 1] = start + rows, sum(map(np.take, tables, byte_pairs, strict=True))
            filled += len(rows)
        ordered = keyed[:filled].view("<u8")[:, 0]
        ordered.sort()
        for start in range(0, len(ordered), _CHUNK):
            yield (ordered[start : start + _CHUNK + 1] & _LOW_HALF).astype(np.int64)


def _votes(packed: Indices, keypoints: Keypoints, owners: _Owners) -> tuple[Indices, NDArray]:
    """Pairs of images, and how often the sortings found those of their matches that agree with another."""
    starts = _starts(packed)
    repeats = np.diff(starts, append=len(packed))
    first, second = _halves(packed[starts])
    packed_pairs, pair_rows, counts = np.unique(
        owners.of(first) << 32 | owners.of(second), return_inverse=True, return_counts=True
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
