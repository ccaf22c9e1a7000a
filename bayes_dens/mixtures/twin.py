"""A mixture's posterior as a PyMC model, and the package's sampler as a step method for it."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep
from scipy.special import log_softmax

from .._numerics.mixture import pack, unpack
from .._numerics.mixture_updates import Prior
from .._numerics.special import LOG_2PI
from .._numerics.triangular import cholesky, diagonal, invert, times
from .distribution import observe
from .labels import align
from .preparation import Setup
from .problem import Problem
from .sampler import TUNE, Chains, warm_up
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
    with pm.Model(coords=setup.coords, model=None) as model:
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
    """A packed mixture as values of the model's free variables, on PyMC's unconstrained scale."""
    log_weights, mu, root = unpack(theta)
    bartlett = root[: 1 if problem.prior.tied else None] @ cholesky(problem.prior.psi[0])
    point = {
        "weights_simplex__": log_weights[:-1] - log_weights.mean(),
        "bartlett_chi2_log__": 2 * np.log(diagonal(bartlett)),
        "bartlett_normal": bartlett[:, *_below(problem)],
        "mu_standardised": mu,
    }
    return {name: value.copy() for name, value in point.items() if value.size}


def from_point(problem: Problem, point: dict[str, np.ndarray]) -> np.ndarray:
    """The inverse of `to_point`."""
    simplex = point.get("weights_simplex__", np.empty(0))
    bartlett = np.exp(point["bartlett_chi2_log__"] / 2)[..., None] * np.eye(problem.d)
    bartlett[:, *_below(problem)] = point.get("bartlett_normal", 0)
    root = bartlett @ invert(cholesky(problem.prior.psi[0]))
    return pack(log_softmax(np.append(simplex, -simplex.sum())), point["mu_standardised"], root)


class MixtureStep(BlockedStep):
    """The sampler of `GaussianMixture.fit` as a step method for its ``to_pymc`` model.

    Making the step searches for modes and tunes the moves, as ``fit`` does. A chain that has
    tuning steps jumps on its first one to a state from that warm-up. Labels are left as they come.

    Parameters
    ----------
    model
        By default, the model in context.
    rng
        The seed of the search and the warm-up. ``pm.sample`` seeds the chains.
    """

    name = "gaussian_mixture"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"hamiltonian_accept": (np.float64, [])}

    def __init__(
        self, vars: Any = None, model: Any = None, rng: Any = 0, blocked: bool = True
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
        starts = starting_points(self.problem, 4, self.rng, setup.known)
        chains = Chains(self.problem, starts, self.rng.spawn(4))
        self.transition = warm_up(chains, TUNE)
        self._starts, self._jump = align(chains.states, chains.states[0])[0], False

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._jump = tune > 0

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[Any]]:
        theta = self.rng.choice(self._starts) if self._jump else from_point(self.problem, point)
        self._jump = False
        draws, accepted = Chains(self.problem, theta[None], [self.rng]).run(self.transition, 1)
        moved = to_point(self.problem, draws[0, 0])
        return {name: moved[name] for name in point}, [{"hamiltonian_accept": accepted}]


def _is_own(model: pm.Model, problem: Problem) -> bool:
    """Whether the model's variables and potentials are just those that `build` made."""
    standard = pack(np.zeros(problem.k), np.zeros((problem.k, problem.d)), np.eye(problem.d))
    names = {variable.name for variable in model.value_vars}
    terms = len(model.observed_RVs), len(model.potentials)
    return names == set(to_point(problem, standard)) and terms == (1, len(problem.prior.kappa) > 1)
