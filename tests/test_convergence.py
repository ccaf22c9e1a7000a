"""R-hat and ESS, which are computed for all parameters at once, against ArviZ's."""

import numpy as np
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from bayes_dens.results.convergence import autocorrelation_times, rhat_and_ess


@given(st.integers(2, 5), st.integers(100, 1001), st.floats(-0.8, 0.9), st.integers(0, 1000))
def test_diagnostics_match_arviz(chains, length, correlation, seed):
    noise = np.random.default_rng(seed).standard_t(3, (3, chains, length))
    draws = lfilter([1], [1, -correlation], noise)
    draws[1, 0] += 0.5
    draws[2, 0] *= 2
    rhat, ess = rhat_and_ess(np.moveaxis(draws, 0, 2))
    # The two middle draws are equally far from the median, and ArviZ averages their ranks.
    np.testing.assert_allclose(rhat, array_stats.rhat(draws), atol=1 / (chains * length))
    np.testing.assert_allclose(ess, array_stats.ess(draws, method="bulk"), rtol=1e-6)
    tau = autocorrelation_times(np.moveaxis(1e-20 * draws, 0, 2))
    np.testing.assert_allclose(1 / tau, array_stats.ess(draws, method="mean", relative=True), 1e-6)


def test_a_constant_passes_and_chains_stuck_apart_do_not():
    draws = np.zeros((4, 100, 2))
    draws[0, :, 1] = 1
    rhat, ess = rhat_and_ess(draws)
    assert (rhat[0], ess[0]) == (1, 400)
    assert rhat[1] > 10
