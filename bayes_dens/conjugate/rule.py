"""A model's update rule as a textbook states it."""

from typing import NamedTuple

from .._numerics.types import Array

#: The value and the meaning of each symbol for a statistic.
type Symbols = dict[str, tuple[Array, str]]


class Derivation(NamedTuple):
    """The steps from the likelihood to a `Rule`, each a density up to a constant factor.

    They are expressions as in a rule, and may also use the unknowns, ``exp``, ``log``, ``det``,
    ``tr``, ``prod`` and comparisons. The prior's kernel and the posterior's come from their family.

    Attributes
    ----------
    one : str
        The density of one observation.
    likelihood : str
        Its product over the data, in terms of the statistics.
    collected : tuple of str
        Likelihood times prior with like terms together, and then with any square completed.
    """

    one: str
    likelihood: str
    collected: tuple[str, ...]


class Rule(NamedTuple):
    """What `Fit.explain` shows. Formulas are Python expressions, so tests can evaluate them.

    In them, a prior parameter ``alpha`` is ``alpha_0`` and its posterior value ``alpha_n``. They
    may also use ``n``, the known values, the model's `ConjugateModel.symbols`, earlier steps, and
    ``sqrt``, ``max``, ``sin``, ``cos``, ``atan2``, ``inv``, ``outer``, ``@`` and ``.T``.

    Attributes
    ----------
    likelihood : str
        The distribution of one observation, such as ``"Normal(mu, sigma)"``.
    steps : tuple of str
        Assignments, such as ``"alpha_n = alpha_0 + s"``.
    worth : str
        What the prior is worth, in ``unit``.
    observed : str
        The symbol of an observation.
    derivation : Derivation, optional
    """

    likelihood: str
    steps: tuple[str, ...]
    worth: str
    unit: str = "observations"
    observed: str = "x"
    derivation: Derivation | None = None
