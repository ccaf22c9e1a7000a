"""Check a claimed posterior against any PyMC model."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pymc as pm

from .._data.arguments import Seed, choice, generator, whole_number
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.layouts import frame_layouts
from ..ppl.cache import model_target
from ..ppl.draws import read_draws
from ..ppl.target import Target
from .claims import read_claim
from .comparison import blocks, summary_table
from .diagnosis import diagnose
from .inquiry import Inquiry
from .mcmc import Lengths
from .report import CheckReport

if TYPE_CHECKING:
    import xarray as xr

METHODS = ("density", "exact", "mcmc")


def check(
    model: pm.Model,
    claim: object,
    *,
    methods: Sequence[str] = METHODS,
    idata: "xr.DataTree | None" = None,
    log_evidence: float | None = None,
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
        constant. Distributions may be ours, SciPy's, PreliZ's or PyMC's ``.dist()``.
    methods : sequence of {"density", "exact", "mcmc"}
        The density identity, the comparison with the exact posterior where that can be had, and
        the comparison with draws.
    idata : DataTree, optional
        Draws that you already have. They take the place of ours, and are always judged.
    log_evidence : float, optional
        A claimed log evidence, to be tested too.
    draws, tune, chains : int, optional
        The length of each chain and of its warm-up, and their number. By default a run has 2,000
        draws a chain, and one that does not agree is repeated with 4,000.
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
    idata: "xr.DataTree | None" = None,
    log_evidence: float | None = None,
    title: str = "Check",
    variables: Sequence[str] = (),
    frame: Distribution | None = None,
    explain: bool = True,
) -> CheckReport:
    """`check` for a compiled model.

    A conjugate model also passes its closed form as ``frame``, for the names of its ``variables``,
    their labels, and where to start the chains.
    """
    methods = _read_methods(methods)
    if log_evidence is not None and not (
        isinstance(log_evidence, numbers.Real) and abs(log_evidence) < 1e308
    ):
        raise TypeError(f"log_evidence must be a finite number, not {log_evidence!r}.")
    if log_evidence is not None and frame is None and set(methods) == {"mcmc"}:
        raise ValueError("Draws cannot test log_evidence; add 'density' to methods.")
    lengths = Lengths(
        chains=whole_number(chains, "chains", 2, 64),
        draws=None if draws is None else whole_number(draws, "draws", 10),
        tune=None if tune is None else whole_number(tune, "tune", 1, 1e7),
    )
    rng = generator(random_seed)
    target = make_target()
    layouts = target.layouts() if frame is None else frame_layouts(frame, variables)
    stated = read_claim(claim, layouts, variables)
    guide = stated if stated is claim else None  # one of ours, whose draws can start the chains
    if frame is not None:
        guide = stated if claim is frame else read_claim(frame, layouts, variables)

    inquiry = Inquiry(target, layouts, stated, guide, lengths, rng)
    run = inquiry.draws(methods, None if idata is None else read_draws(idata, layouts))
    density = inquiry.density(run, log_evidence) if "density" in methods else None
    exact = (
        None if claim is frame and density else inquiry.exact(methods, run, density, log_evidence)
    )
    mcmc = None
    if run and idata is not None:
        mcmc = inquiry.judge_given(run)
    elif run and "mcmc" in methods:
        mcmc = run.result

    table = run.table if run else None
    if table is None:
        table = summary_table(blocks(layouts, stated.marginals, None), rng)
    report = CheckReport(
        title,
        stated.title,
        table.drop(columns=["stuck", "coarse"], errors="ignore"),
        density=density,
        exact=exact,
        mcmc=mcmc,
        draws=run.draws if run else None,
        layouts=layouts,
        marginals=stated.marginals,
        source="exact" if guide is stated else "claim",
    )
    if report.verdict != "disagree" or not explain:
        return report
    proofs = {result.verdict for result in (density, exact) if result} - {"not applicable"}
    if idata is not None and proofs == {"agree"}:
        return replace(report, diagnosis="the claim is right, but idata is not from this posterior")
    return replace(report, diagnosis=diagnose(target, layouts, stated))


def _read_methods(methods: Sequence[str] | str) -> list[str]:
    methods = [methods] if isinstance(methods, str) else methods
    if not isinstance(methods, list | tuple | set) or not methods:
        raise ValueError(f"methods must list some of {listing(METHODS)}, not {methods!r}.")
    return [choice(method, "Each method", METHODS) for method in methods]
