"""What users do with a hierarchical fit."""

import pickle

import arviz as az
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_dens as bd
from bayes_dens.conjugate import POSITIVE, Column, Parameter

from .oracles import EFFECTS, ERRORS, RATS, SCHOOLS, TUMOURS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(2)
GROUPS = np.repeat(np.arange(12), 15)
POSITIVES = RNG.geometric(RNG.beta(6, 14, 12)[GROUPS]).astype(float)
ADMISSIONS = bd.datasets.admissions()


class Rayleigh(bd.ConjugateModel):
    """The model of the manual's page on models of one's own, with a known gain."""

    family, unknowns = bd.InverseGamma, ("v",)
    known = {"gain": Parameter(POSITIVE)}  # noqa: RUF012
    data = Column(POSITIVE)

    def statistics(self, rows, x):
        return {"energy": rows.sum((x / rows.spread(self.gain)) ** 2 / 2)}

    def update(self, s):
        return self.family.from_arrays(
            alpha=self.prior.alpha + s.n, beta=self.prior.beta + s.energy
        )

    @staticmethod
    def twin(x, v, gain):
        pm.Weibull("x", 2, gain * pm.math.sqrt(2 * v), observed=x, dims="obs")


def schools():
    return bd.Hierarchical(bd.NormalMean).fit(EFFECTS, sigma=ERRORS, by=SCHOOLS)


