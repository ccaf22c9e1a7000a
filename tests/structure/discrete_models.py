"""Models with finite discrete variables, as users write them. All data are simulated."""

import numpy as np
import pymc as pm

_rng = np.random.default_rng(27)
YEARS = np.arange(1851, 1962)
COUNTS = _rng.poisson(np.where(YEARS <= 1890, 3.1, 0.9))
THREE_RATES = _rng.poisson(np.select([YEARS <= 1885, YEARS <= 1930], [3.0, 0.8], 2.2))
MISSING = np.isin(YEARS, [1890, 1934])
LEVELS = _rng.normal(np.where(np.arange(60) < 25, 1.0, 2.2), 0.8)
CLUSTERS = np.concatenate([_rng.normal(2.0, 0.5, 120), _rng.normal(4.3, 0.7, 80)])
GROUP = _rng.permutation(np.arange(150) % 20)
GROUPED = _rng.poisson(np.where(GROUP < 8, 2.0, 3.5))
DETECTIONS = _rng.binomial(5, 0.35 * (_rng.random(80) < 0.6))
X = _rng.normal(size=(80, 6))
RESPONSE = X @ [1.0, 0, 0, -0.3, 0, 0.2] + _rng.normal(size=80)


def _rates(prior):
    switchpoint = pm.DiscreteUniform("switchpoint", YEARS[0], YEARS[-1])
    return pm.math.switch(switchpoint >= YEARS, prior("early"), prior("late"))


def switchpoint(counts=COUNTS):
    with pm.Model() as model:
        pm.Poisson("y", _rates(lambda name: pm.Exponential(name, 1)), observed=counts)
    return model


def switchpoint_with_missing_years():
    """PyMC warns that it imputes."""
    return switchpoint(np.ma.masked_array(COUNTS, MISSING))


def switchpoint_with_lognormal_rates():
    with pm.Model() as model:
        pm.Poisson("y", _rates(lambda name: pm.LogNormal(name, 0, 1)), observed=COUNTS)
    return model


def two_switchpoints(length=None):
    years = YEARS[:length]
    with pm.Model() as model:
        first = pm.DiscreteUniform("first", years[0], years[-1])
        second = pm.DiscreteUniform("second", first, years[-1])
        early, middle, late = (pm.Exponential(name, 1) for name in ("early", "middle", "late"))
        rate = pm.math.switch(first >= years, early, pm.math.switch(second >= years, middle, late))
        pm.Poisson("y", rate, observed=THREE_RATES[:length])
    return model


def shift_in_mean():
    with pm.Model() as model:
        switchpoint = pm.DiscreteUniform("switchpoint", 0, len(LEVELS))
        before, after = pm.Normal("before", 0, 3), pm.Normal("after", 0, 3)
        mean = pm.math.switch(np.arange(len(LEVELS)) < switchpoint, before, after)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=LEVELS)
    return model


def labelled_rows(y=CLUSTERS):
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(2))
        mu = pm.Normal("mu", 3, 3, shape=2)
        sigma = pm.HalfNormal("sigma", 1, shape=2)
        z = pm.Categorical("z", w, shape=len(y))
        pm.Normal("y", mu[z], sigma[z], observed=y)
    return model


def labelled_groups():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.4, shape=20)
        rate = pm.Gamma("rate", [4, 8], 2)
        pm.Poisson("y", rate[z[GROUP]], observed=GROUPED)
    return model


def occupancy():
    with pm.Model() as model:
        z = pm.Bernoulli("z", pm.Beta("occupied", 1, 1), shape=len(DETECTIONS))
        pm.Binomial("y", 5, z * pm.Beta("detected", 1, 1), observed=DETECTIONS)
    return model


def spike_and_slab(sigma=None, X=X):
    """The noise is unknown, unless ``sigma`` is given."""
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.3, shape=X.shape[1])
        beta = pm.Normal("beta", 0, 1, shape=X.shape[1])
        sigma = sigma or pm.HalfNormal("sigma", 2)
        pm.Normal("y", X @ (included * beta), sigma, observed=RESPONSE)
    return model


def narrow_spike_and_slab():
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.3, shape=X.shape[1])
        beta = pm.Normal("beta", 0, pm.math.switch(included, 1.0, 0.01))
        pm.Normal("y", X @ beta, 1, observed=RESPONSE)
    return model


MODELS = [
    *(switchpoint, switchpoint_with_missing_years, switchpoint_with_lognormal_rates),
    *(two_switchpoints, shift_in_mean, labelled_rows, labelled_groups, occupancy),
    *(spike_and_slab, narrow_spike_and_slab),
]
