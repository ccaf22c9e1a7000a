"""A mixture's posterior as a PyMC model, and the kernels' draws as points of that model."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy.special import log_expit, log_softmax, logit

from .._data.arguments import check_size_limit
from .._numerics.special import EPS, LOG_2PI
from .._numerics.triangular import cholesky, diagonal, invert, times
from .._types import Array, Shape
from ..ppl.graphs import building
from .background import BACKGROUND_SCALE, OUTLIER_PRIOR
from .distribution import draw_points, observe, unbatched
from .kernels.cells import cell_widths
from .kernels.chain import ChainDraws
from .kernels.hierarchy import LEAST_DF, MEAN_SCALE, SCALE_SHAPE
from .kernels.layout import outlier_weight, pack, unpack
from .observations import MixtureData
from .problem import MixtureProblem

type Point = dict[str, Array]
#: The value variable that has an entry for each rounded cell.
ROUNDING = "rounding_interval__"
#: The most cells that ``weights`` may stand for, since sampling gives each a value of its own.
MAX_REPEATED = 20_000_000


@building()
def build(problem: MixtureProblem) -> pm.Model:
    """The model. Its free variables are standardised, and ``mu`` and ``cov`` are in data units."""
    data, fixed = problem.data, problem.prior.fixed
    centre, scale, resolution, _ = data.units
    k, d = problem.k, problem.d
    repeats = (data.n - len(data.points)) * d
    fix = "Use fit_ml, which takes any weights; with so many rows the posterior is a point."
    check_size_limit(repeats, "The repeats that weights stand for", fix, MAX_REPEATED)
    features = _coordinate(data.variables)
    coords = {
        "component": _coordinate(problem.components),
        "feature": features,
        "feature_bis": features,
    }
    with pm.Model(coords=coords | {"row": range(data.n)}, model=None) as model:
        if k > 1:
            weights = pm.Dirichlet("weights", fixed.alpha, dims="component")
        else:
            weights = pm.Deterministic("weights", pt.ones(1), dims="component")
        epsilon = pm.Beta("outlier_weight", *OUTLIER_PRIOR) if data.outliers else 0.0
        if problem.prior.learned:
            df = LEAST_DF + pm.Exponential("df_excess", scale=d, shape=2)
            common = pm.Gamma("scale", SCALE_SHAPE, SCALE_SHAPE, shape=d)
            rate = df[0] / (2 * df[1] * common)
            psi = pm.Gamma("psi", df[0] / 2, rate, shape=(_distinct(problem), d))
            root = _precision_root(problem, df[1] + (0 if problem.form.diagonal else d - 1), psi)
            z = pm.Cauchy("mu_standardised", 0.0, MEAN_SCALE, shape=(k, d))
        else:
            root = _precision_root(problem, fixed.nu[0], np.ones((_distinct(problem), d)))
            root = (root[..., None] * invert(cholesky(fixed.psi[0]))).sum(axis=2)
            z = _normal_by_root("mu_standardised", fixed.mu, fixed.kappa[0] ** 0.5 * root)
        mu = pm.Deterministic("mu", centre + scale * z, dims=("component", "feature"))
        chol = scale[:, None] * pt.linalg.solve_triangular(root, np.eye(d), lower=True)
        pm.Deterministic("cov", chol @ chol.mT, dims=("component", "feature", "feature_bis"))

        # As a constant, the data keeps its NaN; PyMC would impute those of an array.
        options = {"observed": pt.constant(data.repeated), "dims": ("row", "feature")}
        if resolution.any() or problem.rows.has_gaps or data.outliers or problem.named:
            error = pt.zeros((data.n, d))
            if len(rounded := np.flatnonzero(resolution)):
                steps = pm.Uniform("rounding", -0.5, 0.5, shape=(data.n, len(rounded)))
                widths = cell_widths(problem.rows).T * scale if data.units.wide.size else resolution
                error = error[:, rounded].set(steps * widths[..., rounded])
            x = pm.CustomDist(
                "x",
                *(weights, mu, root / scale, error, epsilon),
                logp=partial(_logp, problem),
                random=partial(_draw, data),
                signature="(k),(k,d),(k,d,d),(d),()->(d)",
                class_name="RoundedNormalMixture",
                **options,
            )
        else:
            x = observe("x", weights, mu, root / scale, False, **options)
    x.tag.problem = problem  # a tag survives model.copy(), and an attribute of the model does not
    return model


def _coordinate(names: Sequence[Hashable]) -> list[Hashable]:
    """PyMC cannot export tuples as coordinates."""
    return [str(name) if isinstance(name, tuple) else name for name in names]


def _distinct(problem: MixtureProblem) -> int:
    """The number of covariances."""
    return 1 if problem.form.tied else problem.k


def _below(problem: MixtureProblem) -> tuple[Array, Array]:
    return np.tril_indices(0 if problem.form.diagonal else problem.d, -1)


def _precision_root(problem: MixtureProblem, nu: Tensor | float, psi: Tensor | Array) -> Tensor:
    """Bartlett's lower triangular R, for which (RᵀR)⁻¹ is InverseWishart(nu, diag psi)."""
    d = problem.d
    below = _below(problem)
    degrees = nu - (np.zeros(d) if problem.form.diagonal else np.arange(d)[::-1])
    squares = pm.Gamma("root_squares", degrees / 2, psi / 2, shape=(_distinct(problem), d))
    root = pt.sqrt(squares)[..., None] * np.eye(d)
    if len(below[0]):
        shape = _distinct(problem), len(below[0])
        root = root[:, *below].set(
            pm.Normal("root_below", 0.0, psi[:, below[1]] ** -0.5, shape=shape)
        )
    return pt.broadcast_to(root, (problem.k, d, d)) if problem.form.tied else root


