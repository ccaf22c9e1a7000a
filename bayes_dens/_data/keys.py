"""Columns of labels as integer codes: group keys, categories and named outcomes."""

from __future__ import annotations

import datetime
from collections.abc import Hashable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._numerics.threads import cores, each_in_threads, in_threads
from .._types import Array, Data
from ..display import listing
from .axes import ANONYMOUS, Axis, Order, index_of
from .containers import as_labels, is_a, is_encoded, is_narwhals, open_container

#: Spellings of a missing value, which must not be taken for a failure.
_BLANKS = ("", "na", "n/a", "nan", "null")
#: The fewest labels that are hashed in threads; a choice that affects only speed.
_WORTH_THREADS = 500_000


class Coded(NamedTuple):
    """Each row's position among ``labels``; -1 where it is missing."""

    codes: Array
    labels: Axis
    #: False if it is certain that no row is missing.
    may_have_gaps: bool = True

    def onto(self, labels: Axis, places: Array) -> Coded:
        """The same rows against other labels, among which these stand at ``places``."""
        codes = np.append(places, -1).astype(np.intp).take(self.codes)
        return Coded(codes, labels, self.may_have_gaps)

    def without_unused(self) -> Coded:
        """The same rows against only the labels that occur."""
        used = np.zeros(len(self.labels) + 1, dtype=bool)
        # In blocks, since as a rule all labels have occurred long before the end.
        step = max(32 * len(self.labels), 65536)
        codes = np.atleast_1d(self.codes)
        for start in range(0, len(codes) + 1, step):
            used[codes[start : start + step]] = True
            if used[:-1].all():
                return self
        order = Order.SORTED if self.labels.order is Order.SORTED else Order.FOUND
        labels = Axis(self.labels.dim, self.labels.index[used[:-1]], order, self.labels.declared)
        return self.onto(labels, np.cumsum(used[:-1]) - 1)


def factorize(value: Data, name: str) -> Coded:
    """Codes into the labels that a categorical column declares, or else the sorted ones found."""
    import pandas as pd

    content = open_container(value, name).content
    if is_narwhals(content) and hasattr(content, "columns"):
        columns = [np.asarray(as_labels(column), object) for column in content.iter_columns()]
        content = np.array(columns, dtype=object).T.reshape(content.shape)
    elif is_narwhals(content):
        if is_encoded(content):
            return _from_dictionary(content.to_native(), name)
        content = as_labels(content)
    if is_a(getattr(content, "dtype", None), "pandas", "ArrowDtype"):
        column = content.__arrow_array__()
        if is_a(column.type, "pyarrow", "DictionaryType"):
            return factorize(column, name)
    if isinstance(content, pd.Categorical):
        declared = index_of(content.categories)
        return Coded(content.codes, Axis(ANONYMOUS, declared, declared=declared))
    if isinstance(content, pd.arrays.NumpyExtensionArray) and content.dtype != "string":
        content = content.to_numpy()
    if not isinstance(content, pd.api.extensions.ExtensionArray):
        content = _as_array(content, name)
    elif content.dtype.kind == "f":  # these may tell NaN from missing, and -0.0 from 0.0
        content = content.to_numpy(float, na_value=np.nan)
    flat = content.ravel() if isinstance(content, np.ndarray) else content
    if isinstance(flat, np.ndarray) and flat.dtype.kind in "iu" and flat.size:
        low, high = _range_of(flat)
        if high - low <= flat.size and high < 2**63:  # compact integers need no hashing
            codes = np.subtract(content, low, dtype=np.intp) if low else content
            labels = Axis(ANONYMOUS, pd.Index(np.arange(low, high + 1), copy=False), Order.SORTED)
            return Coded(np.asarray(codes, dtype=np.intp), labels, False).without_unused()
    try:
        codes, found = _hashed(flat)
        return Coded(codes.reshape(content.shape), sorted_axis(found))
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        raise TypeError(
            f"{name} must hold one label a row, all of one kind, such as text, numbers or dates."
        ) from None


def _from_dictionary(column: Data, name: str) -> Coded:
    """The codes of a dictionary-encoded Arrow column. Only its entries are hashed."""
    import pyarrow as pa

    dictionaries = [chunk.dictionary for chunk in column.chunks]
    entries = factorize(pa.chunked_array(dictionaries, column.type.value_type), name)
    tables = np.split(entries.codes, np.cumsum([*map(len, dictionaries)], dtype=int))
    codes = [
        np.append(table, -1).take(chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy())
        for table, chunk in zip(tables, column.chunks, strict=False)
    ]
    return Coded(np.concatenate([np.empty(0, np.intp), *codes]), entries.labels).without_unused()


