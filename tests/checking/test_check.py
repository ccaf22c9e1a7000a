"""The check on users' own PyMC models."""

import pickle

import arviz as az
import numpy as np
import preliz as pz
import pymc as pm
import pytest
from scipy import stats

import bayes_dens as bd

from .tiers import sampled

DENSITY = {"methods": ["density"], "random_seed": 1}


@pytest.fixture(scope="module")
def coin():
    with pm.Model() as model:
        pm.Binomial("heads", 50, pm.Beta("p", 2, 2), observed=14)
    return model


@pytest.fixture(scope="module")
def coin_draws(coin):
    return bd.check(coin, bd.Beta(16, 38), random_seed=1).idata


@pytest.mark.parametrize(
    "claim",
    [
        lambda a: bd.Beta(a, 38),
        lambda a: {"p": stats.beta(a, 38)},
        lambda a: {"p": pz.Beta(a, 38)},
        lambda a: {"p": pm.Beta.dist(a, 38)},
        lambda a: lambda p: (a - 1) * np.log(p) + 37 * np.log1p(-p),
        lambda a: lambda value: stats.beta.logpdf(value, a, 38),
    ],
)
def test_every_form_of_claim(coin, coin_draws, claim):
    assert bd.check(coin, claim(16), idata=coin_draws, random_seed=1).verdict == "agree"
    report = bd.check(coin, claim(15), idata=coin_draws, random_seed=1)
    assert report.verdict == "disagree"
    assert "the posterior is Beta(alpha=16, beta=38)" in repr(report)


def test_the_report_names_the_wrong_parameter(coin):
    assert bd.check(coin, bd.Beta(16, 37), **DENSITY).diagnosis.endswith(
        "beta should be 38, not 37"
    )


def test_the_summary_is_arviz_summary(coin):
    report = bd.check(coin, bd.Beta(16, 38), random_seed=2)
    theirs = az.summary(report.idata, round_to="none")
    np.testing.assert_allclose(report.summary[theirs.columns], theirs, rtol=1e-6)
    assert pickle.loads(pickle.dumps(report)).verdict == "agree"
    assert report.plot().get_xlabel() == "p"
    assert 0.05 < report.mcmc.detectable < 0.1


def test_the_same_seed_gives_the_same_draws(coin):
    one, two, other = (bd.check(coin, bd.Beta(16, 38), random_seed=s).summary for s in (3, 3, 4))
    assert one.equals(two) and not one.equals(other)


def test_a_claimed_evidence(coin):
    right = stats.betabinom.logpmf(14, 50, 2, 2)
    assert bd.check(coin, bd.Beta(16, 38), log_evidence=right, **DENSITY).verdict == "agree"
    assert (
        bd.check(coin, bd.Beta(16, 38), log_evidence=right + 1e-6, **DENSITY).verdict == "disagree"
    )


def test_bad_draws_are_inconclusive(coin, coin_draws):
    def verdict(change):
        tree = coin_draws.copy(deep=True)
        change(tree)
        return bd.check(coin, bd.Beta(16, 38), idata=tree, random_seed=1).verdict

    assert verdict(lambda t: t.posterior["p"].to_numpy()[0].fill(0.3)) == "inconclusive"
    assert verdict(lambda t: t.posterior["p"].to_numpy().fill(0.3)) == "inconclusive"
    assert verdict(lambda t: t.posterior["p"].to_numpy().sort()) == "inconclusive"
    assert (
        verdict(lambda t: t.sample_stats["diverging"].to_numpy()[0, :1].fill(True))
        == "inconclusive"
    )


def test_two_exact_methods_need_no_sampler():
    with pm.Model() as model:  # NUTS diverges at the cliff below the largest value
        pm.Uniform("x", 0, pm.Pareto("bound", 3, 1, initval=10), observed=[1.2, 4.4, 3])
    assert bd.check(model, stats.pareto(6, scale=4.4), random_seed=1).verdict == "agree"
    assert bd.check(model, stats.pareto(5, scale=4.4), random_seed=1).verdict == "disagree"


def test_a_wrong_predictive_has_a_diagnosis():
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", 2, 1), observed=[3, 5, 4])
    report = bd.check(model, {"counts": stats.poisson(3.5)}, random_seed=1)
    assert report.diagnosis.startswith("counts: ")


def test_assert_posterior(coin):
    assert bd.testing.assert_posterior(coin, bd.Beta(16, 38)).verdict == "agree"
    with pytest.raises(AssertionError, match="alpha should be 16, not 17"):
        bd.testing.assert_posterior(coin, bd.Beta(17, 38))
    with pytest.raises(AssertionError, match="inconclusive"):
        bd.testing.assert_posterior(coin, bd.Beta(16, 38), draws=30, methods=["density", "mcmc"])


