import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_dens as bd

Z = np.random.default_rng(1).normal(size=4000)
FAITHFUL = bd.datasets.old_faithful()


def mass(fit):
    middles = np.stack(np.meshgrid(*((s[1:] + s[:-1]) / 2 for s in fit.grid), indexing="ij"), -1)
    volumes = np.prod(np.meshgrid(*map(np.diff, fit.grid), indexing="ij"), axis=0)
    density = fit.pdf(middles)
    assert (density > 0).all()
    return (density * volumes).sum()


@pytest.mark.parametrize("X", [Z, Z.round(), np.exp(3 * Z), FAITHFUL, Z.reshape(-1, 4)])
def test_it_integrates_to_one_and_no_bin_is_empty(X):
    fit = bd.Histogram().fit(X)
    assert mass(fit) == pytest.approx(1)
    assert fit.counts.sum() == len(X)
    assert fit.pdf(np.min(X, axis=0) - 1e3) == 0


@pytest.mark.parametrize("bins", [7, [3, 5], [[1, 2, 4, 6], 4], np.array([2, 9])])
def test_stated_bins_count_as_numpy_does(bins):
    fit = bd.Histogram(bins).fit(FAITHFUL)
    counts, edges = np.histogramdd(FAITHFUL.values, bins)
    assert_allclose(fit.counts, counts)
    assert_allclose(np.concatenate(fit.edges), np.concatenate(edges))


def test_the_evidence_is_the_product_of_sequential_predictions():
    model, x = bd.Histogram([-5, -1, 0, 0.5, 5], concentration=2), Z[:30]
    first = np.log(0.25 / np.diff(model.bins)[np.digitize(x[0], model.bins) - 1])
    later = sum(model.fit(x[:i]).logpdf(x[i]) for i in range(1, 30))
    assert model.fit(x).log_evidence == pytest.approx(first + later)


def test_the_default_has_the_highest_evidence():
    x = bd.datasets.galaxies().velocity
    scores = {m: bd.Histogram(m).fit(x).log_evidence for m in range(1, 21)}
    assert len(bd.Histogram().fit(x).counts) == max(scores, key=scores.get)
    assert len(bd.Histogram().fit(stats.norm.cdf(Z)).counts) == 1


@pytest.mark.parametrize(
    "x",
    [
        Z.round(1),
        Z.round(2),
        (Z + 100 * Z[::-1].round(1) / 7).round(1) - (100 * Z[::-1].round(1) / 7).round(1),
        Z.round(3),
        Z[:400].repeat(10),
        np.append(Z, np.zeros(1000)),
        np.append(Z.round(), Z.round(2)),
    ],
)
def test_ties_do_not_buy_bins(x):
    assert 7 <= len(bd.Histogram().fit(x).counts) <= 2 * len(bd.Histogram().fit(Z).counts)


def test_coarse_rounding_leaves_no_comb():
    fit = bd.Histogram().fit(Z.round())
    assert_allclose(fit.edges % 1, 0.5)
    assert_allclose(fit.pdf([-0.4, 0, 0.4]), np.mean(Z.round() == 0), rtol=0.01)


@pytest.mark.parametrize("wild", [1e3, -1e12, 1e150])
def test_a_wild_outlier_leaves_the_bulk_resolved(wild):
    fit = bd.Histogram().fit(np.append(Z, wild))
    assert len(fit.counts) < 50 and fit.pdf(wild) > 0
    assert_allclose(fit.pdf([-1, 0, 1]), stats.norm.pdf([-1, 0, 1]), atol=0.06)


@pytest.mark.parametrize("size", [3, 20])
def test_heavy_tails_in_many_columns_stay_small(size):
    X = np.random.default_rng(1).standard_cauchy((500, size))
    fit = bd.Histogram().fit(X)
    assert fit.counts.size <= 10**6 and np.isfinite(fit.logpdf(X)).all()


def test_a_range_is_kept():
    for bins in "evidence", 4:
        edges = bd.Histogram(bins, range=(0, None)).fit(abs(Z).round(1)).edges
        assert edges[0] == 0 and edges[-1] == pytest.approx(abs(Z).max(), abs=0.11)


def test_band_and_draws():
    fit = bd.Histogram([0, 1, 3]).fit([0.2, 0.4, 0.9, 2.5])
    expected = np.array(stats.beta(1.5, 3.5).interval(0.9)) / 2
    assert_allclose(fit.band([2, 7], 0.9), np.column_stack([expected, [0, 0]]))
    assert bd.Histogram(1).fit([0, 2]).band(1) == (0.5, 0.5)
    draws = fit.sample(5000, random_seed=1)
    assert stats.kstest(draws, lambda x: np.interp(x, [0, 1, 3], [0, 0.7, 1])).pvalue > 1e-3


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"bins": 10**9}, Z, "at most 10,000,000"),
        ({"bins": 10**4}, FAITHFUL, "limit is 10,000,000"),
        ({"bins": 0}, Z, "at least 1"),
        ({"bins": "auto"}, Z, "'evidence'"),
        ({"bins": [3, 1, 2]}, Z, "must increase"),
        ({"bins": [0, 1]}, Z, "outside bins"),
        ({"bins": [1, 2, 3]}, FAITHFUL, "each of the 2 columns"),
        ({"range": (0, 1)}, Z, "outside range"),
        ({"range": (1, 0)}, Z, "low below high"),
        ({"concentration": 0}, Z, "concentration"),
        ({}, Z.reshape(-1, 40), "at most 20 columns"),
    ],
)
def test_bad_options(options, X, message):
    with pytest.raises(ValueError, match=message):
        bd.Histogram(**options).fit(X)
