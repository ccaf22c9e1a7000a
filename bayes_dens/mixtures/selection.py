"""Choosing the number of components."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from .._data.arguments import Seed, generator
from ..display import listing
from .model import MAX_COMPONENTS, GaussianMixture
from .sampler import TUNE


def select_components(
    X: Any,
    n_components: Iterable[int] = range(1, 7),
    covariance: str = "full",
    *,
    prior: Any = None,
    concentration: float = 1.0,
    draws: int = 1000,
    tune: int = TUNE,
    chains: int = 4,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Any:
    """Fit a `GaussianMixture` for each K in ``n_components``, and rank them by PSIS-LOO.

    Spare components cost little, so scores level off rather than fall: take the smallest K whose
    ``elpd_diff`` is within a few ``dse`` of zero.

    Returns
    -------
    DataFrame
        ``az.compare``'s table, unrounded, indexed by K with the best first. Two more columns, which
        also raise warnings: ``converged``, which is judged on the density rather than on the
        components, and ``high_pareto_k``, the number of rows of ``X`` at which PSIS is unreliable.
    """
    from arviz_stats import compare

    if not isinstance(n_components, Iterable) or isinstance(n_components, str):
        raise TypeError(
            f"n_components must be several numbers, like range(1, 7), not {n_components!r}."
        )
    models = [
        GaussianMixture(k, covariance, prior=prior, concentration=concentration)
        for k in islice(n_components, MAX_COMPONENTS + 1)
    ]
    ks = [model.n_components for model in models]
    if not ks or len(set(ks)) < len(ks):
        raise ValueError(f"n_components must hold distinct numbers, like range(1, 7), not {ks}.")
    # Scores compare only on the same rows, so ties are spread for all or none.
    reader = min(models, key=lambda model: (model.n_components == 1, model.n_components))
    data, rng = reader._read(X), generator(random_seed)
    scores, converged = {}, {}
    for k, model in zip(ks, models, strict=True):
        same = replace(data, problem=replace(data.problem, k=k))
        fit = model._fit(same, draws, tune, chains, rng, progressbar, scoring=True)
        scores[k], converged[k] = fit.loo(), fit.converged
    # ArviZ exponentiates pointwise scores, which overflows in some units. Only differences count.
    top = np.max([score.elpd_i for score in scores.values()], axis=0)
    centred = {k: replace(score, elpd_i=score.elpd_i - top) for k, score in scores.items()}
    table = compare(centred, round_to="none").rename_axis("n_components")
    table["converged"] = [converged[k] for k in table.index]
    table["high_pareto_k"] = [
        int((scores[k].pareto_k > scores[k].good_k).sum()) for k in table.index
    ]
    if failed := [k for k in ks if not converged[k]]:
        warnings.warn(
            f"The chains did not converge for K = {listing(failed)}, so those scores are rough. "
            "Fit such a K alone to see why.",
            stacklevel=2,
        )
    if doubtful := [k for k in ks if scores[k].warning]:
        warnings.warn(
            f"Pareto k is above {scores[doubtful[0]].good_k:.2f} at some rows for K = "
            f"{listing(doubtful)}, so those scores may be too high. Such rows are outliers, or "
            "nearly alone in a component.",
            stacklevel=2,
        )
    return table
