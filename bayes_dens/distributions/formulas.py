"""A distribution's formulas on plain arrays: no labels, no checks, and no limit on sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numerics.types import Array, Numbers, Shape

type Constant = Callable[[], Array]
type Function = Callable[[Numbers], Array]


@dataclass(slots=True)
class Formulas:
    """What `Distribution.raw` offers. Results broadcast against the batch's shape.

    A joint distribution takes one argument for each variable, and its points are dicts.
    """

    logpdf: Callable[..., Array]
    pdf: Callable[..., Array]
    #: Draws for a shape that ends in the batch's shape.
    sample: Callable[[np.random.Generator, Shape], Any]
    mean: Constant
    var: Constant
    std: Constant
    mode: Callable[[], Any]
    entropy: Constant
    #: A point in the bulk at which the log density is finite.
    anchor: Callable[[], Any]
    #: For each cell of the batch, whether the parameters are valid.
    proper: Constant


@dataclass(slots=True)
class ScalarFormulas(Formulas):
    """The further formulas of a distribution over one number."""

    cdf: Function
    sf: Function
    ppf: Function
    isf: Function
    eti: Callable[[float], tuple[Array, Array]]
    hdi: Callable[[float], tuple[Array, Array]]
    support: Callable[[], tuple[Array, Array]]
    #: The value that a number stands for; only angles have several spellings.
    unwrap: Function
