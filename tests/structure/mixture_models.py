"""Mixtures as users write them. With ``ordered``, each has the form that suits ``pm.sample``."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered

#: For ``pm.sample``. Jitter on the logarithm of a gap can throw a chain into a poor mode.
NO_JITTER = {"jitter_rvs": set()}


def _order(ordered, start, **options):
    return {"default_transform": Ordered(**options), "initval": np.array(start)} if ordered else {}


def clusters(means, sds, sizes):
    return np.random.default_rng(0).normal(np.repeat(means, sizes), np.repeat(sds, sizes))


def two_normals(ordered=False, unit=1.0):
    y = unit * clusters([2.0, 4.3], [0.25, 0.43], [97, 175])
    with pm.Model(coords={"cluster": ["a", "b"]}) as model:
        w = pm.Dirichlet("w", np.ones(2), dims="cluster")
        sigma = pm.HalfNormal("sigma", unit, dims="cluster")
        start = _order(ordered, [2 * unit, 4 * unit])
        mu = pm.Normal("mu", 3 * unit, 2 * unit, dims="cluster", **start)
        pm.Deterministic("gap", mu[1] - mu[0])
        pm.NormalMixture("y", w, mu, sigma, observed=y)
    return model


def three_normals(ordered=False):
    y = clusters([-5.0, 0.0, 5.0], [1.0, 1.2, 0.7], [100, 250, 150])
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(3))
        mu = pm.Normal("mu", 0, 10, shape=3, **_order(ordered, [-4.0, 0.0, 4.0]))
        sigma = pm.LogNormal("sigma", 0, 1, shape=3)
        pm.NormalMixture("y", w, mu, sigma, observed=y)
    return model


def poissons(ordered=False):
    y = np.random.default_rng(0).poisson(np.repeat([2.0, 9.0], [180, 120]))
    with pm.Model() as model:
        w = pm.Beta("w", 2, 2)
        rate = pm.Gamma("rate", 2, 0.3, shape=2, **_order(ordered, [2.0, 8.0], positive=True))
        pm.Mixture("y", pt.stack([w, 1 - w]), pm.Poisson.dist(rate), observed=y)
    return model


def regressions(ordered=False):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 200)
    y = np.where(np.arange(200) < 80, 1.5 * x - 1, 1 - 0.5 * x) + rng.normal(0, 0.5, 200)
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.full(2, 2.0))
        a = pm.Normal("a", 0, 5, shape=2, **_order(ordered, [-1.0, 1.0]))
        b = pm.Normal("b", 0, 5, shape=2)
        sigma = pm.HalfNormal("sigma", 2)
        pm.NormalMixture("y", w, a + b * x[:, None], sigma, observed=y)
    return model


def bivariate(ordered=False):
    rng = np.random.default_rng(0)
    first = rng.multivariate_normal([-2, 0], [[1, 0.5], [0.5, 1]], 120)
    y = np.vstack([first, rng.multivariate_normal([2, 2], [[0.5, -0.2], [-0.2, 1]], 180)])
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(2))
        east = pm.Normal("east", 0, 5, shape=2, **_order(ordered, [-2.0, 2.0]))
        north = pm.Normal("north", 0, 5, shape=2)
        parts = []
        for k in range(2):
            sds = pm.Exponential.dist(1, shape=2)
            chol, _, _ = pm.LKJCholeskyCov(
                f"chol{k}", n=2, eta=2, sd_dist=sds, store_in_trace=False
            )
            parts.append(pm.MvNormal.dist(pt.stack([east[k], north[k]]), chol=chol))
        pm.Mixture("y", w, parts, observed=y)
    return model


MODELS = {
    build.__name__: build
    for build in (two_normals, three_normals, poissons, regressions, bivariate)
}
#: As in `latent_models`, those that NUTS samples better with their option on.
BEST_CENTRED = set(MODELS)
