"""A user's own mixture through `sample`, against brute-force grids and long ordered runs."""

import functools
import json

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import bayes_dens as bd
from bayes_dens.structure.plan import CollapsePlan
from bayes_dens.structure.relabelling import relabel_draws
from bayes_dens.structure.symmetry import find_components

from . import mixture_models
from .mixture_models import clusters
from .references import MIXTURE_PATH, Moments, least_ess, z_scores

METROPOLIS = "independence Metropolis"
Y = clusters([2.0, 4.3], [0.4, 0.4], [25, 35])


def drawn(model, **options):
    return bd.sample(model, random_seed=1, quiet=True, progressbar=False, **options).posterior


def assert_mean(draws, expected):
    found = Moments.of(np.asarray(draws, dtype=float))
    assert abs(found.mean - expected) < 4 * found.mean_error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ordered"), [*((name, False) for name in mixture_models.MODELS), ("poissons", True)]
)
def test_it_matches_a_long_ordered_run(name, ordered):
    model = mixture_models.MODELS[name](ordered)
    posterior = drawn(model)
    assert posterior.attrs["method"] == METROPOLIS
    assert ("relabelled" in posterior.attrs) == ("log_evidence" in posterior.attrs) == (not ordered)
    scores = z_scores(posterior, json.loads(MIXTURE_PATH.read_text())[name])
    assert max(map(abs, scores.values())) < 4, scores
    assert least_ess(posterior, model) > 1000


def two_means(y, centres=(3, 3), sd=0.4):
    """The model, and by brute force its log evidence and masses at each ``w, first, second``."""
    with pm.Model() as model:
        w = pm.Beta("w", 2, 2)
        mu = pm.Normal("mu", np.array(centres), 2)
        pm.NormalMixture("y", pt.stack([1 - w, w]), mu, sd, observed=y)
    w, mu = (np.arange(40) + 0.5) / 40, np.linspace(-3, 9, 201)
    rows = stats.norm.pdf(y, mu[:, None], sd)
    table = np.array([np.log((1 - v) * rows[:, None] + v * rows).sum(axis=2) for v in w])
    w, first, second = np.meshgrid(w, mu, mu, indexing="ij", sparse=True)
    table += stats.beta.logpdf(w, 2, 2) + stats.norm.logpdf(first, centres[0], 2)
    table += stats.norm.logpdf(second, centres[1], 2)
    return model, logsumexp(table) + np.log(0.06**2 / 40), softmax(table), (w, first, second)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("y", "sd"),
    [
        (Y, 0.4),
        (clusters([2.6, 3.4], [0.7, 0.7], [15, 15]), 0.7),
        (np.repeat([0, 3, 6.01], 12) + np.tile(np.linspace(-0.5, 0.5, 12), 3), 0.8),
    ],
    ids=["apart", "overlapping", "unequal modes"],
)
def test_the_draws_and_evidence_are_those_of_a_grid(y, sd):
    model, log_evidence, masses, (w, first, second) = two_means(y, sd=sd)
    posterior = drawn(model)
    assert abs(posterior.attrs["log_evidence"] - log_evidence) < 0.05
    assert_mean(posterior["mu"][..., 0], (masses * np.minimum(first, second)).sum())
    assert_mean(posterior["mu"][..., 1], (masses * np.maximum(first, second)).sum())
    assert_mean(posterior["w"], (masses * np.where(first < second, w, 1 - w)).sum())


@pytest.mark.slow
def test_unequal_priors_keep_both_orders_with_their_masses():
    model, log_evidence, masses, (_, first, second) = two_means(Y, centres=(2, 4))
    posterior = drawn(model)
    assert "relabelled" not in posterior.attrs
    assert abs(posterior.attrs["log_evidence"] - log_evidence) < 0.05
    assert_mean(
        posterior["mu"][..., 0] > posterior["mu"][..., 1], (masses * (first > second)).sum()
    )


