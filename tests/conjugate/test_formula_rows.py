"""A formula reads each row by itself, and predicts only what the data determines."""

import itertools

import formulaic
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import bayes_dens as bd
from bayes_dens._data import observations
from bayes_dens.results import netcdf

MODEL = bd.LinearRegression("reference")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.normal([0, 10, 5], [1, 2, 1], (40, 3)), columns=["y", "x", "z"])
TABLE = TABLE.assign(g=RNG.choice(list("abc"), 40), a=TABLE.x > 10, b=TABLE.z > 5)
COSTS = TABLE.rename(columns={"x": "cost ($)", "z": "cost (%)"})
CELLS = pd.DataFrame(itertools.product("abc", "abc", range(4)), columns=["A", "B", "run"])
CELLS["y"] = RNG.normal(size=len(CELLS))
IS_RUN = (CELLS.A != "a") | (CELLS.B == "a")

UNARY = ["center({})", "scale({})", "np.abs({})", "np.tanh({})", "np.where({0} > 0, {0}, 0)"]
BINARY = ["({} + {})", "({} * {})", "np.maximum({}, {})", "np.where({{a}} & ~{{b}}, {}, {})"]
WHOLE = ["I({})", "poly({}, 2)", "bs({}, df=4)", "cr({}, df=3)", "C({{g}}, Sum):I({})"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["{x}", "{z}"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY), inner)
        | st.builds(str.format, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=3,
)
TERMS = st.builds(str.format, st.sampled_from(WHOLE), EXPRESSIONS) | st.just("{g}")
AWKWARD = ["cost ($)", "cost (%)", "cost____", "C", "I", "np", "scale", "class", "e", "C(mg)", "µ"]
NAMES = st.sampled_from(AWKWARD) | st.text("ab_ $'(", min_size=1, max_size=3)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.lists(TERMS, min_size=1, max_size=2),
    st.lists(NAMES, min_size=5, max_size=5, unique=True),
    st.lists(st.integers(0, len(TABLE) - 1), min_size=1, max_size=3),
)
@example(["np.where(center({x}) > 0, center({x}), 0)"], AWKWARD[:5], [0])
@example(["poly({x}, 2)", "poly({z}, 2)", "C({g})"], AWKWARD[:5], [1, 2])
def test_a_row_is_predicted_alike_alone_and_under_any_names(terms, names, rows):
    formula, new_names = "y ~ " + " + ".join(terms), dict(zip("xzgab", names, strict=True))
    plain = MODEL.fit_formula(formula.format(**{name: name for name in new_names}), TABLE)
    among_all = plain.predictive(TABLE).plain
    renamed = TABLE.rename(columns=new_names)
    quoted = {name: f"`{new}`" for name, new in new_names.items()}
    alone = MODEL.fit_formula(formula.format(**quoted), renamed).predictive(renamed.iloc[rows])
    assert_allclose(alone.mu, among_all.mu[rows], atol=1e-6)
    assert_allclose(alone.sigma, among_all.sigma[rows], rtol=1e-6)


@pytest.mark.parametrize(
    "term",
    [
        "I(x / (x @ x))",
        "I(x / np.vecdot(x, x))",
        "I(x / np.matmul(x, x))",
        "I(x * (3 in z))",
        f"I(x + {list(range(len(TABLE)))})",
        "I(poly(x, 1) * center(z))",
        "np.where(x > 0)",
        "np.exp(x, z)",
        "np.exp(x, where=a)",
        "scale(x, center=z)",
    ],
    ids=lambda term: term[:30],
)
def test_terms_that_read_other_rows_are_refused(term):
    with pytest.raises(ValueError, match=r"each row by itself|must be a constant"):
        MODEL.fit_formula(f"y ~ {term}", TABLE)


def test_each_call_of_a_transform_has_its_own_state():
    formula = "y ~ scale(`cost ($)`) + scale(`cost (%)`)"
    _, X = MODEL.fit_formula(formula, COSTS).design(COSTS)
    assert_allclose(X.iloc[:, 1:].agg(["mean", "std"]), [[0, 0], [1, 1]], atol=1e-12)
    fit = MODEL.fit_formula("y ~ np.where(center(x) > 0, center(x), 0)", TABLE)
    assert_allclose(fit.design(TABLE[:3]).X.iloc[:, 1], (TABLE.x - TABLE.x.mean()).clip(0)[:3])
    assert MODEL.fit_formula("exp(`x`) ~ .", TABLE[["x", "z"]]).names == ("Intercept", "z")
    with pytest.raises(ValueError, match="called 'Intercept'"):
        MODEL.fit_formula("y ~ Intercept", TABLE.assign(Intercept=TABLE.x))


def test_a_column_called_one_is_not_taken_for_the_intercept():
    table = TABLE[["y", "x"]].rename(columns={"x": "1"})
    for formula in "y ~ `1`", "y ~ .":
        with pytest.raises(ValueError, match="Rename column '1'"):
            MODEL.fit_formula(formula, table)
    fit = MODEL.fit_formula("y ~ 1 + Q('1')", table)
    assert_allclose(fit.posterior.mu, np.polyfit(TABLE.x, TABLE.y, 1)[::-1])


