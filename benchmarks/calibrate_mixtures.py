"""Calibration of mixtures: ``python -m benchmarks.calibrate_mixtures [REPEATS]``.

In simulation-based calibration, parameters are drawn from the prior with SciPy, and data from them.
If ``fit`` samples the posterior, the rank of the truth among its draws is uniform. The quantities
ranked do not depend on the order of components, except for the last one. Coverage is that of the
default prior's 95% intervals, for fixed true clusters. Every fit counts, whether or not it
converged. The last table spoils real data.
"""

import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import bayes_dens as bd
from bayes_dens.mixtures import MixturePrior
from bayes_dens.mixtures.kernels.layout import outlier_weight


class Setting(NamedTuple):
    """The size of a simulation. ``step`` rounds the data, and equal rows then become weights.

    ``labelled`` rows are drawn from each of the first two components, beside the ``n`` others.
    """

    n: int
    k: int
    d: int
    covariance: str
    conjugate: bool
    step: float
    missing: float
    outliers: bool = False
    labelled: int = 0


SETTINGS = [
    Setting(150, 2, 1, "full", conjugate=False, step=0.5, missing=0),
    Setting(40, 2, 2, "full", conjugate=False, step=0.25, missing=0.15),
    Setting(40, 3, 2, "diag", conjugate=False, step=0, missing=0.15),
    Setting(60, 2, 2, "tied", conjugate=True, step=1, missing=0.15),
    Setting(60, 2, 2, "full", conjugate=False, step=0.25, missing=0.15, outliers=True),
    Setting(40, 3, 1, "full", conjugate=True, step=0, missing=0, labelled=1),
    Setting(40, 3, 2, "diag", conjugate=False, step=0, missing=0.15, outliers=True, labelled=3),
    Setting(600, 2, 1, "full", conjugate=True, step=0, missing=0),
]
QUANTITIES = ["largest weight", "lowest mean", "largest variance", "least determinant"]
QUANTITIES += ["outliers' weight", "first labelled mean"]
ALPHA, KEPT, BINS = 2.0, 39, 8


def quantities(w: np.ndarray, mu: np.ndarray, cov: np.ndarray, epsilon: np.ndarray) -> np.ndarray:
    """`QUANTITIES` of mixtures, along a last axis."""
    parts = [w, -mu[..., 0], cov[..., -1, -1], -np.linalg.det(cov)]
    return np.stack([part.max(axis=-1) for part in parts] + [epsilon, mu[..., 0, 0]], axis=-1)


