"""One claim put to one model: which method runs when, and what each hands to the next."""

from dataclasses import dataclass

import numpy as np

from ..distributions.layouts import Layout
from ..ppl.draws import Draws
from ..ppl.points import join
from ..ppl.target import Target
from .claims import Claim
from .comparison import McmcResult, trouble
from .density import DensityResult, density_test
from .exact import ExactResult, Posterior, exact_posterior, exact_test
from .mcmc import Lengths, Run, compare, mcmc_test
from .reference import independent_draws, reference_test


@dataclass(frozen=True)
class Inquiry:
    """``guide`` is the closed form that a conjugate model expects of its twin."""

    target: Target
    layouts: dict[str, Layout]
    claim: Claim
    guide: Claim | None
    lengths: Lengths
    rng: np.random.Generator

    def draws(self, methods: list[str], given: Draws | None) -> Run | None:
        """The user's draws or our own. A function needs some, to say where its mass is."""
        claim = self.claim
        # The identity tests the dependence in a claim that is one whole, and far more sharply.
        whole = len(claim.factors) == 1 and (self.guide or not claim.factors[0].batch)
        dependence = not ("density" in methods and claim.log_density and whole)
        if given is not None:
            return compare(self.layouts, claim, given, dependence, self.rng)
        if "mcmc" in methods or ("density" in methods and not (claim.factors or self.guide)):
            return self._sample(dependence)
        return None

    def _sample(self, dependence: bool) -> Run:
        return mcmc_test(
            self.target, self.layouts, self.claim, self.guide, self.lengths, dependence, self.rng
        )

    def density(self, run: Run | None, log_evidence: float | None) -> DensityResult:
        """The identity, probed wherever the claim, the sampler or the prior has mass."""
        seen = [past.flat() for past in run.history] if run else []
        if self.guide and self.guide.draw and self.guide is not self.claim and not seen:
            seen = [self.guide.draw(self.rng, 64)]
        prior = None
        if self.guide is None and self.claim.log_density:
            prior = self.target.prior_draws(32, self.rng)
        evidence = log_evidence if self.claim.draw else None  # a function has no normaliser
        draws = join(*seen) if seen else None
        return density_test(self.target, self.claim, self.rng, draws, prior, evidence)

    def exact(
        self,
        methods: list[str],
        run: Run | None,
        density: DensityResult | None,
        log_evidence: float | None,
    ) -> ExactResult | None:
        """The exact test, of whatever the identity has left open."""
        verdict = density.verdict if density else "not applicable"
        settled = verdict == "agree" and self.claim.draw is not None
        if verdict == "disagree" or (density is None and "exact" not in methods):
            return None
        evidence = None if settled else log_evidence
        if evidence is None and not ("exact" in methods and self.claim.factors):
            return None
        if settled and (self.guide or self.target.graphs.size > 2):
            return None  # only the normaliser is left, which is worth a quick quadrature at most
        result = exact_test(self._truth(run), self.layouts, self.claim, self.rng, evidence)
        return None if settled and result.verdict == "not applicable" else result

    def _truth(self, run: Run | None) -> Posterior | None:
        draws = run.draws.flat() if run and run.draws else None
        return exact_posterior(self.target, self.layouts, self.guide, self.claim, draws, self.rng)

    def judge_given(self, run: Run) -> McmcResult:
        """The verdict on the user's draws, also of the variables without a claimed marginal.

        Those are held to exact draws or, if the claim is a function and there are none, to ours.
        """
        assert run.draws is not None
        covered = len(self.claim.marginals) == len(self.layouts)
        if covered or run.result.verdict in ("disagree", "inconclusive"):
            return run.result
        if problem := trouble(run.table, run.draws):
            return McmcResult("inconclusive", problem)
        if truth := self._truth(run):
            reference = independent_draws(truth.draw, self.target.graphs.size, self.rng)
        elif self.claim.marginals:
            return run.result
        else:
            own = self._sample(dependence=False)
            if own.draws is None or trouble(own.table, own.draws):
                return McmcResult("inconclusive", "our own sampler gave nothing to compare with")
            reference = own.draws
        density = self.target.log_density
        result = reference_test(run.draws, reference, self.layouts, (), density, self.rng)
        return run.result if result.verdict == run.result.verdict else result
