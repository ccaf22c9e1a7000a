"""Draws against exact marginals or against reference draws, in units of Monte Carlo error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpy.polynomial.legendre import legvander
from scipy.special import ndtri

from ..._data.arguments import CI_PROB
from ..._numerics.special import EPS, TINY, quiet
from ..._numerics.threads import in_blocks
from ..._types import Array, Shape
from ...distributions.base import Distribution
from ...distributions.scalar.univariate import Univariate
from ...ppl.draws import Draws
from ...ppl.points import Points, count_of, pick
from ...results.convergence import autocorrelation_times, failure
from ...results.export import Layout
from ...results.summary import exact_columns, interval_columns
from ..claims import CheckSetup, Density, scalar_names
from ..verdict import Finding

#: The chance that one run of a right claim exceeds the threshold, over all its comparisons. A
#: choice: a run that does is repeated, so false alarms are far rarer, at little cost in power.
FALSE_ALARM = 0.002
#: The most pairs of scalars whose dependence is compared; they are chosen at random. Each takes an
#: estimate of the ESS, and raises the threshold.
_MAX_PAIRS = 300
#: The powers of a rank whose means are compared. The 16th puts 83% of its mean on the outer tenth.
_POWERS = {"location": 1, "spread": 2, "tail weight": 16}
#: The shape of a marginal is compared in Legendre polynomials of its rank up to this degree, and in
#: so many bins of equal probability. Choices: at the least ESS accepted, a bin is worth 25 draws.
_DEGREE = 6
_BINS = 16
#: Moments and shapes each get one in so many of the false alarms, as another test often precedes.
_SHARES = 10

#: Named functions of the ranks of some draws, each by chain and draw.
type Statistics = Iterator[tuple[str, Array]]

_ENDS = interval_columns(CI_PROB, "eti")
_TAIL = (1 - CI_PROB) / 2
MEASURES = ("mean", "sd", *_ENDS)


@dataclass(frozen=True)
class McmcResult(Finding):
    """The outcome of the MCMC test.

    Attributes
    ----------
    max_z, threshold : float
        The largest difference in units of its Monte Carlo error, and the most that chance explains.
    detectable : float
        The shift, in posterior standard deviations, that this run would catch 95% of the time.
    """

    max_z: float = np.nan
    threshold: float = np.nan
    detectable: float = np.nan


class ScalarBlock(NamedTuple):
    """One entry of a variable over its batch: row names, draws ``(chain, draw, *batch)``, claim."""

    rows: list[str]
    draws: Any
    exact: Univariate | None
    batch: Shape


def blocks(
    layouts: dict[str, Layout], marginals: dict[str, Distribution], draws: Draws | None
) -> Iterator[ScalarBlock]:
    """Each distinct entry of each variable, the claimed ones first."""
    for name, marginal in marginals.items():
        layout = layouts[name]
        whole: Any = draws and draws.points[name]
        batch = layout.shape[: len(layout.shape) - marginal.event_ndim]
        for place, scalar in marginal.entries().items():
            rows = layout.cell_names(name, (cell + place for cell in np.ndindex(batch)))
            # Angles are taken within one turn about the marginal's mode.
            values = scalar.raw.unwrap(whole[..., *place]) if draws else None
            yield ScalarBlock(rows, values, scalar, batch)
    for name, layout in layouts.items():
        if draws and name not in marginals:
            yield ScalarBlock(scalar_names(name, layout), draws.points[name], None, layout.shape)


def arviz_columns(draws: Array) -> dict[str, Array]:
    """The columns of ``az.summary``, and ``stuck``, for draws ``(chain, draw, ...)``.

    The draws are standardised first, because ArviZ's diagnostics have an absolute cut-off.
    """
    draws = np.moveaxis(draws, (0, 1), (-2, -1)).astype(float)
    pooled = (-2, -1)
    levels = [_TAIL, 0.5, 1 - _TAIL, 1 - CI_PROB, CI_PROB]  # ArviZ's tail ESS is at the last two
    low, centre, high, *ends = np.quantile(draws, levels, axis=pooled)
    width = np.abs(draws - centre[..., None, None]).max(axis=pooled)
    standard = (draws - centre[..., None, None]) / np.maximum(width, TINY)[..., None, None]
    squares = (standard - standard.mean(axis=pooled, keepdims=True)) ** 2
    tails = (draws <= end[..., None, None] for end in ends)
    of_mean, of_squares, *of_tails = map(_ess, [standard, squares, *tails])
    sd = width * standard.std(axis=pooled, ddof=1)
    variance_error = np.sqrt(squares.var(axis=pooled) / of_squares)
    columns = {
        "mean": centre + width * standard.mean(axis=pooled),
        "sd": sd,
        _ENDS[0]: low,
        _ENDS[1]: high,
        "ess_bulk": array_stats.ess(standard, method="bulk"),
        "ess_tail": np.minimum(*of_tails),
        "r_hat": array_stats.rhat(standard),
        "mcse_mean": sd / np.sqrt(of_mean),
        "mcse_sd": width * variance_error / (2 * standard.std(axis=pooled)),
    }
    return columns | {"stuck": (np.ptp(standard, axis=-1) == 0).any(axis=-1)}


def _scores(exact: Univariate, draws: Array, rng: np.random.Generator) -> Array:
    """The draws through the exact CDF and the normal quantile: standard normal if it is right.

    For a discrete claim these are the randomised quantile residuals of Dunn and Smyth (1996).
    """
    mass = exact.raw.cdf(draws.astype(float))
    if exact.is_discrete:
        mass = mass - rng.random(mass.shape) * (mass - exact.raw.cdf(draws - 1.0))
    return ndtri(np.clip(mass, EPS, 1 - EPS))


def _z_columns(scores: Array, ess_bulk: Array, ess_tail: Array) -> list[Array]:
    """Mean, spread and both tail masses of the scores, against those of a standard normal."""
    pooled = (0, 1)
    edge = -ndtri(_TAIL)
    squares = (scores - scores.mean(axis=pooled)) ** 2
    ess_spread = _ess(np.moveaxis(squares, pooled, (-2, -1)))
    tail_error = np.sqrt(_TAIL * (1 - _TAIL) / ess_tail)
    return [
        scores.mean(axis=pooled) * np.sqrt(ess_bulk),
        # The cube root of Wilson and Hilferty (1931) makes a variance's error normal.
        (np.cbrt(squares.mean(axis=pooled)) - 1) * np.sqrt(4.5 * ess_spread),
        (_TAIL - (scores < -edge).mean(axis=pooled)) / tail_error,
        ((scores > edge).mean(axis=pooled) - _TAIL) / tail_error,
    ]


def _too_coarse(exact: Univariate, draws: Array) -> Array:
    """Whether neighbouring floats at the draws' ends or middle hold a visible part of the mass."""
    places = np.quantile(draws, [0.002, 0.5, 0.998], axis=(0, 1), method="nearest")
    reach = 2 * EPS * np.abs(places) + 1e-300
    return ((exact.raw.cdf(places + reach) - exact.raw.cdf(places - reach)) > 0.01).any(axis=0)


