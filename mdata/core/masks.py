"""Between outlines and bitmaps. A bitmap here is a crop around one object, never a full frame."""

import numpy as np
import shapely
from numpy.typing import NDArray

from mdata.core.geometry import from_region
from mdata.core.objects import Outline


def outline_of_mask(mask: NDArray[np.bool_], left: float = 0, top: float = 0) -> Outline:
    """The exact outline, along pixel edges, of a (rows, columns) crop whose corner is at `left`, `top`."""
    edges = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(np.int8), axis=1)
    rows, starts = np.nonzero(edges == 1)
    ends = np.nonzero(edges == -1)[1]
    runs = shapely.box(starts + left, rows + top, ends + left, rows + top + 1)
    return from_region(shapely.union_all(runs).simplify(0))
