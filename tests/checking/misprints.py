"""Realistic wrong derivations: each changes one thing in a model's right update rule."""

from typing import NamedTuple

import numpy as np
from scipy import stats

import bayes_dens as bd

from ..conjugate.cases import REAL, SCALAR, Case

inv = np.linalg.inv
BY_NAME = {type(case.model).__name__: case for case in SCALAR}
POINTS = np.column_stack([REAL, REAL[::-1] + 0.5 * REAL])
MATRIX = np.array([[2.0, 0.6], [0.6, 1.5]])
DESIGN = np.column_stack([np.ones(10), np.arange(10) / 4])
BY_NAME |= {
    "MvNormalMean": Case(
        bd.MvNormalMean(bd.MvNormal([1, 2], MATRIX / 3), MATRIX[::-1, ::-1]), POINTS, None
    ),
    "MvNormalPrecision": Case(bd.MvNormalPrecision(bd.Wishart(3.5, MATRIX), [2, 3]), POINTS, None),
    "MvNormalMeanCovariance": Case(
        bd.MvNormalMeanCovariance(bd.NormalInverseWishart([0, 1], 2, 4.5, MATRIX)), POINTS, None
    ),
    "LinearRegression": Case(
        bd.LinearRegression(bd.MvNormalInverseGamma([1, -1], MATRIX, 3.5, 2.2)),
        REAL,
        None,
        {"X": DESIGN},
    ),
}

