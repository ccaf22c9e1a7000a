"""Is this update rule right?"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from ..._data.arguments import Seed, choice, generator, whole_number
from ..._types import Array
from ..._waiting import with_progress
from ...display import array, listing
from ...distributions.base import Distribution
from ...distributions.scalar.univariate import Univariate
from ..adapters import any_distribution
from ..check import METHODS, check_target
from ..methods.closed_form import quick_closed_form
from ..methods.density import density_test
from ..methods.exact import MARGIN
from ..parameters import differences
from ..user_functions import FunctionError, as_numbers, call_on_copies, reading
from ..verdict import Finding, Report, Verdict
from .problems import Case, CaseSource, ModelProblem, OwnProblem, Trial, shrink

type Formula = Callable[..., object]

#: The most cases tried when each needs sampling, as a formula for marginals does.
_MAX_SAMPLED = 20
#: The share of cases that may be inconclusive in an "agree". A choice: a generated case may lie
#: beyond what floats resolve, which is no fault of the formula's.
_MAX_INCONCLUSIVE = 0.25


@dataclass(frozen=True, repr=False)
class Counterexample:
    """A case that the formula gets wrong.

    Attributes
    ----------
    case : dict
        The formula's arguments: ``model``, ``x`` and any extras, or those of your own generator.
    claimed
        What the formula returned, or the error that it raised.
    true
        The posterior according to the PyMC model; None if it has no known closed form.
    """

    case: Case
    claimed: object
    true: object
    reason: str

    def lines(self) -> list[str]:
        lines = []
        for key, value in self.case.items():
            numeric = np.asarray(value).dtype.kind in "biuf"
            lines.append(f"{key} = {array(value) if numeric else repr(value)}")
        alike = self.true is not None and _reprs(self.claimed) == _reprs(self.true)
        show = _in_full if alike else repr
        lines.append(f"claimed: {show(self.claimed)}")
        if self.true is not None:
            lines.append(f"true:    {show(self.true)}")
        return [*lines, self.reason]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def _reprs(claim: object) -> set[str]:
    return set(map(repr, claim.values() if isinstance(claim, Mapping) else [claim]))


def _in_full(claim: object) -> str:
    """With every digit of every parameter."""
    if isinstance(claim, Mapping):
        return "{" + ", ".join(f"{key!r}: {_in_full(part)}" for key, part in claim.items()) + "}"
    assert isinstance(claim, Distribution)
    fields = (f"{key}={np.asarray(value).tolist()}" for key, value in claim.shown().items())
    return f"{type(claim).__name__}({', '.join(fields)})"


@dataclass(frozen=True, repr=False)
class FormulaReport(Report):
    """The ``verdict`` after ``n_cases``, and the simplest ``counterexample`` or None."""

    title: str
    verdict: Verdict
    n_cases: int
    counterexample: Counterexample | None = None
    n_inconclusive: int = 0
    #: The arguments that the formula changed in place.
    changed: tuple[str, ...] = ()

    @property
    def diagnosis(self) -> str:
        """What is wrong in the counterexample, and whether the formula changes its arguments."""
        reasons = [self.counterexample.reason] if self.counterexample else []
        return "; ".join(reasons + self._notes())

    def _notes(self) -> list[str]:
        note = f"the formula changes its argument {listing(self.changed)} in place"
        return [note] if self.changed else []

    def _headlines(self) -> list[str]:
        lines = [f"no counterexample in {self.n_cases} cases"]
        if self.counterexample:
            lines = ["the simplest counterexample found:", *self.counterexample.lines()]
        elif self.n_inconclusive:
            lines[0] += f"; {self.n_inconclusive} were inconclusive"
        return [f"Formula for {self.title}: {self.verdict}", *lines, *self._notes()]


def check_formula(
    model: type | Callable[..., pm.Model],
    formula: Formula,
    cases: Callable[[np.random.Generator], Case] | None = None,
    *,
    about: str = "posterior",
    n_cases: int = 60,
    random_seed: Seed = None,
) -> FormulaReport:
    """Try an update rule on many priors, known values and data sets, against the PyMC model.

    Parameters
    ----------
    model : class or function
        A conjugate model's class. The formula is then called as ``formula(model, x)``, with
        ``trials=``, ``X=`` and other extras by name. Or a function that builds a ``pm.Model``.
    formula
        Returns the posterior, as any claim that `check` takes. If it raises or returns nonsense,
        the verdict is "disagree". It gets copies of its arguments.
    cases : function, optional
        For your own model: ``cases(rng)`` returns a dict of independent arguments, with which both
        ``model`` and ``formula`` are called.
    about : {"posterior", "predictive", "evidence"}
        What the formula returns: the posterior; the distribution of a new observation, with the
        extras of the last row; or the log evidence.
    n_cases : int
        How many cases to try.
    random_seed : int or Generator, optional
        Without one, the same cases are tried each time.

    Returns
    -------
    FormulaReport
        With the ``verdict``, and the simplest ``counterexample`` found.

    Examples
    --------
    >>> import bayes_dens as bd
    >>> def swapped(model, x):
    ...     return bd.Beta(model.prior.alpha + (1 - x).sum(), model.prior.beta + x.sum())
    >>> check_formula(bd.BetaBernoulli, swapped).counterexample
    model = BetaBernoulli(Beta(alpha=1, beta=1))
    x = [0]
    claimed: Beta(alpha=2, beta=1)
    true:    Beta(alpha=1, beta=2)
    alpha should be 1, not 2; beta should be 2, not 1
    """
    problem = _problem(model, formula, cases)
    about = choice(about, "about", tuple(_JUDGES))
    rng = generator(random_seed, repeatable=True)
    n_cases = whole_number(n_cases, "n_cases", 1, 100_000)
    pool = [problem.generate(rng, i / n_cases) for i in range(n_cases)]
    failures = []
    changed: set[str] = set()

    def run(trial: Trial) -> Finding:
        """Whatever breaks in the formula disagrees."""
        try:
            claim = call_on_copies(formula, trial.arguments, changed, 2 if trial.variables else 0)
        except FunctionError as error:
            claim = error.__cause__
            finding = Finding("disagree", f"the formula gives no answer here: {error}")
        else:
            finding = _judged(trial, claim, about, rng)
        if finding.verdict == "disagree":
            failures.append((trial, claim, finding.reason))
        return finding

    def fails(case: Case) -> bool:
        try:
            trial = problem.trial(case)
        except (ValueError, ArithmeticError):
            return False
        return run(trial).verdict == "disagree"

    undecided = sampled = 0
    for i, case in enumerate(with_progress(pool, "check_formula")):
        case, trial = _valid_trial(problem, case, rng, i / n_cases)
        finding = run(trial)
        if failures:
            shrink(case, problem, fails)
            found = _counterexample(*failures[-1], about, rng)
            return FormulaReport(problem.title, "disagree", i + 1, found, 0, tuple(sorted(changed)))
        undecided += finding.verdict != "agree"
        if (sampled := sampled + finding.sampled) >= _MAX_SAMPLED:
            break
    verdict: Verdict = "agree" if undecided <= _MAX_INCONCLUSIVE * (i + 1) else "inconclusive"
    return FormulaReport(problem.title, verdict, i + 1, None, undecided, tuple(sorted(changed)))


def _problem(model: object, formula: Formula, cases: Callable[..., Case] | None) -> CaseSource:
    if not callable(formula):
        raise TypeError(f"formula must be a function that returns the posterior, not {formula!r}.")
    if isinstance(model, type) and hasattr(model, "twin") and cases is None:
        return ModelProblem(model, formula)
    if isinstance(model, type) or not callable(model) or not callable(cases):
        raise TypeError(
            "Pass a model's class, such as bd.NormalMean, or a function that builds a pm.Model "
            f"together with cases=, a function of a random generator; not {model!r}."
        )
    return OwnProblem(model, cases)


def _valid_trial(
    problem: CaseSource, case: Case, rng: np.random.Generator, progress: float
) -> tuple[Case, Trial]:
    """Generated numbers may break a model's own rules, such as a Wishart's least ``nu``."""
    for _ in range(200 if isinstance(problem, ModelProblem) else 0):
        try:
            return case, problem.trial(case)
        except ValueError:
            case = problem.generate(rng, progress)
    return case, problem.trial(case)


def _counterexample(
    trial: Trial, claimed: object, reason: str, about: str, rng: np.random.Generator
) -> Counterexample:
    claimed = claimed.item() if isinstance(claimed, np.generic) else claimed
    if about != "posterior":
        return Counterexample(trial.arguments, claimed, None, reason)
    true: object = trial.closed_form  # which stands in only once the twin confirms it
    if true is None or _posterior(trial, true, rng).verdict != "agree":
        found = quick_closed_form(trial.target, trial.target.layouts())
        true = found.identified().posterior if found else None
    with contextlib.suppress(TypeError, ValueError):  # nonsense is shown as it is
        claimed = any_distribution(claimed) or claimed
        if isinstance(claimed, Mapping):
            claimed = {key: any_distribution(part) or part for key, part in claimed.items()}
    wrong = differences(claimed, true) if isinstance(claimed, Distribution) else []
    return Counterexample(trial.arguments, claimed, true, "; ".join(wrong) or reason)


def _judged(trial: Trial, claim: object, about: str, rng: np.random.Generator) -> Finding:
    try:
        return _JUDGES[about](trial, claim, rng)
    except FunctionError as error:
        return Finding("disagree", str(error))


def _check(trial: Trial, claim: object, methods: Sequence[str], **options: Any) -> Finding:
    """The verdict of `check` and the reason for it; "not applicable" if no method applies."""
    options |= {"variables": trial.variables, "frame": trial.closed_form, "explain": False}
    report = check_target(lambda: trial.target, claim, methods, **options)
    sampled = report.draws is not None or bool(report.parts)
    for finding in (report.density, report.exact, report.mcmc, *report.parts.values()):
        if finding and finding.verdict == report.verdict:
            return Finding(finding.verdict, finding.reason, sampled=sampled)
    return Finding("not applicable", "", sampled=sampled)


def _posterior(trial: Trial, claim: object, rng: np.random.Generator) -> Finding:
    """The first method that applies decides; most cases need no sampling."""
    derived = trial.target.graphs.model.deterministics
    with reading(claim):
        if isinstance(claim, Mapping) and any(variable.name in claim for variable in derived):
            return _check(trial, claim, METHODS, random_seed=rng)
        for factor in trial.setup(claim, rng).claim.factors:
            factor.draw(rng, 1)  # other libraries check their parameters only now
    for method in METHODS:
        finding = _check(trial, claim, [method], random_seed=rng)
        if finding.verdict != "not applicable":
            break
    return finding


def _evidence(trial: Trial, claim: object, rng: np.random.Generator) -> Finding:
    value = as_numbers(claim, "the log evidence, a number")
    if value.size != 1 or not np.isfinite(value).all():
        return Finding("disagree", "the log evidence is one finite number")
    return _check(trial, None, ["exact"], random_seed=rng, log_evidence=float(value.item()))


def _predictive(trial: Trial, claim: object, rng: np.random.Generator) -> Finding:
    """The predictive density of a value is the evidence with it, over the evidence without it."""
    if trial.with_row is None:
        observed = [rv.name for rv in trial.target.graphs.model.observed_RVs]
        named = claim if isinstance(claim, Mapping) else dict.fromkeys(observed[:1], claim)
        if not named or not set(named) <= set(observed) or (named is not claim and observed[1:]):
            raise FunctionError(f"it must return a dict of predictives of {listing(observed)}")
        with reading(claim):
            return _check(trial, named, METHODS, random_seed=rng)
    with reading(claim):
        stated = any_distribution(claim)
        if stated is None or stated.batch_shape not in ((), (1,)):
            raise TypeError("It must return the distribution of one new observation")
    stated = stated.plain
    shape = (3, *stated.batch_shape)
    if isinstance(stated, Univariate):
        values = stated.raw.ppf(((np.arange(3) + rng.uniform(0.2, 0.8, 3)) / 3).reshape(shape))
    else:
        values = stated.raw.sample(rng, shape)
    if np.isnan(values).any():
        return Finding("disagree", "the distribution's parameters are not valid")
    logs = np.ravel(stated.raw.logpdf(values))
    before = _log_evidence(trial, rng)
    tested = 0
    for value, claimed in zip(np.reshape(values, (3, *stated.event_shape)), logs, strict=True):
        if not np.all(np.abs(value) < 1e9):
            continue
        try:
            after = _log_evidence(trial.with_row(value), rng)
        except ValueError:
            return Finding("disagree", f"a new observation cannot be {array(value)}")
        true = after[0] - before[0]
        tolerance = MARGIN * (after[1] + before[1]) + 1e-8 * (1 + abs(true))
        if tolerance < 1e-3 and not abs(true - claimed) <= tolerance:
            figures = f"{np.exp(true):.8g}, not {np.exp(claimed):.8g}"
            return Finding("disagree", f"the density at {array(value)} is {figures}")
        tested += tolerance < 1e-3
    return Finding("agree" if tested else "inconclusive", "")


def _log_evidence(trial: Trial, rng: np.random.Generator) -> Array:
    """The twin's, by the density identity at our closed form, and its error; NaN if that fails."""
    result = density_test(trial.setup(trial.closed_form, rng))
    return np.where(result.verdict == "agree", [result.log_evidence, result.precision], np.nan)


_JUDGES = {"posterior": _posterior, "predictive": _predictive, "evidence": _evidence}
