"""Finding a mixture's modes: EM from many starts, and the choice of where chains begin."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import gammaln

from .._numerics.mixture import log_densities, pack, unpack
from .._numerics.mixture_updates import em, kind_odds, normalise_weights, update
from .._numerics.threads import in_threads
from .._numerics.triangular import cholesky, diagonal, invert, squares
from .problem import Problem, symmetric
from .splitting import splits, with_outlier

_SEEDING_POINTS = 2000
_STEPS = 60
#: How many of the most promising components a relocation tries to split.
_CUTS = 2
#: A precision at which every point belongs wholly to its nearest centre.
_SHARP = 1e12
#: A mode with e⁻⁵ of the best one's mass, under 1%, gets no chain.
_NEGLIGIBLE = 5.0


def climb(
    problem: Problem, theta: np.ndarray, floor: np.ndarray, steps: int, tolerance: float
) -> tuple[np.ndarray, bool]:
    """Run EM, in pieces short enough for Ctrl-C; also say whether it converged."""
    piece = max(int(3e8 / problem.cost), 4)
    for done in range(0, steps, piece):
        count = min(piece, steps - done)
        theta, left = em(problem.columns, theta, problem.prior, floor, count, tolerance)
        if left:
            return theta, True
    return theta, False


def settle(problem: Problem, theta: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Enough EM to tell which mode ``theta`` leads to."""
    return climb(problem, theta, floor, _STEPS, 0.01)[0]