def test_marginals_of_dependent_variables():
    with pm.Model() as model:
        b = pm.Normal("b", pm.Normal("a", 0, 1), 1)
        pm.Normal("y", b, 1, observed=3.0)
    a, b = bd.Normal(1, (2 / 3) ** 0.5), bd.Normal(2, (2 / 3) ** 0.5)
    report = bd.check(model, {"a": a, "b": b}, random_seed=1)
    assert (report.verdict, report.density.verdict) == ("agree", "not applicable")
    assert bd.check(model, {"b": b}, random_seed=1).verdict == "agree"
    assert bd.check(model, {"a": a, "b": b}, **DENSITY).verdict == "inconclusive"
    assert bd.check(model, {"b": bd.Normal(2.2, b.sigma)}, random_seed=1).verdict == "disagree"
    cov = np.array([[2, 1], [1, 2]]) / 3
    assert bd.check(model, bd.MvNormal([2, 1], cov, names=["b", "a"]), **DENSITY).verdict == "agree"
    assert (
        bd.check(model, bd.MvNormal([1, 2], np.diag(np.diag(cov))), **DENSITY).verdict == "disagree"
    )


def test_marginals_of_independent_variables_face_the_identity():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 3, shape=2), observed=[4, 1])
        pm.Beta("p", 2, 5)
    assert (
        bd.check(model, {"rate": bd.Gamma([6, 3], 4), "p": bd.Beta(2, 5)}, **DENSITY).verdict
        == "agree"
    )
    wrong = {"rate": bd.Gamma([6, 3.001], 4), "p": bd.Beta(2, 5)}
    assert bd.check(model, wrong, **DENSITY).verdict == "disagree"


@pytest.mark.parametrize("seed", sampled(range(3), 3))
def test_a_missing_mode_fails(seed):
    with pm.Model() as model:
        pm.NormalMixture("x", [0.5, 0.5], [-20, 20], 1)
    assert (
        bd.check(model, bd.Normal(20, 1), methods=["density"], random_seed=seed).verdict
        == "disagree"
    )


def test_supports_must_match():
    with pm.Model() as whole:
        pm.Normal("x", 0, 1)
    with pm.Model() as cut:
        pm.Potential("wall", pm.math.switch(pm.Normal("x", 0, 1) > -2, 0, -np.inf))
    truncated = stats.truncnorm(-2, np.inf)
    assert "where the claim has none" in bd.check(whole, truncated, **DENSITY).density.reason
    assert "where the model has none" in bd.check(cut, bd.Normal(0, 1), **DENSITY).density.reason
    assert bd.check(cut, truncated, **DENSITY).verdict == "agree"


@pytest.mark.parametrize("seed", sampled(range(5), 5))
def test_a_support_that_is_slightly_off(seed):
    options = {"methods": ["density"], "random_seed": seed}
    with pm.Model() as bound:
        pm.Uniform("y", 0, pm.Pareto("u", 2, 1, initval=10), observed=[2, 5, 3.0])
    verdicts = [bd.check(bound, bd.Pareto(5, m), **options).verdict for m in (5, 5.001, 4.999)]
    assert verdicts == ["agree", "disagree", "disagree"]
    with pm.Model() as whole:
        pm.Normal("x", 0, 1)
    assert bd.check(whole, stats.truncnorm(-5, 5), **options).verdict == "disagree"
    assert bd.check(whole, lambda x: np.log(stats.norm.pdf(x)), **options).verdict == "agree"


