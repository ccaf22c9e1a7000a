"""Exact draws as an ArviZ DataTree."""

import math
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from .._data.arguments import Seed, check_size_limit, generator, whole_number
from .._data.labels import Labels
from .._data.observations import CHUNK
from .._numerics.special import quiet
from .._types import Array, Shape
from ..distributions.base import Distribution
from ..distributions.multivariate.joint import marginals
from ..results.export import frame_layouts, to_tree
from .binding import Aligned
from .family import Family, as_tuple
from .fitting import RowTable


def posterior_tree(aligned: Aligned, size: Shape, rng: Generator) -> xr.DataTree:
    """The posterior group alone, with ``size`` chains by draws."""
    draws = _draws(aligned, aligned.posterior(), size, rng)
    return to_tree({"posterior": draws}, _axes(aligned))


def to_arviz(
    aligned: Aligned, table: RowTable, chains: int, draws: int, pointwise: bool, random_seed: Seed
) -> xr.DataTree:
    """Posterior, prior, log prior and data; if ``pointwise``, replicates and log likelihood."""
    size = (whole_number(chains, "chains", 1), whole_number(draws, "draws", 1))
    rng = generator(random_seed)
    family, shape, x = aligned.family, aligned.shape, table.columns["x"]
    groups = {
        "posterior": _draws(aligned, aligned.posterior(), size, rng),
        "prior": {} if family.improper else _draws(aligned, family.prior, size, rng),
        "observed_data": {"x": x.astype(np.int64) if family.data.domain.whole else x.copy()},
        "constant_data": {key: table.columns[key].copy() for key in family.extras},
    }
    rows = Labels(["obs"], [table.labels])
    axes = _axes(aligned, "obs", *table.columns)
    batch = axes[family.unknowns[0]].axes[: len(shape)]
    for key, values in table.columns.items():
        axes[key] = rows + _variables(aligned, key) if values.ndim > 1 else rows
    for axis, places in zip(batch, np.unravel_index(table.cells, shape or (1,)), strict=False):
        groups["constant_data"][f"obs_{axis.dim}"] = np.asarray(axis.index)[places]
        axes[f"obs_{axis.dim}"] = rows

    if pointwise:
        replicates, log_likelihood = _pointwise(aligned, table, groups["posterior"], size, rng)
        groups["posterior_predictive"] = {"x": replicates}
        groups["log_likelihood"] = {"x": log_likelihood}
    tree = to_tree(groups, axes)
    if not family.improper:  # ArviZ drops a vector's axis from a log likelihood, but not from this
        by_cell = dict.fromkeys(family.unknowns, Labels.of(batch))
        log_prior = _log_prior(family, groups["posterior"])
        tree.update(to_tree({"log_prior": log_prior}, by_cell).children)
    return tree


def _axes(aligned: Aligned, *reserved: str) -> dict[str, Labels]:
    """The labels of each unknown's axes, none of which takes a ``reserved`` name."""
    layouts = frame_layouts(aligned.posterior(), aligned.family.unknowns, reserved)
    return {name: layout.axes for name, layout in layouts.items()}


def _draws(
    aligned: Aligned, distribution: Distribution, size: Shape, rng: Generator
) -> dict[str, Array]:
    """Independent draws of each unknown in each cell. Those of a vague prior may overflow."""
    scalars = sum(math.prod(each.event_shape) for each in aligned.marginals().values())
    count = 2 * scalars * math.prod(size + aligned.shape)  # with a copy's, or the prior's
    check_size_limit(count, "The draws", "Ask for fewer draws or groups.")
    values = as_tuple(distribution.raw.sample(rng, size + aligned.shape))
    return dict(zip(aligned.family.unknowns, values, strict=True))


@quiet
def _log_prior(family: Family[Any], draws: dict[str, Array]) -> dict[str, Array]:
    """The log prior at each draw. A mean or coefficient has its density given the spread."""
    whole = family.prior.raw.logpdf(*draws.values())
    given = family.unknowns[-2:][0]
    priors = marginals(family.prior, family.unknowns)
    own = {name: priors[name].raw.logpdf(draws[name]) for name in draws if name != given}
    return {given: whole - sum(own.values())} | own


def _variables(aligned: Aligned, key: str) -> Labels:
    """The labels of a table's columns, which lack any variables that the model adds."""
    if not aligned.digest.added or aligned.digest.variables is None:
        return aligned.posterior().event_labels(1)
    return Labels([f"{key}_column"], [aligned.digest.variables])


@quiet
def _pointwise(
    aligned: Aligned, table: RowTable, draws: dict[str, Array], size: Shape, rng: Generator
) -> tuple[Array, Array]:
    """A replicate and a log likelihood for each draw and row, a few rows at a time."""
    x, shape = table.columns["x"], aligned.shape
    fix = "Ask for fewer draws, or pass pointwise=False; model.loo needs no draws."
    check_size_limit(2 * x.size * math.prod(size), "The replicates and log likelihoods", fix)
    by_cell = [v.reshape(*size, -1, *v.shape[2 + len(shape) :]) for v in draws.values()]
    replicates: list[Any] = [np.empty((*size, 0, *x.shape[1:]), dtype=np.int64)]
    log_likelihood = np.empty((*size, len(x)))
    step = max(4 * CHUNK // (math.prod(size) * (aligned.family.size or 1)), 1)
    for start in range(0, len(x), step):
        some = table.take(slice(start, start + step))
        family, statistics = some.each(aligned)
        unknowns = [v[:, :, some.cells] if shape else v for v in by_cell]
        log_likelihood[:, :, start : start + step] = family.log_likelihood(statistics, *unknowns)
        extras = {key: some.columns[key] for key in family.extras}
        extras |= family.design(some.columns["x"])
        each = [np.broadcast_to(v, (*size, len(some.cells), *v.shape[3:])) for v in unknowns]
        replicates.append(family.simulate(rng, *each, **extras))
    return np.concatenate(replicates, axis=2), log_likelihood
