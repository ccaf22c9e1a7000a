"""A conjugate model whose groups share a population."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from operator import length_hint
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.arguments import Seed, generator, one_label
from .._data.arrays import numeric
from .._data.containers import is_lazy
from .._data.labels import Labelled, align
from .._types import Array, Data
from ..conjugate.families.normal import NormalMean
from ..conjugate.fit import Fit, fit_with_rows
from ..conjugate.model import ConjugateModel
from ..display import listing
from ..distributions.scalar.continuous import Normal
from .evidence import leave_one_group_out
from .fit import HierarchicalFit
from .hierarchy import Hierarchy
from .hyperpriors import BDA, from_entry
from .readers import Reading, reader_class

if TYPE_CHECKING:
    import pymc as pm

    from ..checking.report import CheckReport
    from ..results.base import Contents
    from ..results.loo import ExactElpd
    from .twin import HierarchicalTwin

#: The longest table whose order is kept. A forest plot of more sorts them by their medians.
_MAX_STUDIES = 60


@dataclass(frozen=True, repr=False)
class Hierarchical:
    """A conjugate model in which the groups' unknowns come from one unknown population.

    The population is a member of the prior's family. Each group's unknown integrates out, and the
    hyperparameters are integrated by quadrature or, past three, sampled by PyMC.

    Parameters
    ----------
    model : class or ConjugateModel
        A model class, whose known values are then arguments of `fit`. Or a model, of which only
        the known values and the categories are used.
    hyperprior : dict or "bda", optional
        A distribution for some of the hyperparameters, in place of the default: ours, SciPy's,
        PreliZ's or a PyMC ``.dist()``. ``"bda"``, for all or for one, is that of Gelman et al.

    Examples
    --------
    >>> import bayes_dens as bd
    >>> effect, se = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    >>> fit = Hierarchical(bd.NormalMean).fit(effect, sigma=se, by={"school": list("ABCDEFGH")})
    >>> fit.posterior.sel(school="A").mean()
    11.4
    """

    model: ConjugateModel[Any] | type[ConjugateModel[Any]]
    hyperprior: Data = None

    def __post_init__(self) -> None:
        kind = self.model if isinstance(self.model, type) else type(self.model)
        if not issubclass(kind, ConjugateModel) or not hasattr(kind, "family"):
            raise TypeError(
                f"model must be a conjugate model, such as bd.BetaBinomial, not {self.model!r:.80}."
            )
        # The fullest population that arguments of `fit` could call for.
        fullest = replace(self._reading({})[0], has_moderators=kind.family is Normal).population()
        object.__setattr__(self, "hyperprior", fullest.read_hyperprior(self.hyperprior))

    def _reading(self, extras: Data) -> tuple[Reading, ConjugateModel[Any]]:
        """How to read rows with these arguments, and the model that computes their statistics."""
        model, X = self.model, extras.get("X")
        if isinstance(model, ConjugateModel):
            reading = Reading(type(model), "model", X is not None)
        elif issubclass(model, NormalMean) and extras.get("sigma") is None:
            reading = Reading(model, "estimated", X is not None)
        else:
            reading = Reading(model, "rows" if model.known else "model", X is not None)
        reading.population()  # which refuses what cannot be pooled, before any row is read
        try:
            if X is not None and not is_lazy(X):
                numeric(X, "X")
        except (TypeError, ValueError) as error:
            advice = "To encode categories, use pd.get_dummies(X, drop_first=True)."
            raise type(error)(f"{error} {advice}") from None
        return reading, reading.model(getattr(model, "setting", None))

    def _hierarchy(self, grouped: Fit[Any], reading: Reading, within: Data, rng: Seed) -> Hierarchy:
        hyperprior = reading.population().read_hyperprior(self.hyperprior)
        seed = int(generator(rng, repeatable=True).integers(2**53))
        whole = Hierarchy(grouped, reading, hyperprior, _read_within(within, grouped), seed)
        if whole.moderators and "coef" in hyperprior and hyperprior["coef"].batch_shape:
            columns = Labelled(np.zeros(whole.moderators.shape), whole.moderators)
            arrays = align({"the columns of X": columns} | hyperprior["coef"].parts("coef"))[0]
            in_order = hyperprior["coef"].from_parts(arrays, None, "coef")
            return replace(whole, hyperprior=hyperprior | {"coef": in_order})
        return whole

    def fit(
        self,
        data: Data,
        *,
        by: Data = None,
        dim: Hashable = None,
        within: Data = None,
        X: Data = None,
        random_seed: Seed = None,
        **extras: Data,
    ) -> HierarchicalFit:
        """Learn the population and its groups from data.

        Parameters
        ----------
        data, by, dim
            As in `ConjugateModel.fit`.
        within : str or list of str, optional
            The keys of ``by`` whose labels get populations of their own, such as an experiment's
            arms.
        X : table or column, optional
            Moderators by row, each the same in all rows of a group. The mean of a normal population
            is then linear in them: ``mean + X @ coef``.
        random_seed : int or Generator, optional
            Used only for a population of four or more hyperparameters, which PyMC samples. The
            fit is repeatable without it.
        **extras
            As in `ConjugateModel.fit`; and the known values of a model class, each a number or
            one for each row. `NormalMean` without ``sigma=`` estimates one for all rows.

        Returns
        -------
        HierarchicalFit
        """
        reading, model = self._reading(extras | {"X": X})
        if is_lazy(data) or not 0 < length_hint(data) <= _MAX_STUDIES:
            grouped, order = model.fit(data, by=by, dim=dim, X=X, **extras), {}
        else:
            grouped, table = fit_with_rows(model, data, by, dim, extras | {"X": X})
            order = _row_order(grouped, table.cells)
        whole = self._hierarchy(grouped, reading, within, random_seed)
        return HierarchicalFit(self, whole, {}, order)

    def fit_summary(
        self,
        *,
        n: Data,
        mean: Data,
        std: Data = None,
        by: Data = None,
        within: Data = None,
        random_seed: Seed = None,
    ) -> HierarchicalFit:
        """Learn the population and its groups from the count, mean and sd of rows.

        Parameters
        ----------
        n, mean, std, by
            As in `ConjugateModel.fit_summary`. The class `NormalMean` estimates one sigma for all
            rows, from ``std``. Other known values must be those of a model.
        within, random_seed : optional
            As in `fit`.

        Returns
        -------
        HierarchicalFit
        """
        reading, model = self._reading({})
        name = type(model).__name__
        if reading.known == "rows":
            raise TypeError(
                f"fit_summary takes no known values. Pool a model that has them, as in "
                f"Hierarchical({name}('reference', {next(iter(reading.original.known))}=...))."
            )
        if reading.known == "estimated" and std is None:
            raise TypeError(f"fit_summary needs std=, to estimate the sigma of {name}.")
        grouped = model.fit_summary(n=n, mean=mean, std=std, by=by)
        return HierarchicalFit(self, self._hierarchy(grouped, reading, within, random_seed), {})

    def loo(self, data: Data, **options: Data) -> ExactElpd:
        """Exact leave-one-group-out cross-validation, for ``az.compare``.

        The unit is a group, not a row: ``elpd_i`` is the log probability of all of a group's data,
        as that of a new group, given the other groups. The hyperprior may be improper.

        Parameters
        ----------
        data, **options
            As in `fit`.

        Returns
        -------
        ELPDData
        """
        from ..results.loo import ExactElpd

        whole = self.fit(data, **options).whole
        populations = zip(whole.members, whole.posteriors, strict=True)
        scores = np.hstack([leave_one_group_out(whole, *each) for each in populations])
        cells = np.concatenate(whole.members)
        left_out, kept_in = scores[:, cells.argsort()]
        return ExactElpd.of(left_out, kept_in, whole.group_names[np.sort(cells)], "group")

    def to_pymc(self, data: Data, **options: Data) -> pm.Model:
        """The twin: the same model in PyMC, over the raw observations, with nothing integrated out.

        Parameters
        ----------
        data, **options
            As in `fit`.

        Returns
        -------
        pm.Model
        """
        return self._twin(data, **options).build()

    def _twin(self, data: Data, random_seed: Seed = None, **extras: Data) -> HierarchicalTwin:
        from .twin import twin_of

        by, dim, within = (extras.pop(key, None) for key in ("by", "dim", "within"))
        reading, model = self._reading(extras)
        grouped, table = fit_with_rows(model, data, by, dim, extras)
        return twin_of(self._hierarchy(grouped, reading, within, random_seed), table)

    def check(
        self,
        data: Data,
        *,
        methods: Sequence[str] = ("density", "mcmc"),
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        random_seed: Seed = None,
        **options: Data,
    ) -> CheckReport:
        """Check the fit against the twin.

        The density identity tests that the groups integrate out as claimed. MCMC tests the
        marginals, unless they themselves come from draws.

        Parameters
        ----------
        data, **options
            As in `fit`.
        methods, draws, tune, chains, random_seed
            As in `bayes_dens.check`.

        Returns
        -------
        CheckReport
        """
        from ..checking.check import check_target
        from ..checking.claims import Claim

        rng = generator(random_seed)
        twin = self._twin(data, rng, **options)
        whole = twin.hierarchy
        fit = HierarchicalFit(self, whole, {})
        hyperparameters = {f"population_{name}": name for name in whole.kind.defaults}
        marginals: dict[str, Any] = {}
        if not whole.is_sampled:
            for variable, name in hyperparameters.items():
                if whole.kind.defaults[name].range != "simplex":
                    marginals[variable] = fit.population[name].plain
            marginals |= {name: each.plain for name, each in fit.marginals.items()}
        elif isinstance(methods, list | tuple) and "density" in methods:
            # Marginals from draws have a Monte Carlo error, which the test does not allow for.
            methods = [method for method in methods if method != "mcmc"]

        def draw(rng: np.random.Generator, count: int) -> dict[str, Any]:
            drawn = whole.draw(rng, count)
            return {name: drawn[name] for name in (*hyperparameters, *twin.family.unknowns)}

        title = "each group's conjugate posterior, given the population"
        claim = Claim(title, marginals, whole.log_density, draw)
        settings: Data = {"draws": draws, "tune": tune, "chains": chains, "random_seed": rng}
        return check_target(twin.compiled, claim, methods, title=repr(self), **settings)

    @classmethod
    def _restored(cls, contents: Contents, model: type | None) -> HierarchicalFit:
        """The model and its fit, from what `HierarchicalFit.save` wrote."""
        from ..conjugate.saving import model_class, restore

        tree, _, header = contents
        pooling = header["pooling"]
        original = model_class(header, model)
        reading = Reading(original, pooling["known"], pooling.get("has_moderators", False))
        if reading.known == "rows" and "log_constant" not in tree["statistics"]:  # an older file
            tree["statistics/log_constant"] = tree["statistics/n"] * np.nan
        grouped: Fit = Fit(*restore(tree, header, reader_class(reading)))
        kind = reading.population()
        own_priors = {name: from_entry(*entry) for name, entry in pooling["hyperprior"].items()}
        from_book = pooling.get("from_book", kind.book or ())  # the defaults of formats 1 and 2
        hyperprior = kind.read_hyperprior(dict.fromkeys(from_book, BDA) | own_priors)
        whole = Hierarchy(grouped, reading, hyperprior, pooling["within"], pooling["seed"])
        given: Any = original if pooling["is_class"] else whole.aligned.model
        selection, order = (dict(pooling.get(key, ())) for key in ("selection", "row_order"))
        return HierarchicalFit(cls(given, hyperprior), whole, selection, order)

    def __hash__(self) -> int:
        return hash((self.model, tuple(self.hyperprior.items())))

    def __repr__(self) -> str:
        model = self.model.__name__ if isinstance(self.model, type) else repr(self.model)
        is_book = list(self.hyperprior.values()) == [BDA, BDA]
        shown = BDA if is_book else self.hyperprior
        hyperprior = f", hyperprior={shown!r}" if shown else ""
        return f"Hierarchical({model}{hyperprior})"


def _row_order(grouped: Fit[Any], cells: Array) -> dict[Hashable, list[Hashable]]:
    """For a table with one row a group, each key's labels in the order of the rows."""
    if not grouped.groups or np.any(grouped.aligned.statistics.n > 1):
        return {}
    places = zip(grouped.groups.axes, np.unravel_index(cells, grouped.groups.shape), strict=True)
    return {axis.dim: axis.index[own].unique().tolist() for axis, own in places if axis.is_ours}


def _read_within(within: Data, grouped: Fit[Any]) -> tuple[Hashable, ...]:
    """A ``within=`` argument: the name of a key, or a list of them."""
    if within is None:
        return ()
    names = within if isinstance(within, list | tuple) else [within]
    if not all(isinstance(name, Hashable) for name in names):
        raise TypeError("within takes the names of keys of by=, as in within='arm', not columns.")
    names = tuple(dict.fromkeys(one_label(name, "within") for name in names))
    dims = grouped.aligned.labels.dims if grouped.aligned.labels else ()
    if strays := [name for name in names if name not in dims]:
        have = f"they are {listing(dims)}" if dims else "there are none"
        raise ValueError(f"within must name keys of by=, not {listing(strays)}: {have}.")
    if names and len(names) == len(dims):
        raise ValueError(
            f"within names every key ({listing(dims)}), which leaves one group in each "
            "population. Name only the keys whose groups must not be pooled."
        )
    return names