@quiet  # stuck or infinite draws give NaN diagnostics, which `why_unreliable` reports
def summary_table(found: Iterator[ScalarBlock], rng: np.random.Generator) -> pd.DataFrame:
    """``az.summary`` beside the exact values and z-scores, with two columns for `judge`."""
    parts = []
    for rows, draws, exact, batch in found:
        columns = {} if draws is None else arviz_columns(draws)
        if exact is not None:
            claimed = exact_columns(exact, CI_PROB, "eti")
            columns |= {f"exact_{key}": v for key, v in zip(MEASURES, claimed, strict=True)}
        if exact is not None and draws is not None:
            scores = _scores(exact, draws, rng)
            if exact.is_discrete:  # ties make the raw draws' diagnostics meaningless
                smooth = arviz_columns(scores)
                columns |= {key: smooth[key] for key in ("ess_bulk", "ess_tail", "r_hat")}
                expected = np.exp(exact.raw.logpdf(draws[0, 0])) > 1 - 10 / draws.shape[1]
                columns["stuck"] &= ~expected
            else:
                columns["coarse"] = _too_coarse(exact, draws)
            z = _z_columns(scores, columns["ess_bulk"], columns["ess_tail"])
            columns |= {f"z_{key}": v for key, v in zip(MEASURES, z, strict=True)}
        elif draws is not None and draws.dtype.kind != "f":  # a discrete variable may be certain
            constant = np.ptp(draws, axis=(0, 1)) == 0
            columns["stuck"] = np.zeros(batch, dtype=bool)
            columns["r_hat"] = np.where(constant, 1.0, columns["r_hat"])
        if columns:
            values = [np.broadcast_to(column, batch).ravel() for column in columns.values()]
            parts.append(pd.DataFrame(np.array(values, dtype=float).T, rows, list(columns)))
    return pd.concat(parts) if parts else pd.DataFrame()


