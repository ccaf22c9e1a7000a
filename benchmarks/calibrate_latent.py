"""How far `sample` can be trusted on latent Gaussian models, and how it scales.

``python -m benchmarks.calibrate_latent ranks [DATA_SETS]`` is simulation-based calibration (Talts
et al. 2018) of a logit and a Poisson hierarchy: if the parameters come from the prior and the data
from them, each true value has a uniform rank among exact posterior draws. The log likelihood is
ranked too, because the parameters alone would pass a sampler that ignored the data.

``python -m benchmarks.calibrate_latent scaling [ROWS ...]`` gives the time and peak memory of one
call, with a group for every 100 rows. Each size has a process of its own. It needs Linux.
"""

import collections
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
import pymc as pm
from scipy import special, stats

import bayes_dens as bd
from tests.structure import latent_models, references

_LINKS = ("logit", "log")
#: Every tenth of 990 draws is ranked against, so they are nearly independent and ranks are 0 to 99.
_CHAINS, _DRAWS, _THINNING, _RANKS = 3, 330, 10, 100


@dataclass(frozen=True)
class Hierarchy:
    """Bernoulli or Poisson data with the linear predictor ``alpha + beta x + u[group]``."""

    link: str
    group: np.ndarray
    x: np.ndarray

    def distribution(self, values: Mapping[str, np.ndarray]) -> stats.distributions.rv_frozen:
        """That of the data. ``values`` has a draw in each row."""
        eta = values["alpha"] + values["beta"] * self.x + values["u"][:, self.group]
        if self.link == "logit":
            return stats.bernoulli(special.expit(eta))
        return stats.poisson(np.exp(eta))

    def model(self, y: np.ndarray, centred: bool) -> pm.Model:
        with pm.Model() as model:
            alpha, beta = pm.Normal("alpha", 0, 1), pm.Normal("beta", 0, 1)
            sd = pm.HalfNormal("sd", 1)
            u = latent_models.effects("u", sd, centred, shape=int(self.group.max()) + 1)
            eta = alpha + beta * self.x + u[self.group]
            if self.link == "logit":
                pm.Bernoulli("y", logit_p=eta, observed=y)
            else:
                pm.Poisson("y", pm.math.exp(eta), observed=y)
        return model

    def quantities(self, values: Mapping[str, np.ndarray], y: np.ndarray) -> dict[str, np.ndarray]:
        """What is ranked, at each draw: the first scalar of each variable, and the fit."""
        log_likelihood = self.distribution(values).logpmf(y).sum(axis=1)
        return {name: v[:, 0] for name, v in values.items()} | {"log likelihood": log_likelihood}


def _ranks_of_truth(link: str, seed: int) -> tuple[str, dict[str, int]]:
    """The method and the ranks for 20 groups of four rows. Odd seeds take the centred form."""
    rng = np.random.default_rng(seed)
    hierarchy = Hierarchy(link, np.arange(80) // 4, rng.normal(size=80))
    alpha, beta, signed_sd = rng.normal(size=(3, 1, 1))
    sd = abs(signed_sd)
    truth = {"alpha": alpha, "beta": beta, "sd": sd, "u": rng.normal(0, sd, (1, 20))}
    y = hierarchy.distribution(truth).rvs((1, 80), random_state=rng)[0]
    model = hierarchy.model(y, centred=seed % 2 == 1)
    posterior = bd.sample(model, _DRAWS, chains=_CHAINS, random_seed=rng, quiet=True).posterior
    draws = {
        name: posterior[name].to_numpy().reshape(_CHAINS * _DRAWS, -1)[::_THINNING]
        for name in truth
    }
    true, drawn = hierarchy.quantities(truth, y), hierarchy.quantities(draws, y)
    return posterior.attrs["method"], {name: int(np.sum(drawn[name] < true[name])) for name in true}


def ranks(data_sets: int = 400) -> None:
    """The ranks in ten bins, and the p-value of a χ² test of their uniformity."""
    for link in _LINKS:
        with ProcessPoolExecutor(2) as pool:
            runs = list(pool.map(_ranks_of_truth, repeat(link), range(data_sets)))
        methods, found = zip(*runs, strict=True)
        print(f"{link} link, {data_sets} data sets: {dict(collections.Counter(methods))}")
        for name in found[0]:
            counts, _ = np.histogram([own[name] for own in found], 10, (0, _RANKS))
            print(f"  {name:15} p = {stats.chisquare(counts).pvalue:.3f}  {counts}", flush=True)


def _large_model(link: str, rows: int) -> pm.Model:
    rng = np.random.default_rng(rows)
    groups = rows // 100
    hierarchy = Hierarchy(link, rng.integers(groups, size=rows), rng.normal(size=rows))
    truth = {"alpha": np.array(-0.5), "beta": np.array(0.5), "u": rng.normal(0, 0.7, (1, groups))}
    y = hierarchy.distribution(truth).rvs((1, rows), random_state=rng)[0]
    return hierarchy.model(y, centred=False)


def _time_and_memory(link: str, rows: int) -> str:
    bd.sample(_large_model(link, 1000), random_seed=0, quiet=True)
    model = _large_model(link, rows)
    began = time.perf_counter()
    posterior = bd.sample(model, random_seed=1, quiet=True).posterior
    seconds = time.perf_counter() - began
    kilobytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return (
        f"{link} link, {rows:,} rows: {posterior.attrs['method']}, {seconds:.3g} s, "
        f"{kilobytes / 1000:,.0f} MB, worst ESS {references.least_ess(posterior, model):,.0f}"
    )


def scaling(*sizes: int) -> None:
    """The memory is that of the whole process, with PyMC and the draws."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for link in _LINKS:
            for rows in sizes or (10_000, 100_000, 1_000_000):
                print(pool.submit(_time_and_memory, link, rows).result(), flush=True)


if __name__ == "__main__":
    parts = {"ranks": ranks, "scaling": scaling}
    for part in sys.argv[1:2] or parts:
        parts[part](*map(int, sys.argv[2:]))
