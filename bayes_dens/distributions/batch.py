"""A distribution's parameters: checked, labelled, aligned with inputs, and displayed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .. import display
from .._data.arrays import Domain
from .._data.axes import Axis, index_of
from .._data.labels import Labelled, Labels, align, arrange, as_labelled, as_output, names_from
from .._types import Array, Data, Immutable, Names, Numbers, Shape, Values


class Parameter(NamedTuple):
    """A parameter's values, and whether it is a scalar, vector or matrix (``ndim`` 0, 1, 2)."""

    domain: Domain
    ndim: int = 0


def parameter(domain: Domain, ndim: int = 0) -> Any:
    """Declare a parameter in a family's class, as ``dataclasses.field`` declares a field."""
    return Parameter(domain, ndim)


class Batch(Immutable, display.Displayed):
    """Immutable parameters: of one distribution, or of a batch of them.

    Attributes
    ----------
    batch_shape : tuple
        The shape that the parameters broadcast to.
    labels : Labels or None
        The batch's dimensions. With labels, parameters and results are DataArrays.
    names : tuple or None
        The names of a vector's variables or categories.
    plain : Batch
        The same distribution without labels.
    blank : dict or None
        For a posterior by group, the parameters of the groups that have never had data.
    """

    #: Those that a class inherits or sets here, and then those that it declares by `parameter`.
    parameters: ClassVar[dict[str, Parameter]]
    #: 0, 1 or 2 for a distribution over scalars, vectors or matrices.
    event_ndim: ClassVar[int] = 0
    event_dim: ClassVar[str] = "feature"
    #: Whether ``names`` alone make results DataArrays, as categories do.
    labelled_events: ClassVar[bool] = False
    #: For a class that is made at run time, and so cannot be pickled: the call that makes it.
    recipe: ClassVar[Callable[[], type] | None] = None

    arrays: dict[str, Any]
    labels: Labels | None
    names: Names | None
    blank: dict[str, Array] | None = None

    def __init_subclass__(cls) -> None:
        declared = {key: value for key, value in vars(cls).items() if isinstance(value, Parameter)}
        if declared:
            cls.parameters = getattr(cls, "parameters", {}) | declared
        for key in vars(cls).get("parameters", ()):
            setattr(cls, key, _labelled_property(key))

    # Construction

    def _set(self, names: Data = None, **values: Data) -> None:
        """Validate and store the arguments of ``__init__``."""
        self._store(*self._read(names, self.parameters, values))

    def _read(
        self, names: Data, parameters: dict[str, Parameter], values: dict[str, Data]
    ) -> tuple[dict[str, Array], Labels | None, Names | None]:
        """Validated and aligned copies of the arguments, with their labels and names."""
        parts = {}
        for key, value in values.items():
            domain, ndim = parameters[key]
            parts[key] = as_labelled(value, key, ndim, self.event_dim)
            domain.require(parts[key].values, f"{key} of {type(self).__name__}")
        arrays, labels, found = align(parts)
        sizes = {n for p in parts.values() for n in p.values.shape[len(p.batch_shape) :]}
        names = found if names is None else names_from(names, "names")
        if len(sizes | ({len(names)} if names else set())) > 1 or 0 in sizes:
            shapes = [f"{key} has shape {part.values.shape}" for key, part in parts.items()]
            shapes += [f"there are {len(names)} names"] if names else []
            raise ValueError(f"The sizes of {type(self).__name__} do not fit: {', '.join(shapes)}.")
        if names and found and set(names) == set(found):
            arrays = {
                key: arrange(part, labels, Axis.of_names(names, 0), key)
                for key, part in parts.items()
            }
        return {key: np.array(value) for key, value in arrays.items()}, labels, names

    def _store(
        self, arrays: Mapping[str, Numbers], labels: Labels | None, names: Names | None
    ) -> None:
        frozen = {key: _frozen(arrays[key]) for key in self.parameters}
        if labels is None and names and self.labelled_events:
            labels = Labels()
        if labels is not None and len(shape := self._shape_of(frozen)) > len(labels.dims):
            labels = _with_leading(labels, shape)
        vars(self).update(arrays=frozen, labels=labels, names=names)

    @classmethod
    def from_arrays(
        cls, labels: Labels | None = None, names: Names | None = None, **arrays: Any
    ) -> Self:
        """Build from computed arrays, which are neither checked nor copied.

        Parameters
        ----------
        labels, names
            Those of the batch, and of a vector's variables.
        **arrays
            Each parameter. A matrix is given as its Cholesky factor, ``chol``. Others are ignored.

        Returns
        -------
        Distribution
        """
        made = object.__new__(cls)
        cls._store(made, arrays, labels, names)
        return made

    def with_blank(self, blank: dict[str, Array] | None) -> Self:
        """The same distribution, with this `blank`."""
        return _restore(type(self), self.labels, self.names, self.arrays, blank)

    def has_parameters(self, arrays: dict[str, Array] | None) -> Array:
        """Which cells of the batch have exactly these parameters, which broadcast against it."""
        same = np.array(arrays is not None)
        for key, values in (arrays or {}).items():
            event = tuple(range(-self.parameters[key].ndim, 0))
            same = same & (self.arrays[key] == values).all(axis=event)
        return same

    def relabel(self, labels: Labels | None) -> Self:
        """The same distribution with these batch labels."""
        if labels is self.labels and not self.labelled_events:
            return self
        return _restore(type(self), labels, self.names, self.arrays, self.blank)

    def _derived(self, change: Callable[[Array, int], Array]) -> Self:
        """The plain distribution whose parameters are ``change(values, event_ndim)``."""
        arrays = {key: change(self.arrays[key], p.ndim) for key, p in self.parameters.items()}
        return _restore(type(self), None, self.names, arrays, self.blank).plain

    def map_batch(self, change: Callable[[Array], Array]) -> Self:
        """Index or reshape the leading (batch) axes of all parameters alike; labels are dropped."""
        shape = self.batch_shape
        return self._derived(lambda values, ndim: change(_broadcast(values, ndim, shape)))

    def broadcast(self, shape: Shape) -> Self:
        """The plain distribution with every parameter broadcast to the batch shape ``shape``."""
        return self._derived(lambda values, ndim: _broadcast(values, ndim, shape))

    def flattened(self, shape: Shape) -> Self:
        """The plain distribution broadcast to ``shape``, and then laid out along one axis."""
        return self._derived(
            lambda v, ndim: _broadcast(v, ndim, shape).reshape(-1, *_event(v, ndim))
        )

    def at_cells(self, shape: Shape, cells: Array | int) -> Self:
        """The plain distribution at flat positions in the batch of shape ``shape`` that it fits."""
        return self._derived(lambda values, ndim: take_cells(values, ndim, shape, cells))

    def sel(self, indexers: Mapping[Hashable, Data] | None = None, **more: Data) -> Self:
        """Select groups by label, as in ``posterior.sel(sex="female")``.

        Parameters
        ----------
        indexers, **more
            For each dimension a label, a list of labels or a slice of them.

        Returns
        -------
        Distribution
        """
        from .._data.labels import select

        cells, labels = select(self.labels, dict(indexers or {}, **more))
        return self.broadcast(self.batch_shape).at_cells(self.batch_shape, cells).relabel(labels)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Batch)
            and (type(self), self.names, self.labels) == (type(other), other.names, other.labels)
            and all(np.array_equal(v, other.arrays[key]) for key, v in self.arrays.items())
        )

    def __hash__(self) -> int:
        return hash((type(self), self.names, self.batch_shape))

    def __reduce__(self) -> tuple[object, ...]:
        family = type(self).recipe or type(self)
        return _restore, (family, self.labels, self.names, self.arrays, self.blank)

    # Shapes and labels

    @property
    def plain(self) -> Self:
        return self if self.labels is None else self._unlabelled

    @functools.cached_property
    def _unlabelled(self) -> Self:
        plain = object.__new__(type(self))
        vars(plain).update(arrays=self.arrays, labels=None, names=self.names, blank=self.blank)
        return plain

    @property
    def batch_shape(self) -> Shape:
        return self._shape_of(self.arrays) if self.labels is None else self.labels.shape

    def _shape_of(self, arrays: dict[str, Array]) -> Shape:
        shapes = [v.shape[: v.ndim - self.parameters[key].ndim] for key, v in arrays.items()]
        distinct = set(shapes) - {()}
        return np.broadcast_shapes(*shapes) if len(distinct) > 1 else next(iter(distinct), ())

    @property
    def size(self) -> int:
        """The length of a vector, or the side of a matrix; 1 for scalars."""
        for key, parameter in self.parameters.items():
            if parameter.ndim:
                return self.arrays[key].shape[-1]
        return 1

    @property
    def event_shape(self) -> Shape:
        return (self.size,) * self.event_ndim

    @property
    def variables_axis(self) -> Axis:
        """The axis of a vector's variables or categories."""
        return Axis.of_names(self.names, self.size)

    def event_labels(self, ndim: int) -> Labels:
        """The labels of the axes of one vector or matrix."""
        dims = (self.event_dim, f"{self.event_dim}_bis")[:ndim]
        return Labels(dims, (index_of(self.names or range(self.size)) for _ in dims))

    def _wrap(self, values: Numbers, ndim: int = 0, leading: Sequence[str] | None = None) -> Values:
        """A result with ``ndim`` event axes, as users get it."""
        if self.labels is not None:
            return self.labels.wrap(values, self.event_labels(ndim) if ndim else None, leading)
        shape = self.batch_shape + (self.size,) * ndim if ndim else self.batch_shape
        if leading is None and getattr(values, "shape", ()) != shape:
            values = np.broadcast_to(values, shape).copy()
        return as_output(values)

    def parts(self, owner: str = "the distribution") -> dict[str, Labelled]:
        """The parameters as `align` takes them, keyed ``"<owner>'s <parameter>"``."""
        full = self if self.labels is None else self.broadcast(self.batch_shape)
        axis = self.variables_axis
        return {
            f"{owner}'s {key}": Labelled(full.arrays[key], self.labels, axis if n else None, n)
            for key, (_, n) in self.parameters.items()
        }

    def from_parts(self, arrays: dict[str, Values], names: Names | None, owner: str) -> Self:
        """The plain distribution that the aligned `parts` make."""
        own = {key: arrays[f"{owner}'s {key}"] for key in self.parameters}
        names = names if self.event_ndim or self.size > 1 else self.names
        return _restore(type(self), None, names, own, self.blank).plain

    def _against(self, **inputs: tuple[Data, int]) -> tuple[Self, list[Array], Labels | None]:
        """Align with inputs given as ``name=(value, event_ndim)``.

        Returns the plain distribution and arrays, which broadcast, and the result's labels.
        """
        given = {k: as_labelled(x, k, ndim, self.event_dim) for k, (x, ndim) in inputs.items()}
        for key, part in given.items():
            if _event(part.values, part.event_ndim) != (self.size,) * part.event_ndim:
                raise ValueError(
                    f"{key} must end in shape {(self.size,) * part.event_ndim} to match the "
                    f"distribution, but has shape {part.values.shape}."
                )
        if self.labels is None and not self.batch_shape and len(given) == 1:
            [(key, part)] = given.items()
            variables = self.variables_axis if part.variables is not None else None
            return self, [arrange(part, None, variables, key)], part.labels
        plain, arrays, labels = self._aligned(given)
        return plain, [arrays[key] for key in given], labels

    def _aligned(self, parts: dict[str, Labelled]) -> tuple[Self, dict[str, Array], Labels | None]:
        """The plain distribution and the arrays of ``parts``, which broadcast, and their labels."""
        arrays, labels, _ = align(self.parts() | parts)
        return self.from_parts(arrays, self.names, "the distribution"), arrays, labels

    # Display

    def shown(self) -> dict[str, Values]:
        """The parameters as plain arrays, in the form that the constructor takes."""
        return self.arrays

    def width(self) -> float | None:
        """The scale on which the location ``mu`` matters."""
        return None

    def __repr__(self) -> str:
        fields = [
            f"{key}={display.array(value, self.width() if key == 'mu' else None)}"
            for key, value in self.shown().items()
        ]
        fields += [f"names=[{display.listing(self.names)}]"] if self.names else []
        return f"{type(self).__name__}({', '.join(fields)}){self._over()}"

    def _over(self) -> str:
        """The batch's dimensions, as the end of a title; empty if it has no labelled ones."""
        return f" over {self.labels}" if self.labels and self.labels.dims else ""

    def _headlines(self) -> list[str]:
        has_table = self._over() and self.size == 1
        return [type(self).__name__ + self._over() if has_table else repr(self)]

    def _table(self) -> display.Cells | None:
        if not (self.labels and self.labels.dims) or self.size > 1:
            return None
        shown = self.broadcast(self.batch_shape).shown()
        cells = (", ".join(map(str, cell)) for cell in self.labels.cells())
        return ["", *shown], zip(cells, *(values.flat for values in shown.values()), strict=True)


