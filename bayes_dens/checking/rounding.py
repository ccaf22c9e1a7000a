"""Typed answers: whether a claim is the posterior, but for the rounding of its numbers.

A claim of any form is first written in the closed form's family. Its parameters are then compared
with the true ones, in the parametrisation in which they were typed. A claim that was computed from
float32 data is rounded too, and is recognised by its values.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors
from scipy.optimize import least_squares

from .._numerics.special import quiet
from .._types import Array, Numbers
from ..distributions.base import Distribution
from ..distributions.scalar.univariate import Univariate
from ..ppl.points import Points, join, pick
from .claims import CheckSetup, Density, Factor, read_claim
from .methods.closed_form import ClosedForm, Parts
from .methods.density import widened
from .methods.distance import from_truth
from .methods.exact import exact_posterior
from .verdict import Discrepancy, Finding

#: Rounding that moves a probability by this much hides the posterior. A choice: it is a shift of a
#: quarter of a standard deviation.
MAX_DISTANCE = 0.1
#: The most parameters that are read off a density; each takes evaluations at every step.
_MAX_PARAMETERS = 60
#: The relative error of parameters that are given, and of those that are read off a density.
_GIVEN, _READ = 1e-12, 1e-8
#: The parameters that are ends of the support.
_ENDS = {"lower": 0.0, "m": 0.0, "upper": 1.0}
#: Ends differ only if more mass than this is between them, as in the density identity.
_NO_MASS = 1e-11
#: How far a claim may be from our parametrisation: not at all, as a library's, or as a formula.
_OURS, _LIBRARY, _FORMULA = range(3)


class Unrounded(NamedTuple):
    """A check's ``setup``, with the true value of each number that is right to its digits.

    ``right`` says whether all of the claim's are, and is None if that cannot be told. ``true`` has
    the closed form of each part of the claim, and ``stated`` the claim itself in those families.
    """

    setup: CheckSetup
    right: bool | None
    true: Parts
    stated: Parts | None = None


def without_rounding(setup: CheckSetup, given: object, digits: int) -> Unrounded:
    """Undo the rounding of the evidence and of the claim, which the user wrote as ``given``."""
    evidence, claim, truth = setup.log_evidence, setup.claim, exact_posterior(setup)
    if truth and evidence is not None and _rounds_to(evidence, truth.log_evidence, digits):
        setup = replace(setup, log_evidence=truth.log_evidence)
    if claim is setup.expected or not (claim.factors or claim.log_density):
        return Unrounded(setup, True, {})
    if not isinstance(truth, ClosedForm):
        return Unrounded(setup, None, {})
    true: Parts = {}
    for factor in claim.factors or truth.claim.factors:
        if (part := _counterpart(factor, truth)) is None:
            return Unrounded(setup, None, {})
        true[tuple(factor.marginals)] = part
    parts: list[object] = [None] * len(true)
    if claim.factors:
        parts = list(given.values()) if isinstance(given, Mapping) else [given]
    members, noise = _in_family(setup, truth, true)
    if members is None:
        return Unrounded(setup, None if _size(true) > _MAX_PARAMETERS else False, true)
    corrected, right = {}, True
    for (names, member), written in zip(members.items(), parts, strict=True):
        wrong = _wrong_parameters(member, true[names], digits, _origin(written), noise)
        arrays = true[names].arrays | {key: member.arrays[key] for key in wrong}
        corrected[names] = member.from_arrays(None, true[names].names, **arrays)
        right = right and not wrong
    setup = replace(setup, claim=read_claim(corrected, setup.layouts))
    return Unrounded(setup, right, true, members)


def _counterpart(factor: Factor, truth: ClosedForm) -> Distribution | None:
    """The true distribution of the variables of ``factor``, if it is in one family."""
    names = list(factor.marginals)
    for own in truth.claim.factors:
        if [name for name in own.marginals if name in names] == names:
            part = truth.marginal(own, names)
            vector = len(names) > 1 or factor.source.event_ndim == part.source.event_ndim > 0
            return part.source.plain if vector else own.marginals[names[0]]
    return None


def _origin(part: object) -> int:
    """Of one part of the user's claim; None stands for a function."""
    if isinstance(part, Distribution):
        return _OURS
    doubled = getattr(getattr(part, "dist", None), "name", None) == "chi2"
    return _FORMULA if part is None or doubled else _LIBRARY