def admissions(df=ADMISSIONS, **options):
    model = bd.Hierarchical(bd.BetaBinomial)
    return model.fit(df.admitted, trials=df.applicants, by=df[["department", "gender"]], **options)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.summary(), second.summary(), rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        bd.BetaGeometric(),
        bd.BetaNegativeBinomial(n=2),
        bd.GammaPoisson("reference"),
        bd.GammaExponential("reference"),
        bd.GammaRate("reference", alpha=2),
        bd.InverseGammaScale("reference", alpha=2),
        bd.ParetoShape("reference", m=0.5),
        bd.WeibullScale("reference", alpha=1.5),
        bd.NormalMean("reference", sigma=3),
        bd.NormalPrecision("reference", mu=0),
        bd.NormalVariance("reference", mu=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_each_model_pools_by_its_own_evidence(model):
    known = {key: getattr(model, key) for key in model.known}
    fit = bd.Hierarchical(type(model)).fit(POSITIVES, by=GROUPS, **known)
    assert_same(fit, bd.Hierarchical(model).fit(POSITIVES, by=GROUPS))

    def evidence(prior):
        return model.with_prior(prior).fit(POSITIVES, by=GROUPS).log_evidence.sum()

    for key, value in fit.mle.arrays.items():
        for factor in 0.99, 1.01:
            other = type(fit.mle)(**fit.mle.arrays | {key: value * factor})
            assert evidence(other) < evidence(fit.mle)
    assert fit.population["sd"].median() > 0
    assert "population mean" in repr(fit)


def test_a_model_of_ones_own(tmp_path):
    gain = np.linspace(1, 2, len(GROUPS))
    model = bd.Hierarchical(Rayleigh)
    fit = model.fit(POSITIVES * gain, gain=gain, by=GROUPS)
    energies = bd.Hierarchical(bd.GammaExponential).fit(POSITIVES**2 / 2, by=GROUPS)
    assert_allclose(fit.posterior.median(), 1 / energies.posterior.median(), rtol=1e-6)
    fit.save(tmp_path / "fit.nc")
    assert_same(bd.load(tmp_path / "fit.nc", Rayleigh), fit)
    assert model.check(POSITIVES, gain=gain, by=GROUPS, methods=["density"]).verdict == "agree"


def test_within_gives_each_arm_a_population_of_its_own():
    fit = admissions(within="gender")
    for gender, df in ADMISSIONS.groupby("gender"):
        alone = bd.Hierarchical(bd.BetaBinomial).fit(
            df.admitted, trials=df.applicants, by=df.department
        )
        assert_allclose(fit.posterior.sel(gender=gender).eti(), alone.posterior.eti())
        assert_allclose(fit.new_group().sel(gender=gender).eti(), alone.new_group().eti())
        assert fit.population["sd"].mean().sel(gender=gender) == alone.population["sd"].mean()
        assert fit.mle.sel(gender=gender) == alone.mle


def test_a_cell_without_rows_is_a_new_group():
    fit = admissions(ADMISSIONS.iloc[1:])
    empty = ADMISSIONS.iloc[0][["department", "gender"]].to_dict()
    assert_allclose(fit.posterior.sel(empty).eti(), fit.new_group().eti())
    assert fit.compare(over="department").p_best.sel(empty) == 0
    assert np.isnan(fit.ranks()["rank"].sel(empty))
    assert fit.ranks()["rank"].sum() == pytest.approx(11 * 12 / 2)


def test_updates_partitions_and_weights_give_the_same_fit():
    df = pd.DataFrame({"x": POSITIVES, "se": np.linspace(1, 4, len(GROUPS)), "g": GROUPS})
    model = bd.Hierarchical(bd.NormalMean)
    for by_row in True, False:

        def arguments(frame, by_row=by_row):
            return {"data": frame.x, "by": frame.g} | ({"sigma": frame.se} if by_row else {})

        whole = model.fit(**arguments(df))
        assert_same(model.fit(**arguments(df[:100])).update(**arguments(df[100:])), whole)
        assert_same(model.fit(**arguments(dd.from_pandas(df, npartitions=3))), whole)
        assert_same(model.fit(**arguments(df[::-1])), whole)
        twice = model.fit(**arguments(pd.concat([df, df], ignore_index=True)))
        assert_same(model.fit(**arguments(df), weights=np.full(len(df), 2)), twice)


def test_saving_and_pickling(tmp_path):
    hyperprior = {"sd": bd.StudentT(3, 0, 2)}
    for fit in (
        schools(),
        admissions(within="gender"),
        bd.Hierarchical(bd.NormalMean, hyperprior).fit(POSITIVES, by=GROUPS),
        bd.Hierarchical(bd.GammaRate("reference", alpha=2)).fit(POSITIVES, by=GROUPS),
    ):
        fit.save(tmp_path / "fit.nc")
        for copy in bd.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
            assert copy.model == fit.model
            assert copy.posterior == fit.posterior
        assert pickle.loads(pickle.dumps(fit.posterior)) == fit.posterior
    schools().save(tmp_path / "fit.nc")
    more = bd.load(tmp_path / "fit.nc").update([5], sigma=[9], by={"school": ["I"]})
    assert more.posterior.batch_shape == (9,)


def test_draws_follow_the_marginals():
    fit = admissions(within="gender")
    idata = fit.to_arviz(random_seed=1)
    drawn = idata.posterior
    assert drawn["population_mean"].dims == ("chain", "draw", "gender")
    assert len(az.summary(idata)) == 12 + 6
    for values, exact in (
        (drawn["p"], fit.posterior),
        (drawn["population_mean"], fit.population["mean"]),
        (drawn["population_concentration"], fit.population["concentration"]),
        (fit.new_group().sample(4000, random_seed=1), fit.new_group()),
    ):
        assert stats.kstest(exact.cdf(values).to_numpy().ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("relative", [False, True])
def test_compare_allows_for_dependence(relative):
    fit = bd.Hierarchical(bd.BetaBinomial).fit([30, 34, 28, 37], trials=100, by=list("abcd"))
    p = fit.to_arviz(draws=100_000, random_seed=1).posterior["p"].to_numpy().reshape(-1, 4)
    result = fit.compare(over="group", relative=relative, rope=0.02).fillna(0)
    lift = p / p[:, :1] - 1 if relative else p - p[:, :1]
    assert_allclose(result.p_best, np.bincount(p.argmax(axis=1)) / len(p), atol=3e-3)
    assert_allclose(result.expected_loss, p.max(axis=1).mean() - p.mean(axis=0), atol=3e-4)
    assert_allclose(result.p_beats_baseline, (lift > 0).mean(axis=0), atol=3e-3)
    assert_allclose(result.p_equivalent[1:], (abs(lift[:, 1:]) < 0.02).mean(axis=0), atol=3e-3)
    ends = np.quantile(lift, [0.055, 0.945], axis=0)
    assert_allclose([result.lift_lower, result.lift_upper], ends, atol=0.02 * lift.std())
    with pytest.raises(ValueError, match="not independent"):
        bd.prob_greater(fit.posterior.sel(group="d"), fit.posterior.sel(group="a"))


def test_predictives_of_one_population_are_not_independent():
    model = bd.Hierarchical(bd.NormalMean)
    fit = model.fit([28, 8, -3, 7], sigma=10, by=list("abcd"))
    future = pickle.loads(pickle.dumps(fit.predictive(sigma=10)))
    first = future.sel(group="a")
    for other in future.sel(group="b"), fit.posterior.sel(group="b"):
        for pair in (first, other), (other, first):
            with pytest.raises(ValueError, match="not independent"):
                bd.prob_greater(*pair)
    mirrored = model.fit([28, 48, 59, 49], sigma=10, by=list("abcd")).predictive(sigma=10)
    assert bd.prob_greater(first, mirrored.sel(group="a")) < 0.5


def test_two_categories_of_a_pooled_posterior_are_not_independent():
    shares = bd.Hierarchical(bd.DirichletCategorical).fit(list("aabcabbc"), by=list("xxxxyyyy"))
    with pytest.raises(ValueError, match="not independent"):
        bd.prob_greater(shares.posterior["a"], shares.posterior["b"])


@pytest.mark.slow
def test_compare_across_populations_and_of_normal_means():
    fit = admissions(within="gender")
    p = fit.to_arviz(draws=25_000, random_seed=1).posterior["p"]
    for over in "gender", "department":
        best = (p == p.max(over)).mean(["chain", "draw"])
        assert_allclose(fit.compare(over=over).p_best, best, atol=6e-3)

    mu = schools().to_arviz(draws=50_000, random_seed=1).posterior["mu"]
    result = schools().compare(over="school", baseline="C", best="min")
    assert_allclose(result.p_best, (mu == mu.min("school")).mean(["chain", "draw"]), atol=4e-3)
    upper = (mu - mu.sel(school="C")).quantile(0.945, ["chain", "draw"])
    assert_allclose(result.lift_upper.fillna(0), upper, atol=0.25)


@pytest.mark.parametrize(
    ("model", "extras"),
    [(bd.BetaBinomial, {"trials": 30}), (bd.GammaPoisson, {}), (bd.NormalMean, {"sigma": 3})],
)
def test_compare_across_populations_keeps_the_digits_of_the_posteriors(model, extras):
    by = {"shop": list("abcdabcd"), "arm": list("xxxxyyyy")}
    fit = bd.Hierarchical(model).fit(
        [21, 25, 18, 24, 26, 22, 27, 20], by=by, within="arm", **extras
    )
    result = fit.compare(over="arm").sel(shop="b", arm="y")
    x, y = (fit.posterior.sel(shop="b", arm=arm) for arm in "xy")
    assert float(result.p_best) == pytest.approx(bd.prob_greater(y, x), abs=1e-8)
    assert float(result.expected_loss) == pytest.approx(bd.expected_loss(y, x), rel=1e-7)


def test_compare_is_of_the_mean_of_an_observation():
    fit = bd.Hierarchical(bd.GammaExponential).fit(POSITIVES[:60], by=GROUPS[:60])
    longest = fit.compare(over="group")
    slowest = fit.compare(over="group", var_name="rate", best="min")
    assert (longest.attrs["quantity"], slowest.attrs["quantity"]) == ("mean", "rate")
    assert_allclose(longest.p_best, slowest.p_best, atol=1e-6)


def test_ranks_agree_with_the_quadrature():
    fit = schools()
    ranks = fit.ranks()
    assert_allclose(ranks.p_first, fit.compare(over="school").p_best, atol=0.012)
    beaten_by = fit.compare(over="school", baseline="A").p_beats_baseline
    assert ranks["rank"].sel(school="A") == pytest.approx(1 + float(beaten_by.sum()), abs=0.06)
    assert_allclose(fit.ranks(best="min")["rank"], 9 - ranks["rank"])
    by_department = admissions().ranks(over="department")
    assert_allclose(by_department["rank"].sum("department"), 21)
    assert_allclose(by_department.rank_lower.sel(department="F"), 6)


def test_categories_keep_their_names():
    df = bd.datasets.penguins()
    fit = bd.Hierarchical(bd.DirichletCategorical).fit(df.species, by=df.island)
    assert "p[Dream, Chinstrap]" in fit.summary().index
    assert_allclose(fit.posterior.mean().sum("category"), 1)
    assert fit.posterior.sample(5, random_seed=1).shape == (5, 3, 3)
    assert fit.mle.names == fit.new_group().names == ("Adelie", "Chinstrap", "Gentoo")
    assert fit.ranks(var_name="p[Gentoo]")["rank"].sel(island="Biscoe") == 1
    assert fit.to_arviz(draws=5).posterior["population_mean"].dims[-1] == "category"
    assert "population mean" in fit.plot_forest("p[Gentoo]").get_yticklabels()[3].get_text()


def test_plots_and_displays():
    fit = schools()
    ax = fit.plot_forest()
    [raw] = (line for line in ax.lines if line.get_label() == "raw estimate")
    assert_allclose(raw.get_xdata(), EFFECTS)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == [*"ABCDEFGH", "population mean", "new group"]
    assert len(fit.plot().lines) == 9
    assert fit.population["sd"].plot().get_xlim()[0] <= 0
    many = bd.Hierarchical(bd.BetaBinomial).fit(TUMOURS, trials=RATS, by=np.arange(71))
    assert len(many.plot().get_yticks()) == 2
    keys = {"<b>": ["<i>", "$a", "b$"]}
    html = bd.Hierarchical(bd.BetaBinomial).fit([1, 2, 3], trials=9, by=keys)._repr_html_()
    assert "<i>" not in html and "<b>" not in html and "&lt;i&gt;" in html


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (bd.NormalMean, {"data": [1, 2], "sigma": 1}, r"hyperprior=\{'sd': bd.Normal"),
        (bd.NormalMean, {"data": [1, 2, 3]}, "no sigma= was given"),
        (bd.NormalMean, {"data": [1, 2, 3], "sigma": [1, 0, 1]}, "sigma"),
        (bd.NormalMean, {"data": [1, 2, 3], "sigma": [1, None, 1]}, "sigma is missing at row 1"),
        (bd.GammaPoisson, {"data": [0, 0, 0]}, r"hyperprior=\{'mean'"),
        (bd.GammaRate, {"data": [1, 2, 3]}, "needs the argument alpha="),
        (bd.NormalMeanVariance, {"data": [1, 2, 3]}, "no spread within"),
        (bd.BetaBernoulli, {"data": [0, 1], "by": None}, "by="),
        (bd.BetaBernoulli, {"data": [0, 1], "within": "arm"}, "within must name keys"),
        (bd.BetaBernoulli, {"data": [0, 1], "within": "group"}, "names every key"),
        (bd.BetaBernoulli, {"data": [0, 1], "within": pd.Series([1, 2])}, "not columns"),
        (bd.UniformBound, {"data": [1, 2]}, "is a Pareto"),
        (bd.Beta, {"data": [1, 2]}, "must be a conjugate model"),
    ],
)
def test_what_cannot_be_learnt_is_an_error(model, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bd.Hierarchical(model).fit(**{"by": range(len(arguments["data"]))} | arguments)


@pytest.mark.parametrize(
    ("hyperprior", "message"),
    [
        (bd.Normal(0, 1), "must be a dict"),
        ({"tau": bd.Normal(0, 1)}, "can name 'mean', 'sd', 'sigma'"),
        ({"sd": bd.Normal(1, 1)}, "half-normal"),
        ({"sd": stats.halfnorm(1)}, "one half-normal"),
        ({"sd": stats.uniform(-1, 2)}, "is positive"),
        ({"sd": pm.HalfNormal.dist(pm.Exponential.dist(1))}, "fixed parameters"),
        ({"mean": stats.halfnorm()}, "one Normal distribution"),
        ({"mean": bd.Gamma(1, 1)}, "one Normal distribution"),
    ],
)
def test_a_wrong_hyperprior_is_explained(hyperprior, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bd.Hierarchical(bd.NormalMean, hyperprior)


def test_the_hyperpriors_that_errors_suggest_work():
    zeros = {"data": [0, 0, 0], "by": list("abc")}
    never = bd.Hierarchical(bd.BetaBinomial, {"concentration": bd.Gamma(1, 0.01)})
    assert 0 < never.fit(**zeros, trials=50).posterior.mean()[0] < 1 / 52
    quiet = bd.Hierarchical(bd.GammaPoisson, {"mean": bd.Gamma(1, 1)})
    assert 0 < quiet.fit(**zeros).posterior.mean()[0] < 1 / 2


def test_a_discount_halves_what_rows_are_worth():
    model, by = bd.Hierarchical(bd.NormalMean), list("AABBCCDD")
    twice = model.fit(EFFECTS, by=by, weights=np.full(8, 2))
    discounted = twice.update([3.0], by=["E"], discount=0.5)
    assert_same(discounted, model.fit([*EFFECTS, 3], by=[*by, "E"]))
    no_degrees = model.fit(EFFECTS, by=by).update([3.0], by=["E"], discount=0.5)
    assert no_degrees.population["sigma"].median() > discounted.population["sigma"].median()
    with pytest.raises(ValueError, match="discounted"):
        _ = discounted.log_evidence


def test_nested_keys_list_only_the_groups_that_exist():
    keys = pd.DataFrame({"design": list("rrrrssss"), "study": list("ABCDEFGH")})
    model = bd.Hierarchical(bd.NormalMean, {"sd": bd.Normal(0, 5)})
    fit = model.fit(EFFECTS, sigma=ERRORS, by=keys, within="design")
    assert fit.summary()[["design", "study"]].to_numpy().tolist() == keys.to_numpy().tolist()
    assert "of which 8 occur" in repr(fit)
    assert "mu[s, E]" in fit._repr_html_() and "mu[r, E]" not in fit._repr_html_()
    assert len(fit.sel(design="s").summary()) == 4


def test_a_labelled_mixture_shows_its_nodes():
    posterior = schools().posterior
    assert posterior.weights.dims == ("school", "node")
    assert_allclose(posterior.weights.sum("node"), 1)
    shares = bd.Hierarchical(bd.DirichletCategorical).fit(list("aabcabbc"), by=list("xxxxyyyy"))
    new = shares.new_group()
    assert_allclose((new.weights * new.centre).sum("node"), new.mean())
    lifetimes = bd.WeibullShapeScale(bd.Gamma(2, 1)).fit([6, 7, 9, 10], by=list("abab"))
    assert_allclose(lifetimes.posterior.weights.sum("node"), [1, 1])
    assert lifetimes.marginal("shape").quantiles.dims == ("group", "node")
