"""Checks for your own test suite."""

from typing import Any

from .checking.check import check
from .checking.report import CheckReport

__all__ = ["assert_posterior"]


def assert_posterior(
    model: Any, claim: Any, *, random_seed: Any = 0, **options: Any
) -> CheckReport:
    """Fail, with the report as the message, unless ``claim`` agrees with the ``pm.Model``.

    "Inconclusive" fails too. The options are those of `bayes_dens.check`; the seed is fixed by
    default, so that a test gives the same outcome each time.
    """
    __tracebackhide__ = True
    report = check(model, claim, random_seed=random_seed, **options)
    if report.verdict != "agree":
        raise AssertionError(repr(report))
    return report
