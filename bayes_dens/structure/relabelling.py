"""Put the exchangeable components of a mixture's draws in one order, or in random ones."""

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from .._numerics.special import TINY, quiet
from .._types import Array
from ..display import listing
from ..ppl.draws import read_draws
from ..ppl.points import Points
from .symmetry import Components, Symmetry

#: Two components are told apart by a scalar whose means are this many sds apart. Sorting by it then
#: confuses them in 0.2% of normal draws.
_APART = 4.0
_MATCHINGS = 4


def relabel_draws(
    tree: xr.DataTree, components: Components, in_order: bool, rng: np.random.Generator
) -> list[str]:
    """Permute the posterior in ``tree`` by each symmetry that holds there, and say how."""
    posterior = tree["posterior"].to_dataset()
    points = read_draws(tree, components.plan.target.layouts()).flat()
    lines = []
    for symmetry in components.exact(points):
        if in_order:
            order, rule = _one_order(symmetry, points)
            points = symmetry.taken(points, order)
        else:
            points, rule = symmetry.shuffled(points, rng), "in random order"
        lines.append(f"The components of {listing(symmetry.names)} are {rule}.")
    if lines:
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        new = components.plan.export(points, {}, shape)["posterior"].dataset
        changed = {k: posterior[k].copy(data=new[k].data) for k in posterior if k in new}
        tree["posterior"] = xr.DataTree(posterior.assign(changed))
    return lines


@quiet  # a few draws may not vary
def _one_order(symmetry: Symmetry, points: Points) -> tuple[Array, str]:
    """Each draw's order, and its rule: by the first scalar, unless all tell more pairs apart."""
    parts = [slot.by_component(points) for slot in symmetry.slots if slot.kind != "labels"]
    values = np.dstack([part.reshape(*part.shape[:2], -1) for part in parts])
    key = listing(symmetry.slots[0].names)
    key = f"the first entry of {key}" if parts[0].ndim > 2 else key
    rows = np.arange(len(values))[:, None]
    order = values[..., 0].argsort(axis=1)
    apart = _pairs_apart(values[rows, order, :1])
    if apart < symmetry.count * (symmetry.count - 1) / 2:
        matched = _matched(values)
        if _pairs_apart(values[rows, matched]) > apart:
            ranking = values[rows, matched, 0].mean(axis=0).argsort()
            return matched[:, ranking], f"matched across draws, and ordered by the mean of {key}"
    return order, f"in increasing order of {key}"


def _pairs_apart(values: Array) -> int:
    """The pairs of components that some scalar tells apart, of draws by component and scalar."""
    means, variances = values.mean(axis=0), values.var(axis=0)
    gaps = np.abs(means[:, None] - means) / np.sqrt((variances[:, None] + variances) / 2)
    return int((gaps > _APART).any(axis=2).sum()) // 2


def _matched(values: Array) -> Array:
    """The orders that bring each draw nearest to the mean of all, by alternating as in k-means."""
    values = (values - values.mean(axis=(0, 1))) / (values.std(axis=(0, 1)) + TINY)
    pulls = values[-1]
    for _ in range(_MATCHINGS):
        order = np.array([linear_sum_assignment(cost)[1] for cost in -pulls @ values.mT])
        placed = values[np.arange(len(values))[:, None], order]
        pulls = placed.mean(axis=0) / (placed.var(axis=0).mean(axis=0) + 1e-12)
    return order
