"""Recognise a closed-form posterior in a PyMC model, and confirm it by the density identity."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from ... import display
from ..._types import Array
from ...distributions.base import Distribution
from ...distributions.derived.transformed import LogOfGamma, SqrtInverseGamma
from ...distributions.multivariate import joint, mvjoint
from ...distributions.multivariate.mvnormal import MvNormal
from ...distributions.scalar.continuous import Gamma, InverseGamma, Normal
from ...errors import NotConjugateError
from ...ppl.points import Points
from ...ppl.target import Target, model_target
from ...ppl.terms import ModelTerms, Point, read_terms
from ...results.export import Layout
from ...structure.bounded import BoundedVariable, KernelMatch, tidy
from ...structure.conditionals import last_labels, with_labels
from ...structure.normal import Gaussian, gaussian_given
from ...structure.quadratic import can_be_gaussian, logarithms
from ...structure.tracing import NotQuadraticError
from ..claims import CheckSetup, Claim, Density, Factor, Stack, Subject, each_scalar, read_claim
from .density import density_test

type Parts = dict[Subject, Distribution]

#: Beyond this many, independent Gaussian scalars are a batch of normals and not one vector, whose
#: covariance would be dense. A choice between one joint object and its memory.
_MAX_VECTOR = 300
#: For each way to write a spread, its joint families with one mean and with a vector of them.
_JOINTS: dict[type[Distribution], tuple[type[joint.Joint], type[joint.Joint]]] = {
    Gamma: (joint.NormalGamma, mvjoint.MvNormalGamma),
    InverseGamma: (joint.NormalInverseGamma, mvjoint.MvNormalInverseGamma),
    SqrtInverseGamma: (joint.NormalSqrtInverseGamma, mvjoint.MvNormalSqrtInverseGamma),
    LogOfGamma: (joint.NormalLogOfGamma, mvjoint.MvNormalLogOfGamma),
}


@dataclass(frozen=True, repr=False)
class Identified(display.Displayed):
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

    def _headlines(self) -> list[str]:
        evidence = display.number(self.log_evidence, digits=6)
        return [f"posterior: {self.posterior}", f"log evidence: {evidence}"]


@dataclass(frozen=True)
class ClosedForm:
    """An `exact.ExactPosterior` whose independent parts are the factors of ``claim``."""

    claim: Claim
    layouts: dict[str, Layout]
    log_evidence: float = 0.0
    error: float = 0.0
    origin = "the closed form"

    def identified(self) -> Identified:
        """The same, as `identify` returns it."""
        factors = {_key(list(factor.marginals)): factor.source for factor in self.claim.factors}
        return Identified(factors, self.claim.marginals, self.log_evidence)

    def draw(self, rng: np.random.Generator, count: int) -> Points:
        assert self.claim.draw is not None
        return self.claim.draw(rng, count)

    def scalar_densities(self, name: str) -> Density:
        return lambda at: each_scalar(self.claim.marginals[name], "logpdf", at[name])

    def joint_density(self, factor: Factor) -> Density | None:
        parts = []
        for own in self.claim.factors:
            if kept := [name for name in own.marginals if name in factor.marginals]:
                if math.prod(factor.batch) > 1 and own.batch != factor.batch:
                    return None  # the claim says nothing of how its cells depend on each other
                parts.append(self.marginal(own, kept).log_density)
        return lambda at: np.sum([part(at) for part in parts], axis=0)

    def marginal(self, factor: Factor, kept: list[str]) -> Factor:
        """A factor is a Gaussian-like vector of some variables, its spread, or both."""
        names = list(factor.marginals)
        if kept == names:
            return factor
        source: Any = factor.source
        if isinstance(source, joint.Joint):
            location, spread = source.variables
            if (last := names.pop()) not in kept:
                source = source[location]
            elif kept == [last]:
                source = source[spread]
        some = [name for name in names if name in kept]
        if 0 < len(some) < len(names):
            stack = Stack({name: self.layouts[name] for name in names})
            places = stack.split(np.arange(stack.size))
            at = np.concatenate([places[name].ravel() for name in some]).tolist()
            part = {"mu": source.arrays["mu"][at], "chol": source.posdef.take(at).chol}
            source = source.from_arrays(**source.arrays | part)
        return read_claim({tuple(kept): source}, self.layouts).factors[0]


def identify(model: pm.Model) -> Identified:
    """The closed-form posterior and evidence of a ``pm.Model``.

    This is the case of `sample` in which nothing is left. The parts are found as by `conditionals`,
    and their product is verified against the model's density, far into the tails. Beta, Dirichlet,
    gamma, inverse gamma, Pareto, jointly Gaussian and normal-(inverse-)gamma posteriors are known,
    with a spread as a variance, a precision, a standard deviation or a logarithm; so are truncated
    scalars, and independent combinations of all these.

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
    return _closed_form(target, target.layouts()).identified()


def _key(names: list[str]) -> Subject:
    return tuple(names) if len(names) > 1 else names[0]


