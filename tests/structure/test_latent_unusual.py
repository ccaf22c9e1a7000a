"""Laplace HMC on models that it was not designed for: it is right, or it steps aside."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special

import bayes_dens as bd
from bayes_dens.errors import ImproperError, NotConjugateError
from bayes_dens.ppl import row_function
from bayes_dens.ppl.draws import Settings
from bayes_dens.structure.plan import CollapsePlan
from bayes_dens.structure.routes import by_laplace_hmc

from . import references

RNG = np.random.default_rng(0)
GROUP = np.arange(120) // 12
X = RNG.normal(size=120)
ETA = 0.3 + 0.6 * X + RNG.normal(0, 0.7, 10)[GROUP]
YES = RNG.random(120) < special.expit(ETA)
COUNTS = RNG.poisson(np.exp(ETA))


def effects():
    return pm.Normal("u", 0, pm.HalfNormal("sd"), shape=10)[GROUP]


def drawn(model, draws=1000, chains=4):
    settings = Settings(draws, 1, 0.9, progressbar=False)
    return by_laplace_hmc(CollapsePlan(model), chains, settings, np.random.default_rng(1))


def assert_same(first, second):
    """In mean and in mean absolute deviation, within 4.5 Monte Carlo errors."""
    centre = first.mean()
    for a, b in (first, second), (abs(first - centre), abs(second - centre)):
        error = np.sqrt(sum(v.var() / references.effective_size(v) for v in (a, b)))
        assert abs(a.mean() - b.mean()) < 4.5 * error


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_predictor_may_have_any_units(unit):
    def slopes(unit):
        with pm.Model() as model:
            eta = pm.Normal("a") + pm.Normal("b", 0, 1 / unit) * (unit * X) + effects()
            pm.Bernoulli("y", logit_p=eta, observed=YES)
        return unit * drawn(model).tree["posterior"]["b"].to_numpy()

    assert_same(slopes(1), slopes(unit))


@pytest.mark.slow
def test_a_predictor_may_be_far_from_zero():
    def slopes(origin):
        with pm.Model() as model:
            eta = pm.Flat("a") + pm.Normal("b") * (origin + X) + effects()
            pm.Poisson("y", pt.exp(eta), observed=COUNTS)
        posterior = bd.sample(model, random_seed=1).posterior
        assert posterior.attrs["method"] == "Laplace HMC" and "log_evidence" not in posterior.attrs
        return posterior["b"].to_numpy()

    assert_same(slopes(0), slopes(2000))


@pytest.mark.slow
def test_counts_of_millions_give_the_normal_limit():
    counts = np.round(3e6 * np.exp(ETA[::12]))
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("a", 10, 10), pm.HalfNormal("sd"), shape=10)
        pm.Poisson("y", pt.exp(u), observed=counts)
    u = drawn(model).tree["posterior"]["u"].to_numpy().reshape(-1, 10)
    scores = (u - np.log(counts)) * np.sqrt(counts)
    assert np.abs(scores.mean(axis=0)).max() < 0.1 and np.abs(scores.std(axis=0) - 1).max() < 0.07


@pytest.mark.slow
def test_rows_summed_by_hand_or_split_in_two_outcomes_give_one_posterior():
    def spread(add_data):
        with pm.Model() as model:
            add_data(pm.Normal("u", pm.Normal("a"), pm.HalfNormal("sd"), shape=10))
        return drawn(model).tree["posterior"]["sd"].to_numpy()

    def in_two(u):
        pm.Bernoulli("first", pm.math.sigmoid(u)[GROUP[::2]], observed=YES[::2])
        eta = u[GROUP[1::2]]
        pm.Potential("second", (YES[1::2] * eta - pt.log1p(pt.exp(eta))).sum())

    summed = spread(lambda u: pm.Binomial("y", 12, logit_p=u, observed=np.bincount(GROUP, YES)))
    assert_same(summed, spread(in_two))


@pytest.mark.slow
def test_no_draw_breaks_a_parameter_check():
    """Under an identity link the rate of a zero count could go negative, with a finite formula."""
    with pm.Model() as model:
        pm.Poisson("y", 1 + pm.Normal("u", shape=4), observed=[0, 3, 4, 5])
    u = bd.sample(model, random_seed=1).posterior["u"].to_numpy()[..., 0]
    # The posterior is Normal(-1, 1) above -1, whose mean is √(2 / π) higher.
    assert u.min() > -1 and abs(u.mean() + 1 - np.sqrt(2 / np.pi)) < 0.08


def two_signs():
    pm.Normal("y", abs(pm.Normal("u", 0, 5, shape=4)), 0.3, observed=[3.0, 2, 4, 3])


def exchangeable_slopes():
    means = pm.Normal("a") + pm.Normal("b", 0, 3, shape=2) * X[:, None]
    y = np.where(YES, 2, -1) * X + ETA / 10
    pm.NormalMixture("y", [0.5, 0.5], means, 0.3, observed=y)


def two_parameter_items():
    ability, slope = pm.Normal("ability", shape=(20, 1)), pm.Normal("slope", 1, shape=20)
    pm.Bernoulli("y", logit_p=slope * ability, observed=np.resize(YES, (20, 20)))


def rows_that_depend_on_each_other():
    pm.Multinomial(
        "y", COUNTS.sum(), pt.special.softmax(pm.Normal("u", shape=120)), observed=COUNTS
    )


@pytest.mark.parametrize(
    "build", [two_signs, exchangeable_slopes, two_parameter_items, rows_that_depend_on_each_other]
)
@pytest.mark.slow
def test_it_steps_aside(build):
    with pm.Model() as model:
        build()
    with pytest.raises(NotConjugateError):
        drawn(model)


def test_the_models_own_density_catches_a_wrong_translation(monkeypatch):
    value, slope = row_function.FORMULAS["Softplus"]
    monkeypatch.setitem(row_function.FORMULAS, "Softplus", (f"1.001 * ({value})", slope))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=effects(), observed=YES)
    with pytest.raises(NotConjugateError, match="own density"):
        drawn(model, 50)


@pytest.mark.slow
def test_separation_under_a_flat_prior_is_improper():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("b") * X + effects(), observed=X > 0)
    with pytest.raises(ImproperError, match="'b'"):
        bd.sample(model)


@pytest.mark.parametrize(("draws", "chains"), [(1, 1), (7, 3)])
def test_short_runs_repeat_under_a_seed(draws, chains):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Deterministic("eta", effects()), observed=YES)
    options = {"chains": chains, "random_seed": 1, "var_names": ["u"]}
    first, second = (bd.sample(model, draws, **options).posterior for _ in range(2))
    assert first.attrs["method"] == "Laplace HMC" and first["u"].shape == (chains, draws, 10)
    assert list(first) == ["u"] and first["u"].equals(second["u"])


#: Arguments within each operation's domain, from tiny to huge.
_POSITIVE = np.array([1e-300, 1e-12, 1e-4, 0.3, 1.0, 2.5, 24.0, 26.0, 300.0, 1e5])
_REAL = np.concatenate([-_POSITIVE[:-1], _POSITIVE[:-1]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "oracle", "values"),
    [
        ("Exp", np.exp, _REAL),
        ("Expm1", np.expm1, _REAL),
        ("Log", np.log, _POSITIVE),
        ("Log1p", np.log1p, _POSITIVE),
        ("Log1mexp", lambda x: np.log(-np.expm1(x)), -_POSITIVE[:6]),
        ("Sigmoid", special.expit, _REAL),
        ("Softplus", lambda x: np.logaddexp(0, x), _REAL),
        ("Erfc", special.erfc, _REAL[np.abs(_REAL) < 25]),
        ("Erfcx", special.erfcx, _POSITIVE),
        ("GammaLn", special.gammaln, _POSITIVE),
    ],
)
def test_compiled_operations_and_their_slopes_match_scipy(name, oracle, values):
    source = row_function.row_source(row_function.Expression(name, [row_function.Expression()]))
    function = row_function.compiled_rows((source.body,)).ctypes
    value, slope = np.empty((2, len(values)))
    arrays = np.array([0, len(values)]), values, values, values, value, slope
    function(*(a.ctypes.data_as(kind) for a, kind in zip(arrays, function.argtypes, strict=True)))
    np.testing.assert_allclose(value, oracle(values), rtol=1e-11, atol=1e-15 * (name == "GammaLn"))
    plain = (np.abs(values) > 0.1) & (np.abs(values) < 100)
    at = values[plain]
    differences = (oracle(at + 1e-6) - oracle(at - 1e-6)) / 2e-6
    np.testing.assert_allclose(slope[plain], differences, rtol=1e-4, atol=1e-8)
