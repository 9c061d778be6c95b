"""Frames that lie close together in a video, whether it was imported as one or as numbered images."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mdata.core.sample import Sample
from mdata.curate.comparison import correlates
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.likeness import Likeness, Pair

NEIGHBOUR_S = 5.0  # frames of one clip that are no further apart than this
_NEIGHBOUR_FRAMES = 3  # the same where no time is known
_MIN_FRAMES = 20
_MIN_LINKED_SHARE = 0.7  # of the steps from one image to the next, in a video
_SAME_BACKGROUND_CORRELATION = 0.4
_NUMBERED = re.compile(r"(.*\D|)(\d+)(\D*\.\w+)")


def close_in_time(samples: Sequence[Sample]) -> Iterator[Pair]:
    clips = defaultdict(list)
    for row, sample in enumerate(samples):
        if sample.clip is not None and sample.time_s is not None:
            clips[sample.clip].append((sample.time_s, row))
    for frames in map(sorted, clips.values()):
        for place, (time_s, row) in enumerate(frames):
            for later in range(place + 1, len(frames)):
                later_s, later_row = frames[later]
                if later_s - time_s > NEIGHBOUR_S:
                    break
                yield row, later_row


def close_in_number(likeness: Likeness, families: DisjointSets) -> Iterator[Pair]:
    """Frames of a fixed camera that are in different families, as when something moved quickly between them.

    Numbered images are taken for a video if most of them are family of the next.
    """

    def has_same_background(first: int, second: int) -> bool:
        before, after = (likeness.fingerprint(row).preview for row in (first, second))
        return correlates(before, after, _SAME_BACKGROUND_CORRELATION)

    for rows in _numbered_series(likeness):
        linked = sum(families.connected(*pair) for pair in pairwise(rows))
        if linked < _MIN_LINKED_SHARE * (len(rows) - 1):
            continue
        for place, row in enumerate(rows):
            following = rows[place : place + 1 + _NEIGHBOUR_FRAMES]
            if all(families.connected(row, later) for later in following):
                continue
            for before, later in pairwise(following):
                if not has_same_background(before, later):
                    break
                yield min(row, later), max(row, later)


def _numbered_series(likeness: Likeness) -> list[list[int]]:
    """The rows of the images in one folder whose names differ only in their last number, in its order."""
    series = defaultdict(list)
    for row in likeness.digests:
        sample = likeness.samples[row]
        if sample.clip is None and (match := _NUMBERED.fullmatch(sample.file_name)):
            series[sample.path.parent, match[1], match[3]].append((int(match[2]), row))
    return [[row for _, row in sorted(frames)] for frames in series.values() if len(frames) >= _MIN_FRAMES]
