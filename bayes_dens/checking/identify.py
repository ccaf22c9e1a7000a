"""Recognise a closed-form posterior in a plain PyMC model, without sampling."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from scipy.special import expit

from .. import display
from .._data.arguments import check_size_limit
from .._numerics.posdef import PosDef
from .._numerics.special import quiet
from .._numerics.types import Array
from ..distributions.base import Distribution
from ..distributions.continuous import Beta, Gamma, InverseGamma, Normal
from ..distributions.dirichlet import Dirichlet
from ..distributions.joint import NormalGamma, NormalInverseGamma
from ..distributions.layouts import Layout
from ..distributions.mvgamma import MvNormalGamma
from ..distributions.mvjoint import MvNormalInverseGamma
from ..distributions.mvnormal import MvNormal
from ..errors import NotConjugateError
from ..ppl.cache import model_target
from ..ppl.evaluation import Bounded
from ..ppl.points import Points
from ..ppl.target import Target
from .claims import Subject, read_claim
from .closed_form import ClosedForm
from .density import density_test
from .recovery import Density, gaussian, natural_parameters
from .stack import Stack

#: The most free scalars. The work grows with their square.
MAX_SCALARS = 300


@dataclass(frozen=True, repr=False)
class Identified:
    """A model's exact posterior.

    Attributes
    ----------
    posterior : Distribution or dict
        The joint posterior. Where it falls into independent parts, the same as ``factors``.
    factors : dict
        The independent parts, by the name (or tuple of names) of their variables in the model. This
        is a claim for `bayes_dens.check`.
    marginals : dict
        The posterior of each variable.
    log_evidence : float
        The log of the integral of the model's density, which is the evidence if priors are proper.
    """

    factors: dict[Subject, Distribution]
    marginals: dict[str, Distribution]
    log_evidence: float

    @property
    def posterior(self) -> Distribution | dict[Subject, Distribution]:
        return next(iter(self.factors.values())) if len(self.factors) == 1 else self.factors

    def __repr__(self) -> str:
        evidence = display.number(self.log_evidence, digits=6)
        return f"posterior: {self.posterior}\nlog evidence: {evidence}"


def identify(model: pm.Model) -> Identified:
    """The closed-form posterior and evidence of a ``pm.Model``.

    An exponential family's log density is linear in its statistics, so its parameters follow from
    the model's log density at a few points. The result is then verified at fresh points, far into
    the tails. Beta, Dirichlet, gamma, inverse gamma, jointly Gaussian and normal-(inverse-)gamma
    posteriors are known, and independent combinations of them.

    Parameters
    ----------
    model : pm.Model

    Returns
    -------
    Identified
        With ``posterior``, ``marginals`` and ``log_evidence``.

    Raises
    ------
    NotConjugateError
        With the reason, for any other posterior, however close it comes.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     rate = pm.Gamma("rate", 2, 1)
    ...     counts = pm.Poisson("counts", rate, observed=[3, 5])
    ...     waits = pm.Exponential("waits", rate, observed=[0.5])
    >>> identify(model).posterior
    Gamma(alpha=11, beta=3.5)
    """
    target = model_target(model)
    return identify_target(target, target.layouts())


def identify_target(target: Target, layouts: dict[str, Layout]) -> Identified:
    """`identify` for a compiled model."""
    found = find_closed_form(target, layouts)
    factors: dict[Subject, Distribution] = {}
    for factor in found.claim.factors:
        names = tuple(factor.marginals)
        factors[names if len(names) > 1 else names[0]] = factor.source
    return Identified(factors, found.claim.marginals, found.log_evidence)


@quiet
def find_closed_form(target: Target, layouts: dict[str, Layout]) -> ClosedForm:
    """The model's posterior, verified by the density identity; or `NotConjugateError`."""
    fix = "Identify a part of the model."
    check_size_limit(target.graphs.size, "The model's free variables", fix, MAX_SCALARS)
    point = {name: np.array(value[0], dtype=float) for name, value in target.initial().items()}
    supports = {name: _support(target, name) for name in point}
    real = [name for name in point if supports[name] == "real"]
    if not np.isfinite(target.log_density(target.initial())[0]):
        raise NotConjugateError("The model's density is zero at its starting point.")
    parts: dict[Any, Any] = {}
    # A variance far from its posterior costs the mean digits, so that case takes a second round.
    for repeat in range(2 if real and "positive" in supports.values() else 1):
        if repeat:
            point |= {
                k: np.asarray(parts[k].raw.anchor()) for k in point if supports[k] == "positive"
            }
        if real:
            stack = Stack({name: layouts[name] for name in real})
            density = _varying(target, point, stack)
            mean, chol = gaussian(density, stack.join(point), display.listing(real))
            point |= stack.split(mean)
            parts[tuple(real) if len(real) > 1 else real[0]] = _gaussian(mean, chol, stack)
        for name in point:
            if name not in real:
                parts[name] = _constrained(target, point, name, supports[name], layouts[name])
    reason = ""
    for candidate in [parts, *(_coupled(parts, point, real, chol) if real else ())]:
        claim = read_claim(candidate, layouts)
        result = density_test(target, claim, np.random.default_rng(0), strict=True)
        if result.verdict == "agree":
            return ClosedForm(claim, layouts, result.log_evidence, result.precision)
        reason = reason or result.reason
    raise NotConjugateError(
        f"The closest closed form, {', '.join(f'{key} ~ {part}' for key, part in parts.items())}, "
        f"is not the posterior: {reason}."
    )


