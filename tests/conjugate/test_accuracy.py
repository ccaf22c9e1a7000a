"""Posteriors and evidences against exact rational arithmetic in mpmath, at extreme scales."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import bayes_dens as bd

RNG = np.random.default_rng(0)
BASE = RNG.gamma(3, size=12)
SHAPES = [1e-3, 2.5, 1e6, 1e12]
lg, log = mp.loggamma, mp.log


@pytest.fixture(autouse=True)
def _precision():
    with mp.workdps(80):
        yield


def exact(values):
    return [mp.mpf(float(value)) for value in values]


def close(ours, theirs):
    return ours == pytest.approx(float(theirs), rel=1e-9, abs=0)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
@pytest.mark.parametrize("n", [1, 12])
def test_normal_models(scale, offset, n):
    data = BASE[:n] * scale + offset
    for kappa, alpha in itertools.product(SHAPES, SHAPES):
        prior = bd.NormalInverseGamma(offset + 2 * scale, kappa, alpha, alpha * scale**2)
        model = bd.NormalMeanVariance(prior)
        fit = model.fit(data[:5]).update(data[5:])
        (m, k, a, b), x = exact(prior.arrays.values()), exact(data)
        mean = (k * m + sum(x)) / (k + n)
        beta = b + (sum(v * v for v in x) + k * m * m - (k + n) * mean**2) / 2
        evidence = lg(a + n / 2) - lg(a) + a * log(b) - (a + n / 2) * log(beta)
        evidence += (log(k / (k + n)) - n * log(2 * mp.pi)) / 2
        assert close(fit.posterior.mu, mean) and close(fit.posterior.beta, beta)
        assert close(fit.log_evidence, evidence), (kappa, alpha)

        known = bd.NormalMean(bd.Normal(prior.mu, scale / kappa**0.5), scale).fit(data)
        s, k = mp.mpf(scale), (mp.mpf(scale) / mp.mpf(float(known.prior.sigma))) ** 2
        squares = sum(v * v for v in x) + k * m * m - (k * m + sum(x)) ** 2 / (k + n)
        assert close(
            known.log_evidence, (log(k / (k + n)) - n * log(2 * mp.pi * s * s) - squares / s**2) / 2
        )


@pytest.mark.parametrize("size", [1, 1e3, 1e9])
@pytest.mark.parametrize("n", [1, 12])
def test_count_models(size, n):
    counts = RNG.poisson(3 * size, n)
    x, total = exact(counts), int(counts.sum())
    for a in SHAPES:
        b = a / (3 * size)
        A, B = exact([a, b])
        poisson = (
            lg(A + total)
            - lg(A)
            + A * log(B)
            - (A + total) * log(B + n)
            - sum(lg(v + 1) for v in x)
        )
        fit = bd.GammaPoisson(bd.Gamma(a, b)).fit(counts[:5]).update(counts[5:])
        assert close(fit.log_evidence, poisson), a

        def beta_ratio(s, f, A=A):
            return lg(A + s) + lg(2 * A + f) - lg(3 * A + s + f) - lg(A) - lg(2 * A) + lg(3 * A)

        trials, prior = int(9 * size + 9), bd.Beta(a, 2 * a)
        choose = sum(lg(trials + 1) - lg(v + 1) - lg(trials - v + 1) for v in x)
        binomial = choose + beta_ratio(total, n * trials - total)
        assert close(bd.BetaBinomial(prior).fit(counts, trials=trials).log_evidence, binomial), a
        table = np.column_stack([counts, trials - counts])
        assert close(
            bd.DirichletMultinomial(bd.Dirichlet([a, 2 * a])).fit(table).log_evidence, binomial
        )
        r = mp.mpf(1.5 * size)
        negative = sum(lg(v + r) - lg(r) - lg(v + 1) for v in x) + beta_ratio(n * r, total)
        assert close(
            bd.BetaNegativeBinomial(prior, 1.5 * size).fit(counts).log_evidence, negative
        ), a
        assert close(bd.BetaGeometric(prior).fit(counts + 1).log_evidence, beta_ratio(n, total)), a


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("a", SHAPES)
def test_positive_models(scale, a):
    data = BASE * scale
    x, n = exact(data), len(data)
    logs = sum(map(log, x))

    def evidence(b, events, exposure):
        A, B = exact([a, b])
        return lg(A + events) - lg(A) + A * log(B) - (A + events) * log(B + exposure)

    def fitted(model):
        return model.fit(data).log_evidence

    assert close(
        fitted(bd.GammaExponential(bd.Gamma(a, a * scale))), evidence(a * scale, n, sum(x))
    )
    gamma = evidence(a * scale, 3 * n, sum(x)) + 2 * logs - n * lg(3)
    assert close(fitted(bd.GammaRate(bd.Gamma(a, a * scale), 3)), gamma)
    inverse = evidence(a / scale, 3 * n, sum(1 / v for v in x)) - 4 * logs - n * lg(3)
    assert close(fitted(bd.InverseGammaScale(bd.Gamma(a, a / scale), 3)), inverse)
    weibull = evidence(a * scale**2, n, sum(v * v for v in x)) + n * log(2) + logs
    assert close(fitted(bd.WeibullScale(bd.InverseGamma(a, a * scale**2), 2)), weibull)
    m = data.min()
    assert close(
        fitted(bd.ParetoShape(bd.Gamma(a, a), m)), evidence(a, n, logs - n * log(m)) - logs
    )
    top = 2 * data.max()
    uniform = log(mp.mpf(a) / (mp.mpf(a) + n)) - n * log(top)
    assert close(fitted(bd.UniformBound(bd.Pareto(a, top))), uniform)


@pytest.mark.parametrize("shape", [0.1, 1e6, 1e12])
def test_gamma_data_of_any_known_shape(shape):
    data = RNG.gamma(shape, 1 / shape, 12)
    x, (k, b), n = exact(data), exact([shape, 1 / shape]), len(data)
    evidence = 2 * log(b) + lg(2 + n * k) - (2 + n * k) * log(b + sum(x))
    evidence += (k - 1) * sum(map(log, x)) - n * lg(k)
    fit = bd.GammaRate(bd.Gamma(2, 1 / shape), shape).fit(data[:5]).update(data[5:])
    assert close(fit.log_evidence, evidence)


@pytest.mark.parametrize("kappa", SHAPES)
def test_von_mises(kappa):
    data = 3 + (BASE - 3) / max(kappa**0.5, 4)
    fit, k, x = bd.VonMisesMean(bd.VonMises(3, 2), kappa).fit(data), mp.mpf(kappa), exact(data)
    length = abs(2 * mp.expj(3) + k * sum(map(mp.expj, x)))
    evidence = log(mp.besseli(0, length) / mp.besseli(0, 2)) - len(x) * log(
        2 * mp.pi * mp.besseli(0, k)
    )
    assert close(fit.log_evidence, evidence)


def test_ten_million_rows_far_from_zero():
    steps = RNG.integers(-1000, 1000, 10**7)
    fit = bd.NormalMeanVariance("reference").fit(1e9 + steps / 1024)
    total, squares = int(steps.sum()), int(steps @ steps)
    assert fit.posterior.beta == pytest.approx(
        (squares - total**2 / 10**7) / 1024**2 / 2, rel=1e-12
    )
