"""The density identity as a test: where to probe it, whether the supports match, and the verdict.

`ppl.identity` states the identity and its tolerance.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.special import EPS, quiet
from ..._types import Array
from ...display import array, number
from ...ppl.evaluation import Bounded
from ...ppl.identity import FLOOR, allowance, compare_densities, rounding_tolerance, sensitivity
from ...ppl.points import Points, count_of, join, pick, within_float_range
from ...ppl.target import Target
from ..claims import CheckSetup, Claim, Density, each_scalar
from ..verdict import Finding

#: How far the probes are spread, in units of the posterior's own spread. A choice: the nearer ones
#: find a neighbouring mode, and the further ones a wrong tail.
_WIDTHS = np.array([2.0, 4.0, 10.0, 30.0, 100.0, 1000.0])
#: Supports may differ where the log density is this far below that of the bulk, a ratio of 1e-11.
#: A choice: it refuses a normal cut at 5 sds, and accepts one whose far tail only underflows.
_NEGLIGIBLE = 25.0
#: The precision of a claim that NumPy has computed from float32 data.
_SINGLE_EPS = 2.0**-23
#: The relative error that is allowed in a log density. A choice: a hundred roundings, so that a
#: formula may lose two digits to cancellation.
SINGLE_ERROR = 100 * _SINGLE_EPS
#: Single precision confirms nothing if it may move a log density by this much. A choice: it would
#: hide a shift of about a twentieth of a standard deviation.
MAX_SINGLE = 0.1
TOO_COARSE = "float32 is too coarse for this posterior; compute the claim in float64"


@dataclass(frozen=True)
class DensityResult(Finding):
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
        That constant, if the claim is normalised.
    precision : float
        The tolerance at a typical point of the posterior.
    """

    deviation: float = np.nan
    tolerance: float = np.nan
    log_evidence: float = np.nan
    precision: float = np.nan


