"""Exact summaries in the layout of ``az.summary``."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data.arguments import choice, probability
from .._numerics.special import quiet
from .base import Distribution
from .univariate import Univariate


def interval_columns(ci_prob: float, ci_kind: str) -> tuple[str, str]:
    """ArviZ's names for the ends of an interval."""
    prefix = f"{ci_kind}{100 * ci_prob:.10g}"
    return f"{prefix}_lb", f"{prefix}_ub"


def row_names(name: str, distribution: Distribution, entries: Any) -> Iterator[str]:
    """``name[group, entry]`` for each cell of the batch and, within it, each of ``entries``."""
    labels, names = distribution.labels, distribution.names or range(distribution.size)
    axes = labels.indexes if labels is not None else map(range, distribution.batch_shape)
    inner = [[str(names[i]) for i in entry] for entry in entries]
    for cell in itertools.product(*(map(str, axis) for axis in axes)):
        for entry in inner:
            yield f"{name}[{', '.join([*cell, *entry])}]" if cell or entry else name


def exact_columns(entry: Univariate, ci_prob: float, ci_kind: str) -> tuple[Any, ...]:
    """Mean, sd and the ends of the interval of a plain scalar distribution."""
    return (
        entry.raw.mean(),
        entry.raw.std(),
        *(entry.raw.eti if ci_kind == "eti" else entry.raw.hdi)(ci_prob),
    )


@quiet
def summarize(variables: dict[str, Distribution], ci_prob: float, ci_kind: str) -> Any:
    """A DataFrame with a row for each scalar of each variable."""
    import pandas as pd

    ci_prob, ci_kind = probability(ci_prob, "ci_prob"), choice(ci_kind, "ci_kind", ("eti", "hdi"))
    index: list[str] = []
    blocks = []
    for name, distribution in variables.items():
        entries = distribution.entries()
        block = np.empty((*distribution.batch_shape, len(entries), 4))
        for i, entry in enumerate(entries.values()):
            for j, column in enumerate(exact_columns(entry, ci_prob, ci_kind)):
                block[..., i, j] = column
        index += row_names(name, distribution, entries)
        blocks.append(block.reshape(-1, 4))
    columns = ["mean", "sd", *interval_columns(ci_prob, ci_kind)]
    return pd.DataFrame(np.concatenate(blocks), index=index, columns=columns, copy=False)
