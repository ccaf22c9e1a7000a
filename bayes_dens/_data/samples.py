"""Points to fit."""

from .points import Points, read_points
from .types import Data


class Sample(Points):
    """`Points` that are a sample."""

    @classmethod
    def read(cls, X: Data) -> "Sample":
        return cls(**vars(read_points(X)))
