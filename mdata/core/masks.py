"""Between outlines and bitmaps or RLE. A bitmap here is a crop around one object, never a full frame."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from mdata.core.geometry import from_region
from mdata.core.objects import Flags, Outline

Runs = NDArray[np.int64]  # COCO's RLE: lengths of background and object in turn, down the columns


def mask_of_outline(outline: Outline, frame_xyxy: Sequence[float], cells: int) -> NDArray[np.uint8]:
    """How much of each cell of a (cells, cells) grid over the frame the outline covers, 0 to 255."""
    x0, y0, x1, y1 = frame_xyxy
    fine = 4 * cells
    mask = np.zeros((fine, fine), np.uint8)
    for ring in outline:
        centred = (ring - (x0, y0)) * (fine / max(x1 - x0, 1e-6), fine / max(y1 - y0, 1e-6)) - 0.5
        cv2.fillPoly(mask, [np.rint(centred * 16).astype(np.int32)], 255, shift=4)
    return np.asarray(cv2.resize(mask, (cells, cells), interpolation=cv2.INTER_AREA), dtype=np.uint8)


def outline_of_field(field: NDArray[np.float32], frame_xyxy: Sequence[float]) -> Outline:
    """A smooth outline of the largest patch where a coarse grid over the frame is above zero."""
    x0, y0, x1, y1 = frame_xyxy
    fine = 6 * len(field)
    inside = (cv2.resize(field, (fine, fine), interpolation=cv2.INTER_LINEAR) > 0).astype(np.uint8)
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    ring = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 1.0, True)[:, 0] if contours else np.empty((0, 2))
    # A contour runs through the centres of its outermost cells, so 0 and fine - 1 stand for the frame's edges.
    return (ring / (fine - 1) * (x1 - x0, y1 - y0) + (x0, y0),) if len(ring) >= 3 else ()


def outline_of_mask(mask: Flags, left: float = 0, top: float = 0) -> Outline:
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
