"""The sampler against closed forms, and the closed forms against plain sums."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import bayes_dens as bd
from bayes_dens.mixtures import checking, exact, preparation, sampler, search
from bayes_dens.mixtures.fit import MixtureFit

COVARIANCES = ["full", "diag", "tied"]


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(("k", "rows"), [(1, 272), (3, 7)])
def test_the_sampler_agrees_with_the_closed_form(faithful, covariance, k, rows):
    report = bd.GaussianMixture(k, covariance).check(faithful[:rows], random_seed=1)
    assert report.verdict == "agree", report
    assert "agree" in report._repr_html_()
    assert report.idata.posterior.sizes["chain"] == 4


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_the_hamiltonian_move_alone_keeps_the_exact_posterior(faithful, covariance):
    prior = bd.NormalInverseWishart([3.5, 70], 0.5, 9, [[3, 20], [20, 600]])
    fit = bd.GaussianMixture(2, covariance, prior=prior, concentration=3).fit(
        faithful[:8], random_seed=1
    )
    chains = sampler.Chains(
        fit.setup.problem, fit.packed[:, -1].copy(), np.random.default_rng(1).spawn(4)
    )
    tuned = sampler.adapt(chains, fit.packed, sampler.Transition(sweeps=100), 300)
    draws = chains.run(tuned._replace(sweeps=0), 4000, thin=3)[0]
    report = checking.against_enumeration(MixtureFit(fit.setup, draws, fit.diagnosis, ""), "")
    assert report.verdict == "agree", report


def test_a_sampler_for_a_slightly_different_prior_is_caught(faithful):
    def fitted(beta):
        prior = bd.NormalInverseGamma(70, 0.1, 2, beta)
        return bd.GaussianMixture(2, prior=prior).fit(faithful["waiting"][:8], random_seed=1)

    right, wrong = fitted(40), fitted(50)
    report = checking.against_enumeration(
        MixtureFit(right.setup, wrong.packed, wrong.diagnosis, ""), ""
    )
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

    setup = preparation.with_prior(preparation.read(X[:4], 2, "full"), prior, alpha)
    ours = (
        exact.log_predictive(setup.problem, setup.units.columns(X[4:]).T) - setup.units.log_volume
    )
    assert ours[0] == pytest.approx(log_evidence(X) - log_evidence(X[:4]), rel=1e-10)


def test_too_many_assignments_are_refused(faithful):
    with pytest.raises(ValueError, match=r"3\^272 assignments.*at most 12 rows"):
        bd.GaussianMixture(3).check(faithful)


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_both_moves_keep_the_exact_posterior_under_two_kinds(faithful, covariance):
    prior = bd.NormalInverseWishart([3.5, 70], 0.5, 9, [[3, 20], [20, 600]])
    setup = preparation.with_prior(preparation.read(faithful[:8], 2, covariance), prior, 3.0)
    one = setup.problem.prior
    two = one._replace(kappa=one.kappa * [1, 0.3], psi=one.psi * [[[1]], [[0.4]]])
    setup = replace(setup, problem=replace(setup.problem, prior=two))
    rng = np.random.default_rng(1)
    starts = search.starting_points(setup.problem, 4, rng, [])
    chains = sampler.Chains(setup.problem, starts, rng.spawn(4))
    swept = chains.run(sampler.Transition(), 4000, thin=3)[0]
    tuned = sampler.adapt(chains, swept, sampler.Transition(sweeps=100), 300)
    for draws in swept, chains.run(tuned._replace(sweeps=0), 4000, thin=3)[0]:
        report = checking.against_enumeration(MixtureFit(setup, draws, None, ""), "")
        assert report.verdict == "agree", report


def test_the_check_holds_with_kinds_and_spread_ties():
    rng = np.random.default_rng(0)
    X = np.c_[np.r_[rng.normal(0, 1e-3, 7), rng.normal(9, 1, 7)], np.arange(14) % 2]
    mix = bd.GaussianMixture(2)
    fit = mix.fit(X, random_seed=1)
    assert fit.prior.batch_shape == (2,)
    assert "ties" in repr(fit)
    assert mix.check(X, random_seed=1).verdict == "agree"
