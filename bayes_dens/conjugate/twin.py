"""The PyMC twin of a fit. It sees only the prior, the known values and the raw rows."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm

from .._data.groups import Rows
from .._data.observations import Observations
from ..checking.check import check_target
from ..checking.report import CheckReport
from ..ppl import matrix_priors  # noqa: F401 (registers its families)
from ..ppl.cache import cached_target
from ..ppl.priors import Site, add_dims, build
from ..ppl.target import Target
from .cells import Table
from .fit import Fit


@dataclass(frozen=True)
class Twin:
    """A bound model, its prior over the whole labelled batch, and the value of each ``pm.Data``."""

    model: Any
    prior: Any
    data: dict[str, np.ndarray]

    @classmethod
    def of(cls, fit: Fit, observations: Observations) -> "Twin":
        model, _, shape, labels, _ = fit.aligned
        table, prior = Table.of(fit, observations), model.prior.broadcast(shape)
        data = {f"prior_{key}": value for key, value in prior.arrays.items()}
        data |= {f"{key}_data": values for key, values in table.columns.items()}
        for key, (_, ndim) in model.known.items():
            value = np.asarray(getattr(model, key))
            event = value.shape[value.ndim - ndim :]
            data[f"known_{key}"] = (
                np.broadcast_to(value, shape + event) if value.ndim > ndim else value
            )
        if shape:
            data["cell"] = table.cells.astype(np.int32)
        options = model.twin_options(Rows(len(table.cells), shape, table.cells), table.columns["x"])
        data |= {f"option_{key}": value for key, value in options.items()}
        arrays = {key: np.array(value) for key, value in data.items()}
        return cls(model, prior.from_arrays(labels, model.names, **prior.arrays), arrays)

    def build(self) -> pm.Model:
        """The ``pm.Model``."""
        model, prior, shape = self.model, self.prior, self.prior.batch_shape

        def container(key: str, per_row: bool = False) -> Any:
            value = self.data[key]
            static = (None, *value.shape[1:]) if per_row else value.shape
            named = ("obs", *dims[1])[: value.ndim] if per_row else None  # nutpie needs all named
            return pm.Data(key, value, dims=named, shape=static)

        def by_row(value: Any, ndim: int) -> Any:
            if value.ndim == ndim:
                return value
            return (
                value.reshape((-1, *(prior.size,) * ndim))[cell] if len(shape) > 1 else value[cell]
            )

        with pm.Model() as twin:
            dims = add_dims(prior, ["obs", "x", *model.unknowns, *self.data])
            columns = {key: container(f"{key}_data", True) for key in ["x", *model.extras]}
            cell = container("cell", True) if shape else None
            p = SimpleNamespace(**{key: container(f"prior_{key}") for key in prior.arrays})
            options = {
                k.partition("_")[2]: container(k) for k in self.data if k.startswith("option_")
            }
            variables = build(prior, Site(model.unknowns, p, *dims, model.improper, options))
            for name, value in zip(model.unknowns, variables, strict=True):
                columns[name] = by_row(value, value.ndim - len(shape))
            for key, (_, ndim) in model.known.items():
                columns[key] = by_row(container(f"known_{key}"), ndim)
            model.twin(**columns)
        return twin

    def target(self) -> Target:
        """The compiled twin with this data. Twins that differ only in numbers compile once."""
        shapes = tuple(
            value.shape[1:] if key.endswith("_data") or key == "cell" else value.shape
            for key, value in self.data.items()
        )
        kind = type(self.model)
        key = (kind.twin, kind.family, kind.unknowns, self.model.improper)
        return cached_target((*key, tuple(self.data), shapes), self.build, self.data)


def check_twin(
    fit: Fit, observations: Observations, claim: Any, methods: Any, **options: Any
) -> CheckReport:
    """Check the fit's posterior and evidence, or another ``claim``, against the twin."""
    own = claim is None
    return check_target(
        Twin.of(fit, observations).target,
        fit.posterior if own else claim,
        methods,
        variables=fit.model.unknowns,
        frame=fit.posterior,
        log_evidence=float(np.sum(fit.log_evidence)) if own and not fit.model.improper else None,
        title=type(fit.model).__name__,
        **options,
    )
