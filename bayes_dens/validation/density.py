"""The density identity: joint log density minus log posterior is the log evidence, everywhere."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..display import array, number
from ..numerics.special import EPS, quiet
from ..sampling.target import Points, Target
from .claims import Claim

#: Differences below this, per unit of log density away from the bulk, never count. It covers the
#: rounding inside a user's own formula, which cannot be seen from here.
FLOOR = 1e-9
#: How far the probes are spread, in units of the posterior's own spread.
_WIDTHS = np.array([2.0, 4.0, 10.0, 30.0, 100.0, 1000.0])
#: Where the log density is this far below the bulk, there is no mass to speak of.
_FAR = 50.0


class DensityResult(NamedTuple):
    """The outcome of the density identity.

    Attributes
    ----------
    verdict : str
        ``"agree"``, ``"disagree"``, ``"inconclusive"``, or ``"not applicable"`` if the claim is not
        the whole joint posterior.
    deviation, tolerance : float
        At the point that is worst for its tolerance: how far the difference of log densities is
        from constant, and how far rounding can take it.
    log_evidence : float
        That constant.
    """

    verdict: str
    reason: str
    deviation: float = np.nan
    tolerance: float = np.nan
    log_evidence: float = np.nan


def join(*groups: Points) -> Points:
    """The points of all groups."""
    return {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}


def pick(points: Points, which: Any) -> Points:
    """Some of the points."""
    return {name: values[which] for name, values in points.items()}


def _count(points: Points) -> int:
    return len(next(iter(points.values())))


def _rowwise(points: Points, holds: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    tests = [holds(v).reshape(len(v), -1).all(axis=1) for v in points.values()]
    return np.all(tests, axis=0)


def _widened(target: Target, bulk: Points, count: int, rng: np.random.Generator) -> Points:
    """Points far beyond ``bulk``, spread in the sampler's space so as to keep to the support."""
    rows = target.unconstrain(bulk)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < 2:
        return pick(bulk, slice(0))
    first, second = rows[rng.integers(len(rows), size=(2, count))]
    whole = np.concatenate(
        [np.full(int(np.prod(v.free_shape)), v.discrete) for v in target.variables.values()]
    )
    steps = (first - second) * np.resize(_WIDTHS, count)[:, None]
    steps = np.where(whole, np.clip(steps, -1e6, 1e6) + rng.integers(-1, 2, steps.shape), steps)
    return target.constrain(np.median(rows, axis=0) + steps)