def why_unreliable(table: pd.DataFrame, draws: Draws) -> str | None:
    """Why the draws of a `summary_table` cannot be trusted, if they cannot."""
    columns = dict(zip(table.columns, table.to_numpy().T, strict=True))
    if np.any(coarse := columns.get("coarse", 0) == 1):
        return f"floats are too coarse for the posterior of {table.index[np.argmax(coarse)]}"
    if not np.all(finite := np.isfinite(columns["mean"])):
        return f"draws of {table.index[finite.argmin()]} are not finite"
    ess = np.minimum(columns["ess_bulk"], columns["ess_tail"])
    stuck = columns["stuck"] == 1
    divergences = int(np.sum(draws.statistics.get("diverging", 0)))
    return failure(list(table.index), columns["r_hat"], ess, stuck=stuck, divergences=divergences)


def threshold(comparisons: float) -> float:
    """Bonferroni's limit on so many z-scores: chance exceeds it with probability `FALSE_ALARM`."""
    return float(-ndtri(FALSE_ALARM / (2 * comparisons)))


def verdict_on(subjects: Sequence[str], z: Array, ess: float, tests: int = 1) -> McmcResult:
    """The verdict on the z-scores of ``subjects``, with one share in ``tests`` of false alarms."""
    worst = int(np.nanargmax(np.abs(z)))
    largest = float(abs(z[worst]))
    limit = threshold(tests * len(z))
    detectable = float((limit + ndtri(0.95)) / np.sqrt(ess))
    if largest > limit:
        reason = f"is off by {largest:.1f} Monte Carlo errors; chance explains {limit:.1f}"
        return McmcResult("disagree", f"{subjects[worst]} {reason}", largest, limit, detectable)
    reason = f"all {len(z)} differences are within {largest:.1f} Monte Carlo errors"
    return McmcResult("agree", f"{reason} (limit {limit:.1f})", largest, limit, detectable)


def judge(table: pd.DataFrame, draws: Draws) -> McmcResult:
    """The verdict on a `summary_table`."""
    if "z_mean" not in table.columns:
        return McmcResult("not applicable", "a log-density function has no marginals to compare")
    if problem := why_unreliable(table, draws):
        return McmcResult("inconclusive", problem)
    claimed = ~np.isnan(table["z_mean"].to_numpy())
    if not claimed.any():
        return McmcResult("inconclusive", "the claim has no CDF to compare the draws with")
    measures = [key for key in MEASURES if f"z_{key}" in table.columns]
    z = np.concatenate([table[f"z_{key}"].to_numpy()[claimed] for key in measures])
    subjects = [f"the {key} of {row}" for key in measures for row in table.index[claimed]]
    return verdict_on(subjects, z, table["ess_bulk"].to_numpy()[claimed].min())


def reference_count(size: int) -> int:
    """How many reference draws of ``size`` scalars: far more than a sampler's, if cheap."""
    return 4 * int(np.clip(1e6 / size, 500, 10_000))


def as_chains(points: Points, chains: int) -> Draws:
    """The points as so many chains of equal length; any that are left over are dropped."""
    length = count_of(points) // chains
    kept = pick(points, slice(chains * length))
    return Draws({name: v.reshape(chains, length, *v.shape[1:]) for name, v in kept.items()}, {})


