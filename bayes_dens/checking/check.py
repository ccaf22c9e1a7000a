"""Check a claimed posterior against any PyMC model: which method runs when, and the report."""

import functools
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace

import arviz_base  # noqa: F401  It inspects the stack as it loads, which is slow in a deep one.
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from .._data.arguments import Seed, choice, generator, whole_number
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.scalar.univariate import Univariate
from ..ppl.draws import read_draws
from ..ppl.identity import FLOOR
from ..ppl.points import join
from ..ppl.target import Target, model_target
from ..results.export import frame_layouts
from . import rounding
from .claims import CheckSetup, Claim, read_claim
from .methods import distance, mcmc
from .methods.comparison import McmcResult, blocks, summary_table
from .methods.density import DensityResult, density_test
from .methods.derived import derived_test, split_claim
from .methods.exact import ExactResult, Truth, exact_posterior, exact_test
from .parameters import diagnose
from .report import CheckReport, of_broken_function
from .user_functions import FunctionError
from .verdict import Discrepancy, Finding, Verdict, combined, unless_settled

METHODS = ("density", "exact", "mcmc")


def check(
    model: pm.Model,
    claim: object = None,
    *,
    methods: Sequence[str] = METHODS,
    idata: xr.DataTree | None = None,
    log_evidence: float | None = None,
    digits: int | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    random_seed: Seed = None,
) -> CheckReport:
    """Is ``claim`` the posterior of ``model``?

    Parameters
    ----------
    model : pm.Model
    claim
        A distribution of all free variables; a dict of marginals by variable name, for some or all
        of them; or a function of the variables, by name, that returns the log density up to a
        constant. Distributions may be ours, SciPy's, PreliZ's or PyMC's ``.dist()``. The dict may
        also name a ``Deterministic``, or an observed variable for the predictive of new data.
    methods : sequence of {"density", "exact", "mcmc"}
        The density identity, the comparison with the exact posterior where that can be had, and
        the comparison with draws.
    idata : DataTree, optional
        Draws that you already have. They take the place of ours, and are always judged.
    log_evidence : float, optional
        A claimed log evidence, to be tested too, or without a ``claim`` alone.
    digits : int, optional
        Accept parameters and a log evidence that are right to so many significant digits.
        If those are too few to resolve the posterior, the verdict is inconclusive.
    draws, tune, chains : int, optional
        The length of each chain and of its warm-up, and their number. By default a run has 2,000
        draws a chain, or 1,000 where the identity tests one of our own closed forms. One that
        does not agree is repeated with 4,000.
    random_seed : int or Generator, optional

    Returns
    -------
    CheckReport
        With the ``verdict``: "agree", "disagree" or "inconclusive".

    Examples
    --------
    >>> import pymc as pm, scipy.stats
    >>> with pm.Model() as coin:
    ...     heads = pm.Binomial("heads", 50, pm.Beta("p", 2, 2), observed=14)
    >>> check(coin, {"p": scipy.stats.beta(16, 38)}, methods=["density"]).verdict
    'agree'
    """
    return check_target(
        lambda: model_target(model),
        claim,
        methods,
        draws=draws,
        tune=tune,
        chains=chains,
        random_seed=random_seed,
        idata=idata,
        log_evidence=log_evidence,
        digits=digits,
    )


def check_target(
    make_target: Callable[[], Target],
    claim: object,
    methods: Sequence[str] | str,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    random_seed: Seed = None,
    idata: xr.DataTree | None = None,
    log_evidence: float | None = None,
    digits: int | None = None,
    title: str = "Check",
    variables: Sequence[str] = (),
    frame: Distribution | None = None,
    explain: bool = True,
) -> CheckReport:
    """`check` for a compiled model.

    A conjugate model also passes its closed form as ``frame``, for the names of its ``variables``,
    their labels, and where to start the chains. Unless ``explain``, the report has no distance and
    no diagnosis.
    """
    methods = _read_methods(methods)
    finite = isinstance(log_evidence, numbers.Real) and abs(log_evidence) < 1e308
    if log_evidence is not None and not finite:
        raise TypeError(f"log_evidence must be a finite number, not {log_evidence!r}.")
    if log_evidence is not None and frame is None and set(methods) == {"mcmc"}:
        raise ValueError("Draws cannot test log_evidence; add 'density' to methods.")
    chains = whole_number(chains, "chains", 2, 64)
    draws = None if draws is None else whole_number(draws, "draws", 10)
    tune = None if tune is None else whole_number(tune, "tune", 1, 1e7)
    digits = None if digits is None else whole_number(digits, "digits", 1, 15)
    rng = generator(random_seed)
    target = make_target()
    layouts = target.layouts() if frame is None else frame_layouts(frame, variables)
    claim, derived = split_claim(claim, target)
    alone = claim is None and (derived or log_evidence is not None)
    if claim is None and not alone and idata is not None:
        raise TypeError("There is no claim. To judge draws alone, use check_draws(model, idata).")
    stated = Claim("") if alone else read_claim(claim, layouts, variables)
    expected = stated if stated is claim else None  # users do not pass a `Claim`; our fits do
    if frame is not None:
        expected = stated if claim is frame else read_claim(frame, layouts, variables)
    lengths = chains, draws, tune
    setup = CheckSetup(target, layouts, rng, stated, expected, methods, log_evidence, *lengths)
    titles = [stated.title, *(part.title for part in derived.values())]
    if alone and log_evidence is not None:
        titles.append(f"log evidence {log_evidence:.10g}")

    if digits is not None:
        titles.append(f"to {digits} significant digits")
    report = CheckReport(title, ", ".join(filter(None, titles)), layouts=layouts)
    if idata is not None:
        setup = replace(setup, given=read_draws(idata, layouts))
    try:
        if digits is None:
            report = _with_methods(report, setup, explain)
        else:
            report = _with_typed(report, setup, claim, digits)
    except FunctionError as error:
        return of_broken_function(report, "the function", error)
    return _with_derived(report, setup, derived, digits) if derived else report


