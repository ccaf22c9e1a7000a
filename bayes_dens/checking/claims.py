"""What a user says the posterior is, matched to a model's variables."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._data.axes import index_of, positions
from .._data.labels import Labelled, Labels, align
from .._numerics.special import quiet
from .._types import Array, Shape
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.multivariate.dirichlet import Dirichlet
from ..distributions.multivariate.elliptical import Elliptical
from ..distributions.multivariate.joint import Joint, marginals
from ..distributions.multivariate.mvnormal import MvNormal
from ..ppl.draws import Draws
from ..ppl.points import Points, count_of
from ..ppl.target import Target
from ..results.export import Layout
from .adapters import any_distribution
from .user_functions import accepts, as_numbers, running

#: The name of a variable, or the names of several.
type Subject = str | tuple[str, ...]
type Density = Callable[[Points], Array]
type Draw = Callable[[np.random.Generator, int], Points]


class Factor(NamedTuple):
    """One distribution of some variables: a batch of shape ``batch``, each cell on its own."""

    source: Distribution
    batch: Shape
    marginals: dict[str, Distribution]
    log_density: Density
    draw: Draw


@dataclass(frozen=True)
class Claim:
    """Plain marginals by variable and, if the claim covers all variables, its joint density.

    That density is the product of the ``factors``. It is the posterior if they are independent.
    """

    title: str
    marginals: dict[str, Distribution] = field(default_factory=dict)
    log_density: Density | None = None
    draw: Draw | None = None
    factors: Sequence[Factor] = ()


@dataclass(frozen=True)
class CheckSetup:
    """One claim put to one model.

    Attributes
    ----------
    expected : Claim, optional
        Our own posterior for this model, such as a conjugate model's for its twin. It has one mode,
        so its draws may start the chains. It is trusted only once the density identity holds.
    methods, log_evidence
        The methods that are asked for, and any claimed log evidence.
    chains, draws, tune : int
        The user's choice for the sampler; None leaves a length to the test.
    single : bool
        Whether to allow for a claim that was computed in single precision.
    conditional : bool
        Whether the claim is about the variables in ``layouts`` given all others.
    given : Draws, optional
        The user's draws, which take the place of ours.
    """

    target: Target
    layouts: dict[str, Layout]
    rng: np.random.Generator
    claim: Claim = field(default_factory=lambda: Claim(""))
    expected: Claim | None = None
    methods: Sequence[str] = ()
    log_evidence: float | None = None
    chains: int = 4
    draws: int | None = None
    tune: int | None = None
    single: bool = False
    conditional: bool = False
    given: Draws | None = None


def each_scalar(distribution: Distribution, method: str, values: Array) -> Array:
    """A ``method`` of each scalar's marginal, such as "cdf", at values of the whole variable."""
    result: Any = np.empty(values.shape)
    for place, marginal in distribution.entries().items():
        at: Any = (..., *place)
        result[at] = getattr(marginal.raw, method)(values[at])
        result[..., *place[::-1]] = result[at]  # a matrix is symmetric
    return result


def is_discrete(distribution: Distribution) -> bool:
    """Whether its scalars are whole numbers."""
    return any(marginal.is_discrete for marginal in distribution.entries(1).values())


def scalar_names(name: str, layout: Layout) -> list[str]:
    """ArviZ's name of each scalar of a variable."""
    return layout.cell_names(name, np.ndindex(layout.shape))


class Stack:
    """Several variables as one vector: their scalars, one after another."""

    def __init__(self, layouts: dict[str, Layout]) -> None:
        self.layouts = layouts
        self.shapes = [layout.shape for layout in layouts.values()]
        self.size = sum(map(math.prod, self.shapes))

    def names(self) -> list[str]:
        """ArviZ's name of each scalar."""
        return [label for item in self.layouts.items() for label in scalar_names(*item)]

    def join(self, points: Points) -> Array:
        """The variables at each point, as one row."""
        return np.hstack([points[name].reshape(count_of(points), -1) for name in self.layouts])

    def split(self, rows: Array) -> Points:
        """The inverse of `join`, also of a single row."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = zip(self.layouts, np.split(rows, ends[:-1], axis=-1), strict=True)
        return {k: part.reshape(rows.shape[:-1] + self.layouts[k].shape) for k, part in parts}

    def marginals(self, vector: Distribution) -> dict[str, Distribution]:
        """Each variable's scalars' marginals as one batch, from the whole vector's distribution."""
        entries = list(vector.entries().values())
        keys = entries[0].parameters
        columns = {k: self.split(np.array([entry.arrays[k] for entry in entries])) for k in keys}
        arrays = {name: {k: parts[name] for k, parts in columns.items()} for name in self.layouts}
        return {name: entries[0].from_arrays(None, None, **own) for name, own in arrays.items()}


