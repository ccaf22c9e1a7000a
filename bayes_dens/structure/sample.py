"""Sample a PyMC model: exactly where that can be done, and by NUTS only for the rest."""

import inspect
import time
from collections.abc import Mapping, Sequence
from typing import Any

import arviz_base  # noqa: F401  It inspects the stack as it loads, which is slow in a deep one.
import numpy as np
import pymc as pm
import xarray as xr

from .._data.arguments import Seed, generator, probability, whole_number
from .._waiting import interruptible
from ..display import listing
from ..errors import ImproperError, NotConjugateError
from ..ppl.graphs import require_posterior
from .bambi import is_bambi, sample_bambi
from .existence import require_possible
from .job import Job
from .plan import CollapsePlan
from .relabelling import relabel_draws
from .routes import Outcome
from .symmetry import find_components

#: Options of ``pm.sample`` that only mean something for the whole model.
_FOR_WHOLE_MODEL = {"step", "trace", "callback", "return_inferencedata"}
#: The groups of ``idata_kwargs`` that can be added to any draws, and how.
_ADDED_GROUPS = {
    "log_likelihood": pm.stats.compute_log_likelihood,
    "log_prior": pm.stats.compute_log_prior,
}
#: The transforms that leave a prior as it is. Others, such as an order, cut off part of its mass.
_MASS_KEEPING = {"simplex", "zerosum", "cholesky-cov-packed"}


@interruptible()
def sample(
    *model_and_draws: pm.Model | int | None,
    model: pm.Model | None = None,
    draws: int = 1000,
    chains: int | None = 4,
    tune: int | None = None,
    target_accept: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    quiet: bool = False,
    var_names: Sequence[str] | None = None,
    idata_kwargs: Mapping[str, Any] | None = None,
    compute_convergence_checks: bool = True,
    relabel: bool = True,
    **options: Any,
) -> xr.DataTree:
    """What ``pm.sample`` returns, but with the model's conjugate variables drawn exactly.

    They are integrated out by `collapse`, and finite discrete variables are summed out. Up to three
    remaining scalars are drawn from a grid. More are drawn by independence Metropolis in a mixture,
    by Laplace HMC in a latent Gaussian model, and otherwise by NUTS. The model's own density checks
    each method. If that or anything else fails, ``pm.sample`` gets the whole model.

    Parameters
    ----------
    *model_and_draws
        The model, the number of draws, or both in that order.
    model : pm.Model or bambi.Model, optional
        By default, the model in context.
    draws, chains : int
        The draws in each chain, and the number of chains.
    tune : int, optional
    target_accept : float, optional
        As in ``pm.sample``, for NUTS and Laplace HMC. For the latter, ``target_accept`` is 0.9.
    random_seed : int or Generator, optional
    progressbar, quiet, var_names, idata_kwargs, compute_convergence_checks
        As in ``pm.sample``.
    relabel : bool
        Whether a mixture's exchangeable components come in one order. If not, each draw has them in
        a random order, which is the symmetric posterior.
    **options
        Any others of ``pm.sample``. They apply if a sampler is needed. With ``step``, ``trace`` or
        ``callback``, it gets the whole model.

    Returns
    -------
    DataTree
        With every variable and Deterministic. The posterior's ``attrs`` hold the ``plan`` and the
        ``method``: ``"exact"``, ``"integration"``, ``"independence Metropolis"``,
        ``"Laplace HMC"``, ``"NUTS"`` or ``"pm.sample"``. The first four add ``log_evidence`` and
        ``log_evidence_error``, if the priors are proper. ``relabelled`` states the order of a
        mixture's components, if they were put in one.

    Raises
    ------
    ValueError
        If the data is impossible, or (`ImproperError`) a flat prior leaves the posterior improper.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     rate = pm.Gamma("rate", 2, pm.HalfNormal("scale", 1), shape=3)
    ...     counts = pm.Poisson("counts", rate, observed=[3, 5, 0])
    >>> idata = sample(model, random_seed=1)
    >>> idata.posterior["rate"].shape, idata.posterior.attrs["method"]
    ((4, 1000, 3), 'integration')
    """
    began = time.perf_counter()
    model, draws = _model_and_draws(model_and_draws, model, draws)
    if is_bambi(model):
        options |= {"draws": draws, "chains": chains, "tune": tune, "target_accept": target_accept}
        options |= {"random_seed": random_seed, "progressbar": progressbar, "quiet": quiet}
        options |= {"var_names": var_names, "idata_kwargs": idata_kwargs}
        options |= {"compute_convergence_checks": compute_convergence_checks, "relabel": relabel}
        return sample_bambi(model, sample, options)
    require_posterior(model)
    plan = CollapsePlan(model, var_names)
    job = Job(
        model,
        4 if chains is None else whole_number(chains, "chains", least=1),
        whole_number(draws, "draws", least=1),
        None if tune is None else whole_number(tune, "tune"),
        None if target_accept is None else probability(target_accept, "target_accept"),
        generator(random_seed),
        progressbar,
        quiet,
        compute_convergence_checks,
        _checked(options, var_names, model),
        find_components(plan),
    )
    groups = dict(idata_kwargs or {})
    special = sorted(_FOR_WHOLE_MODEL & job.options.keys() | groups.keys() - _ADDED_GROUPS.keys())
    try:
        if special:
            plan.search()
            raise NotConjugateError(f"{listing(special)} needs all variables to be sampled")
        outcome = job.follow(plan)
    except ImproperError:
        raise
    except Exception as error:  # whatever went wrong here, PyMC may still sample the model
        reason = str(error).rstrip(".") or type(error).__name__
        job.remarks.append(f"The whole model is left to pm.sample: {reason}.")
        if plan.terms and "initvals" not in job.options:
            require_possible(plan.target, plan.terms, job.rng)
        job.log(f"nothing is integrated out ({reason}), so pm.sample gets the whole model")
        names = var_names
        if job.components and var_names is not None:  # relabelling reads all variables
            names = list({*var_names, *(rv.name for rv in model.free_RVs)})
        later = {key: groups.pop(key) for key in _ADDED_GROUPS if job.components and key in groups}
        tree = job.with_pymc(model, var_names=names, idata_kwargs=groups)
        if not isinstance(tree, xr.DataTree):
            return tree
        outcome, groups = Outcome("pm.sample", tree), later
    orders = []
    if job.components:
        try:
            orders = relabel_draws(outcome.tree, job.components, relabel, job.rng)
        except (IndexError, ValueError) as error:  # a permuted point may not fit the graph
            job.remarks.append(f"The draws are not relabelled: {str(error).rstrip('.')}.")
    job.check(plan, outcome)
    _add_groups_and_select(outcome.tree, model, groups, var_names)
    attrs = outcome.tree["posterior"].attrs
    attrs |= {
        "method": outcome.method,
        "plan": "\n".join([outcome.account or repr(plan), *job.remarks, *orders]),
    }
    if orders and relabel:
        attrs["relabelled"] = " ".join(orders)
    if outcome.evidence and _has_proper_priors(plan):
        attrs["log_evidence"], attrs["log_evidence_error"] = outcome.evidence
    attrs["sampling_time"] = time.perf_counter() - began
    return outcome.tree


