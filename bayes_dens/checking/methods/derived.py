"""Claims about what follows from the posterior: a ``Deterministic``, or new data."""

import math
from collections.abc import Mapping

import numpy as np

from ..._numerics.special import quiet
from ...display import array
from ...distributions.scalar.univariate import Univariate
from ...ppl.draws import Draws
from ...ppl.generative import generative
from ...ppl.points import Points, count_of, pick
from ...ppl.target import Target
from ...results.export import Layout
from ..claims import CheckSetup, Claim, read_claim
from ..verdict import Curve, Discrepancy, Finding, combined
from .comparison import as_chains
from .distance import of_marginals
from .exact import MARGIN, cdf_test
from .mcmc import Reference, judge_draws

#: The most values that a test computes: 64 MB of floats. More would buy precision with time.
_BUDGET = 8_000_000
#: The error of a mean over draws is estimated by batch means, from this many batches.
_BATCHES = 40
#: Student's t on those batches exceeds this in fewer than one of 25 million comparisons.
_LIMIT = 7.0
#: The least number of values of new data at which the predictive density is compared.
_PROBES = 48


def split_claim(claim: object, target: Target) -> tuple[object, dict[str, Claim]]:
    """The part about free variables (None if there is none), and the others by name."""
    model = target.graphs.model
    others = {variable.name for variable in (*model.deterministics, *model.observed_RVs)}
    if not isinstance(claim, Mapping) or not others.intersection(claim):
        return claim, {}
    layouts = {name: layout_of(target, name) for name in claim if name in others}
    parts = {name: read_claim({name: claim[name]}, {name: own}) for name, own in layouts.items()}
    return {key: part for key, part in claim.items() if key not in others} or None, parts


def layout_of(target: Target, name: str) -> Layout:
    """Of a ``Deterministic`` or an observed variable."""
    model = generative(target)
    observed = name in model.observed
    value = model.observed[name] if observed else model.derived(name, target.initial())[0]
    return target.layout(name, value.shape)


def derived_test(whole: CheckSetup, name: str, claim: Claim, reference: Reference) -> Finding:
    """Is ``claim`` the posterior of a ``Deterministic``, or the predictive of an observed one?"""
    target, layout = whole.target, layout_of(whole.target, name)
    setup = CheckSetup(target, {name: layout}, whole.rng, claim)
    if name in generative(target).observed:
        return _predictive_test(setup, name, reference)
    size = max(target.graphs.size, math.prod(layout.shape))
    draws = reference.draws(int(np.clip(_BUDGET / size, 4000, 1e6)), setup.rng)
    values = {name: generative(target).derived(name, draws.flat())}
    result: Finding | None = None
    if not (reference.independent and isinstance(claim.factors[0].source, Univariate)):
        first = as_chains(values, draws.chains).points[name][:, :10_000]
        result = judge_draws(setup, Draws({name: first}, {}), dependence=True).result
    if result is None or (reference.independent and result.verdict == "agree"):
        result = cdf_test(setup, name, values[name], reference.origin, reference.error)
    found = of_marginals(setup, values)
    return Finding(combined([result]), result.reason, discrepancy=found, sampled=True)


@quiet  # a claimed density may be zero
def _predictive_test(setup: CheckSetup, name: str, reference: Reference) -> Finding:
    """The predictive density is the posterior mean of the likelihood. Compare it at new values."""
    target, rng, [claim] = setup.target, setup.rng, setup.claim.factors
    model = generative(target)
    values = claim.draw(rng, -(-_PROBES // math.prod(claim.batch)))[name]
    whole = "float" not in target.graphs.model[name].dtype
    if whole != bool(np.all(values == np.round(values))):
        kind = "whole numbers" if whole else "continuous"
        return Finding("disagree", f"{name} is {kind}, and the claim is not")
    claimed = claim.marginals[name].raw.logpdf(values)
    count = int(np.clip(_BUDGET / (len(values) * model.observed[name].size), 400, 1e6))
    draws = reference.draws(count, rng).flat()
    densities = model.likelihoods(name, draws, values)
    if densities[:, 0].shape != claimed.shape:
        raise ValueError(f"The claim for {name!r} must be the distribution of one observation.")
    means = [batch.mean(axis=1) for batch in np.array_split(densities, _BATCHES, axis=1)]
    ratios = np.array(means) / np.exp(claimed)
    ratio = ratios.mean(axis=0)
    error = ratios.std(axis=0, ddof=1) / math.sqrt(_BATCHES)
    tolerance = _LIMIT * error + 10 / densities.shape[1] + MARGIN * reference.error
    # Where a few draws make up the mean, its error is not known.
    usable = np.isfinite(ratio) & (error <= 0.02 * ratio)
    distance = float(np.nanmean(np.clip(1 - ratio, 0, 1)))
    found = Discrepancy(distance, _predictive_curves(setup, name, draws))
    excess = np.where(usable, np.abs(ratio - 1) / tolerance, 0)
    # A claim that is far off leaves no usable ratio. The limit on its distance is a choice.
    if excess.max() > 1 or distance > 0.3:
        worst = np.unravel_index((excess if excess.max() > 1 else -ratio).argmax(), ratio.shape)
        stated = np.exp(claimed[worst])
        reason = f"the density at {array(values[worst])} is {ratio[worst] * stated:.4g}"
        return Finding("disagree", f"{reason}, not {stated:.4g}", discrepancy=found)
    if usable.mean() < 0.5:
        return Finding("inconclusive", "the draws leave the predictive density too uncertain")
    reason = f"{reference.origin} confirms the density to {np.median(tolerance[usable]):.1g}"
    reason += f" of itself, at {usable.sum()} values"
    return Finding("agree", reason, discrepancy=found, sampled=True)


def _predictive_curves(setup: CheckSetup, name: str, draws: Points) -> tuple[Curve, ...]:
    """Of the first observation, if it is a scalar."""
    marginal, shape = setup.claim.marginals[name], setup.layouts[name].shape
    if not isinstance(marginal, Univariate):
        return ()
    ends = [np.ravel(marginal.raw.ppf(np.float64(share)))[0] for share in (0.003, 0.997)]
    if not np.isfinite(ends).all():
        return ()
    x = np.linspace(ends[0], ends[1], 60)
    x = np.unique(np.round(x)) if marginal.is_discrete else x
    grid = np.add.outer(x, np.zeros(shape))
    few = pick(draws, slice(None, None, max(count_of(draws) * grid[0].size // 20_000, 1)))
    true = generative(setup.target).likelihoods(name, few, grid).mean(axis=1)
    logs = np.reshape([marginal.raw.logpdf(grid), np.log(true)], (2, len(x), -1))[..., 0]
    return (Curve(f"new {name}", x, logs[0], logs[1], marginal.is_discrete),)
