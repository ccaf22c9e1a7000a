"""`MixtureStep` keeps the contract of a PyMC step method."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy.special import expit

import bayes_dens as bd
from bayes_dens.mixtures import MixtureStep

from .helpers import clusters, slow

MEANS = "mu_standardised"


@pytest.fixture(scope="module", autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture(scope="module")
def model():
    return bd.GaussianMixture(2).to_pymc(clusters((-8, 1, 30), (8, 1, 30)).round(1))


@pytest.fixture(scope="module")
def step(model):
    return MixtureStep(model=model, tune=0)


def walk(step, point, count):
    return [point := step.step(point)[0] for _ in range(count)]


@pytest.mark.parametrize("before", [0, 1, 4, 7])
def test_a_sampling_state_repeats_the_steps_that_followed_it(model, step, before):
    step.setup_chain(np.random.default_rng(0), 0, 100)
    point = [start := model.initial_point(), *walk(step, start, before)][-1]
    state = step.sampling_state
    first = walk(step, point, 20)
    step.sampling_state = state
    np.testing.assert_equal(walk(step, point, 20), first)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_step_moves_from_the_point_that_it_is_given(model, step, in_place):
    """Far clusters never trade labels, unless the caller trades them between two steps."""
    step.setup_chain(np.random.default_rng(0), 0, 100)
    point = model.initial_point()
    for _ in range(5):
        point = walk(step, point, 4)[-1]
        swapped = point[MEANS][::-1].copy()
        if in_place:
            point[MEANS][:] = swapped
        else:
            point = point | {MEANS: swapped}
        point = step.step(point)[0]
        np.testing.assert_allclose(point[MEANS], swapped, atol=0.2)


def test_a_step_starts_from_the_rounding_errors_that_it_is_given(model, step):
    step.setup_chain(np.random.default_rng(0), 0, 100)
    point = step.step(model.initial_point())[0]
    given = np.random.default_rng(1).logistic(size=point["rounding_interval__"].shape)
    moved = [step.step(point | {"rounding_interval__": given})[0] for _ in range(9)]
    changes = [np.abs(expit(each["rounding_interval__"]) - expit(given)).max() for each in moved]
    assert min(changes) < 1e-9  # a fine step's errors are redrawn only now and then


@pytest.mark.slow
def test_chains_start_at_their_initvals(model, step):
    starts = [{MEANS: [[-1.0], [1.0]]}, {MEANS: [[1.0], [-1.0]]}]
    options = {"cores": 1, "quiet": True, "compute_convergence_checks": False, "random_seed": 1}
    starts = [start | {"root_squares": [[60.0], [60.0]]} for start in starts]
    idata = pm.sample(20, chains=2, step=step, model=model, initvals=starts, **options)
    np.testing.assert_allclose(idata.posterior["mu"][..., 0].mean("draw"), [[-8, 8], [8, -8]], 0.1)


def with_potential(model):
    with model.copy() as changed:
        pm.Potential("extra", changed["mu"].sum())
    return changed


@pytest.mark.parametrize(
    "change",
    [
        with_potential,
        lambda model: pm.do(model, {"mu": np.array([[-10.0], [10.0]])}),
        lambda model: pm.do(model, {"weights": np.array([0.5, 0.5])}),
        slow(lambda model: pm.observe(model, {"x": model.rvs_to_values[model["x"]].data + 1e-6})),
    ],
    ids=["potential", "do on a deterministic", "do on a free variable", "data"],
)
def test_a_model_with_another_density_is_refused(model, change):
    changed = change(model)
    with pytest.raises(ValueError, match="unchanged model"):
        MixtureStep(model=changed)


@pytest.mark.slow
def test_a_change_that_leaves_the_density_alone_is_accepted(model):
    changed = pm.do(model, {"cov": np.ones((2, 1, 1))})
    assert MixtureStep(model=changed, tune=0).vars == changed.value_vars
