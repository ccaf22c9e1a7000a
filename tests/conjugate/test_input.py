"""Data as users hold it gives the result of clean data, or a message that names the cause."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_dens as bd
from bayes_dens._data import observations

COIN, NORMAL = bd.BetaBernoulli(), bd.NormalMeanVariance(bd.NormalInverseGamma(0, 1, 1, 1))
POISSON, KINDS = bd.GammaPoisson(bd.Gamma(1, 1)), bd.DirichletCategorical()

CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "objects": lambda v: np.array(v, dtype=object),
    "pandas": pd.Series,
    "nullable": lambda v: pd.Series(v).convert_dtypes(),
    "arrow": lambda v: pd.Series(v).convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda v: pd.Series(v, dtype="category"),
    "extension array": pd.array,
    "polars": pl.Series,
    "xarray": lambda v: xr.DataArray(pd.Series(v)),
}
TABLES = {
    "table": lambda v: pd.DataFrame({"x": v}),
    "polars table": lambda v: pl.DataFrame({"x": v}),
}


@pytest.mark.parametrize("hold", (CONTAINERS | TABLES).values(), ids=CONTAINERS | TABLES)
def test_containers_with_missing_values(hold):
    for fit in (
        COIN.fit(hold([True, None, True, False])),
        COIN.fit(hold([1, None, 1, 0])),
        COIN.fit(hold(["yes", None, "yes", "no"]), success="yes"),
    ):
        assert (fit.posterior, fit.n, fit.n_missing) == (bd.Beta(3, 2), 3, 1)
    assert (
        NORMAL.fit(hold([1.5, None, 4.0])).posterior == NORMAL.fit(np.array([1.5, 4.0])).posterior
    )
    assert KINDS.fit(hold(["b", None, "a", "b"])).posterior == bd.Dirichlet({"a": 2, "b": 3})


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize(
    "labels",
    [
        ("a", "b"),
        (-3, 10**12),
        (0.5, 1.5),
        (False, True),
        (datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)),
    ],
)
def test_group_keys(hold, labels):
    first, second = labels
    fit = POISSON.fit([1, 2, 4], by=hold([second, first, second]), exposure=hold([1, 1, 3]))
    assert fit.posterior.alpha.to_numpy().tolist() == [3, 6]
    assert fit.posterior.beta.to_numpy().tolist() == [2, 5]
    assert fit.groups.indexes[0].tolist() == list(labels)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "uint64", "float16", "float32", ">i4", "longdouble"]
)
def test_dtypes(dtype):
    data = np.resize([1, 1, 0], 3000).astype(dtype)
    assert COIN.fit(data).posterior == bd.Beta(2001, 1001)
    assert COIN.fit(data, by=data).n.to_numpy().tolist() == [1000, 2000]


def test_masks_and_decimals():
    masked = NORMAL.fit(np.ma.masked_equal([1, -999, 4], -999))
    assert (masked.mle, masked.n_missing) == ({"mu": 2.5, "sigma2": 2.25}, 1)
    assert NORMAL.fit([Decimal("1.5"), 4]).posterior == NORMAL.fit([1.5, 4]).posterior


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: COIN.fit([1, 2, 2]), r"0 or 1.*has 2.*row 1"),
        (lambda: COIN.fit([0.9, 0.2]), r"0\.2, 0\.9"),
        (lambda: COIN.fit(["yes", "no"]), r"'yes', 'no'.*success="),
        (lambda: COIN.fit(["Yes", "yes ", "no"], success="Yes"), r"'Yes', 'yes '"),
        (lambda: COIN.fit(["Yes"], success="yes"), r"'Yes'"),
        (lambda: COIN.fit(["yes", "no", "n/a"], success="yes"), r"'n/a'"),
        (lambda: COIN.fit(["yes", "no"], success="yes").update(["n/a"]), r"'n/a'"),
        (lambda: COIN.fit([1, 1], success="1"), r"success='1'"),
        (lambda: NORMAL.fit(["1,5", "2,5"]), r"'1,5', '2,5'"),
        (lambda: NORMAL.fit([1, np.inf]), r"inf.*row 1"),
        (lambda: NORMAL.fit(pd.Series([1, np.inf], index=["a", "b"])), r"labelled 'b'"),
        (lambda: NORMAL.fit([1e200]), r"at most 1e150"),
        (lambda: NORMAL.fit([1j]), r"real numbers"),
        (lambda: NORMAL.fit(pd.to_timedelta([1, 2], "D")), r"durations"),
        (lambda: NORMAL.fit(np.ones((3, 2))), r"dim="),
        (lambda: NORMAL.fit([[1, 2], [3]]), r"unequal length"),
        (lambda: NORMAL.fit([1, 2], trials=3), r"no argument 'trials'"),
        (lambda: NORMAL.fit([1, 2], by=["a", None]), r"missing at row 1"),
        (lambda: NORMAL.fit([1, 2], by=["a", "A "]), r"differ only in case"),
        (lambda: NORMAL.fit([1, 2], by=[1, "1"]), r"differ only in"),
        (lambda: NORMAL.fit([1], by=["a"]).update([2], by=["A"]), r"differ only in case"),
        (lambda: NORMAL.fit([1], by=[1]).update([2], by=["1"]), r"differ only in"),
        (lambda: KINDS.fit(["a", "b"]).update(["b "]), r"differ only in case"),
        (lambda: COIN.fit(["yes", "", "yes"], success="yes"), r"''"),
        (lambda: bd.NormalMean("reference", [1, 2]).fit([3, 4]), r"one value for each row"),
        (lambda: bd.NormalMean("reference", pd.Series([1, 2])).fit(pd.Series([3, 4])), r"each row"),
        (lambda: NORMAL.fit([1, 2], by=["a"]), r"each of the 2 rows"),
        (lambda: NORMAL.fit([1, 2], by="site"), r"by=df\['site'\]"),
        (
            lambda: NORMAL.fit(pd.Series([1, 2]), by=pd.Series(["a", "b"], index=[1, 2])),
            r"do not match",
        ),
        (lambda: NORMAL.fit(range(999), by=[np.arange(999)] * 3), r"limit is 20,000,000"),
        (lambda: NORMAL.fit([1], by=["a"]).update([2]), r"groups differ"),
        (
            lambda: NORMAL.fit([1]).merge(NORMAL.with_prior("reference").fit([1])),
            r"same model and prior",
        ),
        (lambda: bd.BetaBinomial().fit(12, trials=10), r"12 successes in 10 trials"),
        (lambda: bd.BetaBinomial().fit([1, 2]), r"needs the argument trials="),
        (lambda: bd.BetaGeometric().fit([0]), r"1 or more"),
        (lambda: POISSON.fit([3, -2]), r"-2"),
        (lambda: POISSON.fit([0.5, 1.5]), r"whole numbers"),
        (lambda: POISSON.fit([1, 2], exposure=[1, None]), r"exposure is missing at row 1"),
        (lambda: POISSON.fit([1, 2], exposure=[1, 0]), r"exposure is 0"),
        (lambda: POISSON.fit([1, 2], exposure=[1]), r"each of the 2 rows"),
        (lambda: bd.ParetoShape(bd.Gamma(1, 1), 2).fit([1.5]), r"below the known minimum"),
        (lambda: bd.VonMisesMean("reference", 1).fit([10, 350]), r"radians"),
        (lambda: bd.DirichletMultinomial().fit([[1, 2], [3, None]]), r"Row 1 .* partly missing"),
        (lambda: KINDS.fit([[1, 1], [0, 1]]), r"exactly one 1"),
        (lambda: KINDS.fit(["a", "a"]).posterior, r"fewer than two categories"),
        (lambda: bd.DirichletCategorical(bd.Dirichlet([1, 2])).fit(["a", "b"]), r"unclear which"),
        (
            lambda: (
                bd.DirichletCategorical(bd.Dirichlet({"a": 1, "b": 2})).fit(["a"]).update(["c"])
            ),
            r"'c'",
        ),
        (lambda: bd.NormalMean(bd.Gamma(1, 1), 1), r"must be a Normal"),
        (lambda: bd.NormalMean(bd.Normal(0, 1), 0), r"sigma must be positive"),
        (lambda: bd.NormalMeanVariance("reference").fit([0.1] * 10).posterior, r"constant"),
        (lambda: COIN.fit([1]).summary(ci_prob=95), r"0\.95 for 95%"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("model", "value"), [(COIN, -1), (COIN, 2), (POISSON, -1), (NORMAL, np.inf), (NORMAL, 1e151)]
)
def test_one_bad_value_deep_in_a_large_array(model, value):
    data = np.ones(10**6, dtype=type(value))
    data[876_543] = value
    with pytest.raises(ValueError, match="row 876543"):
        model.fit(data)


def test_pandas_columns_are_matched_by_index():
    table = pd.DataFrame(
        {"count": [1, 2, 4], "time": [1, 1, 3], "site": list("bab")}, index=[7, 8, 9]
    )
    shuffled = table.iloc[[2, 0, 1]]
    assert (
        POISSON.fit(table["count"], exposure=shuffled["time"], by=shuffled["site"]).posterior
        == POISSON.fit(table["count"], exposure=table["time"], by=table["site"]).posterior
    )


def test_several_keys_make_a_grid_in_which_empty_cells_keep_the_prior():
    penguins = bd.datasets.penguins()
    fit = COIN.fit(penguins["sex"], success="female", by=penguins[["species", "island"]])
    counts = penguins.groupby(["species", "island"])["sex"].count().to_xarray().fillna(0)
    assert (fit.n == counts).all()
    assert fit.sel(species="Gentoo", island="Dream").posterior == bd.Beta(1, 1)
    assert fit.n_missing.sum() == 11


def test_xarray_with_gaps_keys_and_labelled_known_values():
    values = [[1.0, np.nan, 3, 4], [5, 6, 7, np.nan]]
    data = xr.DataArray(
        values, {"site": ["x", "y"], "day": ("trial", list("abab"))}, ("site", "trial")
    )
    model = bd.NormalMean(bd.Normal(0, 10), xr.DataArray([2, 1], {"site": ["y", "x"]}))
    fit = model.fit(data, dim="trial", by="day")
    alone = bd.NormalMean(bd.Normal(0, 10), 2).fit([5, 7])
    assert fit.sel(site="y", day="a").posterior == alone.posterior
    assert fit.predictive().sel(site="y", day="a") == alone.predictive()
    assert model.fit(data, dim="trial").n_missing.to_numpy().tolist() == [1, 1]
    with pytest.raises(ValueError, match="do not match"):
        model.fit(data.assign_coords(site=["x", "z"]), dim="trial")


def test_a_grouped_posterior_is_the_next_prior():
    first = COIN.fit([1, 0, 1], by={"arm": ["a", "b", "c"]})
    again = bd.BetaBernoulli(first.posterior).fit([1, 1], by={"arm": ["c", "a"]})
    assert again.posterior == first.update([1, 1], by={"arm": ["c", "a"]}).posterior
    with pytest.raises(ValueError, match="do not match"):
        again.update([1], by={"arm": ["d"]})


def test_known_shapes_by_group():
    model = bd.WeibullScale(bd.InverseGamma(1, 1), pd.Series({"b": 2, "a": 1}))
    assert model.fit([3, 3, 2], by=["a", "b", "b"]).posterior.beta.to_numpy().tolist() == [14, 4]


def test_categories_that_come_later():
    streamed = KINDS.fit(["b"]).update(["c", "c"]).update(["a", "b"])
    whole = KINDS.fit(list("bccab"))
    assert (streamed.posterior, streamed.log_evidence) == (whole.posterior, whole.log_evidence)
    counts = (
        bd.DirichletMultinomial()
        .fit(pd.Series({"b": 2, "c": 1}))
        .update(pd.Series({"a": 4, "b": 1}))
    )
    table = bd.DirichletMultinomial().fit(pd.DataFrame({"a": [0, 4], "b": [2, 1], "c": [1, 0]}))
    assert counts.posterior == table.posterior
    assert counts.log_evidence == pytest.approx(table.log_evidence)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (KINDS, list("aba")),
        (bd.DirichletMultinomial(), np.eye(3)),
        (bd.MvNormalMean("reference", np.eye(3)), np.eye(3)),
    ],
)
def test_a_stream_can_start_from_nothing(model, data):
    assert (
        model.fit([]).update(data, by=[0, 0, 1]).posterior
        == model.fit(data, by=[0, 0, 1]).posterior
    )


def test_one_hot_rows_declared_categories_and_genotypes():
    labels = pd.Series(pd.Categorical(["aa", "Aa", "aa"], ["AA", "Aa", "aa"]))
    expected = bd.Dirichlet({"AA": 1, "Aa": 2, "aa": 3})
    assert KINDS.fit(labels).posterior == KINDS.fit(pd.get_dummies(labels)).posterior == expected
    assert KINDS.fit(labels).predictive().pmf("aa") == 0.5


def test_declared_keys_may_differ_in_case_across_batches():
    keys = pd.Categorical(["Aa", "aa"])
    assert len(COIN.fit([1], by=keys[:1]).update([0], by=keys[1:]).n) == 2


def test_a_scipy_prior_keeps_the_labels_of_its_parameters():
    prior = stats.beta(pd.Series({"b": 100.0, "a": 1.0}), 1)
    assert bd.BetaBernoulli(prior).fit([1, 0], by=["a", "b"]).sel(group="a").posterior.alpha == 2


def test_update_remembers_the_success_label():
    assert COIN.fit([0, 0, 1], success=0).update([0]).posterior == bd.Beta(4, 2)


def test_inputs_are_not_modified_or_kept():
    data = np.array([1.0, np.nan, 3.0])
    fit = NORMAL.fit(data)
    before = fit.statistics.x.mean
    np.testing.assert_array_equal(data, [1, np.nan, 3])
    data[:] = 0
    assert fit.statistics.x.mean == before == 2


def test_labels_stay_text():
    fit = COIN.fit([1, 0], by={"<i>$k$": ["<b>$x$", "_y"]})
    for html in (fit._repr_html_(), fit.posterior._repr_html_()):
        assert "<b>" not in html and "<i>" not in html and "&lt;b&gt;" in html
    assert "$x$" not in fit.explain().latex
    assert [t.get_text() for t in fit.plot().get_legend().get_texts()] == [r"<b>\$x\$", " _y"]


@given(
    st.lists(
        st.tuples(st.one_of(st.none(), st.floats(-1e3, 1e3)), st.integers(0, 3)),
        min_size=1,
        max_size=60,
    ),
    st.sampled_from([1e-9, 1.0, 1e9]),
    st.randoms(),
)
def test_order_chunking_and_units_do_not_matter(rows, scale, random):
    def fitted(rows, scale):
        values = [None if value is None else value * scale for value, _ in rows]
        model = bd.NormalMeanVariance(bd.NormalInverseGamma(scale, 2, 3, scale**2))
        return model.fit(values, by=[key for _, key in rows])

    plain = fitted(rows, 1.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(observations, "CHUNK", 1)
        other = fitted(random.sample(rows, len(rows)), scale)
    np.testing.assert_allclose(other.posterior.beta / scale**2, plain.posterior.beta, rtol=1e-10)
    np.testing.assert_allclose(
        other.log_evidence + other.n * np.log(scale), plain.log_evidence, atol=1e-9
    )
    assert other.n_missing.equals(plain.n_missing)
