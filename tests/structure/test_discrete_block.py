"""Discrete variables that are summed out, against enumeration in NumPy and SciPy."""

import itertools
import tracemalloc

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import integrate, special, stats

import bayes_dens as bd
from bayes_dens.ppl.target import model_target

from . import discrete_models as models
from .discrete_models import COUNTS, YEARS

Y = np.array([0.3, 2.9, 1.4, -0.6, 3.5])
MANY = np.resize(Y, 40)
MEANS = np.array([0.0, 3.0])
slow = pytest.mark.slow


def built(build):
    with pm.Model() as model:
        build()
    return model


def sampled(model):
    return bd.sample(model, random_seed=1, quiet=True)["posterior"]


def log_marginal(plan, **point):
    """The density of what is left, at one point."""
    return model_target(plan.model).log_density({k: np.array([v]) for k, v in point.items()})[0]


def log_evidence(model):
    """As each of a few exact draws implies it."""
    return bd.collapse(model).propose({}, 20, np.random.default_rng(1))[1]


def assert_frequencies(draws, values, log_weights):
    """Kolmogorov's distance, which independent draws exceed once in over 1,000 times."""
    assert draws.dtype.kind == "i"
    found = (np.ravel(draws)[:, None] <= values).mean(axis=0)
    assert np.abs(found - special.softmax(log_weights).cumsum()).max() < 2 / np.sqrt(draws.size)


def segment(counts):
    """The log evidence of Poisson counts with an Exponential(1) rate, one count after another."""
    seen = np.arange(len(counts))
    return stats.nbinom.logpmf(counts, 1 + counts.cumsum() - counts, (seen + 1) / (seen + 2)).sum()


@slow
@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
@pytest.mark.parametrize("missing", [False, True])
def test_a_switchpoint_with_conjugate_rates_is_exact(missing):
    seen = ~(models.MISSING & missing)
    posterior = sampled(
        models.switchpoint_with_missing_years() if missing else models.switchpoint()
    )
    sides = [(COUNTS[seen & (s >= YEARS)], COUNTS[seen & (s < YEARS)]) for s in YEARS]
    joint = np.array([segment(a) + segment(b) for a, b in sides]) - np.log(len(YEARS))
    assert posterior.attrs["method"] == "exact"
    assert posterior.attrs["log_evidence"] == pytest.approx(special.logsumexp(joint), abs=1e-7)
    assert_frequencies(posterior["switchpoint"].values, YEARS, joint)
    rates = np.array([[(1 + side.sum()) / (1 + len(side)) for side in pair] for pair in sides])
    means = [posterior[name].mean() for name in ("early", "late")]
    assert means == pytest.approx(special.softmax(joint) @ rates, rel=0.01)
    if missing:
        expected = [np.where(year <= YEARS, *rates.T) for year in YEARS[models.MISSING]]
        imputed = posterior["y_unobserved"]
        assert imputed.dtype.kind == "i"
        assert imputed.mean(["chain", "draw"]).values == pytest.approx(
            expected @ special.softmax(joint), abs=0.1
        )


@slow
def test_two_switchpoints_in_order_are_exact():
    n = 45
    posterior = sampled(models.two_switchpoints(n))
    joint = np.full((n, n), -np.inf)
    for i, j in itertools.combinations_with_replacement(range(n), 2):
        parts = np.split(models.THREE_RATES[:n], [i + 1, j + 1])
        joint[i, j] = sum(map(segment, parts)) - np.log(n * (n - i))
    assert posterior.attrs["method"] == "exact"
    assert posterior.attrs["log_evidence"] == pytest.approx(special.logsumexp(joint), abs=1e-7)
    assert (posterior["first"] <= posterior["second"]).all()
    assert_frequencies(posterior["second"].values, YEARS[:n], special.logsumexp(joint, axis=0))


def test_a_switchpoint_is_summed_out_between_rates_that_are_not_conjugate():
    plan = bd.collapse(models.switchpoint_with_lognormal_rates())
    assert plan.collapsed == plan.summed == ["switchpoint"]
    rows = stats.poisson.logpmf(COUNTS, np.where(YEARS[:, None] >= YEARS, 2.5, 1.2))
    right = special.logsumexp(rows.sum(axis=1)) - np.log(len(YEARS))
    right += stats.lognorm.logpdf([2.5, 1.2], 1).sum()
    assert log_marginal(plan, early=2.5, late=1.2) == pytest.approx(right)