def test_files_whose_states_formulaic_named(tmp_path):
    fit, path = MODEL.fit_formula("y ~ scale(`cost ($)`)", COSTS), tmp_path / "fit.nc"
    fit.save(path)
    tree, kind, header = netcdf.read(path)

    def load(key):
        header["formula"]["state"]["items"][0][0] = key
        netcdf.write(tree, path, kind, header)
        return bd.load(path)

    assert load("scale(cost____)").formula == fit.formula
    lost = load("scale(cost_____abcefghikl)")
    assert lost.posterior == fit.posterior
    with pytest.raises(ValueError, match="Fit it again"):
        lost.predictive(COSTS)


def test_booleans_combine_and_count_as_numbers():
    fit = MODEL.fit_formula("y ~ I(a & b) + I(~a) + I(a + b) + I(b | (x > 12))", TABLE)
    a, b = TABLE.a, TABLE.b
    expected = np.column_stack([a & b, ~a, a.astype(int) + b, b | (TABLE.x > 12)])
    gappy = TABLE.astype({"a": "boolean"})
    gappy.loc[0, "a"] = pd.NA
    for table in gappy, pl.from_pandas(gappy), TABLE.astype({"a": int}):
        assert_allclose(fit.design(table).X.iloc[1:, 1:], expected[1:])
    with pytest.raises(ValueError, match="true or false"):
        MODEL.fit_formula("y ~ I(a & x)", TABLE)


def test_an_enum_in_a_dict_keeps_its_order():
    columns = {"y": TABLE.y.tolist(), "g": pl.Series(TABLE.g.tolist(), dtype=pl.Enum(list("cba")))}
    assert MODEL.fit_formula("y ~ g", columns).names == ("Intercept", "g[T.b]", "g[T.a]")


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e6, 1), (0, 1e-9)])
def test_a_natural_spline_beside_the_intercept(origin, unit):
    x, new = np.linspace(0, 10, 41), np.array([0.1, 5, 9.9])
    y = np.sin(x / 2) + np.random.default_rng(0).normal(0, 0.1, 41)
    basis = CubicSpline(np.linspace(0, 10, 4), np.eye(4), bc_type="natural")
    expected = basis(new) @ np.linalg.lstsq(basis(x), y)[0]
    fit = MODEL.fit_formula("y ~ cr(x, df=4)", {"x": origin + unit * x, "y": y})
    assert fit.aliased == ("cr(x, df=4)[4]",)
    assert_allclose(fit.mean_response({"x": origin + unit * new}).mu, expected, rtol=1e-6)
    assert fit.predictive({"x": origin + unit * 1000}).nu == 41 - 4


def test_empty_cells_leave_the_others_as_least_squares_has_them(tmp_path):
    table = CELLS[IS_RUN]
    MODEL.fit_formula("y ~ A * B", table).save(tmp_path / "fit.nc")
    fit, ols = bd.load(tmp_path / "fit.nc"), smf.ols("y ~ 0 + I(A + B)", table).fit()
    theirs = ols.get_prediction().summary_frame()
    assert_allclose(fit.mean_response(table).eti(0.95), theirs.iloc[:, 2:4].T)
    assert_allclose(fit.predictive(table).eti(0.95), theirs.iloc[:, 4:6].T)
    means = table.groupby(["A", "B"]).y.mean()
    assert_allclose(fit.predictive({"A": "b", "B": "c"}).mu, means["b", "c"])
    for weights in {"A[T.b]": 1}, np.eye(7)[1]:
        assert_allclose(fit.contrast(weights).mu, means["b", "a"] - means["a", "a"])
    assert fit.aliased == ("A[T.c]:B[T.b]", "A[T.c]:B[T.c]")
    assert "dropped: 'A[T.c]:B[T.b]', 'A[T.c]:B[T.c]'" in repr(fit)
    y, X = fit.design(table)
    assert_allclose(MODEL.fit(y, X=X).posterior.mu, fit.posterior.mu)
    assert fit.design(CELLS).X.shape[1] == 9
    assert [len(line.get_xdata()) for line in fit.plot_regression(table).lines[::2]] == [3, 2, 2]
    plt.close("all")
    for refused in (
        lambda: fit.predictive(CELLS),
        lambda: fit.mean_response({"A": "a", "B": "b"}),
        lambda: fit.contrast({"B[T.b]": 1}),
        lambda: fit.contrast({"A[T.c]:B[T.b]": 1e-20}),
        lambda: fit.contrast({"A": "a", "B": "b"}, baseline={"A": "a", "B": "a"}),
    ):
        with pytest.raises(bd.ImproperError, match=r"does not determine.*A\[T.c\]:B\[T.b\]"):
            refused()


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_difference_is_determined_where_its_points_are_not(unit):
    table = TABLE.assign(twice=unit * (2 * TABLE.x + 1))
    fit = MODEL.fit_formula("y ~ x + twice + z", table)
    point = {"x": 10, "twice": unit * 21.0001, "z": 5}
    slope = fit.contrast(point | {"z": 6}, baseline=point)
    assert_allclose(slope.eti(0.95), smf.ols("y ~ x + z", table).fit().conf_int().loc["z"])
    with pytest.raises(bd.ImproperError, match="'twice'"):
        fit.mean_response(point)


