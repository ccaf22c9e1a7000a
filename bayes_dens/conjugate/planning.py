"""How often an experiment of a given size will be decided, and how often wrongly."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .._data.arguments import Seed, check_size_limit, choice, generator, probability, whole_number
from .._data.arrays import REAL, Domain, floats
from .._data.groups import Rows
from .._data.labels import Labels
from .._data.observations import CHUNK
from .._data.request import with_defaults
from .._numerics.special import quiet
from .._types import Array, Data
from .._waiting import with_progress
from ..decisions.order import prob_best
from ..decisions.tables import ExperimentPlan
from ..display import listing
from ..distributions.multivariate.joint import marginals
from ..statistics import Statistics
from .binding import Aligned, at_cells, compared, reduce_rows
from .digest import Digest
from .family import Family, as_tuple

MAX_ARMS = 100
#: The most arms that a plan simulates, over all its experiments and sizes.
MAX_SIMULATED = 10_000_000
_SIZE = Domain("whole numbers from 1 to 1e12", 1, 1e12, whole=True)
#: Posterior draws an experiment, in rounds, until its ``p_best`` is clearly on one side of
#: the threshold. They trade the cost of draws against that of quadrature, and not accuracy.
_DRAWS = (16, 48, 128, 320, 1024)
#: "Clearly" is a binomial tail below this, the most that a round errs for one experiment.
_DOUBT = 1e-3
#: The powers of ``sigma`` that may be a model's unknown.
_SPREADS = {"sigma2": 2, "tau": -2}


def plan(
    model: Family[Any],
    truth: Data,
    n: Data,
    threshold: float,
    best: str,
    simulations: int,
    random_seed: Seed,
) -> ExperimentPlan:
    """See `ConjugateModel.plan`."""
    if probability(threshold, "threshold") <= 0.5:
        raise ValueError(f"threshold must be above 0.5, so that one arm wins, not {threshold}.")
    sign = 1 if choice(best, "best", ("max", "min")) == "max" else -1
    simulations = whole_number(simulations, "simulations", 1)
    rng = generator(random_seed)
    family, names, unknowns = _arms(model, truth)
    arms = len(names)
    rows = _rows(n, names)
    sizes = rows.mean(axis=1).round().astype(np.int64)
    fix = "Ask for fewer simulations or sizes."
    check_size_limit(simulations * arms * len(sizes), "The experiments", fix, MAX_SIMULATED)

    # To call one of two equal arms the best is wrong, so equal arms give the rate of false alarms.
    values = sign * np.broadcast_to(quiet(family.quantity_at)(*unknowns), arms)
    is_best = np.isclose(values, values.max(), rtol=1e-14, atol=0)
    is_right = is_best & (is_best.sum() == 1)

    decided, wrong = np.zeros((2, len(sizes)))
    step = 16 * CHUNK // (arms * _DRAWS[-1])
    largest_first = np.argsort(-sizes)  # a size that is past a limit is refused at once
    for i in with_progress(largest_first, "plan"):
        for start in with_progress(range(0, simulations, step), f"plan, n = {sizes[i]:,}"):
            shape = (min(step, simulations - start), arms)
            truths = [np.broadcast_to(each, shape) for each in unknowns]
            statistics = _simulate(family, rng, rows[i], truths, simulations)
            winner = _winners(family, statistics, sign, threshold, rng)
            decided[i] += np.sum(winner >= 0)
            wrong[i] += np.sum((winner >= 0) & ~is_right[winner])
    by_arm = {f"n_{name}": ("n", column) for name, column in zip(names, rows.T, strict=True)}
    return ExperimentPlan(
        {"p_decided": ("n", decided / simulations), "p_wrong": ("n", wrong / simulations)},
        coords={"n": sizes} | (by_arm if np.ptp(rows, axis=1).any() else {}),
        attrs={"threshold": float(threshold), "best": best, "simulations": simulations},
    )


def _rows(n: Data, arms: list[Hashable]) -> Array:
    """The size of each arm (a column) in each distinct design (a row)."""
    by_arm = isinstance(n, Mapping) or (isinstance(n, pd.Series) and n.index.isin(arms).any())
    if by_arm and set(n.keys()) != set(arms):
        raise ValueError(f"n must name the arms {listing(arms)}, not {listing(n.keys())}.")
    sizes = [np.atleast_1d(floats(n[arm] if by_arm else n, "n")) for arm in arms]
    shapes = {(1,), (max(map(len, sizes)),)}
    if any(each.shape not in shapes or not len(each) or np.isnan(each).any() for each in sizes):
        raise ValueError(
            "n must be a number of rows an arm, a list of them, or a dict by arm of numbers or "
            f"equally long lists; not {n!r:.80}."
        )
    rows = np.column_stack(np.broadcast_arrays(*sizes))
    _SIZE.require(rows, "n")
    return pd.DataFrame(rows).drop_duplicates().to_numpy(np.int64)


def _arms(model: Family[Any], truth: Data) -> tuple[Family[Any], list[Hashable], list[Array]]:
    """The family bound to the arms, their labels, and each unknown's true value in each arm."""
    title = type(model).__name__
    is_vector = any(parameter.ndim for parameter in model.family.parameters.values())
    if is_vector or getattr(model.family, "is_circular", False):
        raise TypeError(f"plan ranks arms by one number, which {title} does not give.")
    if isinstance(truth, pd.DataFrame):
        truth = truth.to_dict("index")
    elif isinstance(truth, pd.Series):
        truth = truth.to_frame().to_dict("index")  # which refuses repeated labels
        truth = {arm: next(iter(row.values())) for arm, row in truth.items()}
    if not isinstance(truth, Mapping) or not 2 <= len(truth) <= MAX_ARMS:
        raise ValueError(
            f"truth must be a dict of 2 to {MAX_ARMS} arms, each with its {listing(model.unknowns)}"
            f", as in {{'A': ..., 'B': ...}}; not {truth!r:.80}."
        )
    unknowns = np.array([_true_values(model, *item) for item in truth.items()]).T
    own = model.setting.labels
    groups = Labels(own.dims[:1] if own and own.dims else ["arm"], [tuple(truth)])
    aligned = Aligned.of(model, Digest(Statistics(n=np.zeros(len(truth))), groups))
    if aligned.shape != groups.shape:
        raise ValueError("To plan, the prior and the known values may differ only by arm.")
    priors = marginals(aligned.family.prior, model.unknowns)
    for (name, prior), values in zip(priors.items(), unknowns, strict=True):
        low, high = prior.entries()[()].raw.support()
        if (outside := ~((values > np.minimum(low, 0)) & (values < high))).any():
            raise ValueError(f"truth has {name} = {values[outside][0]:g}, outside its range.")
    return aligned.family, list(truth), list(unknowns)