@quiet  # a constant statistic has no z-score
def two_sample_test(
    setup: CheckSetup,
    draws: Draws,
    reference: Draws,
    log_density: Density,
    independent: bool,
    batch: Shape = (),
) -> McmcResult:
    """Do both hold the same joint distribution of the variables of the ``setup``?

    Every quantity becomes its rank among the reference's, from -1 to 1. The means of those ranks,
    of their powers, and of products of those in pairs are compared. The rank of ``log_density`` is
    among them, as it depends on all scalars at once. Pairs stay within one cell of ``batch``. If
    all those agree, the whole shape of each quantity's distribution is compared. The draws of an
    ``independent`` reference need no estimate of their ESS.
    """
    layouts, cells = setup.layouts, int(np.prod(batch))
    names = np.hstack([np.reshape(scalar_names(*item), (cells, -1)) for item in layouts.items()])
    pairs = _pairs(cells, names.shape[1], setup.rng)
    few = pairs[: _MAX_PAIRS // 10]
    names = np.append(names, f"the log density of {', '.join(layouts)}")

    def quantities(source: Draws) -> Array:
        """By quantity, chain and draw."""
        flat = source.flat()
        scalars = np.dstack([flat[name].reshape(len(flat[name]), cells, -1) for name in layouts])
        columns = np.column_stack([scalars.reshape(len(scalars), -1), log_density(flat)])
        return columns.T.reshape(len(names), source.chains, -1)

    sides = [quantities(draws), quantities(reference)]
    scale = np.sort(sides[1].reshape(len(names), -1), axis=1)
    ranks = [_ranks(side, scale) for side in sides]

    def moments(side: Array) -> Statistics:
        for name, rank in zip(names, side, strict=True):
            yield from ((f"the {what} of {name}", rank**power) for what, power in _POWERS.items())
        yield from dependence(names, side, pairs, np.concatenate([few, few[:, ::-1]]))

    result = _compare(moments, ranks, independent)
    if result.verdict == "disagree":
        return result
    limit = threshold(_SHARES * len(names) * (_DEGREE - 2 + _BINS))
    shape = _compare(lambda side: _shapes(names, side), ranks, independent, screen=limit)
    return replace(shape, detectable=result.detectable) if shape.verdict == "disagree" else result


def _compare(
    statistics: Callable[..., Statistics], ranks: list[Array], independent: bool, screen: float = 0
) -> McmcResult:
    """The verdict on how each statistic's mean differs between the two samples' ``ranks``.

    An ESS takes time, so it is estimated only where independent draws would exceed ``screen``.
    """
    subjects, z, sizes = [], [], []
    for (subject, one), (_, other) in zip(*map(statistics, ranks), strict=True):
        gap = abs(one.mean() - other.mean()) / np.sqrt((one.var() + other.var()) / 2)
        size = 1 / (1 / one.size + 1 / other.size)
        if gap * np.sqrt(size) > screen:
            size = 1 / (1 / _ess(one) + 1 / (other.size if independent else _ess(other)))
        subjects.append(subject)
        z.append(gap * np.sqrt(size))
        sizes.append(size)
    return verdict_on(subjects, np.nan_to_num(z, posinf=np.inf), min(sizes), tests=_SHARES)


def dependence(names: Array, ranks: Array, pairs: Array, ordered: Array) -> Statistics:
    """Products of the ranks in ``pairs``, and of one's square with the other if ``ordered``."""
    for i, j in pairs:
        yield f"the dependence of {names[i]} and {names[j]}", ranks[i] * ranks[j]
    for i, j in ordered:
        spread = ranks[i] ** 2 - 1 / 3
        yield f"the dependence of the spread of {names[i]} on {names[j]}", spread * ranks[j]


def _shapes(names: Array, ranks: Array) -> Statistics:
    """Legendre polynomials of each rank, and whether it is in each bin.

    The polynomials, the components of Neyman's smooth test, see skewness and other broad
    departures; bins see gaps and spikes. Degrees 1 and 2 are location and spread, and are left out.
    """
    for name, rank in zip(names, ranks, strict=True):
        skewness, *higher = np.moveaxis(legvander(rank, _DEGREE), -1, 0)[3:]
        yield f"the skewness of {name}", skewness
        yield from ((f"the shape of {name}", polynomial) for polynomial in higher)
        bins = np.minimum((rank + 1) * (_BINS / 2), _BINS - 1).astype(int)
        yield from ((f"the histogram of {name}", 1.0 * (bins == i)) for i in range(_BINS))


def _ess(statistics: Array) -> Array:
    """Of the mean of each, from ``(..., chain, draw)``; a constant has no autocorrelation."""
    *batch, chains, draws = statistics.shape
    rows = statistics.reshape(-1, chains, draws)

    def times(some: slice) -> Array:
        return autocorrelation_times(np.moveaxis(rows[some], 0, 2))

    found = in_blocks(times, len(rows), 16, 30 * chains * draws) if draws >= 4 else 1
    return (np.full(len(rows), chains * draws) / found).reshape(batch)


def _pairs(cells: int, size: int, rng: np.random.Generator) -> Array:
    """Pairs, one a row, of flat positions in a table of ``cells`` rows of ``size`` scalars."""
    pairs = np.array(np.triu_indices(size, 1))
    count = cells * pairs.shape[1]
    cell, pair = np.divmod(rng.choice(count, min(count, _MAX_PAIRS), False), max(pairs.shape[1], 1))
    return (cell * size + pairs[:, pair]).T


def _ranks(quantities: Array, scale: Array) -> Array:
    """Mid-ranks among the sorted rows of ``scale``, from -1 to 1."""
    places = [
        row.searchsorted(values, "left") + row.searchsorted(values, "right")
        for values, row in zip(quantities, scale, strict=True)
    ]
    return np.array(places) / scale.shape[1] - 1
