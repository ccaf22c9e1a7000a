"""A fit in words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import display
from .._data.arguments import CI_PROB
from .._data.arrays import BINARY
from .._numerics.types import Array
from ..distributions.base import Distribution
from ..distributions.joint import marginals
from ..distributions.summary import summarize

if TYPE_CHECKING:
    from .fit import Fit


def headlines(fit: Fit[Any]) -> list[str]:
    """A title, then the prior, known values, posterior and evidence."""
    n = round(float(np.sum(fit.statistics.n)), 1)
    missing = int(np.sum(fit.statistics.n_missing))
    title = f"{type(fit.model).__name__} fit to {n:,.16g} observation{'s' * (n != 1)}"
    title += f" ({missing:,} missing, skipped)" * bool(missing)
    title += f", by {fit.groups}" if fit.groups else ""
    lines = [title, f"prior: {fit.prior}"]
    lines += [
        f"known {key}: {display.array(part.values, digits=12)}"
        for key, part in fit.model.setting.known.items()
        if fit.model.known[key].domain is not BINARY  # an option, not a value
    ]
    if not fit.aligned.shape and (remark := fit.aligned.family.remark(fit.aligned.statistics)):
        lines.append(remark)
    proper = fit.aligned.proper
    if not proper.all():
        where = f" in {np.sum(~proper):,} of {proper.size:,} groups" * bool(proper.any())
        return [*lines, f"posterior: improper so far{where}"]
    lines.append(f"posterior: {fit.posterior}")
    if fit.digest.has_evidence and not fit.model.improper and not fit.aligned.shape:
        lines.append(f"log evidence: {display.number(fit.log_evidence, digits=6)}")
    return lines


def html(fit: Fit[Any], headlines: list[str]) -> str:
    """The headlines, with the summary if it is short."""
    title, *lines = headlines
    if not fit.aligned.proper.any() or np.prod(fit.aligned.shape) * fit.size > 1000:
        return display.html_card(title, lines)
    unknowns = marginals(fit.aligned.posterior(stand_ins=True), fit.model.unknowns)
    return display.html_card(title, lines, html_summary(unknowns, fit.aligned.proper))


def html_summary(unknowns: dict[str, Distribution], shown: Array | bool = True) -> str:
    """The first rows of a summary, as a table for a notebook."""
    summary = summarize(unknowns, CI_PROB, "eti", shown, most=display.MAX_ROWS + 1)
    rows = (
        [name, *(display.number(value, row["sd"]) for value in row)]
        for name, row in summary.iterrows()
    )
    return display.html_table(["", *summary.columns], rows)
