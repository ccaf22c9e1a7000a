"""Names, labels and bad input of the multivariate distributions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayes_dens as bd

NAMES = ["a", "b", "c"]
MU, COV = np.array([1.0, 2, 3]), np.array([[2, 0.5, 0], [0.5, 1, -0.4], [0, -0.4, 3]])
G, FRAME = bd.MvNormal(MU, COV, names=NAMES), pd.DataFrame(COV, NAMES, NAMES)
POINTS = pd.DataFrame(G.sample(6, 0), columns=NAMES, index=pd.Index(list("uvwxyz"), name="id"))


def test_parameters_are_matched_by_name():
    g = bd.MvNormal(pd.Series(MU, NAMES), FRAME.loc[["c", "a", "b"], ["b", "c", "a"]])
    assert g.names == ("a", "b", "c")
    assert type(g.cov) is np.ndarray
    assert_allclose(g.cov, COV)
    assert_allclose(bd.MvNormal(MU[::-1], FRAME, names=NAMES[::-1]).cov, COV[::-1, ::-1])


def test_points_are_matched_by_name():
    expected, shuffled = stats.multivariate_normal(MU, COV).logpdf(POINTS), POINTS[["c", "a", "b"]]
    assert_allclose(G.logpdf(shuffled).sel(id=POINTS.index), expected)
    assert_allclose(G.logpdf(pl.DataFrame(shuffled.to_dict("list"))), expected)
    assert G.logpdf(shuffled.iloc[0]) == pytest.approx(expected[0])
    assert_allclose(G.unwhiten(G.whiten(shuffled)), POINTS)
    with pytest.raises(ValueError, match="lacks 'c'"):
        G.logpdf(POINTS.rename(columns={"c": "d"}))


def test_gaussians_are_matched_by_name():
    shuffled = G.marginal(["c", "a", "b"])
    assert G.kl(shuffled) == pytest.approx(0, abs=1e-20)
    assert_allclose((G + shuffled).cov, 2 * COV, atol=1e-14)
    assert_allclose(G.product(shuffled)[0].cov, COV / 2, atol=1e-14)


def test_conditioning_on_a_table_keeps_its_labels():
    each = G.condition(POINTS[["c", "a"]])
    alone = G.condition(POINTS.loc["w", ["a", "c"]])
    assert_allclose(each.mu.sel(id="w"), alone.mu)
    assert each["b"].mean().dims == ("id",)
    assert alone.names == ("b",)


def test_maps_are_matched_by_name():
    A = pd.DataFrame({"c": [1, 0], "b": [1, -1], "a": [1, 1]}, index=["total", "gap"])
    mapped = G.affine(A, pd.Series({"gap": 10, "total": 0}))
    assert (mapped.names, mapped.mu.tolist()) == (("total", "gap"), [6, 9])
    noise = pd.DataFrame(np.diag([1, 4]), ["gap", "total"], ["gap", "total"])
    model = bd.LinearGaussian(G, A, cov=noise)
    plain = bd.LinearGaussian(G, [[1, 1, 1], [1, -1, 0]], cov=np.diag([4, 1]))
    assert_allclose(
        model.posterior(pd.Series({"gap": 0, "total": 5})).mu, plain.posterior([5, 0]).mu
    )
    assert model.joint().names == ("a", "b", "c", "total", "gap")


def test_a_labelled_batch():
    mu = xr.DataArray([MU, -MU], coords={"site": ["n", "s"], "feature": NAMES})
    g = bd.MvNormal(mu, COV)
    given = g.condition({"a": xr.DataArray([-1.0, 1.0], coords={"site": ["s", "n"]})})
    assert_allclose(given.mu, [MU[1:], -MU[1:]])
    assert g.mahalanobis(POINTS).dims == ("site", "id")
    assert g.principal_axes().directions.dims == ("site", "feature", "axis")
    assert g.marginal([0, 1]).ellipse().dims == ("point", "site", "feature")
    assert bd.LinearGaussian(g, [1, 1, 1], cov=1).posterior(0).cov.shape == (2, 3, 3)


@pytest.mark.parametrize(
    "thing",
    [
        G,
        bd.Wishart(3.5, FRAME),
        bd.NormalInverseWishart(MU, 1, 3.5, COV),
        bd.MvNormalInverseGamma(MU, tau=COV, alpha=1, beta=2),
        bd.LinearGaussian(G, [1, 1, 1], cov=2),
        bd.QuadraticForm.from_gaussian(G),
    ],
    ids=lambda thing: type(thing).__name__,
)
def test_value_objects(thing):
    assert repr(pickle.loads(pickle.dumps(thing))) == repr(thing)
    with pytest.raises(AttributeError, match="immutable"):
        thing.names = None


def test_missing_and_infinite_points():
    assert_allclose(G.logpdf([[np.inf, 0, 0], [np.nan] * 3]), [-np.inf, np.nan])
    assert G.tail_probability([np.inf, -np.inf, 0]) == 0
    assert_allclose(bd.MvNormal.fit(POINTS.reindex([*"uvwxyz", "none"])).mu, POINTS.mean())


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-9, 1, 1e9]])
@pytest.mark.parametrize(
    ("cov", "message"),
    [
        ([[1, 0.5, 0], [0.4, 1, 0], [0, 0, 1]], "not symmetric"),
        ([[1, 0, 2], [0, 1, 0], [2, 0, 1]], "indefinite.*'a', 'c'"),
        ([[1, 0, 0], [0, -1, 0], [0, 0, 1]], "indefinite.*'b'"),
        ([[1, 0, 0], [0, 0, 0], [0, 0, 1]], "singular.*'b'"),
        ([[1, 0, 0], [0, 0.1, 0.3], [0, 0.3, 0.9]], "singular: variables 'b', 'c'"),
    ],
)
def test_a_bad_covariance_is_named_in_any_units(cov, message, units):
    cov = np.array(cov) * np.outer(units, units)
    with pytest.raises(ValueError, match=message):
        bd.MvNormal(MU, cov, names=NAMES)
    with pytest.raises(ValueError, match=f"matrix 1 of the batch.*{message}"):
        bd.Wishart(3, [COV, cov], names=NAMES)


@given(st.integers(0, 2**32), st.integers(2, 8))
def test_rounding_never_hides_a_singular_covariance(seed, size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, size - 1)) * 10 ** rng.uniform(-9, 9, (size, 1))
    with pytest.raises(ValueError, match="singular"):
        bd.MvNormal(np.zeros(size), root @ root.T)


@pytest.mark.parametrize("count", [20, 5000])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda t: 0.1, "column 'd' is constant"),
        (lambda t: 1e-9 * (t.a - 3 * t.c), "columns 'a', 'c', 'd' are collinear"),
        (lambda t: t.b + 1e12, "columns 'b', 'd' are collinear"),
    ],
)
def test_bad_columns_are_named(count, column, message):
    table = pd.DataFrame(G.sample(count, 1), columns=NAMES).assign(d=column)
    with pytest.raises(ValueError, match=message):
        bd.MvNormal.fit(table)
    with pytest.raises(bd.ImproperError, match=message):
        _ = bd.MvNormalMeanCovariance("reference").fit(table).posterior


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bd.MvNormal(MU), "exactly one of cov, tau, chol"),
        (lambda: bd.MvNormal(MU, COV, tau=COV), "cov and tau"),
        (lambda: bd.MvNormal(MU[:2], COV), "do not fit"),
        (lambda: bd.MvNormal(MU, chol=np.triu(COV)), "lower triangular"),
        (lambda: bd.InverseWishart(2, COV), "above 2"),
        (lambda: G.logpdf([1, 2]), "must end in shape"),
        (lambda: G.marginal("z"), "no variable 'z'"),
        (lambda: G.marginal(["a", 0]), "each once"),
        (lambda: G.condition(dict.fromkeys(NAMES, 0)), "every variable"),
        (lambda: G.condition({"a": np.nan}), "value of 'a' must be finite"),
        (lambda: G.affine([[1, 1, 0], [0, 0, 1], [2, 2, 0]]), "rows 0, 2 of A"),
        (lambda: G.affine(np.ones((4, 3)) + np.eye(4, 3)), "singular"),
        (lambda: G.ellipse(0.5), "two variables"),
        (lambda: G.kl(G.marginal([0])), "3 variables"),
        (lambda: bd.MvNormalMeanCovariance("reference").fit(np.ones(10**6)), "the limit is"),
        (lambda: bd.MvNormal.fit(COV), "at least 4 rows"),
        (lambda: bd.MvNormal.fit(POINTS, unbiased="no"), "True or False"),
        (lambda: bd.LinearGaussian(G, np.eye(3), cov=np.eye(2)), "3 by 3"),
        (lambda: bd.LinearGaussian(G, np.eye(3), cov=1).posterior([1, 2]), "3 rows of A"),
    ],
)
def test_errors_tell_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


JUNK = [
    *(None, "a", "1", True, 0, -1, 2.5, np.nan, np.inf, 1j, [], [[]], {}, {"a": 1}, {0: [1, 2]}),
    *([0], [1, 2], [1, 2, 3], [1, None, 3], [[1, 2], [3]], MU[:, None], COV, -COV, 0 * COV),
    *(
        np.ones((0, 3)),
        np.ones((2, 3, 3)),
        np.array([COV, COV]),
        FRAME,
        FRAME.a,
        POINTS,
        G,
        object(),
    ),
    *(np.array(2.0), xr.DataArray(COV), pl.DataFrame(COV), stats.norm(), np.exp),
]
CALLS = [
    *(bd.MvNormal, bd.Wishart, bd.InverseWishart, bd.QuadraticForm, G.affine, G.mahalanobis),
    *(G.whiten, G.marginal([0, 1]).ellipse, bd.MvNormal.fit, bd.MvNormalMean, bd.LinearRegression),
    lambda a, b: bd.NormalInverseWishart(a, 1, 5, b),
    lambda a, b: bd.MvNormalInverseGamma(a, b, 1, 1),
    lambda a, b: bd.LinearGaussian(G, a, cov=b).joint(),
    lambda a, b: bd.LinearGaussian(G, COV, a, tau=1).posterior(b),
    lambda a, b: bd.change_of_variables(a, b).pdf(1),
    lambda a, b: bd.MvNormalPrecision("reference", a).fit(b).posterior,
    lambda a, b: bd.LinearRegression("reference", True).fit(a, X=b).posterior,
    lambda a, b: G.condition({0: a, 1: b}),
    *(lambda a, b, f=f: f(a) for f in (G.condition, G.marginal, G.product, G.kl, G.__add__)),
    *(lambda a, b, f=f: f(a) for f in (bd.Wishart(3, COV).logpdf, bd.QuadraticForm(COV))),
]


@settings(max_examples=600)
@given(st.sampled_from(CALLS), st.sampled_from(JUNK), st.sampled_from(JUNK))
def test_junk_gives_an_answer_or_our_own_error(call, a, b):
    try:
        result = call(a, b)
    except (ValueError, TypeError) as error:
        assert str(error).endswith("."), "Our messages are sentences; this one is a library's."
    else:
        assert isinstance(result, float | np.ndarray | xr.DataArray) or "nan" not in repr(result)
