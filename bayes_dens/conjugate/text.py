"""A fit in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import display
from .._data.arrays import BINARY
from ..errors import ImproperError

if TYPE_CHECKING:
    from .fit import Fit


def headlines(fit: Fit) -> list[str]:
    """A title, then the prior, known values, posterior and evidence."""
    n, missing = int(np.sum(fit.statistics.n)), int(np.sum(fit.statistics.n_missing))
    title = f"{type(fit.model).__name__} fit to {n:,} observation{'s' * (n != 1)}"
    title += f" ({missing:,} missing, skipped)" * bool(missing)
    title += f", by {fit.groups}" if fit.groups else ""
    lines = [title, f"prior: {fit.prior}"]
    lines += [
        f"known {key}: {display.array(part.values, digits=12)}"
        for key, part in fit.model._known.items()
        if fit.model.known[key].domain is not BINARY  # an option, not a value
    ]
    if not fit.aligned.shape and (remark := fit.aligned.model.remark(fit.aligned.statistics)):
        lines.append(remark)
    try:
        lines.append(f"posterior: {fit.posterior}")
    except ImproperError:
        return [*lines, "posterior: improper so far"]
    if not fit.model.improper and not fit.aligned.shape:
        lines.append(f"log evidence: {display.number(fit.log_evidence, digits=6)}")
    return lines


def html(fit: Fit) -> str:
    """The headlines, with the summary if it is short."""
    title, *lines = headlines(fit)
    if "improper so far" in lines[-1] or np.prod(fit.aligned.shape) * fit.size > 1000:
        return display.html_card(title, lines)
    summary = fit.summary()
    rows = (
        [name, *(display.number(value, row["sd"]) for value in row)]
        for name, row in summary.iterrows()
    )
    return display.html_card(title, lines, display.html_table(["", *summary.columns], rows))


def improper(fit: Fit, proper: np.ndarray) -> str:
    """Why there is no posterior, given the cells of the batch in which there is one."""
    _, statistics, shape, labels, _ = fit.aligned
    place = tuple(np.argwhere(~proper)[0]) if shape else ()
    names = [index[i] for index, i in zip(labels.indexes, place, strict=True)] if labels else place
    where = f" in group {display.listing(names)}" if shape else ""
    n = int(np.broadcast_to(statistics.n, shape)[place])
    if fit.model.prior is None:
        return "The data has fewer than two categories. Name them all in a Dirichlet prior."
    if not fit.model.improper:
        return f"The posterior{where} overflows or is singular. Rescale the data and the prior."
    model, _, _, _, source = fit.aligned
    own = statistics.map(lambda v: np.broadcast_to(v, shape + v.shape[source.ndim :])[place])
    why = (model.at_cells(shape, np.argmin(proper)) if shape else model).remark(own)
    return (
        f"With the reference prior, the posterior{where} is still improper after {n:,} "
        f"observation{'s' * (n != 1)}. {why or 'They are too few, or constant or collinear.'} "
        "Add data, or use a proper prior."
    )
