"""The audit's checks of images that share pixels: exact copies, re-encoded copies and overlapping views."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from mdata.core.geometry import box_areas, moved_boxes, paired_ious, shared_areas
from mdata.core.objects import NO_OBJECTS
from mdata.core.sample import Sample
from mdata.core.touching import touching
from mdata.curate.comparison import SAME_PICTURE, Comparison
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.finding import COPIES, Finding, all_have_own_labels
from mdata.curate.likeness import Likeness, Pair
from mdata.pages.language import sentences, tr

Groups = list[list[int]]  # rows of `Likeness.samples`
Links = Mapping[Pair, Comparison]

_WELL_KEPT_SHARE = 0.7  # of the largest file. Saving a JPEG again can make it a little larger, but no better
_MIN_IN_VIEW = 0.8  # of an object's box
_MIN_IOU, _MIN_TURNED_IOU = 0.3, 0.05  # a free turn loosens a box, so any real overlap counts as the same object


def check_copies(likeness: Likeness, priorities: Mapping[str, int]) -> list[Finding]:
    """Of copies, one with a higher priority is the best, whatever its quality."""
    samples = likeness.samples
    links = {pair: link for pair, link in likeness.related(likeness.candidates) if link.is_copy}
    to_best = dict(_links_to_best_copies(likeness, links, priorities))
    pictures = _stars(to_best)
    exact = [_best_first(samples, rows, priorities) for rows in likeness.identical]
    to_best_exact = {(best, row): SAME_PICTURE for best, *others in exact for row in others}
    re_encoded = [rows for rows in pictures if len({likeness.digests[row] for row in rows}) > 1]
    best_of = {row: best for best, row in to_best}
    overlaps = {(a, b): link for (a, b), link in links.items() if best_of.get(a, a) != best_of.get(b, b)}
    views = _joined(len(samples), overlaps)
    disagreeing, disputed_ids = _disagreements(likeness, to_best)
    disagreeing_overlaps, disputed_overlap_ids = _disagreements(likeness, overlaps)

    def finding(kind: str, groups: Groups, message: str, cure: str, object_ids: dict[str, list[str]]) -> Finding:
        id_groups = [[samples[row].id for row in rows] for rows in groups]
        sample_ids = list(dict.fromkeys(id_ for ids in id_groups for id_ in ids))
        counts = tr("Images: {images:,}. Groups: {groups:,}.", images=len(sample_ids), groups=len(groups))
        object_ids = {id_: object_ids[id_] for id_ in sample_ids if id_ in object_ids}
        if kind in COPIES and all_have_own_labels(id_groups, object_ids):
            cure = tr("Each of these copies has a label that the best copy lacks. Correct their labels first.")
        return Finding(kind, sentences([message, counts]), cure, sample_ids, id_groups, object_ids=object_ids)

    keep_the_best = tr("Keep the best copy of each group, and exclude the others.")
    return [
        finding(
            "duplicates",
            exact,
            tr("Exactly the same picture appears more than once."),
            keep_the_best,
            _labels_lacking_in_first(likeness, to_best_exact),
        ),
        finding(
            "re-encoded copies",
            re_encoded,
            tr("A picture appears again: compressed, resized, mirrored, rotated or brightened."),
            keep_the_best,
            _labels_lacking_in_first(likeness, to_best),
        ),
        finding(
            "duplicates that disagree",
            _stars(disagreeing),
            tr("An object is labelled in one copy, and missing or of another class in the other."),
            tr("Correct the wrong labels, or keep only the best copy."),
            disputed_ids,
        ),
        finding(
            "overlapping views",
            views,
            tr("Pictures share a part, as tiles, crops, rotated copies and video frames do."),
            tr("No fix is needed: mdata's folds and splits keep them together."),
            {},
        ),
        finding(
            "overlaps that disagree",
            [list(pair) for pair in disagreeing_overlaps],
            tr("An object that two pictures show is labelled in one, and missing or of another class in the other."),
            tr("Correct the wrong labels."),
            disputed_overlap_ids,
        ),
    ]


def _joined(count: int, pairs: Iterable[Pair]) -> Groups:
    sets = DisjointSets(count)
    for pair in pairs:
        sets.merge(*pair)
    return [rows for rows in sets.groups() if len(rows) > 1]


def _stars(pairs: Iterable[Pair]) -> Groups:
    """Each first row, followed by all that it is paired with."""
    partners = defaultdict(list)
    for first, second in pairs:
        partners[first].append(second)
    return [[first, *others] for first, others in partners.items()]


def _links_to_best_copies(
    likeness: Likeness, links: Links, priorities: Mapping[str, int]
) -> Iterator[tuple[Pair, Comparison]]:
    """From the best copy of each picture to each of its other copies.

    A slow video drifts from frame to frame. So each copy must show the same picture as the one that is kept.
    """
    samples, digests = likeness.samples, likeness.digests
    pairs = [pair for pair, link in links.items() if link.is_same_picture]
    pairs += [(rows[0], row) for rows in likeness.identical for row in rows[1:]]
    for chain in _joined(len(samples), pairs):
        rows = _best_first(samples, chain, priorities)
        while rows:
            best, *others = rows
            copies = {(best, row): SAME_PICTURE for row in others if digests[row] == digests[best]}
            unsure = [
                (best, row) for row in others if (best, row) not in copies and not _are_frames(samples, best, row)
            ]
            copies |= {pair: link for pair, link in likeness.related(unsure) if link.is_same_picture}
            yield from copies.items()
            rows = [row for row in others if (best, row) not in copies]


def _are_frames(samples: Sequence[Sample], first: int, second: int) -> bool:
    return samples[first].clip is not None and samples[first].clip == samples[second].clip


def _best_first(samples: Sequence[Sample], rows: Sequence[int], priorities: Mapping[str, int]) -> list[int]:
    file_bytes = dict.fromkeys(rows, 0)
    for row in rows:
        with suppress(OSError):
            file_bytes[row] = os.path.getsize(samples[row].path)
    enough_bytes = _WELL_KEPT_SHARE * max(file_bytes.values())

    def merit(row: int) -> tuple[int, ...]:
        sample = samples[row]
        objects = sample.objects or NO_OBJECTS
        return (
            priorities.get(sample.id, 0),
            sample.is_labelled,
            len(objects),
            sum(map(bool, objects.outlines)),
            sample.width * sample.height,
            file_bytes[row] >= enough_bytes,
            -len(sample.file_name),  # `a.jpg` before `a - Copy.jpg`
            -row,
        )

    return sorted(rows, key=merit, reverse=True)


def _disagreements(likeness: Likeness, links: Links) -> tuple[list[Pair], dict[str, list[str]]]:
    """The pairs whose labels differ; and by sample id, the objects that a partner lacks."""
    samples = likeness.samples
    pairs = []
    object_ids: dict[str, list[str]] = defaultdict(list)
    for (first, second), link in links.items():
        if samples[first].is_labelled and samples[second].is_labelled:
            lacking = {
                first: _lacking_objects(likeness, first, second, link),
                second: _lacking_objects(likeness, second, first, link.reversed()),
            }
            pairs += [(first, second)] if any(lacking.values()) else []
            for row, ids in lacking.items():
                object_ids[samples[row].id] += ids
    return pairs, {id_: list(dict.fromkeys(ids)) for id_, ids in object_ids.items() if ids}


def _labels_lacking_in_first(likeness: Likeness, links: Links) -> dict[str, list[str]]:
    """By the sample id of the second of a pair."""
    lacking = {
        likeness.samples[second].id: _lacking_objects(likeness, second, first, link.reversed())
        for (first, second), link in links.items()
    }
    return {id_: ids for id_, ids in lacking.items() if ids}


def _lacking_objects(likeness: Likeness, source: int, target: int, link: Comparison) -> list[str]:
    """The ids of the objects of `source` that `target` shows without a label of their class."""
    source_objects, target_objects = ((likeness.samples[row].objects or NO_OBJECTS).targets for row in (source, target))
    # In thousandths, which are about pixels.
    moved = 1000 * moved_boxes(likeness.boxes(source), np.reshape(link.matrix, (2, 3)))
    boxes, overlap = 1000 * likeness.boxes(target), 1000 * np.array(link.overlaps_xyxy[1])
    is_lacking = shared_areas(moved, overlap) > _MIN_IN_VIEW * box_areas(moved)
    rows, partners = touching(moved, boxes)
    is_same = paired_ious(moved[rows], boxes[partners]) > (_MIN_IOU if link.is_same_picture else _MIN_TURNED_IOU)
    is_same &= np.array(source_objects.labels, dtype=str)[rows] == np.array(target_objects.labels, dtype=str)[partners]
    is_lacking[rows[is_same]] = False
    return [source_objects.ids[row] for row in np.flatnonzero(is_lacking)]
