"""What a fit's formulas give, labelled: estimates, predictives, marginals and A/B/n arms."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arrays import floats
from .._data.axes import ANONYMOUS, Axis, leading, put_in_order
from .._data.containers import as_column, is_point, open_container
from .._data.labels import Labelled, Labels, align, as_labelled, as_output
from .._data.request import Column, with_defaults
from .._numerics.special import quiet
from .._types import Array, Data, Values
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.batch import row_names
from ..distributions.derived.tabulated import TooVagueError
from ..distributions.derived.transformed import standard_deviation
from ..distributions.multivariate.joint import Joint
from ..distributions.scalar.univariate import Univariate
from ..errors import ImproperError
from .binding import Aligned, at_cells, bind
from .digest import all_variables
from .family import Family, Quantity

if TYPE_CHECKING:
    from ..decisions.tables import Comparison


def log_evidence(aligned: Aligned) -> Values:
    """See `Fit.log_evidence`."""
    if aligned.model.improper:
        raise ImproperError("The reference prior is improper, so there is no evidence.")
    if not aligned.digest.has_evidence:
        raise ValueError(
            "There is no evidence: the rows were discounted, or came as a summary that does "
            "not determine their probability."
        )
    return as_output(aligned.log_evidence(), aligned.labels)


@quiet
def maximum_likelihood(aligned: Aligned) -> Values:
    """See `Fit.mle`."""
    family, seen = aligned.family, np.asarray(aligned.statistics.n > 0)
    estimate = family.maximum_likelihood(aligned.statistics)
    prior = family.prior.broadcast(aligned.shape)
    frame = prior.from_arrays(aligned.labels, family.names, **prior.arrays)

    def labelled(values: Array, ndim: int) -> Values:
        values = np.where(seen.reshape(seen.shape + (1,) * ndim), values, np.nan)
        if frame.labels is not None:
            return frame.labels.wrap(values, frame.event_labels(ndim))
        return as_output(np.broadcast_to(values, aligned.shape + (frame.size,) * ndim).copy())

    if not isinstance(frame, Joint):
        return labelled(np.asarray(estimate), frame.event_ndim)
    parts = map(labelled, estimate, frame.variables.values())
    return dict(zip(family.unknowns, parts, strict=True))


@quiet
def predictive(aligned: Aligned, future: Mapping[str, Data]) -> Distribution:
    """See `Fit.predictive`."""
    model, posterior, owner = aligned.model, aligned.posterior(), "the posterior"
    parts = read_futures(aligned, future)
    arrays, labels, names = align(posterior.parts(owner) | model.setting.known | parts)
    family = bind(model, arrays, names, aligned.digest.size)
    arguments = {key: arrays[key][()] for key in parts}
    result = family.predict(posterior.from_parts(arrays, names, owner), **arguments)
    labels = labels if labels is not None and labels.dims else None
    return result.from_arrays(labels, names if result.event_ndim else None, **result.arrays)


def read_futures(aligned: Aligned, future: Mapping[str, Data]) -> dict[str, Labelled]:
    """All arguments of `Fit.predictive`, with their defaults."""
    columns = aligned.model.future
    given = with_defaults(f"{type(aligned.model).__name__}'s predictive", columns, future)
    return {key: read_future(given[key], key, columns[key], aligned) for key in given}


def read_future(value: Data, name: str, column: Column, aligned: Aligned) -> Labelled:
    """An argument of `Fit.predictive`. The rows of a table are new observations, not groups."""
    known, container = aligned.digest.variables, open_container(value, name)
    if not column.ndim or known is None:
        part = as_labelled(value if container.axes else container, name)
        column.domain.require(part.values, name)
        return part
    is_column = len(known) == 1 and not is_point(container, known)
    if is_column and (values := floats(container, name)).ndim < 2:
        named = Axis.of_names((container.title,) if container.title else None, 1)
        part = as_labelled(as_column(container, name, values), name, 1)._replace(variables=named)
    else:
        part = as_labelled(container, name, 1)
    column.domain.require(part.values, name)
    own = Axis.plain(part.values.shape[-1]) if part.variables is None else part.variables
    all_variables(own, aligned.digest.added)  # which refuses a column that the model adds
    if len(own) != len(known):
        raise ValueError(f"Each row of {name} needs {len(known)} values, not {len(own)}.")
    values = put_in_order(part.values, -1, own, leading(known, own), f"the columns of {name}")
    return Labelled(values, row_labels(part.labels), None, 1)


def row_labels(labels: Labels | None) -> Labels | None:
    """The labels of a table's rows, under the name ``"obs"`` if they have none."""
    unnamed = labels is not None and labels.dims == (ANONYMOUS,)
    return Labels(("obs",), labels.axes) if labels and unnamed else labels


def model_at(aligned: Aligned, cells: Array, labels: Labels | None) -> Family[Any]:
    """The model with its prior and known values at these cells, which get these labels."""
    if not any(part.batch_shape for part in aligned.model.setting.parts().values()):
        return aligned.model
    family = at_cells(aligned.family, aligned.shape, cells)
    variables = Axis.of_names(family.names, family.size or 1)
    known = {
        key: part._replace(
            labels=labels if part.batch_shape else None,
            variables=variables if part.event_ndim else None,
        ).rejoined()
        for key, part in family.setting.known.items()
    }
    prior = family.prior.relabel(labels if family.prior.batch_shape else None)
    by_name = family.improper and family.reference is not None
    return type(family)("reference" if by_name else prior, **known)


#: The names that a family's `Quantity` may have.
_QUANTITIES = ("mean", "median", "variance")


