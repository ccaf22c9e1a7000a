"""Check a claimed posterior against any PyMC model."""

import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pymc as pm

from .._data.arguments import Seed, check_size_limit, choice, generator, whole_number
from ..display import listing
from ..distributions.base import Distribution
from ..distributions.layouts import frame_layouts
from ..ppl.cache import model_target
from ..ppl.draws import read_draws
from ..ppl.points import join
from ..ppl.target import Target
from .claims import read_claim
from .comparison import blocks, summary_table
from .density import density_test
from .diagnosis import diagnose
from .mcmc import DRAWS, Lengths, Run, compare, mcmc_test
from .report import CheckReport

if TYPE_CHECKING:
    import xarray as xr

METHODS = ("density", "mcmc")
#: The most scalars that the MCMC test samples.
MAX_SAMPLED = 5000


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
    methods : sequence of {"density", "mcmc"}
        The density identity, the comparison with draws, or both.
    idata : DataTree, optional
        Draws that you already have; nothing is then sampled.
    log_evidence : float, optional
        A claimed log evidence, which the density identity also tests.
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
    if log_evidence is not None and frame is None and "density" not in methods:
        raise ValueError("Only the method 'density' can test log_evidence; add it to methods.")
    lengths = Lengths(
        chains=whole_number(chains, "chains", 2, 64),
        draws=None if draws is None else whole_number(draws, "draws", 10),
        tune=None if tune is None else whole_number(tune, "tune", 1, 1e7),
    )
    rng = generator(random_seed)
    target = make_target()
    layouts = target.layouts() if frame is None else frame_layouts(frame, variables)
    stated = read_claim(claim, layouts, variables)
    guide = None
    if frame is not None:
        guide = stated if claim is frame else read_claim(frame, layouts, variables)

    run: Run | None = None
    if idata is not None:
        run = compare(layouts, stated, read_draws(idata, layouts), rng)
    elif "mcmc" in methods or (stated.log_density and not stated.draw and guide is None):
        fix = "Check fewer groups at a time, or use methods=['density']."
        check_size_limit(target.graphs.size, "Each draw", fix, MAX_SAMPLED)
        count = target.graphs.size * lengths.chains * (lengths.draws or 2 * DRAWS)
        check_size_limit(count, "The draws", "Ask for fewer.", 100_000_000)
        run = mcmc_test(target, layouts, stated, guide, lengths, rng)

    density = None
    if "density" in methods:
        seen = [past.flat() for past in run.history] if run else []
        if guide and guide.draw and guide is not stated and not seen:
            seen = [guide.draw(rng, 64)]
        prior = target.prior_draws(32, rng) if frame is None and stated.log_density else None
        density = density_test(
            target, stated, rng, join(*seen) if seen else None, prior, log_evidence
        )
        if log_evidence is not None and density.verdict == "not applicable":
            density = density._replace(
                verdict="inconclusive",
                reason=f"the log evidence cannot be tested: {density.reason}",
            )

    mcmc = run.result if run and "mcmc" in methods else None
    table = run.table if run else None
    if table is None:
        table = summary_table(blocks(layouts, stated.marginals, None), rng)
    wrong = any(result and result.verdict == "disagree" for result in (density, mcmc))
    return CheckReport(
        title,
        stated.title,
        table.drop(columns=["stuck", "coarse"], errors="ignore"),
        density,
        mcmc,
        diagnose(target, layouts, stated) if wrong and explain else "",
        run.draws if run else None,
        layouts,
        stated.marginals,
        "exact" if claim is frame else "claim",
    )


def _read_methods(methods: Sequence[str] | str) -> list[str]:
    methods = [methods] if isinstance(methods, str) else methods
    if not isinstance(methods, list | tuple | set) or not methods:
        raise ValueError(f"methods must list some of {listing(METHODS)}, not {methods!r}.")
    return [choice(method, "Each method", METHODS) for method in methods]
