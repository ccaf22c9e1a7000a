"""Forest and funnel plots: what is drawn, and the numbers beside it."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import bayes_dens as bd

BCG = bd.datasets.bcg()
CASES = BCG[["vaccinated_cases", "control_cases"]].to_numpy().T
SIZES = BCG[["vaccinated", "controls"]].to_numpy().T
EFFECT = np.subtract(*np.log(CASES / SIZES))
SE = np.sqrt((1 / CASES - 1 / SIZES).sum(axis=0))
META = bd.Hierarchical(bd.NormalMean, hyperprior={"sd": bd.Normal(0, 0.5)})


@pytest.fixture(scope="module")
def fit():
    return META.fit(EFFECT, sigma=SE, by=BCG.trial)


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def numbers(ax, label):
    """The figures printed on the line of a label: its own three, then the pooled three."""
    place = ax.get_yticks()[labels(ax).index(label)]
    printed = " ".join(each.get_text() for each in ax.texts if each.xy[1] == place)
    return [float(each) for each in re.findall(r"-?[\d.]+", printed.replace("−", "-"))]


def test_the_trials_have_their_published_log_risk_ratios():
    """The first six, as metafor's ``escalc`` prints them."""
    assert_allclose(EFFECT[:6], [-0.8893, -1.5854, -1.3481, -1.4416, -0.2175, -0.7861], atol=5e-5)
    assert_allclose(SE[:6] ** 2, [0.3256, 0.1946, 0.4154, 0.0200, 0.0512, 0.0069], atol=5e-5)


def test_a_forest_prints_own_pooled_and_predicted_ratios(fit, ax):
    assert fit.plot_forest(ci_prob=0.95, ax=ax, transform=np.exp) is ax
    quantiles = [0.5, 0.025, 0.975]
    own = stats.norm(EFFECT[0], SE[0]).ppf(quantiles)
    pooled = fit.posterior.sel(trial="Aronson 1948").ppf(quantiles)
    for label, logs in [
        ("Aronson 1948", [*own, *pooled]),
        ("population mean", fit.population["mean"].ppf(quantiles)),
        ("new group", fit.new_group().ppf(quantiles)),
    ]:
        assert_allclose(numbers(ax, label), np.exp(logs), atol=0.005)
    [diamond] = ax.patches
    assert_allclose(diamond.get_xy()[[1, 0, 2], 0], numbers(ax, "population mean"), atol=0.005)
    assert list(ax.lines[0].get_xdata()) == [1, 1]
    assert ax.get_xscale() == "log"
    assert {"0.2", "1", "5"} <= {tick.get_text() for tick in ax.get_xticklabels()}


def test_a_decreasing_transform_keeps_the_ends_in_order(fit, ax):
    fit.plot_forest(ci_prob=0.95, ax=ax, transform=lambda log_ratio: 100 * -np.expm1(log_ratio))
    assert numbers(ax, "Hart & Sutherland 1977")[:3] == [76, 69, 82]
    assert ax.get_xscale() == "linear"
    with pytest.raises(TypeError, match="transform must be a function"):
        fit.plot_forest(ax=ax, transform="exp")


def test_a_selection_sets_the_order(fit, ax):
    by_latitude = list(BCG.sort_values("latitude").trial)
    assert labels(fit.sel(trial=by_latitude).plot_forest(ax=ax))[:13] == by_latitude


def test_a_single_group_keeps_its_label(fit, ax):
    assert labels(fit.sel(trial="Aronson 1948").plot_forest(ax=ax))[0] == "Aronson 1948"


@pytest.mark.parametrize("method", ["plot", "plot_forest"])
def test_subgroups_show_only_their_own_studies(method, ax):
    keys = pd.DataFrame({"design": list("rrrsss"), "study": [f"study{i}" for i in range(6)]})
    effects = [-0.9, -1.6, -1.3, -0.3, 0.4, 0.0]
    fit = META.fit(effects, sigma=[0.4] * 6, by=keys, within="design")
    summaries = ["population mean", "new group"]
    first, second = ["design: r", *keys.study[:3]], ["design: s", *keys.study[3:]]
    assert labels(getattr(fit, method)(ax=ax)) == first + summaries + second + summaries
    medians = [diamond.get_xy()[1, 0] for diamond in ax.patches]
    assert_allclose(medians, [np.mean(effects[:3]), np.mean(effects[3:])], atol=1e-6)
    ax.clear()
    together = META.fit(effects, sigma=0.4, by=keys)
    assert sum("study" in label for label in labels(getattr(together, method)(ax=ax))) == 6


