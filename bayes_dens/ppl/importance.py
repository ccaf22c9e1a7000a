"""What the ratios of a model's density to a proposal's say about the proposal's draws.

If the ratio is constant, the draws are exact. If it varies a little, Metropolis-Hastings makes them
exact. If it varies a lot, the proposal is of no use. Its mean is the evidence.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, gammaln

from .._numerics.special import quiet
from .._types import Array
from ..results.convergence import autocorrelation_times

#: The degrees of freedom of a proposal. A choice: its tails outweigh the exponential ones of a log
#: scale, and it stays close enough to a normal to be accepted often.
_DEGREES = 5.0


class StudentProposal(NamedTuple):
    """A multivariate Student-t with the scale matrix ``root @ root.T``."""

    centre: Array
    root: Array

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        scales = np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (count, 1)))
        return self.centre + scales * rng.standard_normal((count, len(self.centre))) @ self.root.T

    def scores(self, rows: Array) -> Array:
        """The rows in units of the scale, from the centre."""
        return (rows - self.centre) @ np.linalg.inv(self.root).T

    def log_density(self, rows: Array) -> Array:
        size = len(self.centre)
        power = (_DEGREES + size) / 2
        constant = gammaln(power) - gammaln(_DEGREES / 2) - size / 2 * np.log(np.pi * _DEGREES)
        squares = (self.scores(rows) ** 2).sum(axis=1)
        return constant - np.linalg.slogdet(self.root)[1] - power * np.log1p(squares / _DEGREES)

    def fitted(self, draws: Array) -> Self:
        """With the mean of a chain's draws, and their covariance shrunk towards this scale.

        This scale counts as three distinct draws for each dimension.
        """
        size = len(self.centre)
        distinct = np.diff(draws, axis=0).any(axis=1).sum()
        share = distinct / (distinct + 3 * size + 1)
        scores = self.scores(draws)
        scores -= scores.mean(axis=0)
        scale = share * scores.T @ scores / len(draws) + (1 - share) * np.eye(size)
        return type(self)(draws.mean(axis=0), self.root @ np.linalg.cholesky(scale))


class ScaleProposal(NamedTuple):
    """An even mixture of a Student-t on the coordinates and one on the ``natural`` scale.

    There the coordinates that ``are_logs`` are exponentiated. A scale that few groups inform is
    about normal in its logarithm, and one that may be zero is so in itself.
    """

    plain: StudentProposal
    natural: StudentProposal
    are_logs: Array

    @classmethod
    def about(cls, plain: StudentProposal, are_logs: Array) -> Self:
        """With a natural part that matches the ``plain`` one at its centre."""
        slopes = np.exp(plain.centre * are_logs)
        centre = np.where(are_logs, slopes, plain.centre)
        return cls(plain, StudentProposal(centre, slopes[:, None] * plain.root), are_logs)

    def _on_natural_scale(self, rows: Array) -> Array:
        return np.where(self.are_logs, np.exp(rows * self.are_logs), rows)

    @quiet  # a negative scale has no logarithm
    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Draws, of which those with a negative scale hold NaN."""
        natural = self.natural.sample(rng, count)
        natural = np.where(self.are_logs, np.log(natural), natural)
        return np.where(rng.random((count, 1)) < 0.5, natural, self.plain.sample(rng, count))

    @quiet  # as above
    def log_density(self, rows: Array) -> Array:
        natural = self.natural.log_density(self._on_natural_scale(rows)) + rows @ self.are_logs
        return np.logaddexp(self.plain.log_density(rows), np.fmax(natural, -np.inf)) - np.log(2)

    def fitted(self, draws: Array) -> Self:
        """See `StudentProposal.fitted`."""
        natural = self.natural.fitted(self._on_natural_scale(draws))
        return self._replace(plain=self.plain.fitted(draws), natural=natural)


@quiet  # a ratio may overflow, or be undefined
def total_variation(log_ratios: Array) -> float:
    """Between the proposal and a density that is normalised like it. An undefined ratio is 0."""
    ratios = np.nan_to_num(np.exp(log_ratios), nan=0.0)
    return float(min(np.abs(ratios - 1).mean() / 2, 1))


@quiet  # as above
def log_mean_and_error(log_ratios: Array) -> tuple[float, float]:
    """The importance sampling estimate of the log evidence, and its standard error."""
    top = log_ratios.max()
    ratios = np.exp(log_ratios - top)
    mean = ratios.mean()
    return float(top + np.log(mean)), float(ratios.std() / mean / ratios.size**0.5)


@quiet  # a proposal may have no density
def bridge_estimate(of_chains: Array, of_proposals: Array) -> tuple[float, float]:
    """The log evidence and its standard error, by bridge sampling (Meng and Wong 1996).

    The arguments are log ratios at the posterior's draws, by chain, and at the proposal's. The
    error is that of Frühwirth-Schnatter (2004).
    """
    of_proposals = np.nan_to_num(of_proposals, nan=-np.inf, neginf=-np.inf)
    estimate = float(np.median(of_chains))
    for _ in range(100):
        first, second = expit(of_proposals - estimate), expit(estimate - of_chains)
        estimate += (step := float(np.log(first.mean() / second.mean())))
        if not abs(step) > 1e-5:
            break
    [slowness] = autocorrelation_times(second[..., None])
    variances = [v.var() / v.mean() ** 2 / v.size for v in (first, second)]
    return estimate, float(np.sqrt(variances[0] + max(slowness, 1) * variances[1]))


def independence_metropolis(log_ratios: Array, rng: np.random.Generator) -> Array:
    """The position of the proposal at which a chain is after each one (Tierney 1994).

    The chain starts at one that is drawn in proportion to the ratios, so never at zero density.
    """
    current = int(np.argmax(log_ratios + rng.gumbel(size=len(log_ratios))))
    thresholds = (log_ratios + rng.standard_exponential(len(log_ratios))).tolist()
    ratios = log_ratios.tolist()
    states = []
    for position, threshold in enumerate(thresholds):
        if threshold > ratios[current]:
            current = position
        states.append(current)
    return np.array(states)
