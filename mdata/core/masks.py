"""Between outlines and bitmaps or RLE. A bitmap here is a crop around one object, never a full frame."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mdata.core.geometry import join_rings
from mdata.core.objects import Flags, Outline, Ring

Runs = NDArray[np.int64]  # COCO's RLE: lengths of background and object in turn, down the columns

MAX_CORNERS = 600_000  # of one bitmap's outline
MAX_PARTS_AND_HOLES = 20_000
MAX_HOLES = 5_000  # of one part; hanging them on their slits takes quadratic time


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
    if not contours:
        return ()
    ring = cv2.approxPolyDP(max(contours, key=cv2.contourArea), 1.0, closed=True)[:, 0]
    # A contour runs through the centres of its outermost cells, so 0 and fine - 1 stand for the frame's edges.
    return (ring / (fine - 1) * (x1 - x0, y1 - y0) + (x0, y0),) if len(ring) >= 3 else ()


def outline_of_mask(mask: Flags, left: float = 0, top: float = 0) -> Outline:
    """The exact outline, along pixel edges, of a (rows, columns) crop whose corner is at `left`, `top`.

    Pixels that touch at a corner are one part. Noise past the limits raises ValueError.
    """
    if not mask.size:
        return ()
    padded = cv2.copyMakeBorder(mask.astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    if mask.size > MAX_PARTS_AND_HOLES:
        _refuse_noise(padded)
    # OpenCV's contours run through the centres of pixels. At twice the size, each centre is next to one corner.
    doubled = cv2.resize(padded, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return ()
    rings = [_pixel_corners(contour) + np.array([left, top], dtype=float) for contour in contours]
    parents = hierarchy[0, :, 3].tolist()
    parts = {index: [ring] for index, ring in enumerate(rings) if parents[index] < 0}
    for ring, parent in zip(rings, parents, strict=True):
        if parent >= 0:
            parts[parent].append(ring)
    if max(map(len, parts.values())) > MAX_HOLES:
        raise ValueError(f"its mask has more than {MAX_HOLES:,} holes; remove the noise from it")
    return tuple(join_rings(part) for part in reversed(parts.values()))  # OpenCV lists the lowest first


def _refuse_noise(padded: NDArray) -> None:
    # Where the edges in one row differ from those in the next there is a corner, or two that touch.
    corners = np.diff(np.diff(padded.view(np.int8), axis=0), axis=1)
    corner_count = np.count_nonzero(corners) + np.count_nonzero(abs(corners) == 2)
    if corner_count > MAX_CORNERS:
        raise ValueError(f"its mask has more than {MAX_CORNERS:,} corners; remove the noise, or cut it into tiles")
    if corner_count > 4 * MAX_PARTS_AND_HOLES:
        parts = cv2.connectedComponents(padded, connectivity=8)[0]
        holes = cv2.connectedComponents(1 - padded, connectivity=4)[0]
        if parts + holes > MAX_PARTS_AND_HOLES:
            raise ValueError(f"its mask has more than {MAX_PARTS_AND_HOLES:,} parts and holes; remove the noise")


def _pixel_corners(contour: NDArray) -> Ring:
    corners = (contour[:, 0] - 1) >> 1
    is_new = (corners != np.concatenate([corners[-1:], corners[:-1]])).any(axis=1)
    return corners[is_new]


def outline_of_runs(runs: Runs, height: int) -> Outline:
    """The exact outline of an RLE mask."""
    return outline_of_mask(*_crop_of_runs(runs, height))


def _crop_of_runs(runs: Runs, height: int) -> tuple[Flags, int, int]:
    """The bitmap of the rows and columns that the object is in, with its left and its top."""
    runs = runs[: len(runs) // 2 * 2].copy()  # without the background at the end
    if not runs[1::2].any():
        return np.zeros((0, 0), bool), 0, 0
    left, runs[0] = divmod(int(runs[0]), height)
    runs = np.append(runs, -runs.sum() % height)
    columns = mask_of_runs(runs).reshape(-1, height)
    top, bottom = np.flatnonzero(columns.any(axis=0))[[0, -1]]
    return columns[:, top : bottom + 1].T, left, int(top)


def mask_of_runs(runs: Runs) -> Flags:
    """The pixels in one line."""
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def fill_outline(canvas: NDArray, outline: Outline, value: int) -> None:
    """Give `value` to the pixels of a (rows, columns) array whose centres the outline covers."""
    from pycocotools import mask as coco_mask  # exact, where OpenCV also fills all that the edge touches

    for ring in outline:
        left, top = np.floor(ring.min(axis=0)).astype(int).clip(min=0)
        right, bottom = np.ceil(ring.max(axis=0)).astype(int).clip(min=0)
        crop = canvas[top:bottom, left:right]
        if crop.size:
            (runs,) = coco_mask.frPyObjects([(ring - (left, top)).ravel().tolist()], *crop.shape)
            crop[mask_of_runs(runs_of_text(runs["counts"].decode())).reshape(crop.shape[::-1]).T] = value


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
