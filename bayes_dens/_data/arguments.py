"""Checks of the scalar options that many functions share."""

import math
import numbers
import os
from collections.abc import Collection, Hashable
from pathlib import Path

import numpy as np

from .._types import Shape
from ..display import listing

type Seed = int | np.random.Generator | None

#: ArviZ's default mass of a credible interval.
CI_PROB = 0.89
#: The most numbers that one result may hold: 4 GB of float64.
MAX_VALUES = 500_000_000


def generator(random_seed: Seed, repeatable: bool = False) -> np.random.Generator:
    """The generator for a ``random_seed=`` argument, whose default is always None.

    That gives fresh draws, except in a ``repeatable`` call: one that returns no draws, and uses
    them only to approximate a fixed answer.
    """
    try:
        return np.random.default_rng(0 if repeatable and random_seed is None else random_seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"random_seed must be a non-negative integer or a NumPy Generator, not {random_seed!r}."
        ) from None


def whole_number(value: object, name: str, least: int = 0, most: float = math.inf) -> int:
    """``value`` as an integer in ``[least, most]``."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= (whole := int(value)) <= most:
        limit = f"at least {least}" if whole < least else f"at most {most:,.0f}"
        raise ValueError(f"{name} must be {limit}, not {whole:,}.")
    return whole


def probability(value: object, name: str) -> float:
    """``value`` as the mass of an interval."""
    if not isinstance(value, float | int | np.floating):
        raise TypeError(f"{name} must be a number between 0 and 1, not {value!r}.")
    if not 0 < value < 1:
        raise ValueError(f"{name} must be between 0 and 1 (0.95 for 95%), not {value!r}.")
    return float(value)


def choice(value: object, name: str, options: Collection[str]) -> str:
    """``value``, which must be one of ``options``."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {listing(options, 30)}, not {value!r}.")
    return value


def one_label(value: object, name: str) -> Hashable:
    """``value``, which must be a single label: text, a number, a date or the like."""
    if getattr(value, "ndim", None) == 0:
        value = np.asarray(value)[()]
    if not isinstance(value, Hashable) or type(value).__name__ in ("NAType", "LazyFrame"):
        raise TypeError(f"{name} must be one label, not a {type(value).__name__}.")
    if isinstance(value, int) and abs(value) > 1e308:
        raise ValueError(f"{name} is a number too large to be a label; write it as text.")
    return value


def file_path(path: object) -> Path:
    """A ``path`` argument."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's path, not {type(path).__name__}.")
    return Path(path).expanduser()


def sample_shape(size: object) -> Shape:
    """A ``size`` argument as a shape."""
    if size is None:
        return ()
    sizes = size if isinstance(size, tuple | list) else [size]
    return tuple(whole_number(length, "size") for length in sizes)


def check_size_limit(count: int, what: str, fix: str, limit: int = MAX_VALUES) -> None:
    """Refuse a result of ``count`` numbers before any memory is taken."""
    if count > limit:
        raise ValueError(f"{what} would hold {count:,} values; the limit is {limit:,}. {fix}")
