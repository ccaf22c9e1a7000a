"""Points to fit, with the precision in which they were held."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import is_a
from .points import Points, read_points

_EPSILONS = {"float32": 2.0**-23, "float16": 2.0**-10}


@dataclass(frozen=True, eq=False)
class Sample(Points):
    """``precision`` is each column's machine epsilon if that is coarser than float64's, or 0."""

    precision: np.ndarray

    @classmethod
    def read(cls, X: Any) -> "Sample":
        points = read_points(X)
        if is_a(X, "pandas", "DataFrame") or is_a(X, "polars", "DataFrame"):
            kinds = list(X.dtypes)
        else:
            first = X
            while isinstance(first, list | tuple) and first:
                first = first[0]
            kinds = [getattr(first, "dtype", None)]
        # NumPy's, pandas' and Polars' types of one width share a name, up to case.
        names = (str(getattr(kind, "numpy_dtype", kind)).lower() for kind in kinds)
        precision = np.array([_EPSILONS.get(name, 0.0) for name in names])
        return cls(**vars(points), precision=np.broadcast_to(precision, points.values.shape[1]))
