"""Non-parametric density estimates: a fit and its evaluation, against SciPy and scikit-learn."""

from collections.abc import Iterator

import numpy as np
from scipy import optimize, stats
from sklearn import model_selection, neighbors

import bayes_dens as bd

from .harness import Row, best, race, timed


def _sample(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Two clusters, and 1,024 places among them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 1024, d)) + 3 * (rng.random((n + 1024, 1)) < 0.3)
    return X[:n], X[n:]


def _kernel(n: int, d: int, target: float) -> Row:
    X, places = _sample(n, d)
    width = np.mean(bd.KernelDensity().fit(X).bandwidth)
    peers = {
        "SciPy `gaussian_kde`": best(lambda: stats.gaussian_kde(X.T)(places.T), repeats=2),
        "scikit-learn": timed(
            lambda: neighbors.KernelDensity(bandwidth=width).fit(X).score_samples(places)
        ),
    }
    ours = best(lambda: bd.KernelDensity().fit(X).pdf(places))
    peer = min(peers, key=peers.__getitem__)
    return Row(f"Kernel density, {n:,} points in {d}-D", peer, ours, peers[peer], target)


def _cdf(n: int) -> Row:
    x, places = (each[:, 0] for each in _sample(n, 1))

    def peer() -> list[float]:
        kde = stats.gaussian_kde(x)
        return [kde.integrate_box_1d(-np.inf, place) for place in places]

    ours = best(lambda: bd.KernelDensity().fit(x).cdf(places))
    return Row(f"Kernel CDF, {n:,} points", "SciPy `gaussian_kde`", ours, timed(peer))


def _quantiles(n: int) -> Row:
    x = _sample(n, 1)[0][:, 0]
    masses = np.linspace(0.05, 0.95, 19)

    def peer() -> list[float]:
        kde = stats.gaussian_kde(x)

        def excess(place: float, q: float) -> float:
            return kde.integrate_box_1d(-np.inf, place) - q

        return [optimize.brentq(excess, -20, 20, args=(q,)) for q in masses]

    ours = best(lambda: bd.KernelDensity().fit(x).ppf(masses))
    return Row(f"19 kernel quantiles, {n:,} points", "SciPy `brentq`", ours, timed(peer))


def _bandwidth(n: int) -> Row:
    X = _sample(n, 1)[0]
    grid = {"bandwidth": np.geomspace(0.05, 2, 15)}
    return Row(
        f"Cross-validated bandwidth, {n:,} points",
        "scikit-learn `GridSearchCV`",
        best(lambda: bd.KernelDensity("loo").fit(X)),
        timed(lambda: model_selection.GridSearchCV(neighbors.KernelDensity(), grid).fit(X)),
    )


def _neighbours(n: int, d: int) -> Row:
    (X, places), k = _sample(n, d), round(n**0.5)
    return race(
        f"Nearest neighbours, {n:,} points in {d}-D",
        "scikit-learn",
        lambda: bd.NearestNeighbors(k).fit(X).pdf(places),
        lambda: neighbors.NearestNeighbors(n_neighbors=k).fit(X).kneighbors(places),
    )


def _histogram(n: int) -> Row:
    x = _sample(n, 1)[0][:, 0]
    return Row(
        f"Histogram with chosen bins, {n:,} points",
        "NumPy's cross-validated `bins='stone'`",
        best(lambda: bd.Histogram().fit(x)),
        best(lambda: np.histogram(x, "stone"), repeats=1),
    )


def run() -> Iterator[Row]:
    yield _kernel(100_000, 1, target=10)
    yield _kernel(100_000, 3, target=5)
    yield _kernel(300, 2, target=2)
    yield _kernel(5000, 10, target=2)
    yield _cdf(300)
    yield _cdf(20_000)
    yield _quantiles(300)
    yield _quantiles(20_000)
    yield _bandwidth(2000)
    yield _neighbours(100_000, 1)
    yield _neighbours(100_000, 3)
    yield _histogram(300)
    yield _histogram(100_000)