def regression_evidences(scales, sigma):
    """Of each set of predictors, whose coefficients have the ``scales`` when out and when in."""
    sets = np.array(list(itertools.product([0, 1], repeat=models.X.shape[1])))
    designs = models.X * np.take(scales, sets)[:, None]
    covariances = designs @ designs.mT + sigma**2 * np.eye(len(models.X))
    fits = [stats.multivariate_normal.logpdf(models.RESPONSE, cov=cov) for cov in covariances]
    return sets, fits + stats.bernoulli.logpmf(sets, 0.3).sum(axis=1)


@slow
@pytest.mark.parametrize("spike", [0, 0.01])
def test_a_spike_and_slab_regression_is_exact(spike):
    posterior = sampled(models.narrow_spike_and_slab() if spike else models.spike_and_slab(1.0))
    _, joint = regression_evidences([spike, 1], 1)
    assert posterior.attrs["method"] == "exact"
    assert posterior.attrs["log_evidence"] == pytest.approx(special.logsumexp(joint), abs=1e-7)
    assert_frequencies(posterior["included"].values @ 2 ** np.arange(6)[::-1], range(64), joint)


@slow
def test_indicators_are_summed_out_at_each_value_of_the_noise():
    plan = bd.collapse(models.spike_and_slab())
    _, joint = regression_evidences([0, 1], 1.3)
    right = special.logsumexp(joint) + stats.halfnorm.logpdf(1.3, scale=2)
    assert log_marginal(plan, sigma=1.3) == pytest.approx(right)


def test_labels_of_rows_leave_the_mixture_density_and_are_drawn_given_it():
    plan = bd.collapse(models.labelled_rows(MANY))
    point = {"w": [0.3, 0.7], "mu": [0.5, 2.5], "sigma": [0.8, 1.1]}
    rows = np.log(point["w"]) + stats.norm.logpdf(MANY[:, None], point["mu"], point["sigma"])
    prior = stats.norm.logpdf(point["mu"], 3, 3) + stats.halfnorm.logpdf(point["sigma"])
    right = special.logsumexp(rows, axis=1).sum() + prior.sum()
    assert log_marginal(plan, **point) == pytest.approx(right)
    rest = {name: np.tile(value, (4000, 1)) for name, value in point.items()}
    points, implied = plan.propose(rest, 4000, np.random.default_rng(1))
    assert implied == pytest.approx(right)
    assert points["z"].mean(axis=0) == pytest.approx(special.softmax(rows, 1)[:, 1], abs=0.035)


def test_labels_of_groups_take_all_of_their_rows():
    plan = bd.collapse(models.labelled_groups())
    rows = stats.poisson.logpmf(models.GROUPED[:, None], [2.2, 3.1])
    groups = np.log([0.6, 0.4]) + [rows[g == models.GROUP].sum(axis=0) for g in range(20)]
    prior = stats.gamma.logpdf([2.2, 3.1], [4, 8], scale=0.5).sum()
    right = special.logsumexp(groups, axis=1).sum() + prior
    assert log_marginal(plan, rate=[2.2, 3.1]) == pytest.approx(right)


@slow
def test_states_that_the_data_rule_out_are_never_drawn_and_leave_a_gradient():
    def likelihood(occupied, detected):
        present = occupied * stats.binom.pmf(np.arange(6), 5, detected)
        return np.prod((present + (1 - occupied) * np.eye(6)[0])[models.DETECTIONS])

    posterior = sampled(models.occupancy())
    evidence, _ = integrate.fixed_quad(
        np.vectorize(lambda a: integrate.fixed_quad(np.vectorize(likelihood), 0, 1, (a,), 50)[0]),
        *(0, 1, (), 50),
    )
    assert posterior.attrs["log_evidence"] == pytest.approx(np.log(evidence), abs=0.005)
    assert posterior["z"].values[..., models.DETECTIONS > 0].all()
    rest = bd.collapse(models.occupancy()).model
    middle = {value.name: 0.0 for value in rest.value_vars}
    assert np.isfinite(rest.compile_dlogp(mode="FAST_COMPILE")(middle)).all()


def label(shape=5):
    return pm.Bernoulli("z", 0.3, shape=shape)


def mean(z):
    return pt.as_tensor(MEANS)[z]


def table(n):
    return np.resize(Y, (n, 2)) * [1, 0.5]


