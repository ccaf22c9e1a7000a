"""What histograms, kernels and nearest neighbours all promise."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_dens as bd

FAITHFUL = bd.datasets.old_faithful()
SMOOTH = np.random.default_rng(1).normal(size=(300, 2)) @ [[1, 0.5], [0, 2]]
ESTIMATORS = {
    "histogram": bd.Histogram(),
    "scott": bd.KernelDensity(),
    "loo": bd.KernelDensity("loo"),
    "neighbours": bd.NearestNeighbors(),
}
each = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


@each
@pytest.mark.parametrize("X", [SMOOTH[:, :1], SMOOTH, FAITHFUL.values[:, 1:], FAITHFUL.values])
def test_units_origin_and_row_order_do_not_matter(estimator, X):
    places = X[:40] + 0.0123
    expected = estimator.fit(X).logpdf(places)
    assert_allclose(estimator.fit(X[::-1]).logpdf(places), expected, atol=1e-9)
    assert_allclose(estimator.fit(X + 1e9).logpdf(places + 1e9), expected, atol=1e-4)
    unit = np.array([1e-6, 1e3])[: X.shape[1]]
    scaled = estimator.fit(X * unit).logpdf(places * unit)
    assert_allclose(scaled + np.log(unit).sum(), expected, atol=1e-7)


@each
def test_any_container_gives_the_same_fit(estimator):
    x = FAITHFUL.waiting
    expected = estimator.fit(x.to_numpy(float)).pdf(70.2)
    assert type(expected) is float
    for held in x.tolist(), x.to_numpy(np.uint8), x.to_frame(), pl.Series(x), xr.DataArray(x):
        assert estimator.fit(held).pdf(70.2) == expected
    gappy = estimator.fit(pd.array([*x, None], dtype="Int64"))
    assert (gappy.pdf(70.2), gappy.n, gappy.n_missing) == (expected, 272, 1)
    assert "272 rows, 1 missing" in repr(gappy)
    assert pickle.loads(pickle.dumps(gappy)).pdf(70.2) == expected


@each
def test_places_are_matched_by_name_and_keep_their_labels(estimator):
    X = FAITHFUL.to_numpy(copy=True)
    fit, plain = estimator.fit(FAITHFUL), estimator.fit(X)
    X[:] = 0  # a fit does not see later edits
    found = fit.logpdf(FAITHFUL.loc[5:9, ["waiting", "eruptions"]])
    assert found.coords["index"].values.tolist() == [5, 6, 7, 8, 9]
    assert_allclose(found, plain.logpdf(FAITHFUL.values[5:10]))
    assert np.isnan(fit.pdf([[np.nan, np.nan], [2, 50]])).tolist() == [True, False]
    assert fit.pdf(np.empty((0, 2))).shape == (0,)
    with pytest.raises(ValueError, match="needs 2 values"):
        fit.pdf([1, 2, 3])


@each
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([0.1] * 10, "constant"),
        (FAITHFUL.assign(site=3), "column 'site' is constant"),
        (FAITHFUL.assign(hours=FAITHFUL.waiting / 60), "'waiting', 'hours' are collinear"),
        ([], "no rows"),
        ([1.5], "at least 2 rows"),
        ([1, 2, np.inf], "finite"),
        ([[1, 2], [3, np.nan], [0, 0]], "partly missing"),
        (["1,5", "2"], "1,5"),
    ],
)
def test_bad_data(estimator, X, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X)


@each
@given(
    st.lists(st.floats(-(2**40), 2**40, width=32) | st.integers(0, 3), min_size=2, max_size=60),
    st.sampled_from([1, 2]),
)
def test_awkward_data_gives_a_finite_density_or_our_error(estimator, values, size):
    X = np.reshape(values[: len(values) // size * size], (-1, size))
    try:
        fit = estimator.fit(X)
    except ValueError as error:
        assert str(error).startswith("X ")
    else:
        assert np.isfinite(fit.logpdf(X)).all()


@pytest.mark.parametrize("size", [1, 2, 5])
def test_neighbours_against_brute_force(size):
    X, places = np.random.default_rng(size).gamma(2, size=(2, 200, size))
    radius = np.sort(np.linalg.norm(places[:, None] - X, axis=-1))[:, 6]
    volume = np.pi ** (size / 2) / special.gamma(size / 2 + 1) * radius**size
    assert_allclose(bd.NearestNeighbors(7, whiten=False).fit(X).pdf(places), 7 / 200 / volume)


def test_neighbours_see_through_rounding():
    rounded, sites = np.random.default_rng(1).normal(size=(20_000, 2)).round(1), [-1, 0, 0.5]
    assert_allclose(
        bd.NearestNeighbors(30).fit(rounded[:, 0]).pdf(sites), stats.norm.pdf(sites), 0.2
    )
    assert bd.NearestNeighbors(25).fit(rounded).pdf([0, 0]) == pytest.approx(0.159, rel=0.5)


@pytest.mark.parametrize(("k", "message"), [(0, "at least 1"), (2.5, "whole"), (5, "the 3 rows")])
def test_bad_k(k, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bd.NearestNeighbors(k).fit([1, 2, 4])
