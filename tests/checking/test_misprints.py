import pytest

from .misprints import RIGHT, WRONG


def test_the_corpus_is_large():
    assert len({derivation.source for derivation in WRONG}) >= 60


@pytest.mark.parametrize("derivation", RIGHT, ids=lambda d: d.name)
def test_right_derivations_pass(derivation):
    assert derivation.check(methods=["density"], random_seed=1).verdict == "agree"


@pytest.mark.parametrize("derivation", WRONG, ids=lambda d: d.name)
def test_wrong_derivations_are_caught(derivation):
    # The default check disagrees whenever the identity does; calibrate_checks runs it whole.
    assert derivation.check(methods=["density"], random_seed=1).verdict == "disagree"
