"""PSIS-LOO through ArviZ, a few rows at a time."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDDataLOO

from .diagnostics import autocorrelation_time

if TYPE_CHECKING:
    from .fit import MixtureFit

_VALUES_AT_ONCE = 2**20
_ROWS_FOR_EFFICIENCY = 20


def loo(fit: "MixtureFit") -> ELPDDataLOO:
    """What ``az.loo(..., pointwise=True)`` gives, without its table of log weights."""
    size, n = len(fit.thetas), fit.n
    # The likelihood does not depend on labels, so it may mix better than the parameters do.
    probe = fit.log_likelihood(slice(None, None, max(n // _ROWS_FOR_EFFICIENCY, 1)))
    efficiency = float(np.mean(1 / autocorrelation_time(np.moveaxis(probe, 2, 0))))
    elpd, pareto_k, within_sample = np.empty((3, n))
    step = max(_VALUES_AT_ONCE // size, 1)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        values = np.ascontiguousarray(fit.log_likelihood(rows).reshape(size, -1).T)
        log_weights, pareto_k[rows] = array_stats.psislw(values, r_eff=efficiency)
        elpd[rows] = _log_sum(values + log_weights)
        within_sample[rows] = _log_sum(values) - np.log(size)
    good_k, coords = min(1 - 1 / np.log10(size), 0.7), {"row": np.arange(n)}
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


def _log_sum(values: np.ndarray) -> np.ndarray:
    """Several times faster than SciPy's ``logsumexp``, which allows for signs and infinities."""
    top = values.max(axis=1)
    return top + np.log(np.exp(values - top[:, None]).sum(axis=1))
