"""95% intervals from resamples."""

import math

import numpy as np

from mdata.core.objects import Floats

Interval = tuple[float, float]

# Student's t at 97.5% as a series in 1 / (degrees of freedom), within 0.3% from 4 up. scipy is slow to import.
_T_SERIES = (1.96, 2.372, 2.823, 2.556)


def interval(draws: Floats, units: int, *, bayesian: bool = False) -> Interval:
    """The middle 95% of the `draws`, widened as Student's t is for the number of `units` that were resampled.

    Few units vary less than their population does: of five, the middle 95% holds the truth only about 8 times in 10.
    Draws with exponential weights, the `bayesian` bootstrap, vary less still.
    """
    low, middle, high = np.nanquantile(draws, [0.025, 0.5, 0.975]).tolist()
    student_t = sum(term / (units - 1) ** power for power, term in enumerate(_T_SERIES))
    widening = student_t / _T_SERIES[0] * math.sqrt((units + bayesian) / (units - 1))
    return middle - widening * (middle - low), middle + widening * (high - middle)
