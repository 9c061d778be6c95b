"""The audit's checks of images that share pixels: exact copies, re-encoded copies and overlapping views."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from mdata.core.geometry import box_areas, moved_boxes, paired_ious, shared_areas
from mdata.core.objects import NO_OBJECTS
from mdata.core.sample import Sample
from mdata.core.touching import touching
from mdata.curate.comparison import SAME_PICTURE, Comparison
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.finding import Finding
from mdata.curate.likeness import Likeness, Pair

Groups = list[list[int]]

_MIN_IN_VIEW = 0.8  # of an object's box
_MIN_IOU = 0.05  # a turn loosens a box, so any real overlap counts as the same object


def check_copies(likeness: Likeness) -> list[Finding]:
    samples = likeness.samples
    links = {pair: link for pair, link in likeness.related(likeness.candidates) if link.is_copy}
    pictures = _pictures(likeness, links)
    picture_of = {row: rows[0] for rows in pictures for row in rows}
    re_encoded = [rows for rows in pictures if len({likeness.digests[row] for row in rows}) > 1]
    overlapping = [(a, b) for a, b in links if picture_of.get(a, a) != picture_of.get(b, b)]
    links |= {(rows[0], row): SAME_PICTURE for rows in likeness.identical for row in rows[1:]}
    disagreeing = [pair for pair, link in links.items() if _disagree(likeness, pair, link)]
    disagreeing_rows = {row for pair in disagreeing for row in pair}

    def ids(groups: Sequence[Sequence[int]]) -> list[list[str]]:
        return [[samples[row].id for row in rows] for rows in groups]

    def finding(kind: str, groups: Groups, what: str, cure: str) -> Finding:
        sample_ids = [samples[row].id for rows in groups for row in rows]
        return Finding(
            kind, f"Images that {what}: {len(sample_ids)}. Groups: {len(groups)}.", cure, sample_ids, ids(groups)
        )

    return [
        finding(
            "duplicates",
            [_best_first(samples, rows) for rows in likeness.identical],
            "have an exact copy",
            "Keep one of each group.",
        ),
        finding(
            "re-encoded copies",
            re_encoded,
            "have a copy that was compressed, resized, mirrored, turned or brightened",
            "Keep the best of each group.",
        ),
        finding(
            "overlapping views",
            [_best_first(samples, rows) for rows in _joined(len(samples), overlapping)],
            "share a part with another, as tiles, crops and video frames do",
            "None is needed: folds keep them together.",
        ),
        Finding(
            "duplicates that disagree",
            f"Pairs of copies in which an object is missing from one, or of another class: {len(disagreeing)}.",
            "The view puts them side by side; correct the wrong one in the App.",
            list(dict.fromkeys(samples[row].id for pair in sorted(disagreeing) for row in pair)),
            ids([rows for rows in pictures if len(disagreeing_rows.intersection(rows)) > 1]),
        ),
    ]


def _joined(count: int, pairs: Sequence[Pair]) -> Groups:
    sets = DisjointSets(count)
    for pair in pairs:
        sets.merge(*pair)
    return [rows for rows in sets.groups() if len(rows) > 1]


def _pictures(likeness: Likeness, links: Mapping[Pair, Comparison]) -> Groups:
    """The rows of each picture that is there more than once, with the best copy first."""
    pairs = [pair for pair, link in links.items() if link.is_same_picture]
    pairs += [(rows[0], row) for rows in likeness.identical for row in rows[1:]]
    chains = _joined(len(likeness.samples), pairs)
    return [
        rows for chain in chains for rows in _split(likeness, _best_first(likeness.samples, chain)) if len(rows) > 1
    ]


def _split(likeness: Likeness, rows: list[int]) -> Iterator[list[int]]:
    """A slow video drifts from frame to frame. So each copy must show the same picture as the one that is kept."""
    while rows:
        best, *others = rows
        exact = {row for row in others if likeness.digests[row] == likeness.digests[best]}
        pairs = [(best, row) for row in others if row not in exact and not _are_frames(likeness.samples, best, row)]
        copies = exact | {row for (_, row), link in likeness.related(pairs) if link.is_same_picture}
        yield [best, *(row for row in others if row in copies)]
        rows = [row for row in others if row not in copies]


def _are_frames(samples: Sequence[Sample], first: int, second: int) -> bool:
    return samples[first].clip is not None and samples[first].clip == samples[second].clip


def _best_first(samples: Sequence[Sample], rows: Sequence[int]) -> list[int]:
    """Labelled, with the most objects and outlines, the largest, the least compressed, and then the earliest."""

    def merit(row: int) -> tuple[int, ...]:
        sample, file_bytes = samples[row], 0
        objects = sample.objects or NO_OBJECTS
        with suppress(OSError):
            file_bytes = os.path.getsize(sample.path)
        outlines = sum(map(bool, objects.outlines))
        return sample.is_labelled, len(objects), outlines, sample.width * sample.height, file_bytes, -row

    return sorted(rows, key=merit, reverse=True)


def _disagree(likeness: Likeness, pair: Pair, link: Comparison) -> bool:
    first, second = pair
    if not (likeness.samples[first].is_labelled and likeness.samples[second].is_labelled):
        return False
    return _lacks_an_object(likeness, first, second, link) or _lacks_an_object(likeness, second, first, link.reversed())


def _lacks_an_object(likeness: Likeness, source: int, target: int, link: Comparison) -> bool:
    """Whether `target` shows an object of `source` without a label of its class."""
    source_labels, target_labels = (
        np.array((likeness.samples[row].objects or NO_OBJECTS).targets.labels, dtype=str) for row in (source, target)
    )
    # In thousandths, which are about pixels.
    moved = 1000 * moved_boxes(likeness.boxes(source), np.reshape(link.matrix, (2, 3)))
    boxes, overlap = 1000 * likeness.boxes(target), 1000 * np.array(link.overlaps_xyxy[1])
    is_lacking = shared_areas(moved, overlap) > _MIN_IN_VIEW * box_areas(moved)
    rows, partners = touching(moved, boxes)
    is_same = (paired_ious(moved[rows], boxes[partners]) > _MIN_IOU) & (source_labels[rows] == target_labels[partners])
    is_lacking[rows[is_same]] = False
    return bool(is_lacking.any())
