"""How often the check errs: ``python -m benchmarks.calibrate_checks [RUNS]``.

Right formulas are our 25 closed forms, on random priors, sizes and units, with data drawn from the
model. Wrong ones are the corpus of the tests, and posteriors shifted by a tenth of their sd.
"""

import sys
from collections import Counter
from typing import Any

import numpy as np

import bayes_dens as bd
from bayes_dens.conjugate.family import as_tuple
from tests.checking.misprints import WRONG


def right_case(index: int, rng: np.random.Generator) -> tuple[Any, Any, dict[str, Any]]:
    """A model, with parameters from 0.5 to 1,000 and units from 1e-9 to 1e9, and its data."""
    unit, n = 10 ** rng.uniform(-9, 9), int(10 ** rng.uniform(0, 3))
    a, b, k = 10 ** rng.uniform(-0.3, 3, 3)
    shape, centre = rng.uniform(0.7, 4), unit * rng.normal() * 10 ** rng.uniform(0, 4)
    units = unit * np.array([1, 10 ** rng.uniform(-3, 3)])
    cov = np.array([[1, r := rng.uniform(-0.9, 0.9)], [r, 1]]) * np.outer(units, units)
    mean, nu, beta = units * rng.normal(size=2), 2 + a, bd.Beta(a + 1, b)
    dirichlet, gamma = bd.Dirichlet([a, b, k]), bd.Gamma(a + 1, a * unit)
    nig = (centre, k, a, a * unit**2)
    censored = {"censored": rng.random(n) < 0.2}
    makers = [
        lambda: (bd.BetaBernoulli(beta), {}),
        lambda: (bd.BetaBinomial(beta), {"trials": rng.integers(1, 1000, n)}),
        lambda: (bd.BetaGeometric(beta), {}),
        lambda: (bd.BetaNegativeBinomial(beta, shape), {}),
        lambda: (bd.DirichletCategorical(dirichlet), {}),
        lambda: (bd.DirichletMultinomial(dirichlet), {}),
        lambda: (bd.GammaPoisson(gamma), {"exposure": unit * b * rng.uniform(0.5, 2, n)}),
        lambda: (bd.GammaExponential(gamma), censored),
        lambda: (bd.GammaRate(gamma, shape), {}),
        lambda: (bd.InverseGammaScale(gamma, shape), {}),
        lambda: (bd.ParetoShape(bd.Gamma(a + 2, a / 2), unit), {}),
        lambda: (bd.WeibullScale(bd.InverseGamma(a, a * unit**shape), shape), censored),
        lambda: (bd.UniformBound(bd.Pareto(a, unit)), {}),
        lambda: (bd.VonMisesMean(bd.VonMises(rng.uniform(-3, 3), a), b), {}),
        lambda: (bd.NormalMean(bd.Normal(centre, unit * k), unit * b), {}),
        lambda: (bd.NormalPrecision(bd.Gamma(*nig[2:]), centre), {}),
        lambda: (bd.NormalVariance(bd.InverseGamma(*nig[2:]), centre), {}),
        lambda: (bd.NormalMeanPrecision(bd.NormalGamma(*nig)), {}),
        lambda: (bd.NormalMeanVariance(bd.NormalInverseGamma(*nig)), {}),
        lambda: (bd.LogNormalMeanVariance(bd.NormalInverseGamma(np.log(unit), k, a + 2, a)), {}),
        lambda: (bd.MvNormalMean(bd.MvNormal(mean, k * np.diag(units**2)), cov), {}),
        lambda: (bd.MvNormalPrecision(bd.Wishart(nu, np.linalg.inv(cov) / nu), mean), {}),
        lambda: (bd.MvNormalCovariance(bd.InverseWishart(nu, nu * cov), mean), {}),
        lambda: (bd.MvNormalMeanCovariance(bd.NormalInverseWishart(mean, k, nu, nu * cov)), {}),
        lambda: (
            bd.LinearRegression(bd.MvNormalInverseGamma(mean, cov / unit**2, a, a * unit**2)),
            {"X": rng.normal(size=(n, 2)) * unit / units},
        ),
    ]
    model, extras = makers[index % len(makers)]()
    truth = as_tuple(model.prior.sample(random_seed=rng))
    bound = model.fit(
        np.empty((0, *(model.size,) * model.data.ndim)), **{k: v[:0] for k, v in extras.items()}
    )
    each = [np.broadcast_to(value, (n, *np.shape(value))) for value in truth]
    return model, bound.aligned.family.simulate(rng, *each, **extras), extras


def shifted_case(index: int, rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """A model, its data, and its posterior moved by a tenth of a posterior sd."""
    x, step = rng.normal(size=int(10 ** rng.uniform(1, 3))), 0.1 * rng.choice([-1, 1])
    if index % 3 == 0:
        model, data = bd.NormalMean(bd.Normal(0, 3), 1), x
        p = model.fit(data).posterior
        return model, data, bd.Normal(p.mu + step * p.sigma, p.sigma)
    if index % 3 == 1:
        model, data = bd.NormalPrecision(bd.Gamma(2, 2), 0), x
        p = model.fit(data).posterior
        mean = p.mean() + step * p.std()
        return model, data, bd.Gamma(mean**2 / p.var(), mean / p.var())
    model, data = bd.BetaBernoulli(bd.Beta(2, 2)), x > 0.5
    p = model.fit(data).posterior
    mean = p.mean() + step * p.std()
    total = mean * (1 - mean) / p.var() - 1
    return model, data, bd.Beta(mean * total, (1 - mean) * total)


def main(runs: int) -> None:
    rng, counts = np.random.default_rng(1), Counter[tuple[str, str]]()
    for index in range(runs):
        model, data, extras = right_case(index, rng)
        report = model.check(data, random_seed=rng, **extras)
        counts.update([("identity", report.density.verdict), ("MCMC", report.mcmc.verdict)])
        if report.verdict != "agree":
            print(f"{model!r}, {len(data)} rows: {report.density.reason}; {report.mcmc.reason}")
    print(f"{runs} right formulas: {dict(counts)}", flush=True)

    reports = {wrong.name: wrong.check(random_seed=rng) for wrong in WRONG}
    for method in ("density", "mcmc"):
        missed = [
            k for k, report in reports.items() if getattr(report, method).verdict != "disagree"
        ]
        print(
            f"{method} alone catches {len(reports) - len(missed)} of {len(reports)}; not {missed}"
        )
    print(f"the default check catches {sum(r.verdict == 'disagree' for r in reports.values())}")

    cases = (shifted_case(index, rng) for index in range(300))
    verdicts = (m.check(x, claim=c, methods=["mcmc"], random_seed=rng).verdict for m, x, c in cases)
    print(f"300 shifts of 0.1 sd, MCMC alone: {dict(Counter(verdicts))}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
