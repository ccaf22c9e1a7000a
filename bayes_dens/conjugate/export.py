"""Exact draws as an ArviZ DataTree."""

import math
from typing import Any

import numpy as np

from .._data.arguments import Seed, check_size_limit, generator, whole_number
from .._data.labels import Labels, index_of
from .._data.observations import CHUNK, Observations
from .._numerics.special import quiet
from ..distributions.layouts import frame_layouts, to_tree
from .cells import Table
from .fit import Fit


@quiet
def to_arviz(
    fit: Fit,
    observations: Observations,
    chains: int,
    draws: int,
    pointwise: bool,
    random_seed: Seed,
) -> Any:
    """Posterior, prior and data; if ``pointwise``, also replicates and the log likelihood."""
    size = (whole_number(chains, "chains", 1), whole_number(draws, "draws", 1))
    rng, table, (model, _, shape, _, _) = (
        generator(random_seed),
        Table.of(fit, observations),
        fit.aligned,
    )
    layouts = frame_layouts(fit.posterior, model.unknowns)
    scalars = sum(math.prod(layout.shape) for layout in layouts.values())
    check_size_limit(2 * scalars * math.prod(size), "The draws", "Ask for fewer draws or groups.")

    def sample(distribution: Any) -> dict[str, Any]:
        values = model.values(distribution.raw.sample(rng, size + shape))
        return dict(zip(model.unknowns, values, strict=True))

    x = table.columns["x"]
    groups = {
        "posterior": sample(fit.posterior.plain),
        "prior": {} if model.improper else sample(model.prior),
        "observed_data": {"x": x.astype(np.int64) if model.data.domain.whole else x.copy()},
        "constant_data": {key: table.columns[key].copy() for key in model.extras},
    }
    if pointwise:
        fix = "Ask for fewer draws, or pass pointwise=False; model.loo needs no draws."
        check_size_limit(2 * x.size * math.prod(size), "The replicates and log likelihoods", fix)
        replicates, log_likelihood = _pointwise(fit, table, groups["posterior"], size, rng)
        groups |= {
            "posterior_predictive": {"x": replicates},
            "log_likelihood": {"x": log_likelihood},
        }

    rows, event = Labels(("obs",), (index_of(table.index),)), fit.posterior.event_labels(1)
    wide = Labels(rows.dims + event.dims, rows.indexes + event.indexes)
    axes = {name: layout.axes for name, layout in layouts.items()}
    axes |= {key: wide if values.ndim > 1 else rows for key, values in table.columns.items()}
    if shape:  # each row's group
        batch = next(iter(layouts.values())).axes
        for dim, index, places in zip(
            batch.dims, batch.indexes, np.unravel_index(table.cells, shape), strict=False
        ):
            groups["constant_data"][f"obs_{dim}"] = np.asarray(index)[places]
            axes[f"obs_{dim}"] = rows
    pointwise_group = {"log_likelihood": groups.pop("log_likelihood", {})}
    tree = to_tree(groups, axes)
    if pointwise:
        tree["log_likelihood"] = to_tree(pointwise_group, {"x": rows})["log_likelihood"]
    return tree


def _pointwise(
    fit: Fit,
    table: Table,
    posterior: dict[str, Any],
    size: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A replicate and a log likelihood for each draw and row, a few rows at a time."""
    x, shape = table.columns["x"], fit.aligned.shape
    by_cell = [v.reshape(*size, -1, *v.shape[2 + len(shape) :]) for v in posterior.values()]
    replicates, log_likelihood = (
        [np.empty((*size, 0, *x.shape[1:]), dtype=np.int64)],
        np.empty((*size, len(x))),
    )
    step = max(4 * CHUNK // (math.prod(size) * fit.size), 1)
    for start in range(0, len(x), step):
        part = slice(start, start + step)
        model, statistics = table.each(fit, part)
        cells = table.cells[part]
        unknowns = [v[:, :, cells] if shape else v for v in by_cell]
        log_likelihood[:, :, part] = model.log_likelihood(statistics, *unknowns)
        extras = {key: table.columns[key][part] for key in model.extras} | model.design(x[part])
        each = [np.broadcast_to(v, (*size, len(cells), *v.shape[3:])) for v in unknowns]
        replicates.append(model.simulate(rng, *each, **extras))
    return np.concatenate(replicates, axis=2), log_likelihood
