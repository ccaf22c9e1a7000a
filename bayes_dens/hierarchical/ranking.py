"""Comparisons and ranks. The groups of a population are independent only given its parameters."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from .._data.arguments import Seed, check_size_limit, choice, generator, probability, whole_number
from .._numerics.special import quiet
from .._waiting import with_progress
from ..conjugate.binding import at_cells
from ..conjugate.conditional import Nodes
from ..conjugate.estimates import marginal, one_number
from ..decisions.arms import compare, dimension
from ..decisions.tables import Comparison
from ..distributions.base import Distribution
from ..distributions.derived.mixture import Mixture, mixture_of
from ..distributions.multivariate.joint import marginals
from ..results.export import by_position
from .hierarchy import Hierarchy

#: The most pairs of a group and a node that a comparison integrates.
MAX_COMPONENTS = 1_000_000
#: By default, ranks come from as many draws as make this many values, within these bounds.
#: 20,000 draws give a probability a standard error of at most 0.004.
_VALUES = 20_000_000
_DRAWS = (200, 20_000)
_BLOCK = 2**20


def compare_pooled(
    hierarchy: Hierarchy, over: Hashable, var_name: str | None, **options: Any
) -> Comparison:
    """See `HierarchicalFit.compare`."""
    aligned = hierarchy.aligned
    labels, axis = dimension(aligned.labels, over)
    dependent = axis not in hierarchy.axes
    nodes = hierarchy.joint_nodes() if dependent else hierarchy.smooth_nodes
    count = math.prod(aligned.shape) * nodes.weights.shape[-1]
    check_size_limit(count, "The comparison", "For many groups, use ranks().", MAX_COMPONENTS)
    name, mixture = _quantity(hierarchy, nodes, var_name)
    return compare(
        mixture.relabel(labels),
        over,
        n=np.broadcast_to(aligned.statistics.n, aligned.shape).round().astype(int),
        sizes=aligned.family.sample_sizes(aligned.statistics),
        present=hierarchy.kind.has_data(hierarchy.groups),
        quantity=name,
        dependent=dependent,
        **options,
    )


@quiet
def _quantity(hierarchy: Hierarchy, nodes: Nodes, var_name: str | None) -> tuple[str, Mixture]:
    """The name of what is compared, and its plain posterior over the nodes."""
    aligned = hierarchy.aligned
    mixture = hierarchy.of_groups(nodes)
    shape = (*aligned.shape, nodes.weights.shape[-1])
    if var_name is None:
        cells = np.arange(math.prod(aligned.shape)).reshape(*aligned.shape, 1)
        family = at_cells(aligned.family, aligned.shape, cells)
        if found := family.quantity(mixture.components().broadcast(shape)):
            return found.name, mixture_of(mixture.weights, found.posterior.broadcast(shape))
    name, chosen = _chosen(hierarchy, mixture, var_name)
    return name, mixture_of(chosen.weights, chosen.components().broadcast(shape))


def _chosen(hierarchy: Hierarchy, plain: Distribution, var_name: str | None) -> tuple[str, Any]:
    """The name and the plain distribution of the one number that ``var_name`` asks for."""
    family = hierarchy.aligned.family
    unknowns = marginals(hierarchy.labelled(plain, None), family.unknowns)
    chosen = marginal(unknowns, var_name)  # which refuses anything but a name
    name, chosen = one_number(var_name or family.unknowns[0], chosen)
    return name, chosen.plain


def ranks(
    hierarchy: Hierarchy,
    over: Hashable,
    var_name: str | None,
    ci_prob: float,
    best: str,
    draws: int | None,
    random_seed: Seed,
) -> xr.Dataset:
    """See `HierarchicalFit.ranks`."""
    shape = hierarchy.aligned.shape
    if not shape:
        raise ValueError("Ranks need several groups, but this fit has one.")
    tail = (1 - probability(ci_prob, "ci_prob")) / 2
    sign = -1 if choice(best, "best", ("max", "min")) == "max" else 1
    rng = generator(random_seed, repeatable=True)
    labels = hierarchy.aligned.labels or by_position(shape)
    cells = math.prod(shape)
    count = int(np.clip(_VALUES // cells, *_DRAWS)) if draws is None else draws
    count = whole_number(count, "draws", 10)
    check_size_limit(cells * count, "The ranks", "Ask for fewer draws.")
    # Groups that are all ranked together lie along one axis.
    layout, axis = ((cells,), 0) if over is None else (shape, dimension(labels, over, math.inf)[1])
    places = 1 + np.indices(layout, sparse=True)[axis]
    present = hierarchy.kind.has_data(hierarchy.groups)
    drawn = hierarchy.draw_hyperparameters(rng, count)
    found = np.empty((count, *layout), dtype=np.int32)
    step = max(_BLOCK // cells, 1)
    for start in with_progress(range(0, count, step), "ranks"):
        block = np.arange(start, min(start + step, count))
        given = hierarchy.given({k: v.take(block, len(hierarchy.axes)) for k, v in drawn.items()})
        name, chosen = _chosen(hierarchy, given, var_name)
        values = np.moveaxis(quiet(chosen.raw.sample)(rng, given.batch_shape), -1, 0)
        order = np.where(present, sign * values, np.nan).reshape(-1, *layout).argsort(1 + axis)
        np.put_along_axis(found[start : start + step], order, places, 1 + axis)

    lower, upper = np.quantile(found, [tail, 1 - tail], axis=0, method="inverted_cdf")
    columns = {"rank": found.mean(axis=0), "rank_lower": lower, "rank_upper": upper}
    columns["p_first"] = (found == 1).mean(axis=0)
    shown = {key: np.where(present, v.reshape(shape), np.nan) for key, v in columns.items()}
    attrs = {"quantity": name, "best": best, "ci_prob": float(ci_prob), "draws": count}
    return xr.Dataset({key: (labels.dims, v) for key, v in shown.items()}, labels.coords, attrs)


def compare_populations(population: Any, over: Hashable, **options: Any) -> Comparison:
    """See `PopulationPosterior.compare`."""
    return compare(population["mean"], over, **options)