def _sensitivity(
    claim: Claim, points: Points, value: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How much the claim's log density moves when its arguments move by a few roundings.

    Rounding a location or scale parameter has the same effect.
    """
    assert claim.log_density is not None
    largest = np.zeros(len(value))
    for _ in range(3):
        moved = {}
        for name, v in points.items():
            signs = rng.choice([-1.0, 1.0], v.shape)
            if v.ndim > 2 and v.shape[-1] == v.shape[-2]:  # a symmetric matrix stays so
                signs = np.tril(signs) + np.tril(signs, -1).mT
            moved[name] = v * (1 + 16 * EPS * signs) if v.dtype.kind == "f" else v
        change = np.abs(claim.log_density(moved) - value)
        largest = np.maximum(largest, np.where(np.isfinite(change), change, 0))
    return largest


def _allowance(error: np.ndarray) -> np.ndarray:
    """The tolerance for a rounding bound: sums of ``n`` terms and ``log Γ(n)`` add a ``log n``."""
    return error * (4 + np.log1p(error / EPS))


def _independent(target: Target, claim: Claim, bulk: Points, rng: np.random.Generator) -> bool:
    """Whether the model's density factorises: swapping factors between two points keeps the sum."""
    half = min(_count(bulk) // 2, 16)
    a, b = pick(bulk, slice(half)), pick(bulk, slice(half, 2 * half))
    swap: Points = {}
    for factor in claim.factors:
        heads = rng.random((half, *factor.batch)) < 0.5
        swap |= {
            k: heads.reshape(heads.shape + (1,) * (a[k].ndim - heads.ndim))
            for k in factor.marginals
        }
    c = {k: np.where(swap[k], a[k], b[k]) for k in a}
    d = {k: np.where(swap[k], b[k], a[k]) for k in a}
    value, error = (v.reshape(4, half) for v in target.log_density(join(a, b, c, d), bound=True))
    usable = np.isfinite(value[:2]).all(axis=0)
    gap = np.abs(value[0] + value[1] - value[2] - value[3])
    return bool(np.all(gap <= _allowance(error.sum(axis=0)), where=usable))


@quiet
def density_test(
    target: Target,
    claim: Claim,
    rng: np.random.Generator,
    draws: Points | None = None,
    extra: Points | None = None,
    log_evidence: float | None = None,
    strict: bool = False,
) -> DensityResult:
    """Probe the identity at the claim's draws, the sampler's ``draws``, far out, and at ``extra``.

    ``strict`` also holds the claim to the model where neither has any mass to speak of.
    """
    if claim.log_density is None:
        return DensityResult("not applicable", "the claim does not cover every variable")
    count = 32 if target.work < 200_000 else 8
    groups = [claim.draw(rng, count)] if claim.draw else []
    groups += [pick(draws, rng.integers(_count(draws), size=count))] if draws else []
    bulk = join(*groups)
    points = join(bulk, _widened(target, bulk, 3 * count // 2, rng), *([extra] if extra else []))
    in_bulk = np.arange(_count(points)) < _count(bulk)
    # Draws pressed against the limits of floats say nothing about the formula.
    usable = _rowwise(
        points, lambda v: (np.abs(v) < 1e140) & ((np.abs(v) > 1e-140) | (v.dtype.kind != "f"))
    )
    points, in_bulk = pick(points, usable), in_bulk[usable]
    if in_bulk.sum() < 3:
        return DensityResult("inconclusive", "the posterior lies beyond the range of floats")
    joint, error = target.log_density(points, bound=True)
    claimed = claim.log_density(points)
    tolerance = _allowance(error) + 2 * _sensitivity(claim, points, claimed, rng)
    result = _judge(points, in_bulk, joint, claimed, tolerance, log_evidence, strict)
    several = sum(math.prod(factor.batch) for factor in claim.factors) > 1 and not strict
    if result.verdict != "agree" and several and not _independent(target, claim, bulk, rng):
        return DensityResult("not applicable", "the claim gives marginals of dependent variables")
    return result


def _judge(
    points: Points,
    in_bulk: np.ndarray,
    joint: np.ndarray,
    claimed: np.ndarray,
    tolerance: np.ndarray,
    log_evidence: float | None,
    strict: bool,
) -> DensityResult:
    def at(i: int) -> str:
        return ", ".join(f"{name}={array(values[i])}" for name, values in points.items())

    def matters(density: np.ndarray) -> np.ndarray:
        typical = density[in_bulk & np.isfinite(density)]
        return np.isfinite(density) & (density > np.median(typical) - 12 if len(typical) else True)

    reliable = np.isfinite(tolerance)
    ruled_out = (
        (joint == -np.inf) & reliable & (np.isfinite(claimed) if strict else matters(claimed))
    )
    if ruled_out.any():
        place = at(int(ruled_out.argmax()))
        return DensityResult(
            "disagree", f"the claim has density at {place}, where the model has none"
        )
    if (missed := ~(claimed > -np.inf) & reliable & matters(joint)).any():
        place = at(int(missed.argmax()))
        return DensityResult(
            "disagree", f"the model has density at {place}, where the claim has none"
        )
    # A density of 1e-304 or less has lost digits if it was computed before its log was taken.
    finite = np.isfinite(joint) & np.isfinite(claimed) & reliable & (np.abs(claimed + 723) > 23)
    if (finite & in_bulk).sum() < 3:
        return DensityResult("inconclusive", "the model's density cannot be evaluated in floats")
    difference = joint - claimed
    best = int(np.where(finite & in_bulk, tolerance, np.inf).argmin())
    constant = float(difference[best])
    drop = np.minimum(np.abs(joint - joint[best]), np.abs(claimed - claimed[best]))
    allowed = tolerance + tolerance[best] + FLOOR * (1 + drop)
    if not strict:  # far out, libraries' tail approximations may differ
        allowed = allowed + 1e-6 * np.maximum(drop - _FAR, 0)
    excess = np.where(finite, np.abs(difference - constant) / allowed, 0)
    worst = int(excess.argmax())
    if (excess * in_bulk).max() > 1:  # a point that users will recognise
        worst = int((excess * in_bulk).argmax())
    deviation, limit = float(abs(difference[worst] - constant)), float(allowed[worst])
    typical = float(np.median(allowed[finite & in_bulk]))
    figures = (deviation, limit, constant)
    if excess[worst] > 1:
        reason = f"the log densities differ by {deviation:.2g} at {at(worst)}"
        reason += f"; rounding allows {limit:.1g}"
        return DensityResult("disagree", reason, *figures)
    if log_evidence is not None and not abs(constant - log_evidence) <= allowed[best] + FLOOR * abs(
        constant
    ):
        spread = abs(constant - log_evidence)
        reason = (
            f"the log evidence is {number(constant, spread)}, not {number(log_evidence, spread)}"
        )
        return DensityResult("disagree", f"the shape is right, but {reason}", *figures)
    if typical > 1:
        reason = f"rounding in the model's log density reaches {typical:.1g}, which hides any error"
        return DensityResult("inconclusive", reason, *figures)
    evidence = ", and equals the log evidence" * (log_evidence is not None)
    reason = f"the difference is constant to {typical:.0e} ({finite.sum()} points){evidence}"
    return DensityResult("agree", reason, *figures)
