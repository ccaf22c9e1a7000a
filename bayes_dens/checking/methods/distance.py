"""How far a claim is from the truth: their total variation, and their densities to plot."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

import numpy as np
from scipy.optimize import brentq

from ..._numerics.cubature import Accuracy
from ..._numerics.posterior import MAX_ERROR, IntegrationError
from ..._numerics.special import quiet
from ..._types import Array
from ...distributions.base import Distribution
from ...ppl.points import Points, count_of, join, pick, within_float_range
from ...ppl.quadrature import can_integrate, grid_posterior, unconstrained
from ...results.export import Layout
from ..claims import CheckSetup, Density, Stack, each_scalar, is_discrete, scalar_names
from ..verdict import Curve, Discrepancy
from .closed_form import ClosedForm
from .comparison import blocks
from .density import holding, model_density
from .exact import ExactPosterior, empirical_cdf

#: The most scalars whose curves are kept, which is the most panels of a plot.
MAX_CURVES = 6


def from_truth(setup: CheckSetup, truth: ExactPosterior | Points, whole: bool) -> Discrepancy:
    """How far the claim is from the ``truth`` or its draws: as a ``whole``, or its worst scalar."""
    claim, target, rng = setup.claim, setup.target, setup.rng
    closed = truth.claim.log_density if isinstance(truth, ClosedForm) else None
    work = 4 * Stack(setup.layouts).size if closed else target.work
    count = int(np.clip(2e6 / work, 100, 10_000))
    draws = truth if isinstance(truth, dict) else truth.draw(rng, count)
    if not claim.factors and (own := _draws_of_function(setup, draws, count)):
        found = _against_function(setup, draws, own)
    else:
        found = of_marginals(setup, truth)
        own = claim.draw(rng, count) if whole and claim.draw and claim.factors else None
    if not (whole and own and claim.log_density):
        return found
    true = closed or (lambda at: model_density(target, at).value)
    return found._replace(distance=_joint_distance(true, claim.log_density, [draws, own]))


def worst_of(parts: Iterable[Discrepancy]) -> Discrepancy:
    """The largest distance, and the curves in the order of their distances."""
    ordered = sorted(parts, key=lambda each: -np.nan_to_num(each.distance, nan=-1))
    curves = [curve for each in ordered for curve in each.curves]
    return Discrepancy(ordered[0].distance if ordered else np.nan, tuple(curves[:MAX_CURVES]))


def _total_variation(log_ratios: Array) -> Array:
    """From ``log(p / q)`` at as many draws from ``p`` as from ``q``, along the first axis.

    It is the mean of ``|p - q| / (p + q)``.
    """
    usable = ~np.isnan(log_ratios)
    return np.abs(np.tanh(log_ratios / 2)).sum(axis=0, where=usable) / usable.sum(axis=0)


@quiet  # both densities may be zero
def _joint_distance(true: Density, claimed: Density, sides: list[Points]) -> float:
    """The total variation, from draws of both ``sides``, truth and claim.

    Neither density need be normalised: the constant between them is found by bridge sampling (Meng
    and Wong 1996).
    """
    count = min(map(count_of, sides))
    points = join(*(pick(side, slice(count)) for side in sides))
    points = pick(points, within_float_range(points))
    ratios = _or_impossible(true(points)) - _or_impossible(claimed(points))
    ratios = np.clip(ratios[~np.isnan(ratios)], -1e100, 1e100)
    finite = ratios[np.abs(ratios) < 1e100]
    if not len(finite):
        return 1.0 if len(ratios) else np.nan

    def imbalance(constant: float) -> float:
        return float(np.tanh((ratios - constant) / 2).mean())

    low, high = finite.min() - 50, finite.max() + 50
    if imbalance(low) * imbalance(high) >= 0:
        return 1.0
    return float(_total_variation(ratios - brentq(imbalance, low, high, maxiter=1000)))


def _or_impossible(log_density: Array) -> Array:
    return np.where(np.isnan(log_density), -np.inf, log_density)


def _draws_of_function(setup: CheckSetup, near: Points, count: int) -> Points | None:
    """Draws from a claimed log-density function of up to three continuous scalars."""
    target = setup.target
    if setup.claim.log_density is None or not can_integrate(target):
        return None
    density = unconstrained(target, setup.claim.log_density)
    try:
        found = grid_posterior(target, density, Accuracy(MAX_ERROR, 1e-5, 100_000), setup.rng)
        found = found.covering(target.unconstrain(pick(near, slice(50))))
    except IntegrationError:
        return None
    return target.constrain(found.sample(setup.rng, count))


def _against_function(setup: CheckSetup, true: Points, own: Points) -> Discrepancy:
    """From draws of the truth and of a log-density function; of one scalar, from the densities."""
    found = between_draws(own, true, setup.layouts)
    [name, *others] = setup.layouts
    if others or setup.layouts[name].shape:
        return found
    return _on_grid(setup, {name: grid_over(true[name], own[name], whole=False)})


@quiet  # a density may be zero throughout
def _on_grid(setup: CheckSetup, points: Points) -> Discrepancy:
    """Of one scalar, from both log densities up to constants, at points that span both masses."""
    [name] = setup.layouts
    assert setup.claim.log_density is not None
    x, whole = points[name], setup.target.variables[name].discrete
    integral = np.sum if whole else partial(np.trapezoid, x=x)

    def normalised(logs: Array) -> Array:
        logs = _or_impossible(logs) - np.nanmax(logs)
        return logs - np.log(integral(np.exp(logs)))

    claimed = normalised(setup.claim.log_density(points))
    true = normalised(model_density(setup.target, points).value)
    distance = integral(np.abs(np.exp(claimed) - np.exp(true))) / 2
    return Discrepancy(float(distance), (Curve(name, x, claimed, true, whole),))


@quiet  # a weight may be zero or infinite
def of_conditional(setup: CheckSetup, setting: Points) -> Discrepancy:
    """Of a claimed conditional whose truth has no closed form, given the one point ``setting``.

    A scalar gets a grid, which spreads to where the truth is. Anything else gets importance
    sampling from the claim, if that is near enough to the truth.
    """
    target, claim = setup.target, setup.claim
    assert claim.draw is not None and claim.log_density is not None
    [name, *others] = setup.layouts
    if others or setup.layouts[name].shape:
        count = int(np.clip(1e6 / target.work, 100, 4000))
        points = holding(setting, claim.draw(setup.rng, count))
        logs = model_density(target, points).value - claim.log_density(points)
        weights = np.exp(logs - logs.max())
        weights /= weights.mean()
        # A choice: beyond this variance, fewer than a twentieth of the draws count.
        return Discrepancy(np.abs(weights - 1).mean() / 2 if weights.var() < 20 else np.nan)
    whole = target.variables[name].discrete
    draws = claim.draw(setup.rng, 2000)[name]
    centre = np.median(draws)
    for width in (2.0, 8.0, 32.0, 128.0):
        x = grid_over(draws, centre + width * (draws - centre), whole)
        x = np.arange(x[0], x[-1] + 1)[:10_000].astype(int) if whole else np.unique(x)
        found = _on_grid(setup, holding(setting, {name: x}))
        true = found.curves[0].truth
        if max(true[0], true[-1]) < true.max() - 7:
            return found
    return Discrepancy()


def of_marginals(setup: CheckSetup, truth: ExactPosterior | Points) -> Discrepancy:
    """The claimed scalars against the true marginal densities, or else histograms of true draws."""
    count = int(np.clip(40_000 / Stack(setup.layouts).size, 50, 10_000))
    draws = truth if isinstance(truth, dict) else truth.draw(setup.rng, count)
    found = []
    for name, marginal in setup.claim.marginals.items():
        values = each_scalar(marginal, "unwrap", draws[name])
        labels = _distinct_names(name, setup.layouts[name], marginal)
        if not isinstance(truth, dict) and (true := truth.scalar_densities(name)):
            found.append(_by_densities(setup, name, labels, true, values))
        else:
            cdf = partial(each_scalar, marginal, "cdf")
            found.append(_binned(labels, cdf, values, is_discrete(marginal), len(values)))
    return worst_of(found)


@quiet  # each density is evaluated where the other has mass
def _by_densities(
    setup: CheckSetup, name: str, labels: list[str], true: Density, draws: Array
) -> Discrepancy:
    """The scalars of one variable, from its ``true`` log marginal densities and ``draws``."""
    marginal = setup.claim.marginals[name]
    own = marginal.raw.sample(setup.rng, draws.shape[: draws.ndim - marginal.event_ndim])
    both = np.concatenate([draws, own])
    claimed = _or_impossible(each_scalar(marginal, "logpdf", both))
    distances = _total_variation(_or_impossible(true({name: both})) - claimed)
    whole = is_discrete(marginal)
    x = grid_over(draws, own, whole)
    logs = each_scalar(marginal, "logpdf", x), _or_impossible(true({name: x}))
    x, claimed, right = np.reshape([x, *logs], (3, len(x), -1)).mT
    found = []
    for i in _largest(labels, distances):
        curve = Curve(labels[i], x[i], claimed[i], right[i], whole)
        found.append(Discrepancy(float(distances.flat[i]), (curve,)))
    return worst_of(found)


def confirmed(marginals: dict[str, Distribution], layouts: dict[str, Layout]) -> Discrepancy:
    """Curves of the first few scalars of a claim that is known to be the truth."""
    rng = np.random.default_rng(0)
    curves = []
    for rows, _, scalar, batch in islice(blocks(layouts, marginals, None), MAX_CURVES):
        assert scalar is not None
        draws = scalar.raw.sample(rng, (int(np.clip(1e5 / len(rows), 50, 2000)), *batch))
        x = grid_over(draws, draws, scalar.is_discrete)
        x, logs = np.reshape([x, scalar.raw.logpdf(x)], (2, len(x), -1)).mT
        for i, row in enumerate(rows[:MAX_CURVES]):
            curves.append(Curve(row, x[i], logs[i], logs[i], scalar.is_discrete))
    return Discrepancy(0.0, tuple(curves[:MAX_CURVES]))


def _distinct_names(name: str, layout: Layout, marginal: Distribution) -> list[str]:
    """Of each scalar; none above the diagonal of a symmetric matrix."""
    names = np.reshape(scalar_names(name, layout), layout.shape)
    return (np.tril(names) if marginal.event_ndim == 2 else names).ravel().tolist()


def _largest(labels: list[str], distances: Array) -> list[int]:
    return [i for i in np.argsort(-np.ravel(distances), kind="stable") if labels[i]][:MAX_CURVES]


@quiet  # draws of a vague distribution may be infinite
def grid_over(first: Array, second: Array, whole: bool) -> Array:
    """Values that resolve both samples, and span them short of heavy tails."""
    grids = []
    for sample in (first, second):
        least, low, high, most = np.nanquantile(sample, [0.001, 0.1, 0.9, 0.999], axis=0)
        reach = 1.5 * (high - low) + whole
        start, stop = np.maximum(least, low - reach), np.minimum(most, high + reach)
        grids.append(np.linspace(start, stop, 100))
    between = np.linspace(np.min(grids, axis=(0, 1)), np.max(grids, axis=(0, 1)), 100)
    x = np.sort(np.concatenate([*grids, between]), axis=0)
    return np.round(x) if whole else x


def between_draws(draws: Points, reference: Points, layouts: dict[str, Layout]) -> Discrepancy:
    """Histograms of each scalar's draws against those of the reference."""
    size = min(count_of(draws), count_of(reference))
    found = []
    for name, layout in layouts.items():
        cdf = partial(empirical_cdf, np.sort(draws[name], axis=0))
        whole = reference[name].dtype.kind != "f"
        found.append(_binned(scalar_names(name, layout), cdf, reference[name], whole, size))
    return worst_of(found)


