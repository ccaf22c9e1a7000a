"""Cases for a formula, from a conjugate model's class or a user's generator, and simpler ones."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm

from ..._data.arrays import BINARY, REAL, Domain
from ..._types import Array, Shape
from ...distributions.base import Distribution
from ...ppl.graphs import Graphs, building
from ...ppl.target import Target
from ...results.export import frame_layouts
from ..claims import CheckSetup, read_claim
from ..user_functions import accepts

#: Round numbers, simplest first.
ROUND = np.array([0, 1, 2, 3, -1, 4, 5, 0.5, -2, 6, 10, 0.1, -3, 8, 20, 0.2, -10, 50, 100, 0.01])
#: The most cases tried while shrinking. A choice: it bounds the wait, at a few milliseconds each.
_BUDGET = 400

type Case = dict[str, Any]
#: A source of cases. Each has the ``rows``, whose length varies from case to case, and the round
#: ``values`` that an entry may take. ``generate`` gives a case, less simple as ``progress`` goes
#: from 0 to 1, and ``trial`` raises ValueError if a case is not valid for the model.
type CaseSource = ModelProblem | OwnProblem


class Trial(NamedTuple):
    """A valid case: its PyMC side, the formula's arguments, and any closed form of ours."""

    target: Target
    #: By name. A conjugate model, which has ``variables``, and its data go first, by position.
    arguments: Case
    variables: tuple[str, ...] = ()
    closed_form: Distribution | None = None
    #: The same case with one more observation, uncensored, which has the extras of the last row.
    with_row: Callable[[Array], "Trial"] | None = None

    def setup(self, claim: object, rng: np.random.Generator) -> CheckSetup:
        """A claimed posterior, matched to the model's variables."""
        frame = self.closed_form
        layouts = self.target.layouts() if frame is None else frame_layouts(frame, self.variables)
        return CheckSetup(self.target, layouts, rng, read_claim(claim, layouts, self.variables))


class ModelProblem:
    """Round priors, known values and data for a `ConjugateModel`, from what its class declares.

    That is its prior's ``family``, and the domains of ``known`` values, ``data`` and ``extras``.
    """

    def __init__(self, kind: Any, formula: Callable[..., object]) -> None:
        self.kind = kind
        self.title = kind.__name__
        takes = inspect.signature(formula).parameters
        asked = kind.extras if any(p.kind is p.VAR_KEYWORD for p in takes.values()) else takes
        extras = {k: c for k, c in kind.extras.items() if c.default is None or k in asked}
        if not accepts(formula, None, None, **dict.fromkeys(extras)):
            wanted = ", ".join(["model", "x", *extras])
            raise TypeError(f"A formula for {self.title} must take ({wanted}).")
        defaults = inspect.signature(kind).parameters
        optional = {k for k, p in defaults.items() if p.default not in (p.empty, None)}
        names = {"chol": getattr(kind.family, "matrix_name", "")}
        self.prior = {names.get(key, key): p for key, p in kind.family.parameters.items()}
        self.known = {k: p for k, p in kind.known.items() if k not in optional}
        self.columns = {"x": kind.data, **extras}
        self.specs: dict[str, Any] = {f"prior {k}": p for k, p in self.prior.items()}
        self.specs |= self.known | self.columns
        self.rows = list(self.columns)

    def values(self, key: str) -> Array:
        domain: Domain = self.specs[key].domain
        return ROUND[domain.contains(ROUND)]

    def generate(self, rng: np.random.Generator, progress: float) -> Case:
        size = 2 + int(progress > 0.5)
        length = int(rng.integers(1, 4 + int(30 * progress)))
        case = {}
        for key, spec in self.specs.items():
            options = self.values(key)
            options = options[: max(4, round(2 * progress * len(options)))]
            shape = (size,) * spec.ndim
            shape = (length, *shape) if key in self.columns else shape
            case[key] = rng.choice(options, shape)
            if getattr(spec, "kind", None) == "category":
                case[key] %= size
            if spec.ndim == 2:  # positive definite, by a dominant diagonal
                half = rng.integers(-1, 2, shape) * np.tri(size, k=-1)
                case[key] = half + half.T + np.diag(rng.choice([3.0, 4.0, 5.0, 10.0], size))
        if "trials" in case:
            case["trials"] = case["trials"] + case["x"]
        if "exposure" in case:
            case["exposure"] = np.where(case["exposure"] == 0, 1, case["exposure"])
        if "m" in case:
            case["x"] = case["x"] + case["m"]
        return case

    def trial(self, case: Case) -> Trial:
        prior = self.kind.family(**{key: case[f"prior {key}"] for key in self.prior})
        model = self.kind(prior, **{key: case[key] for key in self.known})
        columns = {}
        for key, column in self.columns.items():
            flag = key != "x" and column.domain is BINARY
            columns[key] = case[key].astype(bool if flag else int if column.domain.whole else float)
        arguments = {"model": model} | columns
        x = columns.pop("x")
        target, posterior = model._twin_and_posterior(x, columns)  # noqa: SLF001
        with_row = functools.partial(self._with_row, case)
        return Trial(target, arguments, tuple(model.unknowns), posterior, with_row)

    def _with_row(self, case: Case, value: Array) -> Trial:
        self.kind.data.domain.require(np.asarray(value, dtype=float), "The new observation")
        row = {key: case[key][-1] for key in self.columns} | {"x": value}
        if "censored" in row:
            row["censored"] = 0
        return self.trial(case | {k: np.concatenate([case[k], [v]]) for k, v in row.items()})


