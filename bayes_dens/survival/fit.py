"""A fitted Weibull model."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaln

from .. import display
from .._data.arguments import CI_PROB, Seed, check_size_limit, choice, generator, whole_number
from .._data.labels import Labels, finish
from .._data.types import Data, Values
from .._numerics.special import quiet
from .._numerics.types import Array
from ..distributions.layouts import frame_layouts, to_tree
from ..distributions.mixture import mixture_of
from ..distributions.positive import BetaPrime
from ..distributions.quantile_table import QuantileTable
from ..distributions.summary import summarize
from ..distributions.transformed import InverseGammaRoot
from ..distributions.univariate import Univariate
from ..errors import ImproperError
from .lifetimes import Lifetimes
from .posterior import MAX_LOG, Nodes, Posterior, Prior

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

    from ..decisions.tables import Comparison

UNKNOWNS = ("shape", "scale")
MAX_GROUPS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class WeibullFit:
    """`WeibullShapeScale` updated with data. It keeps the times, as no statistic is sufficient."""

    prior: Prior
    lifetimes: Lifetimes

    def __post_init__(self) -> None:
        count = math.prod(self.lifetimes.tally.digest.shape)
        check_size_limit(count, "The grid of groups", "Fit fewer at a time.", MAX_GROUPS)

    def __reduce__(self) -> tuple[object, ...]:
        return WeibullFit, (self.prior, self.lifetimes)

    @property
    def groups(self) -> Labels | None:
        """The labels of the data's groups."""
        return self.lifetimes.tally.groups

    @property
    def n(self) -> Values:
        """The number of observations used."""
        return self.lifetimes.tally.n

    @property
    def n_missing(self) -> Values:
        """The number of missing observations, which were skipped."""
        return self.lifetimes.tally.n_missing

    @functools.cached_property
    def parts(self) -> list[Posterior]:
        """The posterior of each cell of the batch."""
        rows = self.lifetimes
        each = ((rows.times[at], rows.events[at], rows.counts[at]) for at in rows.by_group())
        return [Posterior.of(self.prior, *own) for own in each]

    @property
    def proper(self) -> Array:
        """Which groups have a proper posterior."""
        return self._stacked([part.is_proper for part in self.parts])

    @property
    def log_evidence(self) -> Values:
        """The log probability of the data under the prior, constants included."""
        if not self.prior.is_proper:
            raise ImproperError("A reference prior is improper, so there is no evidence.")
        return finish(self._stacked([p.cubature.log_normaliser for p in self.parts]), self.groups)

    def marginal(self, var_name: str = "shape") -> Univariate:
        """The posterior of one number.

        Parameters
        ----------
        var_name : {"shape", "scale", "median", "mean"}
            The last two are those of a lifetime.

        Returns
        -------
        Distribution
        """
        return self._marginal(var_name, self.require_proper())

    @quiet
    def predictive(self) -> Univariate:
        """The distribution of the next lifetime. Its ``sf`` is the survival curve.

        Returns
        -------
        Distribution
        """
        nodes = self._nodes(self.require_proper())
        scale = np.exp(nodes.log_roots.clip(-MAX_LOG, MAX_LOG))
        given = BetaPrime.from_arrays(alpha=1, beta=nodes.alpha, scale=scale, power=nodes.shapes)
        return mixture_of(nodes.weights, given).relabel(self.groups)

    @quiet
    def summary(self, ci_prob: float = CI_PROB, ci_kind: str = "eti") -> pd.DataFrame:
        """The shape and the scale, in the layout of `Fit.summary` with a ``median`` added.

        Parameters
        ----------
        ci_prob, ci_kind
            As in `Fit.summary`.

        Returns
        -------
        DataFrame
            With NaN for a group whose posterior is still improper.
        """
        parts = self.require_proper(stand_ins=True)
        unknowns = {name: self._marginal(name, parts) for name in UNKNOWNS}
        table = summarize(unknowns, ci_prob, ci_kind, self.proper, keys=True)
        medians = [np.where(self.proper, each.plain.median(), np.nan) for each in unknowns.values()]
        table.insert(4, "median", np.ravel(medians))
        return table

    @quiet
    def compare(self, over: Hashable, *, var_name: str = "median", **options: Any) -> Comparison:
        """Which arm is the best, what each choice loses, and each arm's lift.

        Parameters
        ----------
        over, **options
            As in `Fit.compare`.
        var_name : str
            As in `marginal`; by default the median lifetime.

        Returns
        -------
        Comparison
        """
        from ..decisions.arms import compare

        arms = self._marginal(var_name, self.require_proper(stand_ins=True))
        counts = self.lifetimes.tally.statistics
        facts: dict[str, Any] = {"n": counts.n.astype(int), "sizes": {"events": counts.events}}
        facts |= {"present": counts.n > 0, "proper": self.proper, "quantity": var_name}
        return compare(arms, over, **facts, **options)

    def update(
        self,
        data: Data,
        *,
        censored: Data = None,
        by: Data = None,
        dim: Hashable = None,
        weights: Data = None,
    ) -> WeibullFit:
        """A new fit that also has ``data``. Groups that are new are added.

        Parameters
        ----------
        data, censored, by, dim, weights
            As in `WeibullShapeScale.fit`.

        Returns
        -------
        WeibullFit
        """
        more = Lifetimes.read(data, by, dim, censored, weights)
        return WeibullFit(self.prior, self.lifetimes.merge(more))

    def plot(self, ci_prob: float = CI_PROB, ax: Axes | None = None) -> Axes:
        """Draw each group's survival curve over its Kaplan-Meier estimate.

        Parameters
        ----------
        ci_prob : float
            The mass of the band, which is estimated from 2,000 draws.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from .plots import plot_survival

        return plot_survival(self, ci_prob, ax)

    def to_arviz(self, draws: int = 1000, chains: int = 4, random_seed: Seed = None) -> xr.DataTree:
        """Independent draws of the shape and the scale.

        Parameters
        ----------
        draws, chains : int
        random_seed : int or Generator, optional

        Returns
        -------
        DataTree
        """
        size = (whole_number(chains, "chains", 1), whole_number(draws, "draws", 1))
        check_size_limit(4 * math.prod(size) * len(self.parts), "The draws", "Ask for fewer.")
        drawn = self.draw(generator(random_seed), math.prod(size))
        axes = frame_layouts(self.marginal(), ["shape"], ["scale"])["shape"].axes
        posterior = {name: values.reshape(size + axes.shape) for name, values in drawn.items()}
        return to_tree({"posterior": posterior}, dict.fromkeys(UNKNOWNS, axes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior and the rows as netCDF, for `bayes_dens.load`.

        Parameters
        ----------
        path : str or path
        """
        from .saving import save

        save(self.prior, self.lifetimes, path)

    def draw(self, rng: np.random.Generator, count: int) -> dict[str, Array]:
        """Plain draws of each unknown, with the groups' axes last."""
        drawn = self._stacked([part.draw(rng, count) for part in self.require_proper()])
        return dict(zip(UNKNOWNS, np.moveaxis(drawn, (-2, -1), (0, 1)), strict=True))

    def require_proper(self, stand_ins: bool = False) -> list[Posterior]:
        """`parts`. With ``stand_ins``, an improper one is replaced, and the caller must mask it."""
        proper = [part for part in self.parts if part.is_proper]
        if proper and (stand_ins or len(proper) == len(self.parts)):
            return [part if part.is_proper else proper[0] for part in self.parts]
        cells = zip(self.groups.cells() if self.groups else [()], self.parts, strict=False)
        cell = next((cell for cell, part in cells if not part.is_proper), ())
        raise ImproperError(
            f"The posterior{f' in group {display.listing(cell)}' * bool(cell)} is still improper: "
            "there are too few distinct events for a reference prior. Add data, or give shape a "
            "Gamma and scale a guess."
        )

    def _stacked(self, values: list[Any]) -> Array:
        """An array for each cell, as one with the batch's axes first."""
        array = np.array(values)
        return array.reshape(self.lifetimes.tally.digest.shape + array.shape[1:])

    def _nodes(self, parts: list[Posterior]) -> Nodes:
        return Nodes(*np.moveaxis(self._stacked([part.nodes for part in parts]), -2, 0))

    @quiet
    def _marginal(self, var_name: str, parts: list[Posterior]) -> Univariate:
        if choice(var_name, "var_name", (*UNKNOWNS, "median", "mean")) == "shape":
            table = self._stacked([part.shape_quantiles() for part in parts])
            return QuantileTable.from_arrays(self.groups, quantiles=table, lower=0, upper=np.inf)
        nodes = self._nodes(parts)
        log_factors = {
            "scale": 0.0,
            "median": np.log(np.log(2)) / nodes.shapes,
            "mean": gammaln(1 + 1 / nodes.shapes),
        }
        scale = np.exp((nodes.log_roots + log_factors[var_name]).clip(-MAX_LOG, MAX_LOG))
        given = InverseGammaRoot.from_arrays(alpha=nodes.alpha, scale=scale, power=nodes.shapes)
        return mixture_of(nodes.weights, given).relabel(self.groups)

    def _headlines(self) -> list[str]:
        counts = self.lifetimes.tally.statistics
        n = int(np.sum(counts.n))
        title = f"WeibullShapeScale fit to {n:,} observation{'s' * (n != 1)}"
        title += f" ({np.sum(counts.events):,.0f} uncensored"
        title += f"; {np.sum(counts.n_missing):,.0f} missing, skipped" * bool(
            np.any(counts.n_missing)
        )
        title += f"), by {self.groups}" if self.groups else ")"
        improper = ["posterior: improper so far"] * (not self.proper.any())
        return [title, f"prior: {self.prior}", *improper]

    def _shown(self) -> tuple[list[str], list[Any]] | None:
        """The header and the rows of the summary, if it is short."""
        if not self.proper.any() or 2 * len(self.parts) > display.MAX_ROWS:
            return None
        table = self.summary().iloc[:, :5]
        rows = [
            [name, *(display.number(value, row["sd"]) for value in row)]
            for name, row in table.iterrows()
        ]
        return ["", *table.columns], rows

    def __repr__(self) -> str:
        table = display.text_table(*shown).splitlines() if (shown := self._shown()) else []
        return "\n  ".join([*self._headlines(), *table])

    def _repr_html_(self) -> str:
        title, *lines = self._headlines()
        shown = self._shown()
        return display.html_card(title, lines, display.html_table(*shown) if shown else "")
