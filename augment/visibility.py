"""Which objects an effect has hidden."""

import cv2
import numpy as np

from mdata.core.images import Pixels
from mdata.core.objects import Flags, Floats

_CELLS = 12  # an object and its surroundings are judged on a grid of this many cells a side
_SAMPLES = 4  # pixels a side that are averaged into a cell, as an eye averages noise away
_MARGIN = 0.2
_MIN_LEVELS = 1.5  # contrast, in grey levels, below which JPEG leaves nothing
_MIN_LIKENESS = 0.3  # correlation with the clean picture, below which noise or dirt has taken over


def hidden(clean: Pixels, degraded: Pixels, boxes_xyxy: Floats) -> Flags:
    """For each box, whether what the clean picture shows there has sunk out of sight.

    An object that was faint to begin with was labelled all the same, so it counts only once half of it is lost.
    """
    if not len(boxes_xyxy):
        return np.zeros(0, dtype=bool)
    before, after = (_cells(image, boxes_xyxy) for image in (clean, degraded))
    contrast = np.sqrt(np.square(before).mean(axis=1)) + 1e-3
    remaining = (before * after).mean(axis=1) / contrast
    likeness = remaining / (np.sqrt(np.square(after).mean(axis=1)) + 1e-3)
    return (remaining < contrast / 2) & ((remaining < _MIN_LEVELS) | (likeness < _MIN_LIKENESS)) & (contrast > 0.5)


def _cells(image: Pixels, boxes_xyxy: Floats) -> Floats:
    """(boxes, cells * cells * 3), less each box's mean colour."""
    side = _CELLS * _SAMPLES
    grids = np.empty((len(boxes_xyxy), _CELLS, _CELLS, 3))
    for grid, (x0, y0, x1, y1) in zip(grids, boxes_xyxy.tolist(), strict=True):
        across, down = _MARGIN * (x1 - x0) + 1, _MARGIN * (y1 - y0) + 1
        crop = image[max(0, int(y0 - down)) : int(y1 + down) + 1, max(0, int(x0 - across)) : int(x1 + across) + 1]
        sampled = cv2.resize(crop, (side, side), interpolation=cv2.INTER_NEAREST).astype(np.float32)
        grid[:] = cv2.resize(sampled, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    return (grids - grids.mean(axis=(1, 2), keepdims=True)).reshape(len(grids), -1)
