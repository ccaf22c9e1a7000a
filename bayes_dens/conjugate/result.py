"""What results share: a display and a file and, for fits by group, summaries and comparisons."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import display
from .._data.arguments import CI_PROB
from .._data.labels import Labels, as_output
from .._types import Array, Values
from ..display import Cells
from ..distributions.base import Distribution
from ..results.base import Result
from .digest import Digest
from .estimates import marginal

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..decisions.tables import Comparison

#: The most scalars that get a table in a notebook; more would make the display wait for quantiles.
_SCALARS = 1000


class Fitted(Result):
    """A result with a posterior of the same unknowns in each group."""

    if TYPE_CHECKING:  # a field of some subclasses, and a property of others

        @property
        def digest(self) -> Digest: ...

    @property
    def groups(self) -> Labels | None:
        """The labels of the data's groups."""
        return self.digest.groups

    @property
    def n(self) -> Values:
        """The number of observations used; a fraction once they have been discounted."""
        n = np.asarray(self.digest.statistics.n)
        return as_output(n if (n % 1).any() else n.astype(int), self.digest.groups)

    @property
    def n_missing(self) -> Values:
        """The number of wholly missing observations, which were skipped."""
        return as_output(
            np.asarray(self.digest.statistics.n_missing).astype(int), self.digest.groups
        )

    def marginal(self, var_name: str | None = None) -> Distribution:
        """The posterior of one unknown, or of one of its entries.

        Parameters
        ----------
        var_name : str, optional
            An unknown, by default the first, or an entry such as ``"p[red]"``. Also a normal's
            ``"sigma"`` or, in a `Fit`, what `compare` compares, such as a log-normal's ``"mean"``.

        Returns
        -------
        Distribution
        """
        return self._variable(var_name, stand_ins=False)

    def summary(
        self,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        *,
        var_names: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """The mean, sd and interval of each scalar, in the layout of ``az.summary``.

        Parameters
        ----------
        ci_prob : float
            The interval's mass.
        ci_kind : {"eti", "hdi"}
        var_names : str or list of str, optional
            What to summarise, named as in `marginal`; by default, the unknowns.

        Returns
        -------
        DataFrame
            With a column for each key, and NaN for a group whose posterior is still improper.
        """
        if var_names is None:
            shown = self._unknowns()
        else:
            shown = {name: self._variable(name, stand_ins=True) for name in _listed(var_names)}
        return self._summary(shown, ci_prob, ci_kind)

    def compare(
        self,
        over: Hashable,
        *,
        var_name: str | None = None,
        baseline: Hashable | None = None,
        ci_prob: float = CI_PROB,
        best: str = "max",
        relative: bool = False,
        rope: float | tuple[float, float] | None = None,
    ) -> Comparison:
        """A/B/n: which arm is the best, what each choice loses, and each arm's lift.

        Parameters
        ----------
        over
            The dimension of the arms. Other dimensions are segments.
        var_name : str, optional
            An unknown or an entry, as in `marginal`. By default, the mean of an observation.
        baseline : optional
            The arm that lifts are measured against; by default the first that takes part.
        ci_prob : float
            The mass of the lift's equal-tailed interval.
        best : {"max", "min"}
            Whether more or less is better.
        relative : bool
            Give the lift as ``arm / baseline - 1``, not as ``arm - baseline``.
        rope : float or (float, float), optional
            The lifts too small to matter: ``±rope``, or ``(low, high)``. It adds ``p_equivalent``.

        Returns
        -------
        Comparison
            A Dataset of ``p_best``, ``expected_loss``, ``p_beats_baseline``, ``lift`` and
            ``estimate`` (each also ``_lower`` and ``_upper``) and ``n``, with ``table()`` and
            ``plot()``. An arm without rows in a segment, or without a proper posterior, is left
            out there. An arm that is left alone is no winner: its ``p_best`` is NaN.
        """
        options = {"baseline": baseline, "ci_prob": ci_prob, "best": best, "relative": relative}
        return self._compare(over, var_name, rope=rope, **options)

    def plot_forest(
        self,
        var_name: str | None = None,
        ci_prob: float = CI_PROB,
        ci_kind: str = "eti",
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the median and intervals of each group or entry, one a line.

        Parameters
        ----------
        var_name : str, optional
            As in `marginal`.
        ci_prob, ci_kind
            As in `summary`.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from .posterior_plots import draw_forest

        drawn = self._variable(var_name, stand_ins=True)
        return draw_forest(var_name or self._names[0], drawn, ci_prob, ci_kind, ax, self._proper)

    # What each kind of fit states

    @property
    def _names(self) -> Sequence[str]:
        """The names of the unknowns."""
        raise NotImplementedError

    @property
    def _proper(self) -> Array:
        """For each cell of the batch, whether its posterior is proper."""
        raise NotImplementedError

    def _unknowns(self) -> dict[str, Distribution]:
        """The posterior of each unknown. Where a group's is improper, another stands in."""
        raise NotImplementedError

    def _compare(self, over: Hashable, var_name: str | None, **options: Any) -> Comparison:
        raise NotImplementedError

    # What follows, unless it states that too

    def _variable(self, var_name: str | None, stand_ins: bool) -> Distribution:
        """`marginal`. Without ``stand_ins``, an improper posterior is an error."""
        return marginal(self._unknowns(), var_name)

    def _summary(
        self, shown: dict[str, Distribution], ci_prob: float, ci_kind: str
    ) -> pd.DataFrame:
        from ..results.summary import summarize

        return summarize(shown, ci_prob, ci_kind, self._proper, keys=True)

    def _title(self, model: str, *remarks: str) -> str:
        n = round(float(np.sum(self.digest.statistics.n)), 1)
        if missing := int(np.sum(self.digest.statistics.n_missing)):
            remarks = (*remarks, f"{missing:,} missing, skipped")
        title = f"{model} fit to {n:,.16g} {'observation' if n == 1 else 'observations'}"
        title += f" ({'; '.join(remarks)})" if remarks else ""
        return f"{title}, by {self.groups}" if self.groups else title

    def _table(self) -> Cells | None:
        """The start of the summary, if there are few enough scalars to work it out at once."""
        if self._proper.size * self.digest.size > _SCALARS or not self._proper.any():
            return None
        from ..results.summary import summarize

        most = display.MAX_ROWS + 1
        return cells_of(summarize(self._unknowns(), CI_PROB, "eti", self._proper, most=most))


def cells_of(summary: pd.DataFrame) -> Cells:
    """A summary's numbers, each with the digits that its row's sd calls for."""
    rows = (
        [name, *(display.number(value, row["sd"]) for value in row)]
        for name, row in summary.iterrows()
    )
    return ["", *summary.columns], rows


def _listed(var_names: str | Sequence[str]) -> Sequence[str]:
    """A ``var_names=`` argument: one name, or several."""
    if isinstance(var_names, str) or not isinstance(var_names, Sequence):
        return [var_names]
    if not var_names:
        raise ValueError("var_names is empty; leave it out to get all unknowns.")
    return var_names
