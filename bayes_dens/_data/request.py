"""A call to ``fit``: what the user passed, what the model takes, and what is already known."""

from collections.abc import Hashable, Mapping
from typing import Literal, NamedTuple

from ..display import listing
from .arrays import COUNT, Domain
from .axes import Axis
from .containers import is_lazy
from .keys import Outcomes
from .labels import Labels
from .types import Data


class Column(NamedTuple):
    """What a model takes for each row.

    Attributes
    ----------
    domain : Domain
        The values allowed.
    ndim : int
        0 for a number, 1 for a vector.
    default : float, optional
        Its value when it is not given; without one it is required.
    kind : {"number", "outcome", "category"}
        Outcomes are 0 or 1, or labels with ``success=``. Categories reach the model as codes, or
        as vectors of counts.
    """

    domain: Domain
    ndim: int = 0
    default: float | None = None
    kind: Literal["number", "outcome", "category"] = "number"


#: The column of frequency weights, which every model takes.
WEIGHTS = Column(COUNT)


class Expected(NamedTuple):
    """What the model, or the fit being updated, already knows of the data's labels."""

    #: The dimensions of the prior and the known values.
    groups: Labels | None = None
    variables: Axis | None = None
    #: Whether the data may bring categories beyond ``variables``.
    open: bool = False
    outcomes: Outcomes = Outcomes()


class Request(NamedTuple):
    """The arguments of ``fit``. In ``schema``, the data itself is the column ``"x"``."""

    data: Data
    extras: dict[str, Data]
    by: Data
    dim: Hashable
    schema: dict[str, Column]
    expected: Expected

    def inputs(self) -> list[Data]:
        """The data, each key and each extra, as they were passed."""
        extras = (column for extra in self.extras.values() for column in _columns(extra))
        return [self.data, *_columns(self.by), *extras]


def _columns(value: Data) -> list[Data]:
    """The columns in a dict or a list of them, or else ``value`` itself."""
    if isinstance(value, dict):
        return list(value.values())
    several = isinstance(value, list | tuple) and value and is_lazy(value[0])
    return list(value) if several else [value]


def with_defaults(
    caller: str, columns: Mapping[str, Column], given: Mapping[str, Data]
) -> dict[str, Data]:
    """Keyword arguments checked against the `Column` of each, with defaults filled in."""
    given = {key: value for key, value in given.items() if value is not None}
    if strays := [key for key in given if key not in columns]:
        takes = f"It takes {listing(columns)}." if columns else ""
        raise TypeError(f"{caller} has no argument {listing(strays)}. {takes}".strip())
    values = {key: given.get(key, column.default) for key, column in columns.items()}
    if lacking := [key for key, value in values.items() if value is None]:
        raise TypeError(f"{caller} needs the argument {lacking[0]}=.")
    return values
