"""One cross-validated log score for every kind of density estimate."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from .._data.arguments import Seed, generator, whole_number
from .._data.samples import Sample
from ..display import array, listing
from ..distributions.mvnormal import MvNormal
from .estimate import read_sample
from .histogram import Histogram
from .kernel import KernelDensity
from .neighbors import NearestNeighbors


class DensityComparison(pd.DataFrame):
    """The table of `compare_densities`. ``fits`` has each estimate, by name, fitted to all rows."""

    _metadata: ClassVar = ["fits", "points"]

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates over the data: together in one dimension, side by side in two."""
        from .plots import plot_comparison

        return plot_comparison(self, ax)


def compare_densities(
    estimators: Mapping[Any, Any], X: Any, *, folds: int = 10, random_seed: Seed = None
) -> DensityComparison:
    """Rank density estimates by the log density that they give to rows they have not seen.

    Parameters
    ----------
    estimators
        By name: `MvNormal` (the class, for a single Gaussian), and unfitted `GaussianMixture`,
        `Histogram` and `KernelDensity` objects. Bins and bandwidths are chosen anew in each fold.
        A histogram's range is that of all rows, or the extremes would score minus infinity.
    X
        A vector, or a table with a row a point.
    folds
        The parts that the rows are dealt into at random; at most one a row.

    Returns
    -------
    DensityComparison
        A DataFrame with the best first, in the terms of ``az.compare``: ``rank``; ``elpd``, the
        summed score, with its ``se``; ``elpd_diff`` from the best, with its ``dse``.

    Examples
    --------
    >>> import bayes_dens as bd
    >>> candidates = {"Gaussian": bd.MvNormal, "kernel": bd.KernelDensity()}
    >>> compare_densities(candidates, bd.datasets.old_faithful(), random_seed=1).index.tolist()
    ['kernel', 'Gaussian']
    """
    if not isinstance(estimators, Mapping) or not estimators:
        raise TypeError(
            "estimators must map names to estimators, as in {'Gaussian': bd.MvNormal, "
            f"'kernel': bd.KernelDensity()}}, not be {estimators!r:.80}."
        )
    data, rng = read_sample(X), generator(random_seed)
    rows, count = data.values, len(data.values)
    fold = rng.permutation(count) % min(whole_number(folds, "folds", 2), count)
    fitters = {name: _fitter(name, each, rows, rng) for name, each in estimators.items()}
    fits = {name: fit(data) for name, fit in fitters.items()}
    scores = np.empty((len(fits), count))
    doubtful = {name for name, fit in fits.items() if not getattr(fit, "converged", True)}
    for k in range(fold.max() + 1):
        seen = Sample(rows[fold != k], data.names, None, (np.sum(fold != k),), None, data.precision)
        for (name, fit), score in zip(fitters.items(), scores, strict=True):
            try:
                part = fit(seen)
            except ValueError as error:
                raise ValueError(
                    f"{name!r} cannot be fitted with a fold left out: {error}"
                ) from None
            score[fold == k] = part.logpdf(rows[fold == k])
            if not getattr(part, "converged", True):
                doubtful.add(name)
    for name, score in zip(fits, scores, strict=True):
        if not (sound := np.abs(score) < 1e150).all():
            raise ValueError(
                f"{name!r} gives no density that a float can hold to the unseen row "
                f"{array(rows[sound.argmin()])} of X. Remove that row, or leave out {name!r}."
            )
    if doubtful:
        warnings.warn(
            f"The chains did not always converge for {listing(n for n in fits if n in doubtful)}, "
            "so those scores are rough. Fit such a mixture alone to see why.",
            stacklevel=2,
        )

    order = np.argsort(-scores.sum(axis=1), kind="stable")
    scores = scores[order]
    behind, names = scores - scores[0], list(fits)
    table = DensityComparison(
        {
            "rank": np.arange(len(order)),
            "elpd": scores.sum(axis=1),
            "se": np.sqrt(count) * scores.std(axis=1),
            "elpd_diff": behind.sum(axis=1),
            "dse": np.sqrt(count) * behind.std(axis=1),
        },
        index=pd.Index([names[i] for i in order], tupleize_cols=False),
    )
    table.fits, table.points = fits, replace(data, labels=None)
    return table


def _fitter(
    name: Any, estimator: Any, rows: np.ndarray, rng: np.random.Generator
) -> Callable[[Sample], Any]:
    """A function that fits the estimator to some of the ``rows``."""
    if estimator is Histogram or estimator is KernelDensity:
        estimator = estimator()
    if isinstance(estimator, Histogram):
        return functools.partial(estimator._fit, cover=rows)
    if isinstance(estimator, KernelDensity):
        return estimator._fit
    if estimator is MvNormal:
        return MvNormal._fit
    if estimator is NearestNeighbors or isinstance(estimator, NearestNeighbors):
        raise TypeError(
            f"{name!r} is a nearest-neighbour estimate, which does not integrate to 1, so a log "
            "score would flatter it. Leave it out, and draw it over the plot with its .plot(ax)."
        )
    from ..mixtures.model import GaussianMixture

    if isinstance(estimator, GaussianMixture):
        return lambda data: estimator._fit(
            estimator._read(_table(data)), random_seed=rng, progressbar=False
        )
    raise TypeError(
        f"{name!r} must be bd.MvNormal (the class) or an unfitted GaussianMixture, Histogram or "
        f"KernelDensity, not {estimator!r:.80}."
    )


def _table(data: Sample) -> Any:
    return pd.DataFrame(data.values, columns=list(data.names)) if data.names else data.values
