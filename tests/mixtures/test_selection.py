"""Leave-one-out scores and the choice of K."""

import arviz as az
import numpy as np
import pytest

import bayes_dens as bd
from bayes_dens.mixtures import loo


def test_loo_in_pieces_is_arviz_s(fit, monkeypatch):
    monkeypatch.setattr(loo, "_VALUES_AT_ONCE", 400_000)
    ours, theirs = fit.loo(), az.loo(fit.to_arviz(), pointwise=True)
    np.testing.assert_allclose(ours.elpd_i, theirs.elpd_i, atol=1e-4)
    np.testing.assert_allclose([ours.se, ours.p], [theirs.se, theirs.p], rtol=1e-3)


def test_scores_level_off_at_the_true_k_in_any_units():
    X = np.random.default_rng(0).normal([[0], [6]], 1, (60, 2, 3)).reshape(-1, 3) * 1e-120
    table = bd.select_components(X, [1, 2, 3], random_seed=1, progressbar=False)
    assert sorted(table.index) == [1, 2, 3]
    assert table["elpd_diff"][1] < -50
    assert table["elpd_diff"][2] >= -2 * table["dse"][2]
    assert table["weight"][1] < 0.05
    assert table["converged"].all()


def test_outliers_and_stuck_chains_are_reported():
    half = np.random.default_rng(0).normal([0, 10, 10], 1, (30, 3)).ravel()
    with pytest.warns(UserWarning, match="did not converge for K = 2"):
        table = bd.select_components(np.r_[half, -half], [2, 3], random_seed=1, progressbar=False)
    assert table["converged"].to_dict() == {3: True, 2: False}
    with pytest.warns(UserWarning, match="Pareto k"):
        table = bd.select_components(np.r_[half, 500], [1], random_seed=1)
    assert table["high_pareto_k"][1] == 1


@pytest.mark.parametrize("ks", [3, [], [2, 2], [0], range(1, 10**9), "12"])
def test_bad_numbers_of_components(faithful, ks):
    with pytest.raises((ValueError, TypeError), match="n_components"):
        bd.select_components(faithful, ks)
