"""Meta-regression: a normal population whose mean is linear in its groups' moderators.

Given the scales, the intercept and the slopes have the normal posterior of weighted least squares,
so they integrate out exactly.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._data.arrays import MEASUREMENT
from .._data.groups import Rows
from .._data.request import Column
from .._numerics.special import TINY
from .._types import Array
from ..conjugate.binding import with_setting
from ..conjugate.conditional import Nodes, Parameters
from ..conjugate.family import Parts
from ..conjugate.model import ConjugateModel
from ..distributions.derived.mixture import OverNodes
from ..errors import ImproperError
from ..statistics import Statistic
from .hyperpriors import Hyperparameter, Hyperprior
from .means import NormalPopulation, SharedSigmaPopulation
from .population import Likelihoods

MODERATORS = Column(MEASUREMENT, 1)
_COEF = Hyperparameter("real", is_vector=True)
#: A column is collinear if less than this share of its length is its own. R's ``lm`` has the same.
_COLLINEAR = 1e-7


@dataclass(frozen=True, eq=False)
class GroupValues(Statistic):
    """A vector that all ``n`` rows of a group should share, and which of its entries ``differ``."""

    n: Array
    values: Array
    differ: Array

    @classmethod
    def of(cls, rows: Rows, vectors: Array) -> Self:
        values = rows.member(vectors)
        differ = rows.sum((vectors != rows.spread(values, 1)).astype(float))
        return cls(np.expand_dims(rows.count, -1), values, differ)

    def merge(self, other: Self) -> Self:
        values = np.where(self.n > 0, self.values, other.values)
        differ = self.differ + other.differ + other.n * (values != other.values)
        return type(self)(self.n + other.n, values, differ)

    def discounted(self, factor: float) -> Self:
        return self


class Moderated(ConjugateModel[Any]):
    """A model that also takes ``X=`` by row, and keeps each group's among its statistics."""

    unmoderated: ClassVar[type[ConjugateModel[Any]]]

    def statistics(self, rows: Rows, x: Array, X: Array, **extras: Array) -> Parts:
        return super().statistics(rows, x, **extras) | {"moderators": GroupValues.of(rows, X)}

    def __reduce__(self) -> tuple[object, ...]:
        return with_moderators, (without_moderators(self),)


@functools.cache
def moderated_class(original: type[ConjugateModel[Any]]) -> type[Moderated]:
    """The `Moderated` form of a model. It keeps the model's name, for messages and files."""
    members = {"unmoderated": original, "extras": original.extras | {"X": MODERATORS}}
    return type(original.__name__, (Moderated, original), members)


def with_moderators(model: ConjugateModel[Any]) -> Moderated:
    original: type = type(model)
    return with_setting(moderated_class(original), model.setting)


def without_moderators(model: Moderated) -> ConjugateModel[Any]:
    return with_setting(model.unmoderated, model.setting)


def _with_intercept(X: Array) -> Array:
    return np.insert(X, 0, 1.0, axis=-1)


class ModeratedPopulation(NormalPopulation):
    """``mu ~ Normal(mean + X @ coef, sd)``. The likelihoods have ``X``, each group's moderators."""

    defaults: ClassVar = NormalPopulation.defaults | {"coef": _COEF}

    def __init__(self, groups: Likelihoods, hyperprior: Hyperprior) -> None:
        X = groups["X"]
        self.exact = 1 + X.shape[1]
        super().__init__(groups, hyperprior)
        self.size = len(self.scales) + self.exact
        self.terms = self.transform_terms = len(X) * self.exact
        self.table = np.column_stack([_with_intercept(X), groups["mu"]])

        # A normal prior is one more observation of its coefficient. A flat one has weight 0.
        self.prior_rows = np.zeros((self.exact, self.exact + 1))
        for name, places in ("mean", [0]), ("coef", range(1, self.exact)):
            if name in hyperprior:
                prior = hyperprior[name].arrays
                self.prior_rows[places, places] = 1 / prior["sigma"]
                self.prior_rows[places, -1] = prior["mu"] / prior["sigma"]

        centred = _with_intercept(X - X[0])
        centred /= np.maximum(np.linalg.norm(centred, axis=0), TINY)
        own = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
        independent = np.pad(own, (0, self.exact - len(own))) > _COLLINEAR
        if "coef" not in hyperprior and not independent.all():
            raise ImproperError(
                f"Over the {len(X):,} groups with data, column {independent.argmin()} of X "
                "(counting from 1) is constant, or collinear with those before it and the "
                "intercept, which is always added. Drop it, or give a proper prior, as in "
                "hyperprior={'coef': bd.Normal(0, 1)}."
            )
        basis = np.linalg.qr(centred[:, independent] / groups["sigma"][:, None]).Q
        self.set_typical_variance(np.sum(basis**2, axis=1))

    def count_flat_locations(self) -> int:
        slopes = 0 if "coef" in self.hyperprior else self.exact - 1
        return super().count_flat_locations() + slopes

    def _variances(self, at: Parameters) -> Array:
        return self.variances_for(at, self.groups["sigma"])

    def locations(self, at: Parameters, scores: Array) -> tuple[Parameters, Array]:
        """The coefficients are ``best + root @ scores``, from a QR decomposition at each scale."""
        errors = np.sqrt(self._variances(at).clip(1e-300, 1e300))
        priors = np.broadcast_to(self.prior_rows, (len(scores), *self.prior_rows.shape))
        rows = np.concatenate([priors, self.table / errors[..., None]], axis=1)
        triangle = np.linalg.qr(rows, mode="r")[:, : self.exact]
        root = np.linalg.inv(triangle[..., :-1] + TINY * np.eye(self.exact))
        values = np.vecdot(root, (triangle[..., -1] + scores)[:, None])
        found = {"mean": values[:, 0], "coef": values[:, 1:], "root": root}
        found["mean_error"] = np.linalg.norm(root[:, 0], axis=1)
        return found, np.log(np.abs(np.diagonal(root, axis1=1, axis2=2))).sum(axis=1)

    def log_marginal_likelihood(self, at: Parameters) -> Array:
        variances = self._variances(at)
        residuals = self.groups["mu"] - at["mean"][:, None] - at["coef"] @ self.groups["X"].T
        return -np.sum(np.log(variances) + residuals**2 / variances, axis=1) / 2

    def no_data(self) -> Likelihoods:
        return super().no_data() | {"X": np.zeros(self.exact - 1)}

    @classmethod
    def mixture(cls, nodes: Nodes, groups: Likelihoods) -> OverNodes:
        X = groups["X"][..., None, :]
        at = nodes.at | {"shift": np.vecdot(nodes.at["coef"], X)}
        if "mean_kernel" in at:  # the coefficients are integrated out
            loadings = np.vecdot(at["root"].mT, _with_intercept(X)[..., None, :])
            at["mean_kernel"] = np.sum(loadings**2, axis=-1)
        return super().mixture(Nodes(nodes.weights, at), groups)


class ModeratedSharedSigmaPopulation(SharedSigmaPopulation, ModeratedPopulation):
    """The same, where all rows share one unknown ``sigma``."""

    defaults: ClassVar = SharedSigmaPopulation.defaults | {"coef": _COEF}
