"""Whether points before and after a transition have the same distribution.

This is the exact variant of Geweke's (2004) test by Gandy and Scott (2020), with each end paired to
its start. Any function of the variables and the data then has the same mean at both.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.stats import rankdata

from ..._numerics.modes import LogDensity
from ..._numerics.special import quiet
from ..._types import Array
from ...ppl.points import Points, join
from ...ppl.quadrature import unconstrained
from ...ppl.target import Target
from ..claims import Density, scalar_names
from ..methods.comparison import dependence

#: The most scalars of one variable that get a score, and the most pairs; chosen at random.
#: A choice: each scalar takes two more evaluations of the density, and raises the threshold.
_MAX_SCALARS = 8
_MAX_PAIRS = 60


class Features(NamedTuple):
    """Functions of a point, as ranks from -1 to 1: each by start or end, then replicate.

    ``scores`` say how far each scalar is from the peak of its conditional density, in units of that
    density's width. So they see an error that is small beside the prior's spread.
    """

    #: Of every scalar, and of some; by name.
    values: dict[str, Array]
    scores: dict[str, Array]
    density: Array
    #: How far each scalar moves, where 1 is as far as a fresh draw would: the lesser of its moves
    #: within its conditional and, if continuous, within its marginal, which a ridge widens.
    movement: pd.Series


def features(
    target: Target, log_density: Density, start: Points, end: Points, rng: np.random.Generator
) -> Features:
    """``log_density`` takes the starts and then the ends, and knows the data of each."""
    points = join(start, end)
    rows = target.unconstrain(points)
    density = unconstrained(target, log_density)
    level = density(rows)
    values, scores, movement = {}, {}, {}
    for name, layout in target.layouts().items():
        variable, labels = target.variables[name], scalar_names(name, layout)
        columns = range(rows.shape[1])[target.columns[name]]
        scored = rng.permutation(columns)[:_MAX_SCALARS]
        measure = _jumps if variable.discrete else _score
        for i, column in enumerate(columns):
            label = labels[i] if variable.elementwise else f"{name} (direction {i + 1})"
            values[label] = _ranks(rows[:, column])
            movement[label] = 1.0 if variable.discrete else _lost_correlation(values[label])
            if column in scored:
                scores[label], conditional = measure(density, rows, level, column)
                movement[label] = min(movement[label], conditional)
    return Features(values, scores, _ranks(level), pd.Series(movement))


@quiet  # a scalar may be constant
def _lost_correlation(ranks: Array) -> float:
    """One minus the rank correlation of starts and ends."""
    return float(np.nan_to_num(np.mean((ranks[1] - ranks[0]) ** 2) / (2 * ranks.var())))


@quiet  # a step may leave the support
def _score(density: LogDensity, rows: Array, level: Array, column: int) -> tuple[Array, float]:
    """A continuous scalar's score, by finite differences, and its loss of correlation."""
    step = np.zeros(rows.shape[1])
    step[column] = np.nanquantile(np.abs(np.diff(rows[:, column].reshape(2, -1), axis=0)), 0.8) / 2
    above = density(rows + step)
    below = density(rows - step)
    score = (below - above) / np.sqrt(np.abs(2 * level - above - below))
    ranks = _ranks(score if np.isfinite(score).mean() > 0.5 else rows[:, column])
    return ranks, _lost_correlation(ranks)


@quiet  # a neighbour may be impossible
def _jumps(density: LogDensity, rows: Array, level: Array, column: int) -> tuple[Array, float]:
    """A discrete scalar's value, and its changes over those that its neighbours' odds call for."""
    values = rows[:, column]
    odds = np.zeros(len(rows))
    for step in (-1, 1):
        moved = rows.copy()
        moved[:, column] = np.clip(values + step, values.min(), values.max())
        odds += np.nan_to_num(np.exp(density(moved) - level)) * (moved[:, column] != values)
    expected = np.sum(1 - 1 / (1 + odds)) / 2
    changes = np.count_nonzero(np.diff(values.reshape(2, -1), axis=0))
    return _ranks(values), float(changes / expected) if expected > 10 else 1.0


def _ranks(values: Array) -> Array:
    return ((2 * rankdata(np.nan_to_num(values)) - 1) / len(values) - 1).reshape(2, -1)


@quiet  # a statistic that never changes has no z-score
def shifts(found: Features, chains: int, rng: np.random.Generator) -> tuple[pd.Series, float]:
    """The z-score of each statistic's change, and the least effective number of replicates.

    Starts from so many ``chains`` are not independent; 0 stands for independent ones.
    """
    statistics = {"the joint log density": found.density}
    for given, ranks in ("", found.values), (" given the rest", found.scores):
        for name, rank in ranks.items():
            statistics[f"the location of {name}{given}"] = rank
            statistics[f"the spread of {name}{given}"] = rank**2
    ordered = rng.permutation(np.argwhere(~np.eye(len(found.scores), dtype=bool)))[:_MAX_PAIRS]
    pairs = ordered[ordered[:, 0] < ordered[:, 1]]
    names, scores = np.array(list(found.scores)), np.array(list(found.scores.values()))
    statistics |= dependence(names, scores, pairs, ordered)
    changes = np.array([end - start for start, end in statistics.values()])
    sizes = np.full(len(changes), float(changes.shape[1]))
    if chains:
        effective = array_stats.ess(changes.reshape(len(changes), chains, -1), method="mean")
        sizes = np.fmin(sizes, effective)
    z = changes.mean(axis=1) * np.sqrt(sizes / (changes**2).mean(axis=1))
    return pd.Series(np.nan_to_num(z), list(statistics)), float(sizes.min())


def unmoved(start: Points, end: Points) -> list[str]:
    """The continuous variables with a scalar that varies among the starts and never changes."""
    fixed = {k: np.all(v == end[k], axis=0) for k, v in start.items() if v.dtype.kind == "f"}
    return [k for k, same in fixed.items() if np.any(same & (np.ptp(start[k], axis=0) > 0))]
