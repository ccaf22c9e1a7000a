"""A distribution's parameters: checked, labelled, aligned with inputs, and displayed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from .. import display
from .._data.arrays import Domain
from .._data.axes import Axis
from .._data.immutable import Immutable
from .._data.labels import Labels, Names, Split, align, arrange, finish, index_of, names_from, split

if TYPE_CHECKING:
    pass


class Parameter(NamedTuple):
    """A parameter's values, and whether it is a scalar, vector or matrix (``ndim`` 0, 1, 2)."""

    domain: Domain
    ndim: int = 0


class Batch(Immutable):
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
    """

    parameters: ClassVar[dict[str, Parameter]]
    #: 0, 1 or 2 for a distribution over scalars, vectors or matrices.
    event_ndim: ClassVar[int] = 0
    event_dim: ClassVar[str] = "feature"
    #: Whether ``names`` alone make results DataArrays, as categories do.
    labelled_events: ClassVar[bool] = False

    arrays: dict[str, Any]
    labels: Labels | None
    names: Names | None

    # Construction

    def _set(self, names: Any = None, **values: Any) -> None:
        """Validate and store the arguments of ``__init__``."""
        self._store(*self._read(names, self.parameters, values))

    def _read(
        self, names: Any, parameters: dict[str, Parameter], values: dict[str, Any]
    ) -> tuple[dict[str, Any], Labels | None, Names | None]:
        """Validated and aligned copies of the arguments, with their labels and names."""
        parts = {}
        for key, value in values.items():
            domain, ndim = parameters[key]
            parts[key] = split(value, key, ndim, self.event_dim)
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

    def _store(self, arrays: dict[str, Any], labels: Labels | None, names: Names | None) -> None:
        arrays = {key: _frozen(arrays[key]) for key in self.parameters}
        self.__dict__.update(arrays, arrays=arrays, labels=None, names=names)
        if labels is None and names and self.labelled_events:
            labels = Labels()
        if labels is not None:
            plain = object.__new__(type(self))
            plain.__dict__.update(self.__dict__)
            if len(self.batch_shape) > len(labels.dims):
                labels = _with_leading(labels, self.batch_shape)
            self.__dict__.update(labels=labels, _plain=plain)
            for key in arrays:
                del self.__dict__[key]

    def __getattr__(self, name: str) -> Any:
        """A labelled parameter, which becomes a DataArray only when it is asked for."""
        if name not in self.parameters or "arrays" not in self.__dict__:
            return object.__getattribute__(self, name)
        return self._wrap(self.arrays[name], self.parameters[name].ndim)

    @classmethod
    def from_arrays(
        cls, labels: Labels | None = None, names: Names | None = None, **arrays: Any
    ) -> Self:
        """Build from computed arrays, which are neither checked nor copied."""
        made = object.__new__(cls)
        made._store(arrays, labels, names)
        return made

    def relabel(self, labels: Labels | None) -> Self:
        """The same distribution with these batch labels."""
        if labels is self.labels and not self.labelled_events:
            return self
        return self.from_arrays(labels, self.names, **self.arrays)

    def map_batch(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Index or reshape the leading (batch) axes of all parameters alike; labels are dropped."""
        full = self.broadcast(self.batch_shape).arrays
        return self.from_arrays(None, self.names, **{k: change(v) for k, v in full.items()}).plain

    def broadcast(self, shape: tuple[int, ...]) -> Self:
        """The plain distribution with every parameter broadcast to the batch shape ``shape``."""
        arrays = {
            key: np.broadcast_to(value, shape + _event(value, self.parameters[key].ndim))
            for key, value in self.arrays.items()
        }
        return self.from_arrays(None, self.names, **arrays).plain

    def at_cells(self, shape: tuple[int, ...], cells: Any) -> Self:
        """The plain distribution at flat positions in the batch of shape ``shape`` that it fits."""
        arrays = {
            key: take_cells(np.asarray(value), self.parameters[key].ndim, shape, cells)
            for key, value in self.arrays.items()
        }
        return self.from_arrays(None, self.names, **arrays).plain

    def sel(self, indexers: dict[Any, Any] | None = None, **more: Any) -> Self:
        """Select groups by label, as in ``posterior.sel(sex="female")``."""
        from .._data.selection import select

        cells, labels = select(self.labels, (indexers or {}) | more)
        return self.broadcast(self.batch_shape).at_cells(self.batch_shape, cells).relabel(labels)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Batch)
            and (type(self), self.names, self.labels) == (type(other), other.names, other.labels)
            and all(np.array_equal(v, other.arrays[key]) for key, v in self.arrays.items())
        )

    def __hash__(self) -> int:
        return hash((type(self), self.names, self.batch_shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.labels, self.names, self.arrays)

    # Shapes and labels

    @property
    def plain(self) -> Self:
        return self.__dict__.get("_plain", self)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        if self.labels is not None:
            return self.labels.shape
        shapes = [
            value.shape[: value.ndim - self.parameters[key].ndim]
            for key, value in self.arrays.items()
        ]
        return np.broadcast_shapes(*shapes) if any(shapes) else ()

    @property
    def size(self) -> int:
        """The length of a vector, or the side of a matrix; 1 for scalars."""
        lengths = (self.arrays[key].shape[-1] for key, p in self.parameters.items() if p.ndim)
        return next(lengths, 1)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.size,) * self.event_ndim

    @property
    def variables_axis(self) -> Axis:
        """The axis of a vector's variables or categories."""
        return Axis.of_names(self.names, self.size)

    def event_labels(self, ndim: int) -> Labels:
        """The labels of the axes of one vector or matrix."""
        dims = (self.event_dim, f"{self.event_dim}_bis")[:ndim]
        return Labels(dims, (index_of(self.names or range(self.size)),) * ndim)

    def _wrap(self, values: Any, ndim: int = 0, leading: Any = None) -> Any:
        """A result with ``ndim`` event axes, as users get it."""
        if self.labels is not None:
            return self.labels.wrap(values, self.event_labels(ndim), leading)
        shape = self.batch_shape + (self.size,) * ndim
        if leading is None and np.shape(values) != shape:
            values = np.broadcast_to(values, shape).copy()
        return finish(values)

    def parts(self, owner: str = "the distribution") -> dict[str, Split]:
        """The parameters as `align` takes them, keyed ``"<owner>'s <parameter>"``."""
        full = self if self.labels is None else self.broadcast(self.batch_shape)
        axis = self.variables_axis
        return {
            f"{owner}'s {key}": Split(full.arrays[key], self.labels, axis if n else None, n)
            for key, (_, n) in self.parameters.items()
        }

    def from_parts(self, arrays: dict[str, Any], names: Names | None, owner: str) -> Self:
        """The plain distribution that the aligned `parts` make."""
        own = {key: arrays[f"{owner}'s {key}"] for key in self.parameters}
        return self.from_arrays(
            None, names if self.event_ndim or self.size > 1 else self.names, **own
        ).plain

    def _against(self, **inputs: tuple[Any, int]) -> tuple[Self, list[Any], Labels | None]:
        """Align with inputs given as ``name=(value, event_ndim)``.

        Returns the plain distribution and arrays, which broadcast, and the result's labels.
        """
        given = {k: split(value, k, ndim, self.event_dim) for k, (value, ndim) in inputs.items()}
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
        arrays, labels, _ = align(self.parts() | given)
        plain = self.from_parts(arrays, self.names, "the distribution")
        return plain, [arrays[key] for key in given], labels

    # Display

    def shown(self) -> dict[str, Any]:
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
        over = f" over {self.labels}" if self.labels and self.labels.dims else ""
        return f"{type(self).__name__}({', '.join(fields)}){over}"

    def _repr_html_(self) -> str:
        if not (self.labels and self.labels.dims) or self.size > 1:
            return display.html_card(repr(self))
        shown = self.broadcast(self.batch_shape).shown()
        cells = (", ".join(map(str, cell)) for cell in self.labels.cells())
        rows = zip(cells, *(values.flat for values in shown.values()), strict=True)
        title = f"{type(self).__name__} over {self.labels}"
        return display.html_card(title, table=display.html_table(["", *shown], rows))


def take_cells(values: np.ndarray, ndim: int, shape: tuple[int, ...], cells: Any) -> Any:
    """A parameter with ``ndim`` event axes, at flat positions in the batch of shape ``shape``."""
    if values.ndim == ndim:
        return values[()]
    return np.broadcast_to(values, shape + _event(values, ndim))[np.unravel_index(cells, shape)]


def _frozen(value: Any) -> Any:
    array = np.asarray(value, dtype=float)
    if array.ndim == 0:
        return array[()]
    array = array.view()
    array.flags.writeable = False
    return array


def _event(value: np.ndarray, ndim: int) -> tuple[int, ...]:
    return value.shape[value.ndim - ndim :]


def _with_leading(labels: Labels, shape: tuple[int, ...]) -> Labels:
    extra = shape[: len(shape) - len(labels.dims)]
    dims = tuple(f"batch_{axis}" for axis in range(len(extra)))
    return Labels(dims + labels.dims, tuple(index_of(range(n)) for n in extra) + labels.indexes)


def _restore(
    family: type[Batch], labels: Labels | None, names: Names | None, arrays: dict[str, Any]
) -> Batch:
    return family.from_arrays(labels, names, **arrays)