COVARIANCES = np.array([[[1, 0.5], [0.5, 1]], [[2, -0.3], [-0.3, 1]]])
CENTRES = pt.as_tensor([[0.0, 0.0], [3.0, 1.0]])
#: Ways to write ``n`` independent labels.
INDEPENDENT = {
    "switch": lambda n: pm.Normal("y", pt.switch(label(n), 3, 0), observed=MANY[:n]),
    "matrix of labels": lambda n: pm.Normal("y", mean(label((n // 2, 2))), observed=table(n // 2)),
    "columns": lambda n: pm.Normal("y", CENTRES[:, label(n)], observed=table(n).T),
    "regressions": lambda n: pm.Normal(
        "y", (CENTRES[label(n)] * table(n)).sum(axis=1), observed=MANY[:n]
    ),
    "own row": lambda n: pm.Normal(
        "y", pt.as_tensor(table(n))[np.arange(n), label(n)], observed=MANY[:n]
    ),
    "one-hot": lambda n: pm.Normal("y", pt.eye(2)[label(n)] @ MEANS, observed=MANY[:n]),
    "shared covariance": lambda n: pm.MvNormal(
        "y", CENTRES[label(n)], COVARIANCES[0], observed=table(n)
    ),
    "own covariance": lambda n: pm.MvNormal(
        "y", CENTRES[z := label(n)], pt.as_tensor(COVARIANCES)[z], observed=table(n)
    ),
    "latent classes": lambda n: pm.Categorical(
        "y", pt.as_tensor([[0.2, 0.8], [0.6, 0.4]])[label(n)], observed=MANY[:n] > 1
    ),
    "some known": lambda n: pm.Normal(
        "y", mean(pt.concatenate([[0, 1], label(n)])), observed=np.resize(Y, n + 2)
    ),
    "invalid state": lambda n: pm.Normal("y", 0, 2.0 * label(n) - 0.5, observed=MANY[:n]),
    "weights by row": lambda n: pm.Normal(
        "y", mean(pm.Categorical("z", special.softmax(table(n), axis=1))), observed=MANY[:n]
    ),
}
#: Ways to tie them together.
DEPENDENT = {
    "Markov chain": lambda z: pm.Potential("p", pt.switch(pt.eq(z[1:], z[:-1]), 0, -2.0)),
    "transitions": lambda z: pm.Potential("p", pt.log([[0.9, 0.1], [0.2, 0.8]])[z[:-1], z[1:]]),
    "not all the same": lambda z: pm.Potential("p", pt.switch(pt.any(z), 0, -np.inf)),
    "one rare state": lambda z: pm.Potential("p", pt.switch(pt.all(z), 50.0, 0)),
    "running total": lambda z: pm.Normal("p", z.cumsum(), observed=np.ones(z.type.shape)),
    "two of them": lambda z: pm.Normal("p", z[0] + z[1], observed=2),
    "index of itself": lambda z: pm.Normal("p", z[z], observed=np.ones(z.type.shape)),
    "correlated rows": lambda z: pm.MvNormal(
        "p", z, np.eye(*z.type.shape) + 1, observed=np.ones(z.type.shape)
    ),
}


def assert_is_the_sum_over_all_states(model):
    """By PyMC's own density, in PyTensor's Python code."""
    density = model.compile_logp(mode="FAST_COMPILE")
    shape = model.initial_point()["z"].shape
    states = itertools.product([0, 1], repeat=np.prod(shape))
    joint = np.array([density({"z": np.reshape(z, shape)}) for z in states])
    right = special.logsumexp(joint[np.isfinite(joint)])
    assert log_evidence(model) == pytest.approx(right)


@slow
@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_labels_are_summed_out_however_they_are_written(name):
    assert_is_the_sum_over_all_states(built(lambda: INDEPENDENT[name](4)))
    assert bd.collapse(built(lambda: INDEPENDENT[name](40))).summed == ["z"]


@slow
@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_labels_are_enumerated_jointly_or_left(name):
    def model(n):
        with pm.Model() as model:
            pm.Normal("y", mean(z := label(n)), observed=MANY[:n])
            DEPENDENT[name](z)
        return model

    assert_is_the_sum_over_all_states(model(4))
    assert "too many joint states" in bd.collapse(model(40)).reasons["z"]


def test_a_label_stays_with_a_continuous_child_that_stays():
    model = built(lambda: pm.Poisson("y", pm.LogNormal("x", mean(label())), observed=COUNTS[:5]))
    assert "'x' depends on it" in bd.collapse(model).reasons["z"]


def test_too_many_indicators_are_left():
    plan = bd.collapse(models.spike_and_slab(X=np.tile(models.X, 3)))
    assert "too many joint states" in plan.reasons["included"]


@slow
def test_a_rate_that_is_not_conjugate_at_one_state_is_left():
    with pm.Model() as model:
        s = pm.DiscreteUniform("s", 0, 99)
        pm.Poisson("y", pm.Exponential("x", 1) + pt.eq(s, 77), observed=COUNTS[:5])
    assert bd.collapse(model).collapsed == ["s"]


@slow
@pytest.mark.parametrize("flat", [pm.Flat, pm.HalfFlat])
def test_a_side_without_data_or_a_proper_prior_is_not_dropped_from_the_sum(flat):
    with pm.Model() as model:
        level = pt.switch(pm.DiscreteUniform("s", 0, 4) >= np.arange(5), 1, flat("x"))
        (pm.Normal if flat is pm.Flat else pm.Poisson)("y", level, observed=COUNTS[:5])
    assert "x" in bd.collapse(model).reasons


@slow
def test_any_samplers_draws_of_the_rest_are_completed():
    plan = bd.collapse(models.shift_in_mean())
    rest = xr.Dataset({"sigma": (("chain", "draw"), np.full((2, 1000), 1.5))})
    rest = rest.assign_coords(chain=range(2), draw=range(1000))
    posterior = plan.recover(xr.DataTree.from_dict({"posterior": rest}), 1)["posterior"]
    n = len(models.LEVELS)
    sides = [np.arange(n) < s for s in range(n + 1)]
    covariances = [9 * np.equal.outer(side, side) + 1.5**2 * np.eye(n) for side in sides]
    joint = [stats.multivariate_normal.logpdf(models.LEVELS, cov=cov) for cov in covariances]
    assert_frequencies(posterior["switchpoint"].values, range(n + 1), joint)


def test_labels_of_a_narrow_type_are_told_apart():
    def build():
        z = pt.concatenate([np.ones(2, "int8"), label(300).astype("int8")])
        pm.Normal("y", mean(z), observed=np.resize(Y, 302))

    rows = stats.norm.logpdf(np.resize(Y, 302)[:, None], MEANS)
    right = rows[:2, 1].sum() + special.logsumexp(rows[2:] + np.log([0.7, 0.3]), axis=1).sum()
    assert log_evidence(built(build)) == pytest.approx(right)


@slow
def test_variables_without_children_are_drawn_from_their_own_distributions():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        pm.Binomial("y", 10, p, observed=7)
        pm.Binomial("next", [12, 24], p)
        pm.Categorical("which", pt.stack([p, 1 - p]), shape=(2, 3))
        pm.DiscreteUniform("die", 1, 6)
    posterior = sampled(model)
    assert posterior.attrs["method"] == "exact"
    assert posterior.attrs["log_evidence"] == pytest.approx(-np.log(11))
    counts = np.arange(25)
    assert_frequencies(
        posterior["next"].values[..., 1], counts, stats.betabinom.logpmf(counts, 24, 8, 4)
    )
    assert_frequencies(posterior["which"].values[..., 1, 2], [0, 1], np.log([8, 4]))
    assert_frequencies(posterior["die"].values, range(1, 7), np.zeros(6))


@slow
def test_an_unknown_number_of_trials_is_exact():
    with pm.Model() as model:
        pm.Binomial("y", pm.Binomial("n", 60, 0.5), pm.Beta("p", 2, 3), observed=21)
    n = np.arange(21, 61)
    joint = stats.binom.logpmf(n, 60, 0.5) + stats.betabinom.logpmf(21, n, 2, 3)
    posterior = sampled(model)
    assert posterior.attrs["method"] == "exact"
    assert posterior.attrs["log_evidence"] == pytest.approx(special.logsumexp(joint))
    assert_frequencies(posterior["n"].values, n, joint)


@slow
def test_memory_is_bounded_where_no_constant_has_both_states_and_rows():
    with pm.Model() as model:
        level = pm.LogNormal("x") * pm.DiscreteUniform("s", 1, 300)
        pm.Normal("y", level, observed=np.resize(Y, 300))
    plan = bd.collapse(model)
    assert plan.summed == ["s"]
    rest = model_target(plan.model)
    points = {"x": np.linspace(0.1, 2, 200)}
    tracemalloc.start()
    rest.log_density(points)
    plan.propose(points, 200, np.random.default_rng(1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200 * 300 * 300 * 8 / 2  # half of one array of points, states and rows
