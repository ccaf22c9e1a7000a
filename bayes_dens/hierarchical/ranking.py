"""Comparisons and ranks. The groups of a population are independent only given its parameters."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from .._data.arguments import Seed, check_size_limit, choice, generator, probability, whole_number
from .._numerics.special import quiet
from .._types import Array, Numbers
from .._waiting import with_progress
from ..conjugate.binding import at_cells, compared
from ..conjugate.conditional import Nodes, Parameters
from ..conjugate.estimates import marginal, one_number
from ..conjugate.family import Family, Quantity, as_tuple
from ..decisions.arms import compare, dimension
from ..decisions.tables import Comparison
from ..distributions.base import Distribution
from ..distributions.derived.draws import JointDraws
from ..distributions.derived.mixture import Mixture, mixture_of
from ..distributions.derived.tabulated import QuantileTable
from ..distributions.derived.transformed import Exponentiated
from ..distributions.multivariate.joint import NormalInverseGamma, marginals
from ..distributions.scalar.continuous import InverseGamma
from ..results.export import by_position
from .hierarchy import Hierarchy
from .quadrature import GridHyperposterior

#: The most pairs of a group and a node that a comparison integrates.
MAX_COMPONENTS = 1_000_000
#: By default, ranks come from as many draws as make this many values, within these bounds.
#: 20,000 draws give a probability a standard error of at most 0.004.
_VALUES = 20_000_000
_DRAWS = (200, 20_000)
#: The most draws for a comparison in a sampled population: a standard error of at most 0.002.
_COMPARED_DRAWS = 64_000
_BLOCK = 2**20
#: Draws of a log-normal mean are cut off here, so that their sums are finite.
_LARGEST = 1e300


# What is compared and ranked


@quiet
def _of_observation(hierarchy: Hierarchy, var_name: str | None) -> Quantity | None:
    """The model's `Family.quantity` at one node, if that is what is compared and not an unknown."""
    at = hierarchy.draw_hyperparameters(np.random.default_rng(hierarchy.seed), 1)
    cell = int(hierarchy.kind.has_data(hierarchy.groups).argmax())
    one = hierarchy.given(at).at_cells((*hierarchy.aligned.shape, 1), cell)
    found = _family(hierarchy).quantity(one)
    return found if found and var_name in (None, found.name) else None


def _family(hierarchy: Hierarchy) -> Family[Any]:
    """The groups' bound family, with a last axis for nodes or draws."""
    shape = hierarchy.aligned.shape
    return at_cells(hierarchy.aligned.family, shape, np.arange(math.prod(shape)).reshape(*shape, 1))


def _chosen(hierarchy: Hierarchy, plain: Distribution, var_name: str | None) -> tuple[str, Any]:
    """The name and the plain distribution of the one number that ``var_name`` asks for."""
    family = hierarchy.aligned.family
    unknowns = marginals(hierarchy.labelled(plain, None), family.unknowns)
    chosen = marginal(unknowns, var_name)  # which refuses anything but a name
    name, chosen = one_number(var_name or family.unknowns[0], chosen)
    return name, chosen.plain


@quiet
def _quantity(hierarchy: Hierarchy, nodes: Nodes, var_name: str | None) -> tuple[str, Mixture]:
    """The name of what is compared, and its plain posterior over the nodes."""
    mixture = hierarchy.of_groups(nodes)
    shape = (*hierarchy.aligned.shape, nodes.weights.shape[-1])
    if _of_observation(hierarchy, var_name):
        arms, name = compared(_family(hierarchy), mixture.components().broadcast(shape))
        return name, mixture_of(mixture.weights, arms.broadcast(shape))
    name, chosen = _chosen(hierarchy, mixture, var_name)
    return name, mixture_of(chosen.weights, chosen.components().broadcast(shape))


