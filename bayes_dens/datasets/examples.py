"""Each conjugate model on real data, for the ``bayes-dens`` command."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import bayes_dens as bd

from . import (
    admissions,
    horse_kicks,
    leukaemia,
    longley,
    michelson,
    old_faithful,
    palaeocurrents,
    penguins,
)


class Example(NamedTuple):
    """What is asked, the model, and the arguments of its ``fit``."""

    question: str
    model: Any
    data: Any
    extras: dict[str, Any] = {}  # noqa: RUF012


def _light(question: str, model: Any) -> Example:
    return Example(f"Michelson's speed of light: {question}", model, michelson()["speed"])


def _bills(question: str, model: Any) -> Example:
    bills = penguins().query("species == 'Gentoo'")[["bill_length_mm", "bill_depth_mm"]]
    return Example(f"Gentoo penguins' bills: {question}", model, bills)


def _remissions(question: str, model: Any, treatment: str) -> Example:
    arm = leukaemia().query("treatment == @treatment")
    extras = {"censored": arm["censored"]} if "censored" in model.extras else {}
    return Example(
        f"Weeks of remission from leukaemia ({treatment}): {question}", model, arm["weeks"], extras
    )


def _eruptions_until_short(count: int) -> np.ndarray:
    """The eruptions up to and including each ``count``-th one under three minutes."""
    short = np.flatnonzero(old_faithful()["eruptions"] < 3) + 1
    return np.diff(short[count - 1 :: count], prepend=0)


_BILL = [47.0, 15.0]
_BILL_COV = np.array([[9.5, 1.9], [1.9, 1.0]])

EXAMPLES: dict[str, Callable[[], Example]] = {
    "BetaBernoulli": lambda: Example(
        "Palmer penguins: the share of females",
        bd.BetaBernoulli(bd.Beta(2, 2)),
        penguins()["sex"],
        {"success": "female"},
    ),
    "NormalMean": lambda: _light(
        "the mean, if the sd is 80 km/s", bd.NormalMean(bd.Normal(300_000, 500), 80)
    ),
    "NormalPrecision": lambda: _light(
        "the precision about today's value",
        bd.NormalPrecision(bd.Gamma(1, 10_000), 299_792.458),
    ),
    "NormalVariance": lambda: _light(
        "the variance about today's value",
        bd.NormalVariance(bd.InverseGamma(1, 10_000), 299_792.458),
    ),
    "NormalMeanPrecision": lambda: _light(
        "mean and precision", bd.NormalMeanPrecision(bd.NormalGamma(300_000, 0.05, 1, 10_000))
    ),
    "NormalMeanVariance": lambda: _light("mean and variance", bd.NormalMeanVariance("reference")),
    "LogNormalMeanVariance": lambda: Example(
        "Palmer penguins: body mass",
        bd.LogNormalMeanVariance(bd.NormalInverseGamma(8, 0.1, 1, 0.1)),
        penguins()["body_mass_g"],
    ),
    "MvNormalMean": lambda: _bills(
        "the mean", bd.MvNormalMean(bd.MvNormal(_BILL, 25 * np.eye(2)), _BILL_COV)
    ),
    "MvNormalPrecision": lambda: _bills(
        "the precision", bd.MvNormalPrecision(bd.Wishart(2.5, np.eye(2) / 5), _BILL)
    ),
    "MvNormalCovariance": lambda: _bills(
        "the covariance", bd.MvNormalCovariance(bd.InverseWishart(3.5, 5 * np.eye(2)), _BILL)
    ),
    "MvNormalMeanCovariance": lambda: _bills(
        "mean and covariance",
        bd.MvNormalMeanCovariance(bd.NormalInverseWishart(_BILL, 0.1, 3.5, 5 * np.eye(2))),
    ),
    "LinearRegression": lambda: Example(
        "Longley's employment on national product and population",
        bd.LinearRegression("reference", intercept=True),
        longley()["employed"],
        {"X": longley()[["gnp", "population"]]},
    ),
    "BetaBinomial": lambda: Example(
        "Berkeley admissions: the rate in each department",
        bd.BetaBinomial(),
        admissions()["admitted"],
        {"trials": admissions()["applicants"], "by": admissions()["department"]},
    ),
    "BetaGeometric": lambda: Example(
        "Old Faithful: eruptions up to a short one", bd.BetaGeometric(), _eruptions_until_short(1)
    ),
    "BetaNegativeBinomial": lambda: Example(
        "Old Faithful: long eruptions before three short ones",
        bd.BetaNegativeBinomial(n=3),
        _eruptions_until_short(3) - 3,
    ),
    "DirichletCategorical": lambda: Example(
        "Palmer penguins: the share of each species",
        bd.DirichletCategorical(),
        penguins()["species"],
    ),
    "DirichletMultinomial": lambda: Example(
        "Palmer penguins: yearly counts on three islands",
        bd.DirichletMultinomial(),
        penguins().groupby(["year", "island"]).size().unstack(),
    ),
    "GammaPoisson": lambda: Example(
        "Deaths by horse kick, a corps and year",
        bd.GammaPoisson(bd.Gamma(1, 1)),
        horse_kicks()["deaths"],
    ),
    "GammaExponential": lambda: _remissions(
        "the rate of relapse", bd.GammaExponential(bd.Gamma(1, 10)), "6-MP"
    ),
    "GammaRate": lambda: _remissions(
        "the rate, for shape 1.5", bd.GammaRate(bd.Gamma(1, 10), 1.5), "control"
    ),
    "InverseGammaScale": lambda: _remissions(
        "the scale, for shape 1.5", bd.InverseGammaScale(bd.Gamma(1, 0.2), 1.5), "control"
    ),
    "ParetoShape": lambda: _remissions(
        "the tail index", bd.ParetoShape(bd.Gamma(1, 1), 1), "control"
    ),
    "WeibullScale": lambda: _remissions(
        "the scale, for shape 1.4", bd.WeibullScale(bd.InverseGamma(1, 50), 1.4), "6-MP"
    ),
    "UniformBound": lambda: _remissions(
        "the longest possible", bd.UniformBound(bd.Pareto(1, 10)), "control"
    ),
    "VonMisesMean": lambda: Example(
        "Directions of ancient currents on Islay",
        bd.VonMisesMean(bd.VonMises(0, 0.1), 2),
        np.radians(palaeocurrents()["degrees"]),
    ),
}
