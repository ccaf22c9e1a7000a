"""The mixture sampler against closed forms, with which it shares no code.

One component has a conjugate posterior. That of a small mixture is a sum over every allocation.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp, multigammaln

from .. import display
from .._data.labels import Labels
from .._numerics.posdef import PosDef
from .._numerics.triangular import cholesky
from .._types import Array
from ..checking.methods.comparison import arviz_columns, blocks, judge, summary_table
from ..checking.report import CheckReport
from ..conjugate.families.mvnormal import MvNormalMeanCovariance
from ..distributions.multivariate.mvjoint import NormalInverseWishart
from ..ppl.draws import Draws
from ..results.export import Layout, frame_layouts
from .background import BACKGROUND_SCALE
from .estimates import MixtureEstimates
from .fit import MixtureFit
from .prior import MixturePrior, for_columns
from .problem import MixtureProblem
from .sampling import sample
from .tuning import TUNE

#: The most allocations to sum, and the values in memory at a time.
MAX_ASSIGNMENTS = 2**20
_CHUNK = 2**17


class PredictiveReport(CheckReport):
    """A check of the mixture's density at a few points, relative to the exact one."""

    def _table(self) -> tuple[list[str], list[list[str]]]:
        keys = ["mean", "mcse_mean", "z_mean", "ess_bulk", "r_hat"]
        rows = [[name, *map(display.number, row)] for name, row in self.summary[keys].iterrows()]
        return ["", *keys], rows

    def plot(self, ax: Axes | None = None) -> Axes:  # type: ignore[override]
        """Draw each sampled density over the exact one, with the error that chance allows."""
        from .._plotting import COLORS, GREY, one_axes

        assert self.mcmc is not None
        ratios = self.summary["mean"]
        errors = self.mcmc.threshold * self.summary["mcse_mean"]
        ax = one_axes(ax)
        ax.axhline(1, color=GREY, linewidth=1)
        ax.errorbar(range(len(ratios)), ratios, errors, fmt="o", color=COLORS[0])
        ax.set(xlabel="point (row of the summary)", ylabel="sampled density / exact density")
        ax.locator_params(axis="x", integer=True)
        return ax


def check(problem: MixtureProblem, draws: int, rng: np.random.Generator) -> CheckReport:
    """See `GaussianMixture.check`."""
    _require_small(problem)
    if isinstance(problem.given, MixturePrior):
        centre, scale, *_ = problem.data.units
        prior = NormalInverseWishart(centre, 0.1, problem.d + 4, np.diag(scale**2))
        problem = replace(problem, given=for_columns(prior, problem.d, problem.data.names))
    fit = sample(problem, draws, TUNE, 4, rng, progressbar=False)
    option = ", outliers=True" if problem.data.outliers else ""
    title = f"GaussianMixture({problem.k}, {problem.covariance!r}{option})"
    if problem.k == 1 and not problem.data.outliers:
        return against_conjugate(fit, title, rng)
    return against_enumeration(problem, fit.packed, title)


def against_conjugate(fit: MixtureFit, title: str, rng: np.random.Generator) -> CheckReport:
    """Compare a fit of one component with the normal-inverse-Wishart posterior."""
    posterior = MvNormalMeanCovariance(fit.prior).fit(fit.data.points).posterior
    marginals = {name: posterior[name].plain for name in ("mu", "cov")}
    layouts = frame_layouts(posterior, ("mu", "cov"))
    values = fit.data.units.parameters(fit.packed)._asdict()
    draws = Draws({name: values[name][:, :, 0] for name in marginals}, {})
    # A diagonal covariance has the same marginals, and zeros beside them.
    found = (block for block in blocks(layouts, marginals, draws) if block.draws.any())
    table = summary_table(found, rng)
    return CheckReport(
        title,
        repr(posterior),
        table.drop(columns=["stuck", "coarse"]),
        mcmc=judge(table, draws),
        draws=draws,
        layouts=layouts,
        marginals=marginals,
    )


def against_enumeration(problem: MixtureProblem, thetas: Array, title: str) -> CheckReport:
    """Compare the predictive density at each row, and half way from it to the mean."""
    units = problem.data.units
    points = problem.data.points
    places = np.unique(np.vstack([points, (points[::2] + points.mean(axis=0)) / 2]), axis=0)
    logs = MixtureEstimates(problem.data, problem.covariance, thetas).mixtures.log_densities(places)
    exact = enumerate_posterior(problem, units.rows(places).columns.T).log_predictive
    ratios = np.exp(logs + np.log(units.scale).sum() - exact).reshape(*thetas.shape[:2], -1)
    names = [f"density{display.array(place)}" for place in places]
    table = pd.DataFrame(arviz_columns(ratios), index=names, dtype=float).assign(exact_mean=1.0)
    table["z_mean"] = (table["mean"] - 1) / table["mcse_mean"]
    draws = Draws({"density": ratios}, {})
    axes = Labels(("place",), (range(len(places)),))
    return PredictiveReport(
        title,
        f"the predictive density over all {_choices(problem).prod():,} assignments, scaled to 1",
        table.drop(columns="stuck"),
        mcmc=judge(table, draws),
        draws=draws,
        layouts={"density": Layout(axes.shape, axes)},
    )


class Exact(NamedTuple):
    """The log evidence, and the log predictive density at some points, in standardised units."""

    log_evidence: float
    log_predictive: Array


