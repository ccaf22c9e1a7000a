"""Simulation-based calibration: ``python -m benchmarks.calibrate_mixtures [REPEATS]``.

Parameters are drawn from the prior with SciPy, and data from them. If ``fit`` samples the
posterior, the rank of the truth among its draws is uniform. The quantities ranked do not depend on
labels. Fits that did not converge are counted, and kept.
"""

import sys
import warnings

import numpy as np
from scipy import special, stats

import bayes_dens as bd

#: N, K, D, covariance, and kappa: the larger it is, the more the components overlap.
CASES = [
    (40, 2, 1, "full", 0.1),
    (400, 2, 1, "full", 0.5),
    (60, 3, 2, "full", 0.1),
    (60, 2, 3, "diag", 0.2),
    (100, 3, 2, "tied", 0.2),
]
QUANTITIES = ["log likelihood", "largest weight", "lowest mean", "largest variance"]
ALPHA, KEPT, BINS = 2.0, 99, 10


def quantities(X: np.ndarray, w: np.ndarray, mu: np.ndarray, cov: np.ndarray) -> np.ndarray:
    """`QUANTITIES` for a stack of mixtures, as (S, 4)."""
    offset = X - mu[:, :, None]
    distance = (offset @ np.linalg.inv(cov) * offset).sum(axis=-1)
    terms = (np.log(w) - np.linalg.slogdet(cov)[1] / 2)[..., None] - distance / 2
    log_likelihood = special.logsumexp(terms, axis=1).sum(axis=1)
    return np.c_[
        log_likelihood, w.max(axis=1), mu[..., 0].min(axis=1), cov[..., -1, -1].max(axis=1)
    ]


def trial(
    n: int, k: int, d: int, covariance: str, kappa: float, rng: np.random.Generator
) -> tuple[np.ndarray, bool, bool]:
    """The ranks of the truth, whether the fit converged, and whether it used Hamiltonian moves."""
    nu, psi = d + 5, 4 * np.eye(d)
    cov = stats.invwishart(nu, psi).rvs(k, rng).reshape(k, d, d)
    if covariance == "diag":
        cov = stats.invgamma((nu - d + 1) / 2, scale=2).rvs((k, d, 1), rng) * np.eye(d)
    elif covariance == "tied":
        cov[:] = cov[0]
    w = rng.dirichlet(np.full(k, ALPHA))
    mu = np.array([rng.multivariate_normal(np.zeros(d), c / kappa) for c in cov])
    X = np.array([rng.multivariate_normal(mu[z], cov[z]) for z in rng.choice(k, n, p=w)])
    prior = bd.NormalInverseWishart(np.zeros(d), kappa, nu, psi)
    mix = bd.GaussianMixture(k, covariance, prior=prior, concentration=ALPHA)
    fit = mix.fit(X, random_seed=rng, progressbar=False)
    kept = np.linspace(0, len(fit.thetas) - 1, KEPT).astype(int)
    draws = [v.to_numpy().reshape(-1, *v.shape[2:])[kept] for v in fit.idata.posterior.values()]
    below = quantities(X, *draws) < quantities(X, w[None], mu[None], cov[None])
    return below.sum(axis=0), fit.converged, "Hamiltonian" in fit.sampler


def main(repeats: int) -> None:
    print(f"p-values of chi-squared tests that {repeats} ranks are uniform over {BINS} bins")
    print("| N, K, D, covariance |", " | ".join([*QUANTITIES, "converged", "Hamiltonian"]), "|")
    print("|---" + "|--:" * (len(QUANTITIES) + 2) + "|")
    for index, case in enumerate(CASES):
        rng = np.random.default_rng(index)
        ranks, *flags = zip(*(trial(*case, rng) for _ in range(repeats)), strict=True)
        bins = np.transpose(ranks) * BINS // (KEPT + 1)
        cells = [f"{stats.chisquare(np.bincount(b, minlength=BINS)).pvalue:.3f}" for b in bins]
        cells += [f"{np.mean(flag):.0%}" for flag in flags]
        print("|", ", ".join(map(str, case[:4])), "|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        main(int(sys.argv[1]) if sys.argv[1:] else 300)
