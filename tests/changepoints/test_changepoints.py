"""Changepoints, against enumeration, PyMC and the plain quadratic recursion."""

import itertools
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betaln, logsumexp, softmax

import bayes_dens as bd
from bayes_dens.changepoints import backward, forward
from bayes_dens.statistics import Statistic, Tally

from ..conjugate.cases import SCALAR
from ..conjugate.cases_gaussian import GAUSSIAN

FLOW = bd.datasets.nile().set_index("year")["volume"]
NILE = bd.NormalMeanVariance(bd.NormalInverseGamma(900, 0.1, 2, 150**2))
COUNTS = np.array([1, 0, 2, 6, 4, 7, 5, 1, 2, 0, 9, 3])
POISSON = bd.GammaPoisson(bd.Gamma(2, 0.5))


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(forward, "_BLOCK", 4)


def enumerated(fit_of, count, hazard):
    """Change probabilities, the evidence, and the smoothed mean and sd, from every segmentation."""
    regimes = {}
    for start, stop in itertools.combinations(range(count + 1), 2):
        fit = fit_of(slice(start, stop))
        entry = next(iter(fit.marginal().entries().values()))
        regimes[start, stop] = fit.log_evidence, entry.mean(), entry.var() + entry.mean() ** 2
    changes = np.array(list(itertools.product([0, 1], repeat=count - 1)))
    logs = stats.bernoulli.logpmf(changes, hazard).sum(axis=1)
    paths = np.empty((len(changes), 2, count))
    for i, change in enumerate(changes):
        for start, stop in itertools.pairwise([0, *(1 + np.flatnonzero(change)), count]):
            logs[i] += regimes[start, stop][0]
            paths[i, :, start:stop] = np.c_[list(regimes[start, stop][1:])]
    weights = softmax(logs)
    mean, square = np.tensordot(weights, paths, 1)
    best = np.cumsum([0, *changes[logs.argmax()]])
    return [0, *weights @ changes], logsumexp(logs), np.c_[mean, np.sqrt(square - mean**2)], best


@pytest.mark.parametrize("case", SCALAR + GAUSSIAN, ids=lambda case: type(case.model).__name__)
def test_every_model_equals_enumeration_on_twelve_rows(case, short_blocks):
    order = np.r_[:10, 3, 4] % len(case.data)
    data, extras = case.rows(order)
    found = case.model.changepoints(data, 0.3, **extras)
    probability, evidence, smoothed, best = enumerated(lambda s: case.fit(order[s]), 12, 0.3)
    assert_allclose(found.probability, probability, atol=1e-12)
    assert_allclose(found.log_evidence, evidence, rtol=1e-12)
    assert np.array_equal(found.segmentation, best)
    if not isinstance(case.model, bd.VonMisesMean):
        assert_allclose(found.smoothed(found.summary().columns[4]), smoothed, rtol=1e-8)
    assert found.to_arviz(3, 2).posterior["change"].shape == (2, 3, 12)


def test_filtering_is_smoothing_of_the_rows_so_far(short_blocks):
    filtered = POISSON.changepoints(COUNTS, 0.2).filtered()
    for count in (2, 5, 6, 11):
        expected = enumerated(lambda s: POISSON.fit(COUNTS[s]), count, 0.2)[2][-1]
        assert_allclose(filtered.iloc[count - 1], expected)


def test_draws_follow_the_posterior(short_blocks):
    found = POISSON.changepoints(COUNTS, 0.2)
    draws = found.to_arviz(10_000, random_seed=1).posterior.to_dataset()
    assert_allclose(draws["change"].mean(["chain", "draw"]), found.probability, atol=0.012)
    assert_allclose(draws["rate"].mean(["chain", "draw"]), found.smoothed()["mean"], atol=0.05)
    assert_allclose(draws["rate"].std(["chain", "draw"]), found.smoothed()["sd"], atol=0.05)
    assert np.array_equal(np.diff(draws["rate"]) != 0, draws["change"][..., 1:])


def test_the_nile_changed_in_1899_in_any_units():
    found = NILE.changepoints(FLOW, hazard=0.01)
    assert found.probability.idxmax() == 1899 and found.error < 1e-12
    assert list(found.summary()["start"]) == [1871, 1899]
    assert "changes at 1899" in repr(found) and "1899" in found._repr_html_()
    moved = bd.NormalMeanVariance(bd.NormalInverseGamma(1e9 + 900, 0.1, 2, 150**2))
    again = moved.changepoints(FLOW + 1e9, hazard=0.01)
    assert_allclose(again.probability, found.probability, atol=1e-6)
    assert_allclose(again.smoothed()["sd"], found.smoothed()["sd"], rtol=1e-5)


