"""What users do with any conjugate model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._data.arguments import Seed
from .._data.groups import Rows
from .._data.labels import Split, align
from .._data.observations import Observations, with_defaults
from .._data.reading import Expected, read_observations
from .._numerics.special import quiet
from .contract import Contract
from .fit import Fit
from .statistics import Statistic, Statistics

if TYPE_CHECKING:
    from ..checking.report import CheckReport


class ConjugateModel(Contract):
    """A model with a closed-form posterior and a PyMC twin.

    Every method here takes data as `fit` does. To define a model, subclass this and state what
    `Contract` lists.
    """

    def fit(self, data: Any, *, by: Any = None, dim: Any = None, **extras: Any) -> Fit:
        """Update the prior with data.

        Parameters
        ----------
        data
            A list, array, pandas or Polars column or table, DataArray, or a Dask collection. Wholly
            missing observations are skipped and counted.
        by : optional
            Group keys, one a row: a column, a table or dict of columns, or the name of a
            DataArray's coordinate. Each key becomes a dimension of the results.
        dim : optional
            The dimension (or axis number) that holds the observations. The others are groups.
        **extras
            What the model takes for each row, such as ``trials=`` or ``exposure=``; or
            ``success=``, the label of a success.
        """
        return self._fit(data, by, dim, extras, self._expected())

    def to_pymc(self, data: Any, *, by: Any = None, dim: Any = None, **extras: Any) -> Any:
        """The twin: an ordinary ``pm.Model`` over the raw observations."""
        from .twin import Twin

        return Twin.of(*self._fit_and_rows(data, by, dim, extras)).build()

    def check(
        self,
        data: Any,
        *,
        by: Any = None,
        dim: Any = None,
        claim: Any = None,
        methods: Any = ("density", "mcmc"),
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_seed: Seed = None,
        **extras: Any,
    ) -> CheckReport:
        """Check the closed-form posterior, or your own ``claim``, against the twin.

        The options are those of `bayes_dens.check`. The twin is compiled once a process.
        """
        from .twin import check_twin

        options: Any = {"draws": draws, "tune": tune, "chains": chains, "random_seed": random_seed}
        return check_twin(*self._fit_and_rows(data, by, dim, extras), claim, methods, **options)

    def to_arviz(
        self,
        data: Any,
        *,
        by: Any = None,
        dim: Any = None,
        draws: int = 1000,
        chains: int = 4,
        pointwise: bool = True,
        random_seed: Seed = None,
        **extras: Any,
    ) -> Any:
        """Exact, independent draws as a DataTree for ArviZ, with the prior and the observed data.

        ``pointwise=False`` leaves out the posterior predictive and the log likelihood, which hold
        a value for each draw and observation.
        """
        from .export import to_arviz

        fit, rows = self._fit_and_rows(data, by, dim, extras)
        return to_arviz(fit, rows, chains, draws, pointwise, random_seed)

    def loo(self, data: Any, *, by: Any = None, dim: Any = None, **extras: Any) -> Any:
        """Exact leave-one-out cross-validation, as the result type of ``az.loo``."""
        from .loo import leave_one_out

        return leave_one_out(*self._fit_and_rows(data, by, dim, extras))

    def fit_prior(self, data: Any, *, by: Any = None, dim: Any = None, **extras: Any) -> Self:
        """This model with the prior that maximises the evidence of all groups (empirical Bayes)."""
        from .empirical import fit_prior

        prior = fit_prior(self, self.fit(data, by=by, dim=dim, **extras))
        return self.with_prior(prior)

    def with_prior(self, prior: Any) -> Self:
        """The same model and known values with another prior."""
        return type(self)(prior, **{key: getattr(self, key) for key in self.known})

    def plot_learning(self, data: Any, sizes: Any = None, ax: Any = None, **extras: Any) -> Any:
        """Draw the posterior after the first 0, 1, 2, 10, ... observations, or after ``sizes``."""
        from .plots.learning import plot_learning

        return plot_learning(self, data, sizes, ax, **extras)

    def _expected(self) -> Expected:
        return Expected(self.labels, self.names, self.size, open=self.prior is None)

    def _read(self, data: Any, by: Any, dim: Any, extras: Any, expected: Expected) -> Observations:
        extras = {key: value for key, value in extras.items() if value is not None}
        if self.data.kind == "outcome" and "success" in extras:
            success = extras.pop("success")
            if not np.isscalar(success):
                raise TypeError(f"success must be one label, not {success!r}.")
            if success != expected.outcomes[0]:
                expected = expected._replace(outcomes=(success, None))
        extras = with_defaults(f"{type(self).__name__}.fit", self.extras, extras)
        return read_observations(data, {"x": self.data, **self.extras}, extras, by, dim, expected)

    def _fit(self, data: Any, by: Any, dim: Any, extras: Any, expected: Expected) -> Fit:
        if any(map(_is_lazy, (data, by, *extras.values()))):
            from .partitions import fit_partitions

            return fit_partitions(self, data, by, dim, extras, expected)
        return self._reduce(self._read(data, by, dim, extras, expected))

    def _fit_and_rows(self, data: Any, by: Any, dim: Any, extras: Any) -> tuple[Fit, Observations]:
        if any(map(_is_lazy, (data, by, *extras.values()))):
            raise TypeError("This needs every row in memory. Call .compute() on Dask data first.")
        observations = self._read(data, by, dim, extras, self._expected())
        return self._reduce(observations), observations

    @quiet
    def _reduce(self, observations: Observations) -> Fit:
        shape, labels = observations.rows.shape, observations.labels
        names, size = observations.names, observations.size
        known = self._known
        if any(part.values.ndim for part in known.values()):
            _refuse_per_row(known, observations)
            arrays = align({"data": Split(np.empty(shape), labels, names)} | known)[0]
        else:
            arrays = {key: part.values for key, part in known.items()}
        model = self.bound(arrays, names, size)
        statistics = observations.reduce(lambda c: model.reduce_rows(*c[:3]), Statistics.merge)
        return Fit(
            self, statistics, labels, names, size, observations.outcomes, observations.declared
        )

    def reduce_rows(self, rows: Rows, columns: dict[str, Any], n_missing: Any = 0.0) -> Statistics:
        """The statistics of one chunk, for a bound model."""
        parts = self.statistics(rows, **columns)
        for key, part in parts.items():
            if not isinstance(part, Statistic) and np.shape(part)[: len(rows.shape)] != rows.shape:
                raise ValueError(f"The statistic {key!r} must have a value a group; use rows.sum.")
        return Statistics(n=rows.count, n_missing=0 * rows.count + n_missing, **parts)


def _refuse_per_row(known: dict[str, Split], observations: Observations) -> None:
    """A known value for each row would be read as a batch of models for all the rows."""
    rows, index = observations.rows, observations.index
    for key, part in known.items():
        if part.batch_shape != (rows.length,) or rows.length < 2:
            continue
        own = part.labels
        groups = observations.labels.dims if observations.labels else ()
        along_rows = own and index is not None and own.indexes[0].equals(index)
        if (along_rows and own and own.dims[0] not in groups) or (own is None and not rows.shape):
            raise ValueError(
                f"{key} has one value for each row, but a known value is shared by the rows of a "
                "group. Give one for each group of by=; or, to fit all the rows with each value "
                "in turn, pass a DataArray with a dimension of its own."
            )


def _is_lazy(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_is_lazy, value.values()))
    graph = getattr(type(value), "__dask_graph__", None)
    return graph is not None and value.__dask_graph__() is not None