def _log_normal(x: Tensor, mu: Tensor, root: Tensor) -> Tensor:
    white = (root * (x - mu)[..., None, :]).sum(axis=-1)
    pivots = (root * pt.eye(root.shape[-1])).sum(axis=-1)
    return (pt.log(pivots) - (white**2 + LOG_2PI) / 2).sum(axis=-1)


def _normal_by_root(name: str, mu: Array, root: Tensor) -> Tensor:
    """``pm.MvNormal`` by a root of its precision, which spares compiling any linear algebra."""

    def draw(mu: Array, root: Array, rng: np.random.Generator, size: Shape | None) -> Array:
        shape = (*(size or mu.shape[:-1]), mu.shape[-1])
        return mu + times(invert(root), rng.standard_normal(shape))

    return pm.CustomDist(
        name,
        mu,
        root,
        logp=_log_normal,
        random=draw,
        support_point=lambda rv, size, mu, root: mu,
        signature="(d),(d,d)->(d)",
    )


def _logp(problem: MixtureProblem, x: Tensor, *parameters: Tensor) -> Tensor:
    """The log density of each row's label, and of its values before rounding."""
    w, mu, root, error, epsilon = parameters
    mu, root = unbatched(mu, 2), unbatched(root, 3)
    if problem.rows.has_gaps:
        terms = _log_normal_with_gaps(x[:, None], error[:, None], mu, root)
    else:
        terms = _log_normal((x + error)[:, None], mu, root)
    terms += pt.log(unbatched(w, 1))
    log_label = np.zeros(())
    if problem.named:
        labels = problem.rows.labels[:, None]
        terms += np.where((labels < 0) | (labels == np.arange(problem.k)), 0.0, -np.inf)
        log_label = np.where(labels[:, 0] < 0, 0.0, -np.log(problem.named))
    logp = pt.logsumexp(terms, axis=1)
    if not problem.data.outliers:
        return logp
    epsilon = unbatched(epsilon, 0)
    as_outlier = _log_background(x, problem) + log_label
    return pt.logaddexp(pt.log1p(-epsilon) + logp, pt.log(epsilon) + as_outlier)


def _log_background(x: Tensor, problem: MixtureProblem) -> Tensor:
    """The log density of the cells that are not NaN; of a rounded one, its mean over the step."""
    centre, unit, *_ = problem.data.units
    scale = BACKGROUND_SCALE * unit
    width = np.maximum(cell_widths(problem.rows).T / BACKGROUND_SCALE, 1e-9)
    mass = pt.arctan2(width, 1 + ((x - centre) / scale) ** 2 - width**2 / 4) / np.pi
    return pt.where(pt.isnan(x), 0.0, pt.log(mass) - np.log(width * scale)).sum(axis=-1)


