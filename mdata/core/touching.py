"""Which boxes touch which, without a table of all pairs: that of one crowded image could take gigabytes.

It sweeps along x. shapely's STRtree gives the same pairs, but must first make a geometry of each box: it takes 1.5
times as long on 30 images of 1,000 rocks, and 4 to 7 times as long on thousands of small images.
"""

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
        first, second = first_xyxy[:, None], second_xyxy[None]
        spans_meet = (first[..., :2] <= second[..., 2:]) & (second[..., :2] <= first[..., 2:])
        rows, columns = np.nonzero(spans_meet.all(axis=2))
        return rows, columns
    first_x, second_x = (
        boxes.T[::2].clip(-0.4 * _LANE_PX, 0.4 * _LANE_PX) + _LANE_PX * np.asarray(lanes)
        for boxes, lanes in zip((first_xyxy, second_xyxy), images or (0, 0), strict=True)
    )
    (first_top, first_bottom), (second_top, second_bottom) = first_xyxy.T[1::2], second_xyxy.T[1::2]
    pair_codes = [np.empty(0, np.intp)]  # row * len(second_xyxy) + column

    def keep_if_level(rows: Indices, columns: Indices) -> None:
        is_level = (first_top[rows] <= second_bottom[columns]) & (second_top[columns] <= first_bottom[rows])
        pair_codes.append(rows[is_level] * len(second_xyxy) + columns[is_level])

    # Of two spans that overlap, one begins within the other.
    for rows, columns in _beginning_within(first_x, second_x[0], also_at_start=True):
        keep_if_level(rows, columns)
    for columns, rows in _beginning_within(second_x, first_x[0], also_at_start=False):
        keep_if_level(rows, columns)
    return np.divmod(np.sort(np.concatenate(pair_codes)), max(len(second_xyxy), 1))


def _beginning_within(spans: Floats, starts: Floats, *, also_at_start: bool) -> Iterator[tuple[Indices, Indices]]:
    """Each span of (2, spans) with each of the `starts` that lies in it, a part at a time."""
    order = np.argsort(starts)
    low = np.searchsorted(starts[order], spans[0], "left" if also_at_start else "right")
    counts = np.maximum(np.searchsorted(starts[order], spans[1], "right") - low, 0)
    for rows in np.array_split(np.arange(len(low)), counts.sum() // _PAIRS_AT_ONCE + 1):
        row_counts = counts[rows]
        first_pairs = row_counts.cumsum() - row_counts  # where each row's pairs begin in this part
        positions = np.arange(row_counts.sum()) + np.repeat(low[rows] - first_pairs, row_counts)
        yield np.repeat(rows, row_counts), order[positions]