def _with_typed(report: CheckReport, setup: CheckSetup, typed: object, digits: int) -> CheckReport:
    """`_with_methods` for a claim that was ``typed`` to so many digits.

    A right one gets the verdict of its unrounded self, but keeps its own distance and table.
    """
    unrounded, right, true, stated = rounding.without_rounding(setup, typed, digits)
    if not (right and stated):
        report = _with_methods(report, replace(unrounded, claim=setup.claim))
        if report.verdict != "disagree" or right:
            return report
        if right is False:
            return replace(report, diagnosis=diagnose(unrounded))
        doubt = rounding.perhaps_rounding(report.discrepancy, digits, least=10)
        return _undecided(report, doubt) if doubt else report

    report = _with_methods(report, unrounded)
    marginals = setup.claim.marginals
    table = summary_table(blocks(setup.layouts, marginals, report.draws), setup.rng)
    found = rounding.typed_distance(setup, stated, true, _is_whole(setup.claim, report.density))
    report = replace(report, summary=_shown(table), marginals=marginals, discrepancy=found)
    if report.verdict == "disagree" or found.distance < FLOOR:
        return report
    if found.distance >= rounding.MAX_DISTANCE:
        needed = rounding.digits_needed(setup, true, digits)
        return _undecided(report, rounding.too_few_digits(digits, needed, found.distance))
    reason = "the methods judged the claim without its rounding, which moves it by "
    reason += f"{found.distance:.2g} in total variation"
    verdict: Verdict = "agree" if report.verdict == "agree" else "not applicable"
    return replace(report, parts={"digits": Finding(verdict, reason)})


def _undecided(report: CheckReport, why: Finding) -> CheckReport:
    return replace(report, density=None, exact=None, mcmc=None, parts={"digits": why}, diagnosis="")


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=["stuck", "coarse"], errors="ignore")


def _with_methods(report: CheckReport, setup: CheckSetup, explain: bool = True) -> CheckReport:
    """Add the findings on the free variables, on any of the user's draws, and on the evidence."""
    claim = setup.claim
    empty = not (claim.marginals or claim.log_density)
    setup = replace(setup, methods=["exact"]) if empty else setup
    run = _draws(setup)
    truth = functools.cache(lambda: exact_posterior(setup, run.draws.flat() if run.draws else None))
    density = _density(setup, run) if "density" in setup.methods else None
    exact = _exact(setup, density, truth)
    refuted = combined(filter(None, (density, exact))) == "disagree"
    if refuted and claim is not setup.expected and rounding.from_single_precision(setup):
        setup = replace(setup, single=True)
        density = _density(setup, run) if density else None
        exact = _exact(setup, density, truth)
    sampled = unless_settled(run.result, density, exact) if "mcmc" in setup.methods else None
    if setup.given:
        sampled = mcmc.judge_unclaimed(setup, run, truth)
    table = run.table
    if table is None:
        table = summary_table(blocks(setup.layouts, claim.marginals, None), setup.rng)
    source = "exact" if setup.expected is claim else "claim"
    report = replace(report, density=density, exact=exact, mcmc=sampled, draws=run.draws)
    report = replace(report, summary=_shown(table), marginals=claim.marginals, source=source)
    if explain and not empty:
        report = replace(report, discrepancy=_discrepancy(setup, report, truth, run))
    if report.verdict != "disagree" or not explain:
        return report
    if setup.given and combined(filter(None, (density, exact))) == "agree":
        return replace(report, diagnosis="the claim is right, but idata is not from this posterior")
    return replace(report, diagnosis=diagnose(setup))