def _model_and_draws(
    given: tuple[Any, ...], model: pm.Model | None, draws: int
) -> tuple[pm.Model, int]:
    """``pm.sample`` takes the draws first, and this also takes the model before them."""
    if given and not isinstance(given[0], int | float | np.number):
        model, given = given[0], given[1:]
    if len(given) > 1:
        raise TypeError("Only the model and draws go by position; name the other arguments.")
    return pm.modelcontext(model), given[0] if given else draws


def _checked(
    options: dict[str, Any], var_names: Sequence[str] | None, model: pm.Model
) -> dict[str, Any]:
    """The options that differ from ``pm.sample``'s defaults. It may never run to refuse any."""
    defaults = {k: p.default for k, p in inspect.signature(pm.sample).parameters.items()}
    defaults |= {step.name: None for step in pm.step_methods.STEP_METHODS}
    if unknown := [name for name in options if name not in defaults]:
        raise TypeError(f"Neither bd.sample nor pm.sample has an argument {listing(unknown)}.")
    if missing := [name for name in var_names or () if name not in model.named_vars]:
        raise ValueError(f"var_names has {listing(missing)}, which the model does not.")
    return {name: value for name, value in options.items() if value is not defaults[name]}


def _add_groups_and_select(
    tree: xr.DataTree, model: pm.Model, groups: Mapping[str, Any], var_names: Sequence[str] | None
) -> None:
    """Do to the draws what ``idata_kwargs`` and ``var_names`` ask of ``pm.sample``."""
    for group, wanted in groups.items():
        if wanted:
            names = None if wanted is True else wanted
            _ADDED_GROUPS[group](tree, var_names=names, model=model, progressbar=False)
    if var_names is not None:
        posterior = tree["posterior"].to_dataset()
        tree["posterior"] = xr.DataTree(posterior[[k for k in posterior if k in var_names]])


def _has_proper_priors(plan: CollapsePlan) -> bool:
    """Whether the model's density integrates to the evidence. A Potential has no known constant."""
    variables = plan.target.variables.values()
    keeps_mass = all(v.elementwise or v.transform in _MASS_KEEPING for v in variables)
    return keeps_mass and not plan.flat and not plan.target.graphs.model.potentials
