"""What a reader of `Fit.explain` sees."""

import re

import numpy as np
import pytest

import bayes_dens as bd
from bayes_dens.conjugate.explain import evaluate

SPEED = bd.datasets.michelson()["speed"]


@pytest.mark.parametrize("origin", [0, -6e5, 1e9])
@pytest.mark.parametrize("joint", [False, True])
def test_the_numbers_shown_add_up(origin, joint):
    centre = origin + 300_000
    model = bd.NormalMean(bd.Normal(centre, 30), 80)
    if joint:
        model = bd.NormalMeanPrecision(bd.NormalGamma(centre, 7, 1, 1e4))
    fit = model.fit(SPEED + origin + 1 / 3)
    update = fit.explain().text.split("Update")[1].split("Posterior")[0]
    steps = re.findall(r"(\w+)_n = .*\s+= (.*?)\s+= (\S+)\n", update)
    assert len(steps) == len(fit.posterior.shown())
    for name, sum_, result in steps:
        exact = getattr(fit.posterior, name)
        near = pytest.approx(exact, abs=fit.marginal().std() / 30 if name == "mu" else exact / 3000)
        assert float(result) == near
        assert evaluate(sum_.replace("^", "**"), {}) == near


def test_short_numbers_are_not_rounded():
    text = bd.NormalPrecision(bd.Gamma(1, 1), 299_734.5).fit(SPEED).explain().text
    assert "mu = 299734.5\n" in text


def test_labels_stay_text():
    explanation = bd.DirichletCategorical().fit(["$1_a", "50%}"]).explain()
    assert "$1_a, 50%}" in explanation.text
    assert r"\$\text{1}\_\text{a, 50}\%\}" in explanation.latex


def test_a_reference_prior_shows_its_finite_parameters():
    X = np.vander(np.arange(6.0), 2)
    text = bd.LinearRegression("reference").fit([1, 3, 2, 5, 4, 7], X=X).explain().text
    assert "alpha_0 = -1" in text and "= -1 + 6 / 2 = 2" in text
    assert not re.search(r"\b(inf|nan)\b", text)