def _range_of(values: Array) -> tuple[int, int]:
    def ends(start: int, stop: int) -> tuple[int, int]:
        return int(values[start:stop].min()), int(values[start:stop].max())

    lows, highs = zip(*in_threads(ends, len(values), cost=0.4), strict=True)
    return min(lows), max(highs)


def _hashed(labels: Data) -> tuple[Array, Data]:
    """pandas' sorted ``factorize``; of a long column, a piece on each core."""
    import pandas as pd

    if len(labels) < _WORTH_THREADS or labels.dtype == object:  # objects hold the interpreter
        return pd.factorize(labels, sort=True)
    edges = np.linspace(0, len(labels), cores() + 1).astype(int)
    parts = [slice(start, stop) for start, stop in pairwise(edges)]
    pieces = each_in_threads(lambda part: pd.factorize(labels[part]), parts)
    places, found = pd.concat([pd.Series(own) for _, own in pieces]).factorize(sort=True)
    tables = np.split(places, np.cumsum([len(own) for _, own in pieces])[:-1])
    codes = np.empty(len(labels), dtype=np.intp)

    def recode(i: int) -> None:
        np.append(tables[i], -1).take(pieces[i][0], out=codes[parts[i]], mode="wrap")

    each_in_threads(recode, range(len(parts)))
    return codes, found.to_numpy() if isinstance(labels, np.ndarray) else found


def _as_array(content: Data, name: str) -> Array:
    """Labels in a type that pandas can hash."""
    if isinstance(content, np.ma.MaskedArray):
        if content.dtype.kind in "mM":
            return content.filled(np.array(["NaT"], content.dtype)[0])
        return np.ma.filled(content.astype(object), np.nan)
    if isinstance(content, list | tuple):  # NumPy would turn ["a", 1, nan] into text
        if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, content))):
            content = [item.tolist() if np.ma.isMA(item) else item for item in content]
        try:
            return np.array(content, dtype=object)
        except ValueError:
            raise ValueError(f"{name} has rows of unequal length; make it rectangular.") from None
    array = np.asarray(content)
    kind = array.dtype.kind
    if kind == "T":  # NumPy's text of any length
        return array.astype(object)
    return array.astype(float if kind == "f" else array.dtype.newbyteorder("="), copy=False)


def sorted_axis(labels: Data, dim: Hashable = ANONYMOUS) -> Axis:
    """The axis of labels that we sorted. Text stays in an array, which is cheap to extend."""
    import pandas as pd

    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biufmM":
        index = pd.Index(labels)
    else:
        labels = labels if isinstance(labels, list) else labels.tolist()
        if set(map(type, labels)) == {str}:
            return Axis(dim, np.array(labels, dtype=object), Order.SORTED)
        index = index_of(labels)
    # -0.0 becomes 0.0, so that a label does not depend on which came first.
    return Axis(dim, index + 0.0 if index.dtype.kind == "f" else index, Order.SORTED)


