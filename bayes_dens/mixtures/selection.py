"""Choosing the number of components."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from arviz_stats import compare
from scipy.special import softmax

from .._data.arguments import Seed, generator
from .._types import Data
from ..display import listing
from .model import MAX_COMPONENTS, GaussianMixture, read_problem
from .tuning import TUNE


def select_components(
    X: Data,
    n_components: Iterable[int] = range(1, 7),
    covariance: str = "full",
    *,
    labels: Data = None,
    weights: Data = None,
    resolution: Data = None,
    prior: Data = None,
    concentration: float = 1.0,
    outliers: bool = False,
    draws: int = 1000,
    tune: int = TUNE,
    chains: int = 4,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Fit a `GaussianMixture` for each K in ``n_components``, and say how probable each is.

    Parameters
    ----------
    X, labels, weights, resolution, draws, tune, chains, random_seed, progressbar
        As in `GaussianMixture.fit`.
    n_components
        The numbers to try, which are taken to be equally probable beforehand. Those below the
        number of distinct ``labels`` are left out.
    covariance, prior, concentration, outliers
        As in `GaussianMixture`.

    Returns
    -------
    DataFrame
        Indexed by K, with the most probable first: ``probability``, ``log_evidence`` and its Monte
        Carlo error ``log_evidence_mcse``; then ``az.compare``'s columns for PSIS-LOO. The last two
        also raise warnings: ``converged``, which is judged on the density rather than on the
        components, and ``high_pareto_k``, the number of rows of ``X`` at which PSIS is unreliable.
    """
    from .sampling import sample
    from .scores import LogEstimate, log_bayes_factor, pooled

    if not isinstance(n_components, Iterable) or isinstance(n_components, str):
        raise TypeError(
            f"n_components must be several numbers, like range(1, 7), not {n_components!r}."
        )
    models = [
        GaussianMixture(k, covariance, prior=prior, concentration=concentration, outliers=outliers)
        for k in islice(n_components, MAX_COMPONENTS + 1)
    ]
    ks = [model.n_components for model in models]
    if not ks or len(set(ks)) < len(ks):
        raise ValueError(f"n_components must hold distinct numbers, like range(1, 7), not {ks}.")
    problem = read_problem(models[ks.index(max(ks))], X, weights, resolution, labels)
    ks = [k for k in ks if k >= problem.named]
    rng = generator(random_seed)
    evidence: dict[int, LogEstimate] = {}
    scores, converged = {}, {}
    for k in sorted(ks):
        each = replace(problem, k=k)
        fit = sample(each, draws, tune, chains, rng, progressbar, scoring=True)
        scores[k] = fit.loo()
        converged[k] = fit.converged
        evidence[k] = LogEstimate(fit.log_evidence, fit.log_evidence_error)
        if k - 1 in evidence and (factor := log_bayes_factor(each, fit.packed)):
            value, error = evidence[k - 1]
            linked = LogEstimate(value + factor.value, np.hypot(error, factor.error))
            evidence[k] = pooled(evidence[k], linked)

    # ArviZ exponentiates pointwise scores, which overflows in some units. Only differences count.
    top = np.max([score.elpd_i for score in scores.values()], axis=0)
    centred = {k: replace(score, elpd_i=score.elpd_i - top) for k, score in scores.items()}
    order = sorted(ks, key=lambda k: -evidence[k].value)
    table = compare(centred, round_to="none").loc[order].rename_axis("n_components")
    values, errors = np.transpose([evidence[k] for k in order])
    table.insert(0, "probability", softmax(values))
    table.insert(1, "log_evidence", values)
    table.insert(2, "log_evidence_mcse", errors)
    table["converged"] = [converged[k] for k in order]
    table["high_pareto_k"] = [int((scores[k].pareto_k > scores[k].good_k).sum()) for k in order]
    if failed := [k for k in ks if not converged[k]]:
        warnings.warn(
            f"The chains did not converge for K = {listing(failed)}, so those rows are rough. "
            "Fit such a K alone to see why.",
            stacklevel=2,
        )
    if doubtful := [k for k in ks if scores[k].warning]:
        warnings.warn(
            f"Pareto k is above {scores[doubtful[0]].good_k:.2f} at some rows for K = "
            f"{listing(doubtful)}, so those leave-one-out scores may be too high. Such rows are "
            "outliers, or nearly alone in a component. The evidence is not affected.",
            stacklevel=2,
        )
    return table
