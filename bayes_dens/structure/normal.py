"""The distribution of Gaussian variables, given values of all the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from .._numerics.posdef import PosDef
from .._numerics.special import EPS, LOG_2PI, quiet
from .._types import Array
from ..distributions.base import Distribution
from ..distributions.multivariate.mvnormal import MvNormal, SingularNormal
from ..errors import NotConjugateError
from ..ppl.evaluation import Bounded
from ..ppl.identity import WIDTHS, require_identity, widths
from ..ppl.terms import ModelTerms, Point
from .forms import Affine, stacked
from .quadratic import Quadratic

#: The most dependent scalars whose covariance matrix is formed: it takes 200 MB.
MAX_DENSE = 5000
#: Below this many entries, dense arrays are quicker than sparse ones. A choice: it weighs the
#: arithmetic on zeros against SciPy's overhead for each sparse operation.
_SMALL = 100_000
_IMPROPER = "its density does not fall off in every direction, so it is improper"

type Matrix = Array | sparse.csr_array


class Gaussian(NamedTuple):
    """Scalars that are ``mean + root @ z`` for a standard normal ``z``."""

    mean: Array
    root: Matrix

    @property
    def independent(self) -> bool:
        root = self.root
        return isinstance(root, sparse.sparray) and root.nnz == len(self.mean) == root.shape[1]

    @property
    def sd(self) -> Array:
        return np.sqrt((self.root * self.root).sum(axis=1))

    def vector(self, names: Sequence[object] | None) -> Distribution:
        """The joint distribution."""
        _require_dense(len(self.mean))
        root = _dense(self.root)
        if root.shape[1] < len(root):
            return SingularNormal(self.mean, root, names)
        return MvNormal(self.mean, chol=PosDef.from_roots(root).chol, names=names)


def gaussian_given(
    terms: ModelTerms, names: Sequence[str], point: Point, verify: bool = True
) -> Gaussian:
    """The joint distribution of the scalars of ``names``, with the rest at ``point``.

    Only a caller who will verify the result may turn ``verify`` off.
    """
    quadratic = Quadratic(terms, names, {k: v for k, v in point.items() if k not in names})
    size = quadratic.size
    left, right = (_matrix(stacked(side), size) for side in zip(*quadratic.pairs, strict=True))
    if left.shape[0] * size < _SMALL:
        left, right = _dense(left), _dense(right)
    mean = np.zeros(size)
    root: Matrix = sparse.eye_array(size, format="csr")
    # Iterative refinement, in the coordinates just found, undoes the normal equations' rounding.
    for _ in range(3):
        precision, slope = _derivatives(left, right, mean, root)
        step = _inverse_root(precision)
        root = root @ step
        mean = mean + root @ (step.T @ slope)
    if verify:
        count = len(WIDTHS)
        z = np.random.default_rng(0).normal(size=(count, size)) * widths(count, 1)
        claimed = Bounded(-(z**2 + LOG_2PI).sum(axis=1) / 2, np.zeros(count))
        require_identity(quadratic.log_density({}, mean + (root @ z.T).T), claimed, size)
    matrix = _matrix(quadratic.scalars(), size)
    return Gaussian(matrix @ np.concatenate([[1], mean]), matrix[:, 1:] @ root)


def _matrix(form: Affine, size: int) -> Matrix:
    """A form without symbols, with a column for the constant and one for each unknown."""
    parts = (form.matrix.data, form.unknowns[form.matrix.indices], form.matrix.indptr)
    return sparse.csr_array(parts, shape=(form.size, size + 1))


@quiet  # an improper density overflows here, and is then refused
def _derivatives(left: Matrix, right: Matrix, mean: Array, root: Matrix) -> tuple[Matrix, Array]:
    """The negative Hessian and the gradient of ``left · right``, in ``z`` at ``mean + root z``."""
    at = np.concatenate([[1], mean])
    half: Matrix = 0 * root  # sparse for as long as the root is
    slope = np.zeros(len(mean))
    step = 2**31 if sparse.issparse(root) else max(2**22 // len(mean), 1)
    for start in range(0, left.shape[0], step):
        first, second = (side[start : start + step] for side in (left, right))
        turned = [side[:, 1:] @ root for side in (first, second)]
        half = turned[0].T @ turned[1] + half
        slope += turned[0].T @ (second @ at) + turned[1].T @ (first @ at)
    return -(half + half.T), slope


def _inverse_root(precision: Matrix) -> Matrix:
    """A root of the inverse; sparse if the matrix is diagonal."""
    diagonal = precision.diagonal()
    if not np.all((diagonal > 0) & (diagonal < np.inf)):
        raise NotConjugateError(_IMPROPER)
    if (precision != 0).sum() == len(diagonal):
        return sparse.diags_array(diagonal**-0.5, format="csr")
    _require_dense(len(diagonal))
    # The ridge lets a first round through a matrix that rounding has made singular.
    ridge = np.diag(4 * len(diagonal) * EPS * diagonal)
    try:
        factor = linalg.cholesky(_dense(precision) + ridge)
    except (linalg.LinAlgError, ValueError):
        raise NotConjugateError(_IMPROPER) from None
    return linalg.solve_triangular(factor, np.eye(len(factor)))


def _dense(matrix: Matrix) -> Array:
    return matrix.toarray() if isinstance(matrix, sparse.sparray) else matrix


def _require_dense(size: int) -> None:
    if size > MAX_DENSE:
        raise NotConjugateError(
            f"it is Gaussian in {size:,} dependent scalars, and a covariance matrix is formed for "
            f"at most {MAX_DENSE:,}; bd.sample draws from it without one"
        )
