"""Compiling half of a first fit's kernels on a second core.

Numba compiles one function at a time, so this module runs as a process of its own and fills the
cache on disk. The fit never waits for it: whatever is not there yet, the fit compiles itself.
"""

import atexit
import functools
import gc
import os
import subprocess
import sys
from contextlib import AbstractContextManager

import numba
import numpy as np
from numba.core import event

from .._numerics.threads import cores
from .kernels.chain import draw_parameters
from .kernels.conjugate import Conjugate, CovForm
from .kernels.free import NormalFit, crank_nicolson
from .kernels.hamiltonian import Leapfrog, hamiltonian
from .kernels.hierarchy import Hyper, KernelPrior, State
from .kernels.jumps import JumpProposal, complete_data_posterior, jump, log_prior_over_proposal
from .kernels.labels import match_all
from .kernels.layout import ScaledRows
from .kernels.passes import log_densities
from .kernels.rounded import move_rounded


class _Starter(event.Listener):
    def on_start(self, _: event.Event) -> None:
        _start()

    on_end = on_start


def on_second_core() -> AbstractContextManager[None]:
    """A block in which the first use of the compiler starts that process."""
    return event.install_listener("numba:compile", _Starter())


@functools.cache
def _start() -> None:
    if cores() > 1 and sys.executable and not hasattr(sys, "frozen"):
        helper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(helper.kill)


def calls() -> list[tuple]:
    """The kernels that a fit needs last, each with arguments of the types that it will get."""
    vector, matrix, theta, thetas = (np.ones((2,) * ndim) for ndim in (1, 2, 3, 4))
    components = Conjugate(vector, matrix, vector, vector, theta, vector)
    prior = KernelPrior(components, CovForm(False, False), True, 0)
    hyper = Hyper(vector, vector)
    state = State(theta, hyper, matrix)
    rows = ScaledRows(matrix, vector, vector, False)
    proposal = JumpProposal(components, vector)
    free = np.ones((2, 3), np.int64)
    leapfrog = Leapfrog(1, 1.0, theta, free, matrix, matrix)
    normal = NormalFit(theta, free, vector, matrix, matrix)
    rng = np.random.default_rng(0)
    return [
        (draw_parameters, theta, state, prior, 0.0, True, rng),
        (move_rounded, rows, state, np.ones(2, np.int64), prior, rng),
        (complete_data_posterior, theta, theta, hyper, prior),
        (log_prior_over_proposal, theta, hyper, prior, proposal),
        (log_densities, rows, thetas, False),
        (match_all, thetas, theta, 0),
        (crank_nicolson, rows, state, prior, normal, 0.0, 0.0, rng),
        (hamiltonian, rows, state, prior, leapfrog, rng),
        (jump, rows, state, prior, proposal, rng),
    ]


if __name__ == "__main__":
    gc.disable()  # a tenth of the compiler's time, in a process that ends with it
    for kernel, *arguments in calls():
        kernel.compile(tuple(map(numba.typeof, arguments)))
