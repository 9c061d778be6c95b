"""Which objects an effect has hidden."""

import cv2
import numpy as np

from mdata.core.images import Pixels
from mdata.core.objects import Flags, Floats

_CELLS = 12  # an object and its surroundings are judged on a grid of this many cells a side
_SAMPLES = 4  # pixels a side that are averaged into a cell, as an eye averages noise away
_MARGIN = 0.2
_MIN_LEVELS = 1.5  # contrast, in grey levels, below which JPEG leaves nothing
_FLAT_LEVELS = 0.5  # with less contrast, there was nothing to see in the clean picture either
_MIN_CORRELATION = 0.3  # with the clean picture, below which noise or dirt has taken over


def hidden(clean: Pixels, degraded: Pixels, boxes_xyxy: Floats) -> Flags:
    """For each box, whether what the clean picture shows there has sunk out of sight.

    An object that was faint to begin with was labelled all the same, so it counts only once half of it is lost.
    """
    if not len(boxes_xyxy):
        return np.zeros(0, dtype=bool)
    cells = np.array([_cells(image, box) for image in (clean, degraded) for box in boxes_xyxy.tolist()])
    before, after = pairs = cells.reshape(2, len(boxes_xyxy), -1)
    clean_contrast, degraded_contrast = np.sqrt(np.einsum("ibc,ibc->ib", pairs, pairs) / pairs.shape[2]) + 1e-3
    remaining = np.einsum("bc,bc->b", before, after) / pairs.shape[2] / clean_contrast  # in grey levels
    is_halved = (remaining < clean_contrast / 2) & (clean_contrast > _FLAT_LEVELS)
    is_lost = (remaining < _MIN_LEVELS) | (remaining / degraded_contrast < _MIN_CORRELATION)
    return np.asarray(is_halved & is_lost)


def _cells(image: Pixels, box_xyxy: list[float]) -> Floats:
    """(cells, cells, 3), less the mean colour."""
    x0, y0, x1, y1 = box_xyxy
    across, down = _MARGIN * (x1 - x0) + 1, _MARGIN * (y1 - y0) + 1
    crop = image[max(0, int(y0 - down)) : int(y1 + down) + 1, max(0, int(x0 - across)) : int(x1 + across) + 1]
    sampled = cv2.resize(crop, (_CELLS * _SAMPLES,) * 2, interpolation=cv2.INTER_NEAREST).astype(np.float32)
    grid = cv2.resize(sampled, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    return np.asarray(grid - np.array(cv2.mean(grid)[:3]), dtype=float)
