"""`sample` of a Bambi model. The oracles are Bambi's own ``fit``, and least squares."""

import logging
import subprocess
import sys

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import bayes_dens as bd
from bayes_dens.structure.bambi import is_bambi, sample_bambi

QUICK = {"draws": 200, "chains": 2, "random_seed": 1, "quiet": True}


@pytest.fixture(scope="module")
def table():
    """The predictor is far from zero, so that the centred intercept is far from the formula's."""
    rng = np.random.default_rng(1)
    group = np.repeat(np.arange(8), 10)
    x = rng.normal(50, 2, 80)
    y = 3 + 0.5 * x + rng.normal(0, 1, 8)[group] + rng.normal(0, 0.5, 80)
    answer = np.where(y > np.median(y), "yes", "no")
    return pd.DataFrame({"y": y, "x": x, "g": np.array(list("abcdefgh"))[group], "answer": answer})


@pytest.fixture(scope="module")
def fitted(table):
    model = bmb.Model("y ~ x + (1 | g)", table)
    return model, bd.sample(model, idata_kwargs={"log_likelihood": True}, **QUICK)


def from_the_prior(model, var_names, **_):
    """A sampler for the tests of form alone."""
    free = [variable for variable in model.unobserved_RVs if variable.name in var_names]
    draws = dict(zip(var_names, pm.draw(free, 5, 1, mode="FAST_COMPILE"), strict=True))
    posterior = {name: values[None] for name, values in draws.items()}
    coords = {name: list(values) for name, values in model.coords.items()}
    dims = {name: list(own) for name, own in model.named_vars_to_dims.items()}
    return az.from_dict({"posterior": posterior}, coords=coords, dims=dims)


def test_the_intercept_is_the_formulas(table):
    flat = {"Intercept": bmb.Prior("Flat"), "x": bmb.Prior("Flat")}
    posterior = bd.sample(bmb.Model("y ~ x", table, priors=flat), **QUICK).posterior
    least_squares = smf.ols("y ~ x", table).fit()
    for name in ("Intercept", "x"):
        error = float(posterior[name].mean()) - least_squares.params[name]
        assert abs(error) < 0.25 * least_squares.bse[name]


def test_the_log_likelihood_is_that_of_the_returned_draws(fitted, table):
    _, idata = fitted
    draw = idata.posterior.isel(chain=1, draw=7)
    effects = draw["1|g"].sel(g__factor_dim=table.g.to_numpy()).to_numpy()
    mean = float(draw["Intercept"]) + float(draw["x"]) * table.x + effects
    expected = stats.norm.logpdf(table.y, mean, float(draw["sigma"]))
    np.testing.assert_allclose(idata.log_likelihood["y"][1, 7], expected)


def test_bambi_predicts_for_a_new_group(fitted):
    model, idata = fitted
    new = pd.DataFrame({"x": [50.0, 50.0], "g": ["a", "new"]})
    mu = model.predict(idata, data=new, inplace=False, sample_new_groups=True).posterior["mu"]
    assert float(mu[..., 1].mean()) == pytest.approx(3 + 0.5 * 50, abs=1)
    assert mu[..., 1].std() > 2 * mu[..., 0].std()


@pytest.mark.slow
def test_interpret_and_loo_take_the_result(fitted):
    model, idata = fitted
    slope = bmb.interpret.slopes(model, idata, "x", average_by="all").summary
    assert slope["estimate"].item() == pytest.approx(float(idata.posterior["x"].mean()), rel=1e-4)
    assert 7 < az.loo(idata).p < 12  # eight groups, a slope and an sd