def read_claim(claim: object, layouts: dict[str, Layout], order: Sequence[str] = ()) -> Claim:
    """Match ``claim`` to the variables; ``order`` names those of a joint family, if it is known."""
    if isinstance(claim, Claim):
        return claim
    if isinstance(claim, Mapping):
        if not claim:
            raise ValueError(f"The claim is empty. Name some of the variables {listing(layouts)}.")
        factors = [_factor(key, value, layouts) for key, value in claim.items()]
        title = ", ".join(f"{', '.join(f.marginals)} ~ {f.source!r}" for f in factors)
    elif (distribution := any_distribution(claim)) is not None:
        factors = [_factor(_subject(distribution, layouts, order), distribution, layouts)]
        title = repr(distribution)
    elif callable(claim) and not hasattr(claim, "rvs"):
        title = "a log-density function, up to a constant and on the model's support"
        return Claim(title, {}, function_density(claim, list(layouts)))
    else:
        raise TypeError(
            "claim must be a distribution with its parameters, a dict of them by variable name, "
            f"or a log-density function, not {claim!r}."
        )
    parts = {name: part for factor in factors for name, part in factor.marginals.items()}
    if len(parts) < sum(len(factor.marginals) for factor in factors):
        raise ValueError(f"The claim names a variable twice: {title}.")
    if len(parts) < len(layouts):
        return Claim(title, parts, factors=factors)

    def log_density(at: Points) -> Array:
        return np.sum([factor.log_density(at) for factor in factors], axis=0)

    def draw(rng: np.random.Generator, count: int) -> Points:
        return {k: v for factor in factors for k, v in factor.draw(rng, count).items()}

    return Claim(title, parts, log_density, draw, factors)


def _subject(
    distribution: Distribution, layouts: dict[str, Layout], order: Sequence[str]
) -> Subject:
    """The variables that a claim without names is about."""
    if not isinstance(distribution, Joint):
        if len(layouts) == 1 or isinstance(distribution, MvNormal):
            return tuple(layouts)
        raise ValueError(
            f"The model has the variables {listing(layouts)}. Say which the claim is about, as in "
            f"{{{next(iter(layouts))!r}: claim}}."
        )
    names = list(distribution.variables)
    missing = [name for name in names if name not in layouts]
    spare = [name for name in layouts if name not in names]
    if len(missing) > 1 and len(order) == len(names):
        return tuple(order)
    if len(missing) > 1 or (missing and len(spare) != 1):
        raise ValueError(
            f"{type(distribution).__name__} is about the variables {listing(names)}, but the model "
            f"has {listing(layouts)}. Pair them, as in {{('my_mean', 'my_spread'): claim}}."
        )
    return tuple(name if name in layouts else spare[0] for name in names)


def free_variables(key: Subject, layouts: dict[str, Layout]) -> list[str]:
    """The names in a key of the user's dict, which must all be free variables."""
    names = list(key) if isinstance(key, tuple) else [key]
    if unknown := [name for name in names if name not in layouts]:
        raise ValueError(
            f"The model has no free variable {listing(unknown)}; it has {listing(layouts)}."
        )
    return names


