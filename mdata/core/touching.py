"""Which boxes touch which, without a table of all pairs: that of one crowded image could take gigabytes."""

from collections.abc import Iterator

import numpy as np

from mdata.core.objects import Floats, Indices

_FEW_PAIRS = 4096
_PAIRS_AT_ONCE = 1 << 20
_LANE_PX = 1e6  # images are laid side by side, this far apart


def touching(
    first_xyxy: Floats, second_xyxy: Floats, images: tuple[Indices, Indices] | None = None
) -> tuple[Indices, Indices]:
    """The rows of each pair that overlaps or shares an edge, in order. `images` numbers the image of every box."""
    if images is None and len(first_xyxy) * len(second_xyxy) <= _FEW_PAIRS:
        own, other = first_xyxy[:, None], second_xyxy[None]
        rows, columns = np.nonzero(((own[..., :2] <= other[..., 2:]) & (other[..., :2] <= own[..., 2:])).all(axis=2))
        return rows, columns
    first_x, second_x = (
        boxes.T[::2].clip(-0.4 * _LANE_PX, 0.4 * _LANE_PX) + _LANE_PX * np.asarray(lanes)
        for boxes, lanes in zip((first_xyxy, second_xyxy), images or (0, 0), strict=True)
    )
    (first_top, first_bottom), (second_top, second_bottom) = first_xyxy.T[1::2], second_xyxy.T[1::2]
    found = [np.empty(0, np.intp)]

    def keep(first: Indices, second: Indices) -> None:
        level = (first_top[first] <= second_bottom[second]) & (second_top[second] <= first_bottom[first])
        found.append(first[level] * len(second_xyxy) + second[level])

    # Of two spans that overlap, one begins within the other.
    for first, second in _beginning_within(first_x, second_x[0], also_at_start=True):
        keep(first, second)
    for second, first in _beginning_within(second_x, first_x[0], also_at_start=False):
        keep(first, second)
    return np.divmod(np.sort(np.concatenate(found)), max(len(second_xyxy), 1))


def _beginning_within(spans: Floats, starts: Floats, *, also_at_start: bool) -> Iterator[tuple[Indices, Indices]]:
    """Each span of (2, spans) with each of the `starts` that lies in it, a part at a time."""
    order = np.argsort(starts)
    low = np.searchsorted(starts[order], spans[0], "left" if also_at_start else "right")
    counts = np.maximum(np.searchsorted(starts[order], spans[1], "right") - low, 0)
    for rows in np.array_split(np.arange(len(low)), counts.sum() // _PAIRS_AT_ONCE + 1):
        each = counts[rows]
        yield np.repeat(rows, each), order[np.arange(each.sum()) + np.repeat(low[rows] - (each.cumsum() - each), each)]
