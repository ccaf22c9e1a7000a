"""Sweeping mostly the rows in doubt leaves the posterior as it is."""

import numpy as np
import pytest

import bayes_dens as bd
from bayes_dens.mixtures import chains, checking, tuning

from .helpers import FULL_THEN_SLOW, clusters, problem_of


def started(problem):
    rng = np.random.default_rng(1)
    modes = chains.find_modes(problem, 4, rng)
    return chains.Chains(problem, chains.most_different(problem, modes, 4), rng.spawn(4)), modes


@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
def test_any_split_of_the_rows_keeps_the_exact_posterior(faithful, covariance):
    prior = bd.NormalInverseWishart([3, 70], 0.3, 4.5, [[1, 2], [2, 90]])
    problem = problem_of(faithful[:8], 2, covariance, resolution=0, prior=prior, concentration=3)
    columns = problem.rows.columns
    few = problem.rows._replace(columns=columns[:, :4].copy())
    transition = chains.Transition(thin=7, split=chains.RowSplit(few, columns[:, 4:].copy()))
    thetas = started(problem)[0].run(transition, 2000).draws.theta
    report = checking.against_enumeration(problem, thetas, "")
    assert report.verdict == "agree", report


@pytest.mark.slow
def test_held_rows_give_the_posterior_of_whole_sweeps_under_the_default_prior():
    running, modes = started(problem_of(clusters((0, 1, 2000), (6, 1, 2000)), 2))
    split = tuning.warm_up(running, modes, 200)
    assert 0 < split.split.doubtful.columns.size < 1000
    held, whole = (
        running.run(transition, 500).draws.theta[..., [0, 1, 1], [0, 0, 1]].reshape(4, 500, -1)
        for transition in (split, split._replace(split=None))
    )
    assert (abs(held.mean(axis=1) - whole.mean(axis=1)) < 0.25 * whole.std(axis=1)).all()
    assert (held.std(axis=1) / whole.std(axis=1)).mean() == pytest.approx(1, abs=0.05)
