"""The contract suite's cases for the models of vectors, and for regression."""

import numpy as np
from scipy import stats

import bayes_dens as bd

from .cases import COUNTS, REAL, Case

VECTORS = np.column_stack([REAL, 0.6 * REAL + 0.4 * COUNTS, np.cos(COUNTS) - 0.3 * REAL[::-1]])
MU = np.array([2.2, 2.6, -0.7])
COV = np.array([[1.4, 0.6, -0.3], [0.6, 2.1, 0.2], [-0.3, 0.2, 0.9]])
normal = stats.multivariate_normal.logpdf

GAUSSIAN = [
    Case(
        bd.MvNormalMean(bd.MvNormal(MU, COV[::-1, ::-1]), COV),
        VECTORS,
        lambda x, mu: normal(x, mu, COV),
    ),
    Case(
        bd.MvNormalPrecision(bd.Wishart(4.5, COV / 4), MU),
        VECTORS,
        lambda x, tau: normal(x, MU, np.linalg.inv(tau)),
    ),
    Case(
        bd.MvNormalCovariance(bd.InverseWishart(5.5, COV), MU),
        VECTORS,
        lambda x, cov: normal(x, MU, cov),
    ),
    Case(bd.MvNormalMeanCovariance(bd.NormalInverseWishart(MU, 0.6, 5.5, COV)), VECTORS, normal),
    Case(
        bd.LinearRegression(bd.MvNormalInverseGamma(MU / 4, COV, 3.5, 2.2), intercept=True),
        REAL,
        lambda x, coef, v, X: stats.norm.logpdf(x, coef[0] + X @ coef[1:], v**0.5),
        {"X": VECTORS[:, 1:]},
    ),
]