def _in_family(setup: CheckSetup, truth: ClosedForm, true: Parts) -> tuple[Parts | None, float]:
    """The claim in the families of ``true`` (None if it is not in them), and its relative error."""
    claim = setup.claim
    if claim.log_density and not claim.factors:
        return _read_off(claim.log_density, true, setup, truth), _READ
    members: Parts = {}
    noise = _GIVEN
    for factor, (names, part) in zip(claim.factors, true.items(), strict=True):
        stated = factor.source if len(names) > 1 else factor.marginals[names[0]]
        same_order = stated.labels is None and stated.names in (None, part.names)
        if type(stated) is type(part) and stated.size == part.size and same_order:
            members[names] = stated
        elif read := _read_off(factor.log_density, {names: _with_ends(part, stated)}, setup, truth):
            members |= read
            noise = _READ
        else:
            return None, noise
    return members, noise


def _with_ends(true: Distribution, stated: Distribution) -> Distribution:
    """``true``, on the support of ``stated`` where that is known and moves some mass."""
    arrays = dict(true.arrays)
    if isinstance(stated, Univariate) and isinstance(true, Univariate):
        for key in arrays.keys() & _ENDS:
            end = stated.raw.ppf(np.asarray(_ENDS[key]))
            beyond = np.fmax(stated.raw.cdf(arrays[key]), true.raw.cdf(end))
            if key == "upper":
                beyond = np.fmax(1 - stated.raw.cdf(arrays[key]), true.raw.sf(end))
            arrays[key] = np.where(np.isnan(end) | (beyond < _NO_MASS), arrays[key], end)
    return true.from_arrays(None, true.names, **arrays)


@quiet  # trial parameters may be invalid
def _read_off(density: Density, start: Parts, setup: CheckSetup, truth: ClosedForm) -> Parts | None:
    """The members of the families of ``start`` that have this log density, by least squares.

    A function's is matched up to a constant. None if there are none, or too many parameters.
    """
    if (count := _size(start)) > _MAX_PARAMETERS:
        return None
    units = {names: _units(part) for names, part in start.items()}

    def moved(steps: Array) -> Parts:
        remaining = iter(steps)
        parts: Parts = {}
        for names, part in start.items():
            arrays = dict(part.arrays)
            for key, unit in units[names].items():
                change = [scale * next(remaining) if scale else 0 for scale in unit.flat]
                arrays[key] = arrays[key] + np.reshape(change, unit.shape)
            parts[names] = part.from_arrays(None, part.names, **arrays)
        return parts

    def log_density(parts: Parts, at: Points) -> Array:
        return np.sum([f.log_density(at) for f in read_claim(parts, setup.layouts).factors], axis=0)

    bulk = truth.draw(setup.rng, 64 + 2 * count)
    points = join(bulk, widened(setup.target, bulk, 96, setup.rng))
    logs = log_density(start, points)
    points = pick(points, np.isfinite(logs) & (logs > np.median(log_density(start, bulk)) - 25))
    claimed = density(points)

    def residuals(steps: Array) -> Array:
        gaps = claimed - log_density(moved(steps), points)
        return gaps if setup.claim.factors else gaps - gaps.mean()

    with contextlib.suppress(ValueError):  # the densities are not finite at the same points
        fit = least_squares(residuals, np.zeros(count), "3-point", gtol=None, max_nfev=40)
        if np.abs(fit.fun).max() < 100 * _READ * (1 + np.ptp(claimed)):
            return moved(np.where(np.abs(fit.x) < _READ, 0, fit.x))
    return None


def _units(part: Distribution) -> dict[str, Array]:
    """The scale of each entry of each parameter that shapes the density; zero if it is fixed."""
    units = {}
    for key, value in part.arrays.items():
        if key == "chol":
            rows = np.linalg.norm(value, axis=-1, keepdims=True)
            units[key] = np.tril(rows * np.ones_like(value))
        elif key == "mu":
            units[key] = np.full(np.shape(value), part.width() or 1.0)
        elif key not in _ENDS:
            units[key] = np.asarray(np.abs(value), dtype=float)
    return units


def _size(parts: Parts) -> int:
    """How many numbers shape their densities."""
    return sum(int(np.count_nonzero(u)) for part in parts.values() for u in _units(part).values())


