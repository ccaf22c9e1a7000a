"""Numbers out of any container, and the sets of values that they may take."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import Array, Data, Numbers
from ..display import listing
from .containers import Container, as_labels, in_narwhals, is_a, is_narwhals, open_container
from .groups import dot

if TYPE_CHECKING:
    import narwhals as nw

_MISSING = ("NoneType", "NAType", "MaskedConstant")
_FLOAT64 = np.dtype(float)
_EPSILONS = {"float32": 2.0**-23, "float16": 2.0**-10}


def numeric(value: Data, name: str, hint: str = "", exact: bool = False) -> Array:
    """``value`` as an array of booleans, integers or floats, with NaN for what is missing.

    The array may share memory with ``value``. ``hint`` ends the error that text raises. With
    ``exact``, integers that must be rounded on the way are an error; see `require_exact`.
    """
    content = open_container(value, name).content
    if type(content) is np.ndarray and content.dtype.kind in "biuf":
        return content
    if is_a(content, "pandas.api.extensions", "ExtensionArray"):
        content = in_narwhals(content, name)
    if is_narwhals(content):
        read = _from_table if hasattr(content, "columns") else _from_column
        return read(content, name, hint, exact)
    if is_a(content, "numpy.ma", "MaskedArray"):
        missing = np.ma.getmaskarray(content)
        values = numeric(content.data, name, hint, exact)
        if exact:
            require_exact(values[~missing], name)
        return np.where(missing, np.nan, values)
    if type(content) is list and len(content) > 1000 and type(content[0]) is float:
        with suppress(struct.error):  # twice as fast as NumPy, if all are plain numbers
            return np.frombuffer(struct.Struct(f"{len(content)}d").pack(*content))
    listed = isinstance(content, list | tuple)
    if listed and any(kind.__name__.startswith("Masked") for kind in set(map(type, content))):
        content = [numeric(row, name, hint, exact) for row in content]
    try:
        array = np.asarray(content)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length; make it rectangular.") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        raise _temporal_error(name)
    return _from_objects(np.asarray(content, dtype=object), name, hint, exact)


def floats(value: Data, name: str) -> Array:
    """`numeric`, as float64."""
    return numeric(value, name).astype(float, copy=False)


def require_exact(values: Array, name: str) -> None:
    """Refuse integers that float64 would round: their differences would be lost unseen."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or not values.size:
        return
    if max(int(values.max()), -int(values.min())) > 2**53:
        with np.errstate(invalid="ignore"):
            rounded = values[values.astype(float).astype(values.dtype) != values]
        if rounded.size:
            raise _rounding_error(name, int(rounded[0]))


def precision_of(container: Container, values: Array) -> Array | None:
    """Each column's machine epsilon if it is coarser than float64's, or 0; None if none is."""
    # NumPy's, pandas' and narwhals' types of one width share a name, up to case.
    dtypes = container.dtypes or (values.dtype,)
    if all(dtype is _FLOAT64 for dtype in dtypes):
        return None
    names = (str(getattr(dtype, "numpy_dtype", dtype)).lower() for dtype in dtypes)
    epsilons = [_EPSILONS.get(name, 0.0) for name in names]
    return np.array(epsilons) if any(epsilons) else None


def _from_table(table: nw.DataFrame[Any], name: str, hint: str, exact: bool) -> Array:
    if not table.columns:
        return np.empty(table.shape)
    if all(dtype.is_float() for dtype in table.schema.dtypes()):
        return numeric(table.to_numpy(), name, hint)
    columns = []
    for column in table.iter_columns():
        title = f"column {column.name!r} of {name}"
        columns.append(_from_column(column, title, "Select the numeric columns.", exact))
        if exact:
            require_exact(columns[-1], title)
        if columns[-1].ndim > 1:
            raise ValueError(f"{title} must hold one number a row.")
    return np.array(columns, dtype=float).T


def _from_column(column: nw.Series[Any], name: str, hint: str, exact: bool) -> Array:
    import narwhals as nw

    dtype = column.dtype
    if dtype.is_temporal():
        raise _temporal_error(name)
    if (dtype.is_integer() or dtype.is_boolean()) and column.null_count():
        if exact:
            require_exact(column.drop_nulls().to_numpy(), name)
        column = column.cast(nw.Float64)
    elif not (dtype.is_numeric() or dtype.is_boolean() or dtype == nw.Array):
        return numeric(np.asarray(as_labels(column)), name, hint, exact)
    return numeric(column.to_numpy(), name, hint, exact)


