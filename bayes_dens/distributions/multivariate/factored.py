"""Distributions with a positive-definite parameter, and how their arguments are read."""

from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np

from ..._data.arguments import one_label
from ..._data.arrays import MEASUREMENT, REAL, floats
from ..._data.axes import Axis, by_label, leading
from ..._data.containers import as_column, as_variables, open_container
from ..._data.labels import Labelled, arrange, as_labelled, labels_from
from ..._numerics.posdef import PosDef
from ..._numerics.triangular import diagonal, triangulate
from ..._types import Array, Data, Names, Values
from ...display import listing, python_scalar
from ..base import Distribution, Parameter

VECTOR = Parameter(REAL, 1)
MATRIX = Parameter(REAL, 2)


class Factored(Distribution):
    """A distribution whose matrix parameter is stored as its lower Cholesky factor, ``chol``."""

    #: What the constructor calls the matrix.
    matrix_name: ClassVar[str]
    chol: Array

    def _set_factored(self, names: Data, forms: dict[str, Data], **values: Data) -> None:
        """Validate and store the arguments; ``forms`` are the ways to give the matrix."""
        family = type(self).__name__
        form, matrix = one_form(forms, family)
        arrays, labels, names = self._read(
            names, self.parameters | {form: MATRIX}, values | {form: matrix}
        )
        arrays["chol"] = factor(form, arrays[form], f"{form} of {family}", names).chol
        self._store(arrays, labels, names)

    @property
    def posdef(self) -> PosDef:
        """The matrix parameter, without labels."""
        return PosDef(self.arrays["chol"])

    def _positions(self, keys: Data) -> list[int]:
        """The positions of distinct variables, each given by name or else by position."""
        keys = keys.to_numpy() if hasattr(keys, "to_numpy") else keys
        if isinstance(keys, np.ndarray):
            keys = list(map(python_scalar, np.atleast_1d(keys))) if keys.ndim < 2 else keys.tolist()
        keys = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]
        names = self.names or ()
        size = self.size
        found = []
        numbered = any(isinstance(name, int) for name in names)
        for key in keys:
            whole = isinstance(key, int | np.integer) and not isinstance(key, bool)
            if one_label(key, "Each variable") in names:
                found.append(names.index(key))
            elif whole and not numbered and -size <= key < size:
                found.append(int(key) % size)
            else:
                known = listing(names or range(size), 20)
                raise ValueError(f"There is no variable {listing([key])}; they are {known}.")
        if not found or len(set(found)) < len(found):
            raise ValueError(f"Name at least one variable, and each once, not [{listing(keys)}].")
        return found

    def from_parts(self, arrays: dict[str, Values], names: Names | None, owner: str) -> Self:
        if names != self.names and by_label(self.variables_axis, Axis.of_names(names, self.size)):
            # With its variables in another order, a factor is still a root, but not triangular.
            key = f"{owner}'s chol"
            arrays = arrays | {key: triangulate(arrays[key])}
        return super().from_parts(arrays, names, owner)

    def _proper(self) -> Array:
        return super()._proper() & self.posdef.proper()

    def shown(self) -> dict[str, Values]:
        arrays = self.arrays | {"chol": self.posdef.matrix()}
        return {self.matrix_name if key == "chol" else key: arrays[key] for key in arrays}


def matrix_property(doc: str, inverse: bool = False) -> property:
    """The matrix parameter of a `Factored` distribution, or its inverse, as an attribute."""

    def get(own: Factored) -> Values:
        matrix = (own.posdef.inverse() if inverse else own.posdef).matrix()
        return own._wrap(matrix, 2)  # noqa: SLF001

    return property(get, doc=doc)


def one_form(forms: dict[str, Data], owner: str) -> tuple[str, Data]:
    """The one of several alternative arguments that was given."""
    given = [(form, value) for form, value in forms.items() if value is not None]
    if len(given) != 1:
        found = " and ".join(form for form, _ in given) or "none"
        raise TypeError(f"{owner} takes exactly one of {', '.join(forms)}, but got {found}.")
    return given[0]


def factor(form: str, matrix: Array, name: str, names: Names | None) -> PosDef:
    """The matrix that a user gave as itself, as its inverse ``tau`` or as its factor ``chol``."""
    if form != "chol":
        checked = PosDef.checked(matrix, name, names)
        return checked.inverse() if form == "tau" else checked
    if np.triu(matrix, 1).any():
        raise ValueError(
            f"{name} must be lower triangular, as np.linalg.cholesky gives it, but has entries "
            "above the diagonal. Transpose an upper factor."
        )
    if not diagonal(matrix).all():
        raise ValueError(f"{name} is singular: it has a 0 on its diagonal. Drop that variable.")
    return PosDef(matrix * np.sign(diagonal(matrix))[..., None, :])


def as_vectors(value: Data, name: str, source: Distribution) -> Data:
    """For a ``source`` of one variable, a number or a column of them as vectors of length 1."""
    if source.size > 1:
        return value
    container = open_container(value, name)
    values = floats(container, name)
    own = source.names and container.title == source.names[0]
    has_variables = any(axis.dim == source.event_dim for axis in container.axes)
    if values.ndim > 1 or has_variables or (values.shape == (1,) and not own):
        return container
    return as_column(container, name, values)


def is_number(value: Data) -> bool:
    return np.isscalar(value) or getattr(value, "shape", None) == ()


def read_map(source: Distribution, A: Data, b: Data) -> tuple[dict[str, Labelled], Names | None]:
    """The parts of ``x -> A x + b`` as `align` takes them, and the names of the outputs.

    Named columns of ``A`` are put in the order of ``source``, and a named ``b`` in that of the
    rows. A vector ``A`` is one row (for one variable, one column), and a number is a multiple of
    the identity. A number ``b`` is added to every output.
    """
    A = np.diag(np.full(source.size, floats(A, "A"))) if is_number(A) else A
    rows = as_labelled(as_vectors(A, "A", source), "A", 1)
    if rows.values.shape[-1] != source.size or 0 in rows.values.shape:
        raise ValueError(
            f"A must have a row for each output and a column for each of the {source.size} "
            f"variables, but has shape {rows.values.shape}."
        )
    matrix = np.atleast_2d(arrange(rows, None, source.variables_axis, "the columns of A"))
    axes = list(rows.labels.axes) if rows.labels else []
    names = as_variables(axes.pop(), "the rows of A").names if axes else None
    count = matrix.shape[-2]
    outputs = Axis.of_names(names, count)
    b = 0.0 if b is None else b
    shift = as_labelled([b] * count if is_number(b) else b, "b", 1, source.event_dim)
    if shift.values.shape[-1] != count:
        raise ValueError(
            f"b must have a value for each of the {count} rows of A, but has shape "
            f"{shift.values.shape}."
        )
    parts = {
        "A": Labelled(matrix, labels_from(axes), None, 2),
        "b": Labelled(arrange(shift, None, outputs, "b"), shift.labels, None, 1),
    }
    for name, part in parts.items():
        MEASUREMENT.require(part.values, name)
    return parts, leading(outputs, shift.variables or outputs).names
