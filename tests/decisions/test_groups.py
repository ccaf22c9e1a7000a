"""Comparisons of a fit's groups: arms that did not run, and single entries."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import bayes_dens as bd

BY = pd.DataFrame({"v": list("ABABC"), "s": list("xxyyx")})
SALES = np.array([300, 330, 310, 340, 350])
PENGUINS = bd.datasets.penguins().dropna()


@pytest.mark.parametrize("keys", [["v", "s"], ["s", "v"]])
@pytest.mark.parametrize("best", ["max", "min"])
@pytest.mark.parametrize(
    "prior",
    [bd.Beta(1, 1), bd.Beta(pd.Series({"x": 2, "y": 1}).rename_axis("s"), 1)],
    ids=["one", "by segment"],
)
def test_an_arm_that_did_not_run_is_left_out(prior, best, keys):
    fit = bd.BetaBinomial(prior).fit(SALES, trials=1000, by=BY[keys])
    found = fit.compare(over="v", best=best).sel(s="y", drop=True)
    alone = bd.BetaBinomial().fit(SALES[2:4], trials=1000, by=BY.v[2:4])
    xr.testing.assert_allclose(found.sel(v=["A", "B"]), alone.compare(over="v", best=best))
    assert_allclose(found.sel(v="C").to_dataarray(), [0, *[np.nan] * 8, 0, 0])
    xr.testing.assert_allclose(fit.sel(s="y").compare(over="v", best=best), found)


def test_a_baseline_that_did_not_run():
    fit = bd.BetaBinomial().fit(SALES, trials=1000, by=BY)
    found = fit.compare(over="v", baseline="C")
    assert found[["lift", "p_beats_baseline"]].sel(s="y").to_dataarray().isnull().all()
    assert found.lift.sel(s="x").notnull().values.tolist() == [True, True, False]
    assert_allclose(found.p_best, fit.compare(over="v").p_best)


def test_lone_arms_and_the_reference_prior():
    fit = bd.NormalMeanVariance("reference").fit(
        PENGUINS.bill_depth_mm, by=PENGUINS[["species", "island"]]
    )
    found = fit.compare(over="species")
    alone = found.sel(island="Torgersen")
    assert alone.p_best.isnull().all() and alone.expected_loss.isnull().all()
    assert alone.estimate.notnull().values.tolist() == [True, False, False]
    assert "%" not in "".join(alone.table().to_numpy().ravel())
    assert len(found.plot(Figure().subplots()).get_yticklabels()) == 2
    with pytest.raises(ValueError, match="no arm ran beside 'Adelie'"):
        alone.plot()
    a, b = (fit.sel(island="Dream", species=s).marginal() for s in ("Adelie", "Chinstrap"))
    assert_allclose(found.p_best.sel(island="Dream", species="Adelie"), bd.prob_greater(a, b))


@pytest.mark.parametrize(
    "model",
    [bd.Hurdle(bd.BetaBernoulli(), bd.GammaExponential("reference")), bd.GammaPoisson("reference")],
    ids=["hurdle", "counts"],
)
def test_arms_that_share_no_group(model):
    by = pd.DataFrame({"arm": list("AABB") * 3, "shop": list("wxyz") * 3})
    fit = model.fit(np.arange(12), by=by)
    with pytest.raises(ValueError, match=r"share no group.*population\.compare"):
        fit.compare("arm")
    assert fit.sel(shop="w").compare("arm").p_best.isnull().all()


def test_priors_of_their_own_take_part_without_data():
    powers = pd.Series({"A": 1, "B": 2, "C": 5}).rename_axis("v")
    model = bd.BetaBernoulli(bd.Beta(powers, 1))
    assert_allclose(model.fit([]).compare(over="v").p_best, powers / 8)
    assert_allclose(model.fit([1, 1], by={"v": ["A", "A"]}).compare("v").p_best, [0.3, 0.2, 0.5])
    equal = bd.BetaBernoulli(bd.Beta(0 * powers + 1, 1))
    assert_allclose(equal.fit([]).compare(over="v").p_best, 1 / 3)


def test_a_share_is_compared_as_a_beta():
    fit = bd.DirichletCategorical().fit(PENGUINS.island, by=PENGUINS.sex)
    coins = bd.BetaBernoulli(bd.Beta(1, 2)).fit(PENGUINS.island == "Biscoe", by=PENGUINS.sex)
    xr.testing.assert_allclose(fit.compare("sex", var_name="p[Biscoe]"), coins.compare("sex"))
    ax = fit.plot_forest("p[Biscoe]", ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["female", "male"]
    assert ax.get_xlabel() == "p[Biscoe]"
    for var_name in None, "p", "p[Atlantis]", "Biscoe":
        with pytest.raises(ValueError, match=r"var_name.*'p\[Biscoe\]'"):
            fit.compare("sex", var_name=var_name)


def test_slopes_against_least_squares():
    fit = bd.LinearRegression("reference", intercept=True).fit(
        PENGUINS.body_mass_g, X=PENGUINS[["bill_length_mm"]], by=PENGUINS.species
    )
    groups = PENGUINS.groupby("species")
    slopes = np.array([np.polyfit(g.bill_length_mm, g.body_mass_g, 1)[0] for _, g in groups])
    found = fit.compare("species", var_name="coef[bill_length_mm]")
    assert_allclose(found.lift[1:], slopes[1:] - slopes[0])


def test_every_row_of_a_summary_names_an_entry():
    fit = bd.MvNormalMeanCovariance("reference").fit(bd.datasets.old_faithful())
    for name, mean in fit.summary()["mean"].items():
        assert fit.marginal(name).mean() == pytest.approx(mean)


@pytest.mark.parametrize(
    ("model", "size"),
    [(bd.BetaBinomial(), "trials"), (bd.GammaPoisson("reference"), "exposure")],
)
def test_a_row_of_no_trials_is_an_arm_that_did_not_run(model, size):
    found = model.fit([30, 40, 0], by={"v": list("ABC")}, **{size: [1000, 1000, 0]}).compare("v")
    alone = model.fit([30, 40], by={"v": list("AB")}, **{size: 1000}).compare("v")
    assert_allclose(found.p_best, [*alone.p_best, 0])