def _factor(key: Subject, value: object, layouts: dict[str, Layout]) -> Factor:
    names = free_variables(key, layouts)
    source = any_distribution(value)
    if source is None or len(names) < (len(source.variables) if isinstance(source, Joint) else 1):
        raise TypeError(f"The claim for {key!r} must be its distribution, not {value!r}.")
    ndims = list(source.variables.values()) if isinstance(source, Joint) else [source.event_ndim]
    count = len(names) - len(ndims) + 1  # the first variable may stand for several
    first, rest = names[:count], names[count:]
    # One Gaussian vector may stand for several variables, or for a scalar or a matrix.
    gaussian = ndims[0] == 1 and not source.labelled_events and not source.batch_shape
    stack = Stack({name: layouts[name] for name in first})
    reshaped = gaussian and len(stack.shapes[0]) != 1 and source.size == stack.size
    stacked = len(first) > 1 or reshaped
    if stacked and not gaussian:
        raise ValueError(f"{source!r} cannot be the joint distribution of {listing(names)}.")
    layout = layouts[first[0]]
    if stacked:
        layout = Layout((stack.size,), Labels(("scalar",), (index_of(stack.names()),)))
    plain = _aligned(source, ", ".join(first), layout, ndims[0])
    for name, ndim in zip(rest, ndims[1:], strict=True):
        _aligned(source, name, layouts[name], ndim)
    batch = layout.shape[: len(layout.shape) - ndims[0]]
    head, *tail = marginals(plain, names[-len(ndims) :]).values()

    @quiet  # it is probed outside its support
    def log_density(at: Points) -> Array:
        lead = stack.join(at) if stacked else at[first[0]]
        cells = plain.raw.logpdf(lead, *(at[name] for name in rest))
        return cells.reshape(len(lead), -1).sum(axis=1)

    def draw(rng: np.random.Generator, count: int) -> Points:
        sample = plain.raw.sample(rng, (count, *batch))
        lead, *others = sample.values() if isinstance(source, Joint) else [sample]
        points = stack.split(lead) if stacked else {first[0]: lead}
        return points | dict(zip(rest, others, strict=True))

    parts = stack.marginals(head) if stacked else {first[0]: head}
    return Factor(source, batch, parts | dict(zip(rest, tail, strict=True)), log_density, draw)


def _aligned(distribution: Distribution, name: str, layout: Layout, ndim: int) -> Distribution:
    """The plain distribution in the order of the variable's labels; ``ndim`` counts event axes."""
    split = len(layout.shape) - ndim
    batch = layout.shape[: max(split, 0)]
    event = layout.shape[len(batch) :]
    labels = distribution.labels
    if labels is not None and labels.dims and len(labels.dims) == len(batch):
        dims = layout.axes.dims[:split]
        named = set(labels.dims) == set(dims)
        own = Labels(dims if named else labels.dims, layout.axes.indexes[:split])
        if named or all(a.isin(b).any() for a, b in zip(own.indexes, labels.indexes, strict=True)):
            parts = {"the model": Labelled(np.empty(batch), own)} | distribution.parts("the claim")
            distribution = distribution.from_parts(align(parts)[0], distribution.names, "the claim")
    names = distribution.names
    want = tuple(layout.axes.indexes[-1]) if event else ()
    if names and want != names and set(want) == set(names):
        if isinstance(distribution, Dirichlet):
            distribution = Dirichlet(distribution.plain.a[..., positions(names, want, name)], want)
        elif isinstance(distribution, Elliptical):
            distribution = distribution.marginal(list(want))
        else:
            raise ValueError(f"The claim for {name!r} must have its names in the order {want}.")
    have = distribution.batch_shape
    trailing = zip(have[::-1], batch[::-1], strict=False)
    fits = len(have) <= len(batch) and all(a in (1, b) for a, b in trailing)
    if not fits or event != (distribution.size,) * ndim:
        raise ValueError(
            f"The model's {name!r} has shape {layout.shape}, but the claim for it has "
            f"{have + (distribution.size,) * ndim}."
        )
    return distribution.plain


def function_density(function: Callable[..., object], names: list[str]) -> Density:
    """It takes the variables by name or, with one argument, the only variable or a dict of all."""
    by_name = accepts(function, **dict.fromkeys(names))
    if not by_name and not accepts(function, None):
        raise TypeError(
            f"A log-density function must take the model's variables, {listing(names)}, by name, "
            f"but this one takes {inspect.signature(function)}."
        )

    def one(at: Points, index: int) -> float:
        point = {name: at[name][index].copy() for name in names}
        whole = point if len(names) > 1 else point[names[0]]
        with running():
            try:
                value = function(**point) if by_name else function(whole)
            except ArithmeticError:
                return np.nan
        if hasattr(value, "owner"):
            raise TypeError("The function must return a number; for a PyMC .dist(), pass it as is.")
        return float(as_numbers(value, "the log density, a number").sum())

    return lambda at: np.array([one(at, index) for index in range(count_of(at))])
