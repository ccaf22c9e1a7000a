"""The PyMC model, distribution and step method."""

import copy

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayes_dens as bd
from bayes_dens.mixtures import MixtureStep, NormalMixture, chains, sampling, twin
from bayes_dens.mixtures.kernels.chain import unrounded
from bayes_dens.mixtures.kernels.hamiltonian import log_posterior
from bayes_dens.mixtures.kernels.hierarchy import State

from .helpers import posterior, slow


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
        slow(
            3,
            lambda w, mu, _, chol, X: NormalMixture("x", w, mu, chol=chol, observed=X),
            lambda w, mu, _, chol, X: stock(w, mu, chol, X),
        ),
        slow(
            2,
            lambda w, mu, _, c, X: NormalMixture("x", w, mu, cov=c[0] @ c[0].T, observed=X),
            lambda w, mu, _, c, X: stock(w, mu, [c[0]] * 3, X),
        ),
        slow(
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


NIW = bd.NormalInverseWishart([3, 70], 0.3, 4.5, [[1, 2], [2, 90]])


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    ("k", "covariance", "prior", "cells"),
    [
        slow(2, "full", None, "exact"),
        (2, "full", None, "rounded"),
        slow(2, "diag", None, "gaps"),
        slow(2, "tied", None, "gaps"),
        (1, "full", NIW, "gaps"),
        slow(2, "diag", NIW, "rounded"),
        (2, "tied", NIW, "exact"),
    ],
)
def test_the_model_is_the_posterior_that_the_sampler_targets(faithful, k, covariance, prior, cells):
    X = faithful[:20].mask(np.eye(20, 2, dtype=bool) & (cells == "gaps"))
    mix = bd.GaussianMixture(k, covariance, prior=prior, concentration=2)
    model = mix.to_pymc(X, resolution=0 if cells == "exact" else [0.1, 1])
    step = sampling._ThreadedStep(model=model, tune=0)
    problem = step.problem
    draws = step.warm.run(step.transition, 5, keep_values=True).draws
    outputs = model.replace_rvs_by_values([model[name] for name in ("weights", "mu", "cov")])
    # psi and the rounding errors are conditioned on, so their Jacobians are left out.
    jacobians = [rv for rv in model.free_RVs if rv.name not in ("psi", "rounding")]
    logp = (
        model.logp(jacobian=False) + model.logp(jacobians) - model.logp(jacobians, jacobian=False)
    )
    evaluate, gaps = model.compile_fn([logp, *outputs], inputs=model.value_vars), []
    for draw in (chains.pick(draws, 0, index) for index in range(5)):
        point = {name: np.nan_to_num(v) for name, v in twin.to_point(problem, draw).items()}
        names = [variable.name for variable in model.value_vars]
        logp, *values = evaluate({name: point[name] for name in names})
        np.testing.assert_allclose(twin.from_point(problem, point).theta, draw.theta, atol=1e-12)
        for value, expected in zip(values, problem.data.units.parameters(draw.theta), strict=True):
            np.testing.assert_allclose(value, expected, atol=1e-12)
        if prior is None:  # the kernels integrate psi out
            a, b = draw.df
            taus = np.exp(point["psi_log__"]), (draw.theta[:, :-1, :-1] ** 2).sum(axis=1)
            shape = (a + b + (covariance != "diag")) / 2
            rate = (a / b / draw.scale + taus[1][: len(taus[0])]) / 2
            logp -= stats.gamma.logpdf(taus[0], shape, scale=1 / rate).sum()
        state = State(*chains.each_draw(draw)[0], draw.values)
        rows = unrounded(problem.rows, state)
        gaps.append(logp - log_posterior(rows, *state[:2], problem.prior, problem.free)[0])
    assert np.ptp(gaps) < 1e-7


@pytest.mark.slow
def test_fit_the_step_method_and_nuts_agree():
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 40)
    X[20:] = X[20:] * [2, 1] + [14, 3]
    X[:, 1] = X[:, 1].round()
    options = {"chains": 2, "cores": 1, "random_seed": 1, "compute_convergence_checks": False}
    options["quiet"] = True
    with bd.GaussianMixture(2).to_pymc(X) as model:
        stepped = pm.sample(1000, step=MixtureStep(), **options)
        last = stepped.posterior.isel(chain=0, draw=-1)
        starts = {rv.name: last[rv.name].to_numpy() for rv in model.free_RVs}
        nuts = pm.sample(1000, tune=500, initvals=starts, **options)

    def moments(idata):
        draws = idata.posterior.to_dataset()[["weights", "mu", "cov"]]
        order = draws["mu"].isel(feature=0, drop=True).argmax("component")
        draws["cov"] = np.arcsinh(draws["cov"])
        return az.summary(draws.isel(component=order).drop_vars("component"), round_to="none")

    for ours, theirs in (posterior(X, 2).idata, nuts), (stepped, nuts):
        ours, theirs = moments(ours), moments(theirs)
        for key in "mean", "sd":
            error = np.hypot(ours[f"mcse_{key}"], theirs[f"mcse_{key}"])
            assert (abs(ours[key] - theirs[key]) < 4 * error).all()
        assert theirs["ess_bulk"].min() > 200
    for key in "df_excess", "scale", "rounding":
        ours, theirs = (az.summary(run, var_names=key, round_to="none") for run in (stepped, nuts))
        error = np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
        assert (abs(ours["mean"] - theirs["mean"]) < 4.5 * error).all()


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda m: cloudpickle.loads(cloudpickle.dumps(m))]
)
def test_the_step_method_takes_a_copy_of_its_model(faithful, duplicate):
    with duplicate(bd.GaussianMixture(2).to_pymc(faithful["waiting"])) as model:
        step = cloudpickle.loads(cloudpickle.dumps(MixtureStep()))  # as for another process
        step.setup_chain(np.random.default_rng(1), 0, 5)
        assert set(step.step(model.initial_point())[0]) == {variable.name for variable in step.vars}
        idata = pm.sample(100, step=MixtureStep(), chains=1, random_seed=1, quiet=True)
        replicas = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False)
    np.testing.assert_allclose(
        np.sort(idata.posterior["mu"][0, ..., 0]).mean(0), [54.6, 80.1], 0.01
    )
    assert float(replicas.posterior_predictive["x"].std()) == pytest.approx(13.6, rel=0.02)
