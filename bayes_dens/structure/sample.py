"""Sample a PyMC model: exactly where that can be done, and by NUTS only for the rest."""

import contextlib
import functools
import inspect
import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from .._data.arguments import Seed, generator, probability, whole_number
from .._numerics.modes import Mode
from .._numerics.posterior import MAX_COORDINATES, IntegrationError
from .._waiting import interruptible
from ..display import listing
from ..errors import ImproperError, NotConjugateError
from ..ppl.draws import MAX_DENSE, Settings
from ..ppl.graphs import require_posterior
from ..ppl.quadrature import can_integrate, searches_agree
from ..results.convergence import failure_of_draws
from .bambi import is_bambi, sample_bambi
from .existence import require_possible, require_proper
from .latent.model import size_under_links
from .plan import CollapsePlan
from .routes import Outcome, Remainder, by_integration, by_laplace_hmc, by_nuts, exactly

#: Below PyMC's logger, so that the line shows, and is silenced, with those of ``pm.sample``.
_LOG = logging.getLogger("pymc.bayes_dens")
#: If what is left reads more rows than this, NUTS is quicker than a grid in three dimensions.
_MAX_ROWS = 300
#: With more scalars than this left for each collapsed one, NUTS is quicker on the whole model.
_MAX_RATIO = 2
#: Options of ``pm.sample`` that only mean something for the whole model.
_FOR_WHOLE_MODEL = {"step", "trace", "callback", "return_inferencedata"}
#: Options that say how to run and not what, so that our own NUTS can do without them.
_OF_NO_EFFECT = {"cores", "blas_cores", "mp_ctx", "progressbar_theme"}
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
    **options: Any,
) -> xr.DataTree:
    """What ``pm.sample`` returns, but with the model's conjugate variables drawn exactly.

    They are integrated out by `collapse`. Up to three remaining scalars are drawn from a grid; more
    go to NUTS. The model's own density is compared with that of the method at every draw. If they
    differ, or anything else fails, ``pm.sample`` gets the whole model.

    Parameters
    ----------
    *model_and_draws
        The model, the number of draws, or both in that order.
    model : pm.Model, optional
        By default, the model in context.
    draws, chains : int
        The draws in each chain, and the number of chains.
    tune : int, optional
    target_accept : float, optional
        As in ``pm.sample``, if NUTS is needed.
    random_seed : int or Generator, optional
    progressbar, quiet, var_names, idata_kwargs, compute_convergence_checks
        As in ``pm.sample``.
    **options
        Any others of ``pm.sample``. They apply if a sampler is needed. With ``step``, ``trace`` or
        ``callback``, it gets the whole model.

    Returns
    -------
    DataTree
        With every variable and Deterministic. The posterior's ``attrs`` hold the ``plan`` and the
        ``method``: ``"exact"``, ``"integration"``, ``"NUTS"`` or ``"pm.sample"``. The first two add
        ``log_evidence`` and ``log_evidence_error``, if the priors are proper.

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
        options["compute_convergence_checks"] = compute_convergence_checks
        return sample_bambi(model, sample, options)
    require_posterior(model)
    plan = CollapsePlan(model, var_names)
    job = _Job(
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
        tree = job.with_pymc(model, var_names=var_names, idata_kwargs=groups)
        if not isinstance(tree, xr.DataTree):
            return tree
        outcome = Outcome("pm.sample", tree)
    else:
        _add_groups_and_select(outcome.tree, model, groups, var_names)
    attrs = outcome.tree["posterior"].attrs
    attrs |= {
        "method": outcome.method,
        "plan": "\n".join([outcome.account or repr(plan), *job.remarks]),
    }
    if outcome.evidence and _has_proper_priors(plan):
        attrs["log_evidence"], attrs["log_evidence_error"] = outcome.evidence
    attrs["sampling_time"] = time.perf_counter() - began
    return outcome.tree


@dataclass(frozen=True)
class _Job:
    """The arguments of one call. ``options`` are those that only ``pm.sample`` reads."""

    model: pm.Model
    chains: int
    draws: int
    tune: int | None
    target_accept: float | None
    rng: np.random.Generator
    progressbar: bool
    quiet: bool
    checks_convergence: bool
    options: dict[str, Any]
    #: Why methods were passed over, for the result's account.
    remarks: list[str] = field(default_factory=list)

    def follow(self, plan: CollapsePlan) -> Outcome:
        """The draws by the first method that suits what is left of the model."""
        # No collapse could leave this one few enough scalars for a grid, so none is looked for.
        is_latent = plan.terms and not plan.flat and size_under_links(plan.terms) > MAX_COORDINATES
        if is_latent and (outcome := self._as_latent_gaussian(plan)):
            return outcome
        plan.search()
        gone = f"integrated out {listing(plan.collapsed)}"
        if not plan.model.free_RVs:
            exact = exactly(plan, (self.chains, self.draws), self.rng)
            self.log(f"{gone}; nothing is left, so the draws are exact")
            return exact
        left = listing(plan.reasons)
        gone = gone if plan.collapsed else "nothing could be integrated out"
        if plan.size < math.inf and not plan.model.discrete_value_vars:
            outcome = self._without_pymc(plan)
            if outcome is not None:
                if not outcome.account:
                    self.log(f"{gone}; {left} drawn by {outcome.method}")
                return outcome
        if not _is_worth_collapsing(plan):
            raise NotConjugateError(
                "too little is conjugate to be worth it" if plan.collapsed else "none is conjugate"
            )
        self.log(f"{gone}; pm.sample gets {left}")
        return Outcome("pm.sample", plan.recover(self.with_pymc(plan.model), self.rng))

    def _without_pymc(self, plan: CollapsePlan) -> Outcome | None:
        """From a grid if it serves, else by Laplace HMC, else by our own NUTS if that gains."""
        is_few = plan.size <= MAX_DENSE
        rest = functools.cache(lambda: Remainder(plan.model, self.rng))
        flat = [name for name in plan.reasons if name in plan.flat]
        if flat and is_few and len(rest().starts):
            may_underflow = bool(plan.collapsed and not self.model.potentials)
            require_proper(rest().target, flat, rest().starts[-1], may_underflow)
        modes: list[list[Mode]] = []
        is_small = plan.size <= (2 if plan.work_left > _MAX_ROWS else MAX_COORDINATES)
        if is_small and can_integrate(rest().target):
            with contextlib.suppress(IntegrationError):
                modes = rest().search(self.chains, plan.work, self.rng)
                outcome = by_integration(plan, rest(), modes, self.draws, self.rng)
                if not searches_agree(modes):
                    _LOG.warning("bd.sample: the chains found different modes; see R-hat.")
                return outcome
        if not is_small and not self.remarks and (latent := self._as_latent_gaussian(plan)):
            return latent
        if self.options.keys() - _OF_NO_EFFECT:
            return None
        # Chains that start in different modes show by R-hat that there are several.
        distinct = list({id(mode): mode for own in modes for mode in own}.values())
        if len(distinct) < 2 and not (is_few and _is_worth_collapsing(plan) and len(rest().starts)):
            return None
        several = distinct if len(distinct) > 1 else []
        outcome = by_nuts(plan, rest(), several, self.chains, self._settings(400, 0.8), self.rng)
        if self.checks_convergence and not self.quiet:
            draws = {name: outcome.tree["posterior"][name].to_numpy() for name in plan.reasons}
            if why := failure_of_draws(draws, outcome.tree["sample_stats"]["diverging"]):
                _LOG.warning("bd.sample: %s.", why)
        return outcome

    def _as_latent_gaussian(self, plan: CollapsePlan) -> Outcome | None:
        if self.options.keys() - _OF_NO_EFFECT:
            return None
        try:
            outcome = by_laplace_hmc(plan, self.chains, self._settings(1, 0.9), self.rng)
        except NotConjugateError as error:
            self.remarks.append(f"It is not drawn by Laplace HMC: {error}.")
            return None
        self.log("the model is latent Gaussian, and is drawn by Laplace HMC")
        return outcome

    def _settings(self, tune: int, target_accept: float) -> Settings:
        """With these defaults."""
        tune = tune if self.tune is None else max(self.tune, 1)
        shown = bool(self.progressbar) and not self.quiet
        return Settings(self.draws, tune, self.target_accept or target_accept, shown)

    def with_pymc(self, model: pm.Model, **more: Any) -> xr.DataTree:
        options = self.options | more
        if self.target_accept:
            options["target_accept"] = self.target_accept
        if any("," in dim for dim in model.dim_lengths):  # nutpie would split the name there
            options.setdefault("nuts_sampler", "pymc")
        if model is not self.model and "initvals" in options:
            options["initvals"] = _only_of(model, options["initvals"])
        return pm.sample(
            self.draws,
            chains=self.chains,
            tune=self.tune,
            random_seed=self.rng,
            progressbar=self.progressbar,
            quiet=self.quiet,
            compute_convergence_checks=self.checks_convergence,
            model=model,
            **options,
        )

    def log(self, line: str) -> None:
        if not self.quiet:
            _LOG.info("bd.sample: %s.", line)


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


def _is_worth_collapsing(plan: CollapsePlan) -> bool:
    most = max(MAX_COORDINATES, _MAX_RATIO * plan.collapsed_size)
    return bool(plan.collapsed) and plan.size <= most


def _only_of(model: pm.Model, initvals: Any) -> Any:
    """Starting values, or a list of them by chain, without the collapsed variables'."""
    if not isinstance(initvals, Mapping):
        return initvals and [_only_of(model, own) for own in initvals]
    named = {getattr(key, "name", key): value for key, value in initvals.items()}
    kept = {*model.named_vars, *(value.name for value in model.value_vars)}
    return {name: value for name, value in named.items() if name in kept}


def _add_groups_and_select(
    tree: xr.DataTree, model: pm.Model, groups: Mapping[str, Any], var_names: Sequence[str] | None
) -> None:
    """Do to our own draws what ``idata_kwargs`` and ``var_names`` ask of ``pm.sample``."""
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
