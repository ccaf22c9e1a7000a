"""What a conjugate model states. `ConjugateModel` derives everything else from it."""

from typing import Any, ClassVar, Self

import numpy as np

from .. import display
from .._data.groups import Rows
from .._data.immutable import Immutable
from .._data.labels import Labels, Names, Split, align, split
from .._data.observations import Column
from ..distributions.base import Distribution, Parameter
from ..distributions.batch import take_cells
from ..distributions.convert import as_distribution
from .rule import Rule
from .statistics import Statistics


class Contract(Immutable):
    """A prior and known values, with the formulas of one model.

    The formulas see plain NumPy arrays that broadcast over a batch of groups: ``self.prior`` has no
    labels there, and each known value is an attribute. ``names`` and ``size`` describe the data's
    variables or categories.
    """

    #: The family of prior and posterior.
    family: ClassVar[type[Distribution]]
    #: The names of the unknowns, in the order of a joint family's variables.
    unknowns: ClassVar[tuple[str, ...]]
    #: Values that the constructor takes after the prior.
    known: ClassVar[dict[str, Parameter]] = {}
    #: What one observation is.
    data: ClassVar[Column]
    #: Further per-row arguments of ``fit``, and the arguments of ``predictive``.
    extras: ClassVar[dict[str, Column]] = {}
    future: ClassVar[dict[str, Column]] = {}
    #: The parameters of ``prior="reference"``: the family's improper limit.
    reference: ClassVar[dict[str, float] | None] = None
    rule: ClassVar[Rule | None] = None

    prior: Any
    #: Whether the prior is the improper reference prior.
    improper: bool
    names: Names | None
    size: int | None

    def __init__(self, prior: Any, **known: Any) -> None:
        title = type(self).__name__
        if set(known) != set(self.known):
            raise TypeError(
                f"{title} takes the known values {list(self.known)}, not {list(known)}."
            )
        improper = isinstance(prior, str) and prior == "reference"
        if improper and self.reference is None:
            raise ValueError(f"{title} has no reference prior; pass a {self.family.__name__}.")
        if not improper and not (prior is None and self.family.labelled_events):
            prior = as_distribution(prior, "prior", self.family)
        parts = {}
        for key, (domain, ndim) in self.known.items():
            part = split(known[key], key, ndim)
            domain.require(part.values, key)
            parts[key] = part._replace(values=part.values.copy())
            parts[key].values.flags.writeable = False
        self.__dict__.update(prior=prior, improper=improper, _known=parts)
        sizes = {n for p in self.parts().values() for n in p.values.shape[len(p.batch_shape) :]}
        if len(sizes) > 1:
            shapes = ", ".join(f"{k} has shape {p.values.shape}" for k, p in self.parts().items())
            raise ValueError(f"The sizes of {title} do not fit: {shapes}.")
        _, labels, names = align(self.parts())
        self.__dict__.update(labels=labels, names=names, size=next(iter(sizes), None))
        for key, part in parts.items():
            plain = part.labels is None
            self.__dict__[key] = part.values[()] if plain else known[key].copy()

    # The closed form

    def statistics(self, rows: Rows, x: Any, *args: Any, **extras: Any) -> dict[str, Any]:
        """Reduce a chunk of valid rows to sums (``rows.sum``) and `Statistic` objects."""
        raise NotImplementedError

    def update(self, s: Statistics) -> Distribution:
        """The posterior, given ``self.prior`` and the statistics."""
        raise NotImplementedError

    def log_likelihood(self, s: Statistics, *unknowns: Any, **kwargs: Any) -> Any:
        """The log probability of the data, constants included."""
        raise NotImplementedError

    def evidence(self, s: Statistics, posterior: Distribution) -> Any:
        """The log evidence: likelihood × prior / posterior, which is the same at every point."""
        point = self.values(posterior.raw.anchor())
        prior = self.prior.raw.logpdf(*point)
        return self.log_likelihood(s, *point) + (prior - posterior.raw.logpdf(*point))

    def maximum_likelihood(self, s: Statistics) -> Any:
        """The estimate of the unknown, or a tuple of those of several."""
        raise TypeError(f"{type(self).__name__} defines no maximum-likelihood estimate.")

    def predict(self, posterior: Any, *args: Any, **future: Any) -> Distribution:
        """The distribution of a new observation."""
        raise TypeError(f"{type(self).__name__} defines no predictive distribution.")

    def simulate(self, rng: np.random.Generator, *unknowns: Any, **extras: Any) -> Any:
        """One observation for each value of the unknowns."""
        raise TypeError(f"{type(self).__name__} does not define how to simulate data.")

    def design(self, x: Any) -> dict[str, Any]:
        """Further arguments of `simulate` that a replicate of the rows ``x`` shares with them."""
        return {}

    def symbols(self, s: Statistics) -> dict[str, tuple[Any, str]]:
        """The value and meaning of each symbol for a statistic in ``rule``."""
        return {}

    def remark(self, s: Statistics) -> str:
        """What users should be told about one group's data, such as which columns are collinear."""
        return ""

    @property
    def added_columns(self) -> int:
        """How many columns `completed` puts before those that users give."""
        return 0

    def completed(self, part: Split, names: Names | None) -> Split:
        """An argument of ``predictive``, with any columns that the model adds to it."""
        return part

    def default_prior(self, size: int, names: Names | None) -> Distribution:
        """The prior when it is ``"reference"`` or None, for data with ``size`` variables."""
        return self.family.from_arrays(None, None, **(self.reference or {}))

    # The twin

    @staticmethod
    def twin(x: Any, *args: Any, **kwargs: Any) -> None:
        """State the likelihood in PyMC, with the raw observations ``x`` observed as ``"x"``.

        The unknowns, known values and extras come by name, as tensors with a row an observation
        (or no row axis, if they are the same for all). It is static because it is compiled once
        and must not capture numbers.
        """
        raise NotImplementedError

    @staticmethod
    def twin_options(rows: Rows, x: Any) -> dict[str, Any]:
        """Arrays from the raw rows that help to sample the twin, as options for its prior."""
        return {}

    # Binding to a batch

    labels: Labels | None
    _known: dict[str, Split]

    def values(self, point: Any) -> tuple[Any, ...]:
        """A draw of the family (a dict, if it is joint) as a tuple in the order of the unknowns."""
        return tuple(point.values()) if isinstance(point, dict) else (point,)

    def parts(self) -> dict[str, Split]:
        """The prior's parameters and the known values, as `align` takes them."""
        prior = self.prior.parts("the prior") if isinstance(self.prior, Distribution) else {}
        return prior | self._known

    def bound(self, arrays: dict[str, Any], names: Names | None, size: int) -> Self:
        """The model that the formulas see, from its aligned `parts`."""
        made = object.__new__(type(self))
        made.__dict__.update(self.__dict__, names=names, size=size, labels=None)
        made.__dict__.update({key: arrays[key][()] for key in self.known})
        if not isinstance(self.prior, Distribution):
            made.__dict__["prior"] = self.default_prior(size, names).plain
        elif any(key.startswith("the prior") for key in arrays):
            made.__dict__["prior"] = self.prior.from_parts(arrays, names, "the prior")
        return made

    def at_cells(self, shape: tuple[int, ...], cells: Any) -> Self:
        """A bound model, at flat positions in its batch of shape ``shape``."""
        made = object.__new__(type(self))
        made.__dict__.update(self.__dict__, prior=self.prior.at_cells(shape, cells))
        for key, (_, ndim) in self.known.items():
            made.__dict__[key] = take_cells(np.asarray(getattr(self, key)), ndim, shape, cells)
        return made

    # A value object

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Contract)
            and (type(self), self.prior) == (type(other), other.prior)
            and all(
                a[1:] == b[1:] and np.array_equal(a.values, b.values)
                for a, b in zip(self._known.values(), other._known.values(), strict=True)
            )
        )

    def __hash__(self) -> int:
        return hash((type(self), self.prior))

    def __repr__(self) -> str:
        fields = [] if self.prior is None else [repr(self.prior)]
        fields += [
            f"{key}={display.array(part.values, digits=12)}" for key, part in self._known.items()
        ]
        return f"{type(self).__name__}({', '.join(fields)})"
