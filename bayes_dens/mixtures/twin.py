"""A mixture's posterior as a PyMC model, and the package's sampler as a step method for it."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.backends import NDArray
from pymc.step_methods.compound import BlockedStep
from scipy.special import log_softmax

from .._numerics.mixture import pack, unpack
from .._numerics.mixture_updates import Prior
from .._numerics.special import LOG_2PI
from .._numerics.triangular import cholesky, diagonal, invert, times
from .distribution import observe
from .preparation import Setup
from .problem import Problem
from .progress import Progress
from .sampler import TUNE, Chains, tuned
from .search import starting_points


def build(setup: Setup) -> pm.Model:
    """The model. Its free variables are standardised, and ``mu`` and ``cov`` are in data units.

    The inverse Wishart prior is Bartlett's: the precision is RᵀR with R = B chol(psi)⁻¹, for a
    lower triangular B with χ pivots and standard normals below them.
    """
    problem, prior, units = setup.problem, setup.problem.prior, setup.units
    k, d, below = problem.k, problem.d, _below(problem)
    distinct = 1 if prior.tied else k
    degrees = prior.nu - (np.zeros(d) if prior.diagonal else np.arange(d)[::-1])
    # PyMC cannot export tuples as coordinates.
    features = [str(name) if isinstance(name, tuple) else name for name in setup.variables]
    coords = setup.coords | {"feature": features, "feature_bis": features}
    with pm.Model(coords=coords, model=None) as model:
        if k > 1:
            weights = pm.Dirichlet("weights", np.full(k, prior.alpha), dims="component")
        else:
            weights = pm.Deterministic("weights", pt.ones(1), dims="component")
        chi2 = pm.ChiSquared("bartlett_chi2", degrees, shape=(distinct, d))
        bartlett = pt.sqrt(chi2)[..., None] * np.eye(d)
        if len(below[0]):
            normals = pm.Normal("bartlett_normal", shape=(distinct, len(below[0])))
            bartlett = bartlett[:, *below].set(normals)
        root = (bartlett[..., None] * invert(cholesky(prior.psi[0]))).sum(axis=2)
        root = pt.broadcast_to(root, (k, d, d))
        z = pm.CustomDist(
            "mu_standardised",
            np.tile(prior.mu, (k, 1)),
            prior.kappa[0] ** 0.5 * root,
            logp=_normal_logp,
            random=_normal_random,
            support_point=_normal_centre,
            signature="(d),(d,d)->(d)",
        )
        if len(prior.kappa) > 1:
            pm.Potential("kinds", _over_kinds(prior, z, root))
        mu = pm.Deterministic("mu", units.centre + units.scale * z, dims=("component", "feature"))
        chol = units.scale[:, None] * pt.linalg.solve_triangular(root, np.eye(d), lower=True)
        pm.Deterministic("cov", chol @ chol.mT, dims=("component", "feature", "feature_bis"))
        observe(
            "x", weights, mu, root / units.scale, observed=setup.modelled, dims=("row", "feature")
        )
    model.mixture_setup = setup
    return model


def _over_kinds(prior: Prior, mu: Any, root: Any) -> Any:
    """The log of each component's prior averaged over the kinds, less that under the first kind."""
    chol = cholesky(prior.psi)
    constant = prior.nu * np.log(diagonal(chol)).sum(axis=1) + len(prior.mu) / 2 * np.log(
        prior.kappa
    )
    distance = ((root * (mu - prior.mu)[:, None]).sum(axis=2) ** 2).sum(axis=1)
    trace = ((root[:, None, :, :, None] * chol[:, None]).sum(axis=3) ** 2).sum(axis=(2, 3))
    logs = constant - (trace + distance[:, None] * prior.kappa) / 2
    return pt.logsumexp(logs, axis=1) - np.log(len(chol)) - logs[:, 0]


def _normal_logp(x: Any, mu: Any, root: Any) -> Any:
    """``pm.MvNormal`` by a root of its precision, which spares compiling any linear algebra."""
    white = (root * (x - mu)[..., None, :]).sum(axis=-1)
    pivots = (root * pt.eye(root.shape[-1])).sum(axis=-1)
    return (pt.log(pivots) - (white**2 + LOG_2PI) / 2).sum(axis=-1)


def _normal_centre(rv: Any, size: Any, mu: Any, root: Any) -> Any:
    return mu