@pytest.mark.slow
def test_without_relabelling_both_orders_are_equally_likely():
    posterior = drawn(mixture_models.two_normals(), relabel=False)
    assert "relabelled" not in posterior.attrs
    assert_mean(posterior["gap"] > 0, 0.5)
    assert np.allclose(posterior["gap"], posterior["mu"].diff("cluster")[..., 0])


@pytest.mark.slow
def test_the_units_do_not_matter():
    small, large = (drawn(mixture_models.two_normals(unit=unit)) for unit in (1e-6, 1e6))
    assert np.allclose(1e12 * small["mu"].mean(axis=(0, 1)), large["mu"].mean(axis=(0, 1)), 0.005)
    gap = small.attrs["log_evidence"] - large.attrs["log_evidence"]
    assert abs(gap - 272 * np.log(1e12)) < 0.05


@pytest.mark.slow
def test_pymcs_own_draws_are_ordered_too(monkeypatch):
    model = mixture_models.two_normals()
    mixed = bd.sample(model, 500, random_seed=1, quiet=True, relabel=False)
    monkeypatch.setattr(pm, "sample", functools.wraps(pm.sample)(lambda *_, **__: mixed))
    posterior = bd.sample(model, callback=print, var_names=["gap"]).posterior
    assert posterior.attrs["method"] == "pm.sample" and list(posterior) == ["gap"]
    assert (posterior["gap"] > 0).all()


def relabelled(model, **draws):
    """The posterior of 50 draws about these values, every other one with the second set."""
    rng = np.random.default_rng(0)
    points = {name: np.array(pair * 25) for name, pair in draws.items()}
    for name in points.keys() - {"w", "z"}:
        points[name] = points[name] + rng.normal(0, 0.01, points[name].shape)
    plan = CollapsePlan(model)
    tree = plan.export(points, {}, (1, 50))
    lines = relabel_draws(tree, find_components(plan), True, rng)
    return tree["posterior"].isel(chain=0), lines


def test_labels_and_separate_variables_are_relabelled_together():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("w", 1, 1), shape=3)
        mean = pt.switch(z, pm.Normal("b"), pm.Normal("a"))
        pm.Normal("y", pm.Deterministic("mean", mean), observed=[0, 0, 5])
    posterior, _ = relabelled(model, w=[0.3, 0.7], z=[[0, 0, 1], [1, 1, 0]], a=[0, 5], b=[5, 0])
    assert (posterior["z"] == posterior["z"][0]).all() and np.ptp(posterior["w"].data) < 1e-9
    assert np.allclose(posterior["mean"], [0, 0, 5], atol=0.05)


def test_clusters_that_no_one_coordinate_orders_are_matched():
    corners = np.array([[0, 0], [0, 5], [5, 0]])
    with pm.Model() as model:
        z = pm.Categorical("z", np.ones(3) / 3, shape=3)
        pm.Normal("y", pm.Normal("mu", shape=(3, 2))[z], observed=corners)
    posterior, _ = relabelled(model, mu=[corners, corners[[1, 2, 0]]], z=[[0, 1, 2], [2, 0, 1]])
    assert posterior["mu"].std("draw").max() < 0.02
    assert np.allclose(posterior["mu"][0].data[posterior["z"][-1]], corners, atol=0.05)


@pytest.mark.parametrize("flaw", ["weights", "prior", "potential"])
def test_a_model_that_is_not_symmetric_is_never_reordered(flaw):
    with pm.Model() as model:
        mu = pm.Normal("mu", [0, 0.01 * (flaw == "prior")])
        if flaw == "potential":  # which only a few of the draws would show
            pm.Potential("bump", pt.switch(mu[0] > 4.01, -1.0, 0.0))
        pm.NormalMixture("y", [0.4, 0.6] if flaw == "weights" else [0.5, 0.5], mu, observed=Y)
    assert not relabelled(model, mu=[[2, 4], [4, 2]])[1]


def test_zero_inflation_and_exchangeable_groups_are_no_mixtures():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1, shape=2)
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), rate, observed=[3, 3])
    assert find_components(CollapsePlan(model)) is None