def _draw_quantity(
    hierarchy: Hierarchy, var_name: str | None, rng: np.random.Generator, count: int
) -> Iterator[tuple[str, Array]]:
    """The same name, with each block of joint draws along a last axis."""
    observed = _of_observation(hierarchy, var_name)
    drawn = hierarchy.draw_hyperparameters(rng, count)
    step = max(_BLOCK // math.prod(hierarchy.aligned.shape), 1)
    for start in with_progress(range(0, count, step), "drawing"):
        block = np.arange(start, min(start + step, count))
        given = hierarchy.given({k: v.take(block, len(hierarchy.axes)) for k, v in drawn.items()})
        if observed:
            unknowns = as_tuple(quiet(given.raw.sample)(rng, given.batch_shape))
            yield observed.name, quiet(_family(hierarchy).quantity_at)(*unknowns).clip(max=_LARGEST)
        else:
            name, chosen = _chosen(hierarchy, given, var_name)
            yield name, quiet(chosen.raw.sample)(rng, given.batch_shape)


def _is_sampled(hierarchy: Hierarchy) -> bool:
    return not isinstance(hierarchy.posteriors[0], GridHyperposterior)


def _has_no_mean(observed: Quantity | None) -> bool:
    return observed is not None and isinstance(observed.posterior, Exponentiated)


# Groups


def compare_pooled(
    hierarchy: Hierarchy, over: Hashable, var_name: str | None, **options: Any
) -> Comparison:
    """See `HierarchicalFit.compare`. A population that is sampled is compared in joint draws."""
    aligned = hierarchy.aligned
    labels, axis = dimension(aligned.labels, over)
    dependent = axis not in hierarchy.axes
    nodes = hierarchy.joint_nodes() if dependent else hierarchy.smooth_nodes
    cells = math.prod(aligned.shape)
    advice = "For many groups, use ranks()."
    check_size_limit(cells * nodes.weights.shape[-1], "The comparison", advice, MAX_COMPONENTS)
    arms: Distribution
    if _is_sampled(hierarchy):
        rng = np.random.default_rng(hierarchy.seed)
        count = min(_VALUES // cells, _COMPARED_DRAWS)
        (name, *_), blocks = zip(*_draw_quantity(hierarchy, var_name, rng, count), strict=True)
        mean: Numbers = np.inf
        if not _has_no_mean(_of_observation(hierarchy, var_name)):
            mean = _quantity(hierarchy, hierarchy.smooth_nodes, var_name)[1].raw.mean()
        arms = JointDraws.from_arrays(values=np.concatenate(blocks, axis=-1), expectation=mean)
    else:
        name, arms = _quantity(hierarchy, nodes, var_name)
    return compare(
        arms.broadcast(aligned.shape).relabel(labels),
        over,
        n=np.broadcast_to(aligned.statistics.n, aligned.shape).round().astype(int),
        sizes=aligned.family.sample_sizes(aligned.statistics),
        present=hierarchy.kind.has_data(hierarchy.groups),
        quantity=name,
        dependent=dependent,
        **options,
    )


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
    present = hierarchy.kind.has_data(hierarchy.groups)
    blocks = []
    for name, values in _draw_quantity(hierarchy, var_name, rng, count):  # noqa: B007 (for attrs)
        keys = np.where(present[..., None], sign * values, np.nan).reshape(*layout, -1)
        blocks.append(np.moveaxis(_places(np.moveaxis(keys, axis, -1).copy(), rng), -1, axis))
    found = np.concatenate(blocks, axis=-1)

    lower, upper = np.quantile(found, [tail, 1 - tail], axis=-1, method="inverted_cdf")
    columns = {"rank": found.mean(axis=-1), "rank_lower": lower, "rank_upper": upper}
    columns["p_first"] = (found == 1).mean(axis=-1)
    ranked = present & (present.sum(None if over is None else axis, keepdims=True) > 1)
    shown = {key: np.where(ranked, v.reshape(shape), np.nan) for key, v in columns.items()}
    attrs = {"quantity": name, "best": best, "ci_prob": float(ci_prob), "draws": count}
    return xr.Dataset({key: (labels.dims, v) for key, v in shown.items()}, labels.coords, attrs)


def _places(keys: Array, rng: np.random.Generator) -> Array:
    """The place of each key along the last axis, from 1. Lots are drawn among keys that tie."""
    order = keys.argsort()
    tied = (np.diff(np.take_along_axis(keys, order, -1)) == 0).any(axis=-1)
    order[tied] = np.lexsort([rng.random(order[tied].shape), keys[tied]])
    places = np.empty(keys.shape, dtype=np.int32)
    np.put_along_axis(places, order, 1 + np.arange(keys.shape[-1]), -1)
    return places


# Populations


def compare_populations(
    population: Any, over: Hashable, var_name: str | None = None, **options: Any
) -> Comparison:
    """See `PopulationPosterior.compare`. Its ``n`` counts the groups, which are the sample."""
    hierarchy = population.hierarchy
    if not hierarchy.labels or over not in hierarchy.labels.dims:
        raise ValueError(
            f"{over!r} has no populations to compare. Fit with within={over!r}, so that each of "
            "its labels has one."
        )
    name, arms = _of_populations(population, var_name)
    groups = [len(next(iter(each.population.groups.values()))) for each in hierarchy.posteriors]
    n = np.reshape(groups, hierarchy.shape + (1,) * (len(arms.batch_shape) - len(hierarchy.shape)))
    return compare(arms, over, n=n, quantity=name, **options)


@quiet
def _of_populations(population: Any, var_name: str | None) -> tuple[str, Any]:
    """The name and the labelled posterior of what is compared in each population."""
    hierarchy = population.hierarchy
    unknowns = hierarchy.aligned.family.unknowns
    observed = _of_observation(hierarchy, var_name)
    name = var_name or unknowns[0]
    title = f"{observed.name} of an observation" if observed else f"population {name}"
    if not observed:
        stated = {key: key for key in population}
        stated |= {unknowns[0]: "mean"} if hierarchy.kind.location == "mean" else {}
        categories = {f"{unknowns[0]}[{key}]": key for key in hierarchy.aligned.family.names or ()}
        if choice(name, "var_name", [*dict.fromkeys([*unknowns, *stated]), *categories]) in stated:
            return title, population[stated[name]]
        if name in categories:
            return title, population["mean"].sel(category=categories[name])

    def of(at: Parameters, cells: Array) -> Array:
        if not observed:
            return _central(hierarchy, at)[unknowns.index(name)]
        if "ratio" in at:  # an observation varies both within its group and between groups
            at = at | {"precision": at["precision"] / (1 + at["ratio"] ** 2)}
        family = at_cells(hierarchy.aligned.family, hierarchy.aligned.shape, cells[:, None])
        by_group = np.atleast_2d(family.quantity_at(*_central(hierarchy, at)))
        return by_group.mean(axis=0).clip(max=_LARGEST)

    each = list(zip(hierarchy.posteriors, hierarchy.members, strict=True))
    shape = (*hierarchy.shape, -1)
    if _is_sampled(hierarchy) or hierarchy.kind.normal_location:
        rng = np.random.default_rng(hierarchy.seed)
        count = min(_VALUES // len(each), _COMPARED_DRAWS)
        values = np.reshape([of(own.draw(rng, count), cells) for own, cells in each], shape)
        mean = np.inf if _has_no_mean(observed) else values.mean(axis=-1)
        return title, JointDraws.from_arrays(hierarchy.labels, values=values, expectation=mean)
    tables = [own.quantiles(functools.partial(of, cells=cells)) for own, cells in each]
    return title, QuantileTable.from_arrays(
        hierarchy.labels, quantiles=np.reshape(tables, shape), lower=0, upper=np.inf
    )


def _central(hierarchy: Hierarchy, at: Parameters) -> list[Array]:
    """The unknowns at the population's mean. A variance is the inverse of the mean precision."""
    *first, last = (at[name] for name in (hierarchy.kind.location, "precision") if name in at)
    is_inverse = hierarchy.kind.family in (InverseGamma, NormalInverseGamma)
    return [*first, 1 / last if is_inverse else last]