def variable(aligned: Aligned, var_name: str | None, stand_ins: bool = False) -> Distribution:
    """See `Fit.marginal`, and `Aligned.posterior` for ``stand_ins``."""
    unknowns = aligned.marginals(stand_ins)
    if isinstance(var_name, str) and var_name in _QUANTITIES and var_name not in unknowns:
        found = _of_observation(aligned, np.broadcast_to(aligned.proper, aligned.shape))
        if found and found.name == var_name:
            return found.posterior
    return marginal(unknowns, var_name)


def marginal(unknowns: dict[str, Distribution], var_name: str | None) -> Distribution:
    """One of the ``unknowns``, an entry of one, or a normal's ``"sigma"``."""
    if var_name is None:
        return next(iter(unknowns.values()))
    if isinstance(var_name, str):
        if var_name in unknowns:
            return unknowns[var_name]
        if var_name == "sigma" and (sd := standard_deviation(unknowns)):
            return sd
        name = var_name.partition("[")[0]
        if name in unknowns and var_name in (entries := _entries(name, unknowns[name])):
            return entries[var_name]
    names = [*unknowns, "sigma"] if standard_deviation(unknowns) else unknowns
    known = [key for item in unknowns.items() for key in _entries(*item, most=9)]
    more = f", or one entry: {listing(known)}" if known else ""
    raise (ValueError if isinstance(var_name, str) else TypeError)(
        f"var_name must be one of {listing(names)}{more}; not {var_name!r:.80}."
    )


def named_entries(
    name: str, distribution: Distribution, most: int | None = None
) -> dict[str, Univariate]:
    """The first distinct scalars of a variable, each plain and over the whole batch, by name."""
    entries = distribution.entries(most)
    titles = row_names(name, distribution.at_cells(distribution.batch_shape, 0), entries)
    return dict(zip(titles, entries.values(), strict=True))


def _entries(
    name: str, distribution: Distribution, most: int | None = None
) -> dict[str, Univariate]:
    """The entries of a vector or symmetric matrix, by their names in a summary."""
    names = distribution.names or range(distribution.size)
    return {
        f"{name}[{', '.join(str(names[i]) for i in order)}]": entry.as_entry(distribution, place)
        for place, entry in distribution.entries(most).items()
        for order in (place, place[::-1])
        if place
    }


def compare_groups(
    aligned: Aligned, over: Hashable, var_name: str | None, **options: Any
) -> Comparison:
    """See `Fit.compare`."""
    from ..decisions.arms import compare, dimension

    n = np.broadcast_to(aligned.statistics.n, aligned.shape).astype(int)
    present = _taking_part(aligned, dimension(aligned.labels, over)[1])
    proper = np.array(np.broadcast_to(aligned.proper, aligned.shape))
    while True:
        try:
            name, arms = quantity(aligned, var_name, present & proper)
            break
        except TooVagueError as error:  # such an arm is left out, as an improper one is
            proper.flat[error.cells] = False
            if not (present & proper).any():
                raise
    sizes = aligned.family.sample_sizes(aligned.statistics)
    facts: dict[str, Any] = {"n": n, "sizes": sizes, "present": present, "proper": proper}
    return compare(arms, over, quantity=name, **facts, **options)


def _taking_part(aligned: Aligned, axis: int) -> Array:
    """The cells that have data, or a prior of their own; all, if no cell has either."""
    shape = aligned.shape
    present = aligned.has_data
    if present.all() or aligned.family.improper:
        return present | (not present.any())
    prior = aligned.family.prior
    if prior.blank is not None:  # an earlier posterior, which knows the arms that ran
        present = present | ~prior.has_parameters(prior.blank)
    elif present.any():
        for values in prior.broadcast(shape).arrays.values():
            differs = (values != values.take([0], axis)).reshape(*shape, -1)
            present = present | differs.any(axis=(axis, -1), keepdims=True)[..., 0]
    return present | (not present.any())


@quiet
def _of_observation(aligned: Aligned, used: Array) -> Quantity | None:
    """The family's `Quantity`, labelled. It holds only in the cells that are ``used``."""
    posterior = aligned.posterior(stand_ins=True).plain
    family = aligned.family
    if not used.all():  # a cell that is left out must not decide, or cost, anything
        cells = np.where(used, np.arange(used.size).reshape(used.shape), used.argmax())
        posterior = posterior.at_cells(aligned.shape, cells)
        family = at_cells(family, aligned.shape, cells)
    if found := family.quantity(posterior):
        labelled = found.posterior.broadcast(aligned.shape).relabel(aligned.labels)
        return Quantity(labelled, found.name)
    return None


def quantity(aligned: Aligned, var_name: str | None, used: Array) -> tuple[str, Distribution]:
    """The name and the labelled posterior of the one number that is compared."""
    if var_name is None and (found := _of_observation(aligned, used)):
        return found.name, found.posterior
    arms = variable(aligned, var_name, stand_ins=True)
    return one_number(var_name or aligned.family.unknowns[0], arms)


def one_number(name: str, arms: Distribution) -> tuple[str, Distribution]:
    """The name and posterior of a variable that is one number, or of a vector's only entry."""
    if not arms.event_ndim:
        return name, arms
    entries = list(_entries(name, arms, most=9))
    if len(entries) > 1:
        raise ValueError(
            f"{name!r} is several numbers, and a comparison needs one. Name it, as in "
            f"var_name={entries[0]!r}; the entries are {listing(entries)}."
        )
    return entries[0], marginal({name: arms}, entries[0])