def components(setting: Setting, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Means and covariances from the prior that `trial` fits with."""
    _, k, d, covariance, conjugate, *_ = setting
    narrow, wide = np.array([0.5, 3]) + rng.exponential(d, 2)
    psi = rng.gamma(narrow / 2, 2 * wide * rng.gamma(0.25, 4, d) / narrow, (k, d))
    if conjugate:
        wide, psi = 6, np.full((k, d), 4.0)
    if covariance == "diag":
        cov = (psi / rng.chisquare(wide, (k, d)))[..., None] * np.eye(d)
    else:
        cov = stats.invwishart(wide + d - 1, np.eye(d)).rvs(k, rng).reshape(k, d, d)
        cov *= np.sqrt(psi[:, None] * psi[..., None])
    if covariance == "tied":
        cov[:] = cov[0]
    if conjugate:
        return np.array([rng.multivariate_normal(np.zeros(d), c / 0.1) for c in cov]), cov
    return 2.5 * rng.standard_cauchy((k, d)), cov


def trial(setting: Setting, rng: np.random.Generator) -> np.ndarray:
    """The ranks of the truth among `KEPT` draws."""
    n, k, d, covariance, conjugate, step, missing, outliers, labelled = setting
    known = np.repeat([0, 1], labelled)
    while True:  # the weights given the labels, by rejection
        epsilon = rng.beta(1, 9) if outliers else 0.0
        w = rng.dirichlet(np.full(k, ALPHA))
        if rng.random() < np.prod((1 - epsilon) * w[known] + epsilon / 2):
            break
    mu, cov = components(setting, rng)
    owners = np.append(known, rng.choice(k, n, p=w))
    noise = rng.normal(size=(len(owners), d, 1))
    X = mu[owners] + (np.linalg.cholesky(cov)[owners] @ noise)[..., 0]
    chance = np.append(epsilon / (epsilon + 2 * (1 - epsilon) * w[known]), np.full(n, epsilon))
    wild = rng.random(len(X)) < chance
    X[wild] = 2.5 * rng.standard_cauchy((wild.sum(), d))
    X = step * np.round(X / step) if step else X
    gaps = rng.random(X.shape) < missing
    gaps[: len(known), 0] = False  # a wholly missing row would be skipped with its label
    X[gaps] = np.nan
    labels = np.append(known, np.full(n, np.nan))
    X, counts = (X, None) if labelled else np.unique(X, axis=0, return_counts=True)
    prior = MixturePrior(np.zeros(d), np.ones(d))
    if conjugate:
        prior = bd.NormalInverseWishart(np.zeros(d), 0.1, d + 5, 4 * np.eye(d))
    mix = bd.GaussianMixture(k, covariance, prior=prior, concentration=ALPHA, outliers=outliers)
    options = {"labels": labels if labelled else None, "weights": counts, "resolution": step}
    fit = mix.fit(X, draws=100, random_seed=rng, progressbar=False, **options)
    weights, means, covs = fit.data.units.parameters(fit.thetas)
    drawn = quantities(
        weights / weights.sum(1, keepdims=True), means, covs, outlier_weight(fit.thetas)
    )
    kept = drawn[np.linspace(0, len(drawn) - 1, KEPT).astype(int)]
    return (kept < quantities(w, mu, cov, np.array(epsilon))).sum(axis=0)


class Case(NamedTuple):
    """Clusters' rows, means and sds, what is done to the data, and the clusters that count."""

    sizes: list[int]
    means: np.ndarray
    sds: np.ndarray
    k: int
    spoil: Callable[[np.ndarray, np.random.Generator], np.ndarray] = lambda X, rng: X
    judged: slice = slice(None)


def _with_gaps(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(X.shape) < 0.2, np.nan, X)


def _with_indicator(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.c_[X, rng.integers(2, size=len(X))]


TWO = np.array([[0.3], [8.6]])
CASES = {
    "sd 0.7, rounded to 1": Case([300, 300], TWO, np.full((2, 1), 0.7), 2, lambda X, _: X.round()),
    "5 rows of sd 0.1 beside sd 1": Case(
        [100, 100, 5], np.c_[[0, 8, 15]], np.c_[[1, 1, 0.1]], 3, judged=slice(2, None)
    ),
    "a spare component": Case([60, 60], TWO, np.ones((2, 1)), 3),
    "20% of cells missing": Case([50, 50], TWO * [1, 0.5], np.ones((2, 2)), 2, _with_gaps),
    "an irrelevant 0/1 column": Case([50, 50], TWO, np.ones((2, 1)), 2, _with_indicator),
    "60 rows in 20 columns": Case([60], np.zeros((1, 20)), np.ones((1, 20)), 1),
}


def covered(case: Case, rng: np.random.Generator) -> list[float]:
    """The shares of the true means and sds that lie in their intervals."""
    owners = np.repeat(range(len(case.sizes)), case.sizes)
    X = case.spoil(rng.normal(case.means[owners], case.sds[owners]), rng)
    fit = bd.GaussianMixture(case.k).fit(X, draws=200, random_seed=rng, progressbar=False)
    votes = np.zeros((len(case.sizes), case.k + 1))
    np.add.at(votes, (owners, fit.predict(X)), 1)
    matched = optimize.linear_sum_assignment(-votes[:, :-1])[1]
    posterior = fit.idata.posterior
    sds = np.sqrt(posterior["cov"].to_numpy().diagonal(0, -2, -1))
    shares = []
    for draws, truth in (posterior["mu"].to_numpy(), case.means), (sds, case.sds):
        low, high = np.quantile(draws[:, :, matched, : truth.shape[1]], [0.025, 0.975], axis=(0, 1))
        shares.append(((low < truth) & (truth < high))[case.judged].mean())
    return shares


def mistyped(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``X`` with a cell of every fiftieth row ten times too large or small, or replaced by 9999."""
    X = X.copy()
    for row in rng.choice(len(X), round(0.02 * len(X)), replace=False):
        j = rng.integers(X.shape[1])
        X[row, j] = rng.choice([10 * X[row, j], X[row, j] / 10, 9999])
    return X


def rand_indices(
    X: np.ndarray, clean: np.ndarray, truth: np.ndarray, covariance: str, outliers: bool
) -> list[float]:
    """The adjusted Rand index of the rows of ``X`` that are as in ``clean``, and of all rows."""
    model = bd.GaussianMixture(len(set(truth)), covariance, outliers=outliers)
    found = model.fit(X, random_seed=1, progressbar=False).predict(X)
    intact = (clean == X).all(axis=1)
    return [adjusted_rand_score(truth[rows], found[rows]) for rows in (intact, slice(None))]


def print_gross_errors(seeds: int) -> None:
    penguins = bd.datasets.penguins().dropna(subset="bill_length_mm")
    tables = {
        "penguins": (penguins.filter(regex="_mm|_g$").to_numpy(), penguins["species"], "full"),
        "iris": (*datasets.load_iris(return_X_y=True), "full"),
        "wine": (*datasets.load_wine(return_X_y=True), "diag"),
    }
    print(f"\nAdjusted Rand index; with 2% gross errors, the range over {seeds} sets of errors")
    print("| Data | clean | errors | with outliers=True: clean | errors, intact rows | all rows |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (X, truth, covariance) in tables.items():
        spoiled = [mistyped(X, np.random.default_rng(seed)) for seed in range(seeds)]
        cells = []
        for outliers in False, True:
            options = X, np.asarray(truth), covariance, outliers
            cells.append(f"{rand_indices(X, *options)[0]:.3f}")
            found = np.transpose([rand_indices(each, *options) for each in spoiled])
            shown = found if outliers else found[:1]
            cells += [f"{each.min():.3f} to {each.max():.3f}" for each in shown]
        print(f"| {name} ({covariance}) |", " | ".join(cells), "|", flush=True)


def print_ranks(repeats: int, first: int = 0) -> None:
    print(f"p-values of chi-squared tests that {repeats} ranks are uniform over {BINS} bins")
    print("|", ", ".join(Setting._fields), "|", " | ".join(QUANTITIES), "|")
    print("|---" + "|--:" * len(QUANTITIES) + "|")
    for index, setting in enumerate(SETTINGS[first:], first):
        rng = np.random.default_rng(index)
        bins = np.transpose([trial(setting, rng) for _ in range(repeats)]) * BINS // (KEPT + 1)
        cells = [f"{stats.chisquare(np.bincount(b, minlength=BINS)).pvalue:.3f}" for b in bins]
        cells[-2:] = cells[-2] if setting.outliers else "", cells[-1] if setting.labelled else ""
        print("|", ", ".join(map(str, setting)), "|", " | ".join(cells), "|", flush=True)


def main(repeats: int) -> None:
    print_ranks(repeats)
    print(f"\nCoverage of 95% intervals in {repeats} fits\n| Case | means | sds |\n|---|--:|--:|")
    for index, (name, case) in enumerate(CASES.items()):
        rng = np.random.default_rng(index)
        means, sds = np.mean([covered(case, rng) for _ in range(repeats)], axis=0)
        print(f"| {name} | {means:.1%} | {sds:.1%} |", flush=True)
    print_gross_errors(5)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        main(int(sys.argv[1]) if sys.argv[1:] else 100)