def test_angles_are_averaged_on_the_circle():
    model = bd.VonMisesMean(bd.VonMises(0, 0.01), 50)
    angles = np.r_[np.resize([3.1, -3.1], 20), np.resize([1.0, 1.1], 20)]
    mean = model.changepoints(angles).smoothed()["mean"]
    assert_allclose(np.exp(1j * mean[[5, 35]]), np.exp(1j * np.array([np.pi, 1.05])), atol=0.01)


def quadratic(x, hazard):
    """Fearnhead's recursion for coin tosses under a flat prior, without any thinning.

    It gives the probabilities of change, and the log evidence.
    """

    def totals(x):
        heads, logs = np.r_[0, np.cumsum(x)], np.zeros(len(x) + 1)
        for t in range(1, len(x) + 1):
            k, n = heads[t] - heads[:t], t - np.arange(t)
            logs[t] = np.logaddexp.reduce(logs[:t] + betaln(1 + k, 1 + n - k)) + odds
        return logs

    odds = np.log(hazard / (1 - hazard))
    before, after = totals(x), totals(x[::-1])[::-1]
    evidence = before[-1] - odds + (len(x) - 1) * np.log1p(-hazard)
    return np.r_[0, np.exp(before + after - before[-1])[1:-1]], evidence


@pytest.mark.parametrize("rates", [[0.3], [0.3, 0.4], [0.1, 0.9] * 15], ids=len)
def test_the_reported_error_covers_that_of_thinning(rates):
    chance = np.repeat(rates, 3000 // len(rates))
    x = np.random.default_rng(0).random(3000) < chance
    found = bd.BetaBernoulli(bd.Beta(1, 1)).changepoints(x, 0.002)
    probability, evidence = quadratic(x, 0.002)
    assert np.abs(found.probability - probability).max() < 2 * found.error + 1e-10 < 0.02
    assert abs(found.log_evidence - evidence) < found.error + 1e-9
    draws = found.to_arviz(250, random_seed=1).posterior["p"].mean(["chain", "draw"])
    assert_allclose(draws, found.smoothed()["mean"], atol=0.07)


@pytest.mark.slow
def test_the_evidence_of_a_long_series_is_within_the_reported_error():
    x = np.random.default_rng(0).random(6000) < 0.3  # a high hazard keeps many starts probable
    found = bd.BetaBernoulli(bd.Beta(1, 1)).changepoints(x, 0.01)
    assert abs(found.log_evidence - quadratic(x, 0.01)[1]) < found.error < 0.012
    assert "log evidence: within about" in repr(found)


def test_a_statistic_that_cannot_be_discounted_is_still_merged(monkeypatch):
    monkeypatch.setattr(Tally, "discounted", Statistic.discounted)
    x = np.random.default_rng(0).random(2500) < 0.3
    found = bd.BetaBernoulli(bd.Beta(1, 1)).changepoints(x, 0.002)
    assert abs(found.log_evidence - quadratic(x, 0.002)[1]) < 2 * found.error < 0.02


def faint_changes(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=count) + np.repeat(0.4 * rng.normal(size=6), count // 6)
    return bd.NormalMean(bd.Normal(0, 1), 1), x


def test_strata_add_little_to_the_error(monkeypatch):
    model, x = faint_changes(2400)
    found = model.changepoints(x)
    monkeypatch.setattr(forward, "_STRATUM", 0)
    merged = model.changepoints(x)
    assert found.error > 1e-6
    assert_allclose(found.probability, merged.probability, atol=1e-4)
    assert_allclose(found.log_evidence, merged.log_evidence, rtol=0, atol=1e-3)


@pytest.mark.slow
def test_a_thinned_series_has_the_segmentation_and_moments_of_an_exact_one(monkeypatch):
    model, x = faint_changes(3000)
    found = model.changepoints(x)
    monkeypatch.setattr(backward, "EXACT_ROWS", 3000)
    exact = model.changepoints(x)
    assert exact.error < 1e-12 < found.error and exact.segmentation.max() > 1
    assert np.array_equal(found.segmentation, exact.segmentation)
    assert_allclose(found.smoothed(), exact.smoothed(), atol=0.002)
    assert_allclose(found.filtered(), exact.filtered(), atol=0.005)


def test_blocks_that_are_not_remembered_give_the_same_result(monkeypatch):
    model, x = faint_changes(2400)
    found = model.changepoints(x)
    monkeypatch.setattr(forward, "_REMEMBERED", 200_000)
    again = model.changepoints(x)
    assert_allclose(again.probability, found.probability, atol=1e-12)
    assert np.array_equal(again.segmentation, found.segmentation)


@pytest.mark.parametrize("hazard", [1e-200, 0.3, 1 - 1e-9])
def test_earlier_starts_may_be_far_ahead_of_a_block_s_own(hazard, short_blocks):
    model = bd.NormalMean(bd.Normal(0, 1), 1)
    x = np.r_[60 + COUNTS[:6] / 9, COUNTS[6:]]  # a new regime at 60 starts about e^-1000 behind
    found = model.changepoints(x, hazard)
    probability, evidence, _, best = enumerated(lambda s: model.fit(x[s]), 12, hazard)
    assert_allclose(found.probability, probability, atol=1e-11)
    assert_allclose(found.log_evidence, evidence, rtol=1e-12)
    assert np.array_equal(found.segmentation, best)


def test_a_start_is_not_pruned_while_its_regression_fits_perfectly(monkeypatch):
    rng = np.random.default_rng(0)
    y, X = rng.normal(size=64), rng.normal(size=(64, 2))
    model = GAUSSIAN[-1].model
    in_one_block = model.changepoints(y, 0.2, X=X)
    monkeypatch.setattr(forward, "_BLOCK", 4)
    assert_allclose(model.changepoints(y, 0.2, X=X).probability, in_one_block.probability)


def test_a_change_is_not_lost_while_a_poor_prior_hides_it():
    x = np.r_[np.full(500, 10.0), np.full(500, 11.0)]  # a new regime starts e^-30 behind
    found = bd.NormalMean(bd.Normal(0, 1), 1).changepoints(x, 1e-6)
    assert found.probability[480:520].sum() > 0.99


def test_groups_missing_rows_weights_and_dates(tmp_path):
    days = pd.date_range("2024-03-25", periods=12, tz="Europe/Paris")
    table = pd.DataFrame({"day": days.repeat(2), "shop": ["b", "a"] * 12})
    table["sold"] = np.c_[COUNTS, COUNTS[::-1]].ravel().astype(float)
    table.loc[4, "sold"] = np.nan
    model = bd.GammaPoisson(bd.Gamma({"a": 2, "b": 5}, 0.5))
    found = model.changepoints(table.sold, 0.2, times=table.day, by=table.shop)
    alone = bd.GammaPoisson(bd.Gamma(5, 0.5))
    expected = enumerated(lambda s: alone.fit(table.sold[::2].iloc[s]), 12, 0.2)
    assert_allclose(found.probability[::2], expected[0])
    assert_allclose(found.smoothed()[::2], expected[2])
    assert_allclose(found.log_evidence.sel(shop="b"), expected[1])
    assert list(found.smoothed().index) == list(table.day) and found.regimes.n_missing.sum() == 1
    found.save(tmp_path / "found.nc")
    frame = pl.from_pandas(table)
    other = model.changepoints(frame["sold"], 0.2, times=frame["day"], by=frame["shop"])
    for again in bd.load(tmp_path / "found.nc"), pickle.loads(pickle.dumps(found)), other:
        assert_allclose(again.probability, found.probability)
        assert list(again.summary()["start"]) == list(found.summary()["start"])
    assert len(found.plot()) == 2
    plt.close("all")
    assert found.check(["density"], random_seed=1).verdict == "agree"
    weighted = POISSON.changepoints(COUNTS, 0.2, weights=2)
    assert_allclose(
        weighted.probability, POISSON.changepoints(2 * COUNTS, 0.2, exposure=2).probability
    )


def test_the_twin_has_the_same_joint_density():
    found = POISSON.changepoints([1, 0, np.nan, 7, 9], 0.2)
    twin = found.to_pymc()
    rate = np.array([0.7, 2.0, 3.0, 8.0, 5.0])
    point = {"change": np.array([0, 0, 1, 0]), "rate_log__": np.log(rate)}
    expected = stats.bernoulli.logpmf(point["change"], 0.2).sum()
    expected += stats.gamma.logpdf(rate, 2, scale=2).sum()
    expected += stats.poisson.logpmf([1, 0, 7, 9], [0.7, 0.7, 8, 8]).sum()
    assert isinstance(twin, pm.Model)
    assert_allclose(twin.compile_logp(jacobian=False, mode="FAST_COMPILE")(point), expected)


def test_the_check_catches_a_wrong_recursion(monkeypatch):
    assert POISSON.changepoints(COUNTS, 0.2).check(["density"], random_seed=1).verdict == "agree"
    monkeypatch.setattr(forward.Blocked, "odds", np.log(0.2))
    assert POISSON.changepoints(COUNTS, 0.2).check(["density"], random_seed=1).verdict == "disagree"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bd.GammaPoisson("reference").changepoints(COUNTS), "proper prior"),
        (lambda: POISSON.changepoints(COUNTS, 5), "hazard must be"),
        (lambda: POISSON.changepoints([]), "at least one row"),
        (lambda: POISSON.changepoints(COUNTS, times=COUNTS), "time order"),
        (lambda: POISSON.changepoints(COUNTS, times=[1, 2]), "each of the 12 rows"),
        (lambda: bd.GammaPoisson(bd.Gamma([1, 2], 1)).changepoints(COUNTS), "one prior"),
        (lambda: bd.DirichletCategorical().changepoints(list("aab")).smoothed(), r"'p\[a\]'"),
        (lambda: POISSON.changepoints(np.zeros(20_000_000, np.int8)), "the limit is"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_row_and_only_missing_rows():
    assert_allclose(POISSON.changepoints([3]).smoothed()["mean"], POISSON.fit(3).posterior.mean())
    assert_allclose(POISSON.changepoints([np.nan] * 3, 0.2).probability, [0, 0.2, 0.2])


def test_a_hurdle_and_its_sigma(tmp_path):
    amount = bd.LogNormalMeanVariance(bd.NormalInverseGamma(1, 1, 2, 2))
    model = bd.Hurdle(bd.BetaBernoulli(), amount)
    model.changepoints(COUNTS, 0.2).save(tmp_path / "found.nc")
    found = bd.load(tmp_path / "found.nc")
    assert_allclose(found.probability, enumerated(lambda s: model.fit(COUNTS[s]), 12, 0.2)[0])
    with pytest.raises(ValueError, match="cannot be mixed"):
        found.predictive()
    assert found.plot(var_name="sigma")[1].get_ylabel() == "sigma"
    plt.close("all")


def test_times_that_are_out_of_order_or_shared_are_refused():
    model, years = bd.GammaPoisson(bd.Gamma(1, 1)), pd.Index([1990, 1992, 1991], name="year")
    with pytest.raises(ValueError, match="'year' is not"):
        model.changepoints(pd.Series([0, 9, 9], years))
    with pytest.raises(ValueError, match="Several rows have the time 2"):
        model.changepoints([0, 0, 9, 9], times=[1, 2, 2, 3])
    assert len(model.changepoints(pd.Series([0, 9, 9], years.rename(None))).probability) == 3


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y-%m-%d %H:%M"])
@pytest.mark.parametrize("dtype", [str, object, "category"])
@pytest.mark.parametrize("as_index", [True, False])
def test_dates_as_text_must_rise_as_dates(form, dtype, as_index):
    def changepoints(series):
        if as_index:
            return POISSON.changepoints(series)
        return POISSON.changepoints(series.to_numpy(), times=series.index)

    days = pd.date_range("2019-12-20", periods=30).strftime(form).astype(dtype)
    series = pd.Series(np.repeat([0, 9], 15), days)
    assert changepoints(series).probability.idxmax() == days[15]
    with pytest.raises(ValueError, match="time order"):
        changepoints(series.sample(frac=1, random_state=0))
    with pytest.raises(ValueError, match=f"Several rows have the time '{days[1]}'"):
        changepoints(series.iloc[[0, 1, 1, 2]])


@pytest.mark.parametrize("names", [["may", "jan"], ["t2", "t1"], ["lot 2021", "lot 2020"]])
def test_an_index_of_names_is_no_time(names):
    assert POISSON.changepoints(pd.Series([0, 9], names)).probability.dims == ("row",)


@pytest.mark.parametrize("case", SCALAR + GAUSSIAN, ids=lambda case: type(case.model).__name__)
def test_the_predictive_is_the_ratio_of_marginal_likelihoods(case, short_blocks):
    def changepoints(count):
        data, extras = case.rows(slice(count))
        return case.model.changepoints(data, 0.3, **extras)

    found = changepoints(7)
    row, extras = case.rows(7)
    future = {key: value for key, value in extras.items() if key in case.model.future}
    if isinstance(case.model, bd.DirichletMultinomial):
        future = {"trials": np.sum(row)}
    elif np.ndim(row) or isinstance(case.model, bd.VonMisesMean):
        with pytest.raises(ValueError, match="cannot be mixed"):
            found.predictive()
        return
    predictive = found.predictive(**future)
    assert_allclose(predictive.logpdf(row), changepoints(8).log_evidence - found.log_evidence)
    assert pickle.loads(pickle.dumps(predictive)) == predictive


def test_the_predictive_of_counts_is_discrete():
    predictive = POISSON.changepoints(COUNTS, 0.2).predictive(exposure=3)
    counts = np.arange(2000)
    mass = predictive.pmf(counts)
    assert_allclose(predictive.cdf(counts + 0.5), mass.cumsum(), rtol=1e-10)
    assert_allclose(predictive.mean(), mass @ counts)
    levels = [0.01, 0.5, 0.999]
    assert np.array_equal(predictive.ppf(levels), mass.cumsum().searchsorted(levels))
    assert predictive.pmf(2.5) == 0
    draws = predictive.sample(20_000, random_seed=1)
    assert_allclose(np.bincount(draws, minlength=2000) / 20_000, mass, atol=0.008)


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
def test_the_next_row_is_drawn_over_the_last_regime_of_its_own_series(container):
    def tallest_and_title(data):
        ax = found.plot_predictive(data)
        bar = max(ax.patches, key=lambda bar: bar.get_height())
        plt.close("all")
        return bar.get_center()[0], ax.get_title()

    counts = [20] * 12 + [3, 3, 2, 3]
    found = POISSON.changepoints(container(counts))
    tallest, title = tallest_and_title(container(counts))
    assert tallest == pytest.approx(3) and "4 of 16 rows, from row 12" in title
    assert tallest_and_title(container(counts[::-1])) == (pytest.approx(20), "The next row")


def test_the_last_regime_is_drawn_with_its_own_exposures():
    counts, exposure = np.array([40, 80, np.nan, 45, 1, 3, 2]), np.array([1, 2, 1, 1, 1, 3, 2])
    ax = POISSON.changepoints(counts, exposure=exposure).plot_predictive(counts, exposure=exposure)
    assert list(ax.lines[-1].get_ydata()) == [1, 3, 2]
    plt.close("all")


def test_groups_are_predicted_and_selected_as_if_each_were_alone():
    sold = np.r_[COUNTS, COUNTS[:5]].astype(float)
    sold[13] = np.nan
    shop = pd.Categorical(["b"] * 12 + ["a"] * 5, ["a", "b", "closed"])
    shapes = {"a": 2, "b": 5, "closed": 3}
    found = bd.GammaPoisson(bd.Gamma(shapes, 0.5)).changepoints(sold, by={"shop": shop})
    predictive = found.predictive(exposure=pd.Series([3, 1, 2], pd.Index(shapes, name="shop")))
    for name, exposure in ("a", 3), ("b", 1):
        alone = bd.GammaPoisson(bd.Gamma(shapes[name], 0.5)).changepoints(sold[shop == name])
        expected = alone.predictive(exposure=exposure).pmf(4)
        assert_allclose(predictive.pmf(4).sel(shop=name), expected)
        one = found.sel(shop=name)
        assert_allclose(one.predictive(exposure=exposure).pmf(4), expected)
        assert_allclose(one.smoothed(), alone.smoothed())
        assert_allclose(one.summary().iloc[:, 2:], alone.summary().iloc[:, 2:])
        assert list(one.smoothed().index) == list(np.flatnonzero(shop == name))
    assert_allclose(predictive.pmf(4).sel(shop="closed"), stats.nbinom.pmf(4, 3, 0.5 / 2.5))
    swapped = found.sel(shop=["b", "a"])
    assert_allclose(swapped.probability, found.probability)
    assert_allclose(swapped.log_evidence, found.log_evidence.sel(shop=["b", "a"]))
    with pytest.raises(ValueError, match="has no rows"):
        found.sel(shop="closed")


def test_the_summary_has_the_interval_of_each_regime():
    table = POISSON.changepoints([1, 0, 2, 14, 11, 15], 0.1).summary(0.9)
    expected = stats.gamma.interval(0.9, [2 + 3, 2 + 40], scale=1 / 3.5)
    assert_allclose(table[["rate_eti90_lb", "rate_eti90_ub"]].T, expected)
    assert list(table.columns[:5]) == ["start", "end", "n", "probability", "rate"]


def test_a_wild_row_leaves_later_changes_within_the_error_or_is_named():
    x = np.random.default_rng(0).normal(np.repeat([0, 3, 0], 60), 1)
    model = bd.NormalMean(bd.Normal(0, 10), sigma=1)

    def found(wild):
        return model.changepoints(np.where(np.arange(180) == 20, wild, x), hazard=0.01)

    far = found(1e8)
    assert np.abs(far.probability - found(1e3).probability).max() <= far.error < 0.01
    with pytest.raises(ValueError, match=r"Row 20 .* missing"):
        found(999_999_999)