def _true_values(model: Family[Any], arm: Hashable, given: Data) -> Array:
    """One arm's unknowns in order, from a number or a dict."""
    given = dict(given) if isinstance(given, Mapping | pd.Series) else {model.unknowns[0]: given}
    for name, power in _SPREADS.items():
        if name in model.unknowns and name not in given and "sigma" in given:
            sigma = floats(given.pop("sigma"), "truth")
            given[name] = np.sign(sigma) * sigma**power
    if set(given) != set(model.unknowns) or any(np.ndim(each) for each in given.values()):
        raise ValueError(
            f"truth[{arm!r}] must give one number for each of {listing(model.unknowns)}, in a dict."
        )
    values = floats([given[name] for name in model.unknowns], "truth")
    REAL.require(values, "truth")
    return values


@quiet
def _simulate(
    family: Family[Any], rng: np.random.Generator, n: Array, truths: list[Array], simulations: int
) -> Statistics:
    """The statistics of each arm's ``n`` rows: drawn directly or, failing that, from rows."""
    shape = truths[0].shape
    counts = np.full(shape, n)
    if (parts := family.simulate_statistics(rng, counts, *truths)) is not None:
        return Statistics(n=counts.astype(float), **parts)
    fix = "Ask for fewer, or give the model a simulate_statistics."
    check_size_limit(int(n.max()) * simulations * shape[1], "The simulated rows", fix)
    defaults = with_defaults(f"{type(family).__name__}.plan", family.extras, {})
    extras = {key: np.asarray(value, float) for key, value in defaults.items()}

    def chunk(start: int, stop: int) -> Statistics:
        length = stop - start
        each = (np.broadcast_to(values, (length, *shape)) for values in truths)
        x = np.asarray(family.simulate(rng, *each, **extras), float)
        rows = Rows(length, shape)
        if start >= n.min():  # some arms have all their rows
            kept = np.flatnonzero(np.broadcast_to(start < n, x.shape))
            rows, x = rows.taken(kept), x.ravel()[kept]
        return reduce_rows(family, rows, {"x": x, **extras})

    step = max(CHUNK // counts.size, 1)
    cuts = np.union1d(np.arange(0, n.max(), step), n).tolist()
    return functools.reduce(Statistics.merge, map(chunk, cuts, cuts[1:]))


@quiet
def _winners(
    family: Family[Any], s: Statistics, sign: int, threshold: float, rng: np.random.Generator
) -> Array:
    """In each experiment (a row of arms), the arm whose ``p_best`` reaches the threshold, or -1.

    Posterior draws settle the clear experiments, and quadrature the close ones.
    """
    shape = s.n.shape
    posterior = family.update(s).plain.broadcast(shape)
    winner = np.full(shape[0], -1)
    wins = np.zeros(shape, dtype=int)
    close = np.flatnonzero(np.broadcast_to(posterior.raw.proper(), shape).all(axis=1))
    for draws, total in zip(_DRAWS, np.cumsum(_DRAWS), strict=True):
        some = posterior.map_batch(lambda values: values[close])  # noqa: B023 (used at once)
        sample = some.raw.sample(rng, (draws, *some.batch_shape))
        values = np.moveaxis(sign * family.quantity_at(*as_tuple(sample)), -1, 0).copy()
        leads = values == values.max(axis=0)
        wins[close] += (leads & (leads.sum(axis=0) == 1)).sum(axis=1).T
        most = wins[close].max(axis=1)
        above = special.bdtrc(most - 1, total, threshold) < _DOUBT
        below = special.bdtr(most, total, threshold) < _DOUBT
        winner[close[above]] = wins[close[above]].argmax(axis=1)
        close = close[~above & ~below]
        if not len(close):
            return winner
    cells = np.arange(wins.size).reshape(shape)[close]
    arms = compared(at_cells(family, shape, cells), posterior.at_cells(shape, cells)).posterior
    chances = prob_best(arms.broadcast(cells.shape), sign)
    winner[close] = np.where(chances.max(axis=1) >= threshold, chances.argmax(axis=1), -1)
    return winner
