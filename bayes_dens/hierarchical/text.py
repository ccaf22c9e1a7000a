"""A hierarchical fit in words."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from .. import display
from .._data.arguments import CI_PROB
from ..conjugate.text import html_summary
from ..distributions.summary import row_names

if TYPE_CHECKING:
    from .fit import HierarchicalFit

#: The most lines about populations, and the most scalars that get a table in a notebook.
_LINES = 12
_SCALARS = 1000
#: With more distinct groups than this, the population's marginals take too long for a display.
_TERMS = 10_000


def headlines(fit: HierarchicalFit) -> list[str]:
    """A title, then the median and interval of the population's mean and sd."""
    s = fit.tally.statistics
    n = round(float(np.sum(s.n)))
    missing = round(float(np.sum(s.n_missing)))
    title = f"{fit.model!r} fit to {n:,} observation{'s' * (n != 1)}"
    title += f" ({missing:,} missing, skipped)" * bool(missing)
    title += f", by {fit.groups}" if fit.groups else ""
    title += f", within {display.listing(fit.within)}" if fit.within else ""
    names = [name for name in ("mean", "sd", "sigma") if name in fit.population]
    posteriors = fit.pools.posteriors
    is_slow = sum(each.population.terms for each in posteriors) > _TERMS
    if is_slow or len(posteriors) * fit.tally.size * len(names) > _LINES:
        return [title, "population: see .population.summary()"]
    lines = [title]
    for name in names:
        posterior = fit.population[name]
        rows = row_names(name if name == "sigma" else f"population {name}", posterior, [()])
        columns = map(np.ravel, (posterior.raw.ppf(0.5), *posterior.raw.eti(CI_PROB)))
        for row, *values in zip(rows, *columns, strict=True):
            median, lower, upper = (display.number(v, np.ptp(values), 3) for v in values)
            lines.append(f"{row}: {median} ({CI_PROB:.0%} interval {lower} to {upper})")
    return lines


def html(fit: HierarchicalFit) -> str:
    """The headlines, with the summary if it is short."""
    title, *lines = headlines(fit)
    if math.prod(fit.pools.layout.shape) * fit.tally.size > _SCALARS:
        return display.html_card(title, lines)
    return display.html_card(title, lines, html_summary(fit.marginals))
