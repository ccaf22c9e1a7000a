"""The compiled building blocks against NumPy."""

import numpy as np
import pytest

from bayes_dens._numerics.fastexp import exp, log
from bayes_dens._numerics.jit import jit
from bayes_dens._numerics.threads import in_threads


def test_exp_and_log_match_numpy():
    x = np.r_[np.linspace(-708, 709, 5001), np.linspace(-1, 1, 1001)]
    np.testing.assert_allclose([exp(v) for v in x], np.exp(x), rtol=1e-15)
    np.testing.assert_allclose([log(v) for v in np.exp(x)], np.log(np.exp(x)), rtol=1e-15)
    assert exp(-np.inf) == exp(-1e300) == 0
    assert np.isnan(exp(np.nan))


def test_a_kernel_with_nowhere_to_cache_still_runs():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)
    assert jit(namespace["double"])(2) == 4


@pytest.mark.parametrize(("n", "cost"), [(0, 1e9), (1, 1e9), (7, 1e9), (1000, 1), (1000, 1e4)])
def test_pieces_cover_the_range_once(n, cost):
    pieces = in_threads(lambda start, stop: range(start, stop), n, cost)
    assert [i for piece in pieces for i in piece] == list(range(n))
