"""Latent Gaussian models with data that is not Gaussian, written as analysts write them.

``MODELS[name](centred)`` builds one. Those in ``TWO_FORMS`` have a centred and a non-centred form,
which share every name but those of the standardised effects, ``z_*``. The others ignore the
argument. ``BEST_CENTRED`` holds those that NUTS samples better in the centred form.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import interpolate, special

import bayes_dens as bd


def effects(name, sd, centred, mean=None, **shape):
    """Independent normal effects, in either form."""
    if centred:
        return pm.Normal(name, 0 if mean is None else mean, sd, **shape)
    scaled = sd * pm.Normal(f"z_{name}", **shape)
    return pm.Deterministic(name, scaled if mean is None else mean + scaled, dims=shape.get("dims"))


def correlated_effects(name, count, centred):
    """An intercept and a slope for each of ``count`` groups, with an LKJ prior."""
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    if centred:
        return pm.MvNormal(name, np.zeros(2), chol=chol, shape=(count, 2))
    return pm.Deterministic(name, (chol @ pm.Normal(f"z_{name}", shape=(2, count))).T)


def standardised(x):
    x = np.asarray(x, float)
    return (x - x.mean(axis=0)) / x.std(axis=0)


def grouped_rows(seed, groups, rows, sd):
    """A generator, and each row's group, covariate and group effect. Group sizes vary."""
    rng = np.random.default_rng(seed)
    group = np.sort(np.r_[np.arange(groups), rng.integers(groups, size=rows - groups)])
    return rng, group, rng.normal(size=rows), rng.normal(0, sd, groups)[group]


# Binary and binomial data


def cbpp(centred):
    data = bd.datasets.cbpp()
    herd, herds = pd.factorize(data.herd)
    X = np.column_stack([np.ones(len(data)), *(data.period == k for k in (2, 3, 4))])
    with pm.Model(coords={"herd": herds, "term": ["Intercept", "2", "3", "4"]}) as model:
        beta = pm.Normal("beta", 0, 2.5, dims="term")
        u = effects("u", pm.HalfNormal("sd", 1), centred, dims="herd")
        pm.Binomial("cases", data.cattle, logit_p=X @ beta + u[herd], observed=data.cases)
    return model


def admissions(centred):
    """A departmental rate and a departmental gender gap, each with its own spread."""
    data = bd.datasets.admissions()
    index, departments = pd.factorize(data.department)
    with pm.Model(coords={"department": departments}) as model:
        male = pm.Data("male", (data.gender == "male") - 0.5)
        mean_a, mean_b = pm.Normal("mean_a", 0, 1.5), pm.Normal("mean_b", 0, 1)
        a = effects("a", pm.Exponential("sd_a", 1), centred, mean_a, dims="department")
        b = effects("b", pm.Exponential("sd_b", 1), centred, mean_b, dims="department")
        p = pm.Deterministic("p", pm.math.invlogit(a[index] + b[index] * male))
        pm.Binomial("admitted", data.applicants, p, observed=data.admitted)
    return model


def probit(centred):
    rng, group, x, u = grouped_rows(1, 30, 600, 0.6)
    y = rng.random(600) < special.ndtr(-0.3 + 0.7 * x + u)
    with pm.Model() as model:
        alpha, beta = pm.Normal("alpha", 0, 2), pm.Normal("beta", 0, 2)
        u = effects("u", pm.HalfCauchy("sd", 1), centred, shape=30)
        eta = alpha + beta * pm.Data("x", x) + u[pm.Data("group", group)]
        pm.Bernoulli("y", pm.math.invprobit(eta), observed=y)
    return model


def cloglog(centred):
    """Infections in 25 wards, over stays of different lengths."""
    rng, ward, x, u = grouped_rows(2, 25, 150, 0.5)
    days, patients = rng.uniform(1, 8, 150), rng.integers(3, 15, 150)
    y = rng.binomial(patients, -np.expm1(-days * np.exp(-2.8 + 0.4 * x + u)))
    with pm.Model() as model:
        mean, beta = pm.Normal("mean", -2, 2), pm.Normal("beta", 0, 1)
        a = effects("a", pm.HalfStudentT("sd", nu=3, sigma=1), centred, mean, shape=25)
        eta = a[ward] + beta * x + np.log(days)
        pm.Binomial("y", patients, 1 - pt.exp(-pt.exp(eta)), observed=y)
    return model


