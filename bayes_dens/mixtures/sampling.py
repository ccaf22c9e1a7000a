"""The mixture sampler as a PyMC step method, and running ``pm.sample`` until it converges."""

import copy
import math
import sys
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.backends import NDArray
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pytensor.tensor import TensorVariable
from scipy.special import expit

from .._data.arguments import Seed, check_size_limit, generator, whole_number
from .._types import Array
from .._waiting import progress_bar, running_kernels
from ..ppl.evaluation import Evaluator
from ..ppl.graphs import building
from ..results.convergence import autocorrelation_times, failure, rhat_and_ess
from .chains import PIECE, Chains, each_draw, find_modes, most_different, pick, start_at
from .fit import Diagnosis, MixtureFit
from .kernels.cells import cell_widths
from .kernels.chain import ChainDraws
from .kernels.hierarchy import LEAST_DF, State
from .kernels.labels import align
from .kernels.layout import covariances, outlier_weight, pack, unpack
from .precompile import on_second_core
from .problem import MixtureProblem
from .tuning import MAX_COST, TUNE, adapt, warm_up
from .twin import ROUNDING, Point, build, from_point, to_point

_MEANS = "mu_standardised"
#: The points at which a model's density is compared with the one that the kernels sample.
_PROBES = 4
#: The most values before rounding in a block of draws that is computed ahead.
_BLOCK_VALUES = 2**22
#: The most rounds of moves in a kept draw: for a fit, and for its scores alone.
_MAX_THIN, _SCORING_THIN = 64, 8
#: The parameters that are ranked at a time, which takes several copies of their draws.
_JUDGED_AT_ONCE = 256
#: Fewer chains could not show that modes are out of each other's reach.
_LEAST_CHAINS = 4
#: The most numbers in the packed draws, of which sampling holds a few copies: 800 MB.
MAX_DRAWN = 100_000_000
#: What scoring asks of the log densities of so many rows. At this ESS, the Monte Carlo error of the
#: worst row's score is a tenth of its posterior sd.
_SCORING_RHAT, _SCORING_ESS, _PROBED_ROWS = 1.05, 100, 100
#: Chains are in different modes if R-hat is above this while each alone has so many effective
#: draws. Chains that mix so well would, in one mode, have an R-hat near √(1 + 2 / 25) = 1.04.
_APART_RHAT, _APART_ESS = 1.3, 25


def _as_bytes(point: Point) -> list[bytes]:
    return [np.asarray(value).tobytes() for value in point.values()]


@dataclass_state
class MixtureStepState(StepMethodState):
    """A chain's ``block`` of points that were computed ahead, of which ``used`` were given out.

    ``last`` identifies the latest of those, and ``left`` the steps that the chain has to go.
    """

    block: Point
    used: int
    last: object
    left: int


