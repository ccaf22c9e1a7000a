"""The exact test: a claim's marginals, and its evidence, against the true posterior."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..._numerics.special import quiet
from ..._types import Array
from ...display import listing
from ...distributions.scalar.univariate import Univariate
from ...ppl.identity import sensitivity
from ...ppl.points import Points, count_of, join, pick, within_float_range
from ...ppl.target import Target
from ..claims import CheckSetup, Density, Factor, each_scalar, is_discrete, scalar_names
from ..verdict import Finding
from .closed_form import ClosedForm, quick_closed_form
from .density import MAX_SINGLE, TOO_COARSE, density_test, single_tolerance, wrong_evidence
from .quadrature import QuadraturePosterior, by_quadrature

#: A difference counts if it is this many times the truth's own estimated error. That estimate is
#: no bound; with this margin no right claim disagrees in `benchmarks.calibrate_checks`.
MARGIN = 5
#: Draws for a scalar whose marginal density is not at hand; `cdf_test` then resolves 0.003.
_CDF_DRAWS = 1_000_000


#: A model's true posterior, known to within ``error`` in any probability. Both kinds have an
#: ``origin``, a ``log_evidence``, independent draws, and the log marginal density of each scalar of
#: a variable and of a factor's variables together; those two are None if they cannot be had.
type ExactPosterior = ClosedForm | QuadraturePosterior
#: The exact posterior, computed when it is first asked for; None if it cannot be had.
type Truth = Callable[[], ExactPosterior | None]


@dataclass(frozen=True)
class ExactResult(Finding):
    """The outcome of the comparison with the exact posterior.

    Attributes
    ----------
    verdict : str
        ``"not applicable"`` if the posterior, or a part that is claimed, cannot be had exactly.
    distance, tolerance : float
        About the total variation between the claim's worst part and the truth, and the most that
        numerical error explains.
    """

    distance: float = np.nan
    tolerance: float = np.nan


def exact_posterior(setup: CheckSetup, draws: Points | None = None) -> ExactPosterior | None:
    """The posterior in closed form or by quadrature, if either can be had.

    The closed form that is expected is tried first. Quadrature takes in any mode that the claim or
    a sampler's ``draws`` point to.
    """
    target, rng = setup.target, setup.rng
    if expected := setup.expected:
        holds = density_test(CheckSetup(target, setup.layouts, np.random.default_rng(0), expected))
        if holds.verdict == "agree":
            return ClosedForm(expected, setup.layouts, holds.log_evidence, holds.precision)
    found = _from_model(target)
    if not isinstance(found, QuadraturePosterior):
        return found
    count = int(np.clip(1e7 / target.work, 16, 500))
    likely = found.draw(rng, count)
    for factor in setup.claim.factors:
        likely |= factor.draw(rng, count)
    if draws:
        likely = join(likely, pick(draws, rng.integers(count_of(draws), size=count)))
    return found.covering(likely)


@functools.lru_cache(maxsize=2)
def _from_model(target: Target) -> ExactPosterior | None:
    return quick_closed_form(target, target.layouts()) or by_quadrature(target)


def exact_test(
    setup: CheckSetup, truth: ExactPosterior | None, log_evidence: float | None
) -> ExactResult:
    """Compare each factor of the claim, and any ``log_evidence``, with the ``truth``."""
    if truth is None:
        reason = "the posterior has no known closed form, and is out of quadrature's reach"
        if log_evidence is None:
            return ExactResult("not applicable", reason)
        return ExactResult("inconclusive", f"the log evidence cannot be tested: {reason}")
    results = [_factor_test(setup, truth, factor) for factor in setup.claim.factors]
    # The furthest that disagrees; else one that could not be judged; else the furthest.
    results.sort(key=lambda r: (r.verdict == "disagree", r.verdict != "agree", r.distance))
    worst = results[-1] if results else ExactResult("agree", "")
    if worst.verdict == "disagree":
        return worst
    tolerance = MARGIN * truth.error
    if fault := wrong_evidence(log_evidence, truth.log_evidence, tolerance, setup.single):
        return replace(worst, verdict="disagree", reason=fault)
    if worst.verdict != "agree":
        return worst
    tolerance = max((result.tolerance for result in results), default=tolerance)
    tested = "the claim" if results else "the log evidence"
    if results and log_evidence is not None:
        tested += " and the log evidence"
    return replace(worst, reason=f"{truth.origin} confirms {tested} to {tolerance:.0e}")


@quiet  # either density may be zero, or overflow
def _factor_test(setup: CheckSetup, truth: ExactPosterior, factor: Factor) -> ExactResult:
    """By the ratio of the densities at draws from the truth, or else by the CDFs."""
    rng = setup.rng
    names = list(factor.marginals)
    size = sum(math.prod(setup.layouts[name].shape) for name in names)
    count = int(np.clip(1e6 / size, 32, 1000))
    unknown = ExactResult("not applicable", f"{truth.origin} has no density of {listing(names)}")
    if isinstance(factor.source, Univariate):
        [name] = names
        subjects = scalar_names(name, setup.layouts[name])
        if (true := truth.scalar_densities(name)) is None:
            draws = truth.draw(rng, _CDF_DRAWS)[name]
            return cdf_test(setup, name, draws, truth.origin, truth.error)
        density: Density = lambda at: factor.marginals[name].raw.logpdf(at[name])  # noqa: E731
    else:
        subjects = [f"the joint distribution of {', '.join(names)}"]
        if (true := truth.joint_density(factor)) is None:
            return unknown
        density = factor.log_density
        count = count if isinstance(truth, ClosedForm) else 16  # each takes an integration
    points = truth.draw(rng, count)
    right = true(points).reshape(count, -1)
    stated = density(points)
    rounding = 2 * sensitivity(density, points, stated, rng).reshape(count, -1)
    if setup.single:
        allowed = single_tolerance(density, points, stated, rng).reshape(count, -1)
        if np.median(allowed) > MAX_SINGLE:
            return ExactResult("inconclusive", TOO_COARSE)
        rounding += allowed
    usable = np.isfinite(right) & within_float_range(points)[:, None]
    if usable.sum(axis=0).min() < 3:
        return unknown
    logs = np.nan_to_num(stated.reshape(count, -1), nan=-np.inf) - right
    logs = np.where(usable, logs - np.clip(logs, -rounding, rounding), 0)
    # Total variation is the mean shortfall of the claim's density, and at least its mean excess.
    excess = np.minimum(np.expm1(logs), 1)
    distances = np.maximum(*(np.maximum(e, 0).mean(axis=0) for e in (excess, -excess)))
    tolerance = MARGIN * truth.error
    # A closed form is right at every point. Quadrature is right at most, but not beside a kink.
    level = 1 if isinstance(truth, ClosedForm) else 0.5
    errors = np.quantile(np.minimum(np.abs(logs), 1), level, axis=0)
    wrong = (errors > tolerance) | (distances > tolerance + 4 / count)
    cell = int(np.argmax(distances + wrong))
    distance = float(distances[cell])
    reason = f"{subjects[cell]} is {distance:.2g} in total variation from {truth.origin}"
    return ExactResult("disagree" if wrong[cell] else "agree", reason, distance, tolerance)


def cdf_test(setup: CheckSetup, name: str, draws: Array, origin: str, error: float) -> ExactResult:
    """The Kolmogorov distance from a variable's true draws, which total variation is at least.

    Independent draws exceed the tolerance in one of a million cases for each scalar, by the
    inequality of Dvoretzky, Kiefer and Wolfowitz (1956) with the constant of Massart (1990).
    """
    count, marginal = len(draws), setup.claim.marginals[name]
    columns = np.sort(each_scalar(marginal, "unwrap", draws), axis=0)
    places = columns[np.linspace(0, count - 1, 2000).astype(int)]
    if is_discrete(marginal):  # also just below each value
        places = np.concatenate([places, np.ceil(places) - 1])
    gaps = np.abs(each_scalar(marginal, "cdf", places) - empirical_cdf(columns, places)).max(axis=0)
    if np.isnan(gaps).any():
        return ExactResult("not applicable", "the claim has no CDF to compare the draws with")
    distance = float(gaps.max())
    tolerance = math.sqrt(math.log(2e6) / (2 * count)) + MARGIN * error
    source = f"{count:,} draws from {origin}"
    if distance > tolerance:
        worst = scalar_names(name, setup.layouts[name])[gaps.argmax()]
        reason = f"the CDF of {worst} is off by {distance:.2g}, by {source}"
        return ExactResult("disagree", reason, distance, tolerance)
    return ExactResult("agree", f"{source} confirm the CDF to {tolerance:.1g}", distance, tolerance)


def empirical_cdf(ordered: Array, x: Array) -> Array:
    """The share of draws that are at most ``x``; the draws are sorted along the first axis."""
    pairs = zip(ordered.reshape(len(ordered), -1).T, x.reshape(len(x), -1).T, strict=True)
    counts = [column.searchsorted(at, "right") for column, at in pairs]
    return np.transpose(counts).reshape(x.shape) / len(ordered)
