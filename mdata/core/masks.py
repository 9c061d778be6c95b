"""From bitmaps and RLE to outlines. A bitmap here is a crop around one object, never a full frame."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mdata.core.geometry import from_region
from mdata.core.objects import Outline

Runs = NDArray[np.int64]  # COCO's RLE: lengths of background and object in turn, down the columns


def outline_of_mask(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> Outline:
    """The exact outline, along pixel edges, of a (rows, columns) crop whose corner is at `left`, `top`."""
    edges = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(np.int8), axis=1)
    rows, starts = np.nonzero(edges == 1)
    ends = np.nonzero(edges == -1)[1]
    return _outline_of_boxes(shapely.box(starts + left, rows + top, ends + left, rows + top + 1))


def outline_of_runs(runs: Runs, height: int) -> Outline:
    """The exact outline of an RLE mask."""
    ends = np.cumsum(runs)[1::2]
    starts = ends - runs[1::2]
    strips = [
        (column, max(start - column * height, 0), column + 1, min(end - column * height, height))
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        if end > start
        for column in range(start // height, (end - 1) // height + 1)
    ]
    return _outline_of_boxes(shapely.box(*np.reshape(strips, (-1, 4)).T))


def runs_of_text(text: str) -> Runs:
    """The runs of a compressed RLE, which pycocotools gives only as a full-frame bitmap.

    A number is five bits a character, low bits first; from the fourth on it is relative to the run two back.
    """
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        if not 0 <= bits < 64 or shift > 40:
            raise ValueError("its RLE text is damaged")
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            value -= (1 << shift) if bits & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return np.array(runs, dtype=np.int64)


def _outline_of_boxes(boxes: Any) -> Outline:
    return from_region(shapely.union_all(boxes).simplify(0))
