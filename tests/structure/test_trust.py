"""`sample` is never silently wrong: modes, walls, improper and impossible models, the evidence."""

import functools
import logging

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import bayes_dens as bd
from bayes_dens.ppl.importance import independence_metropolis
from bayes_dens.structure import bounded_block, plan

from . import hard_models, models

sample = functools.partial(bd.sample, random_seed=1, progressbar=False)


@pytest.mark.parametrize(
    "seed", [*range(9), *(pytest.param(k, marks=pytest.mark.slow) for k in range(9, 90))]
)
def test_hard_models_match_a_brute_force_grid(seed):
    outcome = hard_models.examine(seed)
    assert outcome.result == ("refused" if outcome.kind == "improper" else "matches")
    gap, error = outcome.evidence
    assert not abs(gap) > error


@pytest.mark.parametrize("seed", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_the_period_of_a_long_sinusoid(seed):
    t = np.arange(500.0)
    y = 0.7 * np.sin(2 * np.pi * t / 11 + 1) + np.random.default_rng(0).normal(0, 1, 500)
    with pm.Model() as model:
        angle = 2 * np.pi * t / pm.Uniform("period", 2, 200)
        mean = pm.Normal("a", 0, 5) * pt.sin(angle) + pm.Normal("b", 0, 5) * pt.cos(angle)
        pm.Normal("y", mean, 1, observed=y)
    posterior = sample(model, 200, random_seed=seed).posterior
    assert posterior.attrs["method"] == "integration"
    assert abs(posterior["period"] - 11).max() < 0.2


@pytest.mark.slow
def test_chains_that_find_different_modes_disagree(caplog):
    """A needle with most of the mass, which one search in four or so comes upon."""
    with pm.Model() as model:
        x = pm.Uniform("x")
        pm.Potential("needle", pt.switch(abs(x - 0.3) < 2e-4, 12.0, 0.0))
        pm.Normal("rows", 0 * x, 1, observed=np.zeros(20_000))  # which makes dense scans too costly
    with caplog.at_level(logging.WARNING, "pymc"):
        draws = sample(model, 50, chains=24).posterior["x"]
    found = (abs(draws - 0.3) < 2e-4).mean("draw") > 0.9
    assert found.all() or (found.any() and az.rhat(draws.to_numpy()) > 1.01 and caplog.records)


def test_no_draw_lands_where_a_potential_forbids():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, initval=0.7)
        pm.Potential("gap", pt.switch((p > 0.58) & (p < 0.6), -np.inf, 0))
        pm.Binomial("y", 100, p, observed=56)
    draws = sample(model).posterior["p"]
    assert not ((draws > 0.58) & (draws < 0.6)).any()
    below, upto = stats.beta(57, 45).cdf([0.58, 0.6])
    assert float((draws < 0.58).mean()) == pytest.approx(below / (1 - upto + below), abs=0.035)


def test_metropolis_corrects_a_proposal():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 2, 50_000)
    log_ratios = stats.expon.logpdf(x) - stats.norm.logpdf(x, 0, 2)
    chain = x[independence_metropolis(log_ratios, rng)]
    assert chain.min() >= 0 and stats.kstest(chain, "expon").statistic < 0.02


@pytest.mark.parametrize("kind", range(5))
def test_an_improper_posterior_is_an_error_that_names_the_variable(kind):
    seed = next(k for k in range(99) if np.random.default_rng(k).integers(5) == kind)
    with pm.Model(), pytest.raises(bd.ImproperError, match="'x' has a flat prior"):
        hard_models.improper(np.random.default_rng(seed))
        sample()


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e15])
def test_flat_priors_with_a_proper_posterior_are_sampled(unit):
    with pm.Model() as model:
        pm.Laplace("y", 0, pm.HalfFlat("b"), observed=unit * np.array([1.0, -2, 3, 4]))
    posterior = sample(model).posterior
    ranks = stats.invgamma(3, scale=10 * unit).cdf(posterior["b"].to_numpy().ravel())
    assert stats.kstest(ranks, "uniform").statistic < 0.04
    assert "log_evidence" not in posterior.attrs


@pytest.mark.parametrize("rate_is_free", [False, True])
def test_impossible_data_is_an_error_that_names_it(rate_is_free):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate, observed=[3, 1])
        pm.Poisson("z", rate if rate_is_free else 3, observed=[-1])
    with pytest.raises(ValueError, match="'z' has zero density"):
        sample(model, 20)


def test_the_evidence_of_exact_draws():
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Beta("p", 2, 3), observed=7)
    attrs = sample(model).posterior.attrs
    gap = attrs["log_evidence"] - stats.betabinom.logpmf(7, 20, 2, 3)
    assert abs(gap) < attrs["log_evidence_error"] < 1e-7