def _choices(problem: MixtureProblem) -> Array:
    """To how many components, the background included, each row may be assigned."""
    labels = problem.rows.labels if problem.named else np.full(problem.data.n, -1)
    return np.where(labels < 0, problem.k, 1) + problem.data.outliers


def _require_small(problem: MixtureProblem) -> None:
    """Refuse data whose assignments are too many to sum."""
    limit = MAX_ASSIGNMENTS // math.ceil(problem.d**2 / 16)
    choices = _choices(problem)
    most = np.log(choices).cumsum().searchsorted(math.log(limit + 0.5))
    if most < len(choices):
        powers = zip(*np.unique(choices[choices > 1], return_counts=True), strict=True)
        count = " × ".join(f"{base}^{exponent}" for base, exponent in powers)
        raise ValueError(
            f"The exact posterior sums over all {count} assignments of rows to components, "
            f"and the limit is {limit:,}. Check with at most {most} rows, such as X[:{most}]."
        )


def enumerate_posterior(problem: MixtureProblem, places: Array) -> Exact:
    """Sum over the assignments of exact, complete rows. ``places`` is standardised and (M, D)."""
    k = problem.k
    choices = _choices(problem)
    symmetric = not (problem.named or problem.data.outliers)
    if symmetric:  # the last row may as well stay in the first component
        choices[-1] = 1
    total = int(choices.prod())
    step = max(_CHUNK // (k * problem.d * len(places)), 1)
    masses, densities = [], []
    for start in range(0, total, step):
        codes = np.arange(start, min(start + step, total))
        owners = codes[:, None] // (choices.cumprod() // choices) % choices
        if problem.named:  # a labelled row is in its own component, or else an outlier
            labels = problem.rows.labels
            owners = np.where(labels < 0, owners, np.where(owners == 0, labels, k))
        log_mass, density = _given(problem, owners[:, None] == np.arange(k)[:, None], places)
        if problem.data.outliers:
            log_mass, density = _with_outliers(problem, owners == k, places, log_mass, density)
        masses.append(logsumexp(log_mass))
        densities.append(np.exp(log_mass - masses[-1]) @ density)
    predictive = np.exp(masses - logsumexp(masses)) @ np.array(densities)
    return Exact(logsumexp(masses) + math.log(k if symmetric else 1), np.log(predictive))


def _with_outliers(
    problem: MixtureProblem, is_outlier: Array, places: Array, log_mass: Array, density: Array
) -> tuple[Array, Array]:
    """What `_given` found from the other rows, with the background's part in it."""
    background = stats.cauchy(scale=BACKGROUND_SCALE)
    each = background.logpdf(problem.rows.columns).sum(axis=0)
    if problem.named:
        each -= (problem.rows.labels >= 0) * math.log(problem.named)
    before = problem.prior.fixed.outliers
    a, b = before[0] + is_outlier.sum(axis=1), before[1] + (~is_outlier).sum(axis=1)
    log_mass = log_mass + is_outlier @ each + betaln(a, b) - betaln(*before)
    weight = (a / (a + b))[:, None]
    return log_mass, (1 - weight) * density + weight * background.pdf(places).prod(axis=1)


def _given(problem: MixtureProblem, members: Array, places: Array) -> tuple[Array, Array]:
    """For (A, K, N) memberships: each one's log mass, and its Student t mixture at the places.

    A diagonal covariance is D independent blocks of size 1, and a full one is a single block.
    Axes are assignment, component, block, and then the block's own.
    """
    alpha, mu0, kappa0, nu0, psi0 = (field[0] for field in problem.prior.fixed[:5])
    k, d = problem.k, problem.d
    size = 1 if problem.form.diagonal else d
    x = problem.rows.columns.T.reshape(-1, d // size, size)
    mu0 = mu0.reshape(-1, size)
    psi0 = np.diag(psi0)[:, None, None] if problem.form.diagonal else psi0[None]

    counts = members.sum(axis=2)
    n = counts.sum(axis=1)
    kappa = (kappa0 + counts)[..., None]
    mean = (np.tensordot(members, x, 1) + kappa0 * mu0) / kappa[..., None]
    scatter = np.tensordot(members, _outer(x), 1) + kappa0 * _outer(mu0)
    scatter -= kappa[..., None, None] * _outer(mean)
    nu = nu0 + counts[..., None]
    if problem.form.tied:
        scatter = scatter.sum(axis=1, keepdims=True)
        nu = nu0 + n[:, None, None]
    psi = PosDef(cholesky(psi0 + scatter))

    before = multigammaln(nu0 / 2, size) - nu0 / 2 * np.linalg.slogdet(psi0)[1]
    log_mass = (multigammaln(nu / 2, size) - nu / 2 * psi.log_det() - before).sum(axis=(1, 2))
    log_mass += d / 2 * (np.log(kappa0 / kappa).sum(axis=(1, 2)) - n * math.log(math.pi))
    log_mass += (gammaln(alpha + counts) - gammaln(alpha)).sum(axis=1)
    log_mass += gammaln(k * alpha) - gammaln(k * alpha + n)

    posterior = NormalInverseWishart.from_arrays(mu=mean, kappa=kappa, nu=nu, chol=psi.chol)
    log_t = posterior.student(1 + 1 / kappa).raw.logpdf(places.reshape(-1, 1, 1, *mu0.shape))
    weights = (alpha + counts) / (k * alpha + n[:, None])
    return log_mass, np.einsum("ak,mak->am", weights, np.exp(np.einsum("makb->mak", log_t)))


def _outer(vectors: Array) -> Array:
    return vectors[..., None] * vectors[..., None, :]