class OwnProblem:
    """A user's function that builds a ``pm.Model`` from a case, and their generator of cases."""

    def __init__(self, build: Callable[..., pm.Model], generate: Callable[..., Case]) -> None:
        self.build = building()(build)
        self.source = generate
        self.title = getattr(build, "__name__", "model")
        self.seen: dict[str, list[Array]] = {}

    @property
    def rows(self) -> list[str]:
        return [key for key, seen in self.seen.items() if len({v.shape[:1] for v in seen}) > 1]

    def values(self, key: str) -> Array:
        """Round values within the range that the generator has produced."""
        seen = np.concatenate([values.ravel() for values in self.seen.get(key, [ROUND[:0]])])
        whole = bool(np.all(seen == np.round(seen)))
        inside = Domain("", seen.min(initial=np.inf), seen.max(initial=-np.inf), whole=whole)
        return ROUND[inside.contains(ROUND)]

    def generate(self, rng: np.random.Generator, progress: float) -> Case:
        case = self.source(rng)
        if not isinstance(case, Mapping):
            raise TypeError(f"cases(rng) must return a dict of arguments, not {case!r}.")
        for key, value in case.items():
            if np.asarray(value).dtype.kind in "iuf":
                self.seen.setdefault(key, []).append(np.asarray(value, dtype=float))
        return dict(case)

    def trial(self, case: Case) -> Trial:
        target = Target(Graphs(self.build(**case)))
        if not REAL.holds(target.log_density(target.initial())):
            raise ValueError(f"The model's density is zero at its starting point, for {case}.")
        return Trial(target, case)


def shrink(case: Case, problem: CaseSource, fails: Callable[[Case], bool]) -> None:
    """Drop rows and put in rounder numbers for as long as the case still ``fails``.

    This is the shrinking of property-based testing. Each case that fails is simpler than the last.
    """
    budget = _BUDGET
    for _ in range(3):
        start = case
        while budget > 0 and (fewer := next(filter(fails, _fewer_rows(case, problem.rows)), None)):
            case = fewer
            budget -= 1
        for key in list(case):
            options = problem.values(key)
            for place in np.ndindex(np.shape(case[key])):
                for simpler in _rounder(case, key, place, options, key not in problem.rows):
                    if (budget := budget - 1) > 0 and fails(simpler):
                        case = simpler
                        break
        if case is start:
            break


def _fewer_rows(case: Case, rows: list[str]) -> Iterator[Case]:
    length = max((len(case[key]) for key in rows), default=0)
    together = [key for key in rows if len(case[key]) == length]
    places = np.arange(length)
    choices = [places[:1], places[: length // 2], places[length // 2 :]]
    for keep in [*choices, *(np.delete(places, i) for i in range(min(length, 12)))]:
        if 0 < len(keep) < length:
            yield case | {key: np.asarray(case[key])[keep] for key in together}


def _rounder(case: Case, key: str, place: Shape, options: Array, matrix: bool) -> Iterator[Case]:
    values = np.asarray(case[key])
    if not len(options):
        return
    current = values[place]
    symmetric = matrix and values.ndim == 2 and np.array_equal(values, values.T)
    for option in [*options[:6], float(f"{current:.1g}"), float(f"{current:.2g}")]:
        if option == current:
            return
        changed = values.copy()
        changed[place] = changed[place[::-1] if symmetric else place] = option
        yield case | {key: changed if changed.ndim else changed.item()}