def test_later_rows_and_other_groups_fill_empty_cells():
    means = CELLS.groupby(["A", "B"]).y.transform("mean")
    early = MODEL.fit_formula("y ~ A * B", CELLS[IS_RUN & (CELLS.run < 2)])
    rest = CELLS[~IS_RUN | (CELLS.run >= 2)]
    grouped = MODEL.fit_formula("y ~ A * B", CELLS, by={"late": CELLS.index.isin(rest.index)})
    merged = early.merge(MODEL.fit_formula("y ~ A * B", rest))
    for fit in early.update(rest), merged, grouped.pool("late"):
        assert not fit.aliased
        assert_allclose(fit.mean_response(CELLS).mu, means)
    with pytest.raises(bd.ImproperError, match="group False"):
        grouped.mean_response(CELLS)
    pd.testing.assert_frame_equal(grouped.sel(late=False).summary(), early.summary())

    table = CELLS[IS_RUN].assign(half=CELLS.run // 2)
    halves = MODEL.fit_formula("y ~ A * B", table, by="half")
    assert halves.aliased == early.aliased
    assert_allclose(halves.predictive(table).mu.sel(half=0), early.predictive(table).mu)
    assert_allclose(halves.sel(half=0).update(rest).mean_response(CELLS).mu, means)


def test_the_display_has_the_table_of_coefficients():
    shown = repr(MODEL.fit_formula("y ~ x", TABLE))
    [row] = (line.split() for line in shown.splitlines() if "coef[x]" in line)
    assert float(row[1]) == pytest.approx(np.polyfit(TABLE.x, TABLE.y, 1)[0], rel=1e-3)
    assert "cov" not in shown


@pytest.mark.parametrize(
    "terms",
    [
        "x * g * C(a)",
        "0 + g:C(a, Helmert) + 2:x",
        "C(g, Sum) * poly(x, 2)",
        "C(g, [[1, 0], [0, 1], [-1, 2]]):x + C(g, levels=['c', 'a', 'b'])",
        "g * bs(x, df=4, include_intercept=True)",
    ],
)
def test_the_design_is_that_of_formulaic(terms):
    ours = MODEL.fit_formula(f"y ~ {terms}", TABLE).formula.design(TABLE).X
    theirs = formulaic.model_matrix(terms, TABLE)
    assert list(ours) == list(theirs)
    assert_allclose(ours, theirs.astype(float), atol=1e-14)


def test_a_long_table_is_fitted_in_blocks(monkeypatch):
    table = TABLE.sample(1000, replace=True, random_state=0, ignore_index=True)
    table = table.assign(x=table.x.mask(table.index % 7 == 0), count=table.index % 3)
    monkeypatch.setattr(observations, "CHUNK", 64)
    fit = MODEL.fit_formula("y ~ x * g", table, weights="count")
    rows = table.loc[table.index.repeat(table["count"])].reset_index()
    ols = smf.ols("y ~ x * g", rows).fit()
    assert_allclose(fit.posterior.mu, ols.params[list(fit.names)])
    assert (fit.n, fit.n_missing) == (ols.nobs, rows.x.isna().sum())
    table.loc[901, "x"] = 0
    with pytest.raises(ValueError, match="is -inf at row 901"):
        MODEL.fit_formula("y ~ log(x)", table)


def test_one_column_takes_a_point_by_name():
    x, y = TABLE.x, TABLE.y
    through_zero = MODEL.fit(y, X=TABLE[["x"]])
    for fit in through_zero, MODEL.fit_formula("y ~ 0 + x", TABLE):
        for answer in fit.predictive({"x": 2}), fit.mean_response({"x": 2}):
            assert answer.batch_shape == ()
            assert_allclose(answer.mu, 2 * (x @ y) / (x @ x))
        assert fit.contrast({"x": 3}, baseline={"x": 1}).batch_shape == ()
        with pytest.raises(ValueError, match="'x'"):
            fit.predictive({"z": 2})
    assert through_zero.predictive(TABLE[["x"]].iloc[3]).batch_shape == ()
    assert MODEL.fit(y, X=x.to_numpy()).predictive({"x": 2}).batch_shape == ()
    assert through_zero.predictive(x[:1]).batch_shape == (1,)
    with pytest.raises(ValueError, match="needs 1 values, not 2"):
        through_zero.predictive({"x": 2, "z": 3})
    with pytest.raises(ValueError, match="lacks 'x'"):
        through_zero.update([1.0], X={"z": 2})
    assert through_zero.update([1.0], X={"x": 2}).n == 41
    assert_allclose(MODEL.fit_formula("y ~ 1", TABLE).predictive({"x": 2}).mu, y.mean())
