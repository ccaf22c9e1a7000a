"""Outliers and labelled rows: the likelihood, the posterior, and reading labels."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
from scipy import optimize, stats

import bayes_dens as bd
from bayes_dens.mixtures import MixturePrior, chains, checking, tuning, twin
from bayes_dens.mixtures.kernels.chain import Schedule
from bayes_dens.mixtures.kernels.hierarchy import Hyper, stretch_columns
from bayes_dens.mixtures.kernels.layout import outlier_weight, pack
from bayes_dens.mixtures.kernels.passes import log_terms
from bayes_dens.mixtures.model import read_problem

from .helpers import FULL_THEN_SLOW, clusters, problem_of, recall, slow

NIW = bd.NormalInverseWishart([0, 0], 0.1, 5, [[2, 0.5], [0.5, 2]])
SMALL = np.array([[-2, -1], [-1.7, -2], [-2.4, -1], [2, 2], [2.2, 1], [0.2, 0], [15, -9]])
LABELS = ["a", None, None, None, None, "b", "b"]
QUIET = {"random_seed": 1, "progressbar": False}


def small_problem(k, covariance, outliers, labels, X=SMALL):
    model = bd.GaussianMixture(k, covariance, prior=NIW, outliers=outliers)
    return read_problem(model, X, None, 0, labels)


def test_the_likelihood_is_the_stated_one_with_gaps_and_rounding():
    X = np.array([[0.0, 1.2], [3, np.nan], [np.nan, -0.4], [400, 0.3], [1, 0.8]])
    model = bd.GaussianMixture(3, "diag", prior=MixturePrior([1, 0], [2, 0.5]), outliers=True)
    problem = read_problem(model, X, None, [1, 0], [None, "a", "b", "a", None])
    w, mu, sd = np.array([0.5, 0.3, 0.2]), np.array([[1, 0], [-1, 1], [0, 2]]), np.array([0.4, 1])
    theta = pack(np.log(0.9 * w), mu, np.diag(1 / sd))

    def density(family, centre, width):
        first, second = (family(centre[j], width[j]) for j in range(2))
        cells = [first.sf(X[:, 0] - 0.5) - first.sf(X[:, 0] + 0.5), second.pdf(X[:, 1])]
        return np.nanprod(cells, axis=0)

    parts = np.array([density(stats.norm, [1, 0] + m * [2, 0.5], sd * [2, 0.5]) for m in mu])
    allowed = np.array([[1, 1, 0, 1, 1], [1, 0, 1, 0, 1], [1, 0, 0, 0, 1]])
    background = density(stats.cauchy, [1, 0], [5, 1.25]) / [1, 2, 2, 2, 1]
    expected = np.log(0.9 * w @ (parts * allowed) + 0.1 * background)
    volumes = problem.data.units.log_volumes(X)
    terms = log_terms(problem.rows, theta[None], True)[0]
    np.testing.assert_allclose(np.logaddexp.reduce(terms) - volumes, expected, rtol=1e-8)
    assert problem.expect(theta)[0] - volumes.sum() == pytest.approx(expected.sum(), rel=1e-8)
    assert problem.log_densities(theta, 5).sum() == pytest.approx(problem.expect(theta)[0])


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [False, True])
def test_the_twin_has_the_likelihood_of_the_kernels(gaps):
    X = np.where(np.eye(7, 2, dtype=bool) & gaps, np.nan, SMALL)
    mix = bd.GaussianMixture(3, prior=NIW, outliers=True)
    model = mix.to_pymc(X, labels=LABELS, resolution=[0, 1e-3])
    assert model.coords["component"] == ("a", "b", "unnamed 1")
    problem = read_problem(mix, X, None, [0, 1e-3], LABELS)
    rng = np.random.default_rng(0)
    logp = model.compile_fn(
        model.logp(model["x"]), inputs=model.value_vars, on_unused_input="ignore"
    )
    start = model.initial_point()
    for _ in range(3):
        point = {name: rng.normal(size=value.shape) for name, value in start.items()}
        point[twin.ROUNDING] = start[twin.ROUNDING]
        draw = twin.from_point(problem, point)
        expected = problem.expect(draw.theta)[0] - problem.data.log_volume
        assert logp(point) == pytest.approx(expected, rel=1e-5)
        again = twin.to_point(problem, draw)
        for name in "outlier_weight_logodds__", "weights_simplex__":
            np.testing.assert_allclose(again[name], point[name])
    drawn = pm.draw(pm.do(model, {"outlier_weight": 1.0})["x"], 300, random_seed=1)[..., 0]
    units = problem.data.units
    cauchy = stats.cauchy(units.centre[0], 2.5 * units.scale[0])
    assert stats.kstest(drawn.ravel(), cauchy.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("k", "covariance", "outliers", "labels"),
    [
        (3, "full", True, LABELS),
        slow(1, "full", True, None),
        slow(2, "tied", True, None),
        slow(3, "diag", False, LABELS),
    ],
)
def test_the_posterior_is_that_of_enumeration(k, covariance, outliers, labels):
    model = bd.GaussianMixture(k, covariance, prior=NIW, outliers=outliers)
    assert model.check(SMALL, labels=labels, draws=2000, random_seed=1).verdict == "agree"


@pytest.mark.slow
def test_each_move_alone_keeps_the_posterior():
    # Jumps alone would never propose the rare states in which a component holds a gross error.
    problem = small_problem(3, "full", True, LABELS, SMALL.clip(-3, 4))
    rng = np.random.default_rng(1)
    modes = chains.find_modes(problem, 4, rng)
    running = chains.Chains(problem, chains.most_different(problem, modes, 4), rng.spawn(4))
    draws = running.run(chains.Transition(), 300).draws
    plain = chains.Transition(proposal=tuning._jump_proposal(problem, modes, draws), thin=3)
    tuned = tuning._with_hamiltonian(running, draws, plain, None, 300)[0]
    # The Hamiltonian move leaves the background's weight to the other moves.
    for schedule in Schedule(0, hamiltonian=1.0, jump=0.3), Schedule(0, jump=1.0):
        thetas = running.run(tuned._replace(schedule=schedule), 4000).draws.theta
        assert checking.against_enumeration(problem, thetas, "").verdict == "agree"


@pytest.mark.filterwarnings("ignore:Pareto k")
@pytest.mark.parametrize("labels", [LABELS, slow(None)])
def test_the_evidence_is_that_of_enumeration(labels):
    options = {"labels": labels, "prior": NIW, "outliers": True, "resolution": 0}
    table = bd.select_components(SMALL, [1, 3], **options, **QUIET)
    assert sorted(table.index) == ([3] if labels else [1, 3])
    for k, row in table.iterrows():
        problem = small_problem(k, "full", True, labels)
        summed = checking.enumerate_posterior(problem, np.zeros((1, 2))).log_evidence
        error = row["log_evidence"] - (summed - problem.data.log_volume)
        assert abs(error) < 4 * row["log_evidence_mcse"] < 0.4


def test_a_name_on_a_row_between_clusters_goes_to_either():
    half = clusters((4, 1, 40))
    fit = bd.GaussianMixture(2).fit(np.r_[0, half, -half], labels=["a"] + [None] * 80, **QUIET)
    assert fit.converged
    assert np.mean(fit.thetas[:, 0, -1, 0] > 0) == pytest.approx(0.5, abs=0.05)


def test_maximum_likelihood_is_that_of_a_general_optimiser():
    x = np.r_[clusters((0, 1, 60), (5, 0.5, 40)), 80, -300, 14]
    labels = np.full(len(x), None)
    labels[[0, 1, 70, 100]] = "z", "z", "a", "a"
    fit = bd.GaussianMixture(2, outliers=True).fit_ml(x, labels=labels, random_seed=1)
    centre, unit = fit.data.units.centre[0], fit.data.units.scale[0]
    background = stats.cauchy.pdf(x, centre, 2.5 * unit) / np.where(pd.isna(labels), 1, 2)

    def loss(values):
        epsilon, w, *shapes = values
        a = w * stats.norm.pdf(x, *shapes[:2]) * (labels != "z")
        z = (1 - w) * stats.norm.pdf(x, *shapes[2:]) * (labels != "a")
        return -np.log((1 - epsilon) * (a + z) + epsilon * background).sum()

    best = optimize.minimize(
        loss, [0.05, 0.4, 5, 0.5, 0, 1], bounds=[(0.01, 0.9)] * 2 + [(None, None), (0.1, 9)] * 2
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-5)
    assert outlier_weight(fit.thetas)[0] == pytest.approx(best.x[0], abs=1e-3)
    np.testing.assert_allclose(fit.mu[:, 0], best.x[[2, 4]], atol=1e-3)
    assert fit.n_parameters == 6


@pytest.mark.parametrize("method", ["fit_ml", slow("fit")])
def test_mistyped_penguins_leave_the_species_apart(method):
    penguins = bd.datasets.penguins().dropna(subset="bill_length_mm")
    clean = penguins.filter(regex="_mm|_g$").astype(float)
    X = clean.copy()
    for row, factor in enumerate([10, 0.1, 100, 1e6, 10, -1, 0]):
        X.iloc[50 * row, row % 4] *= factor
    fit = getattr(bd.GaussianMixture(3, outliers=True), method)(X, random_seed=1)
    assert recall(fit, clean, penguins["species"]) > 0.9
    assert (fit.predict(X) != fit.predict(clean)).sum() <= 1  # a bad cell does not place its row
    assert 0.015 < outlier_weight(fit.thetas).mean() < 0.04


def read(labels, X=(1.0, 2, 4, 8), k=3, weights=None):
    problem = read_problem(bd.GaussianMixture(k), X, weights, 0, labels)
    return problem.rows.labels.tolist(), problem.components


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
def test_labels_come_in_any_container(container):
    assert read(container(["b", None, "a", "b"])) == ([1, -1, 0, 1], ("a", "b", "unnamed 1"))
    assert read(container([2, None, 0, 2])) == ([1, -1, 0, 1], (0, 2, 1))


def test_labels_follow_their_rows():
    X = pd.Series([1, np.nan, 4, 8, 9], index=list("vwxyz"))
    labels = pd.Series({"z": "gone", "y": "a", "x": np.nan, "w": "lost", "v": "b"})
    assert read(labels, X, 2, weights=[2, 1, 1, 1, 0]) == ([1, 1, -1, 0], ("a", "b"))
    declared = pd.Categorical(["low", "high", None, "low"], ["low", "unused", "high"])
    assert read(declared, k=2) == ([0, 1, -1, 0], ("low", "high"))
    assert read([None] * 4) == ([], (0, 1, 2))


def test_equal_rows_with_different_labels_stay_apart():
    problem = read_problem(bd.GaussianMixture(2), [1, 1, 1, 1, 2], None, 1, [0, 1, None, 1, None])
    assert problem.counted.labels.tolist() == [-1, 0, 1, -1]
    assert problem.counted.counts.tolist() == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (list("abcd"), "names 4 components .* n_components is 3"),
        (["a", "b"], "one label for each of the 4 rows"),
        ("species", "one label for each of the 4 rows"),
        (["a", "A ", None, None], "differ only in case"),
        ([0, 1, -1, -1], "None or NaN"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        read(labels)


def test_outliers_is_true_or_false():
    with pytest.raises(TypeError, match="True or False"):
        bd.GaussianMixture(2, outliers=0.05)


@pytest.mark.parametrize("covariance", FULL_THEN_SLOW)
def test_stretching_columns_keeps_the_prior(covariance):
    """Parameters from the prior and rows from them are a draw from the posterior (Geweke 2004)."""
    rng = np.random.default_rng(0)
    form = problem_of(SMALL, 2, covariance).form
    df, count = np.array([6.0, 9.0]), 3000
    scale = rng.gamma(0.25, 4, (count, 1, 2))
    shape = count, 1 if form.tied else 2, 2
    psi = rng.gamma(df[0] / 2, 2 * df[1] * scale / df[0], shape)
    cov = stats.invwishart(df[1] + 1, np.eye(2)).rvs(shape[:2], rng).reshape(*shape, 2)
    if form.diagonal:
        cov = np.eye(2) / rng.chisquare(df[1], shape)[..., None]
    chol = np.sqrt(psi)[..., None] * np.linalg.cholesky(cov)
    x = chol @ rng.normal(size=(count, 2, 2, 4))
    thetas = pack(np.zeros(2), np.zeros((count, 2, 2)), np.tril(np.linalg.inv(chol)))
    moments = pack(np.full(2, 4.0), np.zeros((count, 2, 2)), x @ x.mT)
    before = thetas.copy()
    for theta, sums, own in zip(thetas, moments, scale[:, 0], strict=True):
        stretch_columns(theta, sums, Hyper(df, own), form, rng)
    change = np.log(thetas[..., [0, 1], [0, 1]] / before[..., [0, 1], [0, 1]])
    assert (change.std(axis=0) > 0.2).all()
    assert (np.abs(change.mean(axis=0)) < 4 * change.std(axis=0) / np.sqrt(count)).all()


@pytest.fixture(scope="module")
def birds():
    penguins = bd.datasets.penguins().dropna(subset="bill_length_mm")
    sizes = penguins.filter(regex="_mm|_g")
    holed = sizes.copy()
    hidden = penguins.index[penguins["species"] == "Chinstrap"][::7]
    holed.loc[hidden, "bill_length_mm"] = np.nan
    model = bd.GaussianMixture(3, outliers=True)
    return sizes, holed, hidden, model.fit_ml(holed, labels=penguins["species"], random_seed=1)


def test_impute_uses_the_labels_of_the_fitted_table(birds):
    """Only the bill tells a Chinstrap from an Adelie, whose bill is 10 mm shorter."""
    sizes, holed, hidden, fit = birds
    errors = (fit.impute(holed) - sizes).loc[hidden, "bill_length_mm"]
    assert abs(errors.mean()) < 2
    as_new = (fit.impute(holed.loc[hidden]) - sizes).loc[hidden, "bill_length_mm"]
    assert as_new.mean() < -4


def test_memberships_change_smoothly_as_a_row_becomes_an_outlier(birds):
    sizes, _, _, fit = birds
    rows = sizes.iloc[[0] * 2000].reset_index(drop=True)
    rows["bill_length_mm"] = np.linspace(50, 90, 2000)
    chance = fit.outlier_probability(rows)
    assert chance.min() < 0.1 and chance.max() > 0.99
    shares = np.asarray(fit.predict_proba(rows))
    assert np.abs(np.diff(shares, axis=0)).max() < 0.02
    without = fit.predict_proba(rows[-1:].assign(bill_length_mm=np.nan))
    np.testing.assert_allclose(shares[-1:], without, atol=0.02)


def test_a_table_of_missing_rows_has_no_outlier_probability(birds):
    sizes, _, _, fit = birds
    assert fit.outlier_probability(sizes[:2] * np.nan).isna().all()


def test_a_rare_draw_with_a_component_on_a_gross_error_does_not_hide_it(faithful):
    X = faithful.to_numpy().copy()
    X[0, 1] = 9999
    best = bd.GaussianMixture(2, outliers=True).fit_ml(X, random_seed=1)
    packed = best.packed.repeat(100, axis=1)
    packed[0, 0, 0, -1, :-1] = best.data.units.rows(X[:1]).columns[:, 0]
    blended = dataclasses.replace(best, packed=packed)
    assert blended.outlier_probability(X[0]) == pytest.approx(0.99)
    assert blended.predict(X[0]) == best.predict(X[0]) == 1
