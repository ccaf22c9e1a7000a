"""Quadratic forms, changes of variables and their plots."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayes_dens as bd

G = bd.MvNormal([1, -2], [[2, 0.9], [0.9, 1]], names=["cost in $ or $", "time"])
POINTS = G.sample(5, random_seed=0)


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-9, 1e3, 1e9], [1e9, 1e9, 1e-9]])
@pytest.mark.parametrize(
    ("A", "kind", "rank"),
    [
        ([[2, 1, 0], [1, 2, 1], [0, 1, 2]], "elliptic", 3),
        (-np.eye(3), "elliptic", 3),
        ([[1, 2, 0], [2, 1, 0], [0, 0, 1]], "hyperbolic", 3),
        ([[0, 1, 1], [1, 0, 1], [1, 1, 0]], "hyperbolic", 3),
        ([[0.1, 0.3, 0], [0.3, 0.9, 0], [0, 0, -1]], "degenerate", 2),
        ([[0, 1, 0], [0, 0, 0], [0, 0, 0]], "degenerate", 2),
        (np.zeros((3, 3)), "degenerate", 0),
    ],
)
def test_kind_and_rank_in_any_units(A, kind, rank, units):
    form = bd.QuadraticForm(np.array(A) * np.outer(units, units))
    assert (form.kind, form.rank) == (kind, rank)


def test_to_and_from_a_gaussian():
    form = bd.QuadraticForm.from_gaussian(G)
    assert_allclose(form.expand()(POINTS), -G.logpdf(POINTS))
    back, log_scale = form.expand().to_gaussian()
    assert_allclose(back.logpdf(POINTS), G.logpdf(POINTS))
    assert (log_scale, back.names) == (pytest.approx(0, abs=1e-12), G.names)
    assert bd.QuadraticForm.from_gaussian(G + 1e9)(G.mu + 1e9) == pytest.approx(form(G.mu))


def test_the_scale_is_the_integral():
    form = bd.QuadraticForm([[0.7]], [1.5], -0.4)
    area = integrate.quad(lambda x: np.exp(-form(x)), -20, 20)[0]
    assert np.exp(form.to_gaussian()[1]) == pytest.approx(area)


def test_adding_forms_multiplies_gaussians():
    other = bd.MvNormal([0, 3], [[1, -0.5], [-0.5, 4]], names=G.names[::-1])
    total = bd.QuadraticForm.from_gaussian(G) + bd.QuadraticForm.from_gaussian(other)
    (ours, log_scale), (product, expected) = total.to_gaussian(), G.product(other)
    assert_allclose(ours.logpdf(POINTS), product.logpdf(POINTS))
    assert log_scale == pytest.approx(expected)


def test_a_saddle_has_a_centre_but_is_no_gaussian():
    saddle = bd.QuadraticForm([[1, 3], [0, -1]], [2, -1], 4)
    assert_allclose(saddle.complete_square()(POINTS), saddle(POINTS))
    with pytest.raises(ValueError, match=r"no Gaussian.*indefinite"):
        saddle.to_gaussian()
    with pytest.raises(ValueError, match="no single centre"):
        bd.QuadraticForm(np.ones((2, 2))).complete_square()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_log_normal_by_a_numerical_jacobian(unit):
    changed = bd.change_of_variables(bd.Normal(0, 2), lambda y: np.log(y / unit))
    y = unit * np.r_[-1, 0, np.nan, np.logspace(-6, 6, 13)]
    assert_allclose(changed.pdf(y), stats.lognorm(2, scale=unit).pdf(y), rtol=1e-9)


def test_a_changed_density_integrates_to_one():
    changed = bd.change_of_variables(stats.logistic(0.5, 0.4), special.logit)
    assert integrate.fixed_quad(changed.pdf, 0, 1, n=200)[0] == pytest.approx(1, rel=1e-7)


def test_a_given_jacobian_and_support():
    root = bd.change_of_variables(stats.expon(), np.square, lambda y: 2 * y, support=(0, np.inf))
    y = [-1, 0.3, 2]
    assert_allclose(root.pdf(y), stats.weibull_min(2).pdf(y))


def test_vectors():
    A = np.array([[2, 1], [-1, 3.0]])
    for jacobian in (None, lambda y: np.linalg.inv(A)):
        changed = bd.change_of_variables(G, lambda y: np.linalg.solve(A, y.T).T, jacobian)
        assert_allclose(changed.logpdf(POINTS), G.affine(A).logpdf(POINTS), rtol=1e-10)
    polar = bd.change_of_variables(G, lambda y: y[:, :1] * np.c_[np.cos(y[:, 1]), np.sin(y[:, 1])])
    assert_allclose(polar.jacobian_factor([[2, 0], [0.1, 1]]), [2, 0.1], rtol=1e-10)


def test_ellipses_are_drawn_where_they_belong():
    ax = G.plot(prob=0.9, data=POINTS, principal_axes=True, label="_fit", lw=3)
    [curve] = ax.get_legend_handles_labels()[0]
    assert_allclose(G.tail_probability(curve.get_xydata()), 0.1)
    assert ax.get_xlabel() == r"cost in \$ or \$"
    assert len(bd.MvNormal(np.zeros(3), np.eye(3)).plot()) == 3
    assert G.marginal("time").plot().get_xlabel() == "time"
    batch = bd.MvNormal(POINTS, G.cov).plot()
    assert len({line.get_color() for line in batch.get_legend_handles_labels()[0]}) == 5


@pytest.mark.parametrize(
    "A", [[[2, 1], [1, 1]], [[0, 1], [1, 0]], [[1, 0], [0, 0]], np.diag([1e-9, 1])]
)
def test_isolines_are_level(A):
    form = bd.QuadraticForm(A, [1e-5, 0.5])
    ax = form.plot()
    [lines] = ax.collections
    assert ax.get_title() == form.kind
    for level, path in zip(lines.levels, lines.get_paths(), strict=True):
        assert_allclose(form(path.vertices), level, atol=1e-3 * np.ptp(lines.levels))
