"""What the ratios of a model's density to a proposal's say about the proposal's draws.

If the ratio is constant, the draws are exact. If it varies a little, Metropolis-Hastings makes them
exact. If it varies a lot, the proposal is of no use. Its mean is the evidence.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logsumexp, softmax

from .._numerics.posdef import PosDef
from .._numerics.special import quiet
from .._types import Array
from ..distributions.multivariate.mvstudent import MvStudentT
from ..results.convergence import autocorrelation_times

#: The degrees of freedom of a proposal. A choice: its tails outweigh the exponential ones of a log
#: scale, and it stays close enough to a normal to be accepted often.
_DEGREES = 5.0
#: Each part of a mixture keeps about this share of the draws, so that its mass is still measured.
_LEAST_SHARE = 0.01


def student(centre: Array, root: Array) -> MvStudentT:
    """A proposal with the scale matrix ``root @ root.T``."""
    chol = PosDef.from_roots(root).chol
    return MvStudentT.from_arrays(nu=np.array(_DEGREES), mu=centre, chol=chol)


def _refitted(proposal: MvStudentT, rows: Array, weights: Array, worth: float) -> MvStudentT:
    """With the mean of the rows, and their covariance shrunk towards the proposal's scale.

    The ``weights`` sum to 1, and the rows are ``worth`` so many draws. The proposal's scale counts
    as three draws for each dimension.
    """
    share = worth / (worth + 3 * proposal.size + 1)
    centre = weights @ rows
    scores = proposal.posdef.whiten(rows - centre)
    scale = share * (weights * scores.T) @ scores + (1 - share) * np.eye(proposal.size)
    return student(centre, proposal.chol @ np.linalg.cholesky(scale))


class ScaleProposal(NamedTuple):
    """An even mixture of a Student-t on the coordinates and one on the ``natural`` scale.

    There the coordinates that ``are_logs`` are exponentiated. A scale that few groups inform is
    about normal in its logarithm, and one that may be zero is so in itself.
    """

    plain: MvStudentT
    natural: MvStudentT
    are_logs: Array

    @classmethod
    def about(cls, plain: MvStudentT, are_logs: Array) -> Self:
        """With a natural part that matches the ``plain`` one at its centre."""
        slopes = np.exp(plain.mu * are_logs)
        centre = np.where(are_logs, slopes, plain.mu)
        return cls(plain, student(centre, slopes[:, None] * plain.chol), are_logs)

    def _on_natural_scale(self, rows: Array) -> Array:
        return np.where(self.are_logs, np.exp(rows * self.are_logs), rows)

    @quiet  # a negative scale has no logarithm
    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Draws, of which those with a negative scale hold NaN."""
        natural, plain = (part.raw.sample(rng, (count,)) for part in (self.natural, self.plain))
        natural = np.where(self.are_logs, np.log(natural), natural)
        return np.where(rng.random((count, 1)) < 0.5, natural, plain)

    @quiet  # as above
    def log_density(self, rows: Array) -> Array:
        natural = self.natural.raw.logpdf(self._on_natural_scale(rows)) + rows @ self.are_logs
        return np.logaddexp(self.plain.raw.logpdf(rows), np.fmax(natural, -np.inf)) - np.log(2)

    def fitted(self, draws: Array) -> Self:
        """Refitted to a chain's draws, which are worth as many as are distinct."""
        weights = np.full(len(draws), 1 / len(draws))
        distinct = int(np.diff(draws, axis=0).any(axis=1).sum())
        plain = _refitted(self.plain, draws, weights, distinct)
        natural = _refitted(self.natural, self._on_natural_scale(draws), weights, distinct)
        return self._replace(plain=plain, natural=natural)

    def scores(self, rows: Array) -> Array:
        """The rows in units of the plain part's scale, from its centre."""
        return self.plain.posdef.whiten(rows - self.plain.mu)


