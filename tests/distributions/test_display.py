"""What summaries and distributions look like."""

import pickle

import numpy as np
import pandas as pd
import pytest

import bayes_dens as bd


@pytest.mark.parametrize(
    "fit",
    [
        bd.NormalMean("reference", sigma=10).fit([1234567890.0, 1234567900.0]),
        bd.NormalMean("reference", sigma=1e-8).fit([1.0, 1.0]),
        bd.BetaBinomial().fit([1300, 5e8], trials=1e9, by={"arm": ["a", "b"]}),
        bd.NormalMeanVariance("reference").fit([1e12, 1e12 + 1, 1e12 + 5]),
    ],
)
def test_a_summary_shows_where_each_interval_ends(fit):
    table = fit.summary().iloc[:, :4]
    assert isinstance(table, pd.DataFrame)
    for shown in table, pickle.loads(pickle.dumps(table)), table.iloc[:1, 2:]:
        lines = repr(shown).splitlines()[1:]
        for line, (lower, upper) in zip(lines, shown.iloc[:, -2:].to_numpy(), strict=True):
            ends = line.split()[-2:]
            assert list(map(float, ends)) == pytest.approx([lower, upper], abs=(upper - lower) / 50)
            assert all(end in shown._repr_html_() for end in ends)
    assert pd.get_option("display.float_format") is None


def test_prices_in_labels_are_hidden_from_mathjax():
    fit = bd.BetaBernoulli().fit([1, 0], by={"price": ["$1 to $2", "$3 to $4"]})
    densities = bd.compare_densities({"$1 to $2": bd.MvNormal}, [1, 2, 4, 8])
    for shown in (
        fit.summary(),
        fit.summary().round(2),
        fit.posterior,
        fit.compare("price"),
        densities,
    ):
        markup = shown._repr_html_()
        assert markup.startswith('<div class="tex2jax_ignore mathjax_ignore">')
        assert "$1 to $2" in markup


def test_a_wide_fit_shows_its_first_rows():
    """All 125,250 entries of this covariance would take minutes."""
    X = np.random.default_rng(0).normal(size=(600, 500))
    markup = bd.MvNormalCovariance("reference", mu=np.zeros(500)).fit(X)._repr_html_()
    assert "cov[7, 1]" in markup and "cov[7, 2]" not in markup