class MixtureStep(BlockedStep):
    """The sampler of `GaussianMixture.fit`: a step method for the model of its ``to_pymc``.

    Making the step searches for modes and tunes the moves. Each step then moves from the point that
    it is given. The model's default initial point has every mean at the prior's centre, and from
    there a chain goes on from a state of the warm-up. Labels are left as they come.

    Parameters
    ----------
    vars, blocked
        As for any step method. This one always moves all of the model's variables together.
    model
        The model, or any with the same density; by default, the one in context.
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
    _state_class = MixtureStepState
    _identify: Callable[[Point], object] = staticmethod(_as_bytes)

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
        rng = generator(rng)
        chains = whole_number(chains, "chains", 1, 1000)
        self.modes = find_modes(self.problem, 2 * chains, rng)
        starts = most_different(self.problem, self.modes, chains)
        self.warm = Chains(self.problem, starts, rng.spawn(chains), report)
        self.transition = warm_up(self.warm, self.modes, whole_number(tune, "tune", 0))
        self.setup_chain(rng, 0, 0)

    def _problem_of(self, model: pm.Model) -> MixtureProblem:
        """What `build` made the model from, provided that it still has that density."""
        problem = getattr(model["x"].tag, "problem", None) if "x" in model else None
        if problem is None or not _same_density(model, build(problem)):
            raise ValueError(
                "MixtureStep samples only an unchanged model from GaussianMixture.to_pymc, and "
                "this one has another density. Sample it with bd.sample or pm.sample's default."
            )
        return problem

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.block: Point = {}
        self.last: object = None
        self.used, self.left = 0, tune + draws

    def step(self, point: Point) -> tuple[Point, list[dict[str, int]]]:
        """One transition from ``point``. Those computed ahead serve only if they follow from it."""
        if self._identify(point) != self.last or self.used == len(self.block[_MEANS]):
            at_default = np.array_equal(point[_MEANS], self.problem.prior.fixed.mu)
            block = self._after_warm_up() if at_default else self._after(self._state_at(point))
            # PyMC's traces rely on the model's order of variables.
            self.block = {var.name: block[var.name] for var in self.vars if var.name in block}
            self.used = 0
        point = {name: values[self.used, ...] for name, values in self.block.items()}
        self.last = self._identify(point)
        self.used += 1
        self.left -= 1
        return point, [{"thin": self.transition.thin}]

    def _state_at(self, point: Point) -> State:
        rows = self.problem.rows
        state = start_at(self.problem, *each_draw(from_point(self.problem, point))[0])
        if ROUNDING in point:
            rounded = rows.steps > 0
            state.values[rounded] += (expit(point[ROUNDING].T) - 0.5) * cell_widths(rows)[rounded]
        return state

    def _after_warm_up(self) -> Point:
        states = self.warm.states
        return self._after(copy.deepcopy(states[self.rng.integers(len(states))]))

    def _after(self, state: State) -> Point:
        """The points that follow ``state``: twice as many as were used of the block before."""
        problem = self.problem
        rounded = bool(problem.rows.steps.any())
        room = _BLOCK_VALUES / problem.rows.columns.size if rounded else math.inf
        size = min(2 * self.used, self.left, room, PIECE / self.transition.cost(problem))
        run = Chains(problem, [state], [self.rng]).run(self.transition, max(int(size), 1), rounded)
        block = to_point(problem, pick(run.draws, 0))
        if rounded:  # the rounding of a missing cell is unseen, and follows its prior
            unseen = np.isnan(block[ROUNDING])
            block[ROUNDING][unseen] = self.rng.logistic(size=unseen.sum())
        return block


@building()
def _same_density(model: pm.Model, original: pm.Model) -> bool:
    """Whether each term of the log density is the same in both models, at some random points."""
    names = [variable.name for variable in original.value_vars]
    if sorted(variable.name for variable in model.value_vars) != sorted(names):
        return False
    rng = np.random.default_rng(0)
    points = [rng.normal(size=(_PROBES, *variable.type.shape)) for variable in original.value_vars]

    def terms(model: pm.Model) -> list[Array]:
        inputs = {variable.name: variable for variable in model.value_vars}
        factors = sorted(model.basic_RVs, key=lambda factor: factor.name)
        return Evaluator([inputs[name] for name in names], model.logp(factors, sum=False))(points)

    return not model.potentials and all(
        ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-12, atol=0, equal_nan=True)
        for ours, theirs in zip_longest(terms(model), terms(original), fillvalue=np.empty(0))
    )


class _Interrupted(Exception):
    """Ctrl-C, in a form that ``pm.sample`` does not swallow."""


class _ThreadedStep(MixtureStep):
    """`MixtureStep` as `fit` uses it, with ``cores=1``: its warm-up chains go on, side by side.

    Its points leave out the rounding errors, of which there is one for each cell of the data.
    """

    _waiting: list[Point]
    _identify = staticmethod(id)  # pm.sample hands each point back untouched

    def _problem_of(self, model: pm.Model) -> MixtureProblem:
        self._waiting = []
        return model["x"].tag.problem

    def _after_warm_up(self) -> Point:
        if not self._waiting:
            draws = self.warm.run(self.transition, self.left).draws
            self._waiting = [to_point(self.problem, pick(draws, c)) for c in range(len(draws.df))]
        return self._waiting.pop(0)


class _PlainTrace(NDArray):
    """Records a `_ThreadedStep`'s points as they are, so that no graph is compiled or evaluated."""

    def __init__(self, model: pm.Model, **options: Any) -> None:
        variables = [variable for variable in model.value_vars if variable.name != ROUNDING]
        shapes = {variable.name: variable.type.shape for variable in variables}
        plain = {
            "vars": variables,
            "var_shapes": shapes,
            "var_dtypes": dict.fromkeys(shapes, float),
        }
        super().__init__(model=model, **{"fn": lambda *values: values} | plain | options)

    def __copy__(self) -> "_PlainTrace":
        return _PlainTrace(self.model)  # each chain gets a copy, which must not share its arrays

    def close(self) -> None:
        if isinstance(sys.exception(), KeyboardInterrupt) and len(self) < self.draws:
            raise _Interrupted


def _draw(model: pm.Model, step: _ThreadedStep, draws: int) -> ChainDraws:
    chains = len(step.warm.states)
    # Means at the prior's centre ask for the warm-up's states. The default initial point has them
    # there too, but takes 45 ms longer to compile than constants, which is a sixth of a small fit.
    initvals = {rv.name: np.full(rv.type.shape, 0.25) for rv in model.free_RVs}
    initvals[_MEANS] = step.problem.prior.fixed.mu
    try:
        posterior = pm.sample(
            draws,
            tune=0,
            chains=chains,
            cores=1,
            step=step,
            model=model,
            trace=_PlainTrace(model),
            random_seed=0,  # the warm-up's chains have their own generators
            initvals=initvals,
            quiet=True,
            blas_cores=None,
            compute_convergence_checks=False,
            idata_kwargs={"include_transformed": True},
        ).posterior
    except _Interrupted:
        raise KeyboardInterrupt from None
    if posterior[_MEANS].shape[:2] != (chains, draws):
        raise KeyboardInterrupt
    point: dict[str, Array] = {name: values.to_numpy() for name, values in posterior.items()}
    return from_point(step.problem, point)


