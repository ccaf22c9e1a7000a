"""The priors that a mixture takes, in the data's units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .. import display
from .._data.arrays import MEASUREMENT, POSITIVE
from .._data.axes import Axis, put_in_order
from .._data.labels import Labelled, align, as_labelled, names_from
from .._types import Data, Names
from ..distributions.convert import convert
from ..distributions.multivariate.joint import NormalGamma, NormalInverseGamma
from ..distributions.multivariate.mvjoint import NormalInverseWishart


@dataclass(frozen=True, init=False, repr=False)
class MixturePrior:
    """The default prior of `GaussianMixture`, which learns the components' common scale.

    Each mean is Cauchy(location, 2.5 unit). The variances in a column are a common scale, of the
    order of unit², times an F variable whose two degrees of freedom are learned too.

    Parameters
    ----------
    location, unit
        A number for each column. Labelled ones are matched to the data's columns by name.
    names
        The columns that plain arrays refer to.

    Examples
    --------
    >>> MixturePrior([3, 70], [1, 15])
    MixturePrior(location=[3, 70], unit=[1, 15])
    """

    location: tuple[float, ...]
    unit: tuple[float, ...]
    names: Names | None

    def __init__(self, location: Data, unit: Data, names: Data = None) -> None:
        parts = {"location": _vector(location, "location"), "unit": _vector(unit, "unit")}
        if names is not None:
            names = names_from(names, "names")
            given = Labelled(np.zeros(len(names or ())), None, Axis.of_names(names, 0), 1)
            parts = {"names": given} | parts
        arrays, _, names = align(parts)
        if any(array.shape != arrays["unit"].shape or array.ndim > 1 for array in arrays.values()):
            raise ValueError("location, unit and names must each have one entry a column.")
        MEASUREMENT.require(arrays["location"], "location")
        POSITIVE.require(arrays["unit"], "unit")
        object.__setattr__(self, "location", tuple(arrays["location"].tolist()))
        object.__setattr__(self, "unit", tuple(arrays["unit"].tolist()))
        object.__setattr__(self, "names", names)

    @property
    def size(self) -> int:
        """The number of columns."""
        return len(self.unit)

    def __repr__(self) -> str:
        names = f", names={list(self.names)}" if self.names else ""
        location = display.array(self.location, min(self.unit))
        return f"MixturePrior(location={location}, unit={display.array(self.unit)}{names})"


type AnyPrior = MixturePrior | NormalInverseWishart


def _vector(value: Data, name: str) -> Labelled:
    return as_labelled([value] if np.isscalar(value) else value, name, 1)


def read_prior(prior: Data) -> AnyPrior:
    """A ``prior=`` argument."""
    if isinstance(prior, MixturePrior):
        return prior
    found = convert(prior)
    if isinstance(found, NormalGamma | NormalInverseGamma) and not found.batch_shape:
        return NormalInverseWishart([found.mu], found.kappa, 2 * found.alpha, [[2 * found.beta]])
    if isinstance(found, NormalInverseWishart) and not found.batch_shape:
        return found.plain
    raise TypeError(
        "prior must be one NormalInverseWishart for all components (in one dimension also a "
        f"NormalInverseGamma or NormalGamma) or a MixturePrior, not {repr(prior)[:80]}."
    )


def for_columns(prior: AnyPrior, d: int, names: Names | None) -> AnyPrior:
    """``prior`` with its variables in the order of the data's ``d`` columns, and their names."""
    if prior.size != d:
        raise ValueError(f"prior is for {prior.size} variables, but X has {d} columns.")
    have = Axis.of_names(prior.names, d)
    order = put_in_order(np.arange(d), 0, have, Axis.of_names(names, d), "the variables of prior")
    if isinstance(prior, MixturePrior):
        return MixturePrior(np.take(prior.location, order), np.take(prior.unit, order), names)
    psi = prior.psi[np.ix_(order, order)]
    return NormalInverseWishart(prior.mu[order], prior.kappa, prior.nu, psi, names=names)
