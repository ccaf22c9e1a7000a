"""Quadratic polynomials of a vector, which are the negative log densities of Gaussians."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ... import display
from ..._data.arrays import REAL, floats
from ..._data.axes import Axis, leading, put_in_order
from ..._data.labels import align, as_labelled, names_from
from ..._data.points import read_points
from ..._numerics.posdef import ROUNDING, PosDef
from ..._types import Array, Data, Immutable, Names, Values
from ..convert import as_distribution
from .mvnormal import MvNormal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class QuadraticForm(Immutable):
    """``q(x) = uᵀ A u + bᵀ u + c``, where ``u = x - origin``.

    Only the symmetric part of ``A`` matters, and that is what is kept. ``b`` and ``origin`` are 0
    by default.

    Examples
    --------
    >>> QuadraticForm([[1, 0], [0, -1]]).kind
    'hyperbolic'
    >>> QuadraticForm([[1]], b=[-6], c=10).complete_square()
    QuadraticForm(A=[[1]], b=[0], c=1, origin=[3])
    """

    A: Array
    b: Array
    c: float
    origin: Array
    names: Names | None

    def __init__(
        self, A: Data, b: Data = None, c: float = 0.0, *, origin: Data = None, names: Data = None
    ) -> None:
        parts = {"A": as_labelled(A, "A", 2), "c": as_labelled(c, "c")}
        size = parts["A"].values.shape[-1]
        for key, value in (("b", b), ("origin", origin)):
            parts[key] = as_labelled(np.zeros(size) if value is None else value, key, 1)
        for key, part in parts.items():
            if part.values.shape != (shape := (size or 1,) * part.event_ndim):
                raise ValueError(f"{key} must have shape {shape}, not {part.values.shape}.")
            REAL.require(part.values, key)
        arrays, _, found = align(parts)
        names = found if names is None else names_from(names, "names")
        if names and (len(names) != size or found not in (None, names)):
            raise ValueError(f"names must name the {size} columns of A in order, not be {names}.")
        arrays["A"] = arrays["A"] / 2 + arrays["A"].T / 2
        for key in "A", "b", "origin":
            arrays[key] = arrays[key].copy()
            arrays[key].flags.writeable = False
        vars(self).update(arrays, c=float(arrays["c"]), names=names)

    @classmethod
    def from_gaussian(cls, gaussian: Data) -> QuadraticForm:
        """The negative log density, about the mean; `expand` multiplies it out.

        Parameters
        ----------
        gaussian
            One `MvNormal`.

        Returns
        -------
        QuadraticForm
        """
        g = as_distribution(gaussian, "gaussian", MvNormal).plain
        if g.batch_shape:
            raise ValueError(f"gaussian must be one Gaussian, not a batch of {g.batch_shape}.")
        return cls(g.tau / 2, c=-g.logpdf(g.mu), origin=g.mu, names=g.names)

    def to_gaussian(self) -> tuple[MvNormal, float]:
        """The Gaussian ``g`` and the ``log s`` for which ``exp(-q(x)) = s * g.pdf(x)``.

        Returns
        -------
        g : MvNormal
        log_s : float
        """
        cov = PosDef.checked(2 * self.A, "exp(-q) is no Gaussian, since A", self.names).inverse()
        square = self.complete_square()
        g = MvNormal.from_arrays(None, self.names, mu=square.origin, chol=cov.chol)
        return g, -square.c - g.logpdf(g.mu)

    def __call__(self, x: Data) -> Values:
        """The value at each point; the variables are along the last axis."""
        points = read_points(x, "x", dim=len(self.b), names=self.names)
        u = points.values - self.origin
        return points.per_row(np.vecdot(u @ self.A + self.b, u) + self.c)

    def __add__(self, other: QuadraticForm) -> QuadraticForm:
        """The sum, which belongs to the product of two Gaussians."""
        if not isinstance(other, QuadraticForm):
            return NotImplemented
        if len(other.b) != len(self.b):
            raise ValueError(f"The forms have {len(self.b)} and {len(other.b)} variables.")
        ours, theirs = (Axis.of_names(form.names, len(form.b)) for form in (self, other))
        variables = leading(ours, theirs)
        at = put_in_order(np.arange(len(self.b)), 0, theirs, variables, "the second form")
        other = QuadraticForm(other.A[at][:, at], other.b[at], other.c, origin=other.origin[at])
        other = other._about(self.origin)
        A = self.A + other.A
        b = self.b + other.b
        c = self.c + other.c
        return QuadraticForm(A, b, c, origin=self.origin, names=variables.names)

    @property
    def rank(self) -> int:
        """The number of eigenvalues of ``A`` that are not zero."""
        return int(np.count_nonzero(self._signs()))

    @property
    def kind(self) -> str:
        """``"elliptic"`` (eigenvalues of one sign), ``"hyperbolic"`` or ``"degenerate"`` (a 0)."""
        signs = self._signs()
        return "degenerate" if not signs.all() else "hyperbolic" if np.ptp(signs) else "elliptic"

    def eigen(self) -> tuple[Array, Array]:
        """The eigenvalues of ``A`` in falling order, and its unit eigenvectors as columns.

        Returns
        -------
        values, vectors : ndarray
        """
        values, vectors = np.linalg.eigh(self.A)
        return values[::-1], vectors[:, ::-1]

    def complete_square(self) -> QuadraticForm:
        """The same function about its centre, where ``b`` is 0.

        Returns
        -------
        QuadraticForm
        """
        if self.kind == "degenerate":
            raise ValueError(f"A is singular (rank {self.rank}), so q has no single centre.")
        units, balanced = self._balanced()
        step = -np.linalg.solve(balanced, self.b / units) / units / 2
        c = self.c + self.b @ step / 2
        return QuadraticForm(self.A, c=c, origin=self.origin + step, names=self.names)

    def expand(self) -> QuadraticForm:
        """The same function about 0: ``xᵀ A x + bᵀ x + c``.

        Returns
        -------
        QuadraticForm
        """
        return self._about(np.zeros_like(self.origin))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        extent: Data = None,
        principal_axes: bool | None = None,
        **style: object,
    ) -> Axes:
        """Draw the iso-lines of a form in two variables, dashed below its centre's value.

        Parameters
        ----------
        ax
            Where to draw; by default, a new figure.
        extent : (left, right, bottom, top), optional
            By default, a window about the centre.
        principal_axes
            Also draw the directions of the eigenvectors; by default, if both axes have one scale.
        **style
            Passed to Matplotlib's ``contour``, such as ``levels``.

        Returns
        -------
        Axes
        """
        from ..._plotting import COLORS, Style, one_axes, text
        from ..plots.gaussian import draw_arrows, isoline_style

        if len(self.b) != 2:
            raise ValueError(f"Iso-lines need a form in two variables, not {len(self.b)}.")
        middle = self if self.kind == "degenerate" else self.complete_square()
        steepness = np.sqrt(np.abs(self.A).diagonal())
        # Variables of like scale share one, so that angles are true.
        square = extent is None and not steepness.max() > 10 * steepness.min() > 0
        if extent is None:
            half = 2 / (np.full(2, np.abs(self.A).max() ** 0.5 or 1.0) if square else steepness)
            window = middle.origin[:, None] + half[:, None] * [-1, 1]
        else:
            window = _read_extent(extent)
        grid = np.stack(np.meshgrid(*np.linspace(window[:, 0], window[:, 1], 201).T), axis=-1)
        values = middle(grid)
        ax = one_axes(ax)
        if reach := np.abs(values - middle.c).max():
            look: Style = {"colors": COLORS[0], "linewidths": 1.2}
            if "levels" not in style:
                look |= isoline_style(middle.c, reach, self.kind == "hyperbolic")
            look.update(style)
            ax.contour(grid[..., 0], grid[..., 1], values, **look)
        with_arrows = square if principal_axes is None else principal_axes
        if with_arrows:
            directions = self.eigen()[1]
            lengths = np.hypot(*(directions / np.diff(window)))  # as shares of the window
            draw_arrows(ax, middle.origin, directions / lengths / 4)
        ax.set_title(self.kind)
        names = self.names or ("x[0]", "x[1]")
        ax.set(xlabel=text(names[0]), ylabel=text(names[1]), aspect="equal" if square else "auto")
        return ax

    def _about(self, origin: Array) -> QuadraticForm:
        step = origin - self.origin
        b = self.b + 2 * self.A @ step
        c = self.c + (self.A @ step + self.b) @ step
        return QuadraticForm(self.A, b, c, origin=origin, names=self.names)

    def _balanced(self) -> tuple[Array, Array]:
        """Units in which the largest entry of each row is 1, and ``A`` in those units.

        This is the equilibration of Ruiz (2001). Each pass halves the log of the imbalance.
        """
        units = np.sqrt(np.abs(self.A.diagonal()))
        units[units == 0] = 1
        for _ in range(12):
            largest = np.abs(self.A / units / units[:, None]).max(axis=0)
            units *= np.sqrt(np.where(largest > 0, largest, 1))
        return units, self.A / units / units[:, None]

    def _signs(self) -> Array:
        """The signs of the eigenvalues, which a change of units keeps."""
        values = np.linalg.eigvalsh(self._balanced()[1])
        return np.sign(values) * (np.abs(values) > ROUNDING * len(values))

    def __repr__(self) -> str:
        keys = ["A", "b", "c", "origin"] if self.origin.any() else ["A", "b", "c"]
        fields = [f"{key}={display.array(getattr(self, key) + 0.0)}" for key in keys]
        fields += [f"names=[{display.listing(self.names)}]"] if self.names else []
        return f"QuadraticForm({', '.join(fields)})"


def _read_extent(extent: Data) -> Array:
    """The bounds of each of two variables, as rows."""
    window = floats(extent, "extent").ravel()
    if len(window) != 4 or not np.isfinite(window).all() or (np.diff(window)[::2] <= 0).any():
        raise ValueError(f"extent must be (left, right, bottom, top), not {extent!r}.")
    return window.reshape(2, 2)