def _support(target: Target, name: str) -> str:
    """``"real"``, ``"positive"``, ``"unit"`` or ``"simplex"``."""
    variable = target.variables[name]
    if variable.discrete:
        raise NotConjugateError(f"{name!r} is discrete.")
    kind = variable.transform or "real"
    if kind == "interval":
        if name not in target.bounds:
            raise NotConjugateError(f"The range of {name!r} depends on other variables.")
        low, high = target.bounds[name]
        if np.all(low == 0) and (np.all(high == 1) or np.all(high == np.inf)):
            return "unit" if np.all(high == 1) else "positive"
        raise NotConjugateError(f"{name!r} is truncated, to ({low.max():g}, {high.min():g}).")
    known = {"real": "real", "log": "positive", "logodds": "unit", "simplex": "simplex"}
    if kind not in known:
        raise NotConjugateError(f"{name!r} has the constraint {kind!r}, which no known family has.")
    return known[kind]


def _varying(target: Target, point: Points, stack: Stack) -> Density:
    """The log density as a function of rows of the stacked scalars, with the rest at ``point``."""

    def density(rows: Array, bound: bool = True) -> Bounded:
        fixed = {name: np.broadcast_to(v, (len(rows), *v.shape)) for name, v in point.items()}
        return target.bounded_log_density(fixed | stack.split(rows), bound)

    return density


def _labels(layout: Layout) -> list[Hashable] | None:
    """The coordinates of the last axis, unless they are only positions."""
    labels = list(layout.axes.indexes[-1])
    return None if labels == list(range(len(labels))) else labels


def _gaussian(mean: Array, chol: Array, real: Stack) -> Normal | MvNormal:
    if real.shapes == [()]:
        return Normal(mean[0], chol[0, 0])
    vector = real.shapes == [mean.shape]
    return MvNormal(
        mean, chol=chol, names=_labels(*real.layouts.values()) if vector else real.names()
    )


def _constrained(
    target: Target, point: Points, name: str, support: str, layout: Layout
) -> Distribution:
    """The family of each scalar of a variable, moved alone along a wide grid."""
    density = _varying(target, point, Stack({name: layout}))
    start = point[name]
    if support == "positive":
        grid = np.exp(np.linspace(-60, 60, 25))[:, None] * start.ravel()
        options: Any = {
            Gamma: lambda x: [np.log(x), -x],
            InverseGamma: lambda x: [-np.log(x), -1 / x],
        }
    else:
        grid = expit(np.linspace(-16, 16, 17))[:, None] * np.ones(start.size)
        options = {Beta: lambda x: [np.log(x), np.log1p(-x)]}
    found = {family: np.empty((2, start.size)) for family in options}
    for i, x in enumerate(grid.T):
        rows = np.tile(start.ravel(), (len(x), 1))
        if support == "simplex":  # the other shares keep their proportions
            k = start.shape[-1]
            rows[:, i - i % k : i - i % k + k] *= ((1 - x) / (1 - rows[0, i]))[:, None]
        rows[:, i] = x
        values, errors = density(rows)
        for family in list(found):
            natural = natural_parameters(values, errors, np.column_stack(options[family](x)))
            shift = {Gamma: [1, 0], InverseGamma: [-1, 0], Beta: [1, 1]}[family]
            if natural is None or (support != "simplex" and not np.all(natural + shift > 0)):
                del found[family]
            else:
                found[family][:, i] = natural + shift
    if not found:
        names = "Dirichlet" if support == "simplex" else " or ".join(f.__name__ for f in options)
        raise NotConjugateError(f"The density of {name!r}, given the rest, is no proper {names}.")
    family, (a, b) = next(iter(found.items()))
    a, b = _tidy(a).reshape(start.shape), _tidy(b).reshape(start.shape)
    if support != "simplex":
        return family(a, b)
    if not np.all(a > 0):
        raise NotConjugateError(f"The density of {name!r} is no proper Dirichlet.")
    return Dirichlet(a, _labels(layout))


def _tidy(values: Array) -> Array:
    """Remove the solve's own rounding, so that 11 is not 10.999999999999998."""
    short = np.array([float(f"{value:.10g}") for value in values.ravel()]).reshape(values.shape)
    return np.where(np.abs(short - values) < 1e-13 * np.abs(values), short, values)


def _coupled(
    parts: dict[Any, Any], point: Points, real: list[str], chol: Array
) -> Iterator[dict[Any, Any]]:
    """The candidates in which one positive variable scales the Gaussian's covariance."""
    key, size = next(iter(parts)), len(chol)
    normal = parts[key]
    for name, spread in parts.items():
        if not isinstance(spread, Gamma | InverseGamma):
            continue
        rest = {k: part for k, part in parts.items() if k not in (key, name)}
        variance = point[name] ** (-1 if isinstance(spread, Gamma) else 1)
        if len(real) == 1 and point[name].shape == point[key].shape and np.all(spread.alpha > 0.5):
            family = NormalGamma if isinstance(spread, Gamma) else NormalInverseGamma
            kappa = variance / PosDef(chol).diagonal().reshape(variance.shape)
            yield {
                (key, name): family(point[key], _tidy(kappa), spread.alpha - 0.5, spread.beta)
            } | rest
        elif isinstance(normal, MvNormal) and not variance.shape and spread.alpha > size / 2:
            vector = MvNormalGamma if isinstance(spread, Gamma) else MvNormalInverseGamma
            shapes = {"alpha": spread.alpha - size / 2, "beta": spread.beta}
            joint = vector.from_arrays(
                None, normal.names, mu=normal.mu, chol=chol / np.sqrt(variance), **shapes
            )
            yield {(*real, name): joint} | rest
