import numpy as np
import pytest

from mdata.core.objects import Objects, Shape
from mdata.measure.clearance import Clearance

CONVEYOR = Shape("conveyor", (0, 10, 100, 20))


def tamper(top):
    return Shape("tamper", (40, top, 60, top + 30))


@pytest.mark.parametrize(
    ("shapes", "gap"),
    [
        ([CONVEYOR, tamper(40)], (200, "safe")),
        ([CONVEYOR, tamper(25)], (50, "too high")),
        ([CONVEYOR, tamper(15)], (-50, "too high")),
        ([CONVEYOR, tamper(90)], (700, "too low")),
        ([CONVEYOR, tamper(40), tamper(90)], (700, "too low")),
        ([CONVEYOR, Shape("tamper", (200, 40, 220, 50))], (200, "safe")),
        ([CONVEYOR], (None, "unknown")),
        ([tamper(40)], (None, "unknown")),
        (
            [Shape("conveyor", outline=(np.array([(0.0, 0), (100, 50), (100, 60), (0, 10)]),)), tamper(60)],
            (200, "safe"),
        ),
    ],
)
def test_the_gap_and_its_verdict(shapes, gap):
    assert Clearance("tamper", "conveyor", 100, 500, mm_per_pixel=10).judge(Objects.of(shapes)) == gap


def test_a_machine_that_works_above():
    assert Clearance("conveyor", "tamper", 30, above=True).judge(Objects.of([CONVEYOR, tamper(40)])) == (20, "too low")