def crossed(centred):
    """60 people answer the same 15 items."""
    rng = np.random.default_rng(3)
    y = rng.random((60, 15)) < special.expit(0.4 + rng.normal(0, 1, (60, 1)) - rng.normal(size=15))
    with pm.Model(coords={"person": range(60), "item": range(15)}) as model:
        ability = effects("ability", pm.HalfNormal("sd_person", 2), centred, dims="person")
        sd_item = pm.HalfNormal("sd_item", 2)
        if centred:
            difficulty = pm.ZeroSumNormal("difficulty", sd_item, dims="item")
        else:
            z = pm.ZeroSumNormal("z_difficulty", dims="item")
            difficulty = pm.Deterministic("difficulty", sd_item * z, dims="item")
        eta = pm.Normal("alpha", 0, 2) + ability[:, None] - difficulty
        pm.Bernoulli("y", logit_p=eta, observed=y, dims=("person", "item"))
    return model


def correlated(centred):
    rng, group, x, a = grouped_rows(4, 30, 600, 0.9)
    b = 0.35 * a + rng.normal(0, 0.5, 30)[group]
    y = rng.random(600) < special.expit(-0.4 + a + (0.8 + b) * x)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2.5, shape=2)
        u = correlated_effects("u", 30, centred)
        eta = beta[0] + u[group, 0] + (beta[1] + u[group, 1]) * x
        pm.Bernoulli("y", pm.math.sigmoid(eta), observed=y)
    return model


# Counts


def epilepsy(centred):
    data = bd.datasets.epilepsy()
    patient, patients = pd.factorize(data.patient)
    base, treated = standardised(np.log(data.baseline)), data.treatment == "progabide"
    X = np.column_stack([base, treated, base * treated, standardised(data.age), data.period == 4])
    with pm.Model(coords={"patient": patients}) as model:
        alpha, beta = pm.Normal("alpha", 0, 5), pm.Normal("beta", 0, 2, shape=5)
        u = effects("u", pm.HalfNormal("sd", 1), centred, dims="patient")
        rate = pm.math.exp(alpha + pm.math.dot(X, beta) + u[patient])
        pm.Poisson("seizures", rate, observed=data.seizures)
    return model


def nested(centred):
    """Claims at 48 branches in 12 regions, with exposure, and a gamma prior on a precision."""
    rng, branch, x, u = grouped_rows(5, 48, 300, 0.35)
    region, exposure = np.arange(48) // 4, rng.lognormal(1, 0.6, 300)
    y = rng.poisson(exposure * np.exp(0.3 * x + u + rng.normal(0, 0.5, 12)[region[branch]]))
    with pm.Model() as model:
        mean, beta = pm.Normal("mean", 0, 2), pm.Normal("beta", 0, 1)
        a = effects("a", pm.HalfNormal("sd_region", 1), centred, mean, shape=12)
        b = effects("b", pm.Gamma("precision", 2, 0.2) ** -0.5, centred, a[region], shape=48)
        pm.Poisson("y", exposure * pt.exp(b[branch] + beta * x), observed=y)
    return model


def negative_binomial(centred):
    rng, group, x, u = grouped_rows(6, 25, 300, 0.6)
    exposure = rng.uniform(0.5, 4, 300)
    y = rng.poisson(exposure * np.exp(0.8 - 0.4 * x + u) * rng.gamma(3, 1 / 3, 300))
    with pm.Model() as model:
        intercept, beta = pm.Normal("intercept", 0, 3), pm.Normal("beta", 0, 1)
        u = effects("u", pm.Exponential("sd", 1), centred, shape=25)
        mu = pt.exp(intercept + beta * x + u[group] + np.log(exposure))
        pm.NegativeBinomial("y", mu=mu, alpha=pm.Gamma("alpha", 2, 0.3), observed=y)
    return model


# Other data


def gamma(centred):
    rng, group, x, u = grouped_rows(7, 20, 240, 0.4)
    cost = rng.gamma(4, np.exp(7 + 0.3 * x + u) / 4)
    with pm.Model() as model:
        a = effects("a", pm.HalfNormal("sd", 1), centred, pm.Normal("mean", 6, 3), shape=20)
        mu = pt.exp(a[group] + pm.Normal("beta", 0, 1) * x)
        shape = pm.LogNormal("shape", 1, 1)
        pm.Gamma("cost", shape, shape / mu, observed=cost)
    return model


def beta(centred):
    rng, group, x, u = grouped_rows(8, 20, 200, 0.5)
    mean = special.expit(-0.5 + 0.6 * x + u)
    share = rng.beta(15 * mean, 15 * (1 - mean))
    with pm.Model() as model:
        b = pm.Normal("b", 0, 2, shape=2)
        u = effects("u", pm.HalfNormal("sd", 1), centred, shape=20)
        mu, kappa = pm.math.invlogit(b[0] + b[1] * x + u[group]), pm.Gamma("kappa", 2, 0.1)
        pm.Beta("share", mu * kappa, (1 - mu) * kappa, observed=share)
    return model