@quiet  # a parameter may be zero or infinite
def _wrong_parameters(
    stated: Distribution, true: Distribution, digits: int, origin: int, noise: float
) -> list[str]:
    """The parameters that are not right to ``digits``.

    A parameter was typed in a form in which it has no more digits than those. The forms that are
    usual for its ``origin`` are tried first. One that is long in all forms is judged as it is.
    """
    wrong = []
    for key in stated.arrays:
        pairs = list(zip(_forms(stated, key), _forms(true, key), strict=True))
        short = [
            (max(level, origin), typed, value)
            for (level, typed), (_, value) in pairs
            if _within(typed, _rounded(typed, digits), noise * np.abs(typed), noise)
        ]
        nearest = min((level for level, _, _ in short), default=None)
        tried = [(typed, value) for level, typed, value in short if level == nearest]
        if origin == _OURS or nearest != origin:
            tried.append((pairs[0][0][1], pairs[0][1][1]))
        if not any(_rounds_to(typed, value, digits, noise) for typed, value in tried):
            wrong.append(key)
    return wrong


def _forms(part: Distribution, key: str) -> Iterator[tuple[int, Array]]:
    """The ways to write a parameter, ours first, each with the origin in which it is usual."""
    shown = dict(zip(part.arrays, part.shown().values(), strict=True))
    value = np.asarray(shown[key], dtype=float)
    yield _OURS, value
    if key == "chol":
        inverse = np.linalg.inv(value)
        yield from ((_LIBRARY, form) for form in (inverse, np.linalg.cholesky(value)))
        yield _FORMULA, inverse / 2
        yield _FORMULA, inverse / (1 + np.eye(value.shape[-1]))  # of an expanded quadratic form
    elif key == "sigma":
        yield from ((_LIBRARY, value**power) for power in (-1, 2, -2))
        yield from ((_FORMULA, (2 * value**2) ** power) for power in (1, -1))
    elif key in ("alpha", "beta", "a"):
        if key == "beta":
            yield from ((_LIBRARY, value**power) for power in (-1, 2, -2))
        yield from ((_FORMULA, form) for form in (value - 1, value + 1, 2 * value, 0.5 / value))
    elif key == "mu" and "sigma" in shown:
        yield _FORMULA, value / shown["sigma"] ** 2
    elif key == "mu" and "cov" in part.shown():
        yield _FORMULA, np.linalg.solve(shown["chol"], value[..., None])
    elif key in _ENDS and "sigma" in shown:
        yield _LIBRARY, (value - shown["mu"]) / shown["sigma"]


@quiet  # the log of zero
def _last_place(values: Numbers, digits: int) -> Array:
    """The unit of the last of ``digits`` significant digits; zero for zero and infinity."""
    return np.nan_to_num(10.0 ** (np.floor(np.log10(np.abs(values))) + 1 - digits), posinf=0)


@quiet  # a unit may be zero
def _rounded(values: Array, digits: int) -> Array:
    unit = _last_place(values, digits)
    return np.where(unit > 0, np.round(values / unit) * unit, values)


@quiet  # infinite bounds are equal
def _within(first: Numbers, second: Numbers, reach: Array, noise: float) -> bool:
    """Whether all are within ``reach``. A zero among others is computed with their ``noise``."""
    largest = np.max(np.abs(second), where=np.isfinite(second), initial=0)
    close = np.abs(np.subtract(first, second)) <= np.nan_to_num(reach, posinf=0) + noise * largest
    return bool(np.all(close | np.equal(first, second)))


def _rounds_to(typed: Numbers, true: Numbers, digits: int, noise: float = _GIVEN) -> bool:
    """Whether ``typed`` is within half a unit of the last of ``digits`` significant digits."""
    return _within(typed, true, _last_place(true, digits) / 2, noise)


def typed_distance(setup: CheckSetup, stated: Parts, true: Parts, whole: bool) -> Discrepancy:
    """How far the ``stated`` parts are from the ``true`` ones: as a ``whole``, or at worst."""
    layouts = {name: setup.layouts[name] for names in true for name in names}
    own = replace(setup, layouts=layouts, claim=read_claim(stated, layouts))
    whole = whole or not all(isinstance(part, Univariate) for part in true.values())
    return from_truth(own, ClosedForm(read_claim(true, layouts), layouts), whole)