def test_the_evidence_of_the_eight_schools():
    def marginal(tau):
        cov = 25 + np.diag(tau**2 + models.ERRORS**2)
        rows = stats.multivariate_normal.pdf(models.EFFECTS, np.zeros(8), cov)
        return 1e14 * rows * stats.halfcauchy.pdf(tau, scale=5)

    attrs = sample(models.schools(True)).posterior.attrs
    gap = attrs["log_evidence"] - np.log(integrate.quad(marginal, 0, np.inf)[0] / 1e14)
    assert abs(gap) < attrs["log_evidence_error"] < 0.01


@pytest.fixture
def pymc_calls(monkeypatch):
    """The arguments that reach ``pm.sample``, which returns ten prior draws for them."""
    calls = []

    @functools.wraps(pm.sample)
    def record(draws, model, **options):
        calls.append(options | {"variables": [rv.name for rv in model.free_RVs]})
        values = pm.draw(model.free_RVs, 10, random_seed=0, mode="FAST_COMPILE")
        named = zip(calls[-1]["variables"], values, strict=True)
        return az.from_dict({"posterior": {name: value[None] for name, value in named}})

    monkeypatch.setattr(pm, "sample", record)
    return calls


@pytest.mark.parametrize("build", [models.surgical, models.batting])
def test_a_wrong_conditional_is_caught_at_the_draws(build, monkeypatch, pymc_calls):
    propose = bounded_block.BoundedBlock.propose

    def slipped(self, points, rng):
        drawn, log_density = propose(self, points, rng)
        return {name: values**1.3 for name, values in drawn.items()}, log_density

    monkeypatch.setattr(bounded_block.BoundedBlock, "propose", slipped)
    model = build()
    attrs = sample(model, nuts_sampler="pymc").posterior.attrs
    assert attrs["method"] == "pm.sample" and "own density" in attrs["plan"]
    assert pymc_calls[-1]["variables"] == [rv.name for rv in model.free_RVs]


def test_any_failure_of_ours_leaves_the_model_to_pymc(monkeypatch, pymc_calls):
    monkeypatch.setattr(plan.CollapsePlan, "export", lambda *_: 1 / 0)
    attrs = sample(models.schools(True), cores=2).posterior.attrs
    assert attrs["method"] == "pm.sample" and "division by zero" in attrs["plan"]
    assert pymc_calls[0]["cores"] == 2


def test_the_arguments_of_pm_sample(caplog):
    groups = {"log_likelihood": True}
    with models.schools(True), caplog.at_level(logging.INFO, "pymc"):
        idata = sample(50, cores=2, chains=3, var_names=["tau"], idata_kwargs=groups)
        sample(5, quiet=True)
        with pytest.raises(TypeError, match="'core'"):
            sample(core=2)
        with pytest.raises(ValueError, match="'sigma'"):
            sample(var_names=["sigma"])
    assert list(idata.posterior) == ["tau"] and idata.posterior["tau"].shape == (3, 50)
    assert idata.log_likelihood["y"].shape == (3, 50, 8)
    assert caplog.messages == [
        "bd.sample: integrated out 'mu', 'theta'; 'tau' drawn by integration."
    ]


def test_a_samplers_options_reach_it(pymc_calls, caplog):
    with pm.Model() as model:
        spreads = pm.LogNormal("spreads", shape=4)
        pm.Normal("y", pm.Normal("a", 0, spreads, shape=4), 1, observed=[1.0, 2, 3, 4])
    starts = {"a": np.ones(4), spreads: np.ones(4)}
    idata = sample(model, nuts_sampler="pymc", initvals=starts)
    [call] = pymc_calls
    assert call["variables"] == list(call["initvals"]) == ["spreads"] and "a" in idata.posterior
    with pm.Model() as plain:
        pm.Weibull("y", pm.LogNormal("shapes", shape=4), 1, observed=[1.0, 2, 3, 4])
    with caplog.at_level(logging.INFO, "pymc"):
        sample(model, callback=print)
        sample(plain)
    assert pymc_calls[1]["variables"] == ["spreads", "a"]
    assert all("nothing is integrated out" in line for line in caplog.messages[-2:])


def test_recover_keeps_all_groups_and_reads_labels_of_mixed_types():
    with pm.Model(coords={"year": [2019, 2020, "other"]}) as model:
        spread = pm.HalfNormal("spread", dims="year")
        pm.Normal("y", pm.Normal("level", dims="year"), spread, observed=[1.0, 2, 3], dims="year")
    draws = {"spread": np.full((1, 4, 3), [1.0, 2, 3])}
    labels = {"coords": {"year": ["2019", "2020", "other"]}, "dims": {"spread": ["year"]}}
    idata = az.from_dict({"posterior": draws, "prior": draws}, **labels)
    idata["warmup_posterior"] = idata["posterior"].copy()
    whole = bd.collapse(model).recover(idata)
    assert whole.posterior["level"].shape == (1, 4, 3)
    assert all(whole[group].equals(idata[group]) for group in ("prior", "warmup_posterior"))