def student_t(centred):
    """Michelson's speeds in km/s above 299,000, with heavy tails of unknown weight."""
    data = bd.datasets.michelson()
    index, experiments = pd.factorize(data.experiment)
    with pm.Model(coords={"experiment": experiments}) as model:
        mean, sd = pm.Normal("mean", 800, 200), pm.HalfNormal("sd", 50)
        a = effects("a", sd, centred, mean, dims="experiment")
        nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("sigma", 100)
        pm.StudentT("speed", nu=nu, mu=a[index], sigma=sigma, observed=data.speed - 299_000)
    return model


def ordinal(centred):
    rng, judge, x, u = grouped_rows(9, 20, 300, 0.9)
    rating = np.digitize(0.8 * x + u + rng.logistic(size=300), [-1.5, 0, 1.8])
    with pm.Model() as model:
        start, ordered = np.array([-1.0, 0, 1]), pm.distributions.transforms.ordered
        cutpoints = pm.Normal("cutpoints", start, 2, transform=ordered, initval=start)
        u = effects("u", pm.HalfNormal("sd", 1), centred, shape=20)
        eta = pm.Normal("beta", 0, 2) * x + u[judge]
        pm.OrderedLogistic("rating", eta, cutpoints, observed=rating, compute_p=False)
    return model


