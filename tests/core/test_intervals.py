import numpy as np
import pytest
from scipy import stats

from mdata.core.intervals import interval


@pytest.mark.parametrize("units", [5, 8, 30, 200])
def test_the_interval_of_a_mean_is_about_students(units):
    rng = np.random.default_rng(0)
    values = stats.norm.ppf((np.arange(units) + 0.5) / units)
    wanted = stats.t.interval(0.95, units - 1, scale=stats.sem(values))
    assert interval(rng.choice(values, (20_000, units)).mean(axis=1), units) == pytest.approx(wanted, rel=0.04)
    weighted = rng.dirichlet(np.ones(units), 20_000) @ values
    assert interval(weighted, units, bayesian=True) == pytest.approx(wanted, rel=0.04)
