"""The geometry that the multivariate normal and Student distributions share."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._data.arguments import CI_PROB, check_size_limit, probability, whole_number
from .._data.labels import Labels, Names, finish, index_of
from .._numerics.special import quiet
from .factored import Factored
from .maps import as_vectors
from .univariate import Univariate


class PrincipalAxes(NamedTuple):
    """Eigenvalues in falling order, and the unit eigenvectors as the columns of ``directions``."""

    variances: Any
    directions: Any


class Elliptical(Factored):
    """A density that depends on ``x`` only through its Mahalanobis distance from ``mu``."""

    event_ndim = 1
    mu: Any

    def _against(self, **inputs: tuple[Any, int]) -> tuple[Self, list[Any], Labels | None]:
        vectors = {key: (as_vectors(x, key, self), ndim) for key, (x, ndim) in inputs.items()}
        return super()._against(**vectors)

    def _names_at(self, positions: list[int]) -> Names | None:
        return tuple(self.names[i] for i in positions) if self.names else None

    def marginal(self, keys: Any) -> Self:
        """The distribution of these variables (names or positions), in this order."""
        at = self._positions(keys)
        part = {"mu": self.arrays["mu"][..., at], "chol": self.posdef.take(at).chol}
        return self.from_arrays(self.labels, self._names_at(at), **self.arrays | part)

    def __getitem__(self, key: Any) -> Any:
        """One variable as a scalar distribution; a list of them as their `marginal`."""
        if isinstance(key, list):
            return self.marginal(key)
        return self.plain._entry(self._positions([key])[0]).relabel(self.labels)

    def entries(self) -> dict[tuple[int, ...], Univariate]:
        return {(i,): self.plain._entry(i) for i in range(self.size)}

    @quiet
    def mahalanobis(self, x: Any, y: Any = None) -> Any:
        """``√((x - y)ᵀ Σ⁻¹ (x - y))``, where ``y`` is the centre unless given."""
        points = {"x": (x, 1)} if y is None else {"x": (x, 1), "y": (y, 1)}
        plain, (x, *other), labels = self._against(**points)
        squared = plain.posdef.squared_distance(x, other[0] if other else plain.mu)
        shape = np.broadcast_shapes(squared.shape, plain.batch_shape)
        return finish(np.sqrt(np.broadcast_to(squared, shape)), labels)

    def tail_probability(self, x: Any) -> Any:
        """The probability that a draw lies further out than ``x``, by Mahalanobis distance."""
        return self._apply("_tail", x=(x, 1))

    def principal_axes(self) -> PrincipalAxes:
        """The eigenvalues (``variances``) and eigenvectors (``directions``) of Σ."""
        values, vectors = (
            np.broadcast_to(part, self.batch_shape + (self.size,) * ndim).copy()
            for ndim, part in enumerate(self.posdef.eigen(), 1)
        )
        if self.labels is None:
            return PrincipalAxes(values, vectors)
        axis, own = Labels(("axis",), (index_of(range(self.size)),)), self.event_labels(1)
        both = Labels(own.dims + axis.dims, own.indexes + axis.indexes)
        return PrincipalAxes(self.labels.wrap(values, axis), self.labels.wrap(vectors, both))

    @quiet
    def ellipse(self, prob: float = CI_PROB, n_points: int = 200) -> Any:
        """Points, one a row, along the closed curve that holds ``prob`` of a 2-D distribution."""
        if self.size != 2:
            raise ValueError(
                f"An ellipse needs two variables, not {self.size}; choose them with .marginal()."
            )
        count, plain = whole_number(n_points, "n_points", 4), self.plain
        check_size_limit(
            2 * count * int(np.prod(self.batch_shape)), "The ellipses", "Use fewer points."
        )
        radius = np.asarray(plain._radius(probability(prob, "prob")))[..., None]
        turn = np.linspace(0, 2 * np.pi, count).reshape(-1, *[1] * len(self.batch_shape))
        circle = np.stack([np.cos(turn), np.sin(turn)], axis=-1)
        return self._wrap(plain.mu + radius * plain.posdef.unwhiten(circle), 1, ("point",))

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw probability ellipses that hold ``prob=``, over any ``data=``."""
        from .plots.gaussian import plot_ellipses

        return plot_ellipses(self, ax, **style)

    def _squared_distance(self, x: Any) -> Any:
        return self.posdef.squared_distance(x, self.mu)

    def _scales(self) -> Any:
        return np.sqrt(self.posdef.diagonal())

    def _mode(self) -> Any:
        return self.mu

    _anchor = _mode

    def _entry(self, i: int) -> Univariate:
        raise NotImplementedError

    def _tail(self, x: Any) -> Any:
        raise NotImplementedError

    def _radius(self, prob: float) -> Any:
        """The Mahalanobis distance within which ``prob`` of a 2-D distribution lies."""
        raise NotImplementedError
