"""What goes into a report: equivalence, a comparison's table and plot, summaries and colours."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayes_dens as bd

ARMS = pd.Series(["A", "B", "$<C>$"], name="arm", dtype=pd.CategoricalDtype(["A", "B", "$<C>$"]))
FIT = bd.BetaBinomial().fit([400, 460, 410], trials=[4000, 4100, 3900], by=ARMS)
BERKELEY = bd.datasets.admissions()
SEGMENTS = bd.BetaBinomial().fit(
    BERKELEY.admitted, trials=BERKELEY.applicants, by=BERKELEY[["gender", "department"]]
)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("rope", [0.01, (-0.03, 0.001), (0.02, np.inf), (-2, 0)])
def test_equivalence_against_quadrature(rope, relative):
    low, high = (-rope, rope) if np.isscalar(rope) else rope
    a, b = stats.beta(401, 3601), stats.beta(461, 3641)

    def within(x):
        unit = x if relative else 1
        return a.pdf(x) * (b.cdf(x + high * unit) - b.cdf(x + low * unit))

    found = FIT.compare("arm", rope=rope, relative=relative).p_equivalent
    assert_allclose(found[1], integrate.quad(within, 0.06, 0.15, epsabs=1e-12)[0], atol=1e-9)
    assert np.isnan(found[0])


@pytest.mark.parametrize("rope", [0, -0.1, np.nan, (0.1, -0.1), [1, 2, 3], "1%", True])
def test_a_rope_is_a_region(rope):
    with pytest.raises((TypeError, ValueError), match="rope"):
        FIT.compare("arm", rope=rope)


def test_the_table():
    result = FIT.compare("arm", relative=True, rope=0.02)
    table = result.table()
    assert table["trials"].tolist() == ["4,000", "4,100", "3,900"]
    assert "n" not in table
    assert table.loc["A", "estimate"] == "0.100 (0.093 to 0.108)"
    assert table.loc["A", ["lift", "p_beats_baseline", "p_equivalent"]].tolist() == [""] * 3
    assert table.loc["B", "lift"] == "+12% (+1% to +24%)"
    assert "$&lt;C&gt;$" in result._repr_html_()
    assert "+12%" in repr(result.sel(arm="B"))
    assert SEGMENTS.compare("gender").table().index.names == ["department", "gender"]
    assert "n" in bd.BetaBernoulli().fit([0, 1, 1], by=ARMS).compare("arm").table()


def test_the_result_is_still_a_dataset(tmp_path):
    result = FIT.compare("arm", rope=0.01)
    assert isinstance(result, xr.Dataset)
    assert result.n.values.tolist() == [1, 1, 1]
    for changed in result[["p_best"]], result * 100, result.isnull():
        assert "Data variables" in repr(changed)
    assert pickle.loads(pickle.dumps(result)).identical(result)
    segments = SEGMENTS.compare("gender", rope=0.01)
    segments.to_netcdf(tmp_path / "result.nc")
    assert xr.load_dataset(tmp_path / "result.nc").equals(segments)
    assert len(segments.plot.scatter(x="lift", y="p_best").get_offsets())


def test_the_plot_of_lifts():
    result = SEGMENTS.compare("gender", rope=(-0.05, np.inf), baseline="male")
    ax = result.plot()
    ends = [lines.get_segments()[0][:, 0] for lines in ax.collections]
    female = result.sel(gender="female")
    assert_allclose(ends, np.column_stack([female.lift_lower, female.lift_upper]))
    assert ax.get_yticklabels()[0].get_text() == "A, female"
    assert len(female.sel(department="A").plot().collections) == 1
    with pytest.raises(ValueError, match="no lift to plot"):
        result.sel(gender="male").plot()


def test_an_arm_keeps_its_colour():
    def last(ax):
        return to_hex(ax.collections[-1].get_color()[-1])

    colour = to_hex(FIT.plot().lines[-1].get_color())
    some = FIT.sel(arm=["B", "$<C>$"])
    assert to_hex(some.plot().lines[-1].get_color()) == colour
    assert to_hex(FIT.predictive(trials=20).plot(FIT.plot()).lines[-1].get_color()) == colour
    assert last(FIT.plot_forest()) == last(some.plot_forest()) == colour
    assert last(some.compare("arm").plot()) == colour
    assert last(FIT.compare("arm").sel(arm="$<C>$").plot()) == colour


def test_a_grouped_summary_has_its_keys():
    table = SEGMENTS.summary()
    assert list(table.columns) == ["mean", "sd", "eti89_lb", "eti89_ub", "gender", "department"]
    assert list(table.index) == [f"p[{row.gender}, {row.department}]" for row in table.itertuples()]
    shares = bd.DirichletCategorical().fit(list("xyy"), by={"mean": [1, 1, 2]}).summary()
    assert shares["mean_"].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize(
    "model", [bd.NormalMeanVariance("reference"), bd.NormalMeanPrecision("reference")], ids=repr
)
def test_sigma_gives_the_chi_squared_interval(model):
    x = np.array([3.1, 4.7, 2.2, 5.9, 4.4, 3.8])
    squares = x.var() * len(x)
    fit = model.fit(np.r_[x, 2 * x], by={"arm": list("aaaaaabbbbbb")})
    ends = np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 5))
    table = fit.summary(0.95, var_names=["mu", "sigma"])
    assert_allclose(table.loc["sigma[a]"].iloc[2:4].astype(float), ends)
    sigma = fit.posterior["sigma"]
    assert sigma == fit.marginal("sigma")
    one = sigma.sel(arm="a")
    assert_allclose(*one.pdf(np.array(one.hdi())))
    assert_allclose(
        one.entropy(), integrate.quad(lambda s: -one.pdf(s) * one.logpdf(s), 0.1, 500)[0]
    )
    assert_allclose(fit.compare("arm", var_name="sigma").p_best[0], stats.f.sf(4, 5, 5))
    assert fit.plot_forest("sigma").get_xlabel() == "sigma"
    assert not fit.summary().index.str.startswith("sigma[").any()
    known = bd.NormalVariance("reference", mu=x.mean()).fit(x).marginal("sigma")
    assert_allclose(known.median(), np.sqrt(squares / stats.chi2.median(6)))