def digits_needed(setup: CheckSetup, true: Parts, digits: int) -> int:
    """The fewest digits, above ``digits``, at which the rounded closed form is near itself."""
    for more in range(digits + 1, 15):
        with contextlib.suppress(np.linalg.LinAlgError):  # a rounded matrix may be indefinite
            typed = {names: _typed(part, more) for names, part in true.items()}
            if typed_distance(setup, typed, true, whole=True).distance < MAX_DISTANCE:
                return more
    return 15


def _typed(part: Distribution, digits: int) -> Distribution:
    shown = zip(part.arrays, part.shown().values(), strict=True)
    arrays = {key: _rounded(np.asarray(value, dtype=float), digits) for key, value in shown}
    if "chol" in arrays:
        arrays["chol"] = np.linalg.cholesky(arrays["chol"])
    return part.from_arrays(None, part.names, **arrays)


def too_few_digits(digits: int, needed: int, distance: float) -> Finding:
    """The finding on a claim that may be right to its digits, and is still far from the truth."""
    reason = f"{digits} digits cannot resolve this posterior, from which the claim is "
    reason += f"{distance:.2g} in total variation; {needed} are needed"
    return Finding("inconclusive", reason)


def perhaps_rounding(found: Discrepancy, digits: int, least: float = 0.0) -> Finding | None:
    """Where the true parameters are not known: a finding, if rounding could explain the distance.

    Rounding changes a location or a scale by at most ``10 ** (1 - digits)`` of itself, and so the
    total variation by about that, times one more than the mean in standard deviations. ``least``
    is a lower limit on the sum of those factors.
    """
    relative = 10.0 ** (1 - digits)
    factor = 0.0
    for curve in found.curves:
        mean, sd = _mean_and_sd(curve.x, curve.truth)
        if abs(_mean_and_sd(curve.x, curve.claim)[0] - mean) > relative * abs(mean) + 3 * sd:
            return None
        factor += 1 + (abs(mean) / sd if sd > 0 else 0)
    factor = max(factor, least, 1)
    if not 0 < found.distance < factor * relative:
        return None
    if found.distance >= MAX_DISTANCE:
        needed = math.ceil(1 + math.log10(factor / MAX_DISTANCE))
        return too_few_digits(digits, needed, found.distance)
    reason = f"the claim is {found.distance:.2g} from the truth in total variation, and there is "
    reason += "no closed form to tell whether that is its rounding"
    return Finding("inconclusive", reason, discrepancy=found)


@quiet  # a density may be zero throughout
def _mean_and_sd(x: Array, log_density: Array) -> tuple[float, float]:
    """Of a curve; NaN if it does not show most of the mass."""
    x, first = np.unique(x, return_index=True)
    widths = np.gradient(x) if len(x) > 1 else 0
    weights = np.nan_to_num(np.exp(log_density[first]), posinf=0) * widths
    if not weights.sum() > 0.5:
        return np.nan, np.nan
    mean = np.average(x, weights=weights)
    return float(mean), math.sqrt(np.average((x - mean) ** 2, weights=weights))


def from_single_precision(setup: CheckSetup) -> bool:
    """Whether some of the model's data, or one of the claim's parameters, has been float32.

    PyMC and our distributions convert to float64, so only the values can tell.
    """
    arrays: list[object] = list(setup.target.data.values())
    model = setup.target.graphs.model
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    for node in ancestors([*model.basic_RVs, *model.potentials, *observed]):
        if not isinstance(node, SharedVariable):
            arrays.append(getattr(node, "data", None))
        elif node.name not in setup.target.data:
            arrays.append(node.get_value(borrow=True))
    for factor in setup.claim.factors:
        arrays += factor.source.shown().values()
    return any(_was_single(np.asarray(values)) for values in arrays if values is not None)


@quiet  # a large value overflows in float32
def _was_single(values: Array) -> bool:
    """Whether all fit float32, and not by being round: sixteenths, or numbers of a few bits."""
    if values.dtype.kind != "f" or not np.array_equal(values, values.astype(np.float32), True):
        return False
    long = np.frexp(values)[0] * 2**12 % 1 > 0
    return bool(np.any(long & (values * 16 % 1 > 0)))
