"""What is too small to outline, by the method that Split-Online published, and the sieve analysis that sets it."""

import csv
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdata.core.errors import MdataError
from mdata.core.objects import Floats

USUAL_FACTOR = 0.5  # of the unoutlined area; the rest is taken for shadow and the gaps between rocks
MOST_FACTOR = 5.0  # above 1, it makes up for the fines that lie hidden below the surface

_PIECES = 40
_UNIFORMITIES = (0.8, 3.0)  # Rosin-Rammler's n, as blasted rock has it


def fines_below(resolved_mm: float, sizes_mm: Floats, weights: Floats, unseen: float) -> tuple[Floats, Floats]:
    """Sizes and weights that stand for one photo's rocks below `resolved_mm`, and for the weight `unseen`.

    They follow the Rosin-Rammler curve through the shares that pass that size and 1.5 times it.
    """
    passing = unseen + np.array([weights[sizes_mm < factor * resolved_mm].sum() for factor in (1, 1.5)])
    if not passing[0]:
        return np.empty(0), np.empty(0)
    lower, upper = np.minimum(passing / (unseen + weights.sum()), 0.99).tolist()
    uniformity = np.clip(math.log(math.log1p(-upper) / math.log1p(-lower)) / math.log(1.5), *_UNIFORMITIES)
    shares = lower * (np.arange(_PIECES) + 0.5) / _PIECES
    sizes = resolved_mm * (np.log1p(-shares) / math.log1p(-lower)) ** (1 / uniformity)
    return sizes, np.full(_PIECES, passing[0] / _PIECES)


class Sieving(NamedTuple):
    sizes_mm: Floats
    passing: Floats  # 0 to 1

    @classmethod
    def read(cls, file: Path) -> "Sieving":
        """Each row is a size in mm and the per cent that passes it. The first may be a header, in any encoding."""
        cure = "A sieve analysis is a CSV file with two columns: the size in mm, and the per cent that passes it."
        if not file.is_file():
            raise MdataError(f"{file} is not a file. {cure}")
        rows = []
        for number, line in enumerate(file.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
            try:
                cells = [cell.strip().removesuffix("%") for cell in next(csv.reader([line]), [])]
                if any(cells):
                    size_mm, percent = map(float, cells[:2])
                    rows.append((size_mm, percent))
            except (ValueError, csv.Error) as error:
                if number > 1:
                    raise MdataError(f"{file}, line {number}: expected two numbers. {cure}") from error
        sizes, percents = np.reshape(sorted(rows), (-1, 2)).T
        in_range = (sizes > 0) & np.isfinite(sizes) & (percents >= 0) & (percents <= 100)
        if not in_range.all() or (np.diff(percents) < 0).any() or not ((percents > 1) & (percents < 100)).any():
            raise MdataError(f"{file}: the per cents must lie from 0 to 100, and grow with the size. {cure}")
        return cls(sizes, percents / 100)