def _from_objects(array: Array, name: str, hint: str, exact: bool) -> Array:
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if np.timedelta64 in kinds:  # which NumPy counts among its integers
        raise _temporal_error(name)
    missing = {kind for kind in kinds if kind.__name__ in _MISSING}
    real = {kind for kind in kinds if issubclass(kind, numbers.Real | np.bool_)}
    real |= {kind for kind in kinds if kind.__name__ == "Decimal"}
    if wrong := kinds - missing - real:
        found = list(dict.fromkeys(repr(item)[:40] for item in items if type(item) in wrong))
        text = any(issubclass(kind, str | bytes) for kind in wrong)
        shown = ", ".join(found if len(found) <= 8 else [*found[:8], "..."])
        hint = hint or "Convert text to numbers first, and mark what is missing as NaN or None."
        error = ValueError if text else TypeError
        raise error(f"{name} must hold real numbers, but has {shown}. {hint}")
    try:
        values = np.array([np.nan if type(item) in missing else float(item) for item in items])
    except OverflowError:
        raise ValueError(f"{name} has a number too large for a float; rescale it.") from None
    for place in np.flatnonzero(exact & (np.abs(values) >= 2**53)):
        if isinstance(items[place], numbers.Integral) and int(items[place]) != int(values[place]):
            raise _rounding_error(name, int(items[place]))
    return values.reshape(array.shape)


def _temporal_error(name: str) -> TypeError:
    return TypeError(
        f"{name} holds dates or durations; convert them to numbers in a unit of your choice, as "
        "in durations / np.timedelta64(1, 'D')."
    )


def _rounding_error(name: str, value: int) -> ValueError:
    return ValueError(
        f"{name} has integers past 2**53, such as {value}, whose last digits a float cannot hold. "
        "Subtract an origin first or, if those digits do not matter, convert to float."
    )


@dataclass(frozen=True)
class Domain:
    """An interval of finite numbers, or the whole numbers in it."""

    description: str
    low: float = -np.inf
    high: float = np.inf
    closed: bool = True
    whole: bool = False

    def contains(self, values: Numbers) -> Array:
        """Elementwise membership. NaN and infinities are outside every domain."""
        values = np.asarray(values)
        above = values >= self.low if self.closed else values > self.low
        inside = above & (values <= self.high) & np.isfinite(values)
        return inside & (values == np.floor(values)) if self.whole else inside

    def holds(self, values: np.ndarray) -> bool:
        """Whether all values are inside, in as few passes as possible."""
        size = values.size
        if size == 0 or (size >= 1000 and self._holds_norm(values)):  # fewer do not repay it
            return True
        if self.low == 0 and self.closed and self.high < 2**63 and values.dtype == np.int64:
            return values.view(np.uint64).max().item() <= self.high  # a negative one is huge
        for end in (values.item(),) if size == 1 else (values.min().item(), values.max().item()):
            above = end >= self.low if self.closed else end > self.low
            if not (above and end <= self.high and abs(end) < math.inf):
                return False
        fractional = self.whole and values.dtype.kind == "f"
        return not fractional or bool((values == np.floor(values)).all())

    def _holds_norm(self, values: np.ndarray) -> bool:
        """A sufficient test that takes one pass: the norm, if finite, bounds each value."""
        if values.dtype != np.float64 or self.low != -self.high or self.whole:
            return False
        with np.errstate(all="ignore"):
            if values.flags.c_contiguous:
                return bool(dot(values.ravel(), values.ravel()) ** 0.5 < self.high)
            is_table = values.ndim == 2  # such as some rows of a DataFrame
            return is_table and bool(np.einsum("ij,ij->", values, values) ** 0.5 < self.high)

    def require(
        self, values: np.ndarray, name: str, where: Callable[[int], str] | None = None
    ) -> None:
        """Raise an error that names the offending values; ``where`` describes a row."""
        if self.holds(values):
            return
        outside = ~self.contains(values)
        found = listing(np.unique(values[outside]), most=5)
        if values.ndim == 0:
            raise ValueError(f"{name} must be {self.description}, not {found}.")
        row = int(np.argwhere(outside)[0][0])
        place = where(row) if where else f"position {row}"
        raise ValueError(
            f"{name} must be {self.description}, but has {found} (first at {place}). "
            "Correct or remove those values."
        )


REAL = Domain("finite")
POSITIVE = Domain("positive and finite", low=0, closed=False)
NON_NEGATIVE = Domain("zero or more, and finite", low=0)
UNIT = Domain("between 0 and 1", low=0, high=1)
BINARY = Domain("0 or 1 (False or True)", low=0, high=1, whole=True)
COUNT = Domain("whole numbers, zero or more", low=0, high=2**53, whole=True)
POSITIVE_COUNT = Domain("whole numbers, 1 or more", low=1, high=2**53, whole=True)
#: Observations are squared and summed, which must not overflow.
MEASUREMENT = Domain("finite (at most 1e150 in size)", low=-1e150, high=1e150)
