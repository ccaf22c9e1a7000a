"""PSIS-LOO through ArviZ, a few rows at a time."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO

from .._numerics.types import Array
from .diagnostics import autocorrelation_times

_VALUES_AT_ONCE = 2**20
_ROWS_FOR_EFFICIENCY, _PARAMETERS_FOR_EFFICIENCY = 20, 50


def loo(
    log_likelihood: Callable[[Array], Array], points: Array, places: Array, parameters: Array
) -> ELPDDataLOO:
    """What ``az.loo(..., pointwise=True)`` gives for the rows ``points[places]``.

    ``log_likelihood`` turns points into an array of shape (chain, draw, point), and ``parameters``
    has the shape (chain, draw, parameter).
    """
    # ArviZ takes the efficiency of the parameters. Where they mix slowly the likelihood, which has
    # no labels, may do better. Its tails, which PSIS smooths, do not gain from overrelaxation.
    probe = log_likelihood(points[places[:: max(len(places) // _ROWS_FOR_EFFICIENCY, 1)]])
    of_likelihood = _efficiency(np.exp(probe - probe.max(axis=(0, 1))))
    efficiency = max(_efficiency(parameters), min(of_likelihood, 1.0))
    size = probe[..., 0].size
    results = np.empty((3, len(points)))
    step = max(_VALUES_AT_ONCE // size, 1)
    for start in range(0, len(points), step):
        piece = slice(start, start + step)
        values = np.ascontiguousarray(log_likelihood(points[piece]).reshape(size, -1).T)
        log_weights, pareto_k = array_stats.psislw(values, r_eff=efficiency)
        results[:, piece] = (
            _log_sum(values + log_weights),
            pareto_k,
            _log_sum(values) - np.log(size),
        )
    elpd, pareto_k, within_sample = results[:, places]
    n = len(places)
    good_k = min(1 - 1 / np.log10(size), 0.7)
    coords = {"row": np.arange(n)}
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(n * elpd.var(ddof=int(n > 1)))),
        p=float((within_sample - elpd).sum()),
        n_samples=size,
        n_data_points=n,
        scale="log",
        warning=bool((pareto_k > good_k).any()),
        good_k=good_k,
        elpd_i=xr.DataArray(elpd, coords),
        pareto_k=xr.DataArray(pareto_k, coords),
    )


def _efficiency(draws: Array) -> float:
    """Effective draws a draw, on average over some of the quantities that vary."""
    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0)
    some = varying[:: len(varying) // _PARAMETERS_FOR_EFFICIENCY + 1]
    return float(np.mean(1 / autocorrelation_times(draws[..., some]))) if len(some) else 1.0


def _log_sum(values: Array) -> Array:
    """Several times faster than SciPy's ``logsumexp``, which allows for signs and infinities."""
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).sum(axis=1))
