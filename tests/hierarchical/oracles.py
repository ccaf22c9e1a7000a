"""Published data, and brute-force grids that share nothing with the package."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

#: Rubin (1981), as in Gelman et al., Bayesian Data Analysis, 3rd ed., Table 5.2.
EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
SCHOOLS = {"school": list("ABCDEFGH")}

#: Tarone (1982), as in Table 5.1 of the same book.
_RATS = """
0/20 0/20 0/20 0/20 0/20 0/20 0/20 0/19 0/19 0/19 0/19 0/18 0/18 0/17 1/20 1/20 1/20 1/20 1/19 1/19
1/18 1/18 2/25 2/24 2/23 2/20 2/20 2/20 2/20 2/20 2/20 1/10 5/49 2/19 5/46 3/27 2/17 7/49 7/47 3/20
3/20 2/13 9/48 10/50 4/20 4/20 4/20 4/20 4/20 4/20 4/20 10/48 4/19 4/19 4/19 5/22 11/46 12/49 5/20
5/20 6/23 5/19 6/22 6/20 6/20 6/20 16/52 15/46 15/47 9/24 4/14
"""
TUMOURS, RATS = np.array([pair.split("/") for pair in _RATS.split()], dtype=int).T


class Grid(NamedTuple):
    """Cells' weights, the population's mean and sd in each, and a group's posterior in each."""

    weights: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    group: object

    def errors(self, j, ours, levels=(0.025, 0.5, 0.975)):
        """Of our mean, sd and quantiles for group ``j`` (None for a new one), in posterior sds."""
        given = self.group(j)
        mean = self.weights @ given.mean()
        sd = np.sqrt(self.weights @ (given.var() + (given.mean() - mean) ** 2))
        found = [ours.mean() - mean, ours.std() - sd]
        for level in levels:
            x = ours.ppf(level)
            found.append((self.weights @ given.cdf(x) - level) / ours.pdf(x))
        return np.abs(found) / sd

    def moment_errors(self, name, ours):
        """Of our mean and sd of the population's ``"mean"`` or ``"sd"``."""
        values = getattr(self, name)
        mean = self.weights @ values
        sd = np.sqrt(self.weights @ (values - mean) ** 2)
        return np.abs([ours.mean() - mean, ours.std() - sd]) / sd


def _cells(logs, *arrays):
    weights = special.softmax(logs.ravel())
    kept = weights > 1e-15
    return weights[kept], *(np.broadcast_to(each, logs.shape).ravel()[kept] for each in arrays)


def beta_grid(k, n, logits, log_sizes, book=True):
    """Over ``log(a / b)`` and ``log(a + b)``, with the book's prior or else the default."""
    size = np.exp(log_sizes)[:, None]
    a, b = size * special.expit(logits), size * special.expit(-logits)
    logs = np.log(a * b) - 2.5 * np.log(size)
    if not book:
        spread = np.sqrt(size / (a * b))
        logs = np.log(a * b / size**2) / 2 + np.log(spread) - spread
    pairs, copies = np.unique(np.column_stack([k, n]), axis=0, return_counts=True)
    base = special.betaln(a, b)
    for (hits, trials), count in zip(pairs, copies, strict=True):
        logs += count * (special.betaln(a + hits, b + trials - hits) - base)
    weights, a, b = _cells(logs, a, b)

    def group(j):
        return stats.beta(a, b) if j is None else stats.beta(a + k[j], b + n[j] - k[j])

    return Grid(weights, group(None).mean(), group(None).std(), group)


def gamma_grid(k, exposure, log_means, log_cvs):
    """Poisson counts, with a flat prior on the log of the mean and an exponential one on the cv."""
    cv, mean = np.exp(log_cvs)[:, None], np.exp(log_means)
    a, b = cv**-2, cv**-2 / mean
    logs = np.log(cv) - cv
    for count, time in zip(k, exposure, strict=True):
        logs = logs + stats.nbinom.logpmf(count, a, b / (b + time))
    weights, a, b = _cells(logs, a, b)

    def group(j):
        count, time = (0, 0) if j is None else (k[j], exposure[j])
        return stats.gamma(a + count, scale=1 / (b + time))

    return Grid(weights, a / b, np.sqrt(a) / b, group)


def normal_grid(y, se, log_taus):
    """The book's equations 5.17, 5.20 and 5.21, over ``log tau``."""
    tau = np.exp(log_taus)[:, None]
    precisions = 1 / (se**2 + tau**2)
    variance = 1 / precisions.sum(axis=1, keepdims=True)
    mu = variance * (precisions * y).sum(axis=1, keepdims=True)
    logs = stats.norm.logpdf(y, mu, precisions**-0.5).sum(axis=1, keepdims=True)
    weights, mu, variance, tau = _cells(
        logs + np.log(variance) / 2 + np.log(tau), mu, variance, tau
    )

    def group(j):
        if j is None:
            return stats.norm(mu, np.sqrt(variance + tau**2))
        own = 1 / (1 / se[j] ** 2 + 1 / tau**2)
        mean = own * (y[j] / se[j] ** 2 + mu / tau**2)
        return stats.norm(mean, np.sqrt(own + variance * (own / tau**2) ** 2))

    return Grid(weights, mu, tau, group)
