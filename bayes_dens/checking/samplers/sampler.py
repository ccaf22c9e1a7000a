"""Does this transition leave the posterior as it is?"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from ..._data.arguments import Seed, check_size_limit, generator, whole_number
from ..._data.arrays import REAL
from ..._numerics.special import quiet
from ..._types import Array, Data
from ..._waiting import with_progress
from ...display import listing
from ...ppl.generative import generative, is_vague
from ...ppl.points import Points, count_of, join, pick, within_float_range
from ...ppl.target import Target, model_target
from ..methods.comparison import McmcResult, threshold, verdict_on
from ..methods.density import describe
from ..methods.mcmc import Reference, reference_for
from ..report import CheckReport, of_broken_function
from ..user_functions import FunctionError, accepts, reading, running
from ..verdict import Curve, Discrepancy
from .invariance import Features, features, shifts, unmoved

type Step = Callable[[dict[str, Data], dict[str, Data], np.random.Generator], Mapping[str, Data]]

# These constants trade time for power; `benchmarks.calibrate_checks samplers` measures the outcome.
#: The replicates of the pilot run that chooses the number of steps, and the most steps.
_PILOT = 100
_MAX_STEPS = 32
#: Steps are added until each scalar has lost this share of its correlation with the start.
_MOVEMENT = 0.5
#: "Agree" must rule out a shift of so many posterior sds, which is 0.1 in total variation. Fewer
#: draws than the default ask for less, in proportion to their Monte Carlo error.
_MAX_DETECTABLE = 0.25
_DRAWS = 6000
#: A first run is repeated if chance exceeds its largest z-score this many times as often as the
#: limit's. That adds power, and no false alarms, since the second run decides.
_SUSPICION = 25


class _ChangedDataError(FunctionError):
    """The step wrote to its data. That may be harmless, or tell only in a long chain."""


class _NoSimulationError(Exception):
    """The prior is improper or very vague, or the model has a potential."""


class _Starts(NamedTuple):
    """Draws from the posterior, each given its own ``data``; ``chains`` if they are dependent."""

    points: Points
    data: Points
    chains: int = 0


@dataclass(frozen=True)
class _Experiment:
    """A step, on data simulated from the model or, with a ``reference``, on the model's own."""

    target: Target
    step: Step
    reference: Reference | None
    rng: np.random.Generator

    def starts(self, count: int) -> _Starts:
        model = generative(self.target)
        if self.reference is None:
            drawn = model.simulate(count, self.rng)
            if drawn is None or is_vague(drawn) or not REAL.holds(model.log_density(drawn)):
                raise _NoSimulationError
            data = {name: drawn[name] for name in model.observed}
            kept = within_float_range(data)  # a choice by the data alone changes no posterior
            points = {name: drawn[name][kept] for name in self.target.variables}
            return _Starts(points, pick(data, kept))
        draws = self.reference.draws(count, self.rng)
        count = count_of(draws.flat())
        data = {k: np.broadcast_to(v, (count, *v.shape)) for k, v in model.observed.items()}
        return _Starts(draws.flat(), data, 0 if self.reference.independent else draws.chains)

    def advance(self, starts: _Starts, steps: int, rng: np.random.Generator) -> Points:
        """The end of a chain of so many steps from each start. The step gets only copies."""
        points = {name: np.array(values) for name, values in starts.points.items()}
        copies = {name: np.array(values) for name, values in starts.data.items()}
        constants = {k: np.array(v)[()] for k, v in generative(self.target).constants.items()}
        ends = []
        with running():
            for i in with_progress(range(count_of(points)), "running the step"):
                state: object = {name: values[i] for name, values in points.items()}
                data = constants | {name: values[i] for name, values in copies.items()}
                for _ in range(steps):
                    state = self.step(state, data, rng)  # type: ignore[arg-type]
                    if not (isinstance(state, Mapping) and points.keys() <= state.keys()):
                        break
                with reading(state):
                    ends.append(self._read(state))
        for name, values in starts.data.items():
            if not np.array_equal(copies[name], values):
                raise _ChangedDataError(f"it changes data[{name!r}] in place")
        return {name: np.array([end[name] for end in ends]) for name in points}

    def _read(self, state: object) -> Points:
        variables = self.target.variables
        if not (isinstance(state, Mapping) and variables.keys() <= state.keys()):
            raise TypeError(f"It must return a dict of {listing(variables)}")
        values = {name: np.array(state[name], dtype=float) for name in variables}
        for name, variable in variables.items():
            if values[name].shape != variable.shape:
                if values[name].squeeze().shape != tuple(n for n in variable.shape if n != 1):
                    raise ValueError(f"{name!r} must have shape {variable.shape}")
                values[name] = values[name].reshape(variable.shape)  # as from size=1
        return values

    def run(self, starts: _Starts, steps: int) -> tuple[Points, Features]:
        """The ends of the chains, and the features of starts and ends."""
        target = self.target
        ends = self.advance(starts, steps, np.random.default_rng(self.rng.integers(2**63)))
        data = join(starts.data, starts.data) if starts.data else {}

        def density(points: Points) -> Array:
            if self.reference is not None:
                return target.log_density(points)
            return generative(target).log_density(points | data)

        possible = np.ones(count_of(ends), dtype=bool)
        for name, values in ends.items():
            valid = np.isfinite(values)
            if target.variables[name].discrete:
                valid &= values == np.round(values)
            possible &= valid.reshape(len(values), -1).all(axis=1)
        if possible.all():
            ends = {name: v.astype(starts.points[name].dtype) for name, v in ends.items()}
            try:
                possible = density(join(starts.points, ends))[len(possible) :] > -np.inf
            except IndexError as error:
                raise FunctionError(f"it moves a discrete variable out of range: {error}") from None
            possible &= target.allows(ends)
        if not possible.all():
            where = describe(ends, int(possible.argmin()))
            raise FunctionError(f"it moves to {where}, where the model has no density")
        return ends, features(target, density, starts.points, ends, self.rng)

    def reads_data(self) -> bool:
        """Whether the step fails without the observed variables."""
        try:
            self.advance(self.starts(20)._replace(data={}), 2, self.rng)
        except FunctionError:
            return True
        return False


