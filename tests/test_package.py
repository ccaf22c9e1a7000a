"""The package from outside: imports, the command, interruption."""

import subprocess
import sys

import pytest

import bayes_dens as bd
from bayes_dens import cli
from bayes_dens.datasets.examples import EXAMPLES, Example


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)


def test_a_closed_form_fit_loads_nothing_heavy():
    result = run(
        "import sys, bayes_dens as bd\n"
        "bd.BetaBernoulli().fit([1, 0]).posterior.hdi()\n"
        "bd.MvNormalMeanCovariance('reference').fit([[0, 1], [2, 2], [1, 5]]).posterior\n"
        "heavy = 'arviz bambi dask matplotlib numba pandas pymc pytensor xarray'.split()\n"
        "print([name for name in heavy if name in sys.modules])"
    )
    assert result.stdout.strip() == "[]", result.stderr


def test_every_public_name_loads_and_is_documented():
    for module in (bd, bd.distributions):
        assert all(getattr(module, name).__doc__ for name in module.__all__)


def test_the_command_checks_three_models_and_fits_a_mixture(capsys):
    assert cli.main([]) == 0
    printed = capsys.readouterr()
    assert printed.out.count(": agree\n") == 3 and "3 of 3 checks agree" in printed.out
    assert "[3/3] NormalPrecision" in printed.err
    assert "fitted to 272 rows" in printed.out and "; converged" in printed.out


def test_the_command_fails_unless_all_agree(monkeypatch, capsys):
    wrong = Example("A wrong claim", bd.BetaBernoulli(), [1, 1, 0], {"claim": bd.Beta(2, 3)})
    monkeypatch.setitem(EXAMPLES, "BetaBernoulli", wrong)
    assert cli.main(["betabernoulli"]) == 1
    with pytest.raises(SystemExit):
        cli.main(["NormalMaen"])
    assert "did you mean NormalMean?" in capsys.readouterr().err


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_passes_the_identity(name):
    _, model, data, extras = EXAMPLES[name]
    assert model.check(data, methods=["density"], random_seed=1, **extras).verdict == "agree"


@pytest.mark.slow
def test_an_interrupted_check_leaves_the_process_usable():
    result = run(
        "import signal, threading, time, numpy as np, bayes_dens as bd\n"
        "model, x = bd.NormalMean(bd.Normal(0, 1), 1), np.sin(np.arange(10**6))\n"
        "model.check(x[:9])\n"
        "threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()\n"
        "try:\n"
        "    model.check(x, draws=10**6)\n"
        "except KeyboardInterrupt:\n"
        "    print(model.check(x[:9], random_seed=1).verdict)\n"
    )
    assert result.stdout.strip() == "agree", result.stderr