def take_cells(values: Array, ndim: int, shape: Shape, cells: Array | int) -> Array:
    """A parameter with ``ndim`` event axes, at flat positions in the batch of shape ``shape``."""
    if values.ndim == ndim:
        return values[()]
    return _broadcast(values, ndim, shape)[np.unravel_index(cells, shape)]


def _broadcast(values: Array, ndim: int, shape: Shape) -> Array:
    whole = shape + _event(values, ndim)
    return values if values.shape == whole else np.broadcast_to(values, whole)


def _labelled_property(key: str) -> property:
    """A parameter as an attribute: an array or, in a labelled batch, a DataArray."""

    def get(batch: Batch) -> Values:
        values, ndim = batch.arrays[key], batch.parameters[key].ndim
        if batch.labels is None:
            return values
        own, event = _event(values, ndim), batch.event_labels(ndim)
        if key in getattr(batch, "by_node", ()) or own != event.shape:  # a mixture's, or a table
            event = Labels(["node"], [range(own[0])]) + batch.event_labels(ndim - 1)
        return batch.labels.wrap(values, event)

    return property(get)


def _frozen(value: Numbers) -> Array:
    if type(value) is np.float64:
        return value  # type: ignore[return-value]
    array = np.asarray(value, dtype=float)
    if array.ndim == 0:
        return array[()]
    array = array.view()
    array.flags.writeable = False
    return array


