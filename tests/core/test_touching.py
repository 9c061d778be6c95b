import numpy as np
import pytest

from mdata.core import touching as module
from mdata.core.touching import touching


@pytest.mark.parametrize("counts", [(0, 5), (5, 0), (20, 30), (300, 200)])
@pytest.mark.parametrize("image_count", [None, 3])
def test_the_pairs_are_those_of_the_full_table(counts, image_count, monkeypatch):
    monkeypatch.setattr(module, "_PAIRS_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    first, second = (np.sort(rng.integers(-5, 25, (n, 2, 2)), axis=1).reshape(n, 4).astype(float) for n in counts)
    images = image_count and tuple(rng.integers(image_count, size=n) for n in counts)
    expected = [
        (row, column)
        for row, (x0, y0, x1, y1) in enumerate(first.tolist())
        for column, (left, top, right, bottom) in enumerate(second.tolist())
        if x0 <= right and left <= x1 and y0 <= bottom and top <= y1
        if not images or images[0][row] == images[1][column]
    ]
    assert list(zip(*touching(first, second, images), strict=True)) == expected
