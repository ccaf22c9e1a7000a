"""Weibull lifetimes with an unknown shape and scale."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from .._data.arguments import Seed
from .._data.arrays import POSITIVE, floats
from .._types import Data
from ..conjugate.fit import fit_with_rows
from ..conjugate.fitting import RowTable
from ..distributions.convert import as_distribution
from ..distributions.scalar.continuous import Gamma
from .fit import WeibullFit, fit_lifetimes
from .posterior import WeibullPrior

if TYPE_CHECKING:
    import pymc as pm

    from ..checking.report import CheckReport
    from ..results.loo import ExactElpd


@dataclass(frozen=True, init=False, repr=False)
class WeibullShapeScale:
    """``P(X > x) = exp(-(x / scale)^shape)``, with both unknown.

    Given the shape this is `WeibullScale`, so only the shape is integrated numerically.

    Parameters
    ----------
    shape : Gamma or "reference"
        The shape's prior. The reference density is ``1 / shape``.
    scale : float or "reference"
        A guess at the scale, with the prior ``(guess / scale)^shape ~ Gamma(worth, worth)``. The
        reference density is ``1 / scale``.
    worth : float
        How many events the guess is worth.

    Examples
    --------
    >>> model = WeibullShapeScale(Gamma(2, 1))
    >>> fit = model.fit([6, 7, 9, 10, 13, 16], censored=[0, 0, 1, 0, 0, 1])
    >>> fit.marginal("shape").median()
    1.9
    """

    prior: WeibullPrior

    def __init__(self, shape: Data, scale: Data = "reference", worth: float = 1.0) -> None:
        gamma = None
        if not _is_reference(shape):
            gamma = cast("Gamma", as_distribution(shape, "shape", Gamma))
            if gamma.batch_shape:
                raise ValueError("shape must be one prior, which all groups share.")
        guess = None if _is_reference(scale) else _positive(scale, "scale")
        object.__setattr__(self, "prior", WeibullPrior(gamma, guess, _positive(worth, "worth")))

    def fit(
        self,
        data: Data,
        *,
        censored: Data = None,
        by: Data = None,
        dim: Hashable = None,
        weights: Data = None,
    ) -> WeibullFit:
        """The posterior of each group's shape and scale.

        Parameters
        ----------
        data
            Times, all positive.
        censored : optional
            True where the event had not happened by that time.
        by, dim, weights
            As in `ConjugateModel.fit`.

        Returns
        -------
        WeibullFit
        """
        return fit_lifetimes(self.prior, data, by=by, dim=dim, censored=censored, weights=weights)

    def _with_rows(self, data: Data, options: dict[str, Data]) -> tuple[WeibullFit, RowTable]:
        """A fit, and its rows with one for each subject."""
        fit = self.fit(data, **options)
        by, dim = options.pop("by", None), options.pop("dim", None)
        return fit, fit_with_rows(fit.grouped.model, data, by, dim, options)[1]

    def loo(self, data: Data, **options: Data) -> ExactElpd:
        """Exact leave-one-out cross-validation of the rows, for ``az.compare``.

        Parameters
        ----------
        data, **options
            As in `fit`.

        Returns
        -------
        ELPDData
        """
        from ..results.loo import ExactElpd

        fit, (columns, cells, labels) = self._with_rows(data, options)
        if not len(cells):
            raise ValueError("Leave-one-out needs at least one observation, but data has none.")
        parts = fit.require_proper()
        scores = np.empty((2, len(cells)))
        for cell in np.unique(cells):
            own = cells == cell
            events = 1.0 - columns["censored"][own]
            scores[:, own] = parts[cell].leave_one_out(columns["x"][own], events, labels[own])
        return ExactElpd.of(scores[0], scores[1], labels, "observation")

    def to_pymc(self, data: Data, **options: Data) -> pm.Model:
        """The twin: the same model in PyMC, over the raw observations.

        Parameters
        ----------
        data, **options
            As in `fit`.

        Returns
        -------
        pm.Model
        """
        from .twin import twin_of

        return twin_of(*self._with_rows(data, options)).build()

    def check(
        self,
        data: Data,
        *,
        methods: Sequence[str] = ("density", "mcmc"),
        random_seed: Seed = None,
        **options: Data,
    ) -> CheckReport:
        """Check the posterior against the twin.

        Parameters
        ----------
        data, **options
            As in `fit`.
        methods, random_seed
            As in `bayes_dens.check`.

        Returns
        -------
        CheckReport
        """
        from ..checking.check import check_target
        from ..checking.claims import Claim
        from .twin import twin_of

        fit, table = self._with_rows(data, options)
        marginals = {name: each.plain for name, each in fit.marginals.items()}
        title = "the scale's conjugate posterior given the shape, which is integrated"
        return check_target(
            twin_of(fit, table).target,
            Claim(title, dict(marginals), fit._log_density, fit._draw),  # noqa: SLF001
            methods,
            log_evidence=float(np.sum(fit.log_evidence)) if self.prior.is_proper else None,
            title="WeibullShapeScale",
            random_seed=random_seed,
        )

    def __repr__(self) -> str:
        return f"WeibullShapeScale({self.prior})"


def _is_reference(value: Data) -> bool:
    return isinstance(value, str) and value == "reference"


def _positive(value: Data, name: str) -> float:
    number = floats(value, name)
    if number.ndim:
        raise ValueError(f"{name} must be one number, but has shape {number.shape}.")
    POSITIVE.require(number, name)
    return float(number)