def _log_normal_with_gaps(x: Tensor, error: Tensor, mu: Tensor, root: Tensor) -> Tensor:
    """`_log_normal`, of each row's marginal in the cells that are not NaN."""
    identity = pt.eye(root.shape[-1])
    chol = pt.linalg.solve_triangular(root, identity, lower=True)
    seen = ~pt.isnan(x)
    # A missing cell becomes an independent standard normal at 0, whose density is left out.
    marginal = pt.linalg.cholesky(
        pt.where(seen[..., None] & seen[..., None, :], chol @ chol.mT, identity)
    )
    offsets = seen * (pt.where(seen, x, 0.0) + error - mu)
    white = pt.linalg.solve_triangular(marginal, offsets, lower=True, b_ndim=1)
    cells = pt.log((marginal * identity).sum(axis=-1)) + (white**2 + seen * LOG_2PI) / 2
    return -cells.sum(axis=-1)


def _draw(
    data: MixtureData, *parameters: Array, rng: np.random.Generator, size: Shape | None
) -> Array:
    """New rows, whatever the labels of the fitted ones."""
    w, mu, root, error, epsilon = parameters
    points = draw_points(w, mu, root, rng, size or error.shape[:-1])
    if data.outliers:
        wild = rng.random(points.shape[:-1]) < epsilon
        cauchy = BACKGROUND_SCALE * rng.standard_cauchy(points[wild].shape)
        points[wild] = data.units.centre + data.units.scale * cauchy
    return points - error


def to_point(problem: MixtureProblem, draws: ChainDraws) -> Point:
    """Draws as values of the model's free variables, on PyMC's unconstrained scale."""
    log_weights, mu, root = unpack(draws.theta)
    root = root[..., : _distinct(problem), :, :]
    point = {"weights_simplex__": log_weights[..., :-1] - log_weights.mean(-1, keepdims=True)}
    if problem.data.outliers:
        point["outlier_weight_logodds__"] = logit(outlier_weight(draws.theta))
    if problem.prior.learned:
        point["df_excess_log__"] = np.log(draws.df - LEAST_DF)
        point["scale_log__"] = np.log(draws.scale)
        point["psi_log__"] = np.log(draws.psi[..., : _distinct(problem), :])
    else:
        root = root @ cholesky(problem.prior.fixed.psi[0])
    point["root_squares_log__"] = 2 * np.log(diagonal(root))
    point["root_below"] = root[..., *_below(problem)]
    point["mu_standardised"] = mu
    if draws.values.size:
        rows = problem.rows
        rounded = rows.steps > 0
        shares = (
            (draws.values - rows.columns)[..., rounded, :] / cell_widths(rows)[rounded]
        ).mT + 0.5
        point[ROUNDING] = logit(shares.clip(EPS, 1 - EPS))
    return {name: np.asarray(value, order="C") for name, value in point.items() if value.size}


def from_point(problem: MixtureProblem, point: Point) -> ChainDraws:
    """The inverse of `to_point`, less the values before rounding."""
    mu = point["mu_standardised"]
    leading = mu.shape[:-2]
    simplex = point.get("weights_simplex__", np.empty((*leading, 0)))
    logits = np.append(simplex, -simplex.sum(axis=-1, keepdims=True), axis=-1)
    root = np.exp(point["root_squares_log__"] / 2)[..., None] * np.eye(problem.d)
    root[..., *_below(problem)] = point.get("root_below", 0)
    if not problem.prior.learned:
        root = root @ invert(cholesky(problem.prior.fixed.psi[0]))
    log_odds = np.asarray(point.get("outlier_weight_logodds__", -np.inf))
    return ChainDraws(
        theta=pack(log_softmax(logits, axis=-1) + log_expit(-log_odds)[..., None], mu, root),
        df=LEAST_DF + np.exp(point.get("df_excess_log__", np.zeros((*leading, 2)))),
        scale=np.exp(point.get("scale_log__", np.zeros((*leading, problem.d)))),
        psi=np.broadcast_to(np.exp(point.get("psi_log__", 0.0)), mu.shape),
        values=np.empty((*leading, 0, 0)),
    )
