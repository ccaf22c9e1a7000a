"""A/B/n comparisons against closed forms and plain quadrature."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayes_dens as bd
from bayes_dens.decisions.arms import compare


def arms(*values):
    return xr.DataArray(np.array(values, dtype=float), {"arm": list("ABCDE"[: len(values)])})


@pytest.mark.parametrize("powers", [(1, 2, 5), (1e-3, 2e-3, 5e-3, 1), (1e9, 3e9, 1e3)])
def test_the_largest_of_power_laws(powers):
    """The largest of Beta(c_k, 1) is Beta(Σ c, 1), and is arm k with chance c_k / Σ c."""
    c = arms(*powers)
    for found in compare(bd.Beta(c, 1), "arm"), compare(bd.Beta(1, c), "arm", best="min"):
        assert_allclose(found.p_best, c / c.sum(), rtol=1e-9)
        assert_allclose(found.expected_loss, 1 / (c + 1) - 1 / (c.sum() + 1), rtol=1e-8)
        assert_allclose(found.p_beats_baseline[1:], c[1:] / (c[1:] + c[0]), rtol=1e-9)


@pytest.mark.parametrize("best", ["max", "min"])
def test_arms_with_different_supports_against_simulation(best):
    d = bd.Pareto(arms(3, 5, 9), arms(1, 1.2, 1.3))
    found, x = compare(d, "arm", best=best), d.plain.sample(200_000, random_seed=1)
    winner = getattr(x, best)(axis=1, keepdims=True)
    assert_allclose(found.p_best, (x == winner).mean(axis=0), atol=0.005)
    assert_allclose(found.expected_loss, abs(x - winner).mean(axis=0), atol=0.008)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (bd.Beta(arms(120, 150), 900), stats.beta([120, 150], 900)),
        (bd.Beta(arms(0.5, 3.5), arms(20.5, 9.5)), stats.beta([0.5, 3.5], [20.5, 9.5])),
        (bd.Gamma(arms(2, 1e6), arms(1, 4e5)), stats.gamma([2, 1e6], 0, [1, 1 / 4e5])),
        (bd.StudentT(arms(1, 4), arms(0, 3), 2), stats.t([1, 4], [0, 3], 2)),
        (bd.Normal(arms(0, 3), arms(1, 2)), stats.norm([0, 3], [1, 2])),
    ],
)
def test_the_lift_interval_holds_the_stated_mass(ours, theirs):
    found = compare(ours, "arm", ci_prob=0.9).sel(arm="B")
    gaps = np.array([[found.lift_lower], [found.lift_upper]])

    def above(z):  # P(B - A > gap), integrated over B's normal score
        b = theirs.ppf(stats.norm.cdf(z[..., None]))[..., 1]
        return theirs.cdf((b - gaps)[..., None])[..., 0] * stats.norm.pdf(z)

    z = np.linspace(-7, 7, 20_001)
    assert_allclose(integrate.simpson(above(z), x=z), [0.95, 0.05], atol=2e-7)
    assert found.lift_lower < found.lift < found.lift_upper


@pytest.mark.parametrize("shape", [0.1, 3, 1e4, 1e9])
def test_the_ratio_of_two_gammas_is_an_f_distribution(shape):
    d = bd.Gamma(arms(shape, 2 * shape), arms(shape, 1.6 * shape))
    found = compare(d, "arm", relative=True).sel(arm="B")
    ratios = (1 + np.array([found.lift_lower, found.lift_upper])) / 1.25
    assert_allclose(stats.f.cdf(ratios, 4 * shape, 2 * shape), [0.055, 0.945], atol=1e-8)
    assert found.lift == pytest.approx(0.25)


def test_vague_priors_give_no_nan_and_no_false_certainty():
    for family in bd.Beta, bd.Gamma, bd.InverseGamma:
        found = compare(family(arms(1e-3, 2e-3), 1e-3), "arm")
        assert not found.isel(arm=1).to_dataarray().isnull().any()
        assert found.lift_lower[1] < 0 < found.lift_upper[1]


def test_shift_and_scale():
    def run(origin, unit):
        d = bd.StudentT(arms(3, 5, 9), origin + unit * arms(0, 1, 0.5), unit * arms(1, 2, 0.25))
        found = compare(d, "arm")
        return [found.p_best, found.expected_loss / unit, found.lift_upper / unit]

    for origin, unit in (1e9, 1), (0, 1e-9), (0, 1e9):
        assert_allclose(run(origin, unit), run(0, 1), atol=1e-9)


def test_segments_match_a_loop_and_keep_their_labels():
    df = bd.datasets.admissions()
    fit = bd.BetaBinomial().fit(df.admitted, trials=df.applicants, by=df[["gender", "department"]])
    first, last = fit.posterior.labels.coords["gender"]
    found = fit.compare(over="gender", baseline=last)
    assert found.p_best.dims == ("gender", "department")
    assert found.attrs["baseline"] == last
    assert found.lift_upper.sel(gender=last).isnull().all()
    for department in df.department.unique():
        a, b = (fit.posterior.sel(gender=g, department=department) for g in (first, last))
        cell = found.sel(gender=first, department=department)
        assert cell.p_best == pytest.approx(bd.prob_greater(a, b))
        assert cell.expected_loss == pytest.approx(bd.expected_loss(a, b))
        assert cell.lift == pytest.approx(a.mean() - b.mean())


def test_many_equal_arms_share_the_chance():
    d = bd.Beta(xr.DataArray(np.ones(200), dims="arm"), 1)
    found = compare(d, "arm")
    assert_allclose(found.p_best, 1 / 200)
    assert_allclose(found.expected_loss, 200 / 201 - 0.5)


@pytest.mark.parametrize(
    ("d", "options", "message"),
    [
        (bd.Beta([1, 2], 1), {}, "fit with by="),
        (bd.Beta(arms(1, 2), 1), {"over": "variant"}, r"they are arm \(2\)"),
        (bd.Beta(arms(1), 1), {}, "from 2 to"),
        (bd.Beta(arms(1, 2), 1), {"baseline": "Z"}, "'A', 'B'"),
        (bd.Beta(arms(1, 2), 1), {"baseline": ["A"]}, "one label"),
        (bd.Beta(arms(1, 2), 1), {"best": "high"}, "'max', 'min'"),
        (bd.Beta(arms(1, 2), 1), {"ci_prob": 95}, "between 0 and 1"),
        (bd.Beta(arms(1, 2).expand_dims("lift"), 1), {}, "rename it"),
        (bd.Normal(arms(1, 2), 1), {"relative": True}, "positive quantity"),
    ],
)
def test_bad_input(d, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(d, **{"over": "arm"} | options)
