"""`sample` and `collapse`: posteriors against references, the result's form, and the reasons."""

import functools
import json

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import bayes_dens as bd
from bayes_dens.ppl.evaluation import Evaluator

from . import models, random_models, references

REFERENCES = json.loads(references.PATH.read_text())
sample = functools.partial(bd.sample, random_seed=1, progressbar=False)
RNG = np.random.default_rng(0)
Y = RNG.normal(1, 2, 12)
COUNTS = RNG.poisson(4, 12)
GROUP = np.arange(12) % 3


def built(build):
    with pm.Model() as model:
        build()
    return model


def assert_agrees(idata, reference):
    """The share of our draws below each reference quantile, within 4.5 joint standard errors."""
    levels = references.LEVELS
    for name, rows in REFERENCES[reference]["variables"].items():
        for draws, (*quantiles, size) in zip(
            references.scalars(idata.posterior[name]), rows, strict=True
        ):
            shares = (draws.reshape(-1, 1) < quantiles).mean(axis=0)
            variance = levels * (1 - levels) * (1 / size + 1 / references.effective_size(draws))
            assert np.all(np.abs(shares - levels) < 4.5 * np.sqrt(variance)), (name, shares)


@pytest.mark.parametrize(
    ("reference", "options", "collapsed", "method"),
    [
        ("schools", {"centred": True}, "mu theta", "integration"),
        ("schools", {"centred": False}, "mu z", "integration"),
        ("rats", {}, "theta", "integration"),
        ("batting", {}, "theta", "integration"),
        ("pumps", {}, "theta", "integration"),
        ("dyes", {}, "theta mu", "integration"),
        ("radon", {"centred": True}, "mu_a a b", "integration"),
        ("radon_slopes", {"slopes": True}, "mu_a z_a mu_b z_b", "integration"),
        ("sleepstudy", {}, "mu z", "integration"),
        ("sleepstudy_correlated", {"correlated": True}, "", "Laplace HMC"),
        ("penguins", {}, "a b", "integration"),
        ("michelson", {}, "mu experiment run", "integration"),
        ("horse_kicks", {}, "rate", "integration"),
        ("forests", {}, "p", "integration"),
        ("beetles", {}, "", "integration"),
        ("admissions", {}, "", "Laplace HMC"),
    ],
    ids=lambda value: value if value in list(REFERENCES) else "",
)
def test_agrees_with_long_runs(reference, options, collapsed, method):
    build = getattr(models, reference, None) or getattr(models, reference.split("_")[0])
    idata = sample(build(**options))
    lines = idata.posterior.attrs["plan"].splitlines()
    assert [line.split()[0] for line in lines if " integrated out: " in line] == collapsed.split()
    assert idata.posterior.attrs["method"] == method
    assert not idata.sample_stats["diverging"].any()
    assert_agrees(idata, reference)


def test_independent_rates_are_exact():
    """Under uniform priors, 0 deaths in 47 give Beta(1, 48), and 18 in 148 give Beta(19, 131)."""
    posterior = sample(models.surgical()).posterior
    assert posterior.attrs["method"] == "exact"
    for draws, exact in zip(posterior["p"].T[:2], [(1, 48), (19, 131)], strict=True):
        assert stats.kstest(draws.to_numpy().ravel(), stats.beta(*exact).cdf).pvalue > 1e-3


def test_a_mean_and_precision_for_each_group_are_exact():
    def build():
        tau = pm.Gamma("tau", 2, 3, shape=3)
        pm.Normal("y", pm.Normal("mu", 1, tau=4 * tau, shape=3)[GROUP], tau=tau[GROUP], observed=Y)

    posterior = sample(built(build)).posterior
    assert posterior.attrs["method"] == "exact"
    exact = bd.NormalMeanPrecision(bd.NormalGamma(1, 4, 2, 3)).fit(Y[GROUP == 2]).posterior
    for name in ("mu", "tau"):
        assert (
            stats.kstest(posterior[name][..., 2].to_numpy().ravel(), exact[name].cdf).pvalue > 1e-3
        )


