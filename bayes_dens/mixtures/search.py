"""Finding a mixture's modes: EM from many starts, and the choice of where chains begin."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from ..numerics.jit import in_threads
from ..numerics.mixture import log_densities, pack, unpack
from ..numerics.mixture_updates import em, update
from ..numerics.triangular import cholesky, diagonal, invert
from .problem import Problem, symmetric

_SEEDING_POINTS = 2000
_STEPS = 60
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


def restarts(
    problem: Problem, floor: np.ndarray, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Short EM runs from ``count`` k-means++ starts.

    A few steps with one shared covariance come first, because they cannot collapse. Starts
    alternate between two notions of distance: by standardised columns, and whitened.
    """
    rows = rng.choice(problem.n, min(problem.n, _SEEDING_POINTS), replace=False)
    sample = problem.columns[:, rows]
    spread = sample @ sample.T / len(rows) + 1e-6 * np.eye(problem.d)
    roots = [np.eye(problem.d), invert(cholesky(spread))]
    starts = []
    for index in range(count):
        root = roots[index % 4 == 3 and not problem.prior.diagonal]
        centres = sample.T[_spread_out((root @ sample).T, problem.k, rng, greedy=index % 2 == 0)]
        starts.append(pack(np.zeros(problem.k), centres, _SHARP * root))
    tied = replace(problem, prior=problem.prior._replace(tied=True))

    def run(start: int, stop: int) -> list[np.ndarray]:
        found = []
        for index in range(start, stop):
            theta = climb(tied, starts[index], floor, 5 if index % 2 == 0 else 1, 0.0)[0]
            found.append(climb(problem, theta, floor, _STEPS, 0.01)[0])
        return found

    return [theta for piece in in_threads(run, count, 20 * problem.cost) for theta in piece]


def _spread_out(points: np.ndarray, k: int, rng: np.random.Generator, greedy: bool) -> list[int]:
    """k-means++: each centre is drawn by its squared distance from the centres before it."""
    chosen, norms = [], np.einsum("ij,ij->i", points, points)
    nearest = np.full(len(points), 4 * norms.max() + 1e-300)
    for _ in range(k):
        total = nearest.cumsum()
        tried = total.searchsorted(total[-1] * rng.random(6 if greedy and chosen else 1))
        distance = norms[tried, None] + norms - 2 * points[tried] @ points.T
        distance = np.minimum(np.abs(distance), nearest)
        best = distance.sum(axis=1).argmin()
        chosen.append(tried[best])
        nearest = distance[best]
    return chosen


def log_mass(problem: Problem, theta: np.ndarray) -> float:
    """The log posterior mass of the mode at ``theta``, up to a constant.

    This is the variational bound: the conjugate evidence of the points shared out by their
    responsibilities, plus the entropy of those shares.
    """
    prior, d = problem.prior, problem.d
    log_likelihood, moments = problem.expect(theta)
    (log_weights, _, root), (counts, _, scatter) = unpack(theta), unpack(moments)
    pivots = np.log(diagonal(root)).sum(axis=1)
    expected = counts @ (log_weights + pivots) - 0.5 * np.sum(root @ symmetric(scatter) * root)
    behind, _, psi = unpack(update(theta, moments, prior)[: 1 if prior.tied else None])
    nu = prior.nu + behind
    lost = np.zeros(d) if prior.diagonal else np.arange(d)
    evidence = (
        gammaln(prior.alpha + counts).sum()
        - d / 2 * np.log(prior.kappa + counts).sum()
        + gammaln((nu[:, None] - lost) / 2).sum()
        - nu @ np.linalg.slogdet(symmetric(psi))[1] / 2
    )
    return float(evidence + log_likelihood - expected)


def starting_points(
    problem: Problem, chains: int, rng: np.random.Generator, known: list[np.ndarray]
) -> np.ndarray:
    """One start a chain: the EM runs that differ most, among those in modes that matter.

    ``known`` holds mixtures found earlier, which join the runs.
    """
    floor = np.zeros(problem.d)
    found = restarts(problem, floor, max(16, 2 * chains), rng)
    found += [climb(problem, theta, floor, _STEPS, 0.01)[0] for theta in known]
    masses = np.array([log_mass(problem, theta) for theta in found])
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
    masses = np.array(
        [log_mass(problem, climb(problem, s, floor, _STEPS, 0.01)[0]) for s in states]
    )
    lost = masses < masses.max() - 2 * _NEGLIGIBLE
    return (
        np.where(lost[:, None, None, None], states[masses.argmax()], states)
        if lost.any()
        else states
    )
