"""The PyMC model, distribution and step method."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayes_dens as bd
from bayes_dens._numerics.mixture_moves import log_posterior
from bayes_dens.mixtures import MixtureStep, NormalMixture, twin


@pytest.fixture
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def value_and_gradient(likelihood, d):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        w, mu = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", shape=(3, d))
        sd, lower = pm.HalfNormal("sd", shape=(3, d)), pm.Normal("lower", shape=(3, d, d))
        chol = lower * np.tri(d, k=-1) + sd[..., None] * np.eye(d)
        x = likelihood(w, mu, sd, chol, rng.normal(0, 3, (300, d)))
    pointwise = model.logp(x, sum=False)[0]
    total = (pointwise * rng.normal(size=300)).sum()
    slopes = pytensor.grad(total, model.value_vars, disconnected_inputs="ignore")
    point = [rng.normal(0, 0.5, variable.type.shape) for variable in model.value_vars]
    return pytensor.function(model.value_vars, [pointwise, *slopes], on_unused_input="ignore")(
        *point
    )


def stock(w, mu, chols, X):
    return pm.Mixture(
        "x", w, [pm.MvNormal.dist(mu[k], chol=chols[k]) for k in range(3)], observed=X
    )


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("d", "ours", "theirs"),
    [
        (
            1,
            lambda w, mu, sd, _, X: NormalMixture("x", w, mu[:, 0], sd[:, 0], observed=X[:, 0]),
            lambda w, mu, sd, _, X: pm.NormalMixture("x", w, mu[:, 0], sd[:, 0], observed=X[:, 0]),
        ),
        (
            3,
            lambda w, mu, _, chol, X: NormalMixture("x", w, mu, chol=chol, observed=X),
            lambda w, mu, _, chol, X: stock(w, mu, chol, X),
        ),
        (
            2,
            lambda w, mu, _, c, X: NormalMixture("x", w, mu, cov=c[0] @ c[0].T, observed=X),
            lambda w, mu, _, c, X: stock(w, mu, [c[0]] * 3, X),
        ),
        (
            2,
            lambda w, mu, sd, _, X: NormalMixture("x", w, mu, sd, observed=X),
            lambda w, mu, sd, _, X: stock(w, mu, sd[..., None] * np.eye(2), X),
        ),
    ],
    ids=["scalar", "chol", "shared cov", "diagonal"],
)
def test_value_and_gradient_match_stock_pymc(d, ours, theirs):
    for a, b in zip(value_and_gradient(ours, d), value_and_gradient(theirs, d), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-8)


@pytest.mark.usefixtures("uncompiled")
def test_the_distribution_draws_and_rejects_bad_parameters():
    with pm.Model():
        x = NormalMixture("x", [0.25, 0.75], [0, 8], [1, 2], shape=20_000)
        bad = NormalMixture("bad", [0.5, 0.75], [0, 8], 1)
        with pytest.raises(TypeError, match="one of sigma, cov and chol"):
            NormalMixture("y", [0.5, 0.5], [0, 1])
        with pytest.raises(ValueError, match="shape"):
            NormalMixture("y", [0.5, 0.5], [0, 1], cov=np.eye(2))
    truth = stats.Mixture([stats.Normal(), stats.Normal(mu=8, sigma=2)], weights=[0.25, 0.75])
    assert stats.kstest(pm.draw(x, random_seed=1), truth.cdf).pvalue > 0.001
    with pytest.raises(Exception, match=r"sum\(w\) = 1"):
        pm.logp(bad, 0.0).eval()


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize(("k", "covariance"), [(2, "full"), (2, "diag"), (2, "tied"), (1, "full")])
def test_the_model_is_the_posterior_that_the_sampler_targets(faithful, k, covariance, awkward):
    mix, X = bd.GaussianMixture(k, covariance, concentration=2), faithful
    if awkward:  # clusters of two kinds, and a coarse column
        X = np.c_[X["eruptions"] * np.where(X["eruptions"] > 3, 100, 1), X["waiting"] // 10]
    fit, model = mix.fit(X, random_seed=1), mix.to_pymc(X)
    assert bool(model.potentials) == (awkward and k > 1 and covariance != "tied")
    problem, outputs = fit.setup.problem, [model[name] for name in ("weights", "mu", "cov")]
    outputs = [model.logp(), *model.replace_rvs_by_values(outputs)]
    evaluate, gaps = model.compile_fn(outputs, inputs=model.value_vars), []
    for draw, theta in enumerate(fit.packed[0, :5]):
        point = twin.to_point(problem, theta)
        np.testing.assert_allclose(twin.from_point(problem, point), theta, atol=1e-12)
        logp, *values = evaluate(point)
        for value, expected in zip(values, fit.idata.posterior.values(), strict=True):
            np.testing.assert_allclose(value, expected[0, draw], atol=1e-12)
        gaps.append(logp - log_posterior(problem.columns, theta, problem.prior, problem.free())[0])
    assert np.ptp(gaps) < 1e-8


def test_fit_the_step_method_and_nuts_agree():
    rng = np.random.default_rng(0)
    X = rng.normal([1000, 1140], 50, (200, 2)).ravel()
    mix = bd.GaussianMixture(2)
    options = {"chains": 2, "cores": 1, "random_seed": 1}
    options["compute_convergence_checks"] = False
    with mix.to_pymc(X):
        step = MixtureStep()
        runs = [pm.sample(2000, tune=100, step=step, **options), pm.sample(2000, **options)]
    assert step.transition.leapfrog is not None

    def moments(idata):
        draws = idata.posterior.to_dataset()[["weights", "mu", "cov"]]
        order = draws["mu"].isel(feature=0).argmin("component")
        first = draws.isel(component=order.drop_vars("feature")).drop_vars("component")
        return az.summary(first, round_to="none")

    ours = moments(mix.fit(X, random_seed=1).idata)
    for other in map(moments, runs):
        for key in "mean", "sd":
            error = np.hypot(ours[f"mcse_{key}"], other[f"mcse_{key}"])
            assert (abs(ours[key] - other[key]) < 4 * error).all()
        assert other["ess_bulk"].min() > 300


def test_the_step_method_refuses_other_models(faithful):
    with bd.GaussianMixture(2).to_pymc(faithful) as model:
        pm.Potential("extra", model["mu"].sum())
        with pytest.raises(ValueError, match="unchanged model"):
            MixtureStep()
