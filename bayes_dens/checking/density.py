"""The density identity: joint log density minus log posterior is the log evidence, everywhere."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._numerics.special import EPS, quiet
from ..display import array, number
from ..ppl.target import Points, Target
from .claims import Claim
from .probes import count_of, join, past_edges, pick, widened, within_float_range

#: Differences below this, per unit of log density away from the bulk, never count. It covers the
#: rounding inside a user's own formula, which cannot be seen from here.
FLOOR = 1e-9
#: Where the log density is this far below the bulk, there is no mass to speak of.
_FAR = 50.0
#: Supports may differ where the density is below this, relative to the bulk: 1e-11.
_NEGLIGIBLE = 25.0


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


def _sensitivity(
    claim: Claim, points: Points, value: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """How much the claim's log density moves when its arguments move by a few roundings.

    Rounding a location or scale parameter has the same effect.
    """
    assert claim.log_density is not None
    largest = np.zeros(len(value))
    for _ in range(2):
        signs = {name: rng.choice([-1.0, 1.0], v.shape) for name, v in points.items()}
        for name, v in signs.items():
            if v.ndim > 2 and v.shape[-1] == v.shape[-2]:  # a symmetric matrix stays so
                signs[name] = np.tril(v) + np.tril(v, -1).mT
        for step in (16 * EPS, -16 * EPS):  # one way alone may cross the mode to the same height
            moved = {
                name: v * (1 + step * signs[name]) if v.dtype.kind == "f" else v
                for name, v in points.items()
            }
            change = np.abs(claim.log_density(moved) - value)
            largest = np.maximum(largest, np.where(np.isfinite(change), change, 0))
    return largest


def _allowance(error: np.ndarray) -> np.ndarray:
    """The tolerance for a rounding bound: sums of ``n`` terms and ``log Γ(n)`` add a ``log n``."""
    return error * (4 + np.log1p(error / EPS))


def _independent(target: Target, claim: Claim, points: Points, rng: np.random.Generator) -> bool:
    """Whether the model's density factorises: swapping factors between two points keeps the sum."""
    for factor in claim.factors:
        for name in factor.marginals:  # as the shares of a simplex are
            tied = getattr(target.variables[name].transform, "name", "").lower()
            whole = factor.batch == target.variables[name].shape != ()
            if whole and tied not in ("", "log", "logodds", "interval", "circular", "log_exp_m1"):
                return False
    if (half := count_of(points) // 2) < 2:
        return False
    order = rng.permutation(2 * half)
    a, b = pick(points, order[:half]), pick(points, order[half:])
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
    usable = np.isfinite(error).all(axis=0) & ~np.isnan(value).any(axis=0)
    gap = np.abs(value[0] + value[1] - value[2] - value[3])
    return bool(np.all(gap <= FLOOR + _allowance(error.sum(axis=0)), where=usable))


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
    groups += [pick(draws, rng.integers(count_of(draws), size=count))] if draws else []
    bulk = join(*groups)
    points = join(bulk, widened(target, bulk, 3 * count // 2, rng), *([extra] if extra else []))
    usable = within_float_range(points)
    points, in_bulk = pick(points, usable), np.flatnonzero(usable) < count_of(bulk)
    if in_bulk.sum() < 3:
        return DensityResult("inconclusive", "the posterior lies beyond the range of floats")
    joint, error = _joint(target, points)
    if claim.draw is None:  # a function need only be defined on the model's support
        keep = joint > -np.inf
        points, in_bulk, joint, error = pick(points, keep), in_bulk[keep], joint[keep], error[keep]
    claimed = claim.log_density(points)
    result = _supports(target, claim, points, in_bulk, (joint, error), claimed, strict)
    if result is None:
        tolerance = _allowance(error) + 2 * _sensitivity(claim, points, claimed, rng)
        result = _judge(points, in_bulk, joint, claimed, tolerance, log_evidence, strict)
    several = sum(math.prod(factor.batch) for factor in claim.factors) > 1 and not strict
    doubtful = result.verdict != "agree" and several
    if doubtful and not _independent(target, claim, pick(points, np.isfinite(joint)), rng):
        return DensityResult("not applicable", "the claim gives marginals of dependent variables")
    return result


def _joint(target: Target, points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The model's log density and its error bound, with the constraints of its transforms."""
    joint, error = target.log_density(points, bound=True)
    allowed = target.allows(points)
    return np.where(allowed, joint, -np.inf), np.where(allowed, error, 0)


def _at(points: Points, i: Any) -> str:
    return ", ".join(f"{name}={array(values[i])}" for name, values in points.items())


def _supports(
    target: Target,
    claim: Claim,
    points: Points,
    in_bulk: np.ndarray,
    model: tuple[np.ndarray, np.ndarray],
    claimed: np.ndarray,
    strict: bool,
) -> DensityResult | None:
    """A disagreement, if one side has density worth speaking of where the other has none."""
    assert claim.log_density is not None
    joint, error = model

    def floor(density: np.ndarray) -> float:
        typical = density[in_bulk & np.isfinite(density)]
        return float(np.median(typical)) - _NEGLIGIBLE if len(typical) else -np.inf

    floors = floor(joint), -np.inf if strict else floor(claimed)
    shared = np.flatnonzero(in_bulk & np.isfinite(joint) & np.isfinite(claimed))
    if len(shared) and not any(variable.discrete for variable in target.variables.values()):
        centre = pick(points, shared[[np.argsort(claimed[shared])[len(shared) // 2]]])
        edges = [
            past_edges(density, centre, pick(points, np.flatnonzero(beyond)[:16]))
            for density, beyond in (
                (claim.log_density, ~(claimed > -np.inf)),
                (lambda at: _joint(target, at)[0], (joint == -np.inf) & np.isfinite(error)),
            )
            if beyond.any()
        ]
        if edges and count_of(edge := join(*edges)):
            points, claimed = join(points, edge), np.append(claimed, claim.log_density(edge))
            joint, error = np.concatenate([(joint, error), _joint(target, edge)], axis=1)
    reliable = np.isfinite(error)
    for one, other, found in (
        ("claim", "model", (joint == -np.inf) & (claimed > floors[1]) & np.isfinite(claimed)),
        ("model", "claim", ~(claimed > -np.inf) & (joint > floors[0]) & np.isfinite(joint)),
    ):
        if (found & reliable).any():
            place = _at(points, (found & reliable).argmax())
            reason = f"the {one} has density at {place}, where the {other} has none"
            return DensityResult("disagree", reason)
    return None


def _judge(
    points: Points,
    in_bulk: np.ndarray,
    joint: np.ndarray,
    claimed: np.ndarray,
    tolerance: np.ndarray,
    log_evidence: float | None,
    strict: bool,
) -> DensityResult:
    reliable = np.isfinite(tolerance)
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
        reason = f"the log densities differ by {deviation:.2g} at {_at(points, worst)}"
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