#: For each model, the right rule as statements, and (fault, right text, wrong text) to swap in.
RULES = {
    "BetaBernoulli": (
        "claim = bd.Beta(a + x.sum(), b + n - x.sum())",
        [
            ("swapped priors", "a + x.sum(), b +", "b + x.sum(), a +"),
            ("trials for failures", "n - x.sum()", "n"),
            ("exponents for parameters", "a + x.sum(), b + n", "a - 1 + x.sum(), b - 1 + n"),
            ("N - 1", "b + n", "b + n - 1"),
            ("dropped prior", "a + x.sum(), b +", "1 + x.sum(), 1 +"),
            ("mean for sum", "x.sum(), b + n - x.sum()", "x.mean(), b + 1 - x.mean()"),
        ],
    ),
    "BetaBinomial": (
        "claim = bd.Beta(a + x.sum(), b + trials.sum() - x.sum())",
        [
            ("trials for failures", " - x.sum()", ""),
            ("one row's trials for all", "trials.sum()", "n * trials[0]"),
        ],
    ),
    "BetaGeometric": (
        "claim = bd.Beta(a + n, b + x.sum() - n)",
        [("the other geometric", " - n", ""), ("one success in all", "a + n", "a + 1")],
    ),
    "BetaNegativeBinomial": (
        "claim = bd.Beta(a + n * m.n, b + x.sum())",
        [
            ("successes counted once", "n * m.n", "m.n"),
            ("p for 1 - p", "a + n * m.n, b + x.sum()", "a + x.sum(), b + n * m.n"),
        ],
    ),
    "DirichletCategorical": (
        "claim = bd.Dirichlet(p.a + np.bincount(x, minlength=3))",
        [
            ("exponents for parameters", "p.a +", "p.a - 1 +"),
            ("shares for counts", "minlength=3)", "minlength=3) / n"),
            ("dropped prior", "p.a +", "1 +"),
        ],
    ),
    "GammaPoisson": (
        "claim = bd.Gamma(a + x.sum(), b + exposure.sum())",
        [
            ("rate for scale", "bd.Gamma(a + x.sum(), ", "stats.gamma(a + x.sum(), scale="),
            ("rate as SciPy's loc", "bd.Gamma", "stats.gamma"),
            ("dropped exposure", "exposure.sum()", "n"),
            ("swapped statistics", "x.sum(), b + exposure.sum()", "exposure.sum(), b + x.sum()"),
            ("prior's scale for its rate", "b +", "1 / b +"),
            ("x! for Gamma(x)", "a +", "a + 1 +"),
        ],
    ),
    "GammaExponential": (
        "claim = bd.Gamma(a + (~censored).sum(), b + x.sum())",
        [
            ("censored rows as events", "(~censored).sum()", "n"),
            ("censored time dropped", "b + x.sum()", "b + x[~censored].sum()"),
            ("flag inverted", "~censored", "censored"),
            ("inverse gamma", "bd.Gamma", "bd.InverseGamma"),
        ],
    ),
    "GammaRate": (
        "claim = bd.Gamma(a + n * m.alpha, b + x.sum())",
        [("lost shape", "n * m.alpha", "n")],
    ),
    "InverseGammaScale": (
        "claim = bd.Gamma(a + n * m.alpha, b + (1 / x).sum())",
        [("reciprocal of the sum", "(1 / x).sum()", "1 / x.sum()")],
    ),
    "ParetoShape": (
        "claim = bd.Gamma(a + n, b + np.log(x / m.m).sum())",
        [("lost minimum", "x / m.m", "x"), ("base 10", "np.log", "np.log10")],
    ),
    "WeibullScale": (
        "claim = bd.InverseGamma(a + (~censored).sum(), b + (x**m.alpha).sum())",
        [("power of the sum", "(x**m.alpha).sum()", "x.sum()**m.alpha")],
    ),
    "UniformBound": (
        "claim = bd.Pareto(a + n, max(p.m, x.max()))",
        [("bound not updated", "max(p.m, x.max())", "p.m"), ("N + 1", "a + n", "a + n + 1")],
    ),
    "VonMisesMean": (
        "z = p.kappa * np.exp(1j * p.mu) + m.kappa * np.exp(1j * x).sum(); claim = bd.VonMises(np.angle(z), abs(z))",
        [
            ("arctan for arctan2", "np.angle(z)", "np.arctan(z.imag / z.real)"),
            ("concentrations added", "abs(z)", "p.kappa + n * m.kappa"),
        ],
    ),
    "NormalMean": (
        "v = 1 / (1 / p.sigma**2 + n / m.sigma**2); "
        "claim = bd.Normal(v * (p.mu / p.sigma**2 + x.sum() / m.sigma**2), v**0.5)",
        [
            ("variance for sd", "v**0.5", "v"),
            ("sd for variance", "m.sigma**2", "m.sigma"),
            ("prior sd for variance", "p.sigma**2", "p.sigma"),
            ("dropped prior mean", "p.mu / p.sigma**2 + ", ""),
            ("N - 1", "n / m", "(n - 1) / m"),
            ("mean for sum", "x.sum()", "x.mean()"),
            ("precision for variance", "v**0.5", "v**-0.5"),
            ("predictive for posterior", "v**0.5", "(v + m.sigma**2)**0.5"),
        ],
    ),
    "NormalPrecision": (
        "claim = bd.Gamma(a + n / 2, b + ((x - m.mu)**2).sum() / 2)",
        [
            ("lost half in the shape", "n / 2", "n"),
            ("lost half in the rate", ".sum() / 2", ".sum()"),
            ("N - 1", "n / 2", "(n - 1) / 2"),
            ("sample mean for known mean", "m.mu", "x.mean()"),
            ("mean square for sum", ".sum()", ".mean()"),
        ],
    ),
    "NormalVariance": (
        "claim = bd.InverseGamma(a + n / 2, b + ((x - m.mu)**2).sum() / 2)",
        [("gamma", "bd.InverseGamma", "bd.Gamma"), ("lost Jacobian", "a + n", "a - 2 + n")],
    ),
    "NormalMeanVariance": (
        "k = p.kappa + n; claim = bd.NormalInverseGamma((p.kappa * p.mu + x.sum()) / k, k, a + n / 2, "
        "b + n * x.var() / 2 + p.kappa * n / k * (x.mean() - p.mu)**2 / 2)",
        [
            ("dropped prior term", " + p.kappa * n / k * (x.mean() - p.mu)**2 / 2", ""),
            ("unbiased variance", "x.var()", "x.var(ddof=1)"),
            ("conditional's shape", "a + n / 2", "a + (n + 1) / 2"),
            ("lost half", "p.mu)**2 / 2", "p.mu)**2"),
            ("kappa not updated", "/ k, k,", "/ k, p.kappa,"),
        ],
    ),
    "MvNormalMean": (
        "L = inv(m.cov); S = inv(inv(p.cov) + n * L); claim = bd.MvNormal(S @ (inv(p.cov) @ p.mu + L @ x.sum(0)), S)",
        [
            ("transpose for inverse", "inv(inv(p.cov) + n * L)", "(inv(p.cov) + n * L).T"),
            ("elementwise inverse", "L = inv(m.cov)", "L = np.diag(1 / np.diag(m.cov))"),
            ("dropped prior mean", "inv(p.cov) @ p.mu + ", ""),
            ("lost N", "n * L", "L"),
        ],
    ),
    "MvNormalPrecision": (
        "d = x - m.mu; claim = bd.Wishart(p.nu + n, inv(inv(p.V) + d.T @ d))",
        [("scale not inverted", "inv(p.V)", "p.V"), ("half N", "p.nu + n", "p.nu + n / 2")],
    ),
    "MvNormalMeanCovariance": (
        "k = p.kappa + n; g = x.mean(0) - p.mu; claim = bd.NormalInverseWishart(p.mu + n * g / k, k, p.nu + n, "
        "p.psi + n * np.cov(x.T, ddof=0) + p.kappa * n / k * np.outer(g, g))",
        [
            ("unbiased covariance", "ddof=0", "ddof=1"),
            ("dropped prior term", " + p.kappa * n / k * np.outer(g, g)", ""),
            ("N - 1", "p.nu + n", "p.nu + n - 1"),
        ],
    ),
    "LinearRegression": (
        "L = p.tau + X.T @ X; w = inv(L) @ (p.tau @ p.mu + X.T @ x); claim = bd.MvNormalInverseGamma(w, inv(L), "
        "a + n / 2, b + (x @ x + p.mu @ p.tau @ p.mu - w @ L @ w) / 2)",
        [
            ("residual degrees of freedom", "a + n / 2", "a + (n - 2) / 2"),
            ("precision for covariance", "(w, inv(L)", "(w, L"),
            ("residuals only", "x @ x + p.mu @ p.tau @ p.mu - w @ L @ w", "((x - X @ w)**2).sum()"),
        ],
    ),
}


class Derivation(NamedTuple):
    name: str
    case: Case
    source: str

    def claim(self):
        model = self.case.model
        scope = {"bd": bd, "np": np, "stats": stats, "inv": inv, "m": model, "p": model.prior}
        scope |= {"a": getattr(model.prior, "alpha", None), "b": getattr(model.prior, "beta", None)}
        scope |= {"x": self.case.data, "n": len(self.case.data), **self.case.extras}
        exec(self.source, scope)
        return scope["claim"]

    def check(self, **options):
        return self.case.model.check(
            self.case.data, claim=self.claim(), **self.case.extras, **options
        )


RIGHT = [Derivation(name, BY_NAME[name], source) for name, (source, _) in RULES.items()]
WRONG = [
    Derivation(f"{name}: {fault}", BY_NAME[name], source.replace(right, wrong))
    for name, (source, faults) in RULES.items()
    for fault, right, wrong in faults
]