def censored(centred):
    """Weibull remission times, with a frailty that two successive rows share."""
    data = bd.datasets.leukaemia()
    treated = (data.treatment == "6-MP").to_numpy(float)
    weeks = data.weeks.to_numpy(float)
    with pm.Model() as model:
        b = pm.Normal("b", [2, 0], 2)
        u = effects("u", pm.HalfNormal("sd", 0.5), centred, shape=21)
        scale = pt.exp(b[0] + b[1] * treated + u[np.arange(42) // 2])
        time = pm.Weibull.dist(pm.LogNormal("shape", 0, 0.5), scale)
        pm.Censored("weeks", time, None, np.where(data.censored, weeks, np.inf), observed=weeks)
    return model


# Effects in time and space


def random_walk(centred):
    data = bd.datasets.horse_kicks()
    year, (corps, names) = (data.year - 1875).to_numpy(), pd.factorize(data.corps)
    with pm.Model(coords={"corps": names}) as model:
        step = pm.HalfNormal("step", 0.3)
        if centred:
            first = pm.Normal.dist(0, 1)
            level = pm.GaussianRandomWalk("level", sigma=step, init_dist=first, shape=20)
        else:
            z = pm.Normal("z_level", shape=20)
            level = pm.Deterministic("level", pt.concatenate([z[:1], step * z[1:]]).cumsum())
        u = effects("u", pm.HalfNormal("sd", 0.5), centred, dims="corps")
        pm.Poisson("deaths", pt.exp(level[year] + u[corps]), observed=data.deaths)
    return model


def spline(centred):
    rng = np.random.default_rng(10)
    x = rng.random(400)
    y = rng.random(400) < special.expit(1.5 * np.sin(7 * x) - 0.3)
    knots = np.r_[0, 0, 0, np.linspace(0, 1, 10), 1, 1, 1]
    basis = interpolate.BSpline.design_matrix(x, knots, 3).toarray()
    with pm.Model() as model:
        w = effects("w", pm.HalfNormal("sd", 2), centred, shape=12)
        f = pm.Deterministic("f", pm.Normal("alpha", 0, 2) + pt.dot(basis, w))
        pm.Bernoulli("y", logit_p=f, observed=y)
    return model


def icar(_centred):
    """Cases against expected counts on a 7 × 7 map."""
    rng = np.random.default_rng(11)
    row, column = np.divmod(np.arange(49), 7)
    neighbours = (abs(row[:, None] - row) + abs(column[:, None] - column) == 1).astype(int)
    expected, x = rng.uniform(4, 30, 49), rng.normal(size=49)
    y = rng.poisson(expected * np.exp(0.2 * x + 0.5 * np.sin(row / 1.5) * np.cos(column / 2)))
    with pm.Model() as model:
        alpha, beta = pm.Normal("alpha", 0, 1), pm.Normal("beta", 0, 1)
        spatial = pm.HalfNormal("sd", 1) * pm.ICAR("phi", W=neighbours)
        pm.Poisson("y", expected * pt.exp(alpha + beta * x + spatial), observed=y)
    return model


def gaussian_process(centred):
    rng = np.random.default_rng(12)
    t = np.linspace(0, 10, 25)
    y = rng.poisson(np.exp(1.5 + np.sin(t)))
    with pm.Model() as model:
        length, amplitude = pm.InverseGamma("length", 5, 8), pm.HalfNormal("amplitude", 1)
        covariance = amplitude**2 * pm.gp.cov.Matern32(1, ls=length)
        if centred:
            f = pm.MvNormal("f", np.zeros(25), pm.gp.util.stabilize(covariance(t[:, None])))
        else:
            f = pm.gp.Latent(cov_func=covariance).prior("f", X=t[:, None])
        pm.Poisson("y", pt.exp(pm.Normal("alpha", 1, 2) + f), observed=y)
    return model


# Coefficients whose priors are not Gaussian


def student_t_prior(_centred):
    """A logistic regression of a penguin's sex on its measurements."""
    data = bd.datasets.penguins().dropna()
    X = standardised(data[["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]])
    with pm.Model() as model:
        alpha = pm.StudentT("alpha", nu=3, sigma=5)
        beta = pm.StudentT("beta", nu=3, sigma=2.5, shape=4)
        pm.Bernoulli("male", logit_p=alpha + pm.Data("X", X) @ beta, observed=data.sex == "male")
    return model


def laplace_prior(_centred):
    """A Poisson lasso: three of ten coefficients are not zero."""
    rng = np.random.default_rng(13)
    X = rng.normal(size=(150, 10))
    y = rng.poisson(np.exp(0.3 + X[:, :3] @ [0.5, -0.3, 0.15]))
    with pm.Model() as model:
        beta = pm.Laplace("beta", 0, 0.1, shape=10)
        pm.Poisson("y", pt.exp(pm.Normal("alpha", 0, 2) + (X * beta).sum(axis=1)), observed=y)
    return model


def uniform_prior(centred):
    """In the style of BUGS. The slope's lower bound cuts into its likelihood."""
    rng, plate, x, u = grouped_rows(14, 21, 42, 0.5)
    seeds = rng.integers(5, 40, 42)
    y = rng.binomial(seeds, special.expit(-0.5 + 0.08 * x + u))
    with pm.Model() as model:
        alpha, beta = pm.Uniform("alpha", -10, 10), pm.Uniform("beta", 0, 5)
        u = effects("u", pm.Uniform("sd", 0, 5), centred, shape=21)
        pm.Binomial("y", seeds, pm.math.invlogit(alpha + beta * x + u[plate]), observed=y)
    return model


# Where Laplace's approximation is poor


def binary_groups(centred, seed, groups, each, sd):
    """A logistic regression with a varying intercept, and ``each`` rows a group."""
    rng = np.random.default_rng(seed)
    group, x = np.repeat(np.arange(groups), each), rng.normal(size=groups * each)
    y = rng.random(x.size) < special.expit(-0.5 + 0.8 * x + rng.normal(0, sd, groups)[group])
    with pm.Model() as model:
        alpha, beta = pm.Normal("alpha", 0, 2), pm.Normal("beta", 0, 2)
        u = effects("u", pm.HalfNormal("sd", 2), centred, shape=groups)
        pm.Bernoulli("y", logit_p=alpha + beta * x + u[group], observed=y)
    return model


def pairs(centred):
    return binary_groups(centred, 15, groups=300, each=2, sd=2)


def five_answers(centred):
    return binary_groups(centred, 16, groups=1000, each=5, sd=1.2)


def no_variance(centred):
    return binary_groups(centred, 17, groups=30, each=20, sd=0)


def separation(_centred):
    """The first covariate predicts every outcome, so only the prior bounds its coefficient."""
    X = np.random.default_rng(18).normal(size=(40, 3))
    with pm.Model() as model:
        eta = pm.Normal("alpha", 0, 5) + X @ pm.Normal("beta", 0, 10, shape=3)
        pm.Bernoulli("y", logit_p=eta, observed=X[:, 0] > 0.2)
    return model


MODELS: dict[str, Callable[[bool], pm.Model]] = {
    build.__name__: build
    for build in (
        *(cbpp, admissions, probit, cloglog, crossed, correlated),
        *(epilepsy, nested, negative_binomial),
        *(gamma, beta, student_t, ordinal, censored),
        *(random_walk, spline, icar, gaussian_process),
        *(student_t_prior, laplace_prior, uniform_prior),
        *(pairs, five_answers, no_variance, separation),
    )
}
TWO_FORMS = MODELS.keys() - {"icar", "student_t_prior", "laplace_prior", "separation"}
BEST_CENTRED = {"epilepsy", "nested", "gamma", "beta", "negative_binomial", "crossed", "spline"}


def forms(name):
    """The values of ``centred`` that give different models."""
    return (False, True) if name in TWO_FORMS else (False,)
