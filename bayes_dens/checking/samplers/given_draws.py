"""Are these draws from the posterior?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ..._data.arguments import Seed, generator
from ..._data.arrays import floats
from ..._types import Array, Data
from ...display import listing
from ...ppl.draws import Draws, read_draws
from ...ppl.generative import generative
from ...ppl.points import Points, count_of, pick, within_float_range
from ...ppl.target import Target, model_target
from ...results.convergence import MIN_ESS_PER_CHAIN
from ...results.export import Layout
from ..claims import CheckSetup
from ..methods.comparison import McmcResult, as_chains, blocks, summary_table, why_unreliable
from ..methods.density import describe, model_density
from ..methods.derived import layout_of
from ..methods.distance import between_draws
from ..methods.mcmc import compare_with, reference_for
from ..report import CheckReport


def check_draws(
    model: pm.Model,
    draws: Mapping[str, Data] | xr.DataTree | xr.Dataset,
    *,
    random_seed: Seed = None,
) -> CheckReport:
    """Are ``draws`` from the posterior of ``model``?

    They are compared in location, spread, shape and dependence, allowing for their autocorrelation.
    The reference is the exact posterior where that can be had, else a run of Laplace HMC if the
    model is a latent Gaussian one, and else a run of PyMC's sampler.

    Parameters
    ----------
    model : pm.Model
    draws : dict or DataTree
        Arrays of shape ``(chain, draw, ...)``, or ``(draw, ...)`` for one chain, without warm-up.
        They may be of some or all variables, and of deterministics.
    random_seed : int or Generator, optional

    Returns
    -------
    CheckReport
        "Inconclusive" if the draws are too few, stuck, or not mixed.

    Examples
    --------
    >>> import numpy as np, pymc as pm
    >>> with pm.Model() as coin:
    ...     heads = pm.Binomial("heads", 50, pm.Beta("p", 2, 2), observed=14)
    >>> p = np.random.default_rng(0).beta(16, 38, size=(4, 1000))
    >>> check_draws(coin, {"p": p}, random_seed=1).verdict
    'agree'
    """
    rng = generator(random_seed)
    target = model_target(model)
    given, layouts = _read(target, draws)
    complete = set(layouts) >= set(target.variables)
    given = _on_constraints(target, given) if complete else given
    count = count_of(given.flat())
    report = CheckReport("Draws", f"{count:,} draws of {', '.join(layouts)}", layouts=layouts)
    if count < (least := 4 * MIN_ESS_PER_CHAIN):
        reason = f"there are {count} draws, fewer than {least}"
        return replace(report, mcmc=McmcResult("inconclusive", reason))
    chains = given
    if given.chains == 1:  # R-hat compares its halves
        chains = given._replace(points=as_chains(given.flat(), 2).points)
    table = summary_table(blocks(layouts, {}, chains), rng)
    report = replace(report, summary=table.drop(columns="stuck"), draws=given)
    if complete and (fault := _impossible(target, given.flat())):
        return replace(report, mcmc=McmcResult("disagree", fault), diagnosis=fault)
    if problem := why_unreliable(table, chains):
        return replace(report, mcmc=McmcResult("inconclusive", problem))

    free = {name: given.flat()[name] for name in target.variables if complete}
    reference = reference_for(target, free, rng)
    if isinstance(reference, McmcResult):
        return replace(report, mcmc=reference)
    result, right = compare_with(reference, CheckSetup(target, layouts, rng), chains)
    first = Draws({name: values[:, :4000] for name, values in right.points.items()}, {})
    truth = summary_table(blocks(layouts, {}, first), rng)
    summary = report.summary.assign(exact_mean=truth["mean"], exact_sd=truth["sd"])
    found = between_draws(given.flat(), right.flat(), layouts)
    diagnosis = _diagnosis(summary) if result.verdict == "disagree" else ""
    return replace(report, summary=summary, mcmc=result, diagnosis=diagnosis, discrepancy=found)


def _read(target: Target, draws: object) -> tuple[Draws, dict[str, Layout]]:
    """The draws in the model's order, and the layouts of the variables that they have."""
    derived = generative(target).deterministics
    statistics = {}
    if isinstance(draws, xr.DataTree) and "posterior" in draws.children:
        statistics = read_draws(draws, {}).statistics
        draws = draws["posterior"]
    if isinstance(draws, xr.DataTree | xr.Dataset):
        found = draws.data_vars
        names = [name for name in target.variables if name in found]
        if len(names) < len(target.variables):  # with all of those, the rest follows
            names += [name for name in derived if name in found]
        draws = {name: found[name] for name in names}
    if not isinstance(draws, Mapping):
        kind = type(draws).__name__
        raise TypeError(f"draws must be a dict of arrays or a DataTree, not {kind}.")
    variables = listing(target.variables)
    if unknown := [key for key in draws if key not in (*target.variables, *derived)]:
        raise ValueError(f"The model has no variable {listing(unknown)}; it has {variables}.")
    if not draws:
        raise ValueError(f"There are no draws of any of the variables {variables}.")
    free = target.layouts()
    layouts = {name: free[name] if name in free else layout_of(target, name) for name in draws}
    points = {k: _with_dtype(target, k, _chains(k, draws[k], layouts[k])) for k in draws}
    if len(shapes := {values.shape[:2] for values in points.values()}) > 1:
        raise ValueError(f"The variables differ in their chains and draws: {listing(shapes)}.")
    return Draws(points, statistics), layouts