def quick_closed_form(target: Target, layouts: dict[str, Layout]) -> ClosedForm | None:
    """The closed form, if there is one and a check can afford its covariance, perhaps dense."""
    if target.graphs.size <= 1000 and target.graphs.size * target.work <= 1e9:
        with contextlib.suppress(NotConjugateError):
            return _closed_form(target, layouts)
    return None


def _closed_form(target: Target, layouts: dict[str, Layout]) -> ClosedForm:
    """The model's posterior, verified by the density identity; or `NotConjugateError`."""
    terms = read_terms(target)
    unbounded = [name for name in layouts if can_be_gaussian(terms, name)]
    logs = logarithms(terms, unbounded)
    stack = Stack({name: layouts[name] for name in unbounded if name not in logs})
    gaussian, found, point = _conditionals(terms, stack)
    parts: Parts = _gaussian_parts(gaussian, stack) if gaussian else {}
    others: Parts = {k: with_labels(v.distribution, layouts[k]) for k, v in found.items()}
    candidates = [parts | others]
    for name, spread in found.items():
        if gaussian and (whole := _with_spread(parts, spread, point[name], gaussian, stack)):
            rest = {key: part for key, part in others.items() if key != name}
            candidates.append({(*stack.layouts, name): whole} | rest)
    rng = np.random.default_rng(0)
    reason = ""
    for candidate in candidates:
        claim = read_claim(candidate, layouts)
        result = density_test(CheckSetup(target, layouts, rng, claim), strict=True)
        if result.verdict == "agree":
            return ClosedForm(claim, layouts, result.log_evidence, result.precision)
        reason = reason or result.reason
    closest = ", ".join(f"{key} ~ {part}" for key, part in candidates[0].items())
    raise NotConjugateError(f"The closest closed form, {closest}, is not the posterior: {reason}.")


def _conditionals(
    terms: ModelTerms, stack: Stack
) -> tuple[Gaussian | None, dict[str, KernelMatch], Point]:
    """The Gaussian variables given the others at a point, and each of those given their mean."""
    point = dict(terms.start)
    variables = {}
    for name in terms.variables:
        if name not in stack.layouts:
            with _naming([name]):
                variables[name] = BoundedVariable(terms, name)
    gaussian = None
    if names := list(stack.layouts):
        for name, variable in variables.items():  # a spread on the right scale saves digits
            with contextlib.suppress(NotConjugateError):
                point[name] = variable.given(point, verify=False).distribution.raw.anchor()
        with _naming(names):
            gaussian = gaussian_given(terms, names, point, verify=False)
        point |= stack.split(gaussian.mean)
    found = {}
    for name, variable in variables.items():
        with _naming([name]):
            found[name] = variable.given(point, verify=False)
    return gaussian, found, point


@contextlib.contextmanager
def _naming(names: list[str]) -> Iterator[None]:
    """Say which variables a refusal is about."""
    try:
        yield
    except NotConjugateError as error:
        blamed = list(error.reasons)[:1] if isinstance(error, NotQuadraticError) else names
        raise NotConjugateError(f"No closed form for {display.listing(blamed)}: {error}.") from None


def _gaussian_parts(gaussian: Gaussian, stack: Stack) -> Parts:
    names = list(stack.layouts)
    if stack.shapes == [()] or (gaussian.independent and stack.size > _MAX_VECTOR):
        means = stack.split(gaussian.mean)
        sds = stack.split(gaussian.sd)
        return {name: Normal(means[name], sds[name]) for name in names}
    one_vector = stack.shapes == [(stack.size,)]
    labels = last_labels(stack.layouts[names[0]]) if one_vector else stack.names()
    with _naming(names):
        return {_key(names): gaussian.vector(labels)}


def _with_spread(
    parts: Parts, spread: KernelMatch, value: Array, gaussian: Gaussian, stack: Stack
) -> joint.Joint | None:
    """The joint posterior, if this variable, now at ``value``, scales the Gaussian's covariance."""
    if (family := type(spread.distribution)) not in _JOINTS:
        return None
    scalars, vectors = _JOINTS[family]
    precision = -spread.kernel.statistics(value)[1]
    arrays = dict(spread.distribution.arrays)
    normal = next(iter(parts.values()))
    if stack.shapes == [np.shape(value)]:
        arrays["alpha"] = arrays["alpha"] - 0.5
        arrays["mu"] = gaussian.mean.reshape(np.shape(value))
        arrays["kappa"] = tidy(1 / (precision * gaussian.sd.reshape(np.shape(value)) ** 2))
        whole = scalars.from_arrays(None, None, **arrays)
    elif isinstance(normal, MvNormal) and not np.shape(value):
        arrays["alpha"] = arrays["alpha"] - stack.size / 2
        arrays |= {"mu": normal.mu, "chol": normal.chol * np.sqrt(precision)}
        whole = vectors.from_arrays(None, normal.names, **arrays)
    else:
        return None
    return whole if np.all(arrays["alpha"] > 0) else None
