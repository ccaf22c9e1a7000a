"""A/B/n comparisons along one dimension of a labelled batch."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from .._data.arguments import CI_PROB, choice, one_label, probability
from .._data.labels import Labels
from .._numerics.special import quiet
from ..display import listing
from ..distributions.axis import Arms
from ..distributions.order import chances, exceedance, gap_quantile, regrets
from ..distributions.univariate import Univariate
from .pairs import ordered

MAX_ARMS = 10_000


@quiet
def compare(
    distribution: Any,
    over: Hashable,
    n: Any = 0,
    present: Any = True,
    *,
    baseline: Hashable | None = None,
    ci_prob: float = CI_PROB,
    best: str = "max",
    relative: bool = False,
) -> xr.Dataset:
    """Compare the independent arms along ``over``, separately in each cell of the other dimensions.

    Parameters
    ----------
    distribution
        A labelled batch of continuous distributions over one number.
    n, present
        For each cell of the batch, its number of rows and whether it takes part. An arm that does
        not has a ``p_best`` of 0, and NaN for the rest; so have all lifts against it.
    baseline
        The label that lifts are measured against; by default the first that takes part anywhere.
    ci_prob
        The mass of the lift's equal-tailed interval.
    best : {"max", "min"}
        Whether more or less is better.
    relative
        Give the lift as ``arm / baseline - 1``, not as ``arm - baseline``.

    Returns
    -------
    xarray.Dataset
        ``p_best``; ``expected_loss``, the mean distance to the best arm; ``p_beats_baseline``;
        ``lift``, from the two means (the medians, if a mean does not exist); and ``lift_lower``
        and ``lift_upper``, the exact quantiles of the lift; and ``n``.

    Examples
    --------
    >>> import pandas as pd
    >>> from bayes_dens import Beta
    >>> sales = pd.Series({"A": 40, "B": 55, "C": 48}).rename_axis("variant")
    >>> compare(Beta(1 + sales, 1001 - sales), "variant").p_best.to_numpy().round(3)
    array([0.033, 0.737, 0.229])
    """
    distribution = ordered(distribution, "posterior")
    sign = 1 if choice(best, "best", ("max", "min")) == "max" else -1
    tail = (1 - probability(ci_prob, "ci_prob")) / 2
    labels, axis = dimension(distribution.labels, over)
    index = labels.indexes[axis]
    present = np.moveaxis(np.broadcast_to(present, labels.shape), axis, -1)
    shape, present = present.shape, present.reshape(-1, len(index))
    first = int(present.any(axis=0).argmax())
    base = first if baseline is None else _position(index, baseline, over)
    if relative and np.any(distribution.raw.support()[0] < 0):
        raise ValueError(
            f"relative=True needs a positive quantity, and a {type(distribution).__name__} can be "
            "negative. Leave it out to get the lift as a difference."
        )

    arms = distribution.map_batch(lambda v: np.moveaxis(v, axis, -1).reshape(present.shape))
    against = np.full((4, *present.shape), np.nan)
    against[:, present[:, base], base] = 0
    cell, arm = np.nonzero(present & present[:, [base]] & (np.arange(len(index)) != base))
    if len(cell):
        rivals, control = _at(arms, cell, arm), _at(arms, cell, base)
        against[:, cell, arm] = (
            exceedance(*(rivals, control)[::sign]),
            _lift(rivals, control, relative),
            *(gap_quantile(rivals, control, np.c_[[tail, 1 - tail]], relative) - bool(relative)),
        )
    names = ("p_best", "expected_loss", "p_beats_baseline", "lift", "lift_lower", "lift_upper")
    results = {
        name: np.moveaxis(values.reshape(shape), -1, axis)
        for name, values in zip(names, (*_race(arms, present, sign), *against), strict=True)
    } | {"n": np.broadcast_to(n, labels.shape).copy()}
    if taken := [dim for dim in labels.dims if dim in results]:
        raise ValueError(f"The group key {listing(taken)} is also the name of a result; rename it.")
    return xr.Dataset(
        {name: (labels.dims, values) for name, values in results.items()},
        coords=labels.coords,
        attrs={
            "baseline": str(index[base]),
            "best": best,
            "lift": "relative" if relative else "difference",
            "ci_prob": float(ci_prob),
            "ci_kind": "eti",
        },
    )


def _at(arms: Univariate, cell: Any, arm: Any) -> Univariate:
    return arms.map_batch(lambda values: values[cell, arm])


def _race(arms: Univariate, present: np.ndarray, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """Each arm's chance of being the best, and its loss, among those present in its row."""
    chance, loss = present.astype(float), np.where(present, 0.0, np.nan)
    counts = present.sum(axis=1)
    for count in np.unique(counts[counts > 1]):
        chosen = present & (counts == count)[:, None]
        cell, arm = (places.reshape(-1, count) for places in np.nonzero(chosen))
        race = [Arms.of(_at(arms, cell, arm), cell.shape, count)]
        chance[cell, arm], loss[cell, arm] = chances(race, sign), regrets(race, sign)
    return chance, loss


def dimension(labels: Labels | None, over: Hashable) -> tuple[Labels, int]:
    """The labels, and the axis along which the arms lie."""
    if labels is None or one_label(over, "over") not in labels.dims:
        have = f"they are {labels}" if labels and labels.dims else "there are none, so fit with by="
        raise ValueError(f"over must name a dimension of the groups, not {over!r}: {have}.")
    if not 2 <= (count := len(labels.coords[over])) <= MAX_ARMS:
        raise ValueError(
            f"A comparison needs from 2 to {MAX_ARMS:,} arms, but {over!r} has {count:,}."
        )
    return labels, labels.dims.index(over)


def _position(index: Any, baseline: Hashable, over: Hashable) -> int:
    found = index.get_indexer_for([one_label(baseline, "baseline")])
    if len(found) != 1 or found[0] < 0:
        raise ValueError(
            f"baseline must be one label of {over!r} ({listing(index)}), not {baseline!r}."
        )
    return int(found[0])


def _lift(arm: Univariate, control: Univariate, relative: bool) -> np.ndarray:
    a, b = arm.raw.mean(), control.raw.mean()
    if (endless := np.isinf(a) | np.isinf(b)).any():
        a, b = (
            np.where(endless, d.raw.ppf(np.float64(0.5)), m) for d, m in ((arm, a), (control, b))
        )
    return np.where(a == b, 0, a / b - 1 if relative else a - b)