def _chains(name: str, values: Data, layout: Layout) -> Array:
    """One variable's draws by chain and draw."""
    if isinstance(values, xr.DataArray) and "draw" in values.dims:
        values = values if "chain" in values.dims else values.expand_dims("chain")
        tree = xr.DataTree.from_dict({"posterior": values.to_dataset(name=name)})
        return read_draws(tree, {name: layout}).points[name]
    array = floats(values, name)
    leading = array.ndim - len(layout.shape)
    if leading not in (1, 2) or array.shape[leading:] != layout.shape:
        wanted = ", ".join(["chain", "draw", *map(str, layout.shape)])
        raise ValueError(f"The draws of {name!r} must have shape ({wanted}), not {array.shape}.")
    if leading == 2 and len(array) > max(array.shape[1], 64):
        raise ValueError(f"The draws of {name!r} have shape {array.shape}; chains must come first.")
    return array if leading == 2 else array[None]


def _with_dtype(target: Target, name: str, values: Array) -> Array:
    discrete = name in target.variables and target.variables[name].discrete
    whole = discrete and np.all(np.abs(values) < 2**62) and np.all(values == np.round(values))
    return values.astype(np.int64 if whole else float)


def _on_constraints(target: Target, draws: Draws) -> Draws:
    """Shares that add up to 1 only as well as a file or float32 held them, made to add up."""
    points = dict(draws.points)
    if tied := [name for name, variable in target.variables.items() if not variable.elementwise]:
        exact = target.constrain(target.unconstrain(draws.flat()))
        for name in tied:
            projected = exact[name].reshape(points[name].shape)
            near = np.abs(projected - points[name]) <= 1e-4 * np.nanmax(np.abs(points[name]))
            points[name] = np.where(near, projected, points[name])
    return draws._replace(points=points)


def _impossible(target: Target, points: Points) -> str | None:
    """A draw to which the model gives no density, if there is one."""
    points = {name: points[name] for name in target.variables}
    for name, values in points.items():
        fractional = values.dtype.kind == "f" and np.isfinite(values).all()
        if target.variables[name].discrete and fractional:
            return f"{name} is discrete, and some of its draws are not whole numbers"
    points = pick(points, within_float_range(points))
    points = pick(points, slice(None, None, 1 + count_of(points) * target.work // 20_000_000))
    # A draw that rounds to the edge of the support says nothing.
    for name, (low, high) in target.bounds.items():
        at_edge = (points[name] == low) | (points[name] == high)
        points = pick(points, ~at_edge.any(axis=tuple(range(1, at_edge.ndim))))
    if not count_of(points):
        return None
    outside = np.flatnonzero(model_density(target, points).value == -np.inf)
    return f"the model has no density at {describe(points, outside[0])}" if len(outside) else None


def _diagnosis(table: pd.DataFrame) -> str:
    """The mean or sd that is furthest off, if any is beyond Monte Carlo error."""
    z = {k: (table[k] - table[f"exact_{k}"]) / table[f"mcse_{k}"] for k in ("mean", "sd")}
    offsets = pd.concat(z).abs().fillna(0)
    if offsets.max() < 4:
        return "each mean and sd looks right, so the fault is in the shape or the dependence"
    key, name = offsets.idxmax()
    row = table.loc[name]
    return f"the {key} of {name} should be about {row[f'exact_{key}']:.4g}, not {row[key]:.4g}"