@pytest.mark.slow
def test_constraints_that_only_a_transform_states():
    with pm.Model() as ordered:
        pm.Normal("a", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    assert bd.check(ordered, stats.skewnorm([-1, 1]), random_seed=1).verdict == "agree"
    assert bd.check(ordered, bd.MvNormal([0, 0], np.eye(2)), **DENSITY).verdict == "disagree"
    joint = lambda a: -0.5 * a @ a if a[0] < a[1] else -np.inf  # noqa: E731
    assert bd.check(ordered, joint, **DENSITY).verdict == "agree"
    with pm.Model() as half:
        pm.Normal("a", transform=pm.distributions.transforms.log, initval=1)
    assert bd.check(half, stats.halfnorm(), **DENSITY).verdict == "agree"
    assert bd.check(half, stats.norm(), **DENSITY).verdict == "disagree"


@pytest.mark.slow
def test_marginals_of_a_simplex():
    report = bd.DirichletMultinomial().check(
        [1, 3, 6], claim=bd.Beta([2, 4, 7], [11, 9, 6]), random_seed=1
    )
    assert (report.verdict, report.density.verdict) == ("agree", "not applicable")


@pytest.mark.slow
def test_a_discrete_index():
    with pm.Model() as model:
        means = pm.math.constant(np.array([0.0, 1.0, 3.0]))
        pm.Normal("y", means[pm.Categorical("z", [0.2, 0.3, 0.5])], 1, observed=0.5)
    weights = [0.2, 0.3, 0.5] * stats.norm.pdf(0.5, [0, 1, 3])
    right = bd.distributions.Categorical(weights / weights.sum())
    report = bd.check(model, right, random_seed=1)
    assert report.verdict == "agree", report
    assert bd.check(model, lambda z: np.log(weights[z]), idata=report.idata).verdict == "agree"
    assert bd.check(model, pm.Categorical.dist([0.2, 0.3, 0.5]), **DENSITY).verdict == "disagree"


@pytest.mark.slow
def test_families_that_we_do_not_have():
    with pm.Model() as model:
        pm.Normal("y", pm.math.log(pm.LogNormal("s", 0, 1)), 1, observed=1.0)
    sd = 0.5**0.5
    draws = bd.check(model, stats.lognorm(sd, scale=np.exp(0.5)), random_seed=1)
    assert draws.verdict == "agree"
    for family in (pm.LogNormal.dist, pz.LogNormal):
        assert bd.check(model, family(0.5, sd), idata=draws.idata, random_seed=1).verdict == "agree"
        report = bd.check(model, family(0.7, sd), idata=draws.idata, random_seed=1)
        assert (report.density.verdict, report.mcmc.verdict) == ("disagree", "disagree")


@pytest.mark.slow
def test_a_discrete_parameter():
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("total", 10), 0.3, observed=4)
    report = bd.check(model, {"total": stats.poisson(7, loc=4)}, random_seed=1)
    assert (report.density.verdict, report.mcmc.verdict) == ("agree", "agree"), report
    wrong = bd.check(model, {"total": stats.poisson(8, loc=4)}, idata=report.idata, random_seed=1)
    assert (wrong.density.verdict, wrong.mcmc.verdict) == ("disagree", "disagree")
    assert wrong.plot().get_ylabel() == "probability"


def test_labels_are_matched():
    with pm.Model(coords={"colour": ["red", "blue", "green"]}) as model:
        pm.Multinomial(
            "counts", 9, pm.Dirichlet("p", np.ones(3), dims="colour"), observed=[5, 3, 1]
        )
    claim = bd.Dirichlet({"blue": 4, "green": 2, "red": 6})
    assert bd.check(model, claim, **DENSITY).verdict == "agree"
    assert bd.check(model, bd.Dirichlet([4, 2, 6]), **DENSITY).verdict == "disagree"


@pytest.mark.slow
def test_a_stock_wishart():
    x, scale = np.array([[1.0, 0.5], [-0.3, 0.8], [0.2, -1.1]]), np.array([[1.0, 0.3], [0.3, 2.0]])
    with pm.Model() as model:
        pm.MvNormal("x", np.zeros(2), tau=pm.Wishart("tau", 4, scale), observed=x)
    posterior = np.linalg.inv(np.linalg.inv(scale) + x.T @ x)
    assert bd.check(model, stats.wishart(7, posterior), **DENSITY).verdict == "agree"
    assert bd.check(model, stats.wishart(6, posterior), **DENSITY).verdict == "disagree"


def test_far_from_the_models_own_start():
    x = 1e9 + np.array([1.0, 2.0, 4.0]) * 1e-2
    with pm.Model() as model:
        pm.Normal("x", pm.Flat("mu"), 0.01, observed=x)
    assert bd.check(model, bd.Normal(x.mean(), 0.01 / 3**0.5), random_seed=1).verdict == "agree"


def test_new_data_in_the_same_model_is_seen():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 3), observed=pm.Data("counts", [1, 2]))
    assert bd.check(model, bd.Gamma(5, 5), **DENSITY).verdict == "agree"
    pm.set_data({"counts": [1, 2, 7]}, model=model)
    assert bd.check(model, bd.Gamma(12, 6), **DENSITY).verdict == "agree"


@pytest.mark.parametrize(
    ("claim", "options", "message"),
    [
        ({"q": bd.Beta(1, 1)}, {}, "no free variable 'q'"),
        ({"p": 0.3}, {}, "must be its distribution"),
        (stats.beta, {}, "with its parameters"),
        (bd.Beta([1, 2], 1), {}, "has shape"),
        (lambda a, b: 0, {}, "must take the model's variables"),
        (bd.Beta(1, 1), {"methods": ["nuts"]}, "must be one of"),
        (bd.Beta(1, 1), {"draws": 10**9}, "the limit is"),
        (bd.Beta(1, 1), {"idata": {}}, "DataTree"),
    ],
)
def test_bad_arguments(coin, claim, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bd.check(coin, claim, **options)


def test_float32_parameters_are_not_rounded_again():
    """PyMC keeps a gamma by its scale, and 1 / 3 has no float32."""
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, np.float32(3)), observed=[4, 1, 2])
    assert bd.check(model, {"rate": bd.Gamma(9, 6)}, methods=["density"]).verdict == "agree"
    assert bd.check(model, {"rate": bd.Gamma(9, 6.000001)}, methods=["density"]).verdict != "agree"
