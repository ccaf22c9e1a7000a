"""A Gaussian vector seen through a linear map with Gaussian noise."""

import numpy as np

from ... import display
from ..._data.arrays import REAL
from ..._data.axes import positions
from ..._data.labels import Labelled, Labels, align, arrange, as_labelled
from ..._numerics.posdef import PosDef
from ..._numerics.triangular import beside, times
from ..._types import Array, Data, Immutable, Names
from .factored import as_vectors, is_number, one_form, read_map
from .mvnormal import MvNormal, as_gaussian, observe


class LinearGaussian(Immutable):
    """``x ~ prior`` and ``y | x ~ MvNormal(A x + b, cov)``.

    Parameters
    ----------
    prior : MvNormal or Normal
    A : array_like
        A row for each entry of ``y``. A DataFrame's index names them, and its columns are matched
        to the prior's names. A number stands for a multiple of the identity.
    b : array_like, optional
        The offset; 0 by default.
    cov, tau : array_like
        The noise's covariance or its precision. A number stands for a multiple of the identity.

    Attributes
    ----------
    prior : MvNormal
    noise : MvNormal

    Examples
    --------
    >>> total = LinearGaussian(MvNormal([0, 0], [[1, 0], [0, 1]]), A=[[1, 1]], cov=2)
    >>> total.marginal()
    MvNormal(mu=[0], cov=[[4]])
    >>> total.posterior([4])
    MvNormal(mu=[1, 1], cov=[[0.75, -0.25], [-0.25, 0.75]])
    """

    prior: MvNormal
    noise: MvNormal
    _parts: dict[str, Labelled]

    def __init__(
        self, prior: Data, A: Data, b: Data = None, cov: Data = None, *, tau: Data = None
    ) -> None:
        prior = as_gaussian(prior, "prior")
        parts, names = read_map(prior, A, b)
        size = parts["A"].values.shape[-2]
        form, matrix = one_form({"cov": cov, "tau": tau}, "LinearGaussian")
        if is_number(matrix):
            matrix = np.diag(np.full(size, as_labelled(matrix, form).values))
        if (shape := as_labelled(matrix, form, 2).values.shape)[-2:] != (size, size):
            raise ValueError(
                f"{form} must be {size} by {size}, as A has {size} rows, but has shape {shape}."
            )
        noise = MvNormal(np.zeros(size), **{form: matrix})
        if names and noise.names:
            noise = noise.marginal([noise.names[i] for i in positions(noise.names, names, form)])
        noise = noise.from_arrays(noise.labels, names or noise.names, **noise.arrays)
        parts |= prior.parts("the prior") | noise.parts("the noise")
        # The variables of x and of y are in order now, and must not be matched to each other.
        own = {k: p._replace(values=p.values.copy(), variables=None) for k, p in parts.items()}
        vars(self).update(prior=prior, noise=noise, _parts=own)
        self._aligned()  # labels that do not match are an error at once

    def joint(self) -> MvNormal:
        """The distribution of ``x`` followed by ``y``.

        Returns
        -------
        MvNormal
        """
        x, A, noise, labels, _ = self._aligned()
        mu = beside(x.mu, times(A, x.mu) + noise.mu)
        upper = beside(x.chol, np.zeros((x.size, noise.size)))
        chol = beside(upper.mT, beside(A @ x.chol, noise.chol).mT).mT
        return MvNormal.from_arrays(labels, self._joint_names(), mu=mu, chol=chol)

    def marginal(self) -> MvNormal:
        """The distribution of ``y``: mean ``A mu + b`` and covariance ``cov + A Σ Aᵀ``.

        Returns
        -------
        MvNormal
        """
        x, A, noise, labels, _ = self._aligned()
        mu = times(A, x.mu) + noise.mu
        cov = PosDef.from_roots(A @ x.chol, noise.chol)
        return MvNormal.from_arrays(labels, self.noise.names, mu=mu, chol=cov.chol)

    def posterior(self, y: Data) -> MvNormal:
        """The distribution of ``x`` given ``y``, with covariance ``(Σ⁻¹ + Aᵀ tau A)⁻¹``.

        Parameters
        ----------
        y
            One value of ``y``; or several, one a row, which give a batch.

        Returns
        -------
        MvNormal
        """
        y = as_vectors(y, "y", self.noise)
        seen = as_labelled([y] if is_number(y) else y, "y", 1, self.noise.event_dim)
        if seen.values.shape[-1] != self.noise.size:
            raise ValueError(
                f"y must have a value for each of the {self.noise.size} rows of A, but has shape "
                f"{seen.values.shape}."
            )
        REAL.require(seen.values, "y")
        seen = Labelled(arrange(seen, None, self.noise.variables_axis, "y"), seen.labels, None, 1)
        x, A, noise, labels, arrays = self._aligned(y=seen)
        cov, gain = observe(x.posdef, A, noise.posdef)
        mu = x.mu + times(gain, arrays["y"] - noise.mu - times(A, x.mu))
        return MvNormal.from_arrays(labels, self.prior.names, mu=mu, chol=cov.chol)

    def _aligned(
        self, **more: Labelled
    ) -> tuple[MvNormal, Array, MvNormal, Labels | None, dict[str, Array]]:
        """The plain prior, ``A`` and noise (with mean ``b``), their labels, and all arrays."""
        arrays, labels, _ = align(self._parts | more)
        x = MvNormal.from_arrays(mu=arrays["the prior's mu"], chol=arrays["the prior's chol"])
        noise = MvNormal.from_arrays(mu=arrays["b"], chol=arrays["the noise's chol"])
        return x, arrays["A"], noise, labels, arrays

    def _joint_names(self) -> Names | None:
        if not (self.prior.names or self.noise.names):
            return None
        first = self.prior.names or tuple(f"x{i}" for i in range(self.prior.size))
        second = self.noise.names or tuple(f"y{i}" for i in range(self.noise.size))
        while set(first) & set(second):
            second = tuple(f"y_{name}" for name in second)
        return first + second

    def __repr__(self) -> str:
        arrays = {key: self._parts[key].values for key in "Ab"} | {"cov": self.noise.plain.cov}
        fields = ", ".join(f"{key}={display.array(values)}" for key, values in arrays.items())
        return f"LinearGaussian({self.prior!r}, {fields})"