def density_test(
    setup: CheckSetup,
    draws: Points | None = None,
    extra: Points | None = None,
    strict: bool = False,
) -> DensityResult:
    """Probe the identity at the claim's draws, the sampler's ``draws``, far out, and at ``extra``.

    ``strict`` also holds the claim to the model where neither has any mass to speak of.
    """
    target, claim, rng = setup.target, setup.claim, setup.rng
    if fault := mass_outside(target, claim):
        return DensityResult("disagree", fault)
    if claim.log_density is None:
        return DensityResult("not applicable", "the claim does not cover every variable")
    count = 32 if target.work < 200_000 else 8
    groups = [claim.draw(rng, count)] if claim.draw else []
    groups += [pick(draws, rng.integers(count_of(draws), size=count))] if draws else []
    bulk = join(*groups)
    points = join(bulk, widened(target, bulk, 3 * count // 2, rng), *([extra] if extra else []))
    if claim.draw and setup.log_evidence is None:  # a right evidence shows that no mass is outside
        points = join(points, _rays(target, claim.log_density, bulk))
    usable = within_float_range(points)
    points = pick(points, usable)
    in_bulk = np.flatnonzero(usable) < count_of(bulk)
    model = model_density(target, points)
    result = judge_identity(setup, points, in_bulk, model, strict)
    several = sum(math.prod(factor.batch) for factor in claim.factors) > 1
    doubtful = result.verdict != "agree" and several and not strict and in_bulk.sum() >= 3
    if doubtful and not _factorises(setup, pick(points, np.isfinite(model.value))):
        return DensityResult("not applicable", "the claim gives marginals of dependent variables")
    return result if claim.draw else replace(result, log_evidence=np.nan)


@quiet  # infinite densities are masked
def judge_identity(
    setup: CheckSetup, points: Points, in_bulk: Array, model: Bounded, strict: bool = False
) -> DensityResult:
    """Whether the ``model``'s log density less the claim's is the same at all points.

    If the claim is a conditional, the points differ only in its variables.
    """
    claim, rng, single = setup.claim, setup.rng, setup.single
    log_evidence = setup.log_evidence if claim.draw else None
    if claim.draw is None:  # a function is judged on the model's support, and up to a constant
        inside = model.value > -np.inf
        points, in_bulk = pick(points, inside), in_bulk[inside]
        model = Bounded(model.value[inside], model.error[inside])
    if in_bulk.sum() < 3:
        return DensityResult("inconclusive", "the posterior lies beyond the range of floats")
    density = claim.log_density
    assert density is not None
    claimed = density(points)
    if fault := _support_mismatch(setup, points, in_bulk, model, claimed, strict):
        return DensityResult("disagree", fault)
    own = {name: points[name] for name in setup.layouts}
    tolerance = rounding_tolerance(density, own, claimed, model.error, rng)
    if single:
        tolerance += single_tolerance(density, own, claimed, rng)
    if setup.conditional and any(setup.target.variables[name].discrete for name in own):
        tolerance += 16 * EPS * np.exp(np.max(claimed) - claimed)  # 1 - p loses a small p's digits
    # A density of 1e-304 or less has lost digits if it was computed before its log was taken.
    tolerance = np.where(np.abs(claimed + 723) > 23, tolerance, np.inf)
    gaps = compare_densities(model.value, claimed, tolerance, in_bulk, strict=strict)
    if (gaps.usable & in_bulk).sum() < 3:
        return DensityResult("inconclusive", "the model's density cannot be evaluated in floats")

    in_view = gaps.excess * in_bulk  # users will recognise a point of the bulk
    worst = int((in_view if in_view.max() > 1 else gaps.excess).argmax())
    deviation, limit = float(gaps.gap[worst]), float(gaps.allowed[worst])
    constant = gaps.log_constant
    typical = float(np.median(gaps.allowed[gaps.usable & in_bulk]))
    figures = (deviation, limit, constant, typical)
    if deviation > limit and gaps.usable[worst]:
        reason = f"the log densities differ by {deviation:.2g} at {describe(points, worst)}"
        return DensityResult("disagree", f"{reason}; rounding allows {limit:.1g}", *figures)
    if fault := wrong_evidence(log_evidence, constant, gaps.allowed[gaps.reference], single):
        return DensityResult("disagree", f"the shape is right, but {fault}", *figures)
    if single and typical > MAX_SINGLE:
        return DensityResult("inconclusive", TOO_COARSE, *figures)
    if typical > 1:
        reason = f"rounding in the model's log density reaches {typical:.1g}, which hides any error"
        return DensityResult("inconclusive", reason, *figures)
    reason = f"the difference is constant to {typical:.0e} ({gaps.usable.sum()} points)"
    if log_evidence is not None:
        reason += ", and equals the log evidence"
    if single:
        reason += ", allowing for float32"
    return DensityResult("agree", reason, *figures)


def single_tolerance(
    density: Density, points: Points, claimed: Array, rng: np.random.Generator
) -> Array:
    """How far the ``claimed`` log density moves with four float32 roundings of its parameters."""
    finite = claimed[np.isfinite(claimed)]
    drop = np.max(finite, initial=-np.inf) - claimed
    moved = sensitivity(density, points, claimed, rng) * (4 * _SINGLE_EPS) / (16 * EPS)
    return moved + SINGLE_ERROR * (1 + np.nan_to_num(drop, posinf=0, neginf=0))


def wrong_evidence(
    claimed: float | None, true: float, tolerance: float, single: bool
) -> str | None:
    """What the log evidence should be, if one is claimed and it is off."""
    relative = SINGLE_ERROR if single else FLOOR
    if claimed is None or (gap := abs(claimed - true)) <= tolerance + relative * abs(true):
        return None
    return f"the log evidence is {number(true, gap)}, not {number(claimed, gap)}"


def _factorises(setup: CheckSetup, points: Points) -> bool:
    """Whether the model's density factorises: swapping factors between two points keeps the sum."""
    target, half = setup.target, count_of(points) // 2
    if half < 2:
        return False
    a, b = (pick(points, rows) for rows in setup.rng.permutation(2 * half).reshape(2, half))
    c, d = {}, {}
    for factor in setup.claim.factors:
        heads = setup.rng.random((half, *factor.batch)) < 0.5
        for name in factor.marginals:
            variable = target.variables[name]
            if not variable.elementwise and factor.batch == variable.shape:
                return False
            swap = heads.reshape(heads.shape + (1,) * (a[name].ndim - heads.ndim))
            c[name], d[name] = np.where(swap, [a[name], b[name]], [b[name], a[name]])
    return not interacts(target.bounded_log_density(join(a, b, c, d)))


@quiet  # densities may be infinite
def interacts(corners: Bounded) -> bool:
    """Whether swapping some values between two points changes the sum of their log densities.

    The first two quarters of ``corners`` are the log densities before, and the others after.
    """
    value, error = (v.reshape(4, -1) for v in corners)
    gap = np.abs((value[0] + value[1]) - (value[2] + value[3]))
    return bool(np.any(gap > FLOOR + allowance(error.sum(axis=0))))


@quiet  # far points overflow, and are dropped later
def widened(target: Target, bulk: Points, count: int, rng: np.random.Generator) -> Points:
    """Points far beyond ``bulk``, spread in the sampler's space so as to keep to the support."""
    rows = finite_rows(target.unconstrain(bulk))
    if len(rows) < 2:
        return pick(bulk, slice(0))
    first, second = rows[rng.integers(len(rows), size=(2, count))]
    steps = (first - second) * np.resize(_WIDTHS, count)[:, None]
    for name, columns in target.columns.items():
        if target.variables[name].discrete:
            whole = np.clip(steps[:, columns], -1e6, 1e6)
            steps[:, columns] = whole + rng.integers(-1, 2, whole.shape)
    return target.constrain(np.median(rows, axis=0) + steps)


def holding(setting: Points, own: Points) -> Points:
    """The values ``own`` of some variables, with the others held at the one point ``setting``."""
    return pick(setting, np.zeros(count_of(own), dtype=int)) | own


def finite_rows(rows: Array) -> Array:
    """The rows of the sampler's space that stand for points within the model's support."""
    return rows[np.isfinite(rows).all(axis=1)]


def model_density(target: Target, points: Points, bound: bool = True) -> Bounded:
    """The model's log density, with the constraints that only its transforms state."""
    value, error = target.bounded_log_density(points, bound)
    allowed = target.allows(points)
    return Bounded(np.where(allowed, value, -np.inf), np.where(allowed, error, 0))


def describe(points: Points, index: int) -> str:
    """One of the points, for a message."""
    return ", ".join(f"{name}={array(values[index])}" for name, values in points.items())


def mass_outside(target: Target, claim: Claim) -> str | None:
    """Where a claimed marginal has mass beyond the bounds of its variable, if it has."""
    for name in (name for name in claim.marginals if name in target.bounds):
        ends = target.bounds[name]
        ends = ends + 16 * EPS * np.abs(ends) * np.reshape([-1, 1], (2,) + (1,) * (ends.ndim - 1))
        below, within = each_scalar(claim.marginals[name], "cdf", ends)
        masses = np.where(np.isfinite(ends), np.nan_to_num([below, 1 - within]), 0)
        if masses.max() > np.exp(-_NEGLIGIBLE):
            worst = np.unravel_index(masses.argmax(), masses.shape)
            side = f"{('below', 'above')[worst[0]]} {number(ends[worst])}"
            mass = f"{masses.max():.2g} of its mass for {name}"
            return f"the claim has {mass} {side}, where the model has none"
    return None


@quiet  # far points overflow, and are dropped later
def _rays(target: Target, claim: Density, bulk: Points) -> Points:
    """Points of the claim's far beyond ``bulk``, which may cross constraints between scalars.

    `mass_outside` covers fixed bounds, and points spread in the sampler's space cross all others.
    """
    transformed = {k for k, v in target.variables.items() if v.transform not in (None, "circular")}
    if transformed <= set(target.bounds):
        return pick(bulk, slice(0))
    far = {}
    for name, values in bulk.items():
        lengths = np.resize([1, 2, 4], len(values)).reshape(-1, *(1,) * (values.ndim - 1))
        far[name] = values + lengths * (values - np.roll(values, 1, axis=0))
    return pick(far, claim(far) > -np.inf)


def _support_mismatch(
    setup: CheckSetup, points: Points, in_bulk: Array, model: Bounded, claimed: Array, strict: bool
) -> str | None:
    """Where one side has density worth speaking of and the other none, at or between ``points``.

    ``model`` and ``claimed`` are the log densities there. If ``strict``, any density of the claim's
    is worth speaking of.
    """
    target, claim = setup.target, setup.claim.log_density
    assert claim is not None

    def floor(density: Array) -> float:
        typical = density[in_bulk & np.isfinite(density)]
        return float(np.median(typical)) - _NEGLIGIBLE if len(typical) else -np.inf

    joint, error = model
    model_floor = floor(joint)
    claim_floor = -np.inf if strict else floor(claimed)
    shared = np.flatnonzero(in_bulk & np.isfinite(joint) & np.isfinite(claimed))
    centre = None
    if len(shared) and not any(variable.discrete for variable in target.variables.values()):
        centre = pick(points, [shared[np.argsort(claimed[shared])[len(shared) // 2]]])
        of_claim = _past_edges(claim, centre, pick(points, ~(claimed > -np.inf)))
        ruled_out = pick(points, (joint == -np.inf) & np.isfinite(error))
        of_model = _past_edges(lambda at: model_density(target, at, False).value, centre, ruled_out)
        if count_of(edge := join(of_claim, of_model)):
            points = join(points, edge)
            claimed = np.append(claimed, claim(edge))
            joint, error = np.hstack([model, model_density(target, edge)])
    only_claim = (joint == -np.inf) & (claimed > claim_floor) & np.isfinite(claimed)
    only_model = ~(claimed > -np.inf) & (joint > model_floor) & np.isfinite(joint)
    candidates = (only_claim | only_model) & np.isfinite(error)
    if not candidates.any():
        return None
    points = pick(points, candidates)
    if centre:  # the two sides may round a shared edge differently, or leave it open
        inner = _nudged(points, centre)
        shared_edge = np.isfinite(claim(inner) + model_density(target, inner).value)
        if shared_edge.all():
            return None
    first = int(shared_edge.argmin()) if centre else 0
    one, other = ("model", "claim") if only_model[candidates][first] else ("claim", "model")
    return f"the {one} has density at {describe(points, first)}, where the {other} has none"


def _nudged(points: Points, centre: Points) -> Points:
    """The points, moved towards ``centre`` by a little more than rounding."""
    moves = {name: centre[name] - v for name, v in points.items()}
    rounding = {name: 16 * EPS * np.abs(v) * np.sign(moves[name]) for name, v in points.items()}
    return {name: v + 1e-9 * moves[name] + rounding[name] for name, v in points.items()}


def _past_edges(density: Density, inside: Points, outside: Points) -> Points:
    """On the way from the one point ``inside`` to a few ``outside``, where ``density`` ends.

    The edge is found by bisection. The points lie just beyond, by a millionth of their distance.
    Edges that are only the underflow of a density are left out.
    """
    outside = pick(outside, slice(16))
    if not count_of(outside):
        return outside

    def at(share: Array) -> Points:
        return {name: v + (share * (outside[name] - v).T).T for name, v in inside.items()}

    far = np.ones(count_of(outside))
    # Most points lie on the edge itself, as 1 does for a probability. One batch shows that.
    steps = 2.0 ** (-40 / 2 ** np.arange(27))
    on_edge = np.all(density(join(*(at(step * far) for step in steps[1:]))) > -np.inf)
    near = far * steps[-1 if on_edge else 0]
    for _ in range(0 if on_edge else len(steps) - 1):
        middle = np.sqrt(near * far)
        there = density(at(middle)) > -np.inf
        near = np.where(there, middle, near)
        far = np.where(there, far, middle)
    return pick(at(far * (1 + 1e-6)), density(at(near)) > density(inside) - 100)