def _event(value: Array, ndim: int) -> tuple[int, ...]:
    return value.shape[value.ndim - ndim :]


def _with_leading(labels: Labels, shape: Shape) -> Labels:
    extra = shape[: len(shape) - len(labels.dims)]
    dims = (f"batch_{axis}" for axis in range(len(extra)))
    return Labels(dims, (index_of(range(n)) for n in extra)) + labels


def _restore[B: Batch](
    family: type[B] | Callable[[], type[B]],
    labels: Labels | None,
    names: Names | None,
    arrays: dict[str, Array],
    blank: dict[str, Array] | None = None,
) -> B:
    kind: Any = family if isinstance(family, type) else family()
    made: B = kind.from_arrays(labels, names, **arrays)
    vars(made).update(blank=blank)
    return made


def row_names(
    name: str, distribution: Batch, entries: Collection[tuple[int, ...]]
) -> Iterator[str]:
    """``name[group, entry]`` for each cell of the batch and, within it, each of ``entries``."""
    labels = distribution.labels
    names = distribution.names or range(distribution.size)
    axes = labels.indexes if labels is not None else map(range, distribution.batch_shape)
    inner = [[str(names[i]) for i in entry] for entry in entries]
    for cell in itertools.product(*(map(str, axis) for axis in axes)):
        for entry in inner:
            yield f"{name}[{', '.join([*cell, *entry])}]" if cell or entry else name
