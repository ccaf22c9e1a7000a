"""What a mixture knows of a row besides its cells: its label, and its likelihood as an outlier.

With weight ε, a row is an outlier. Its standardised cells are then independent and Cauchy, and its
label, if it has one, is any of the L names with equal chance. So a row's likelihood is

    (1 − ε) Σₖ wₖ Nₖ(x) + ε g(x),   or with the label k,   (1 − ε) wₖ Nₖ(x) + ε g(x) / L.

The units are a median and a quartile, so gross errors do not widen g as they would a range.
"""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._data.containers import open_container
from .._data.keys import factorize, refuse_variants
from .._data.points import in_row_order, read_counts, read_points
from .._types import Array, Data
from .kernels.cells import cell_widths
from .kernels.layout import ScaledRows
from .observations import MixtureData

#: The scale of the background's Cauchy distributions, in standardised units.
BACKGROUND_SCALE = 2.5
#: The Beta prior of the background's weight: one outlier in ten rows.
OUTLIER_PRIOR = (1.0, 9.0)


def annotated(
    rows: ScaledRows, outliers: bool, labels: Array | None = None, named: int = 0
) -> ScaledRows:
    """``rows`` with their ``labels``, which are among ``named`` ones, and with any background."""
    if labels is not None:
        rows = rows._replace(labels=np.array(labels, np.int64))
    if not outliers:
        return rows
    background = np.nansum(_log_cauchy(rows.columns, cell_widths(rows)), axis=0)
    if labels is not None:
        background[labels >= 0] -= np.log(named)
    return rows._replace(background=background)


def _log_cauchy(z: Array, widths: Array) -> Array:
    """The log of the background's mean density over the interval of each cell."""
    # The difference of two arctangents as one, which does not cancel. At this width it is a slope.
    width = np.maximum(widths, 1e-9)
    angle = np.arctan2(BACKGROUND_SCALE * width, BACKGROUND_SCALE**2 + z**2 - width**2 / 4)
    return np.log(angle / (np.pi * width))


def read_labels(labels: Data, X: Data, weights: Data) -> tuple[Array | None, tuple[Hashable, ...]]:
    """Each fitted row's place among the names, or -1; and the names, sorted or as declared."""
    if labels is None:
        return None, ()
    found = read_points(X, gaps=True)
    container = open_container(labels, "labels")
    coded = factorize(container, "labels")
    codes = in_row_order(np.asarray(coded.codes), container, found, "labels")
    if codes.shape != found.shape:
        raise ValueError(
            f"labels must hold one label for each of the {found.shape[0]:,} rows of X, with None "
            f"where it is unknown, but has shape {codes.shape}."
        )
    fitted = np.ones(found.shape, bool) if found.kept is None else found.kept
    if weights is not None:
        fitted = fitted & (read_counts(weights, found) > 0)
    coded = coded._replace(codes=codes[fitted]).without_unused()
    refuse_variants(coded.labels, "labels")
    names: list[Any] = coded.labels.tolist()
    if all(isinstance(name, float) and name.is_integer() for name in names):
        names = [int(name) for name in names]  # NaN among integers has made floats of them
    if -1 in names:
        raise ValueError("labels holds -1. Mark a row whose component is unknown with None or NaN.")
    return (coded.codes.astype(np.int64), tuple(names)) if names else (None, ())


def component_names(data: MixtureData, k: int) -> tuple[Hashable, ...]:
    """The labels, and then for the other components unused integers, or "unnamed 1" and so on."""
    names = data.label_names
    numbered = all(type(name) is int for name in names)
    spare = (i if numbered else f"unnamed {i + 1}" for i in itertools.count())
    unused = (name for name in spare if name not in names)
    return (*names, *itertools.islice(unused, k - len(names)))
