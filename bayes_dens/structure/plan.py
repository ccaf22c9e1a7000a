"""A PyMC model with its conjugate variables integrated out, and the way back.

This is collapsing (Liu 1994, "The collapsed Gibbs sampler in Bayesian computations"): sample the
marginal posterior of the rest, then draw the conjugate variables from their conditionals.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Constant, ancestors

from .. import display
from .._data.arguments import Seed, generator
from .._numerics.posterior import MAX_ERROR
from .._types import Array
from ..errors import NotConjugateError
from ..ppl.draws import Draws, read_draws
from ..ppl.graphs import require_posterior
from ..ppl.identity import WIDTHS
from ..ppl.importance import total_variation
from ..ppl.points import Points, count_of
from ..ppl.submodels import exporter, require_plain, require_plain_operations, submodel
from ..ppl.target import model_target
from ..ppl.terms import Function, ModelTerms, Term, read_terms, total
from .bounded_block import BOUNDED_LAWS, BoundedBlock
from .conditionals import points_near_start, two_columns
from .discrete_block import MAX_CELLS, ChildlessBlock, DiscreteBlock, finite_supports, joint_states
from .gaussian_block import GaussianBlock
from .quadratic import can_be_gaussian
from .tracing import NotQuadraticError

#: How far from the model's start each detected conjugacy is verified, in the sampler's space. A
#: choice: scales then vary by up to exp(8), and the model's density checks every draw too.
_DISTANCES = np.resize([0.5, 1.0, 2.0, 4.0, 0.1], 2 * len(WIDTHS))
#: Gives `Points` a length where no variable is left.
_DRAW_INDEX = "<draw>"


class CollapsePlan(display.Displayed):
    """What `collapse` integrated out of a model. Print it for the rules and the reasons.

    Attributes
    ----------
    collapsed : list of str
        The variables that were integrated out.
    model : pm.Model
        The model of the other variables, which has their marginal posterior. It holds the values
        that the ``pm.Data`` had. If nothing was integrated out, it is the model itself.
    rules : dict
        For each collapsed variable, the family of its conditional.
    reasons : dict
        For each other variable, why it is left.
    size : float
        The number of scalars that are left; infinite if the model could not be read.
    collapsed_size : int
        The number that were integrated out.
    summed : list of str
        Those of the collapsed variables that are discrete.
    """

    def __init__(self, model: pm.Model, var_names: Sequence[str] | None = None) -> None:
        self.model = model
        self._wanted = model.named_vars if var_names is None else var_names
        self._names = [rv.name for rv in model.free_RVs]
        self._blocks: list[ConjugateBlock] = []
        self.terms: ModelTerms | None = None
        self.rules: dict[str, str] = {}
        self.collapsed: list[str] = []
        self.summed: list[str] = []
        self.reasons = dict.fromkeys(self._names, "no search was made")
        self.size = math.inf
        self.collapsed_size = 0
        self._attempt(self._read)

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:  # a graph can hold anything, and PyMC may still sample it
            self.reasons = dict.fromkeys(self._names, f"the model is left as it is, as {error}")

    def _read(self) -> None:
        require_plain(self.model)
        self.target = target = model_target(self.model)
        terms = read_terms(target, deterministics=True)
        require_plain_operations([term.log_density for term in terms.terms.values()])
        self._layouts = target.layouts()
        self._export = exporter(self.model)
        self._derived = {k: graph for k, graph in terms.deterministics.items() if k in self._wanted}
        self._deterministics = Function(terms.inputs, list(self._derived.values()))
        #: The variables whose prior is improper.
        self.flat = [k for k in terms.variables if terms.terms[k].law in ("flat", "half_flat")]
        #: About how many values the density of the whole, and of what is left, handles at a point.
        self.work = self.work_left = max(target.graphs.size, _largest_constant(terms))
        self.terms = terms

    def search(self) -> None:
        """Integrate the conjugate variables out. `collapse` has done so."""
        if self.terms and not self._blocks:
            self._attempt(self._integrate_out)

    def _integrate_out(self) -> None:
        assert self.terms is not None
        search = _Search(self.terms, points_near_start(self.target, _DISTANCES))
        search.run(self.model)
        if search.blocks:
            self.model = submodel(self.model, search.terms)
        self._blocks = search.blocks
        self._left = search.terms
        self.work_left = search.work
        self.rules = {name: block.rule for block in self._blocks for name in block.names}
        self.collapsed = [name for name in self._names if name in self.rules]
        self.summed = [name for name in self.collapsed if self.terms.variables[name].discrete]
        if self.summed:
            self.work = max(self.work, self.work_left)
        self.reasons = {k: search.reasons[k] for k in self._names if k in search.terms.terms}
        self.size = self.terms.size(self.reasons)
        self.collapsed_size = self.target.graphs.size - int(self.size)

    def recover(self, idata: xr.DataTree, random_seed: Seed = None) -> xr.DataTree:
        """Add exact draws of the collapsed variables, and the Deterministics, to draws of `model`.

        Parameters
        ----------
        idata : DataTree
            What a sampler returned for ``plan.model``. It is not changed.
        random_seed : int or Generator, optional

        Returns
        -------
        DataTree
            The posterior and the data of the whole model, and the other groups as they were.

        Raises
        ------
        NotConjugateError
            If the model's own density at these draws refutes the closed forms.
        """
        if not self._blocks:
            return idata.copy()
        draws = read_draws(idata, {name: self._layouts[name] for name in self.reasons})
        posterior = idata["posterior"]
        shape = (posterior.sizes["chain"], posterior.sizes["draw"])
        whole = self.complete(draws.flat(), draws.statistics, shape, generator(random_seed))
        steps = {dim: posterior[dim] for dim in ("chain", "draw")}
        recovered = whole["posterior"].to_dataset().assign_coords(steps)
        whole["posterior"] = xr.DataTree(recovered.assign_attrs(posterior.attrs))
        for group in idata.children.keys() - {"posterior", "observed_data", "constant_data"}:
            whole[group] = idata[group].copy()
        return whole

    def propose(self, rest: Points, count: int, rng: np.random.Generator) -> tuple[Points, Array]:
        """Draw the collapsed variables at ``count`` points of the ``rest``.

        Also returned is the log of the model's own density over the conditionals'. If they are
        right, that is the marginal density of the rest, whatever was drawn.
        """
        assert self.terms is not None
        points = rest | {_DRAW_INDEX: np.arange(count)}
        log_conditional = np.zeros(count)
        for block in reversed(self._blocks):
            drawn, log_density = block.propose(points, rng)
            points |= drawn
            log_conditional += log_density
        [log_joint] = Function(self.terms.inputs, [total(self.terms.terms)])(points)
        return points, np.where(np.isfinite(log_joint), log_joint - log_conditional, -np.inf)

    def complete(
        self, rest: Points, statistics: Points, shape: tuple[int, int], rng: np.random.Generator
    ) -> xr.DataTree:
        """`recover` for plain arrays, which hold one chain after another."""
        if not self._blocks:
            return self.export(rest, statistics, shape)
        points, implied = self.propose(rest, shape[0] * shape[1], rng)
        [sampled] = Function(self._left.inputs, [total(self._left.terms)])(points)
        distance = total_variation(implied - sampled)
        if not (distance <= MAX_ERROR and np.isfinite(implied).all()):
            raise NotConjugateError(
                f"{display.listing(self.collapsed)} cannot be integrated out: at these draws the "
                f"closed form is {distance:.1g} in total variation from the model's own density."
            )
        return self.export(points, statistics, shape)

    def export(self, points: Points, statistics: Points, shape: tuple[int, int]) -> xr.DataTree:
        """Draws of all variables, one chain after another, as ``pm.sample`` returns them."""
        points = points | dict(zip(self._derived, self._deterministics(points), strict=True))
        names = [*self._names, *self._derived]
        posterior = {name: points[name].reshape(shape + points[name].shape[1:]) for name in names}
        return self._export(Draws(posterior, statistics))

    def _headlines(self) -> list[str]:
        return ["Plan"]

    def _table(self) -> display.Cells:
        rows = [(k, f"integrated out: {self.rules[k]} given the rest") for k in self.collapsed]
        rows += [(k, f"left to sample: {reason}") for k, reason in self.reasons.items()]
        return ["variable", "treatment"], rows

    def __repr__(self) -> str:
        return two_columns(self._table())


def collapse(model: pm.Model | None = None) -> CollapsePlan:
    """Integrate the conjugate variables out of a PyMC model.

    Parameters
    ----------
    model : pm.Model, optional
        By default, the model in context. It is not changed.

    Returns
    -------
    CollapsePlan
        With the names of the ``collapsed`` variables, the smaller ``model``, and ``recover``.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     scale = pm.HalfNormal("scale", 1)
    ...     rate = pm.Gamma("rate", 2, 1 / scale, shape=3)
    ...     counts = pm.Poisson("counts", rate, observed=[3, 5, 0])
    >>> collapse(model)
    rate   integrated out: Gamma given the rest
    scale  left to sample: it is not conjugate once 'rate' is integrated out
    """
    model = pm.modelcontext(model)
    require_posterior(model)
    plan = CollapsePlan(model)
    plan.search()
    return plan


def _largest_constant(terms: ModelTerms) -> int:
    graphs = ancestors(term.log_density for term in terms.terms.values())
    return max((np.size(v.data) for v in graphs if isinstance(v, Constant)), default=1)


#: Composed distributions, such as a random walk, have no name and have to be tried.
_GAUSSIAN_LAWS = ("normal", "normal_walk", "multivariate_normal", "ZeroSumNormal", "flat", "")
#: PyMC's names of the distributions that PyTensor's names would not bring to mind.
_DISTRIBUTIONS = {"t": "StudentT", "halft": "HalfStudentT", "halfcauchy": "HalfCauchy"}
_TRUNCATED_LAWS = ("halfnormal", "truncated_normal", "pareto", "normal", "")


#: Variables that are integrated out together. Each kind has their ``names``, the family of their
#: conditional (``rule``), the terms ``used``, and the log of those terms' integral as a graph of
#: the other variables, ``log_marginal``. It can ``check`` the density identity, and ``propose``.
type ConjugateBlock = BoundedBlock | GaussianBlock | DiscreteBlock | ChildlessBlock


@dataclass
class _Search:
    """The ``blocks`` taken out so far, the ``terms`` that are left, and ``reasons`` by variable.

    Only variables whose children are all data, or are integrated out too, are candidates. What is
    left is then the top of the model, with its own priors. Larger candidates go first.

    Finite variables with few joint ``states`` are summed out last, since others may be conjugate
    given them. Labels with too many for that are summed out first, one by one.

    Each block is checked at the ``probe_points``, of which the first must be near the start.
    """

    terms: ModelTerms
    probe_points: Points
    blocks: list[ConjugateBlock] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    states: Points = field(default_factory=dict)

    @property
    def work(self) -> int:
        """About how many values the terms that are left handle at a point."""
        sums = [block.work for block in self.blocks if isinstance(block, DiscreteBlock)]
        return max([_largest_constant(self.terms), *sums])

    def run(self, model: pm.Model) -> None:
        discrete = [name for name, variable in self.terms.variables.items() if variable.discrete]
        for name in reversed(discrete):
            op = model[name].owner.op
            is_childless = len(self.terms.using([name])) == 1
            if is_childless and self.terms.terms[name].law and not op.ndim_supp:
                self._take(ChildlessBlock(self.terms, name, op))
        supports = finite_supports(self.terms)
        unbounded = [name for name in discrete if name not in supports]
        self.reasons = dict.fromkeys(unbounded, "it is discrete, with no known bounds")
        if not self._enumerate(supports):
            self._sum_out_labels(supports)
            self._enumerate(supports)
        self._integrate_out_continuous()
        self._sum_out_labels(supports)
        self._sum_out([name for name in supports if name in self.terms.terms], supports, False)

    def _enumerate(self, supports: dict[str, range]) -> bool:
        """Set ``states``, if the finite variables have few enough for a check at each."""
        names = [name for name in supports if name in self.terms.terms]
        states = joint_states(self.terms, names, supports) if names else {}
        if states and count_of(states) * self.work <= MAX_CELLS:
            self.states = {name: states[name] for name in names}
        return bool(self.states)

    def _sum_out_labels(self, supports: dict[str, range]) -> None:
        for name in reversed(supports):
            if name in self.terms.terms and self.terms.size([name]) > 1:
                self._sum_out([name], supports, by_element=True)

    def _sum_out(self, names: list[str], supports: dict[str, range], by_element: bool) -> None:
        self.reasons = {name: why for name, why in self.reasons.items() if name not in names}
        if names := self._without_parents_of_the_rest(names):
            try:
                self._take(block := DiscreteBlock(self.terms, names, supports, by_element))
            except (NotConjugateError, IndexError) as error:  # a state may be no valid index
                self.reasons |= dict.fromkeys(names, str(error))
                return
            for name in self.terms.names_in([block.log_marginal]):
                if not self.terms.variables[name].discrete:
                    self.reasons[name] = f"it is not conjugate once {names[-1]!r} is summed out"

    def _integrate_out_continuous(self) -> None:
        whole = self.terms
        continuous = [name for name, variable in whole.variables.items() if not variable.discrete]
        gaussian = [name for name in continuous if can_be_gaussian(whole, name)]
        candidates = [[name] for name in reversed(continuous) if name not in gaussian]
        for names in sorted([gaussian, *candidates], key=whole.size, reverse=True):
            for name in names:
                if name not in self.reasons and (reason := self._objection(name, whole)):
                    self.reasons[name] = reason
            while names := self._without_parents_of_the_rest(names):
                try:
                    self._integrate_out(names)
                    break
                except NotQuadraticError as error:  # the others get another try
                    self.reasons |= error.reasons
                except NotConjugateError as error:
                    self.reasons |= dict.fromkeys(names, str(error))

    def _without_parents_of_the_rest(self, names: list[str]) -> list[str]:
        for name in reversed(names):
            if name not in self.reasons:
                children = [k for k in self.terms.using([name]) if k in self.terms.variables]
                if left := [k for k in children if k not in names or k in self.reasons]:
                    self.reasons[name] = f"{left[0]!r} depends on it, and is not integrated out"
        return [name for name in names if name not in self.reasons]

    def _objection(self, name: str, whole: ModelTerms) -> str | None:
        """Why a variable is not worth trying. ``whole`` has the terms as they first were."""
        terms = self.terms
        law = terms.terms[name].law
        unknown_prior = f"its {_DISTRIBUTIONS.get(law, law)} prior is in no conjugate family"
        used = terms.using([name])
        below = [block for block in self.blocks if _marginal_name(block) in used]
        if can_be_gaussian(terms, name):
            return None if law in _GAUSSIAN_LAWS else unknown_prior
        if below:
            involved = terms.names_in(term.log_density for term in used.values())
            children = [child for child in whole.using([name]) if child in below[0].names]
            # The rates before and after a switchpoint share a term, but no row.
            switched = isinstance(below[0], BoundedBlock) and self.states.keys() & involved
            if law not in BOUNDED_LAWS or not (involved == [name] or (switched and not children)):
                gone = (children or below[0].names)[-1]
                return f"it is not conjugate once {gone!r} is integrated out"
        return None if law in BOUNDED_LAWS + _TRUNCATED_LAWS else unknown_prior

    def _integrate_out(self, names: list[str]) -> None:
        """Put their integral in place of the variables' terms, or raise `NotConjugateError`."""
        terms = self.terms
        involved = terms.names_in(term.log_density for term in terms.using(names).values())
        states = self.states if self.states.keys() & involved else {}
        if can_be_gaussian(terms, names[0]):
            self._take(GaussianBlock(terms, names, states))
        else:
            near_start = {name: values[0] for name, values in self.probe_points.items()}
            self._take(BoundedBlock(terms, names[0], near_start, states))

    def _take(self, block: ConjugateBlock) -> None:
        terms = self.terms
        block.check(self.probe_points)
        self.blocks.append(block)
        left = {name: term for name, term in terms.terms.items() if name not in block.used}
        left[_marginal_name(block)] = Term(block.log_marginal, "marginal")
        self.terms = replace(terms, terms=left)


def _marginal_name(block: ConjugateBlock) -> str:
    """The name of the term that a block leaves behind."""
    return f"{block.names[-1]}_integrated_out"