@pytest.mark.slow
def test_random_models_and_near_misses():
    outcomes = [random_models.examine(seed) for seed in range(20)]
    assert all(outcome.found_as_expected for outcome in outcomes)
    assert sum(bool(outcome.quantiles) for outcome in outcomes) >= 16
    assert max(outcome.worst_error for outcome in outcomes) < 5
    assert min(random_models.calibration(outcomes)) > 1e-3


@pytest.mark.slow
def test_the_random_models_would_notice_a_wrong_posterior():
    model = models.schools(centred=False)
    posterior = sample(model).posterior.to_dataset()
    assert random_models.stein_errors(model, posterior).max() < 5
    assert random_models.stein_errors(model, posterior.assign(z=posterior["z"] * 1.1)).max() > 5


def log_density(model, **point):
    """Of a model, without Jacobians, at a point of the sampler's space."""
    values = [np.array([point[v.name]], dtype=float) for v in model.value_vars]
    return Evaluator(model.value_vars, [model.logp(jacobian=False)])(values)[0][0]


@pytest.mark.parametrize("tau", [1e-30, 1e-7, 3.0, 1e5])
@pytest.mark.parametrize("centred", [True, False])
def test_the_smaller_model_has_the_marginal_density_down_the_funnel(centred, tau):
    plan = bd.collapse(models.schools(centred))
    assert [rv.name for rv in plan.model.free_RVs] == ["tau"]
    marginal = stats.multivariate_normal(np.zeros(8), 25 + np.diag(tau**2 + models.ERRORS**2))
    expected = marginal.logpdf(models.EFFECTS) + stats.halfcauchy.logpdf(tau, scale=5)
    assert log_density(plan.model, tau_log__=np.log(tau)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("size", [10.0, 1e5, 1e18])
def test_the_beta_binomial_marginal_keeps_its_digits(size):
    plan = bd.collapse(models.rats())
    rows = stats.betabinom(models.RATS, 0.2 * size, 0.8 * size)
    rows = rows if size < 1e10 else stats.binom(models.RATS, 0.2)
    expected = rows.logpmf(models.TUMOURS).sum() - 2.5 * np.log(size)
    found = log_density(plan.model, ab_log__=np.log([0.2 * size, 0.8 * size]))
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_the_gradient_of_a_collapsed_gaussian():
    model = bd.collapse(models.sleepstudy(correlated=True, centred=True)).model
    point = {"chol_cholesky-cov-packed__": np.array([3.0, 1.0, 1.5]), "sigma_log__": np.array(3.3)}
    [gradient] = Evaluator(model.value_vars, [model.dlogp(jacobian=False)])(
        [value[None] for value in point.values()]
    )
    direction = dict(zip(point, [np.array([0.3, -1.0, 0.7]), 0.4], strict=True))
    ends = [
        log_density(model, **{k: v + step * direction[k] for k, v in point.items()})
        for step in (1e-5, -1e-5)
    ]
    assert gradient[0] @ [0.3, -1, 0.7, 0.4] == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-6)


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1.0), (0.0, 1e-9), (0.0, 1e9)])
def test_units_and_origin_change_nothing(origin, unit):
    with pm.Model() as model:
        mu = pm.Normal("mu", origin, 5 * unit)
        theta = pm.Normal("theta", mu, pm.HalfCauchy("tau", 5 * unit), shape=8)
        pm.Normal("y", theta, models.ERRORS * unit, observed=origin + unit * models.EFFECTS)
    idata = sample(model)
    assert idata.posterior.attrs["method"] == "integration"
    for name, values in idata.posterior.data_vars.items():
        idata.posterior[name] = (values - origin * (name != "tau")) / unit
    assert_agrees(idata, "schools")


