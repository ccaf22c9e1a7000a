"""The models that read a hierarchy's rows: the user's own, or one that takes more by row.

Known values may come with each row, as a meta-analysis's standard errors do, and so may moderators.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.special import xlog1py, xlogy

from .._data.arrays import MEASUREMENT
from .._data.groups import Rows
from .._data.labels import Labelled
from .._data.request import Column
from .._types import Array
from ..conjugate.binding import reduce_rows, with_setting
from ..conjugate.family import Family, Parts, Setting, as_tuple
from ..conjugate.model import ConjugateModel
from ..distributions.base import Distribution
from ..distributions.multivariate.joint import NormalInverseGamma
from ..distributions.scalar.continuous import Beta, InverseGamma
from ..statistics import Moments, Statistic, Statistics, ratio
from .engine import likelihoods, population_class
from .population import Likelihoods, Population

MODERATORS = Column(MEASUREMENT, 1)


@dataclass(frozen=True)
class Reading:
    """How the rows of an ``original`` model are read."""

    original: type[ConjugateModel[Any]]
    #: Where the known values come from. Only a normal's sigma can be estimated.
    known: Literal["model", "rows", "estimated"]
    has_moderators: bool

    def population(self) -> type[Population]:
        """The kind of population that the groups come from."""
        return population_class(self.original, self.known == "estimated", self.has_moderators)

    def model(self, setting: Setting | None = None) -> ConjugateModel[Any]:
        """It only computes sufficient statistics, so without a ``setting`` any prior will do."""
        kind = reader_class(self)
        if setting is not None:
            return with_setting(kind, setting)
        ones = dict.fromkeys(kind.family.parameters, 1.0)
        prior = None if kind.data.kind == "category" else kind.family(**ones)
        return kind(prior, **dict.fromkeys(kind.known, 1.0))


@functools.cache
def reader_class(reading: Reading) -> type[ConjugateModel[Any]]:
    """The class of `Reading.model`. It keeps the original's name, for messages and files."""
    original = reading.original
    members: dict[str, Any] = {"reading": reading}
    if reading.has_moderators:
        base = reader_class(replace(reading, has_moderators=False))
        members["extras"] = base.extras | {"X": MODERATORS}
        return type(original.__name__, (_Moderated, base), members)
    if reading.known != "rows":
        return original
    known = {key: Column(domain, ndim) for key, (domain, ndim) in original.known.items()}
    members |= {name: getattr(original, name) for name in ("family", "unknowns", "data", "future")}
    members |= {"extras": original.extras | known, "known_by_row": known}
    return type(original.__name__, (_ByRow,), members | {"twin": staticmethod(original.twin)})


class _Reader(ConjugateModel[Distribution]):
    reading: ClassVar[Reading]

    def __reduce__(self) -> tuple[object, ...]:
        return self.reading.model, (self.setting,)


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


class _Moderated(_Reader):
    """A model that also takes ``X=`` by row, and keeps each group's among its statistics."""

    def statistics(self, rows: Rows, x: Array, X: Array, **extras: Array) -> Parts:
        return super().statistics(rows, x, **extras) | {"moderators": GroupValues.of(rows, X)}


class _ByRow(_Reader):
    """A model whose known values come with each row, like ``trials=``.

    Each row is a group of its own to the original model, whose formulas give its likelihood. The
    statistics are the product of those likelihoods, which `update` returns whatever the prior, and
    the ``log_constant`` that their kernels leave out.
    """

    known_by_row: ClassVar[dict[str, Column]]

    def _original_with(self, arguments: dict[str, Array]) -> Family[Any]:
        """The original family, bound to the known values. They are taken out of ``arguments``."""
        known = {
            key: Labelled(arguments.pop(key), None, None, column.ndim)
            for key, column in self.known_by_row.items()
        }
        return with_setting(self.reading.original, self.setting._replace(known=known))

    def statistics(self, rows: Rows, x: Array, **extras: Array) -> Parts:
        shape = x.shape[: x.ndim - self.data.ndim]
        family = self._original_with(extras)
        columns = {key: v[None] if np.ndim(v) else v for key, v in ({"x": x} | extras).items()}
        own = reduce_rows(family, Rows(1, shape), columns)
        each = likelihoods(family, own, shape)
        each["log_constant"] = _log_constants(family, own, each)
        if "mu" not in each:
            return {key: rows.sum(values) for key, values in each.items()}
        means = each.pop("mu")
        weights = each.pop("kappa") if "kappa" in each else each.pop("sigma") ** -2
        sums: Parts = {key: rows.sum(values) for key, values in each.items()}
        return sums | {"means": _weighted_moments(rows, means, weights)}

    def update(self, s: Statistics) -> Distribution:
        parameters = self.family.parameters
        arrays = {key: value for key, value in vars(s).items() if key in parameters}
        if "sigma" in parameters:
            arrays |= {"mu": s.means.mean, "sigma": s.means.n**-0.5}
        elif "kappa" in parameters:
            arrays |= {"mu": s.means.mean, "kappa": s.means.n, "beta": s.beta + s.means.squares / 2}
        return self.family.from_arrays(None, None, **arrays)

    def log_likelihood(self, s: Statistics, *unknowns: Array) -> Array:
        between_rows = s.means.squares / 2 if "sigma" in self.family.parameters else 0.0
        kernel = _log_kernel(self.family, self.update(s).arrays, *unknowns)
        return s.log_constant + kernel - between_rows

    def predict(self, posterior: Distribution, **future: Array) -> Distribution:
        return self._original_with(future).predict(posterior, **future)


def _log_kernel(family: type[Distribution], groups: Likelihoods, *unknowns: Array) -> Array:
    """The part of a log likelihood that depends on the unknowns. It adds up over rows."""
    first, last = unknowns[0], unknowns[-1]
    if "a" in groups:
        return xlogy(groups["a"], first).sum(axis=-1)
    if "sigma" in groups:
        return -(((first - groups["mu"]) / groups["sigma"]) ** 2) / 2
    if family is Beta:
        return xlogy(groups["alpha"], first) + xlog1py(groups["beta"], -first)
    rate = 1 / last if family in (InverseGamma, NormalInverseGamma) else last
    squares = groups["kappa"] * (first - groups["mu"]) ** 2 if "kappa" in groups else 0.0
    return xlogy(groups["alpha"], rate) - (groups["beta"] + squares / 2) * rate


def _log_constants(family: Family[Any], s: Statistics, rows: Likelihoods) -> Array:
    """Each row's log likelihood less its kernel, taken near its own estimate to keep the digits."""
    proper = {key: v if key == "mu" else np.where(v > 0, v, 1.0) for key, v in rows.items()}
    point = as_tuple(family.family.from_arrays(None, None, **proper).raw.anchor())
    try:
        return family.log_likelihood(s, *point) - _log_kernel(family.family, rows, *point)
    except NotImplementedError:  # a model of one's own need not state it
        return np.full(np.shape(s.n), np.nan)


def _weighted_moments(rows: Rows, values: Array, weights: Array) -> Moments:
    """`Moments` in which each value counts ``weights`` times."""
    total = rows.sum(weights)
    origin = rows.member(values)
    deviations = values - rows.spread(origin)
    offset = ratio(rows.sum(weights * deviations), total)
    squares = rows.sum(weights * (deviations - rows.spread(offset)) ** 2)
    return Moments(total, origin, offset, squares)