def check_sampler(
    model: pm.Model,
    step: Step,
    *,
    draws: int = _DRAWS,
    steps: int | None = None,
    simulate: bool = True,
    random_seed: Seed = None,
) -> CheckReport:
    """Does ``step``, one sweep of your MCMC sampler, leave the posterior of ``model`` as it is?

    Short chains start from draws of the posterior, given the model's own data. After a few right
    steps they are still draws of it. This is the exact variant of Geweke's (2004) test by Gandy and
    Scott (2020).

    Parameters
    ----------
    model : pm.Model
    step : function
        ``step(state, data, rng)`` returns the next state. ``state`` has the free variables by name,
        ``data`` the observed ones and any ``pm.Data``, and ``rng`` is a NumPy generator.
    draws : int
        The number of short chains. A suspicious run is repeated with four times as many.
    steps : int, optional
        Their length. By default, as many as the sampler needs to move, from 2 to 32.
    simulate : bool
        Whether to try the step on data simulated from the prior too. A failure there is reported,
        and makes the run suspicious. The verdict is always about the model's own data.
    random_seed : int or Generator, optional

    Returns
    -------
    CheckReport
        "Inconclusive" if some variable hardly moves, or the posterior cannot be drawn from.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     y = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 4])
    >>> def step(state, data, rng):
    ...     return {"rate": rng.gamma(2 + data["y"].sum(), 1 + 3)}  # NumPy wants the scale
    >>> check_sampler(model, step, random_seed=1).verdict
    'disagree'
    """
    if not callable(step) or not accepts(step, None, None, None):
        raise TypeError(f"step must be a function step(state, data, rng), not {step!r}.")
    draws = whole_number(draws, "draws", 200, 1e7)
    steps = None if steps is None else whole_number(steps, "steps", 1, 1e6)
    rng = generator(random_seed)
    target = model_target(model)
    check_size_limit(draws * target.work, "The replicates", "Test on fewer rows.", 10_000_000)
    name = getattr(step, "__name__", "the step")
    report = CheckReport("Sampler", f"{name} leaves the posterior as it is")
    simulated = _Experiment(target, step, None, rng)
    reference = reference_for(target, {}, rng)
    if isinstance(reference, McmcResult):
        elsewhere = _fault_on_simulated_data(simulated, draws, steps) if simulate else ""
        return replace(report, mcmc=reference, diagnosis=elsewhere)
    own = replace(simulated, reference=reference)
    try:
        steps = steps or _enough_steps(own)
        result, z, found = _test(own, draws, steps)
        clear = result.max_z >= 2 * result.threshold
        # This run decides nothing, so a smaller one will do.
        tried = simulate and not clear
        elsewhere = _fault_on_simulated_data(simulated, draws // 4, steps) if tried else ""
        if not clear and (elsewhere or result.max_z > threshold(len(z) / _SUSPICION)):
            if not reference.independent:  # the same starts would repeat their chance error
                fresh = reference_for(target, {}, rng)
                own = own if isinstance(fresh, McmcResult) else replace(own, reference=fresh)
            result, z, found = _test(own, 4 * draws, steps)
    except _ChangedDataError as error:
        return replace(report, mcmc=McmcResult("inconclusive", str(error)))
    except FunctionError as error:
        return of_broken_function(report, name, error)
    report = replace(report, summary=z.to_frame("z"), mcmc=result, discrepancy=_curves(found))
    return replace(report, diagnosis=_diagnosis(result, z) or elsewhere)


def _fault_on_simulated_data(experiment: _Experiment, count: int, steps: int | None) -> str:
    """How the step fails on data from the prior, if there are any and it reads them.

    A right step may fail there, so this is never by itself a verdict.
    """
    try:
        if not (generative(experiment.target).observed and experiment.reads_data()):
            return ""
        result, z, _ = _test(experiment, count, steps or _enough_steps(experiment))
        fault = _diagnosis(result, z)
    except _NoSimulationError:
        return ""
    except FunctionError as error:
        fault = str(error)
    return fault and (
        "the step fails on simulated data. That is as it should be if it holds something computed "
        f"from the model's data. If not, it has a mistake: {fault}"
    )


def _enough_steps(experiment: _Experiment) -> int:
    """At least two, so that what one sweep leaves for the next is tested too."""
    starts = experiment.starts(_PILOT)
    steps = 2
    while steps < _MAX_STEPS:
        ends, found = experiment.run(starts, steps)
        if found.movement.min() >= _MOVEMENT or (steps >= 8 and unmoved(starts.points, ends)):
            break
        steps *= 2
    return steps


def _test(experiment: _Experiment, size: int, steps: int) -> tuple[McmcResult, pd.Series, Features]:
    """The verdict on so many chains, the z-score of each statistic, and the features."""
    starts = experiment.starts(size)
    ends, found = experiment.run(starts, steps)
    z, effective = shifts(found, starts.chains, experiment.rng)
    least = found.movement.min()
    # A shift of the stationary distribution shows in the ends in proportion to their movement.
    result = verdict_on(list(z.index), z.to_numpy(), effective * np.clip(least, 1e-9, 1) / 2)
    reference = experiment.reference
    origin = "the prior, with simulated data" if reference is None else reference.origin
    reason = f"{steps} steps from {count_of(ends):,} draws of {origin}: {result.reason}"
    verdict = result.verdict
    if verdict == "agree" and (fixed := unmoved(starts.points, ends)):
        verdict = "inconclusive"
        reason = f"the step never changes {listing(fixed)}, or some entry of it"
    if verdict == "agree" and result.detectable > _MAX_DETECTABLE * max(1, np.sqrt(_DRAWS / size)):
        verdict = "inconclusive"
        reason = f"{found.movement.idxmin()} hardly moves in {steps} steps; pass a larger steps="
    return replace(result, verdict=verdict, reason=reason), z, found


def _diagnosis(result: McmcResult, z: pd.Series) -> str:
    """Of any statistics that changed, those that did so most, and what usually causes that."""
    if (z := z[z.abs() > result.threshold]).empty:
        return ""
    changes = [f"{'raises' if z[key] > 0 else 'lowers'} {key}" for key in z.abs().nlargest(3).index]
    text = f"the step {'; '.join(changes)}"
    marginal = [key for key in z.index if key.startswith(("the location", "the spread"))]
    if all(key.endswith("given the rest") for key in marginal):
        return f"{text}. Each variable alone looks right: is one drawn given a stale value?"
    return f"{text}. Check its parameters, and any Jacobian or Hastings ratio"


@quiet  # a bin may be empty
def _curves(found: Features) -> Discrepancy:
    """The density of the ends' ranks among the starts, which should be flat; the worst first."""
    curves = []
    for name, scores in found.scores.items():
        edges = np.unique([-1, *np.quantile(scores[0], np.arange(1, 10) / 10), 1])
        before, after = (np.histogram(v, edges)[0] / len(v) for v in scores)
        x = np.cumsum(before) - before / 2
        curves.append(Curve(f"rank of {name}, given the rest", x, np.log(after / before), 0 * x))
    curves.sort(key=lambda curve: -np.nansum(np.abs(np.expm1(curve.claim))))
    return Discrepancy(np.nan, tuple(curves))