def sample(
    problem: MixtureProblem,
    draws: int,
    tune: int,
    chains: int,
    rng: np.random.Generator,
    progressbar: bool,
    scoring: bool = False,
) -> MixtureFit:
    """Sample the model of `build` with `MixtureStep`.

    A run that has not converged becomes warm-up for a longer, thinned one, up to a limit of work.
    When only ``scoring`` the fit, it is enough that the density has converged.
    """
    draws = whole_number(draws, "draws", 20)
    tune = whole_number(tune, "tune", 0)
    chains = whole_number(chains, "chains", 1, 1000)
    size = max(chains, _LEAST_CHAINS) * max(draws, tune) * problem.k * (problem.d + 1) ** 2
    fix = "Ask for fewer draws, chains or components, or use fewer columns."
    check_size_limit(size, "The posterior draws", fix, MAX_DRAWN)
    bar = progress_bar(f"K = {problem.k}", tune + draws, progressbar)
    with running_kernels(progressbar), on_second_core(), bar:
        model = build(problem)
        running = max(chains, _LEAST_CHAINS if problem.k > 1 else 1)
        step = _ThreadedStep(model=model, rng=rng, chains=running, tune=tune, report=bar.update)
        while True:
            used = step.transition
            bar.total = bar.n + draws
            drawn = _draw(model, step, draws)
            drawn = drawn._replace(
                theta=align(drawn.theta, _typical(drawn.theta), problem.named)[0]
            )
            diagnosis = _diagnose(drawn.theta, problem)
            if scoring and not diagnosis.converged and _densities_agree(drawn.theta, problem):
                diagnosis = diagnosis._replace(converged=True, stuck=False)
            spent = used.cost(problem)
            limit = min(spent / used.thin * (_SCORING_THIN if scoring else _MAX_THIN), MAX_COST)
            too_short = diagnosis.ess > running * draws / 2
            if diagnosis.converged or too_short or 2 * spent > limit:
                break
            bar.total += TUNE // 2 + draws
            better = adapt(step.warm, step.modes, drawn, used, TUNE // 2)
            wanted = spent * np.clip(running * draws / 4 / diagnosis.ess, 2, 8)
            step.transition = better._replace(
                thin=math.ceil(min(wanted, limit) / better.cost(problem))
            )
    if chains < running and diagnosis.converged:
        diagnosis = diagnosis._replace(ess=diagnosis.ess * chains / running)
    return MixtureFit(
        data=problem.data,
        covariance=problem.covariance,
        packed=drawn.theta[:chains],
        prior=problem.given,
        concentration=problem.concentration,
        diagnosis=diagnosis,
        sampler=str(used),
        log_hyper=np.log(np.dstack([drawn.df - LEAST_DF, drawn.scale]))[:chains],
    )


def _typical(thetas: Array) -> Array:
    """The draw with the median least weight. Labels from a minor mode would vary by seed."""
    flat = thetas.reshape(-1, *thetas.shape[2:])
    return flat[flat[..., -1, -1].min(axis=1).argsort()[len(flat) // 2]]


def _diagnose(thetas: Array, problem: MixtureProblem) -> Diagnosis:
    """Judge aligned mixtures of shape (chain, draw, ...) by their free entries."""
    parts = [_judged_values(thetas, problem, k) for k in range(problem.k)]
    values = np.dstack(parts + ([outlier_weight(thetas)] if problem.data.outliers else []))
    del parts
    pieces = np.array_split(values, math.ceil(values.shape[2] / _JUDGED_AT_ONCE), axis=2)
    rhats, sizes = np.hstack([rhat_and_ess(piece) for piece in pieces])
    rhat = float(rhats.max())
    ess = float(sizes.min())
    ranks = values[..., [rhats.argmax()]].argsort(axis=1).argsort(axis=1)
    stuck = rhat > _APART_RHAT and autocorrelation_times(ranks)[0] < thetas.shape[1] / _APART_ESS
    converged = not failure(["a parameter"], rhat, ess, chains=len(thetas))
    return Diagnosis(rhat, ess, converged, bool(stuck))


def _judged_values(thetas: Array, problem: MixtureProblem, k: int) -> Array:
    """The free entries of component k's covariance and mean, and any log weight."""
    log_weight, mu, _ = unpack(thetas[:, :, k])
    own = problem.free[problem.free[:, 0] == k, 1:]
    if k == 0 and problem.k > 1:  # the first weight is not free, but may mix worst
        own = np.vstack([own, [-1, -1]])
    return pack(log_weight, mu, covariances(thetas[:, :, k]))[:, :, *own.T]


def _densities_agree(thetas: Array, problem: MixtureProblem) -> bool:
    """Whether the rows' log densities, which are all that a score needs, have mixed well enough."""
    rhat, ess = rhat_and_ess(problem.log_densities(thetas, _PROBED_ROWS))
    return bool(rhat.max() <= _SCORING_RHAT and ess.min() >= _SCORING_ESS)
