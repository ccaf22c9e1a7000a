"""The sliders of `explore`."""

import ipywidgets as widgets
import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayes_dens as bd

PENGUINS = bd.datasets.penguins().dropna()
BILLS = PENGUINS[["bill_length_mm", "bill_depth_mm"]][:30]
SPEED = bd.datasets.michelson()["speed"]
CASES = {
    "scalar": (bd.BetaBernoulli(bd.Beta(2, 2)), PENGUINS["sex"], {"success": "female"}, 2),
    "dirichlet": (bd.DirichletCategorical(), PENGUINS["species"], {}, 3),
    "many categories": (bd.DirichletCategorical(), list("abcdefgaa"), {}, 1),
    "joint": (bd.NormalMeanPrecision(bd.NormalGamma(3e5, 1, 2, 1e4)), SPEED, {}, 4),
    "vector": (bd.MvNormalMean(bd.MvNormal([40, 18], np.eye(2)), np.diag([7, 1])), BILLS, {}, 3),
    "reference": (bd.NormalMeanVariance("reference"), SPEED, {}, 0),
}


def parts(widget):
    *sliders, picture, note = widget.children
    return {slider.description: slider for slider in sliders}, picture, note


@pytest.mark.parametrize(("model", "data", "extras", "count"), CASES.values(), ids=CASES)
def test_each_slider_changes_the_picture_and_the_posterior(model, data, extras, count):
    sliders, picture, note = parts(bd.explore(model, data, **extras))
    assert len(sliders) == count + 1
    assert repr(model.fit(data, **extras).posterior).replace("'", "&#x27;") in note.value
    for slider in sliders.values():
        before = bytes(picture.value), note.value
        logarithmic = isinstance(slider, widgets.FloatLogSlider)
        slider.value = 3 * slider.value if logarithmic else (slider.value + slider.min) // 2
        assert bytes(picture.value).startswith(b"\x89PNG")
        assert bytes(picture.value) != before[0]
        assert note.value != before[1] and "posterior: " in note.value
    assert not plt.get_fignums()


def test_the_posterior_is_that_of_the_sliders():
    sliders, _, note = parts(bd.explore(bd.BetaBernoulli(), [1, 1, 1, 0, 0]))
    sliders["alpha"].value, sliders["observations"].value = 10, 3
    assert "Beta(alpha=13, beta=1)" in note.value


def test_an_improper_posterior_hides_the_old_picture():
    sliders, picture, note = parts(bd.explore(bd.NormalMeanVariance("reference"), SPEED))
    sliders["observations"].value = 1
    assert "improper" in note.value and picture.layout.visibility == "hidden"
    sliders["observations"].value = 10
    assert "posterior: " in note.value and picture.layout.visibility == "visible"


def test_degrees_of_freedom_stay_in_range():
    model = bd.MvNormalCovariance(bd.InverseWishart(4, np.eye(2)), [40, 18])
    sliders, _, note = parts(bd.explore(model, BILLS))
    sliders["nu"].value = 0.1
    assert "nu=31.1" in note.value


def test_labels_stay_text():
    sliders, _, note = parts(bd.explore(bd.DirichletCategorical(), ["$1-$2", "<b>x</b>"]))
    assert r"a[\$1-\$2]" in sliders
    assert "<b>" not in note.value and "&lt;b&gt;" in note.value


def test_bad_arguments():
    with pytest.raises(TypeError, match="conjugate model"):
        bd.explore(bd.Beta(1, 1), [1])
    with pytest.raises(TypeError, match="by="):
        bd.explore(bd.BetaBernoulli(), [1], by=["a"])
