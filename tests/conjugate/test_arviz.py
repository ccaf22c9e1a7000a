"""ArviZ on our draws, and Bayes factors."""

import arviz as az
import numpy as np
import pytest
from scipy import stats

import bayes_dens as bd

SPEED = bd.datasets.michelson()
MODEL = bd.NormalMeanVariance(bd.NormalInverseGamma(299_800, 0.1, 2, 5000))


def test_arviz_works_unchanged():
    tree = MODEL.to_arviz(SPEED["speed"], by=SPEED["experiment"], random_seed=1)
    exact, sampled = MODEL.loo(SPEED["speed"], by=SPEED["experiment"]), az.loo(tree, pointwise=True)
    assert (sampled.elpd, sampled.se, sampled.p) == pytest.approx(
        (exact.elpd, exact.se, exact.p), abs=0.5
    )
    table = az.compare({"pooled": MODEL.loo(SPEED["speed"]), "exact": exact, "draws": tree})
    assert table.index[-1] == "pooled"
    assert "exactly" in repr(exact)
    assert list(az.summary(tree).index[:2]) == ["mu[1]", "mu[2]"]
    for plot in (az.plot_dist, az.plot_forest, az.plot_prior_posterior, az.plot_ppc_dist):
        assert plot(tree, backend="matplotlib").viz["figure"].item().axes


def test_too_many_draws_are_refused():
    with pytest.raises(ValueError, match="pointwise=False"):
        MODEL.to_arviz(np.ones(10**6))
    assert "log_likelihood" not in MODEL.to_arviz(np.ones(10**6), pointwise=False).children


def test_loo_leaves_an_outlier_out_exactly():
    data, model = [1.0, 2.0, 4.0, 1e12], bd.NormalMeanVariance("reference")
    assert model.loo(data).elpd_i[-1] == pytest.approx(
        model.fit(data[:3]).predictive().logpdf(1e12)
    )


def test_bayes_factor_against_a_point():
    fit = bd.BetaBinomial(bd.Beta(2, 3)).fit(70, trials=100)
    exact = stats.betabinom.pmf(70, 100, 2, 3) / stats.binom.pmf(70, 100, 0.5)
    assert fit.bayes_factor(null=0.5) == pytest.approx(exact, rel=1e-10)
    assert fit.bayes_factor(null=0.5, log=True) == pytest.approx(np.log(exact))
    assert bd.BetaBernoulli().fit([1, 1, 1]).bayes_factor(null=1) == pytest.approx(1 / 4)
    with pytest.raises(ValueError, match="outside the range"):
        fit.bayes_factor(null=50)


def test_bayes_factor_with_a_free_variance():
    fit = MODEL.fit(SPEED["speed"])
    given = bd.InverseGamma(2.5, 5000 + 0.1 * 50**2 / 2)  # the prior of sigma2 at mu = 299,850
    null = bd.NormalVariance(given, 299_850).fit(SPEED["speed"])
    assert fit.bayes_factor(null=299_850) == pytest.approx(fit.bayes_factor(null=null), rel=1e-9)


def test_bayes_factors_by_group():
    coin, data, arms = bd.BetaBernoulli(), [1, 1, 0, 0, 0], list("aabbb")
    fit = coin.fit(data, by=arms)
    assert fit.bayes_factor(null=0.5).to_numpy() == pytest.approx([4 / 3, 2])
    assert fit.bayes_factor(null=coin.fit(data)) == pytest.approx((1 / 3) * (1 / 4) / (1 / 60))


def test_bayes_factor_against_another_prior():
    fit = bd.BetaBinomial().fit([70, 40], trials=100, by=["a", "b"])
    exact = 1 / 101 / stats.betabinom.pmf([70, 40], 100, 50, 50)
    for null in bd.Beta(50, 50), stats.beta(50, 50):
        assert fit.bayes_factor(null=null).to_numpy() == pytest.approx(exact)
    for null in bd.Normal(0.5, 0.1), {"p": bd.Beta(50, 50)}, "reference", bd.BetaBinomial():
        with pytest.raises(TypeError, match=r"null must be .*Beta"):
            fit.bayes_factor(null=null)


def test_a_null_prior_is_matched_by_name():
    fit = bd.DirichletCategorical().fit(list("aaaabbc"))
    one, two = (stats.dirichlet_multinomial.pmf([4, 2, 1], a, 7) for a in ([1, 1, 1], [9, 3, 2]))
    assert fit.bayes_factor(null=bd.Dirichlet({"c": 2, "a": 9, "b": 3})) == pytest.approx(one / two)
    with pytest.raises(ValueError, match="no labels"):
        fit.bayes_factor(null=bd.Dirichlet([9, 3, 2]))
    with pytest.raises(ValueError, match="3 entries"):
        fit.bayes_factor(null=bd.Dirichlet([1, 1]))

    rows, noise = bd.datasets.old_faithful()[:5], np.diag([1.0, 30])
    null = bd.MvNormal([70, 3], [[90, 5], [5, 2]], names=["waiting", "eruptions"])
    fit = bd.MvNormalMean(bd.MvNormal([0, 0], 1e4 * np.eye(2)), noise).fit(rows)
    refit = bd.MvNormalMean(bd.MvNormal([3, 70], [[2, 5], [5, 90]]), noise).fit(rows)
    assert fit.bayes_factor(null=null) == pytest.approx(fit.bayes_factor(null=refit))
