"""A fitted linear regression, and the posterior of weighted sums of its coefficients."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from .._data.arguments import CI_PROB
from .._data.arrays import MEASUREMENT
from .._data.axes import Axis, put_in_order
from .._data.containers import Container, is_run
from .._data.labels import Labelled, align, as_labelled
from .._numerics.special import quiet
from .._numerics.triangular import beside, squares, times
from .._types import Array, Data, Names
from ..conjugate.binding import Aligned
from ..conjugate.estimates import read_future, row_labels
from ..conjugate.fit import Fit
from ..display import listing
from ..distributions.multivariate.mvjoint import MvNormalInverseGamma
from ..distributions.scalar.continuous import StudentT
from ..errors import ImproperError
from .aliasing import Aliasing, find_aliasing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from ..distributions.base import Distribution
    from ..results.base import Contents
    from .formula import Formula


@dataclass(frozen=True, eq=False, repr=False)
class RegressionFit(Fit[MvNormalInverseGamma]):
    """A `Fit` of `LinearRegression`. After ``fit_formula``, it takes tables in place of ``X``.

    >>> import bayes_dens as bd
    >>> table = {"y": [1, 3, 4, 8, 5], "g": ["a", "a", "b", "b", "b"]}
    >>> fit = bd.LinearRegression("reference").fit_formula("y ~ g", table)
    >>> fit.mean_response({"g": "a"})
    StudentT(nu=3, mu=2, sigma=1.33333)
    """

    formula: Formula | None = None

    _table_in_text: ClassVar[bool] = True

    @functools.cached_property
    def _aliasing(self) -> Aliasing | None:
        is_dropping = self.formula is not None and self.model.improper
        return find_aliasing(self.digest.statistics) if is_dropping else None

    @functools.cached_property
    def aligned(self) -> Aligned:
        """The model and the statistics as the formulas take them, without `aliased` columns.

        The digest keeps those, because later rows may tell them apart.
        """
        aliasing = self._aliasing
        return Aligned.of(self.model, aliasing.reduced(self.digest) if aliasing else self.digest)

    @property
    def aliased(self) -> Names:
        """The columns of a formula that have no coefficient, because earlier ones explain them."""
        kept = set(self.names or ())
        return tuple(name for name in self.digest.names or () if name not in kept)

    def predictive(self, X: Data = None, **future: Data) -> Distribution:
        """The distribution of a new observation at each point.

        Parameters
        ----------
        X
            Rows like those of ``fit``. After ``fit_formula``, a table with the formula's columns,
            or a dict of one point.

        Returns
        -------
        StudentT
        """
        X = self._matrix(X)
        if self._aliasing and X is not None:
            self._estimable(self._points(X))
            columns = Axis.of_names(self.names, self.size)
            X = Container(X.content[..., self._aliasing.kept], (*X.axes[:-1], columns))
        return super().predictive(X=X, **future)

    def mean_response(self, X: Data) -> StudentT:
        """The posterior of the regression line at each point: `predictive` without the noise.

        Parameters
        ----------
        X
            As in `predictive`.

        Returns
        -------
        StudentT
        """
        return _combination(self.posterior, self._estimable(self._points(self._matrix(X))))

    def contrast(self, weights: Data, baseline: Data = None) -> StudentT:
        """The posterior of a weighted sum of coefficients, or of a difference of two means.

        Parameters
        ----------
        weights
            A dict of weights by coefficient, such as ``{"x": 1, "x:g[T.b]": 1}``; one weight for
            each coefficient; or a table with a contrast in each row. With ``baseline``, points as
            in `predictive`.
        baseline : optional
            Points whose mean response is subtracted.

        Returns
        -------
        StudentT
        """
        if baseline is None:
            return _combination(self.posterior, self._estimable(self._weights(weights)))
        points = {"the points": weights, "baseline": baseline}
        arrays, labels, _ = align({k: self._points(self._matrix(X)) for k, X in points.items()})
        first = Labelled(arrays["the points"], labels, None, 1)
        return _combination(self.posterior, self._estimable(first, arrays["baseline"]))

    def design(self, data: Data) -> tuple[pd.Series, pd.DataFrame]:
        """A table as the formula reads it, for ``check``, ``loo`` and the like of `model`.

        Parameters
        ----------
        data : table

        Returns
        -------
        y : Series
            Missing wherever one of the formula's columns is.
        X : DataFrame
            Without the `aliased` columns, unless this table tells them apart.
        """
        if self.formula is None:
            raise TypeError("Only a fit that fit_formula made has a formula to read tables with.")
        design = self.formula.design(data)
        if not self._aliasing:
            return design
        holds = self._aliasing.holds(design.X.to_numpy(float)).all(axis=0)
        return design._replace(X=design.X.drop(columns=list(compress(self.aliased, holds))))

    def update(self, data: Data, **options: Data) -> Self:
        """A new fit that also has ``data``.

        Parameters
        ----------
        data, **options
            As in `Fit.update`. After ``fit_formula``, ``data`` is a table, whose columns ``by``
            and ``weights`` may name.

        Returns
        -------
        RegressionFit
        """
        if self.formula is None:
            return super().update(data, **options)
        from .formula import digest_table
        from .tables import row_arguments

        if "X" in options:
            raise TypeError("This fit has a formula, so give update one table, without X=.")
        earlier = self.digest.discounted(options.pop("discount", 1.0))
        table = self.formula.lazy(data)
        options |= row_arguments(data, options.get("by"), options.get("weights"))
        return self._joined(earlier, digest_table(self.model, table, options))

    def merge(self, other: Fit[MvNormalInverseGamma]) -> Self:
        """The fit to this fit's data and another's.

        Parameters
        ----------
        other : RegressionFit
            A fit of the same model, prior and formula.

        Returns
        -------
        RegressionFit
        """
        if isinstance(other, RegressionFit) and self.formula != other.formula:
            raise ValueError(
                "The fits differ in their formulas, or in the levels, centres or knots that those "
                "took from the rows. Add the second table with update."
            )
        return super().merge(other)

    def sel(self, indexers: Mapping[Hashable, Data] | None = None, **more: Data) -> Self:
        """The fit of some groups, without the columns that are aliased in those.

        Parameters
        ----------
        indexers, **more
            As in `Fit.sel`.

        Returns
        -------
        RegressionFit
        """
        if not self._aliasing:
            return super().sel(indexers, **more)
        whole = Fit(self.model, self.digest).sel(indexers, **more)
        return dataclasses.replace(self, digest=whole.digest)

    def plot_regression(
        self,
        data: Data,
        x: Hashable = None,
        *,
        X: Data = None,
        ci_prob: float = CI_PROB,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the line over the data, with bands for the mean and for a new observation.

        There is a line for each level of a formula's first categorical column. Other columns are
        held at their median or commonest level, and the points are adjusted to those values.

        Parameters
        ----------
        data, X
            As in `update`, for one group.
        x : optional
            The column along the horizontal axis; by default the first that holds numbers.
        ci_prob : float
            The mass within each band.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        from .plots import plot_regression

        return plot_regression(self, data, x, X, ci_prob, ax)

    def _contents(self) -> Contents:
        contents = super()._contents()
        if self.formula:
            contents.header["formula"] = dataclasses.asdict(self.formula)
        return contents

    @classmethod
    def _restored(cls, contents: Contents, model: type | None) -> Self:
        fit = super()._restored(contents, model)
        if "formula" not in contents.header:
            return fit
        from .formula import Formula

        return dataclasses.replace(fit, formula=Formula.restored(contents.header["formula"]))

    def _headlines(self) -> list[str]:
        title, *lines = super()._headlines()
        if self._proper.all():  # the table shows it, without the covariance matrix
            name = f"posterior: {type(self.posterior).__name__}"
            lines = [name if line.startswith("posterior: ") else line for line in lines]
        elif self.formula and self.model.improper and self.aligned.shape:
            lines.append("sel() of one group drops the columns that are aliased in it.")
        if self.aliased:
            lines.insert(0, f"aliased, so dropped: {listing(self.aliased, 30)}")
        return [title, *([f"formula: {self.formula.text}"] if self.formula else []), *lines]

    def _matrix(self, X: Data) -> Data:
        """New points as the rows of a design. A dict of scalars is one point, not a batch."""
        if self.formula is None or X is None:
            return X
        matrix = self.formula.matrix(X)
        is_point = isinstance(X, Mapping) and not any(map(is_run, X.values()))
        return Container(matrix.content[0], matrix.axes[1:]) if is_point else matrix

    def _points(self, X: Data) -> Labelled:
        """The rows of a design as weights on all columns."""
        whole = Aligned.of(self.model, self.digest) if self._aliasing else self.aligned
        points = read_future(X, "X", self.model.future["X"], whole)
        if not self.digest.added:
            return points
        return points._replace(values=beside(np.ones(1), points.values))

    def _weights(self, weights: Data) -> Labelled:
        """Weights on all columns, in their order. Named weights may leave some out."""
        if isinstance(weights, str):
            raise TypeError(f"weights must be numbers, as in {{{weights!r}: 1}}, not text.")
        part = as_labelled(weights, "weights", 1)
        MEASUREMENT.require(part.values, "weights")
        known = self.posterior.variables_axis
        columns = Axis.of_names(self.digest.names, self.digest.size) if self._aliasing else known
        own, values = part.variables, np.zeros((*part.batch_shape, len(columns)))
        if own is not None and own.is_labelled:
            places = columns.find(own)
            if (places < 0).any():
                raise ValueError(
                    f"There is no coefficient {listing(own.index[places < 0])}; they are "
                    f"{listing(known.labels, 30)}. To compare two points, pass baseline= too."
                )
            values[..., places] = part.values
        elif part.event_shape == (len(known),):
            ordered = put_in_order(part.values, -1, known.plain(len(known)), known, "weights")
            values[..., self._aliasing.kept if self._aliasing else slice(None)] = ordered
        else:
            raise ValueError(
                f"weights needs one number for each of the {len(known)} coefficients, but has "
                f"shape {part.values.shape}."
            )
        return Labelled(values, row_labels(part.labels), None, 1)

    def _estimable(self, weights: Labelled, baseline: Array | None = None) -> Labelled:
        """Weights on all columns, less a baseline, as weights on the coefficients."""
        values = weights.values if baseline is None else weights.values - baseline
        if not self._aliasing:
            return weights._replace(values=values)
        if not (holds := self._aliasing.holds(weights.values, baseline)).all():
            *row, _ = np.argwhere(~holds)[0]
            raise ImproperError(
                f"The data does not determine {f'row {row[0]}' if row else 'this'}: it depends on "
                f"the aliased {listing(compress(self.aliased, ~holds[*row]))}, as the mean of a "
                "cell without rows does. Add such rows with update, or use a proper prior."
            )
        return Labelled(values[..., self._aliasing.kept], weights.labels, None, 1)

    def _determines(self, table: pd.DataFrame) -> Array:
        """For each row, whether the data determines its mean response."""
        if not self._aliasing:
            return np.ones(len(table), dtype=bool)
        return self._aliasing.holds(self._matrix(table).content).all(axis=-1)


@quiet
def _combination(posterior: MvNormalInverseGamma, weights: Labelled) -> StudentT:
    """The posterior of ``weights @ coef``."""
    owner = "the posterior"
    arrays, labels, names = align(posterior.parts(owner) | {"the points": weights})
    plain = posterior.from_parts(arrays, names, owner)
    labels = labels if labels is not None and labels.dims else None
    return student(plain, arrays["the points"], noise=0).relabel(labels)


def student(posterior: MvNormalInverseGamma, X: Array, noise: int) -> StudentT:
    """The plain distribution of ``X @ coef``; if ``noise`` is 1, of a new observation there."""
    leverage = squares(times(posterior.chol.mT, X))
    scale = np.sqrt(posterior.beta / posterior.alpha * (noise + leverage))
    return StudentT.from_arrays(nu=2 * posterior.alpha, mu=np.vecdot(X, posterior.mu), sigma=scale)
