"""Numbers out of any container, and the sets of values that they may take."""

import numbers
import struct
import sys
from collections.abc import Callable, Iterator, Mapping, Set, ValuesView
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..display import listing


def is_a(value: Any, module: str, *names: str) -> bool:
    """``isinstance`` for a library's classes, without importing the library."""
    library = sys.modules.get(module)
    return (
        any(isinstance(value, getattr(library, name, ())) for name in names) if library else False
    )


def sequence(value: Any, name: str) -> Any:
    """Spend an iterator into a list, and refuse containers that are not a run of values."""
    if isinstance(value, Iterator | ValuesView):
        return list(value)
    if value is None or isinstance(value, Mapping | Set) or is_a(value, "xarray", "Dataset"):
        raise TypeError(
            f"{name} must be a number, list, array or column, not {type(value).__name__}."
        )
    return value


def numeric(value: Any, name: str, hint: str = "") -> np.ndarray:
    """``value`` as an array of booleans, integers or floats, with NaN for what is missing.

    The array may share memory with ``value``. ``hint`` ends the error that text raises.
    """
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    if is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame"):
        return _frame(value, name)
    if is_a(value, "pandas", "Series", "Index"):
        if not isinstance(value.dtype, np.dtype) and value.dtype.kind in "biuf":
            return value.to_numpy(dtype=float, na_value=np.nan)
        value = value.to_numpy()
    elif is_a(value, "polars", "Series"):
        value = (value.cast(float) if value.dtype.to_python() is bool else value).to_numpy()
    elif is_a(value, "numpy.ma", "MaskedArray"):
        return np.where(np.ma.getmaskarray(value), np.nan, numeric(value.data, name, hint))
    value = sequence(value, name)
    if type(value) is list and len(value) > 1000 and type(value[0]) is float:
        with suppress(struct.error):  # twice as fast as NumPy, if all are plain numbers
            return np.frombuffer(struct.Struct(f"{len(value)}d").pack(*value))
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length; make it rectangular.") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        raise TypeError(
            f"{name} holds dates or durations ({array.dtype}); convert them to numbers in a unit "
            "of your choice, as in durations / np.timedelta64(1, 'D')."
        )
    return _objects(np.asarray(value, dtype=object), name, hint)


def floats(value: Any, name: str) -> np.ndarray:
    """`numeric`, as float64."""
    return numeric(value, name).astype(float, copy=False)


def _frame(frame: Any, name: str) -> np.ndarray:
    if all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in frame.dtypes):
        return frame.to_numpy()
    by_position = frame.items() if is_a(frame, "pandas", "DataFrame") else frame.to_dict().items()
    hint = "Select the numeric columns."
    columns = [numeric(column, f"column {key!r} of {name}", hint) for key, column in by_position]
    return np.array(columns, dtype=float).T if columns else np.empty(frame.shape)


def _objects(array: np.ndarray, name: str, hint: str) -> np.ndarray:
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    absent = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType", "MaskedConstant")}
    real = {
        kind
        for kind in kinds
        if issubclass(kind, numbers.Real | np.bool_) or kind.__name__ == "Decimal"
    }
    if wrong := kinds - absent - real:
        found = {repr(item)[:40]: None for item in items if type(item) in wrong}
        text = any(issubclass(kind, str | bytes) for kind in wrong)
        raise (ValueError if text else TypeError)(
            f"{name} must hold real numbers, but has {', '.join(list(found)[:8])}"
            f"{', ...' * (len(found) > 8)}. "
            + (hint or "Convert text to numbers first, and mark what is missing as NaN or None.")
        )
    try:
        values = [np.nan if type(item) in absent else float(item) for item in items]
    except OverflowError:
        raise ValueError(f"{name} has a number too large for a float; rescale it.") from None
    return np.array(values, dtype=float).reshape(array.shape)


@dataclass(frozen=True)
class Domain:
    """An interval of finite numbers, or the whole numbers in it."""

    description: str
    low: float = -np.inf
    high: float = np.inf
    closed: bool = True
    whole: bool = False

    def contains(self, values: Any) -> Any:
        """Elementwise membership. NaN and infinities are outside every domain."""
        above = values >= self.low if self.closed else values > self.low
        inside = above & (values <= self.high) & np.isfinite(values)
        return inside & (values == np.floor(values)) if self.whole else inside

    def holds(self, values: np.ndarray) -> bool:
        """Whether all values are inside, in as few passes as possible."""
        if values.size == 0 or (values.size > 1000 and self._holds_in_one_pass(values)):
            return True
        ends = (values.item(),) if values.size == 1 else (values.min(), values.max())
        for end in map(float, ends):
            above = end >= self.low if self.closed else end > self.low
            if not (above and end <= self.high and abs(end) < np.inf):
                return False
        fractional = self.whole and values.dtype.kind == "f"
        return not fractional or bool((values == np.floor(values)).all())

    def _holds_in_one_pass(self, values: np.ndarray) -> bool:
        """A sufficient test for the commonest large inputs."""
        if not values.flags.c_contiguous:
            return False
        flat = values.ravel()
        if flat.dtype == np.int64 and self.low == 0 and self.closed:  # negative numbers wrap round
            return bool(flat.view(np.uint64).max() <= min(self.high, 2**62))
        if flat.dtype == np.float64 and self.low == -self.high and not self.whole:
            return bool(np.einsum("i,i->", flat, flat) ** 0.5 < self.high)
        return False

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
