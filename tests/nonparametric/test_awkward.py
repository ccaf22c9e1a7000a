"""Values on edges, options by name, coarse and tiny numbers, and far outliers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import bayes_dens as bd

F = bd.datasets.old_faithful()
NORMAL = np.random.default_rng(1).normal(size=(500, 2))


@pytest.mark.parametrize(
    ("unit", "origin"), [(1, 0), (1e-6, 0), (60, 0), (1, 1e9), (1, -3.35), (1 / 7, -1e4)]
)
def test_values_on_edges_follow_units_and_origin(unit, origin):
    e = F.eruptions.to_numpy()
    thousandths = np.round(1000 * e).astype(int) - 1600
    counts = np.bincount(np.minimum(thousandths // 350, 9))
    x, edges = e * unit + origin, np.arange(160, 511, 35) * unit / 100 + origin
    for stated in bd.Histogram(10), bd.Histogram(edges), bd.Histogram(10, range=edges[[0, -1]]):
        assert_array_equal(stated.fit(x).counts, counts)
    for estimator in bd.Histogram(10), bd.Histogram():
        assert_allclose(estimator.fit(x).pdf(x) * unit, estimator.fit(e).pdf(e), rtol=1e-5)
    assert_array_equal(bd.Histogram(10).fit(e.astype("float32")).counts, counts)


def test_options_are_matched_by_name():
    for bins in {"waiting": 4, "eruptions": 10}, pd.Series({"waiting": 4, "eruptions": 10}):
        assert bd.Histogram(bins).fit(F).counts.shape == (10, 4)
    assert bd.Histogram({"waiting": [40, 70, 99], "eruptions": 3}).fit(F).counts.shape == (3, 2)
    assert bd.Histogram({"waiting": 4}).fit(F.waiting).counts.shape == (4,)
    assert bd.Histogram({1: 4, 0: 10}).fit(F.to_numpy()).counts.shape == (10, 4)
    pairs = {"waiting": (40, 100), "eruptions": (1, 6)}
    for held in dict, pd.Series, pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d).T:
        edges = bd.Histogram(1, range=held(pairs)).fit(F).edges
        assert_array_equal(edges, [[1, 6], [40, 100]])
    assert_allclose(bd.KernelDensity({"waiting": 4, "eruptions": 1}).fit(F).bandwidth, [1, 4])
    with pytest.raises(ValueError, match="lacks 'eruptions'"):
        bd.Histogram(pd.Series({"waiting": 4, "length": 10})).fit(F)


def test_labels_that_name_no_column_leave_edges_and_limits_as_they_are():
    x = F.waiting
    assert_array_equal(bd.Histogram(x.quantile([0, 0.5, 1])).fit(x).edges, [43, 76, 96])
    assert_array_equal(bd.Histogram(1, range=x.agg(["min", "max"])).fit(x).edges, [43, 96])
    assert_array_equal(bd.Histogram(F.quantile([0, 0.5, 1])).fit(F).edges[1], [43, 76, 96])


@pytest.mark.parametrize(
    "estimator", [bd.MvNormal, bd.Histogram(), bd.KernelDensity(), bd.NearestNeighbors()]
)
@pytest.mark.parametrize("origin", [0, 100, 1e4])
@pytest.mark.parametrize("count", [30, 3000])
def test_collinearity_is_judged_by_the_precision_of_the_data(estimator, origin, count):
    rng = np.random.default_rng(count)
    df = pd.DataFrame(origin + rng.normal(size=(count, 3)), columns=["a", "b", "c"])
    tied = df.assign(z=df.a + df.b).astype("float32")
    mixed = tied.astype({"c": float})
    for held in tied, mixed, tied.astype("Float32"), pl.from_pandas(tied), tied.to_numpy():
        with pytest.raises(ValueError, match=r"columns ('a', 'b', 'z'|0, 1, 3) are collinear"):
            estimator.fit(held)
    sound = df.assign(z=df.a + df.b + 0.02 * rng.normal(size=count)).astype("float32")
    assert np.isfinite(estimator.fit(sound).logpdf(sound)).all()


def test_coarse_columns_are_not_constant():
    steps = np.random.default_rng(1).integers(3, size=(200, 2))
    assert_allclose(bd.MvNormal.fit((1.6e7 + steps).astype("float32")).cov, np.cov(steps.T, ddof=0))


@pytest.mark.parametrize("gap", [1e-320, 1e-300, 1e-160])
def test_tiny_gaps_give_a_density_or_an_error(gap):
    X = np.r_[NORMAL, -NORMAL, [[0, 0], [gap, gap]]]
    assert np.isfinite(bd.NearestNeighbors(2).fit(X).pdf(X)).all()
    x = np.tile([0, gap], 10)
    with pytest.raises(ValueError, match="Rescale"):
        bd.NearestNeighbors().fit(x)
    with pytest.raises(ValueError, match="Rescale"):
        bd.compare_densities({"one": bd.MvNormal}, x)


def test_a_score_beyond_floats_has_a_floor():
    table = bd.compare_densities({"one": bd.MvNormal}, np.r_[NORMAL[:, 0], 1e149], random_seed=1)
    assert np.isfinite(table.to_numpy()).all()


def test_plots_leave_a_far_outlier_out_of_view():
    x = np.r_[NORMAL[:, 0], 1e6]
    table = bd.compare_densities({"h": bd.Histogram(), "k": bd.KernelDensity()}, x, random_seed=1)
    fits = [
        bd.Histogram().fit(x),
        bd.NearestNeighbors().fit(x),
        bd.Histogram().fit(np.c_[x, x % 1]),
    ]
    for drawn in [*fits, table]:
        ax = Figure().subplots()
        drawn.plot(ax)
        low, high = ax.get_xlim()
        assert -12 < low < x.min()
        assert x[:-1].max() < high < 12
        assert "1 of 501" in ax.get_xlabel()
    bd.Histogram().fit(NORMAL[:, 0] + 50).plot(ax)
    assert ax.get_xlim()[0] == low
    assert 52 < ax.get_xlim()[1] < 60
