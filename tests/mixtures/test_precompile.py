"""The process that compiles on a second core must compile what a fit then asks for."""

import numba
import numpy as np

from bayes_dens.mixtures import chains, precompile, tuning

from .helpers import problem_of


def test_its_arguments_have_the_types_of_a_real_fit(faithful):
    problem = problem_of(faithful, 2)
    rng = np.random.default_rng(1)
    modes = chains.find_modes(problem, 4, rng)
    running = chains.Chains(problem, chains.most_different(problem, modes, 2), rng.spawn(2))
    draws = running.run(chains.Transition(), 100).draws
    proposal = tuning._jump_proposal(problem, modes, draws)
    real = (
        problem.rows,
        problem.prior,
        running.states[0],
        proposal,
        tuning._fit_normal(problem, draws),
    )
    prepared = {numba.typeof(argument) for _, *call in precompile.calls() for argument in call}
    assert set(map(numba.typeof, real)) <= prepared
    for kernel, *call in precompile.calls():
        assert len(call) == kernel.py_func.__code__.co_argcount