def _normal_random(mu: Any, root: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
    return mu + times(invert(root), rng.standard_normal((*(size or mu.shape[:-1]), mu.shape[-1])))


def _below(problem: Problem) -> tuple[np.ndarray, ...]:
    return np.tril_indices(0 if problem.prior.diagonal else problem.d, -1)


def to_point(problem: Problem, theta: np.ndarray) -> dict[str, np.ndarray]:
    """Packed mixtures as values of the model's free variables, on PyMC's unconstrained scale."""
    log_weights, mu, root = unpack(theta)
    bartlett = root[..., : 1 if problem.prior.tied else None, :, :] @ cholesky(problem.prior.psi[0])
    point = {
        "weights_simplex__": log_weights[..., :-1] - log_weights.mean(axis=-1, keepdims=True),
        "bartlett_chi2_log__": 2 * np.log(diagonal(bartlett)),
        "bartlett_normal": bartlett[..., *_below(problem)],
        "mu_standardised": mu,
    }
    return {name: value.copy() for name, value in point.items() if value.size}


def from_point(problem: Problem, point: dict[str, np.ndarray]) -> np.ndarray:
    """The inverse of `to_point`."""
    mu = point["mu_standardised"]
    simplex = point.get("weights_simplex__", np.empty((*mu.shape[:-2], 0)))
    logits = np.append(simplex, -simplex.sum(axis=-1, keepdims=True), axis=-1)
    bartlett = np.exp(point["bartlett_chi2_log__"] / 2)[..., None] * np.eye(problem.d)
    bartlett[..., *_below(problem)] = point.get("bartlett_normal", 0)
    root = bartlett @ invert(cholesky(problem.prior.psi[0]))
    return pack(log_softmax(logits, axis=-1), mu, root)


class MixtureStep(BlockedStep):
    """The sampler of `GaussianMixture.fit`: a step method for its ``to_pymc`` model.

    Making the step searches for modes and tunes the moves. Each chain starts from a state of that
    warm-up. Labels are left as they come.

    Parameters
    ----------
    model
        By default, the model in context.
    rng
        The seed of the search and the warm-up. ``pm.sample`` seeds the chains.
    chains, warm_up
        The number of warm-up chains, and of steps in each.
    """

    name = "gaussian_mixture"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"thin": (int, [])}

    def __init__(
        self,
        vars: Any = None,
        model: Any = None,
        rng: Any = 0,
        blocked: bool = True,
        chains: int = 4,
        warm_up: int = TUNE,
    ) -> None:
        model = pm.modelcontext(model)
        setup = getattr(model, "mixture_setup", None)
        if setup is None or not _is_own(model, setup.problem):
            raise ValueError(
                "MixtureStep samples only an unchanged model from GaussianMixture.to_pymc. "
                "For a model of your own, use NormalMixture with PyMC's default sampler."
            )
        self.vars, self.rng = model.value_vars, np.random.default_rng(rng)
        self.problem = setup.problem
        starts = starting_points(self.problem, chains, self.rng, setup.known)
        self.warm = Chains(self.problem, starts, self.rng.spawn(chains))
        self.transition = tuned(self.warm, warm_up)
        self.thin = 1

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._ahead = self._points(tune + draws)

    def _points(self, count: int) -> Iterator[dict[str, np.ndarray]]:
        """A chain's points, computed a block at a time. Chains take the warm states in turn."""
        index = self.rng.bit_generator.seed_seq.spawn_key[-1:] or (0,)  # type: ignore[attr-defined]
        start = self.warm.states[index[0] % len(self.warm.states)]
        chain = Chains(self.problem, start[None], [self.rng])
        cost = self.problem.cost * self.transition.passes * self.thin
        size = min(count, math.ceil(1e8 / cost), 1000)
        while True:
            block = to_point(self.problem, chain.run(self.transition, size, self.thin)[0][0])
            for values in zip(*(block[variable.name] for variable in self.vars), strict=True):
                yield {variable.name: v for variable, v in zip(self.vars, values, strict=True)}

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[Any]]:
        return next(self._ahead), [{"thin": self.thin}]


class _ValueTrace(NDArray):
    """Records the step's points as they are, so that no graph is compiled."""

    def __init__(self, model: pm.Model, **options: Any) -> None:
        shapes = {variable.name: variable.type.shape for variable in model.value_vars}
        plain = {"fn": lambda *values: values, "vars": model.value_vars, "var_shapes": shapes}
        super().__init__(
            model=model, **plain | {"var_dtypes": dict.fromkeys(shapes, float)} | options
        )

    def __copy__(self) -> "_ValueTrace":
        return _ValueTrace(self.model)


def draw(
    model: pm.Model, step: MixtureStep, draws: int, rng: np.random.Generator, progress: Progress
) -> np.ndarray:
    """Packed mixtures of shape (chain, draw, ...), from ``pm.sample``."""
    chains = len(step.warm.states)
    progress.stage("sampling", chains * draws)
    posterior = pm.sample(
        draws,
        tune=0,
        chains=chains,
        cores=1,
        step=step,
        model=model,
        trace=_ValueTrace(model),
        random_seed=np.random.default_rng(rng.integers(2**63)),
        quiet=True,
        compute_convergence_checks=False,
        idata_kwargs={"include_transformed": True},
        callback=lambda **_: progress.advance(1),
    ).posterior
    if posterior["mu_standardised"].shape[:2] != (chains, draws):
        raise KeyboardInterrupt  # pm.sample catches it, and returns what it has
    return from_point(step.problem, {name: v.to_numpy() for name, v in posterior.items()})


def _is_own(model: pm.Model, problem: Problem) -> bool:
    """Whether the model's variables and potentials are just those that `build` made."""
    standard = pack(np.zeros(problem.k), np.zeros((problem.k, problem.d)), np.eye(problem.d))
    names = {variable.name for variable in model.value_vars}
    terms = len(model.observed_RVs), len(model.potentials)
    return names == set(to_point(problem, standard)) and terms == (1, len(problem.prior.kappa) > 1)