@quiet  # a bin may be empty
def _binned(
    labels: list[str], cdf: Callable[[Array], Array], draws: Array, whole: bool, size: int
) -> Discrepancy:
    """A claimed ``cdf`` against ``draws`` of the truth, in bins that hold equal shares of those.

    There are about as many bins as the cube root of the smaller sample's ``size``, the rate that
    balances a histogram's bias and variance (Scott 1979).
    """
    ordered = np.sort(draws.astype(float), axis=0)
    edges = np.quantile(ordered, np.linspace(0.002, 0.998, max(int(size ** (1 / 3)), 10)), axis=0)
    if whole:
        edges = np.floor(np.concatenate([edges[:1] - 1, edges]))
    masses = cdf(edges), empirical_cdf(ordered, edges)
    edges, claimed, true = (array.reshape(len(edges), -1).T for array in (edges, *masses))
    distances = np.abs(np.diff(claimed - true, prepend=0, append=0)).sum(axis=1) / 2
    found = []
    for i in _largest(labels, distances):
        ends, kept = np.unique(edges[i] + (0.5 if whole else 0), return_index=True)
        logs = [np.log(np.diff(mass[i, kept]) / np.diff(ends)) for mass in (claimed, true)]
        curve = Curve(labels[i], (ends[1:] + ends[:-1]) / 2, logs[0], logs[1])
        found.append(Discrepancy(float(distances[i]), (curve,) if len(ends) > 1 else ()))
    return worst_of(found)