def form(tree):
    """All but the values and the attributes that name the sampler."""
    return {
        name: (
            {key: (values.dims, values.shape) for key, values in group.data_vars.items()},
            {key: values.to_numpy().tolist() for key, values in group.coords.items()},
            {key: value for key, value in group.attrs.items() if key.startswith("modeling")},
        )
        for name, group in tree.children.items()
        if name != "sample_stats"
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + (1 | g)", "gaussian", {"include_response_params": True}),
        ("answer ~ x + (1 | g)", "bernoulli", {"omit_offsets": False}),
    ],
)
def test_it_returns_what_fit_does(table, formula, family, options):
    """This guards the call of Bambi's private ``_clean_results``."""
    options = options | QUICK | {"draws": 500, "idata_kwargs": {"log_likelihood": True}}
    ours, theirs = (bmb.Model(formula, table, family=family) for _ in range(2))
    found = bd.sample(ours, **options)
    expected = theirs.fit(cores=1, inference_method="nutpie", **options)
    assert found.children.keys() == expected.children.keys()
    assert form(found) == form(expected)
    assert str(ours) == str(theirs)  # which says whether it has been fitted
    for name in ("Intercept", "x", "1|g_sigma"):
        gap = found.posterior[name].mean() - expected.posterior[name].mean()
        error = np.hypot(*(az.mcse(tree, var_names=[name])[name] for tree in (found, expected)))
        assert abs(gap) < 4 * error


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, {"sigma", "Intercept", "x", "1|g_sigma", "1|g"}),
        ({"var_names": ["Intercept"]}, {"Intercept"}),
        ({"var_names": ["mu", "1|g_offset"]}, {"mu", "1|g_offset"}),
    ],
)
def test_var_names_selects_after_the_intercept_is_restored(table, options, names):
    model = bmb.Model("y ~ x + (1 | g)", table)
    both = {"omit_offsets": False, "include_response_params": True}
    everything = sample_bambi(model, from_the_prior, both).posterior
    posterior = sample_bambi(model, from_the_prior, options).posterior
    assert set(posterior.data_vars) == names
    for name in names:
        xr.testing.assert_equal(posterior[name], everything[name])


def test_parameters_by_row_are_not_asked_for_under_any_name(table):
    model = bmb.Model(bmb.Formula("y ~ x", "sigma ~ x"), table)
    model.set_alias({"mu": {"mu": "mean", "Intercept": "a", "x": "b"}})
    asked = []

    def sample(pymc_model, var_names):
        asked.extend(var_names)
        return from_the_prior(pymc_model, var_names)

    posterior = sample_bambi(model, sample, {}).posterior
    assert set(asked) == set(posterior.data_vars) == {"a", "b", "sigma_Intercept", "sigma_x"}


def test_an_unknown_name_is_refused(table):
    with pytest.raises(ValueError, match="var_names has 'z', which the model does not"):
        bd.sample(bmb.Model("y ~ x", table), var_names=["x", "z"])


@pytest.mark.parametrize("quiet", [False, True])
def test_it_says_which_level_is_modelled(table, caplog, quiet):
    model = bmb.Model("answer['no'] ~ x", table, family="bernoulli")
    with caplog.at_level(logging.INFO, logger="bambi"):
        sample_bambi(model, from_the_prior, {"quiet": quiet})
    assert ("Modeling the probability that answer==no" in caplog.text) is not quiet


def test_collapse_says_what_to_pass(table):
    model = bmb.Model("y ~ x + (1 | g)", table)
    with pytest.raises(TypeError, match=r"pass model\.backend\.model"):
        bd.collapse(model)
    model.build()
    assert set(bd.collapse(model.backend.model).reasons) == {"sigma", "1|g_sigma"}


@pytest.mark.slow
def test_a_comma_in_a_terms_name_survives_pm_sample(table):
    """nutpie, which is PyMC's default, splits the names of dimensions at commas."""
    model = bmb.Model("y ~ bs(x, df=3)", table, family="t")
    short = {"draws": 20, "tune": 20, "chains": 1, "compute_convergence_checks": False}
    posterior = bd.sample(model, nuts={"max_treedepth": 4}, **QUICK | short).posterior
    assert posterior.attrs["method"] == "pm.sample"
    assert posterior["bs(x, df=3)"].shape == (1, 20, 3)


def test_only_a_bambi_model_is_one(table):
    assert is_bambi(bmb.Model("y ~ x", table))
    assert not is_bambi(pm.Model())


@pytest.mark.slow
def test_a_pymc_model_does_not_import_bambi():
    code = (
        "import sys, pymc as pm, bayes_dens as bd\n"
        "with pm.Model():\n"
        "    pm.Bernoulli('y', pm.Beta('p', 1, 1), observed=[0, 1])\n"
        "    bd.sample(10)\n"
        "assert 'bambi' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ (x||g)", "y ~ x | g"])
def test_fit_formula_points_to_bambi(table, formula):
    with pytest.raises(ValueError, match=r"bd\.sample\(bambi\.Model"):
        bd.LinearRegression("reference").fit_formula(formula, table)


def test_a_bar_in_a_name_or_in_code_is_no_group_term(table):
    columns = {"y": table.y, "a|b": table.x, "a": table.x > 51, "b": table.g == "a"}
    fit = bd.LinearRegression("reference").fit_formula("y ~ `a|b` + I(a | b)", columns)
    assert len(fit.summary()) == 4
