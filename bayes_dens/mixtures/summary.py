"""Tables of a mixture's draws: ArviZ's summary of the parameters, and the posterior's modes."""

import math

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats import summary
from scipy.sparse.csgraph import connected_components

from .._data.arguments import choice, probability
from .._numerics.triangular import squares
from .._types import Array
from ..results.convergence import autocorrelation_times
from ..results.summary import Table, interval_columns
from .estimates import MixtureEstimates
from .kernels.labels import align
from .kernels.layout import outlier_weight
from .problem import form_of, free_entries

#: The pairs of rows that describe a draw, the draws that are clustered, and those assigned to the
#: clusters. More would resolve lighter modes, and slow the display of a fit.
_PAIRS, _LANDMARKS, _MOST_DRAWS = 500, 400, 4000
#: Single linkage joins draws within this many times the median distance between neighbours, or
#: that differ in this share of the pairs. Larger ones merge modes, and smaller ones split them.
_STEP, _LEAST_REGROUPED = 2.5, 0.03


def _scalars(fit: MixtureEstimates) -> dict[str, Array]:
    """The (chain, draw) values of each weight, mean and distinct covariance entry, by name."""
    values = fit.data.units.parameters(fit.packed)
    names = fit.data.variables
    components = fit.components
    free = free_entries(fit.n_components, fit.data.d, form_of(fit.covariance))
    rows = {f"weights[{own}]": values.weights[..., k] for k, own in enumerate(components)}
    if fit.data.outliers:
        rows["outlier_weight"] = outlier_weight(fit.packed)
    for k, own in enumerate(components):
        rows |= {f"mu[{own}, {name}]": values.mu[..., k, j] for j, name in enumerate(names)}
    for k, i, j in sorted(free[free[:, 1] < len(names)][:, [0, 2, 1]].tolist()):
        owner = "" if fit.covariance == "tied" else f"{components[k]}, "
        rows[f"cov[{owner}{names[i]}, {names[j]}]"] = values.cov[..., k, i, j]
    return rows


def summarise(fit: MixtureEstimates, ci_prob: float, ci_kind: str) -> Table:
    """Draws are standardised first, because ArviZ's Monte Carlo errors depend on their units."""
    ci_prob = probability(ci_prob, "ci_prob")
    ci_kind = choice(ci_kind, "ci_kind", ("eti", "hdi"))
    rows = _scalars(fit)
    values = np.stack(list(rows.values()), axis=-1)
    centre = np.median(values, axis=(0, 1))
    scale = np.ptp(values, axis=(0, 1))
    scale[scale == 0] = 1
    draws = xr.Dataset({"p": (("chain", "draw", "row"), (values - centre) / scale)})
    with np.errstate(invalid="ignore", divide="ignore"):  # one component's weight is constant
        table = summary(draws, ci_prob=ci_prob, ci_kind=ci_kind, round_to="none")
    located = ["mean", *interval_columns(ci_prob, ci_kind)]
    table.columns = ["mean", "sd", *located[1:], *table.columns[4:]]
    scaled = [*located, "sd", "mcse_mean", "mcse_sd"]
    table[scaled] = table[scaled].mul(scale, axis=0)
    table[located] = table[located].add(centre, axis=0)
    table["median"] = centre
    return Table(table.set_axis(list(rows)))


def modes(fit: MixtureEstimates) -> Table:
    """A row for each mode, with its share of the draws and its weights and means; largest first."""
    thetas = fit.packed[:, :: math.ceil(len(fit.thetas) / _MOST_DRAWS)]
    labels = _group(fit, np.concatenate(thetas)).reshape(thetas.shape[:2])
    names, components = fit.data.variables, fit.components
    rows = []
    for mode in np.unique(labels):
        inside = labels == mode
        mass = inside.mean()
        tau = autocorrelation_times(inside[..., None] * 1.0)[0] if inside.shape[1] > 3 else 1
        own = thetas[inside]
        aligned = align(own, own[-1], len(fit.data.label_names))[0]
        weights, mu, _ = fit.data.units.parameters(aligned)
        row = {"mass": mass, "mcse": math.sqrt(mass * (1 - mass) * tau / inside.size)}
        row |= {f"weights[{components[k]}]": w for k, w in enumerate(weights.mean(axis=0))}
        medians = np.ndenumerate(np.median(mu, axis=0))
        row |= {f"mu[{components[k]}, {names[j]}]": value for (k, j), value in medians}
        rows.append(row)
    rows.sort(key=lambda row: -row["mass"])
    return Table(rows, index=pd.RangeIndex(len(rows), name="mode"))


def _group(fit: MixtureEstimates, thetas: Array) -> Array:
    """The mode of each draw, judged without labels by its co-clustering of pairs of rows."""
    rng = np.random.default_rng(0)
    chosen = rng.choice(len(fit.data.points), _PAIRS + 1, p=fit.data.counts / fit.n)
    blocks = fit.mixtures._replace(thetas=thetas).memberships(fit.data.points[chosen])
    shares = (block[:, : fit.n_components] for block in blocks)
    together = np.vstack([(each[..., 1:] * each[..., :-1]).sum(axis=1) for each in shares])

    landmarks = slice(None, None, math.ceil(len(thetas) / _LANDMARKS))
    norms = squares(together)
    distances = (norms[:, None] + norms[landmarks] - 2 * together @ together[landmarks].T) / _PAIRS
    between = distances[landmarks].copy()
    np.fill_diagonal(between, np.inf)
    reach = max(_STEP * np.median(between.min(axis=1)), _LEAST_REGROUPED)
    groups = connected_components(between < reach)[1]
    # One or two stray landmarks are the tail of a mode, and not a mode.
    sizes = np.bincount(groups)
    distances[:, sizes[groups] < min(3, sizes.max())] = np.inf
    return groups[distances.argmin(axis=1)]
