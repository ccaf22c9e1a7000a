"""A/B/n comparisons along one dimension of a labelled batch."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.arguments import CI_PROB, choice, one_label, probability
from .._data.arrays import floats
from .._data.labels import Labels
from .._numerics.special import quiet
from .._types import Array, Data
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.derived.mixture import Mixture
from ..distributions.derived.tabulated import as_table
from ..distributions.derived.transformed import Exponentiated
from ..distributions.scalar.univariate import Univariate
from .order import Lifts, exceedance, prob_best_and_loss
from .pairs import ordered
from .tables import Comparison

MAX_ARMS = 10_000
#: A relative lift needs both arms to be positive, but for at most this much of their mass. The
#: mass of its interval is then off by at most twice the square of this; see `Lifts`.
_NEGATIVE = 1e-3


class _Given(NamedTuple):
    """Arms as a mixture over nodes, given each of which they are independent.

    Its axes are the segments, the arms and the nodes. Independent arms have one node.
    """

    marginals: Univariate
    arms: Univariate
    weights: Array


def compare(
    distribution: Distribution,
    over: Hashable,
    *,
    n: Array | int = 0,
    sizes: Mapping[str, Array] | None = None,
    present: Array | bool = True,
    proper: Array | bool = True,
    quantity: str = "value",
    dependent: bool = False,
    baseline: Hashable | None = None,
    ci_prob: float = CI_PROB,
    best: str = "max",
    relative: bool = False,
    rope: Data = None,
) -> Comparison:
    """`Fit.compare` for a labelled batch of continuous distributions.

    ``n``, ``present`` and ``proper`` give each cell's rows, whether it takes part, and whether it
    has a posterior. An absent arm has a ``p_best`` of 0 and NaN for the rest; a present one without
    a posterior has NaN throughout. A segment with fewer than two arms has no chances or losses.
    ``quantity`` names what is compared, and ``sizes`` holds further measures of each cell's size,
    such as ``"trials"``. ``dependent`` arms are a `Mixture` whose nodes a segment shares, and given
    each of which they are independent.

    >>> import pandas as pd
    >>> from bayes_dens import Beta
    >>> sales = pd.Series({"A": 40, "B": 55, "C": 48}).rename_axis("variant")
    >>> compare(Beta(1 + sales, 1001 - sales), "variant").p_best.to_numpy().round(3)
    array([0.033, 0.737, 0.229])
    """
    distribution = ordered(distribution, "posterior")
    sign = 1 if choice(best, "best", ("max", "min")) == "max" else -1
    tail = (1 - probability(ci_prob, "ci_prob")) / 2
    region = None if rope is None else _region(rope)
    labels, axis = dimension(distribution.labels, over)
    index = labels.indexes[axis]
    shape = (*labels.shape[:axis], *labels.shape[axis + 1 :], len(index))

    def by_segment(values: Array) -> Array:
        """With a row for each segment, and a column for each arm."""
        moved = np.moveaxis(values, axis, len(shape) - 1)
        return moved.reshape(-1, len(index), *values.shape[len(shape) :])

    arms = distribution.map_batch(by_segment)
    took_part = by_segment(np.broadcast_to(present, labels.shape))
    if took_part.sum(axis=1).max() == 1 and took_part.any(axis=0).sum() > 1:
        raise ValueError(
            f"The arms of {over!r} share no group, so no group has two arms to compare. If the "
            f"groups are clusters within arms, fit bd.Hierarchical with within={over!r}, and use "
            f"fit.population.compare(over={over!r})."
        )
    known = took_part & by_segment(np.broadcast_to(proper, labels.shape))
    base = known.any(axis=0).argmax() if baseline is None else _position(index, baseline, over)
    given = _given(arms, known, dependent)
    p_best, loss = _prob_best_and_loss(given, known, sign)
    columns = {"p_best": np.where(took_part & ~known, np.nan, p_best), "expected_loss": loss}
    columns |= _against_baseline(given, known, int(base), sign, tail, relative, region)
    estimates, no_mean = _estimates(arms, ci_prob)
    columns |= {name: np.where(known, values, np.nan) for name, values in estimates.items()}

    results = {name: np.moveaxis(v.reshape(shape), -1, axis) for name, v in columns.items()}
    for name, values in {"n": n, **(sizes or {})}.items():
        results[name] = np.broadcast_to(values, labels.shape).copy()
    if taken := [dim for dim in labels.dims if dim in results]:
        raise ValueError(f"The group key {listing(taken)} is also the name of a result; rename it.")
    attrs: dict[str, str | float | list[float]] = {
        "quantity": quantity,
        "over": str(over),
        "baseline": str(index[base]),
        "best": best,
        "lift": "relative" if relative else "difference",
        "ci_prob": float(ci_prob),
        "ci_kind": "eti",
    }
    if region:
        attrs["rope"] = region
    if (no_mean & known).any():
        attrs["no_mean"] = "capped" if isinstance(arms, Exponentiated) else "medians"
    variables = {name: (labels.dims, values) for name, values in results.items()}
    result = Comparison(variables, coords=labels.coords, attrs=attrs)
    # The encoding outlasts a selection, so a plot of some arms keeps their colours.
    result.encoding["colours"] = dict(zip(index, labels.axes[axis].first_places(), strict=True))
    return result


def _given(arms: Univariate, known: Array, dependent: bool) -> _Given:
    """Independent mixtures are tabulated: a comparison needs thousands of values of each CDF."""
    if isinstance(arms, Mixture) and dependent:
        return _Given(arms, arms.components(), arms.weights)
    if isinstance(arms, Mixture) and known.any():
        cells = np.where(known, np.arange(known.size).reshape(known.shape), known.argmax())
        arms = as_table(arms.at_cells(known.shape, cells))
    return _Given(arms, arms.map_batch(lambda v: v[:, :, None]), np.ones((*known.shape, 1)))


def _region(rope: Data) -> list[float]:
    """The ends of the region of practical equivalence (Kruschke 2018)."""
    ends = floats(rope, "rope")
    ends = ends * [-1, 1] if ends.ndim == 0 else ends
    if isinstance(rope, bool) or ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(f"rope must be a positive number or (low, high), not {rope!r:.80}.")
    return ends.tolist()


def _estimates(arms: Univariate, ci_prob: float) -> tuple[dict[str, Array], Array]:
    """Each arm's mean and interval; also which arms have no mean, and so get their median."""
    lower, upper = arms.raw.eti(ci_prob)
    centre = arms.raw.mean()
    if (no_mean := np.isinf(centre)).any():
        centre = np.where(no_mean, arms.raw.ppf(0.5), centre)
    return {"estimate": centre, "estimate_lower": lower, "estimate_upper": upper}, no_mean