def test_returns_what_pymc_returns():
    def build():
        with pm.Model(coords={"arm": ["b", "a", "c"]}) as model:
            group = pm.Data("group", GROUP, dims="row")
            rate = pm.Gamma("rate", 2, pm.HalfNormal("scale"), dims="arm")
            pm.Deterministic("best", rate.argmax())
            y = pm.Poisson("y", rate[group], observed=pm.Data("counts", COUNTS), dims="row")
            pm.Deterministic("residual", y - rate[group], dims="row")
        return model

    model = build()
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        quick = {"draws": 4, "chains": 2, "tune": 2, "cores": 1, "quiet": True}
        quick |= {"nuts_sampler": "pymc", "compute_convergence_checks": False}
        theirs = pm.sample(model=model, **quick)
        plan = bd.collapse(model)
        smaller = pm.sample(model=plan.model, **quick).sel(draw=[1, 3])
        recovered = plan.recover(smaller, random_seed=0)
    with model:
        ours = sample(draws=4, chains=2)
    assert set(ours.children) == set(recovered.children) == set(theirs.children)
    for name, values in theirs.posterior.data_vars.items():
        assert (ours.posterior[name].dtype, ours.posterior[name].dims) == (
            values.dtype,
            values.dims,
        )
    assert ours.posterior.coords.equals(theirs.posterior.coords)
    for group in ("observed_data", "constant_data"):
        assert ours[group].to_dataset().equals(theirs[group].to_dataset())
    np.testing.assert_allclose(
        ours.posterior["residual"], COUNTS - ours.posterior["rate"][..., GROUP]
    )
    assert recovered.posterior["scale"].equals(smaller.posterior["scale"])
    assert recovered.sample_stats.equals(smaller.sample_stats)
    assert "rate" not in smaller.posterior
    assert ours.posterior["rate"].equals(sample(build(), 4, chains=2).posterior["rate"])
    assert len(az.summary(sample(model))) == 17


def test_new_data_are_read_and_a_plan_keeps_its_own():
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", pm.Data("width", 1.0))
        pm.Poisson(
            "y",
            pm.Gamma("rate", 2, scale),
            observed=(y := pm.Data("counts", [1, 2])),
            shape=y.shape,
        )
    plan = bd.collapse(model)
    before = log_density(plan.model, scale_log__=0.0)
    pm.set_data({"counts": [100] * 50, "width": 2.0}, model=model)
    assert log_density(plan.model, scale_log__=0.0) == before
    assert float(sample(model).posterior["rate"].mean()) == pytest.approx(100, abs=0.2)


@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2, 3))])
@pytest.mark.parametrize(("mu", "sd", "root"), [(0.5, 3, 2), (0.5, 1000, 2), (100, 1000, 500)])
@pytest.mark.parametrize("spread_is_known", [True, False])
def test_narrow_modes_get_their_shares(mu, sd, root, spread_is_known, seed):
    with pm.Model() as model:
        sigma = 0.3 if spread_is_known else pm.HalfNormal("sigma", 1)
        errors = np.array([0.1, -0.2, 0.2, 0, 0.4, -0.1])
        pm.StudentT("y", 30, pm.Normal("x", mu, sd) ** 2, sigma=sigma, observed=root**2 + errors)
    posterior = sample(model, random_seed=seed).posterior
    prior = stats.norm(mu, sd).pdf([root, -root])  # the likelihood is symmetric
    assert posterior.attrs["method"] == "integration"
    assert float((posterior["x"] > 0).mean()) == pytest.approx(prior[0] / prior.sum(), abs=0.035)


def test_two_modes_are_both_found():
    model = built(lambda: pm.Normal("y", pm.Normal("a", 0.1, 2) ** 2, 0.2, observed=[4.0]))
    draws = sample(model).posterior["a"]

    def density(a):
        return stats.norm.pdf(a, 0.1, 2) * stats.norm.pdf(4, a * a, 0.2)

    left, right = (integrate.quad(density, *ends)[0] for ends in ((-3, -1), (1, 3)))
    assert float((draws > 0).mean()) == pytest.approx(right / (left + right), abs=0.03)


def wall(condition):
    return pm.Potential("wall", pt.switch(condition, -np.inf, 0))


def gaussian(x, sigma=1.0):
    pm.Normal("y", x[GROUP], sigma, observed=Y)
    return x


def rates(shape=2.0):
    x = pm.Gamma("x", shape, 1, shape=3)
    pm.Poisson("y", x[GROUP], observed=COUNTS)
    return x


