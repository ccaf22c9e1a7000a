"""`sample` against ``pm.sample`` and, if ``jags`` is on the path, JAGS.

Times are for the whole call on a newly built model in a warm process, per 1,000 effective draws of
the worst population parameter. PyMC gets the better of the centred and non-centred forms. Each
peer runs four chains of 1,000 draws with its own warm-up; JAGS saves only those parameters.
"""

import functools
import gc
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import arviz_stats
import numpy as np
import pymc as pm
import xarray as xr

import bayes_dens as bd
from tests.structure import models

from .harness import Row, timed

type Build = Callable[[], pm.Model]
type Sampler = Callable[..., xr.DataTree]

PYMC = functools.partial(pm.sample, chains=4, quiet=True)
_JAGS_NORMAL = """model {
  mu ~ dnorm(0, 1 / 25)
  tau ~ dt(0, 1 / 25, 1) T(0,)
  for (j in 1:length(y)) { theta[j] ~ dnorm(mu, 1 / tau^2); y[j] ~ dnorm(theta[j], 1 / se[j]^2) }
}"""
_JAGS_BINOMIAL = """model {
  phi ~ dunif(0, 1)
  log_kappa ~ dexp(1.5)
  kappa <- exp(log_kappa)
  for (j in 1:length(y)) {
    theta[j] ~ dbeta(phi * kappa, (1 - phi) * kappa); y[j] ~ dbin(theta[j], n[j])
  }
}"""


def _effective(draws: Sequence[np.ndarray]) -> float:
    """The least bulk effective size of any scalar; arrays are by chain and draw."""
    return min(float(np.min(arviz_stats.ess(v, chain_axis=0, draw_axis=1))) for v in draws)


def cost(sampler: Sampler, build: Build, names: Sequence[str], repeats: int = 1) -> float:
    """Seconds for 1,000 effective draws."""
    warm_up = {"draws": 10, "tune": 10} if sampler is PYMC else {}
    sampler(model=build(), random_seed=0, progressbar=False, **warm_up)
    costs = []
    for seed in range(repeats):
        model = build()
        began = time.perf_counter()
        posterior = sampler(model=model, random_seed=seed, progressbar=False).posterior
        seconds = time.perf_counter() - began
        draws = [posterior[name].to_numpy() for name in names]
        costs.append(1000 * seconds / _effective(draws))
    return float(np.median(costs))


def _jags(text: str, data: dict[str, np.ndarray], names: Sequence[str]) -> float:
    """The same for JAGS."""
    monitors = "\n".join(f"monitor {name}" for name in names)
    script = 'model in "model"\ndata in "data"\ncompile, nchains(4)\ninitialize\nupdate 1000\n'
    columns = (f"{key} <- c({', '.join(map(str, v.tolist()))})\n" for key, v in data.items())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_text(text)
        (folder / "data").write_text("".join(columns))
        (folder / "script").write_text(f"{script}{monitors}\nupdate 1000\ncoda *\nexit\n")
        command = ["jags", "script"]
        seconds = timed(
            lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)
        )
        chains = np.array([np.loadtxt(path)[:, 1] for path in folder.glob("CODAchain*")])
    return 1000 * seconds / _effective(np.split(chains, len(names), axis=1))


def _groups(count: int) -> Iterator[Row]:
    rng = np.random.default_rng(count)
    se = rng.uniform(5, 15, count)
    y = rng.normal(rng.normal(4, 3, count), se)
    n = rng.integers(10, 60, count)
    hits = rng.binomial(n, rng.beta(2, 12, count))
    normal = [functools.partial(models.schools, centred, y, se) for centred in (True, False)]
    binomial = [functools.partial(models.batting, hits, n)]
    for job, forms, names, text, data in (
        ("normal", normal, ["mu", "tau"], _JAGS_NORMAL, {"y": y, "se": se}),
        ("beta-binomial", binomial, ["phi", "log_kappa"], _JAGS_BINOMIAL, {"y": hits, "n": n}),
    ):
        title = f"`sample`: {job}, {count:,} groups"
        ours = cost(bd.sample, forms[0], names, 3)
        yield Row(title, "`pm.sample`", ours, min(cost(PYMC, f, names) for f in forms), 10)
        if shutil.which("jags"):
            yield Row(title, "JAGS", ours, _jags(text, data, names), 2)


def _classics() -> Iterator[Row]:
    for job, build, option, names in (
        ("radon, intercepts", models.radon, False, ["mu_a", "sigma_a", "b", "sigma"]),
        ("radon, slopes too", models.radon, True, ["mu_a", "sigma_a", "mu_b", "sigma_b", "sigma"]),
        ("sleepstudy", models.sleepstudy, False, ["mu", "sd", "sigma"]),
        ("sleepstudy, correlated", models.sleepstudy, True, ["mu", "chol", "sigma"]),
    ):
        forms = [functools.partial(build, option, centred) for centred in (False, True)]
        ours = cost(bd.sample, forms[0], names, 3)
        theirs = min(cost(PYMC, form, names) for form in forms)
        yield Row(f"`sample`: {job}", "`pm.sample`", ours, theirs, 5)


def _one_call(sampler: Sampler, build: Build, seed: int) -> float:
    model = build()
    gc.collect()  # or one sampler pays for the other's graphs
    return timed(lambda: sampler(model=model, random_seed=seed, progressbar=False))


def _little_to_gain() -> Iterator[Row]:
    """The time of the call alone, where nothing collapses or much is left."""
    for job, build in (
        ("logistic regression", models.admissions),
        ("horseshoe regression", models.horseshoe),
        ("Student-t coefficients, gamma precision", models.robust_prior),
    ):
        rounds = [[_one_call(f, build, seed) for f in (bd.sample, PYMC)] for seed in range(6)]
        ours, theirs = np.median(rounds[1:], axis=0)
        yield Row(f"`sample`, one call: {job}", "`pm.sample`", ours, theirs, 0.83)


def run() -> Iterator[Row]:
    for count in (10, 100, 3000):
        yield from _groups(count)
    yield from _classics()
    yield from _little_to_gain()
