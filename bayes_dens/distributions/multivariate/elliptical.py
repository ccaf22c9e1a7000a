"""The geometry that the multivariate normal and Student distributions share."""

from __future__ import annotations

from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._data.arguments import CI_PROB, check_size_limit, probability, whole_number
from ..._data.axes import index_of
from ..._data.labels import Labels, as_output
from ..._numerics.special import quiet
from ..._numerics.triangular import squares
from ..._types import Array, Data, Names, Values
from ..scalar.univariate import Univariate
from .factored import Factored, as_vectors


class PrincipalAxes(NamedTuple):
    """Eigenvalues in falling order, and the unit eigenvectors as the columns of ``directions``."""

    variances: Values
    directions: Values


class Elliptical(Factored):
    """A density that depends on ``x`` only through its Mahalanobis distance from ``mu``."""

    event_ndim = 1
    #: The family of one entry.
    scalar_family: ClassVar[type[Univariate]]
    mu: Array

    def _against(self, **inputs: tuple[Data, int]) -> tuple[Self, list[Array], Labels | None]:
        vectors = {key: (as_vectors(x, key, self), ndim) for key, (x, ndim) in inputs.items()}
        return super()._against(**vectors)

    def _names_at(self, positions: list[int]) -> Names | None:
        return tuple(self.names[i] for i in positions) if self.names else None

    def marginal(self, keys: Data) -> Self:
        """The distribution of some of the variables.

        Parameters
        ----------
        keys
            Their names or positions, in the order wanted.

        Returns
        -------
        MvNormal or MvStudentT
        """
        at = self._positions(keys)
        part = {"mu": self.arrays["mu"][..., at], "chol": self.posdef.take(at).chol}
        return self.from_arrays(self.labels, self._names_at(at), **self.arrays | part)

    def __getitem__(self, key: Data) -> Any:
        """One variable as a scalar distribution; a list of them as their `marginal`."""
        if isinstance(key, list):
            return self.marginal(key)
        [place] = self._positions([key])
        return self._entry(place).as_entry(self, (place,))

    def mahalanobis(self, x: Data, y: Data = None) -> Values:
        """``√((x - y)ᵀ Σ⁻¹ (x - y))``, where ``y`` is the centre unless given.

        Parameters
        ----------
        x, y
            Points, with the variables along the last axis or as named columns.

        Returns
        -------
        float, ndarray or DataArray
        """
        points = {"x": (x, 1)} if y is None else {"x": (x, 1), "y": (y, 1)}
        plain, (x, *other), labels = self._against(**points)
        squared = plain.posdef.squared_distance(x, other[0] if other else plain.mu)
        shape = np.broadcast_shapes(squared.shape, plain.batch_shape)
        return as_output(np.sqrt(np.broadcast_to(squared, shape)), labels)

    def tail_probability(self, x: Data) -> Values:
        """The probability that a draw lies further out than ``x``, by Mahalanobis distance.

        Parameters
        ----------
        x
            Points, with the variables along the last axis or as named columns.

        Returns
        -------
        float, ndarray or DataArray
        """
        plain, [x], labels = self._against(x=(x, 1))
        return as_output(plain.mass_beyond(plain.posdef.squared_distance(x, plain.mu)), labels)

    def principal_axes(self) -> PrincipalAxes:
        """The eigenvalues (``variances``) and eigenvectors (``directions``) of Σ.

        Returns
        -------
        PrincipalAxes
        """
        values, vectors = (
            np.broadcast_to(part, self.batch_shape + (self.size,) * ndim).copy()
            for ndim, part in enumerate(self.posdef.eigen(), 1)
        )
        if self.labels is None:
            return PrincipalAxes(values, vectors)
        axis = Labels(("axis",), (index_of(range(self.size)),))
        both = self.event_labels(1) + axis
        return PrincipalAxes(self.labels.wrap(values, axis), self.labels.wrap(vectors, both))

    @quiet
    def ellipse(self, prob: float = CI_PROB, n_points: int = 200) -> Values:
        """Points, one a row, along the closed curve that holds ``prob`` of a 2-D distribution.

        Parameters
        ----------
        prob
            The mass within the curve.
        n_points
            The number of points; the last repeats the first.

        Returns
        -------
        ndarray or DataArray
        """
        if self.size != 2:
            raise ValueError(
                f"An ellipse needs two variables, not {self.size}; choose them with .marginal()."
            )
        count = whole_number(n_points, "n_points", 4)
        plain = self.plain
        check_size_limit(2 * count * prod(self.batch_shape), "The ellipses", "Use fewer points.")
        radius = np.asarray(self._radius(probability(prob, "prob")))[..., None]
        turn = np.linspace(0, 2 * np.pi, count).reshape(-1, *[1] * len(self.batch_shape))
        circle = np.stack([np.cos(turn), np.sin(turn)], axis=-1)
        return self._wrap(plain.mu + radius * plain.posdef.unwhiten(circle), 1, ("point",))

    def plot(
        self,
        ax: Data = None,
        *,
        prob: Data = None,
        data: Data = None,
        principal_axes: bool = False,
        **style: object,
    ) -> Values:
        """Draw probability ellipses, with a panel for each pair of variables; for one, its density.

        Parameters
        ----------
        ax : Axes or list of Axes, optional
            Where to draw; by default, a new figure.
        prob : float or sequence of float, optional
            The mass within each ellipse. By default 50%, 89% and 99%; for a batch, 89%.
        data : optional
            Points to draw underneath, one a row.
        principal_axes : bool
            Also draw the eigenvectors, one standard deviation long. They look perpendicular only
            if both axes have the same scale.
        **style
            Passed to Matplotlib's ``plot``, such as ``color`` and ``label``.

        Returns
        -------
        Axes or list of Axes
        """
        from ..plots.gaussian import plot_ellipses

        return plot_ellipses(self, ax, prob, data, principal_axes, style)

    def _mode(self) -> Array:
        return self.mu

    _anchor = _mode

    def _entry(self, *place: int) -> Univariate:
        [i] = place
        scale = np.sqrt(squares(self.posdef.chol[..., i, :]))
        own = {"mu": self.arrays["mu"][..., i], "sigma": scale}
        return self.scalar_family.from_arrays(**self.arrays | own)

    def mass_beyond(self, squared_distance: Array) -> Array:
        """`tail_probability` for a plain distribution, from the squared Mahalanobis distance."""
        raise NotImplementedError

    def _radius(self, prob: float) -> Array:
        """The Mahalanobis distance within which ``prob`` of a 2-D distribution lies."""
        raise NotImplementedError
