"""`sample` on latent Gaussian models, against long runs of ``pm.sample`` and against quadrature."""

import functools
import json

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_dens as bd

from . import latent_models, references

REFERENCES = json.loads(references.LATENT_PATH.read_text())
METHOD = "Laplace HMC"
#: A right sampler passes all of about 850 comparisons over 99 times in 100, by Bonferroni's bound.
MAX_Z = 4.5
#: With fewer effective draws than this, the Monte Carlo errors would hide a bias.
MIN_ESS = 400
QUICK = {("cbpp", False), ("epilepsy", True), ("separation", False)}
sample = functools.partial(bd.sample, random_seed=1, progressbar=False)


def cases():
    for name in latent_models.MODELS:
        for centred in latent_models.forms(name):
            marks = () if (name, centred) in QUICK else pytest.mark.slow
            yield pytest.param(name, centred, marks=marks, id=name + "-centred" * centred)


@pytest.mark.parametrize(("name", "centred"), list(cases()))
def test_means_and_sds_match_a_long_run(name, centred):
    model = latent_models.MODELS[name](centred)
    posterior = sample(model).posterior
    scores = references.z_scores(posterior, REFERENCES[name])
    assert not {key: z for key, z in scores.items() if not abs(z) < MAX_Z}
    assert references.least_ess(posterior, model) > MIN_ESS
    assert posterior.attrs["method"] == METHOD, posterior.attrs["plan"]


# Six groups of one row: eight free scalars, but given two of them the groups are independent.
TRIALS, HITS = np.array([2, 5, 8, 10, 12, 20]), np.array([0, 4, 1, 6, 2, 13])
EXPOSURE, COUNTS = np.array([0.5, 1, 1, 2, 3, 4]), np.array([0, 4, 0, 1, 9, 3])


def small_hierarchy(link, centred):
    with pm.Model() as model:
        mean, sd = pm.Normal("mean", 0, 1.5), pm.HalfNormal("sd", 1)
        eta = latent_models.effects("eta", sd, centred, mean, shape=6)
        if link == "logit":
            pm.Binomial("y", TRIALS, logit_p=eta, observed=HITS)
        else:
            pm.Poisson("y", EXPOSURE * pm.math.exp(eta), observed=COUNTS)
    return model


@functools.cache
def evidence_by_quadrature(link, nodes):
    """The trapezoid rule over each group's effect, inside Gauss-Legendre over the mean and sd."""
    points, weights = special.roots_legendre(nodes)
    means, sds = 6 * points, 3 * (points + 1)
    mean_weights = 6 * weights * stats.norm.pdf(means, 0, 1.5)
    sd_weights = 3 * weights * stats.halfnorm.pdf(sds)
    z, step = np.linspace(-7, 7, 3 * nodes, retstep=True)
    eta = (means[:, None, None] + sds[:, None] * z)[:, :, None, :]
    if link == "logit":
        likelihood = stats.binom.pmf(HITS[:, None], TRIALS[:, None], special.expit(eta))
    else:
        likelihood = stats.poisson.pmf(COUNTS[:, None], EXPOSURE[:, None] * np.exp(eta))
    of_groups = likelihood @ (step * stats.norm.pdf(z))
    return np.log(mean_weights @ of_groups.prod(axis=2) @ sd_weights)


@pytest.mark.slow
@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("link", ["logit", "log"])
def test_evidence_is_within_its_error_of_quadrature(link, centred):
    expected = evidence_by_quadrature(link, 72)
    assert evidence_by_quadrature(link, 56) == pytest.approx(expected, abs=1e-4)
    attrs = sample(small_hierarchy(link, centred)).posterior.attrs
    assert attrs["method"] == METHOD, attrs["plan"]
    assert abs(attrs["log_evidence"] - expected) <= attrs["log_evidence_error"] < 0.2
