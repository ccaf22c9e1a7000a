"""The sampler of a Gaussian mixture as a PyMC step method."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from pytensor.tensor import TensorVariable

from .._data.arguments import Seed, generator, whole_number
from .chains import PIECE, Chains, find_modes, most_different, pick
from .problem import Problem
from .tuning import TUNE, warm_up
from .twin import ROUNDING, Point, build, to_point

#: The most values before rounding in a block of draws that is computed ahead.
_BLOCK_VALUES = 2**22


class MixtureStep(BlockedStep):
    """The sampler of `GaussianMixture.fit`: a step method for the model of its ``to_pymc``.

    Making the step searches for modes and tunes the moves. Each chain of ``pm.sample`` then starts
    from a state of that warm-up, not from ``initvals``. Labels are left as they come.

    Parameters
    ----------
    vars, blocked
        As for any step method. This one always moves all of the model's variables together.
    model
        The model or a copy of it; by default, the one in context.
    rng
        The seed of the search and the warm-up. ``pm.sample`` seeds the chains.
    chains, tune
        The number of warm-up chains, and of steps in each.
    report
        Called with the number of draws after each piece of work.
    """

    name = "gaussian_mixture"
    default_tune_steps = 0
    stats_dtypes_shapes: ClassVar[dict[str, tuple[type, list[int]]]] = {"thin": (int, [])}

    def __init__(
        self,
        vars: list[TensorVariable] | None = None,
        model: pm.Model | None = None,
        rng: Seed = 0,
        blocked: bool = True,
        *,
        chains: int = 4,
        tune: int = TUNE,
        report: Callable[[int], None] | None = None,
    ) -> None:
        model = pm.modelcontext(model)
        self.problem = self._problem_of(model)
        self.vars = model.value_vars
        self.rng = generator(rng)
        chains = whole_number(chains, "chains", 1, 1000)
        self.modes = find_modes(self.problem, 2 * chains, self.rng)
        starts = most_different(self.problem, self.modes, chains)
        self.warm = Chains(self.problem, starts, self.rng.spawn(chains), report)
        self.transition = warm_up(self.warm, self.modes, whole_number(tune, "tune", 0))
        self._points: Iterator[Point] = iter(())

    def _problem_of(self, model: pm.Model) -> Problem:
        """What `build` made the model from, provided that it is still that model."""
        problem = getattr(model["x"].tag, "problem", None) if "x" in model else None
        if problem is None or _outline(model) != _outline(build(problem)):
            raise ValueError(
                "MixtureStep samples only an unchanged model from GaussianMixture.to_pymc. "
                "For a model of your own, use NormalMixture with PyMC's default sampler."
            )
        return problem

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._points = self._chain(tune + draws)

    def step(self, point: Point) -> tuple[Point, list[dict[str, int]]]:
        """The chain's next point. Transitions are computed a block ahead, from its own state."""
        return next(self._points), [{"thin": self.transition.thin}]

    def _chain(self, length: int) -> Iterator[Point]:
        problem = self.problem
        start = self.warm.states[self.rng.integers(len(self.warm.states))]
        chain = Chains(problem, [copy.deepcopy(start)], [self.rng])
        rounded = bool(problem.rows.steps.any())
        room = _BLOCK_VALUES / problem.rows.columns.size if rounded else length
        size = math.ceil(min(length, room, PIECE / self.transition.cost(problem)))
        while True:
            block = to_point(problem, pick(chain.run(self.transition, size, rounded).draws, 0))
            if rounded:  # the rounding of a missing cell is unseen, and follows its prior
                unseen = np.isnan(block[ROUNDING])
                block[ROUNDING][unseen] = self.rng.logistic(size=unseen.sum())
            yield from self._one_by_one(block)

    def _one_by_one(self, block: Point) -> Iterator[Point]:
        """Points with their variables in the model's order, which PyMC's traces rely on."""
        names = [variable.name for variable in self.vars if variable.name in block]
        for values in zip(*(block[name] for name in names), strict=True):
            yield dict(zip(names, values, strict=True))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_points": iter(())}


def _outline(model: pm.Model) -> tuple[object, ...]:
    """The variables, potentials and observed values of a model."""
    observed = [model.rvs_to_values[rv].eval(mode="FAST_COMPILE") for rv in model.observed_RVs]
    names = sorted(variable.name for variable in model.value_vars)
    return names, len(model.potentials), [values.tobytes() for values in observed]
