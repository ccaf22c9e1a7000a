"""Checks for your own test suite."""

from typing import Any

import pymc as pm

from ._data.arguments import Seed
from .checking.check import check
from .checking.report import CheckReport

__all__ = ["assert_posterior"]


def assert_posterior(
    model: pm.Model, claim: object, *, random_seed: Seed = 0, **options: Any
) -> CheckReport:
    """Fail, with the report as the message, unless ``claim`` agrees with the ``pm.Model``.

    "Inconclusive" fails too.

    Parameters
    ----------
    model, claim, **options
        As for `bayes_dens.check`.
    random_seed : int or Generator
        Fixed by default, so that a test gives the same outcome each time.

    Returns
    -------
    CheckReport
    """
    __tracebackhide__ = True
    report = check(model, claim, random_seed=random_seed, **options)
    if report.verdict != "agree":
        raise AssertionError(repr(report))
    return report
