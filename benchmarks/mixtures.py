"""Gaussian mixtures against the hand-written PyMC model, and EM against scikit-learn.

Sampling rows give seconds for 1,000 effective draws of the worst mean, by ArviZ's bulk ESS. Both
sides are timed from raw data to a DataTree, in a warm process, with 4 chains of 1,000 draws.

``python -m benchmarks.mixtures 0 2`` runs those rows of `SAMPLING` alone.
"""

import inspect
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator

import arviz as az
import numpy as np
import pymc as pm
from sklearn.mixture import GaussianMixture as Peer

import bayes_dens as bd
from bayes_dens.mixtures.kernels import conjugate
from bayes_dens.mixtures.kernels.layout import pack
from bayes_dens.mixtures.model import read_problem

from .harness import Row, best, cold_and_warm, timed

#: N, K, D, the distance between means in sds, and the target ratio.
SAMPLING = [
    (1000, 3, 1, 4, 200),
    (10_000, 3, 1, 4, 200),
    (3000, 3, 3, 4.5, 100),
    (2000, 3, 4, 5, 100),
    (1000, 3, 1, 2, 200),
]


def clusters(n: int, k: int, d: int, apart: float, seed: int) -> np.ndarray:
    """Unit-variance clusters of unequal weight, each ``apart`` from the one before."""
    rng = np.random.default_rng(seed)
    steps = rng.normal(size=(k, d)) if d > 1 else np.ones((k, 1))
    means = np.cumsum(apart * steps / np.linalg.norm(steps, axis=1, keepdims=True), axis=0)
    weights = np.linspace(1, 2, k) / (1.5 * k)
    return (means - means.mean(axis=0))[rng.choice(k, n, p=weights)] + rng.normal(size=(n, d))


def stock(X: np.ndarray, k: int, draws: int = 1000) -> np.ndarray:
    """Draws of the means, (chain, draw, K, D), from the model as PyMC's examples write it."""
    d = X.shape[1]
    with pm.Model():
        w = pm.Dirichlet("w", np.ones(k))
        if d == 1:
            ordered = pm.distributions.transforms.ordered
            mu = pm.Normal("mu", 0, 5, shape=k, transform=ordered, initval=np.linspace(-2, 2, k))
            pm.NormalMixture("x", w, mu, pm.HalfNormal("sigma", 2, shape=k), observed=X[:, 0])
        else:
            mu, sd = pm.Normal("mu", 0, 5, shape=(k, d)), pm.HalfNormal.dist(2)
            chols = [pm.LKJCholeskyCov(f"c{j}", n=d, eta=2, sd_dist=sd)[0] for j in range(k)]
            parts = [pm.MvNormal.dist(mu[j], chol=chols[j]) for j in range(k)]
            pm.Mixture("x", w, parts, observed=X)
        idata = pm.sample(
            draws,
            tune=draws,
            chains=4,
            nuts_sampler="nutpie",
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
        )
    return idata.posterior["mu"].to_numpy().reshape(4, draws, k, d)


def ours(X: np.ndarray, k: int) -> np.ndarray:
    fit = bd.GaussianMixture(k).fit(X, random_seed=1, progressbar=False)
    assert fit.converged, fit.advice
    return fit.idata.posterior["mu"].to_numpy()


def per_thousand(sampler: Callable[[np.ndarray, int], np.ndarray], X: np.ndarray, k: int) -> float:
    """Seconds for 1,000 effective draws.

    Each chain's ESS is counted alone. That spares the peer, whose chains may differ in their
    labels or stay in different modes, which would make their joint ESS about 5.
    """
    start = time.perf_counter()
    mu = sampler(X, k)
    seconds = time.perf_counter() - start
    chains = (az.from_dict({"posterior": {"mu": chain[None]}}) for chain in mu)
    return 1000 * seconds / sum(float(az.ess(chain)["mu"].min()) for chain in chains)


def sampling(n: int, k: int, d: int, apart: float, target: float) -> Row:
    warm, X = clusters(n, k, d, apart, seed=0), clusters(n, k, d, apart, seed=1)
    ours(warm, k)
    stock(warm, k, draws=5)
    job = f"Mixture posterior, N = {n:,}, K = {k}, D = {d}, means {apart} sd apart"
    return Row(job, "PyMC, nutpie", per_thousand(ours, X, k), per_thousand(stock, X, k), target)


def first_fit() -> Iterator[Row]:
    data = "import bayes_dens as bd\nX = bd.datasets.old_faithful().to_numpy()\n"
    mine = data + "bd.GaussianMixture(2).fit(X, random_seed=1).idata"
    theirs = f"{data}import numpy as np, pymc as pm\n{inspect.getsource(stock)}"
    theirs += "stock((X - X.mean(0)) / X.std(0), 2)"
    cold, warm = zip(*map(cold_and_warm, (mine, theirs)), strict=True)
    job = "The first mixture in a new process, on Old Faithful"
    yield Row(f"{job}, warm caches", "PyMC, nutpie", *warm)
    yield Row(f"{job}, cold caches", "PyMC, nutpie", *cold, 1.5)


def em() -> Iterator[Row]:
    X = clusters(200_000, 8, 8, 3, seed=1)
    problem = read_problem(bd.GaussianMixture(8), X, None, None)
    theta = pack(np.zeros(8), problem.rows.columns.T[:8], np.eye(8))
    peer = Peer(8, max_iter=10, tol=0, warm_start=True, random_state=1).fit(X)
    seconds = (
        best(lambda: conjugate.em(problem.counted, theta, problem.form, np.zeros(8), 10, 0.0)),
        timed(lambda: peer.fit(X)),
    )
    job = "EM iteration, N = 200,000, K = 8, D = 8"
    yield Row(job, "scikit-learn", seconds[0] / 10, seconds[1] / 10, 10)

    X = clusters(20_000, 5, 3, 4, seed=1)
    model, peer = bd.GaussianMixture(5), Peer(5, n_init=10, tol=1e-6, max_iter=1000, random_state=1)
    seconds = best(lambda: model.fit_ml(X, n_init=10, random_seed=1)), timed(lambda: peer.fit(X))
    yield Row("fit_ml, 10 starts, N = 20,000, K = 5, D = 3", "scikit-learn", *seconds)
    fit, X = model.fit_ml(X, random_seed=1), clusters(1_000_000, 5, 3, 4, seed=2)
    seconds = best(lambda: fit.logpdf(X)), best(lambda: peer.score_samples(X))
    yield Row("Log density of that mixture at 1e6 points", "scikit-learn", *seconds)


def run() -> Iterator[Row]:
    with warnings.catch_warnings(action="ignore"):
        for case in SAMPLING:
            yield sampling(*case)
        yield from first_fit()
        yield from em()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for row in map(int, sys.argv[1:] or range(len(SAMPLING))):
        print(sampling(*SAMPLING[row]), flush=True)