def _spelling(label: Hashable) -> str:
    """What is left of a label without its case, spacing and type."""
    if isinstance(label, datetime.datetime):
        label = str(label.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return " ".join(str(label).split()).casefold().removesuffix(".0")


def _may_vary(axis: Axis) -> bool:
    """Whether the labels' type lets one thing be spelled in two ways."""
    return axis.is_sorted_text or axis.index.dtype.kind not in "biufmM"


def _spelling_hashes(axis: Axis) -> Array:
    """A sorted hash of each label's spelling, which is the same in every process."""
    import pandas as pd

    if axis.spellings is not None:
        return axis.spellings
    spellings = np.array([_spelling(label) for label in axis.tolist()], dtype=object)
    return np.sort(pd.util.hash_array(spellings, categorize=False))


def refuse_variants(axis: Axis, name: str, trusted: Axis | None = None) -> None:
    """Labels that differ only in case, spacing or type are more likely a slip than two labels.

    Those that a categorical column declares, or that are all among ``trusted``, are accepted.
    """
    if axis.declared is not None or not _may_vary(axis):
        return
    labels = axis.tolist()
    if axis.is_sorted_text:  # all at once, by a rule that is stricter than `_spelling`
        rough = "".join("\0".join(axis.labels).split()).casefold().replace(".0", "").split("\0")  # type: ignore[arg-type]
        if len(rough) == len(set(rough)) == len(labels):
            return
    known = set() if trusted is None else set(trusted.tolist())
    seen: dict[str, Hashable] = {}
    for label in labels:
        other = seen.setdefault(_spelling(label), label)
        if other != label and not {label, other} <= known:
            raise ValueError(
                f"{name} has labels that differ only in case, spacing or type: "
                f"{listing([other, label])}. Make them the same or, if they really differ, pass a "
                "pandas Categorical."
            )


class Union(NamedTuple):
    """The labels of two axes together, and where those of each stand among them."""

    labels: Axis
    first: Array
    second: Array


def union(first: Axis, second: Axis, name: str) -> Union:
    """The labels of both, in the order and under the checks of one fit to all their rows."""
    if first.equals(second):
        return Union(first, np.arange(len(first)), np.arange(len(first)))
    if first.has_repeats() or second.has_repeats():
        raise ValueError(f"The labels of {name} repeat, so they cannot be matched.")
    places = first.find(second)
    is_new = places < 0
    if not is_new.any():
        return Union(first, np.arange(len(first)), places)
    if not len(first):
        return Union(second, places[:0], np.arange(len(second)))
    new = (np.asarray(second.labels) if second.is_sorted_text else second.index)[is_new]
    added = replace(second, labels=new, spellings=None)
    both, moved = _with_added(first, added, name)
    if not (_is_user_listed(first) and _is_user_listed(second)) and _may_vary(both):
        old, hashes = _spelling_hashes(first), _spelling_hashes(added)
        gaps = old.searchsorted(hashes)
        if (old.take(gaps, mode="clip") == hashes).any():
            refuse_variants(replace(both, declared=None), name, trusted=first)
        both = replace(both, spellings=np.insert(old, gaps, hashes))
    places[is_new] = np.arange(len(first), len(both))
    return Union(both, moved[: len(first)], moved[places])


def _is_user_listed(axis: Axis) -> bool:
    """Whether the user listed these labels, so that "Aa" and "aa" are known to differ."""
    return axis.declared is not None or axis.order is Order.GIVEN


def _with_added(old: Axis, new: Axis, name: str) -> tuple[Axis, Array]:
    """Both sets of labels as one axis, and where the old and then the new stand in it."""
    if old.is_sorted_text and new.is_sorted_text:
        labels = np.asarray(old.labels)
        gaps = labels.searchsorted(np.asarray(new.labels))
        inserted = gaps + np.arange(len(new))
        kept = np.delete(np.arange(len(old) + len(new)), inserted)
        both = Axis(old.dim, np.insert(labels, gaps, np.asarray(new.labels)), Order.SORTED)
        return both, np.concatenate([kept, inserted])
    same_type = old.index.dtype == new.index.dtype
    index = old.index.append(new.index) if same_type else index_of(old.tolist() + new.tolist())
    both = Axis(old.dim, index, Order.FOUND, index if _is_user_listed(old) else None)
    if old.declared is not None:
        ranks = Axis(old.dim, old.declared).find(both)
        if (ranks >= 0).all():
            order = Order.GIVEN if len(ranks) == len(old.declared) else Order.FOUND
            both = Axis(old.dim, old.declared[np.sort(ranks)], order, old.declared)
            return both, ranks.argsort().argsort()
    ascending = (
        axis.order is Order.SORTED or axis.index.is_monotonic_increasing for axis in (old, new)
    )
    if not all(ascending) or (_is_user_listed(old) and not same_type):
        return both, np.arange(len(index))
    try:
        codes, ordered, _ = factorize(index, name)
    except TypeError:
        raise TypeError(
            f"{name} had labels such as {listing(old.labels, 1)}, and now has another kind: "
            f"{listing(new.labels, 1)}. Give every batch one kind."
        ) from None
    return replace(ordered, dim=old.dim, declared=both.declared), codes


def place_categories(found: Axis, known: Axis) -> tuple[Axis, Array]:
    """The categories of a fit whose prior has the ``known`` ones, and where the ``found`` stand."""
    places = known.find(found)
    if (places >= 0).all():
        return known, places
    if known.is_labelled:
        raise ValueError(
            f"data has the categories {listing(found.index[places < 0])}, but the model has only "
            f"{listing(known.labels)}. Correct them, or name every category in the prior."
        )
    if len(found) != len(known):
        raise ValueError(
            f"The prior has {len(known)} unnamed categories, so data must hold 0 to "
            f"{len(known) - 1}, but it has {listing(found.labels)}. "
            "Name them, as in Dirichlet({'a': 1, 'b': 1})."
        )
    return found, np.arange(len(found))


class Outcomes(NamedTuple):
    """The labels of success and of failure, as far as they are known."""

    success: Hashable = None
    failure: Hashable = None


def as_outcomes(coded: Coded, known: Outcomes) -> tuple[Array, Outcomes]:
    """1 for a success, 0 for the one other label and NaN where missing; also both labels."""
    success = known.success
    labels = coded.labels.tolist()
    others = [label for label in labels if label != success]
    if known.failure is not None and known.failure not in others:
        others.append(known.failure)
    suspect = any(
        _spelling(label) in (_spelling(success), *_BLANKS)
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
    return table[coded.codes], Outcomes(success, others[0] if others else None)
