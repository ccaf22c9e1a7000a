"""The empirical distribution of joint draws, for a posterior that is itself sampled."""

import numpy as np

from ..._data.arrays import REAL
from ..._types import Array, Numbers
from ..base import parameter
from ..scalar.univariate import Univariate
from .numerical import entry_at


class JointDraws(Univariate):
    """The last axis of ``values`` is of draws, which the cells of a batch share.

    The ``expectation`` is given, because draws cannot show that it is infinite.
    """

    values: Array = parameter(REAL, 1)
    expectation: Array = parameter(REAL)

    def _tail(self, x: Numbers, upper: bool) -> Array:
        return np.mean((self.values > np.expand_dims(x, -1)) == upper, axis=-1)

    def _quantile(self, q: Numbers, upper: bool) -> Array:
        levels = np.zeros(self.batch_shape) + (np.subtract(1, q) if upper else q)
        places = np.rint(levels * (self.values.shape[-1] - 1)).astype(np.intp)
        return entry_at(np.sort(self.values), places)

    def _mean(self) -> Array:
        return self.expectation