def restarts(
    problem: Problem, floor: np.ndarray, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Short EM runs from ``count`` k-means++ starts.

    A few steps with one shared covariance come first, because they cannot collapse.
    """
    rows = rng.choice(problem.n, min(problem.n, _SEEDING_POINTS), replace=False)
    sample, starts = problem.columns[:, rows], []
    for index, root in zip(range(count), itertools.cycle(_metrics(sample, problem, rng))):
        chosen = _spread_out((root @ sample).T, problem.k, rng, greedy=index % 2 == 0)[0]
        starts.append(pack(np.zeros(problem.k), sample.T[chosen], _SHARP * root))
    tied = replace(problem, prior=problem.prior._replace(tied=True))

    def run(start: int, stop: int) -> list[np.ndarray]:
        found = []
        for index in range(start, stop):
            theta = climb(tied, starts[index], floor, 5 if index % 2 == 0 else 1, 0.0)[0]
            found.append(settle(problem, theta, floor))
        return found

    return [theta for piece in in_threads(run, count, 20 * problem.cost) for theta in piece]


def _metrics(sample: np.ndarray, problem: Problem, rng: np.random.Generator) -> list[np.ndarray]:
    """Notions of distance for the starts to take in turn, as roots of a precision.

    Standardised columns find most clusters. Whitening finds long, parallel ones. One column alone,
    the most clustered, finds those that many columns of noise would hide.
    """
    plain = np.eye(problem.d)
    if problem.d == 1:
        return [plain]
    spread = sample @ sample.T / sample.shape[1] + 1e-6 * plain
    white = plain if problem.prior.diagonal else invert(cholesky(spread))
    order = np.argsort([_spread_out(column[:, None], problem.k, rng, True)[1] for column in sample])
    first, second = (np.diag(plain[j] + 1e-6) for j in order[:2])
    return [plain, plain, first, white, plain, second, plain, white]


def _spread_out(
    points: np.ndarray, k: int, rng: np.random.Generator, greedy: bool
) -> tuple[list[int], float]:
    """k-means++ centres, each drawn by its squared distance from those before, and their error."""
    chosen: list[int] = []
    norms = squares(points)
    nearest = np.full(len(points), 4 * norms.max() + 1e-300)
    for _ in range(k):
        total = nearest.cumsum()
        tried = total.searchsorted(total[-1] * rng.random(6 if greedy and chosen else 1))
        distance = norms[tried, None] + norms - 2 * points[tried] @ points.T
        distance = np.minimum(np.abs(distance), nearest)
        best = distance.sum(axis=1).argmin()
        chosen.append(tried[best])
        nearest = distance[best]
    return chosen, nearest.sum()


def relocations(
    problem: Problem, theta: np.ndarray, floor: np.ndarray, merit: Callable[[np.ndarray], float]
) -> list[np.ndarray]:
    """EM runs with the least useful component moved to a split or an outlier, while that helps.

    With many components, even the best of many starts may put two on one cluster and one on two.
    """

    def run(starts: list[np.ndarray], start: int, stop: int) -> list[np.ndarray]:
        return [climb(problem, split, floor, _STEPS // 2, 0.01)[0] for split in starts[start:stop]]

    found = [theta]
    for _ in range(problem.k - 2):
        rest = without_weakest(problem, theta)
        cuts = sorted(splits(problem, rest), key=lambda cut: -cut.gain)
        starts = [*(cut.theta for cut in cuts[:_CUTS]), with_outlier(problem, rest)]
        pieces = in_threads(partial(run, starts), len(starts), 20 * problem.cost)
        found.append(max(itertools.chain(*pieces), key=merit))
        if not merit(found[-1]) > merit(theta) + 2:
            break
        theta = found[-1]
    return found[1:]


def without_weakest(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """``theta`` less the component that the likelihood misses least."""
    rests = [np.delete(theta, k, axis=0) for k in range(len(theta))]
    for rest in rests:
        normalise_weights(rest)
    return max(rests, key=lambda rest: problem.expect(rest)[0])


def divided(problem: Problem, floor: np.ndarray) -> np.ndarray:
    """An EM run from one component, cut again and again where that gains most."""
    theta = pack(np.zeros(1), np.zeros((1, problem.d)), np.eye(problem.d))
    while len(theta) < problem.k:
        theta = max(splits(problem, theta), key=lambda cut: cut.gain).theta
        theta = climb(problem, theta, floor, 3, 0.01)[0]
    return settle(problem, theta, floor)


def log_mass(problem: Problem, theta: np.ndarray) -> float:
    """The log posterior mass of the mode at ``theta``, up to a function of N and D.

    This is the variational bound: the conjugate evidence of the points shared out by their
    responsibilities, plus the entropy of those shares.
    """
    prior, d = problem.prior, problem.d
    log_likelihood, moments = problem.expect(theta)
    (log_weights, _, root), (counts, _, scatter) = unpack(theta), unpack(moments)
    pivots = np.log(diagonal(root)).sum(axis=1)
    expected = counts @ (log_weights + pivots) - 0.5 * np.sum(root @ symmetric(scatter) * root)
    odds = kind_odds(theta, moments, prior)
    kinds, distinct = odds.argmax(axis=1), slice(1 if prior.tied else None)
    behind, _, psi = unpack(update(theta, moments, prior, kinds)[distinct])
    k, lost = len(theta), np.zeros(d) if prior.diagonal else np.arange(d)

    def normaliser(counts: np.ndarray, behind: np.ndarray, psi: np.ndarray) -> float:
        nu = prior.nu + behind
        return (
            gammaln(prior.alpha + counts).sum()
            - gammaln(k * prior.alpha + counts.sum())
            - d / 2 * np.log(prior.kappa[kinds] + counts).sum()
            + gammaln((nu[:, None] - lost) / 2).sum()
            - np.sum(nu * np.linalg.slogdet(psi)[1]) / 2
        )

    evidence = normaliser(counts, behind, symmetric(psi)) - normaliser(
        0 * counts, 0 * behind, prior.psi[kinds[distinct]]
    )
    evidence += np.log(np.exp(odds - odds.max(axis=1, keepdims=True)).mean(axis=1)).sum()
    return float(evidence + gammaln(k + 1) + log_likelihood - expected)


def starting_points(
    problem: Problem, chains: int, rng: np.random.Generator, known: list[np.ndarray]
) -> np.ndarray:
    """One start a chain: the EM runs that differ most, among those in modes that matter.

    ``known`` holds mixtures found earlier, which join the runs.
    """
    floor = np.zeros(problem.d)
    found = restarts(problem, floor, max(16, 2 * chains), rng)
    found += [settle(problem, theta, floor) for theta in known]
    mass = partial(log_mass, problem)
    found += relocations(problem, max(found, key=mass), floor, mass)
    masses = np.array([mass(theta) for theta in found])
    order = np.argsort(-masses, kind="stable")
    good = np.stack(found)[order[masses[order] >= masses.max() - _NEGLIGIBLE]]
    probe = np.ascontiguousarray(problem.columns[:, :: math.ceil(problem.n / _SEEDING_POINTS)])
    profiles = log_densities(probe, good, problem.prior.diagonal)
    chosen, distance = [0], np.full(len(good), np.inf)
    while len(chosen) < min(chains, len(good)):
        distance = np.minimum(distance, np.abs(profiles - profiles[chosen[-1]]).sum(axis=1))
        distance[chosen] = -1
        chosen.append(int(distance.argmax()))
    return good[np.resize(chosen, chains)]


def rescue(problem: Problem, states: np.ndarray) -> np.ndarray:
    """Move chains out of modes that another chain has shown to be negligible, if there are any."""
    floor = np.zeros(problem.d)
    masses = np.array([log_mass(problem, settle(problem, s, floor)) for s in states])
    lost = masses < masses.max() - 2 * _NEGLIGIBLE
    return (
        np.where(lost[:, None, None, None], states[masses.argmax()], states)
        if lost.any()
        else states
    )
