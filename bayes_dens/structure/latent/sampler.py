"""Laplace HMC: an exact sampler for latent Gaussian models.

The latent variables are whitened by their Gaussian approximation given the hyperparameters (Kleppe
2019). Hamiltonian Monte Carlo moves them there, and integrates the Gaussian part exactly (Shahbaba,
Lan, Johnson and Neal 2014), so one step is often enough. The hyperparameters are moved by
Metropolis-Hastings from a Student-t proposal, and carry the latent variables along. All of this is
tuned by pilot runs, and then fixed. A poor approximation costs time, and biases nothing.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._numerics.threads import each_in_threads
from ..._types import Array
from ..._waiting import progress_bar
from ...errors import NotConjugateError
from ...ppl.draws import Settings
from ...ppl.importance import ScaleProposal, bridge_estimate, student
from . import kernels
from .approximation import evaluate, fitted_sites, laplace
from .model import LatentGaussian

# The constants are choices, made on the models of benchmarks/latent.py. They set only the speed.
#: The iterations of a pilot run, in all chains together, and the most such runs.
_PILOT = 200
_MAX_PILOTS = 14
#: The draws of a pilot run to which the approximation is fitted.
_FITTED_TO = 32
#: The hyperparameters get enough proposals to stay put in at most this share of the iterations.
_STAYING = 0.05
#: With more proposals or leapfrog steps than this in an iteration, NUTS is likely to be quicker.
_MAX_PROPOSALS = 20
_MAX_LEAPFROGS = 50
#: The approximation follows the hyperparameters up to this many sds from their centre.
_MAX_SCORE = 3.0
#: A chain runs for about this many nanoseconds, or values of its proposals, between two looks.
_BLOCK_TIME = 2e8
_BLOCK_VALUES = 2**21
#: The most draws from which the evidence is estimated, and the largest error that is reported.
_FOR_EVIDENCE = 1000
_MAX_EVIDENCE_ERROR = 1.0


class Run(NamedTuple):
    """Iterations, by chain. ``log_density`` is the model's own, in ``theta`` and ``x``.

    ``log_ratio`` is the log of the posterior over the approximation, up to the log evidence.
    ``accepted`` has the acceptance probabilities of the Hamiltonian move, then of each proposal.
    """

    theta: Array
    z: Array
    x: Array
    log_density: Array
    log_ratio: Array
    accepted: Array


class Sampler:
    """Chains for one model, with their tuning."""

    def __init__(self, model: LatentGaussian, chains: int, rng: np.random.Generator) -> None:
        self.model = model
        self.rngs = rng.spawn(chains)
        self.approximation, mode = laplace(model, rng)
        self.proposal = ScaleProposal.about(student(mode.point, mode.axes), model.are_logs)
        self.theta = np.tile(mode.point, (chains, 1))
        self.z = rng.standard_normal((chains, model.size)) / 2
        self._follow_hyperparameters(self.z[:2])
        #: The length of a trajectory. A quarter turn takes a normal to an independent draw.
        self.turn = np.pi / 2
        self.leapfrogs = 2.0
        self.proposals = 3 if len(mode.point) else 0

    def sample(self, settings: Settings) -> Run:
        """Tune, and then draw."""
        with progress_bar("Tuning", None, settings.progressbar) as bar:
            self._tune(settings, bar.update)
        with progress_bar("Laplace HMC", settings.draws, settings.progressbar) as bar:
            return self._run(settings.draws, bar.update)

    def _tune(self, settings: Settings, progress: Callable[[int], object]) -> None:
        """Pilot runs, until one finds the tuning right. The first fifth of each is left out."""
        length = max(_PILOT // len(self.rngs), settings.tune // 2, _PILOT // 4)
        for pilot in range(_MAX_PILOTS):
            run = self._run(length, progress, keeps_z=True)
            theta, z, accepted = (
                np.concatenate(v[:, length // 5 :]) for v in (run.theta, run.z, run.accepted)
            )
            is_accurate = self._set_leapfrogs(z, accepted[:, 0].mean(), settings.target_accept)
            is_mobile = self._set_proposals(accepted[:, 1:])
            moved = (self.proposal.scores(theta.mean(axis=0)) ** 2).sum()
            is_centred = moved <= 0.3 + 0.1 * theta.shape[1]
            if self.leapfrogs > _MAX_LEAPFROGS or (is_centred and not is_mobile and pilot > 2):
                break
            is_tuned = pilot and is_centred and is_mobile and is_accurate
            some = slice(None, None, len(theta) // _FITTED_TO)
            if not is_tuned:
                at = self._parameters(theta[some])[0], z[some]
                self.approximation = fitted_sites(self.model, self.approximation, *at)
            self.proposal = self.proposal.fitted(theta)
            self._follow_hyperparameters(z[some][::2])
            if is_tuned:
                self._run(length // 10, progress)
                return
        raise NotConjugateError("a pilot run found the posterior too far from its approximation")

    def _set_leapfrogs(self, z: Array, accepted: float, target: float) -> bool:
        """Cross the widest direction in steps that meet the ``target``. Were they nearly so?

        The energy error goes as the step squared, and sets the acceptance (Beskos et al. 2013).
        """
        excess = ndtri(np.clip(accepted, 0.01, 0.999) / 2) / ndtri(target / 2)
        turn = np.pi / 2 * max(z.std(axis=0).max(), 1.1)
        self.leapfrogs *= np.clip(np.sqrt(excess), 0.4, 2.5) * turn / self.turn
        self.turn = turn
        return bool(excess < 2)

    def _set_proposals(self, accepted: Array) -> bool:
        """Make as many as the hyperparameters need in order to move. Is that within the limit?"""
        if not accepted.size:
            return True
        needed = math.ceil(np.log(_STAYING) / np.log(np.clip(1 - accepted.mean(), 0.1, 0.99)))
        self.proposals = min(needed, _MAX_PROPOSALS)
        return needed <= _MAX_PROPOSALS

    def _follow_hyperparameters(self, z: Array) -> None:
        """Let the approximation drift and stretch as the posterior does with each score.

        By Stein's identity, both follow from the change in the residual's gradient at draws ``z``.
        """
        centre, root = self.proposal.plain.mu, self.proposal.plain.chol
        if not len(centre):
            return
        none = np.empty((0, self.model.size))
        fixed = self.approximation._replace(drift=none, stretch=none)
        z = np.concatenate([z[::2], -z[::2]])
        _, parameters = self.model.parameters(centre + np.concatenate([root.T, -root.T]) / 2)
        points = parameters.repeat(len(z), axis=0), np.tile(z, (len(parameters), 1))
        above, below = evaluate(self.model, fixed, *points)[1].reshape(2, -1, *z.shape)
        change = np.nan_to_num(above - below, posinf=0, neginf=0)
        stretch = (change * z).mean(axis=1) / 2
        self.approximation = fixed._replace(drift=change.mean(axis=1), stretch=stretch)

    def _parameters(self, theta: Array) -> tuple[Array, Array]:
        """What the kernels need of these values, and their log prior."""
        log_prior, parameters = self.model.parameters(theta)
        scores = self.proposal.scores(theta).clip(-_MAX_SCORE, _MAX_SCORE)
        return np.ascontiguousarray(np.hstack([parameters, scores])), log_prior

    def _run(self, length: int, progress: Callable[[int], object], keeps_z: bool = False) -> Run:
        chains, size = self.z.shape
        cost = self.model.cost() * (1 + self.leapfrogs + self.proposals)
        values = size + self.model.width * max(self.proposals, 1)
        step = math.ceil(min(_BLOCK_TIME / cost, _BLOCK_VALUES / values))
        widths = self.theta.shape[1], size * keeps_z, size + 1
        shapes = *([width] for width in widths), [], [], [1 + self.proposals]
        run = Run(*(np.empty((chains, length, *shape)) for shape in shapes))
        for first in range(0, length, step):
            block = slice(first, min(first + step, length))
            each_in_threads(partial(self._advance, run, block), range(chains))
            progress(block.stop - first)
        return run

    def _advance(self, run: Run, block: slice, chain: int) -> None:
        """Fill a block of one chain's iterations."""
        rng, count = self.rngs[chain], block.stop - block.start
        theta = np.vstack([self.theta[chain], self.proposal.sample(rng, count * self.proposals)])
        parameters, log_prior = self._parameters(theta)
        log_weights = log_prior - self.proposal.log_density(theta)
        # Steps of random length let a chain through regions that are stiffer than most.
        leapfrogs = np.ceil(self.leapfrogs * rng.lognormal(-0.3, 0.4, count)).astype(np.int64)
        angles = self.turn * rng.uniform(0.85, 1.15, count) / leapfrogs
        z = rng.standard_normal((count, self.model.size))
        thresholds = rng.standard_exponential((count, 1 + self.proposals))
        moves = kernels.Moves(log_weights, leapfrogs, angles, z, thresholds)
        chosen, x, log_densities, accepted = kernels.advance(
            self.approximation, parameters, self.z[chain], moves
        )
        self.theta[chain], self.z[chain] = theta[chosen[-1]], z[-1]
        log_ratio = log_densities[:, 0] + log_weights[chosen] + (z**2).sum(axis=1) / 2
        log_density = log_densities[:, 1] + log_prior[chosen]
        found = Run(theta[chosen], z[:, : run.z.shape[2]], x, log_density, log_ratio, accepted)
        for whole, part in zip(run, found, strict=True):
            whole[chain, block] = part

    def evidence(self, run: Run, rng: np.random.Generator) -> tuple[float, float] | None:
        """The log evidence and a bound on its error, if the approximation overlaps enough."""
        # With log-normal ratios of this sd, the two share under 1% of their mass.
        if run.log_ratio.std() > 5:
            return None
        count = min(run.log_ratio.size, _FOR_EVIDENCE)
        step = math.ceil(_BLOCK_VALUES / (self.model.size + self.model.width))
        log_ratios = []
        for first in range(0, count, step):
            theta = self.proposal.sample(rng, min(step, count - first))
            parameters, log_prior = self._parameters(theta)
            z = rng.standard_normal((len(theta), self.model.size))
            values, _, _ = evaluate(self.model, self.approximation, parameters, z)
            log_ratios.append(values + log_prior - self.proposal.log_density(theta))
        estimate, error = bridge_estimate(run.log_ratio, np.concatenate(log_ratios))
        return (estimate, 4 * error) if 4 * error < _MAX_EVIDENCE_ERROR else None