class MixtureProposal(NamedTuple):
    """A mixture of Student-t's, averaged over the ``images``: matrices that are symmetries.

    Its draws come from the ``parts`` themselves. A symmetric density cannot tell the difference.
    """

    parts: list[MvStudentT]
    shares: Array
    images: Array

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        counts = rng.multinomial(count, self.shares)
        draws = [part.raw.sample(rng, (n,)) for part, n in zip(self.parts, counts, strict=True)]
        return rng.permutation(np.concatenate(draws))

    def log_terms(self, rows: Array) -> Array:
        """The terms of the log density, by part, image and row."""
        terms = [[part.raw.logpdf(rows @ image.T) for image in self.images] for part in self.parts]
        return terms + np.log(self.shares / len(self.images))[:, None, None]

    def log_density(self, rows: Array) -> Array:
        return np.logaddexp.reduce(self.log_terms(rows).reshape(-1, len(rows)))

    def fitted(self, rows: Array, log_ratios: Array, grow: bool) -> Self:
        """After a step of EM on its own weighted draws, as in population Monte Carlo.

        To ``grow``, it first gets a new part at the draw with the largest ratio.
        """
        parts, shares = self.parts, self.shares
        if grow:
            worst = rows[log_ratios.argmax()]
            nearest = max(parts, key=lambda part: part.raw.logpdf(worst))
            parts, shares = [*parts, student(worst, nearest.chol)], np.append(shares, 0.2)
        ratios = np.minimum(softmax(log_ratios), len(rows) ** -0.5)  # so that no draw decides alone
        terms = type(self)(parts, shares, self.images).log_terms(rows)
        weights = (softmax(terms, axis=(0, 1)) * ratios).reshape(len(parts), -1) + 1e-100
        mirrored = np.concatenate(rows @ self.images.mT)
        masses = weights.sum(axis=1)
        fitted = []
        for part, own in zip(parts, weights / masses[:, None], strict=True):
            fitted.append(_refitted(part, mirrored, own, 1 / (own @ own)))
        shares = masses / masses.sum() + _LEAST_SHARE
        return type(self)(fitted, shares / shares.sum(), self.images)


def efficiency(log_ratios: Array) -> float:
    """The effective size of an importance sample, as a share of its draws."""
    weights = softmax(log_ratios)
    return float(1 / (weights @ weights) / len(weights))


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


def bridge_root(at_posterior: Array, at_proposal: Array) -> tuple[float, float]:
    """Bennett's (1976) log evidence from log ratios at draws of either density; the log overlap."""

    def log_overlaps(value: float) -> tuple[float, float]:
        sides = value - at_posterior, at_proposal - value
        one, other = (logsumexp(log_expit(side), b=1 / side.size) for side in sides)
        return one, other

    high = np.median(at_posterior)
    low = max(at_proposal.max(), high - 1e6)
    ends = min(low, high) - 50, max(low, high) + 50
    value = brentq(lambda v: np.subtract(*log_overlaps(v)), *ends)
    return value, log_overlaps(value)[0]


@quiet  # a proposal may have no density
def bridge_estimate(of_chains: Array, of_proposals: Array) -> tuple[float, float]:
    """The log evidence and its standard error, by bridge sampling (Meng and Wong 1996).

    The arguments are log ratios at the posterior's draws, by chain, and at the proposal's. The
    error is that of Frühwirth-Schnatter (2004).
    """
    of_proposals = np.nan_to_num(of_proposals, nan=-np.inf, neginf=-np.inf)
    estimate, _ = bridge_root(of_chains, of_proposals)
    first, second = expit(of_proposals - estimate), expit(estimate - of_chains)
    is_long = second.shape[1] >= 4  # each half of a chain needs a variance
    [slowness] = autocorrelation_times(second[..., None]) if is_long else [np.nan]
    variances = [v.var() / v.mean() ** 2 / v.size for v in (first, second)]
    return estimate, float(np.sqrt(variances[0] + max(slowness, 1) * variances[1]))


def independence_metropolis(log_ratios: Array, rng: np.random.Generator) -> Array:
    """The position of the proposal at which a chain is after each one (Tierney 1994).

    The last axis holds a chain's proposals, and positions count through all chains. Each starts at
    one that is drawn in proportion to the ratios, so never at zero density.
    """
    ratios = log_ratios.ravel().tolist()
    states: list[int] = []
    for chain in np.atleast_2d(log_ratios):
        current = len(states) + int(np.argmax(chain + rng.gumbel(size=len(chain))))
        for threshold in (chain + rng.standard_exponential(len(chain))).tolist():
            if threshold > ratios[current]:
                current = len(states)
            states.append(current)
    return np.reshape(states, log_ratios.shape)
