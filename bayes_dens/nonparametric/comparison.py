"""One cross-validated log score for every kind of density estimate."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from .._data.arguments import Seed, generator, whole_number
from .._data.axes import index_of
from .._data.points import Points
from .._types import Array, Data
from .._waiting import with_progress
from ..display import listing
from ..distributions.multivariate.mvnormal import MvNormal
from ..distributions.scalar.continuous import StudentT
from ..results.summary import Table
from .estimate import read_sample
from .histogram import Histogram
from .irregular import bulk_range, untie
from .kernel import KernelDensity
from .neighbors import NearestNeighbors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .plots import Density


class DensityComparison(Table):
    """The table of `compare_densities`. ``fits`` has each estimate, by name, fitted to all rows."""

    _metadata: ClassVar = ["fits", "points"]
    fits: dict[Hashable, Density]
    points: Points

    def plot(self, ax: Axes | list[Axes] | None = None) -> Axes | list[Axes]:
        """Draw the estimates over the data: together in one dimension, side by side in two.

        Parameters
        ----------
        ax
            Where to draw; by default, a new figure.

        Returns
        -------
        Axes or list of Axes
        """
        from .plots import plot_comparison

        labelled = {}
        for name, rank, gap, error in self[["rank", "elpd_diff", "dse"]].itertuples():
            score = f"{gap:.0f} ± {error:.0f}".replace("-", "−") if rank else "best"
            labelled[f"{name} ({score})"] = self.fits[name]
        return plot_comparison(labelled, self.points, ax, Histogram().fit)


def compare_densities(
    estimators: Mapping[Hashable, object], X: Data, *, folds: int = 10, random_seed: Seed = None
) -> DensityComparison:
    """Rank density estimates by their K-fold cross-validated log predictive density (elpd).

    All estimates share a floor: a wide Cauchy density with the mass of one row. So a row outside a
    histogram's range has a finite score, and one outlier does not decide the ranking.

    Parameters
    ----------
    estimators
        By name: `MvNormal` (the class, for a single Gaussian), and unfitted `GaussianMixture`,
        `Histogram` and `KernelDensity` objects. Bins and bandwidths are chosen anew in each fold.
    X
        A vector, or a table with a row a point.
    folds
        The number of random folds; at most one a row.
    random_seed
        An integer or a NumPy Generator.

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
    data = read_sample(X)
    rng = generator(random_seed)
    count = len(data.values)
    fold = _assign_folds(data.values, whole_number(folds, "folds", 2), rng)
    fits = {name: _fit(name, estimator, data, rng) for name, estimator in estimators.items()}
    unmixed = {name for name, fit in fits.items() if not getattr(fit, "converged", True)}
    scores = np.empty((len(fits), count))
    for k in with_progress(range(fold.max() + 1), "compare_densities"):
        held_out = data.values[fold == k]
        rows = data.values[fold != k]
        training = replace(data, values=rows, kept=None, shape=(len(rows),), labels=None)
        floor = _log_floor(rows, held_out)
        for (name, estimator), score in zip(estimators.items(), scores, strict=True):
            try:
                part = _fit(name, estimator, training, rng)
            except ValueError as why:
                raise ValueError(f"{name!r} cannot be fitted with a fold left out: {why}") from None
            score[fold == k] = np.maximum(part.logpdf(held_out), floor)
            if not getattr(part, "converged", True):
                unmixed.add(name)
    if unmixed:
        warnings.warn(
            f"The chains did not always converge for {listing(n for n in fits if n in unmixed)}, "
            "so those scores are rough. Fit such a mixture alone to see why.",
            stacklevel=2,
        )

    totals = scores.sum(axis=1)
    differences = scores - scores[totals.argmax()]
    columns = {
        "elpd": totals,
        "se": np.sqrt(count) * scores.std(axis=1),
        "elpd_diff": differences.sum(axis=1),
        "dse": np.sqrt(count) * differences.std(axis=1),
    }
    ranked = pd.DataFrame(columns, index_of(tuple(fits))).iloc[np.argsort(-totals, kind="stable")]
    table = DensityComparison(ranked)
    table.insert(0, "rank", range(len(table)))
    table.fits = fits
    table.points = replace(data, labels=None)
    return table


def _assign_folds(rows: Array, folds: int, rng: np.random.Generator) -> Array:
    """Each row's fold. Copies of a row share theirs, unless rounding explains them."""
    distinct, source = np.unique(rows, axis=0, return_inverse=True)
    if len(distinct) in (1, len(rows)) or all(column.step for column in untie(rows)):
        source = np.arange(len(rows))
    return rng.permutation(source.max() + 1)[source] % folds


def _log_floor(training: Array, held_out: Array) -> Array:
    """A Cauchy density in each column, as wide as the bulk of the rows, times one row's share."""
    low, high = np.transpose([bulk_range(column) for column in training.T])
    cauchy = StudentT(1, (low + high) / 2, np.where(high > low, (high - low) / 2, 1))
    return cauchy.logpdf(held_out).sum(axis=1) - np.log(len(training) + 1)


def _fit(name: Hashable, estimator: object, data: Points, rng: np.random.Generator) -> Density:
    if estimator is Histogram or estimator is KernelDensity:
        estimator = estimator()
    if isinstance(estimator, Histogram | KernelDensity):
        return estimator.fit(data)
    if estimator is NearestNeighbors or isinstance(estimator, NearestNeighbors):
        raise TypeError(
            f"{name!r} is a nearest-neighbour estimate, which does not integrate to 1, so its log "
            "score is not comparable. Leave it out, and add it to the plot with its .plot(ax)."
        )
    if estimator is MvNormal:
        return MvNormal.fit(data)
    from ..mixtures.model import GaussianMixture

    if not isinstance(estimator, GaussianMixture):
        raise TypeError(
            f"{name!r} must be bd.MvNormal (the class) or an unfitted GaussianMixture, Histogram "
            f"or KernelDensity, not {estimator!r:.80}."
        )
    table = pd.DataFrame(data.values, columns=list(data.names)) if data.names else data.values
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # one warning for all
        return estimator.fit(table, random_seed=rng, progressbar=False)