def test_a_rate_has_jeffreys_interval_and_the_line_asked_for(ax):
    fit = bd.Hierarchical(bd.BetaBinomial).fit([0, 3, 9], trials=20, by=["$a", "b$", "$c$"])
    fit.plot_forest(ci_prob=0.95, ax=ax, no_effect=0.1)
    assert_allclose(numbers(ax, r"\$a")[:3], [0, 0, stats.beta.ppf(0.975, 0.5, 20.5)], atol=0.005)
    assert_allclose(numbers(ax, r"b\$")[1:3], stats.beta.interval(0.95, 3.5, 17.5), atol=0.005)
    assert list(ax.lines[0].get_xdata()) == [0.1, 0.1]


@pytest.mark.parametrize("ci_kind", ["eti", "hdi"])
def test_a_group_without_events_has_an_estimate_but_no_interval(ci_kind, ax):
    model = bd.Hierarchical(bd.GammaExponential)
    fit = model.fit([1, 2, 3, 4, 5], censored=[False, False, False, False, True], by=list("aabbc"))
    fit.plot_forest(ci_kind=ci_kind, ax=ax)
    assert len(numbers(ax, "a")) == 6
    assert numbers(ax, "c")[0] == 0 and len(numbers(ax, "c")) == 4


def test_a_funnel_holds_the_stated_share_of_new_studies(fit, ax):
    fit.plot_funnel(0.8, ax)
    studies = ax.lines[-1].get_xydata()
    assert_allclose(sorted(map(tuple, studies)), sorted(zip(EFFECT, SE, strict=True)))
    assert ax.yaxis_inverted() and ax.get_ylim()[1] == 0
    rng = np.random.default_rng(1)
    errors = rng.uniform(0, SE.max(), 20_000)
    drawn = fit.to_arviz(draws=5000, random_seed=rng).posterior
    effects = rng.normal(drawn.population_mean, drawn.population_sd).ravel()
    [region] = ax.collections[0].get_paths()
    inside = region.contains_points(np.column_stack([rng.normal(effects, errors), errors]))
    assert abs(inside.mean() - 0.8) < 0.012  # four standard errors


def test_a_funnel_needs_standard_errors_and_one_population(ax):
    rates = bd.Hierarchical(bd.BetaBinomial).fit([1, 3, 9], trials=20, by=list("abc"))
    with pytest.raises(ValueError, match="needs estimates with standard errors"):
        rates.plot_funnel(ax=ax)
    subgroups = META.fit(EFFECT, sigma=SE, by=BCG[["allocation", "trial"]], within="allocation")
    with pytest.raises(ValueError, match="one population"):
        subgroups.plot_funnel(ax=ax)
    assert len(subgroups.sel(allocation="random").plot_funnel(ax=ax).lines[-1].get_xdata()) == 7


def test_moderators_give_fitted_means_and_residuals(ax):
    table = BCG.assign(effect=EFFECT, se=SE).sort_values("trial")
    fit = META.fit(table.effect, sigma=table.se, by=table.trial, X=table[["latitude"]])
    line = fit.population["mean"].mean() + fit.population["coef"].mean().item() * table.latitude
    assert labels(fit.plot(ax)) == list(table.trial)
    [fitted] = (each for each in ax.lines if each.get_label() == "fitted mean")
    assert_allclose(fitted.get_xdata(), line, atol=0.02)  # medians against means
    ax.clear()
    assert fit.plot_funnel(ax=ax).get_xlabel() == "residual"
    assert_allclose(ax.lines[-1].get_xdata(), table.effect - line, atol=0.02)
    assert ax.collections[0].get_paths()[0].get_extents().intervalx.sum() == pytest.approx(
        0, abs=1e-6
    )


def test_an_endless_interval_is_cut_and_printed(ax):
    values, groups = [1, 2, 5, 7, 3, 4, 9, 9.5, 3], list("aabbccdde")
    bd.Hierarchical(bd.NormalVariance).fit(values, mu=4.5, by=groups).plot_forest(ax=ax)
    assert np.isfinite(ax.patches[0].get_xy()).all()
    assert ax.get_xlim()[1] < numbers(ax, "e")[2]
    assert any(line.get_marker() == ">" and len(line.get_xdata()) for line in ax.lines)


def test_studies_come_in_the_order_of_their_rows(fit, ax, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for each in fit, bd.load(tmp_path / "fit.nc"):
        ax.clear()
        assert labels(each.plot_forest(ax=ax))[:13] == list(BCG.trial)
    ax.clear()
    more = fit.update([0.1], sigma=0.3, by={"trial": ["A later one"]})
    assert labels(more.plot_forest(ax=ax))[:14] == [*BCG.trial, "A later one"]
    ax.clear()
    nested = META.fit(EFFECT, sigma=SE, by=BCG[["allocation", "trial"]], within="allocation")
    first = ["allocation: random", *BCG.trial[BCG.allocation == "random"]]
    assert labels(nested.plot_forest(ax=ax))[:8] == first


def test_a_table_of_iterators_is_read_once(ax):
    fit = META.fit(iter([1.0, 2, 4, 3]), sigma=1, by=iter("dcab"))
    assert labels(fit.plot_forest(ax=ax))[:4] == list("dcab")
