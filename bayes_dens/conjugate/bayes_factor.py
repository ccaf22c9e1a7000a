"""Exact Bayes factors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.labels import Split, align, finish, split
from .._numerics.special import quiet
from ..display import listing
from ..distributions.convert import as_distribution
from ..distributions.joint import marginals
from ..distributions.univariate import Univariate
from ..errors import ImproperError
from .fit import Fit


@quiet
def bayes_factor(fit: Fit, null: Any, log: bool) -> Any:
    """The evidence of ``fit`` over that of ``null``: a fit, a prior, or values of unknowns."""
    if fit.model.improper:
        raise ImproperError("A Bayes factor needs a proper prior, not the reference prior.")
    if isinstance(null, Fit):
        if np.sum(null.statistics.n) != np.sum(fit.statistics.n):
            raise ValueError("null must be a fit to the same data, but its number of rows differs.")
        # Groups that the two fits do not share are summed over: one rate against one a group.
        one, two = fit.log_evidence, null.log_evidence
        shared = set(getattr(one, "dims", ())) & set(getattr(two, "dims", ()))
        one, two = (e.sum(set(e.dims) - shared) if hasattr(e, "dims") else e for e in (one, two))
        ratio, labels = _difference(one, two)
    elif _is_distribution(null):
        ratio, labels = _difference(fit.log_evidence, _with_prior(fit, null).log_evidence)
    else:
        ratio, labels = _against_point(fit, null)
    return finish(ratio if log else np.exp(ratio), labels)


def _difference(one: Any, two: Any) -> tuple[Any, Any]:
    arrays, labels, _ = align({"the fit": split(one, "the fit"), "null": split(two, "null")})
    return arrays["the fit"] - arrays["null"], labels


def _is_distribution(value: Any) -> bool:
    return hasattr(value, "logpdf") or hasattr(value, "logpmf")


def _with_prior(fit: Fit, null: Any) -> Fit:
    """The same data under another prior, whose variables are put in the statistics' order."""
    prior, own = as_distribution(null, "null", fit.model.family), fit.posterior
    if prior.size != own.size:
        raise ValueError(f"null must have {own.size} entries, as the prior has, not {prior.size}.")
    order = {"the fit": Split(np.zeros(()), None, fit.aligned.model.names)}
    arrays, labels, names = align(order | prior.parts("null"))
    prior = prior.from_parts(arrays, names, "null").relabel(labels)
    return replace(fit, model=fit.model.with_prior(prior))


def _against_point(fit: Fit, null: Any) -> tuple[Any, Any]:
    model, statistics, shape, labels, _ = fit.aligned
    point = dict(null) if isinstance(null, Mapping) else {model.unknowns[0]: null}
    if not point or any(name not in model.unknowns for name in point):
        raise ValueError(
            f"null must give values of {listing(model.unknowns)}, not of {listing(point)}."
        )
    posteriors, values = fit.marginals, {}
    for name in (name for name in model.unknowns if name in point):
        ndim = posteriors[name].event_ndim
        value = point[name]
        if _is_distribution(value) or isinstance(value, str) or hasattr(value, "with_prior"):
            raise TypeError(
                f"null must be a value of {name!r}, a {model.family.__name__} prior on its own, or "
                f"a fit of the same data, not {null!r:.80}."
            )
        if ndim and np.ndim(value) == 0 and not model.family.labelled_events:
            value = np.full((fit.size,) * ndim, value)  # null=0 for all coefficients
        _, [values[name]], joined = posteriors[name]._against(null=(value, ndim))
        if not np.isfinite(values[name]).all():
            raise ValueError(f"null must be finite, not {point[name]!r}.")
        own = values[name].shape[: values[name].ndim - ndim]
        if shape and (len(own) > len(shape) or np.broadcast_shapes(own, shape) != shape):
            raise ValueError(
                f"null must be one value, or one a group, not of shape {values[name].shape}."
            )
        labels = joined if joined is not None and joined.dims else labels
    if len(point) == len(model.unknowns):
        at = list(values.values())
        evidence = model.evidence(statistics, fit.posterior.plain)
        ratio, inside = evidence - model.log_likelihood(statistics, *at), _possible(model.prior, at)
    else:  # Savage and Dickey's ratio of the marginal densities
        [(name, value)] = values.items()
        prior = marginals(model.prior, model.unknowns)[name].raw.logpdf(value)
        ratio, inside = prior - posteriors[name].raw.logpdf(value), prior > -np.inf
    if np.any(np.isnan(ratio) | ~inside):
        raise ValueError(f"null is outside the range of {listing(point)}: {null!r}.")
    return ratio, labels if labels is not None and labels.dims else None


def _possible(prior: Any, point: list[Any]) -> Any:
    """Whether the point is in the prior's support, its edge included."""
    inside = prior.raw.logpdf(*point) > -np.inf
    if isinstance(prior, Univariate):
        return inside | (point[0] == prior.raw.support()[0]) | (point[0] == prior.raw.support()[1])
    return inside