def _prob_best_and_loss(given: _Given, known: Array, sign: int) -> Array:
    """Each arm's probability of being best, and expected loss, among a segment's known arms."""
    nodes = given.weights.shape[-1]
    counts = known.sum(axis=1)
    results = np.full((2, *known.shape), np.nan)
    results[0, counts > 1] = 0
    for count in np.unique(counts[counts > 1]):
        chosen = known & (counts == count)[:, None]
        segment, arm = (places.reshape(-1, count) for places in np.nonzero(chosen))
        # A row for each segment at each node.
        node = np.tile(np.arange(nodes), len(segment))[:, None]
        rows = _at(given.arms, segment.repeat(nodes, axis=0), arm.repeat(nodes, axis=0), node)
        by_node = np.reshape(prob_best_and_loss(rows, sign), (2, -1, nodes, count))
        results[:, segment, arm] = np.vecdot(by_node.mT, given.weights[segment, arm])
    return results


@quiet  # infinite means and ends give inf - inf, which is masked
def _against_baseline(
    given: _Given, known: Array, base: int, sign: int, tail: float, relative: bool, rope: Data
) -> dict[str, Array]:
    """The probability of beating the baseline, and the lift with its interval."""
    beats, lift, lower, upper, equivalent = np.full((5, *known.shape), np.nan)
    found = {"p_beats_baseline": beats, "lift": lift, "lift_lower": lower, "lift_upper": upper}
    found |= {"p_equivalent": equivalent} if rope else {}
    paired = known & known[:, [base]]
    paired[:, base] = False
    if not paired.any():
        return found
    by_node = exceedance(*_pairs(given.arms, paired, base)[::sign])
    beats[paired] = np.vecdot(by_node, given.weights[paired])
    if relative:
        positive = given.marginals.raw.cdf(0.0) <= min(_NEGATIVE, tail / 4)
        paired &= positive & positive[:, [base]]
        if not paired.any():
            raise ValueError(
                "relative=True needs a positive quantity, but these posteriors have mass below 0. "
                "Leave it out to get the lift as a difference."
            )
    a, b = _centres(*_pairs(given.marginals, paired, base))
    lift[paired] = np.where(a == b, 0, a / b - 1 if relative else a - b)
    lifts = Lifts(*_pairs(given.arms, paired, base), given.weights[paired], relative)
    lower[paired], upper[paired] = lifts.quantile(np.array([[tail], [1 - tail]]))
    if rope:
        equivalent[paired] = lifts.between(*rope)
    return found


def _at(arms: Univariate, *places: Array | int) -> Univariate:
    return arms.map_batch(lambda values: values[places])


def _pairs(arms: Univariate, paired: Array, base: int) -> tuple[Univariate, Univariate]:
    segment, arm = np.nonzero(paired)
    return _at(arms, segment, arm), _at(arms, segment, base)


def _centres(first: Univariate, second: Univariate) -> tuple[Array, Array]:
    """The two means or, where either is infinite, the two medians."""
    a = first.raw.mean()
    b = second.raw.mean()
    if (infinite := np.isinf(a) | np.isinf(b)).any():
        a = np.where(infinite, first.raw.ppf(0.5), a)
        b = np.where(infinite, second.raw.ppf(0.5), b)
    return a, b


def dimension(labels: Labels | None, over: Hashable, most: float = MAX_ARMS) -> tuple[Labels, int]:
    """The labels, and the axis along which the arms lie."""
    if labels is None or one_label(over, "over") not in labels.dims:
        have = f"they are {labels}" if labels and labels.dims else "there are none, so fit with by="
        raise ValueError(f"over must name a dimension of the groups, not {over!r}: {have}.")
    if not 2 <= (count := len(labels.coords[over])) <= most:
        raise ValueError(f"A comparison needs from 2 to {most:,} arms, but {over!r} has {count:,}.")
    return labels, labels.dims.index(over)


def _position(index: pd.Index, baseline: Hashable, over: Hashable) -> int:
    found = index.get_indexer_for([one_label(baseline, "baseline")])
    if len(found) != 1 or found[0] < 0:
        raise ValueError(
            f"baseline must be one label of {over!r} ({listing(index)}), not {baseline!r}."
        )
    return int(found[0])
