"""Choose the method for one call of `sample`: the first that suits what is left of the model."""

import contextlib
import functools
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.stats.convergence import log_warnings, run_convergence_checks

from .._numerics.modes import Mode
from .._numerics.posterior import MAX_COORDINATES, IntegrationError
from ..display import listing
from ..errors import NotConjugateError
from ..ppl.draws import MAX_DENSE, Settings
from ..ppl.quadrature import can_integrate, searches_agree
from ..results.convergence import failure_of_draws
from .existence import require_proper
from .latent.model import size_under_links
from .mixture import MAX_SCALARS, by_independence_metropolis, search_mixture
from .plan import CollapsePlan
from .routes import Outcome, Remainder, by_integration, by_laplace_hmc, by_nuts, exactly
from .symmetry import Components

#: Below PyMC's logger, so that the line shows, and is silenced, with those of ``pm.sample``.
_LOG = logging.getLogger("pymc.bayes_dens")
#: If what is left reads more rows than this, NUTS is quicker than a grid in three dimensions.
_MAX_ROWS = 300
#: With more scalars than this left for each collapsed one, NUTS is quicker on the whole model.
_MAX_RATIO = 2
#: Options that say how to run and not what, so that our own NUTS can do without them.
_OF_NO_EFFECT = {"cores", "blas_cores", "mp_ctx", "progressbar_theme"}


@dataclass(frozen=True)
class Job:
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
    #: Of a mixture; None for any other model.
    components: Components | None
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
        is_continuous = plan.size < math.inf and not plan.model.discrete_value_vars
        if is_continuous and (outcome := self._without_pymc(plan)):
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
        """By a mixture's proposal, a grid, Laplace HMC, or our own NUTS if that gains."""
        is_few = plan.size <= MAX_DENSE
        rest = functools.cache(lambda: Remainder(plan, (self.chains, self.draws), self.rng))
        flat = [name for name in plan.reasons if name in plan.flat]
        if flat and is_few and len(rest().starts):
            may_underflow = bool(plan.collapsed and not self.model.potentials)
            require_proper(rest().target, flat, rest().starts[-1], may_underflow)
        modes: list[list[Mode]] = []
        is_small = plan.size <= (2 if plan.work_left > _MAX_ROWS else MAX_COORDINATES)
        is_small = is_small and can_integrate(rest().target)
        starts = None
        if self.components and _suits_proposal(plan, self.components, is_small):
            try:
                found = search_mixture(rest(), self.components)
                modes, starts = [found.massive()], found.points()
                return by_independence_metropolis(rest(), found)
            except IntegrationError as error:
                self.remarks.append(f"It is not drawn by independence Metropolis: {error}.")
        if is_small:
            with contextlib.suppress(IntegrationError):
                modes = rest().search(starts)
                outcome = by_integration(rest(), modes)
                if not searches_agree(modes):
                    _LOG.warning("bd.sample: the chains found different modes; see R-hat.")
                return outcome
        if not is_small and not self.remarks and (latent := self._as_latent_gaussian(plan)):
            return latent
        if self.options.keys() - _OF_NO_EFFECT:
            return None
        # Chains that start in different modes show by R-hat that there are several.
        distinct = list({id(mode): mode for own in modes for mode in own}.values())
        known = distinct if len(distinct) > 1 or self.components else []
        if not (known or (is_few and _is_worth_collapsing(plan) and len(rest().starts))):
            return None
        if len(known) > self.chains:
            _LOG.warning("bd.sample: there are %d modes, and too few chains for all.", len(known))
        return by_nuts(rest(), known, self._settings(400, 0.8))

    def check(self, plan: CollapsePlan, outcome: Outcome) -> None:
        """Warn of chains that have not mixed. A mixture's can be judged only once relabelled."""
        tree = outcome.tree
        if not self.checks_convergence or self.quiet:
            return
        if outcome.method == "NUTS":
            draws = {name: tree["posterior"][name].to_numpy() for name in plan.reasons}
            if why := failure_of_draws(draws, tree["sample_stats"]["diverging"]):
                _LOG.warning("bd.sample: %s.", why)
        elif outcome.method == "pm.sample" and self._defers_checks:
            log_warnings(run_convergence_checks(tree, self.model))

    @property
    def _defers_checks(self) -> bool:
        return bool(self.components and self.options.get("return_inferencedata", True))

    def _as_latent_gaussian(self, plan: CollapsePlan) -> Outcome | None:
        # Its one approximation would hide a mixture's other modes.
        if self.components or self.options.keys() - _OF_NO_EFFECT:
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
            compute_convergence_checks=self.checks_convergence and not self._defers_checks,
            model=model,
            **options,
        )

    def log(self, line: str) -> None:
        if not self.quiet:
            _LOG.info("bd.sample: %s.", line)


def _suits_proposal(plan: CollapsePlan, components: Components, suits_grid: bool) -> bool:
    """A grid is the surer, but would have to cover every order of the components."""
    is_periodic = any(v.transform == "circular" for v in plan.target.variables.values())
    return (
        plan.size <= MAX_SCALARS
        and not is_periodic
        and bool(components.candidates or not suits_grid)
    )


def _is_worth_collapsing(plan: CollapsePlan) -> bool:
    if plan.summed and not plan.model.discrete_value_vars:
        return True  # NUTS alone beats Metropolis within NUTS
    most = max(MAX_COORDINATES, _MAX_RATIO * plan.collapsed_size)
    return bool(plan.collapsed) and plan.size <= most


def _only_of(model: pm.Model, initvals: Any) -> Any:
    """Starting values, or a list of them by chain, without the collapsed variables'."""
    if not isinstance(initvals, Mapping):
        return initvals and [_only_of(model, own) for own in initvals]
    named = {getattr(key, "name", key): value for key, value in initvals.items()}
    kept = {*model.named_vars, *(value.name for value in model.value_vars)}
    return {name: value for name, value in named.items() if name in kept}