def _discrepancy(
    setup: CheckSetup, report: CheckReport, truth: Truth, run: mcmc.McmcRun
) -> Discrepancy:
    """How far the claim is from the truth: as a whole if it is one, or in its worst part."""
    claim, density, exact = setup.claim, report.density, report.exact
    ours = claim is setup.expected
    holds = density and density.verdict == "agree"
    if holds and (claim.factors or ours):
        return Discrepancy(0.0)
    known = truth() if exact or (density and not ours) else None
    if not (source := known or (run.draws and not run.problem and run.draws.flat())):
        return Discrepancy()
    whole = _is_whole(claim, density)
    found = distance.from_truth(setup, source, whole)
    if holds:
        return found._replace(distance=0.0)
    if exact and not whole and not all(isinstance(f.source, Univariate) for f in claim.factors):
        return found._replace(distance=float(np.fmax(found.distance, exact.distance)))
    return found


def _is_whole(claim: Claim, density: DensityResult | None) -> bool:
    """Whether the claim stands for the joint posterior, and not only for some marginals."""
    joint = density.verdict != "not applicable" if density else len(claim.factors) < 2
    return joint and claim.log_density is not None


def _draws(setup: CheckSetup) -> mcmc.McmcRun:
    """The user's draws or our own. A function needs some, to say where its mass is."""
    claim, expected, methods = setup.claim, setup.expected, setup.methods
    # The identity tests the dependence in a claim that is one whole, and far more sharply.
    whole = len(claim.factors) == 1 and (expected or not claim.factors[0].batch)
    dependence = not ("density" in methods and claim.log_density and whole)
    if setup.given:
        return mcmc.judge_draws(setup, setup.given, dependence)
    if "mcmc" in methods or ("density" in methods and not (claim.factors or expected)):
        return mcmc.mcmc_test(setup, dependence, confirming=not dependence and expected is claim)
    return mcmc.McmcRun(McmcResult("not applicable", "nothing was sampled"))


def _density(setup: CheckSetup, run: mcmc.McmcRun) -> DensityResult:
    """The identity, probed wherever the claim, the sampler or the prior has mass."""
    claim, expected, rng = setup.claim, setup.expected, setup.rng
    seen = [past.flat() for past in run.history]
    if expected and expected.draw and expected is not claim and not seen:
        seen = [expected.draw(rng, 64)]
    prior = setup.target.prior_draws(32, rng) if claim.log_density and not expected else None
    return density_test(setup, join(*seen) if seen else None, prior)


def _exact(setup: CheckSetup, density: DensityResult | None, truth: Truth) -> ExactResult | None:
    """The exact test, of whatever the identity has left open."""
    claim, methods = setup.claim, setup.methods
    if density and (density.verdict == "disagree" or (setup.expected is claim and claim.factors)):
        return None
    settled = density and density.verdict == "agree" and claim.draw
    evidence = setup.log_evidence if not settled and (density or "exact" in methods) else None
    if evidence is None and not ("exact" in methods and claim.factors):
        return None
    if settled and (setup.expected or setup.target.graphs.size > 2):
        return None  # only the normalising constant is left, which is worth a quick quadrature
    result = exact_test(setup, truth(), evidence)
    return None if settled and result.verdict == "not applicable" else result


def _with_derived(
    report: CheckReport, setup: CheckSetup, claims: dict[str, Claim], digits: int | None
) -> CheckReport:
    """Add the findings on deterministics and predictives."""
    truth = None if set(setup.methods) == {"mcmc"} else exact_posterior(setup)
    failed = Finding("inconclusive", "there is no exact posterior; add 'mcmc' to methods")
    found = mcmc.reference_posterior(setup, truth) if truth or "mcmc" in setup.methods else failed
    if isinstance(found, Finding):
        return replace(report, parts=report.parts | dict.fromkeys(claims, found))
    parts = {name: derived_test(setup, name, claim, found) for name, claim in claims.items()}
    worst = distance.worst_of([report.discrepancy, *(part.discrepancy for part in parts.values())])
    for name, part in parts.items():
        if digits is not None and part.verdict == "disagree":
            parts[name] = rounding.perhaps_rounding(part.discrepancy, digits) or part
    wrong = [f"{k}: {part.reason}" for k, part in parts.items() if part.verdict == "disagree"]
    diagnosis = "; ".join(filter(None, [report.diagnosis, *wrong]))
    return replace(report, parts=report.parts | parts, discrepancy=worst, diagnosis=diagnosis)


def _read_methods(methods: Sequence[str] | str) -> list[str]:
    methods = [methods] if isinstance(methods, str) else methods
    if not isinstance(methods, list | tuple | set) or not methods:
        raise ValueError(f"methods must list some of {listing(METHODS)}, not {methods!r}.")
    return [choice(method, "Each method", METHODS) for method in methods]
