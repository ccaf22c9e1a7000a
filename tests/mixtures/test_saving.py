"""Mixture fits as files."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayes_dens as bd


@pytest.mark.parametrize("covariance", ["full", "diag", "tied"])
def test_a_saved_fit_comes_back_the_same(faithful, tmp_path, covariance):
    X = (
        faithful.set_axis([("a", 1), 7], axis=1)
        if covariance != "tied"
        else [*faithful["waiting"], None]
    )
    fit = bd.GaussianMixture(2, covariance).fit(X, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.idata, fit.idata)
    assert (repr(loaded), repr(loaded.prior)) == (repr(fit), repr(fit.prior))
    np.testing.assert_array_equal(loaded.logpdf(X), fit.logpdf(X))
    np.testing.assert_array_equal(loaded.sample(3, 1), fit.sample(3, 1))


def test_format_1_is_still_read(fit, faithful):
    old = bd.load(Path(__file__).with_name("format_1.nc"))
    assert (old.names, old.n, old.covariance) == (("eruptions", "waiting"), 272, "full")
    np.testing.assert_allclose(old.prior.psi, [[0.22928, 1.32659], [1.32659, 69.9823]], rtol=1e-5)
    np.testing.assert_allclose(old.logpdf(faithful), fit.logpdf(faithful), atol=0.2)
