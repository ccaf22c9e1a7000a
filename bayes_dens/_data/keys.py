"""Labels as integer codes: group keys, categories and named outcomes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..display import listing
from .arrays import is_a, sequence
from .labels import index_of


def factorize(
    value: Any, name: str, declared: bool = False, trusted: Any = ()
) -> tuple[np.ndarray, Any]:
    """Codes (-1 where missing) into the sorted labels that occur, as a pandas index.

    Categorical input keeps its own order and, if ``declared``, its unused categories. Other labels
    that differ only in case or spacing are refused, unless they are all ``trusted``.
    """
    import pandas as pd

    if is_a(value, "polars", "Series"):
        value = _from_polars(value)
    if isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        categorical = pd.Categorical(value)
        codes, index = categorical.codes, index_of(categorical.categories)
        return (codes, index) if declared else _drop_unused(codes, index)
    if isinstance(value, pd.Series | pd.Index):
        flat = value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array
        shape = value.shape
    else:
        array = _array(sequence(value, name))
        flat, shape = array.ravel(), array.shape
    if isinstance(flat, np.ndarray) and flat.dtype.kind in "iu" and flat.size:
        low, high = int(flat.min()), int(flat.max())
        if high - low <= flat.size and high < 2**63:  # compact integers need no hashing
            codes = (
                np.subtract(flat, low, dtype=np.intp) if low else flat.astype(np.intp, copy=False)
            )
            codes, index = _drop_unused(codes, pd.Index(np.arange(low, high + 1)))
            return codes.reshape(shape), index
    if isinstance(flat, np.ndarray) and flat.dtype.kind in "iuf":  # pandas takes only usual types
        flat = flat.astype(
            float if flat.dtype.kind == "f" else flat.dtype.newbyteorder("="), copy=False
        )
    try:
        codes, found = pd.factorize(flat, sort=True)
        index = pd.Index(found, tupleize_cols=False)
        index = index if index.dtype == "str" else index_of(index.tolist())
    except (TypeError, OverflowError):
        raise TypeError(
            f"{name} must hold one label a row, such as text, a number or a date."
        ) from None
    refuse_variants(index, name, trusted)
    return codes.reshape(shape), index


def is_declared(value: Any) -> bool:
    """Whether ``value`` declares its labels, as a pandas Categorical or a Polars Enum does."""
    return type(getattr(value, "dtype", None)).__name__ in ("CategoricalDtype", "Enum")


def _array(value: Any) -> np.ndarray:
    if is_a(value, "numpy.ma", "MaskedArray"):
        return value.astype(object).filled(np.nan)
    if isinstance(value, list | tuple):  # NumPy would turn ["a", 1, nan] into text
        return np.array(value, dtype=object)
    return np.asarray(value)


def _from_polars(series: Any) -> Any:
    import pandas as pd
    import polars as pl

    if series.dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(codes, series.dtype.categories.to_list())
    if series.dtype in (pl.String, pl.Categorical):
        series = series.cast(pl.String)
        return pd.Series(series.to_arrow(), dtype=pd.StringDtype("pyarrow"))
    return series.to_list() if series.null_count() or series.dtype == pl.Date else series.to_numpy()


def _drop_unused(codes: np.ndarray, index: Any) -> tuple[np.ndarray, Any]:
    used = np.zeros(len(index) + 1, dtype=bool)
    step = max(32 * len(index), 65536)
    for start in range(0, len(codes), step):
        used[codes[start : start + step]] = True
        if used[:-1].all():
            return codes, index
    return recode(codes, np.cumsum(used[:-1]) - 1), index[used[:-1]]


def recode(codes: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Replace code ``k`` by ``new[k]``, and keep -1."""
    return np.append(new, -1).astype(np.intp)[codes]


def _folded(label: Any) -> str:
    return " ".join(str(label).split()).casefold()


def refuse_variants(index: Any, name: str, trusted: Any = ()) -> None:
    """Labels that differ only in case, spacing or type are more likely a slip than two labels."""
    if index.dtype.kind in "biufmM":
        return
    labels = index.tolist()
    folded = list(map(_folded, labels))
    if len(set(folded)) == len(labels):
        return
    spellings: dict[str, list[Any]] = {}
    for key, label in zip(folded, labels, strict=True):
        spellings.setdefault(key, []).append(label)
    for alike in spellings.values():
        if len(alike) > 1 and not all(label in trusted for label in alike):
            raise ValueError(
                f"{name} has labels that differ only in case, spacing or type: {listing(alike)}. "
                "Make them the same or, if they really differ, pass a pandas Categorical."
            )


def outcomes(value: Any, success: Any, failure: Any = None) -> tuple[np.ndarray, Any]:
    """1 for ``success``, 0 for the one other label and NaN where missing; also that other label."""
    codes, index = factorize(value, "data")
    labels = index.tolist()
    others = [label for label in labels if label != success]
    others += [failure] if failure is not None and failure not in others else []
    suspect = any(
        _folded(label) in (_folded(success), "", "na", "n/a", "nan", "null")
        or isinstance(label, str) != isinstance(success, str)
        for label in others
    )
    if len(others) > 1 or suspect:
        raise ValueError(
            f"With success={success!r}, data may hold that label and one other, but it has "
            f"{listing(dict.fromkeys(labels + others))}. Correct the labels, or pass data == "
            f"{success!r} with missing rows dropped."
        )
    table = np.array([label == success for label in labels] + [np.nan], dtype=float)
    return table[codes], others[0] if others else None


def named_keys(by: Any, data: Any) -> dict[Any, Any]:
    """The keys in ``by=``, by the name of the dimension that each makes."""
    if isinstance(by, Mapping) or is_a(by, "pandas", "DataFrame"):
        pairs = list(by.items())
    elif is_a(by, "polars", "DataFrame"):
        pairs = list(by.to_dict().items())
    else:
        coords = data.coords if is_a(data, "xarray", "DataArray") else {}
        if isinstance(by, str) and by not in coords:
            raise TypeError(f"by takes the keys themselves, as in by=df[{by!r}], not a name.")
        by = [by] if isinstance(by, str) else sequence(by, "by")
        listed = isinstance(by, list | tuple) and len(by) > 0
        if (
            listed
            and len(by) <= len(coords)
            and all(isinstance(k, str) and k in coords for k in by)
        ):
            keys = [coords[key] for key in by]
        elif (listed and np.ndim(by[0]) > 0) or (isinstance(by, np.ndarray) and by.ndim == 2):
            keys = list(by) if listed else list(by.T)
        else:
            keys = [by]
        defaults = ["group"] if len(keys) == 1 else [f"group_{i}" for i in range(len(keys))]
        titles = (getattr(key, "name", None) for key in keys)
        names = [
            d if title in (None, "") else title for title, d in zip(titles, defaults, strict=True)
        ]
        pairs = list(zip(names, keys, strict=True))
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ValueError(
            f"by needs keys with distinct names, but has [{listing(n for n, _ in pairs)}]."
        )
    return dict(pairs)
