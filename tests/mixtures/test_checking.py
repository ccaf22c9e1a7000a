"""The sampler against closed forms, and the closed forms against plain sums."""

import itertools

import numpy as np
import pytest
from scipy import special

import bayes_dens as bd
from bayes_dens.mixtures import chains, checking, tuning
from bayes_dens.mixtures.kernels.chain import Schedule

from .helpers import FULL_THEN_SLOW, posterior, problem_of

PRIOR = bd.NormalInverseWishart([3.5, 70], 0.5, 9, [[3, 20], [20, 600]])


@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
@pytest.mark.parametrize(("k", "rows"), [(1, 272), (3, 7)])
def test_the_sampler_agrees_with_the_closed_form(faithful, covariance, k, rows):
    report = bd.GaussianMixture(k, covariance).check(faithful[:rows], random_seed=1)
    assert report.verdict == "agree", report
    assert "agree" in report._repr_html_()
    assert report.idata.posterior.sizes["chain"] == 4


@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
def test_each_further_move_alone_keeps_the_exact_posterior(faithful, covariance):
    problem = problem_of(faithful[:8], 2, covariance, resolution=0, prior=PRIOR, concentration=3)
    rng = np.random.default_rng(1)
    modes = chains.find_modes(problem, 4, rng)
    running = chains.Chains(problem, chains.most_different(problem, modes, 4), rng.spawn(4))
    draws = running.run(chains.Transition(), 300).draws
    plain = chains.Transition(proposal=tuning._jump_proposal(problem, modes, draws), thin=3)
    tuned = tuning._with_hamiltonian(running, draws, plain, None, 300)[0]
    for schedule in Schedule(0, hamiltonian=1.0), Schedule(0, jump=1.0):
        thetas = running.run(tuned._replace(schedule=schedule), 4000).draws.theta
        report = checking.against_enumeration(problem, thetas, "")
        assert report.verdict == "agree", report


@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
@pytest.mark.parametrize("prior", [None, PRIOR])
def test_overrelaxed_sweeps_have_the_posterior_of_plain_ones(faithful, covariance, prior):
    """With about ten rows a component, so that sweeps pass in and out of being overrelaxed."""
    problem = problem_of(faithful[:26], 2, covariance, resolution=0, prior=prior)
    rng = np.random.default_rng(1)
    starts = chains.most_different(problem, chains.find_modes(problem, 4, rng), 2)
    running = chains.Chains(problem, starts, rng.spawn(2))
    assert_has_the_posterior_of_sweeps(running, chains.Transition(Schedule(correlation=-0.9)))


@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
@pytest.mark.parametrize("resolution", [0, None])
def test_proposals_from_a_normal_have_the_posterior_of_sweeps(faithful, covariance, resolution):
    """On so few rows that the posterior is far from normal, and with a normal that is too wide."""
    problem = problem_of(faithful[["waiting"]][:60], 2, covariance, resolution=resolution)
    rng = np.random.default_rng(1)
    starts = chains.most_different(problem, chains.find_modes(problem, 4, rng), 2)
    running = chains.Chains(problem, starts, rng.spawn(2))
    normal = tuning._fit_normal(problem, running.run(chains.Transition(), 300).draws)
    normal = normal._replace(root=1.2 * normal.root, whitening=normal.whitening / 1.2)
    transition = chains.Transition(Schedule(correlation=-0.7), normal=normal)
    assert running.run(transition, 300).moves > 0.25
    assert_has_the_posterior_of_sweeps(running, transition)


def assert_has_the_posterior_of_sweeps(running, transition):
    means, variances = [], []
    for each in chains.Transition(), transition:
        thetas = running.run(each, 40_000).draws.theta
        weights = np.exp(thetas[..., -1:, -1:])
        bounded = np.tanh(thetas / 2)
        features = np.stack([(weights * bounded**power).sum(axis=2) for power in (1, 2)], axis=-1)
        batches = features.reshape(50, -1, features[0, 0].size).mean(axis=1)
        means.append(batches.mean(axis=0))
        variances.append(batches.var(axis=0, ddof=1) / 50)
    assert (np.abs(means[0] - means[1]) <= 4.5 * np.sqrt(sum(variances))).all()


def test_a_sampler_for_a_slightly_different_prior_is_caught(faithful):
    x = faithful["waiting"][:8]
    right, wrong = (bd.NormalInverseGamma(70, 0.1, 2, beta) for beta in (40, 50))
    thetas = posterior(x, 2, prior=wrong, resolution=0).packed
    report = checking.against_enumeration(problem_of(x, 2, resolution=0, prior=right), thetas, "")
    assert report.verdict == "disagree"
    assert report.plot().containers


def test_enumeration_is_a_ratio_of_sums_of_conjugate_evidences(faithful):
    prior, alpha = bd.NormalInverseWishart([3, 70], 0.3, 4.5, [[1, 2], [2, 90]]), 0.7
    X, single = faithful.to_numpy()[:5], bd.MvNormalMeanCovariance(prior)

    def log_evidence(rows):
        terms = []
        for labels in map(np.array, itertools.product([0, 1], repeat=len(rows))):
            parts = [rows[labels == k] for k in (0, 1)]
            split = special.betaln(*(alpha + len(part) for part in parts))
            terms.append(split + sum(single.fit(p).log_evidence for p in parts if len(p)))
        return special.logsumexp(terms)

    problem = problem_of(X[:4], 2, resolution=0, prior=prior, concentration=alpha)
    ours = checking.enumerate_posterior(problem, problem.data.units.rows(X[4:]).columns.T)
    evidence = log_evidence(X[:4]) - special.betaln(alpha, alpha)
    assert ours.log_evidence - problem.data.log_volume == pytest.approx(evidence, rel=1e-10)
    predictive = ours.log_predictive[0] - problem.data.log_volume / 4
    assert predictive == pytest.approx(log_evidence(X) - log_evidence(X[:4]), rel=1e-10)


@pytest.mark.filterwarnings("ignore:Pareto k")
@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
@pytest.mark.parametrize("ks", [[1, 2, 3], [3]], ids=["linked", "alone"])
def test_the_evidence_is_that_of_enumeration(faithful, covariance, ks):
    options = {"prior": bd.NormalInverseWishart([3.5, 70], 0.05, 5, [[0.5, 1], [1, 90]])}
    X = faithful[:10]
    table = bd.select_components(X, ks, covariance, resolution=0, random_seed=1, **options)
    for k, row in table.iterrows():
        problem = problem_of(X, k, covariance, resolution=0, **options)
        summed = checking.enumerate_posterior(problem, np.zeros((1, 2))).log_evidence
        error = row["log_evidence"] - (summed - problem.data.log_volume)
        assert abs(error) < 4 * row["log_evidence_mcse"] < 0.25


def test_too_many_assignments_are_refused(faithful):
    with pytest.raises(ValueError, match=r"3\^272 assignments.*at most 12 rows"):
        bd.GaussianMixture(3).check(faithful)
