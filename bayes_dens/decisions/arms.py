"""A/B/n comparisons along one dimension of a labelled batch."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from ..data.arguments import CI_PROB, choice, one_label, probability
from ..data.labels import Labels
from ..display import listing
from ..distributions.axis import Arms
from ..distributions.order import chances, exceedance, gap_quantile, regrets
from ..distributions.univariate import Univariate
from ..numerics.special import quiet
from .pairs import ordered

MAX_ARMS = 10_000


@quiet
def compare(
    distribution: Any,
    over: Hashable,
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
    baseline
        The label that lifts are measured against; by default the first.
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
        and ``lift_upper``, the exact quantiles of the lift.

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
    labels, axis = _dimension(distribution.labels, over)
    index = labels.indexes[axis]
    base = 0 if baseline is None else _position(index, baseline, over)
    if relative and np.any(distribution.plain._support()[0] < 0):
        raise ValueError(
            f"relative=True needs a positive quantity, and a {type(distribution).__name__} can be "
            "negative. Leave it out to get the lift as a difference."
        )

    arms = distribution.map_batch(lambda values: np.moveaxis(values, axis, -1))
    shape, others = arms.batch_shape, np.arange(len(index)) != base
    race = [Arms.of(arms, shape, len(index))]
    control = arms.map_batch(lambda values: values[..., [base]])
    rivals = arms.map_batch(lambda values: values[..., others])
    tails = np.reshape([tail, 1 - tail], (2,) + (1,) * len(shape))
    against = np.zeros((4, *shape))
    against[..., others] = (
        exceedance(*(rivals, control)[::sign]),
        _lift(rivals, control, relative),
        *(gap_quantile(rivals, control, tails, relative) - bool(relative)),
    )
    results = {
        "p_best": chances(race, sign).reshape(shape),
        "expected_loss": regrets(race, sign).reshape(shape),
        **dict(zip(("p_beats_baseline", "lift", "lift_lower", "lift_upper"), against, strict=True)),
    }
    if taken := [dim for dim in labels.dims if dim in results]:
        raise ValueError(f"The group key {listing(taken)} is also the name of a result; rename it.")
    return xr.Dataset(
        {name: (labels.dims, np.moveaxis(values, -1, axis)) for name, values in results.items()},
        coords=labels.coords,
        attrs={
            "baseline": str(index[base]),
            "best": best,
            "lift": "relative" if relative else "difference",
            "ci_prob": float(ci_prob),
            "ci_kind": "eti",
        },
    )


def _dimension(labels: Labels | None, over: Hashable) -> tuple[Labels, int]:
    if labels is None or one_label(over, "over") not in labels.dims:
        have = f"they are {labels}" if labels and labels.dims else "there are none, so fit with by="
        raise ValueError(f"over must name a dimension of the groups, not {over!r}: {have}.")
    if not 2 <= (count := len(labels.coords[over])) <= MAX_ARMS:
        raise ValueError(
            f"A comparison needs from 2 to {MAX_ARMS:,} arms, but {over!r} has {count:,}."
        )
    return labels, labels.dims.index(over)


def _position(index: Any, baseline: Hashable, over: Hashable) -> int:
    found = index.get_indexer_for([baseline]) if isinstance(baseline, Hashable) else []
    if len(found) != 1 or found[0] < 0:
        raise ValueError(
            f"baseline must be one label of {over!r} ({listing(index)}), not {baseline!r}."
        )
    return int(found[0])


def _lift(arm: Univariate, control: Univariate, relative: bool) -> np.ndarray:
    a, b = arm._mean(), control._mean()
    if (endless := np.isinf(a) | np.isinf(b)).any():
        a, b = (np.where(endless, d._ppf(np.float64(0.5)), m) for d, m in ((arm, a), (control, b)))
    return np.where(a == b, 0, a / b - 1 if relative else a - b)
