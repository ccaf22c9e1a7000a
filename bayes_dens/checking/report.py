"""The result of a check."""

import functools
import math
import textwrap
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from .. import display
from ..distributions.base import Distribution
from ..ppl.draws import Draws
from ..results.export import Layout, to_tree
from .methods.comparison import MEASURES, McmcResult, blocks
from .methods.density import DensityResult
from .methods.distance import confirmed
from .methods.exact import ExactResult
from .verdict import Discrepancy, Finding, Report, Verdict, combined

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport(Report):
    """Whether a claim about a model's posterior is right, and how that was found.

    Attributes
    ----------
    summary : DataFrame
        The columns of ``az.summary``, the claim's values (``exact_…``) and their differences in
        units of Monte Carlo error (``z_…``). Without draws, only the claim's values.
    density, exact, mcmc : DensityResult, ExactResult, McmcResult or None
        Each method's own verdict, reason and figures; None if it was not asked for or needed.
    parts : dict
        The verdict and reason for each conditional, ``Deterministic`` or predictive, by name.
    diagnosis : str
        After a disagreement: what the posterior is and which parameter is off, where it is known.
    """

    title: str
    claim: str
    summary: pd.DataFrame = field(default_factory=pd.DataFrame)
    density: DensityResult | None = None
    mcmc: McmcResult | None = None
    diagnosis: str = ""
    draws: Draws | None = None
    layouts: dict[str, Layout] = field(default_factory=dict)
    marginals: dict[str, Distribution] = field(default_factory=dict)
    #: What displays call the claimed values.
    source: str = "exact"
    exact: ExactResult | None = None
    parts: dict[str, Finding] = field(default_factory=dict)
    discrepancy: Discrepancy = field(default_factory=Discrepancy)

    @property
    def distance(self) -> float:
        """The total variation between the claim, or its worst part, and the truth; NaN if unknown.

        It is the most by which the claim misstates the probability of any event.
        """
        return self.discrepancy.distance

    @property
    def verdict(self) -> Verdict:
        """Disagree if any method does, agree if all that apply do, and otherwise inconclusive."""
        return combined(finding for _, finding in self._results())

    @property
    def monte_carlo_only(self) -> bool:
        """Whether the verdict is an "agree" that only the draws support."""
        agreeing = [name for name, result in self._results() if result.verdict == "agree"]
        sampled = any(part.sampled for part in self.parts.values())
        return self.verdict == "agree" and (agreeing == ["MCMC"] or sampled)

    @functools.cached_property
    def idata(self) -> xr.DataTree | None:
        """The sampler's draws as an ArviZ DataTree; None if there was no sampling."""
        if self.draws is None:
            return None
        groups = {"posterior": self.draws.points, "sample_stats": self.draws.statistics}
        return to_tree(groups, {name: layout.axes for name, layout in self.layouts.items()})

    def plot(self, ax: "Axes | list[Axes] | None" = None) -> "Axes | np.ndarray":
        """Draw the claim against the truth, for the scalars that differ most.

        The truth is a histogram of the sampler's draws. Without those it is a curve, and the log
        of the claim's density over it is shown on a second scale.

        Parameters
        ----------
        ax : Axes or list of Axes, optional
            One for each scalar to show. By default a new figure shows up to six.

        Returns
        -------
        Axes, or an array of them
        """
        from . import plots

        if self.draws is not None and "z_mean" in self.summary.columns and not self.parts:
            found = blocks(self.layouts, self.marginals, self.draws)
            return plots.plot_draws(ax, found, self._largest_z(), self.verdict)
        curves = self.discrepancy.curves
        if not curves and self.density and self.density.verdict == "agree":
            curves = confirmed(self.marginals, self.layouts).curves
        return plots.plot_curves(ax, curves)

    def _largest_z(self) -> pd.Series:
        """Of each scalar that is claimed and sampled."""
        return self.summary.dropna(subset="z_mean").filter(regex="^z_").abs().max(axis=1)

    def _results(self) -> list[tuple[str, Finding]]:
        named = (("density identity", self.density), ("exact", self.exact), ("MCMC", self.mcmc))
        return [(name, result) for name, result in (*named, *self.parts.items()) if result]

    def _headlines(self) -> list[str]:
        lines = [f"claim: {self.claim}"]
        lines += [f"{name}: {result.verdict}; {result.reason}" for name, result in self._results()]
        if self.monte_carlo_only and self.mcmc and not self.parts:
            shift = self.mcmc.detectable
            distance = math.erf(shift / math.sqrt(8))  # between two normals that far apart
            lines.append(
                f'"agree" rests on Monte Carlo alone: an error smaller than a shift of {shift:.2g} '
                f"posterior sd ({distance:.1g} in total variation) could have gone unseen"
            )
        stated = self.exact is not None and "total variation" in self.exact.reason
        if self.verdict == "disagree" and self.distance > 0 and not stated:
            lines.append(f"distance: {self.distance:.2g} in total variation")
        if self.diagnosis:
            lines.append(self.diagnosis)
        if (count := len(self.summary.get("z_mean", pd.Series()).dropna())) > 10:
            lines.append(f"shown: the 9 of {count:,} scalars that differ most; see .summary")
        wrap = textwrap.TextWrapper(98, "", "    ", break_long_words=False, break_on_hyphens=False)
        return [f"{self.title}: {self.verdict}", *map(wrap.fill, lines)]

    def _table(self) -> display.Cells | None:
        """MCMC and exact values a line each; of many scalars, those that differ most."""
        if "z_mean" not in self.summary.columns:
            return None
        table = self.summary.dropna(subset="z_mean")
        if len(table) > 10:
            worst = self._largest_z().to_numpy()
            table = table.iloc[np.sort(np.argsort(-worst)[:9])]
        rows = []
        for name, row in table.iterrows():
            third = (row[MEASURES[3]] - row[MEASURES[2]]) / 3
            spreads = dict.fromkeys(MEASURES, third) | {"sd": None}
            sampled = [display.number(row[key], spreads[key]) for key in MEASURES]
            exact = [display.number(row[f"exact_{key}"], spreads[key]) for key in MEASURES]
            rows.append([name, self.source, *exact, "", ""])
            rows.append(["", "MCMC", *sampled, f"{row['ess_bulk']:.0f}", f"{row['r_hat']:.3f}"])
            rows.append(["", "z", *(f"{row[f'z_{key}']:+.1f}" for key in MEASURES), "", ""])
        return ["", "", *MEASURES, "ess_bulk", "r_hat"], rows


def of_broken_function(report: CheckReport, name: str, error: Exception) -> CheckReport:
    """The report, if the function under test raised or returned nonsense."""
    return replace(report, parts={name: Finding("disagree", str(error))}, diagnosis=str(error))
