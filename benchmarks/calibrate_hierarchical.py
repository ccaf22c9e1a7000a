"""How often 95% intervals cover the truth: ``python -m benchmarks.calibrate_hierarchical``."""

from collections.abc import Callable
from typing import Any

import numpy as np

import bayes_dens as bd

#: A model, its data with any extras, and the truth. Data has one row, and a column a group.
type Case = tuple[bd.ConjugateModel, dict[str, Any], np.ndarray]

#: Intervals for each cell of the table, from as many data sets as that takes.
INTERVALS = 2000
#: Data sets for each cell of the table of rates.
DATA_SETS = 200


def _normal(rng: np.random.Generator, groups: int) -> Case:
    se = rng.uniform(0.5, 1.5, groups)
    truth = rng.normal(0, rng.choice([0.5, 1, 2]), groups)
    return bd.NormalMean("reference", sigma=se), {"data": rng.normal(truth, se)[None]}, truth


def _binomial(rng: np.random.Generator, groups: int) -> Case:
    n = rng.integers(10, 100, (1, groups))
    truth = rng.beta(*rng.choice([10, 40, 160]) * np.array([0.2, 0.8]), groups)
    return bd.BetaBinomial(), {"data": rng.binomial(n, truth), "trials": n}, truth


def _poisson(rng: np.random.Generator, groups: int) -> Case:
    exposure = rng.uniform(2, 20, (1, groups))
    shape = rng.choice([2, 8, 32])
    truth = rng.gamma(shape, 1 / shape, groups)
    data = {"data": rng.poisson(truth * exposure), "exposure": exposure}
    return bd.GammaPoisson("reference"), data, truth


def coverage(simulate: Callable[[np.random.Generator, int], Case], groups: int) -> np.ndarray:
    """That of `Hierarchical`, and that of a fit under the prior from ``fit_prior``."""
    rng = np.random.default_rng(groups)
    hits = []
    for _ in range(max(INTERVALS // groups, 100)):
        model, data, truth = simulate(rng, groups)
        fits = bd.Hierarchical(model), model.fit_prior(**data, dim=0)
        ends = [each.fit(**data, dim=0).posterior.eti(0.95) for each in fits]
        hits.append([np.mean((lower < truth) & (truth < upper)) for lower, upper in ends])
    return np.mean(hits, axis=0)


def coverage_of_rates(rate: float, groups: int) -> np.ndarray:
    """That of the population's mean, and that of the groups, under the default for a Beta.

    The log odds' spread is about 0.25, 0.5 or 1, and each group has 10 to 100 trials.
    """
    rng = np.random.default_rng([groups, round(1000 * rate)])
    hits = []
    for _ in range(DATA_SETS):
        n = rng.integers(10, 100, groups)
        spread = rng.choice([0.25, 0.5, 1])
        truth = rng.beta(1 / (spread**2 * (1 - rate)), 1 / (spread**2 * rate), groups)
        k = rng.binomial(n, truth)
        fit = bd.Hierarchical(bd.BetaBinomial).fit(k, trials=n, by=np.arange(groups))
        levels = fit.population["mean"].raw.cdf(rate), fit.posterior.raw.cdf(truth)
        hits.append([np.mean(abs(each - 0.5) < 0.475) for each in levels])
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    for rate in 0.002, 0.02, 0.2, 0.5, 0.998:
        cells = (" / ".join(f"{c:.1%}" for c in coverage_of_rates(rate, g)) for g in (5, 20, 70))
        print(f"| {rate} | {' | '.join(cells)} |", flush=True)
    for simulate in _normal, _binomial, _poisson:
        cells = (" / ".join(f"{c:.1%}" for c in coverage(simulate, g)) for g in (5, 8, 20, 70))
        print(f"| {simulate.__name__[1:]} | {' | '.join(cells)} |", flush=True)
