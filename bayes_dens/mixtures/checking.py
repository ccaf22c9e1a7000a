"""The mixture sampler against closed forms."""

from typing import Any

import numpy as np
import pandas as pd

from .. import display
from .._data.labels import Labels, index_of
from .._numerics.mixture import log_densities
from ..checking.comparison import (
    McmcResult,
    arviz_columns,
    blocks,
    detectable_shift,
    judge,
    summary_table,
    threshold,
    trouble,
)
from ..checking.report import CheckReport
from ..conjugate.families.mvnormal import MvNormalMeanCovariance
from ..distributions.layouts import Layout, frame_layouts
from ..ppl.draws import Draws
from . import exact
from .fit import MixtureFit


class PredictiveReport(CheckReport):
    """A check of the mixture's density at a few places, relative to the exact one."""

    def _table(self) -> tuple[list[str], list[list[str]]]:
        keys = ["mean", "mcse_mean", "z_mean", "ess_bulk", "r_hat"]
        rows = [[name, *map(display.number, row)] for name, row in self.summary[keys].iterrows()]
        return ["", *keys], rows

    def _omitted(self) -> list[str]:
        return []

    def plot(self, ax: Any = None) -> Any:
        """Draw each sampled density over the exact one, with the error that chance allows."""
        from .plots import plot_predictive_check

        assert self.mcmc is not None
        return plot_predictive_check(self.summary, self.mcmc.threshold, ax)


def against_conjugate(fit: MixtureFit, title: str, rng: np.random.Generator) -> CheckReport:
    """Compare a fit of one component with the normal-inverse-Wishart posterior."""
    posterior = MvNormalMeanCovariance(fit.prior).fit(fit.setup.points).posterior
    marginals = {name: posterior[name].plain for name in ("mu", "cov")}
    layouts, values = (
        frame_layouts(posterior, ("mu", "cov")),
        fit.setup.units.parameters(fit.packed),
    )
    draws = Draws({name: values[name][:, :, 0] for name in marginals}, {})
    # A diagonal covariance has the same marginals, and zeros beside them.
    found = (block for block in blocks(layouts, marginals, draws) if block.draws.any())
    table = summary_table(found, rng)
    result, table = judge(table, draws), table.drop(columns=["stuck", "coarse"])
    return CheckReport(
        title,
        repr(posterior),
        table,
        mcmc=result,
        draws=draws,
        layouts=layouts,
        marginals=marginals,
    )


def against_enumeration(fit: MixtureFit, title: str) -> CheckReport:
    """Compare the predictive density at each row, and half way from it to the mean."""
    problem, units = fit.setup.problem, fit.setup.units
    rows = problem.columns.T
    places = np.unique(np.vstack([rows, (rows[::2] + rows.mean(axis=0)) / 2]), axis=0)
    logs = log_densities(places.T.copy(), fit.thetas, problem.prior.diagonal)
    ratios = np.exp(logs - exact.log_predictive(problem, places)).reshape(*fit.packed.shape[:2], -1)
    axes = Labels(("place",), (index_of(range(len(places))),))
    names = [f"density{display.array(units.centre + units.scale * place)}" for place in places]
    table = pd.DataFrame(arviz_columns(ratios), index=names).assign(exact_mean=1.0)
    table["z_mean"] = (table["mean"] - 1) / table["mcse_mean"]
    draws, z, limit = Draws({"density": ratios}, {}), table["z_mean"].abs(), threshold(len(table))
    detectable = detectable_shift(limit, table["ess_bulk"].min())
    if reason := trouble(table.astype(float), draws):
        verdict = "inconclusive"
    else:
        verdict = "agree" if z.max() <= limit else "disagree"
        reason = (
            f"the largest of {len(z)} differences, in {z.idxmax()}, is {z.max():.1f} Monte Carlo "
            f"errors; chance explains {limit:.1f}"
        )
    return PredictiveReport(
        title,
        f"the predictive density over all {problem.k**problem.n:,} assignments, scaled to 1",
        table.drop(columns="stuck"),
        mcmc=McmcResult(verdict, reason, float(z.max()), limit, detectable),
        draws=draws,
        layouts={"density": Layout(axes.shape, axes)},
    )