ORDERED = {"transform": pm.distributions.transforms.ordered, "initval": [-1, 0, 1]}
SPOILED = {
    "comparison": lambda: wall(gaussian(pm.Normal("x", shape=3)) > 12),
    "threshold in 'wall'": lambda: wall(abs(rates() - 4) < 1e-6),
    "off by": lambda: pm.Potential("p", -1e-7 * rates() ** 2),
    "through a power": lambda: pm.Potential("p", -1e-12 * gaussian(pm.Normal("x", shape=3)) ** 4),
    "transform, 'ordered'": lambda: gaussian(pm.Normal("x", shape=3, **ORDERED)),
    "truncated": lambda: gaussian(pm.TruncatedNormal("x", pm.Normal("m"), lower=0, shape=3)),
    "StudentT prior": lambda: gaussian(pm.StudentT("x", nu=1e7, shape=3)),
    "a product with another": lambda: pm.Normal(
        "y", pm.Normal("x") * pm.Normal("b", shape=12), observed=Y
    ),
    "not as a normal": lambda: pm.StudentT("y", nu=4, mu=pm.Normal("x"), observed=Y),
    "'k' depends on it": lambda: pm.Normal("z", pm.Poisson("k", rates()).sum(), observed=1.5),
    "a switch": lambda: pm.Poisson(
        "y", pm.Gamma("x", 2, 1) + (pm.Normal("a", 0, 100) > 90), observed=COUNTS
    ),
    "singular": lambda: pm.Normal("y", pm.Flat("x") + pm.Flat("b"), observed=Y),
    "too dense": lambda: pm.Normal(
        "y",
        RNG.normal(size=(12, 600)) @ pm.Normal("x", 0, pm.HalfNormal("s"), shape=600),
        observed=Y,
    ),
    "is random": lambda: pm.Deterministic("new", pm.Poisson.dist(rates())),
    "uses Scan": lambda: pm.Deterministic(
        "d", pytensor.scan(lambda v: 2 * v, rates(), return_updates=False)
    ),
}


@pytest.mark.parametrize("reason", SPOILED)
def test_what_spoils_it_is_named(reason):
    plan = bd.collapse(built(SPOILED[reason]))
    assert "x" not in plan.collapsed
    assert reason in plan.reasons["x"]
    assert plan.reasons["x"] in repr(plan)


def test_a_spoiled_part_leaves_the_rest_collapsed():
    def build():
        line = pm.Laplace("a", 0, 1) + pm.Normal("x", shape=3)[GROUP]
        pm.Normal("y", line, observed=Y)
        pm.Bernoulli("<coin>", pm.Beta("<p>", 1, 1), observed=[1, 1, 0])

    plan = bd.collapse(built(build))
    assert plan.rules == {"x": "Gaussian", "<p>": "Beta"}
    assert "<p> " not in plan._repr_html_()
    assert "&lt;p&gt;" in plan._repr_html_()


def test_a_form_that_fails_only_at_the_posterior_is_caught_there():
    def build():
        offset = pt.maximum(pm.Normal("a", 0, 100) - 50, 0)
        pm.Poisson("y", pm.Gamma("x", 2, 1) + offset, observed=COUNTS)

    plan = bd.collapse(built(build))
    assert plan.collapsed == ["x"]
    far = az.from_dict({"posterior": {"a": np.array([[0.0, 3.0, 52.0]])}})
    with pytest.raises(bd.NotConjugateError, match="'x' cannot be integrated out"):
        plan.recover(far)


def test_cost_grows_with_the_groups():
    """A dense treatment of 20,000 groups would need gigabytes."""
    y = RNG.normal(3, np.hypot(2, 1), 20_000)
    posterior = sample(models.schools(True, y, np.ones(20_000)), 50, chains=1).posterior
    assert float(posterior["tau"].mean()) == pytest.approx(np.sqrt(y.var() - 1), abs=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bd.sample("model"), "pm.Model"),
        (lambda: bd.collapse(pm.Model()), "no free variables"),
        (lambda: bd.sample(models.surgical(), 0), "draws"),
        (lambda: bd.sample(models.surgical(), chains=1.5), "chains"),
        (lambda: bd.sample(models.surgical(), target_accept=90), "target_accept"),
        (lambda: bd.collapse(models.pumps()).recover(sample(models.surgical(), 5)), "'alpha'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
