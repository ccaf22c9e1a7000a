"""Long calls show progress, and short ones show nothing."""

import io
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import pymc as pm
import pytest

import bayes_dens as bd
from bayes_dens import _waiting
from bayes_dens._numerics.threads import in_threads

X = np.random.default_rng(0).normal([0, 6], 1, (100, 2)).ravel()
NORMAL = bd.NormalMean(bd.Normal(0, 10), sigma=1)


def collapsed_model():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, pm.HalfNormal("b", shape=4), shape=(5, 4))
        pm.Poisson("x", rate, observed=np.arange(20).reshape(5, 4))
    return model


CALLS = {
    "K = 2": lambda **options: bd.GaussianMixture(2).fit(X, random_seed=1, **options),
    "NUTS": lambda **options: bd.sample(collapsed_model(), random_seed=1, **options),
    "changepoints": lambda: NORMAL.changepoints(X),
    "plan": lambda: bd.BetaBernoulli().plan({"A": 0.1, "B": 0.2}, [10, 20], simulations=50),
    "check_formula": lambda: bd.check_formula(bd.BetaBernoulli, lambda model, x: None, n_cases=2),
}
NUTS = pytest.param("NUTS", marks=pytest.mark.slow)


@pytest.mark.parametrize("title", [NUTS if title == "NUTS" else title for title in CALLS])
def test_a_bar_appears_once_patience_runs_out(title, monkeypatch, capsys):
    monkeypatch.setattr(_waiting, "PATIENCE", 1e6)
    CALLS[title]()
    assert "%|" not in capsys.readouterr().err
    monkeypatch.setattr(_waiting, "PATIENCE", 0)
    CALLS[title]()
    shown = capsys.readouterr().err
    assert title in shown and "%|" in shown
    assert "\r" not in shown


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def wait_an_hour(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    clock = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])
    for second in _waiting.with_progress(range(3600), "waiting"):
        clock[0] = second + 1.0
    return clock[0]


@pytest.mark.parametrize("kind", [Terminal, Notebook])
def test_a_bar_moves_in_place_and_is_wiped(kind, monkeypatch):
    wait_an_hour(stream := kind(), monkeypatch)
    shown = stream.getvalue()
    assert shown.count("\rwaiting") > 3000
    assert "\n" not in shown and shown.endswith(" \r")


def test_a_log_gets_a_few_lines(monkeypatch):
    wait_an_hour(log := io.StringIO(), monkeypatch)
    times = [line.split("| ")[-1][:5] for line in log.getvalue().splitlines()]
    assert times == ["00:02", "00:20", "03:20", "33:20"]


def test_a_call_needs_no_standard_error(monkeypatch):
    closed = io.StringIO()
    closed.close()
    for stream in None, closed:
        assert wait_an_hour(stream, monkeypatch) == 3600


PROGRAM = """
import multiprocessing, threading, numpy as np, bayes_dens as bd
from bayes_dens._waiting import with_progress

list(with_progress([1, 2], "unseen"))
print(multiprocessing.get_start_method(allow_none=True))
model = bd.NormalMean(bd.Normal(0, 1), sigma=1)

def job():
    threading.main_thread().join()
    print(model.fit(np.ones(2_000_000), by=np.arange(2_000_000) % 2).n.values.tolist())

threading.Thread(target=job).start()
"""


def test_the_start_method_stays_open_and_a_fit_may_outlive_the_main_thread():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["None", "[1000000, 1000000]"], done.stderr


def test_work_is_done_once_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert in_threads(lambda start, stop: start, 5, cost=1e9) == [0, 1, 2, 3, 4]


def test_the_first_error_is_raised_and_ends_the_work(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    begun = []

    def work(start, stop):
        begun.append(start)
        time.sleep(0.05 if start == 0 else 0)
        raise IndexError(f"piece {start}")

    with pytest.raises(IndexError, match="piece 0"):
        in_threads(work, 100, cost=1e9)
    assert len(begun) <= 2


@pytest.mark.parametrize("title", ["K = 2", NUTS])
def test_progressbar_false_hides_it(title, monkeypatch, capsys):
    monkeypatch.setattr(_waiting, "PATIENCE", 0)
    CALLS[title](progressbar=False)
    assert "%|" not in capsys.readouterr().err


def test_a_wait_for_the_compiler_is_named(monkeypatch, capsys):
    monkeypatch.setattr(_waiting, "PATIENCE", 1e-3)
    kernel = numba.njit(lambda x: np.sort(x))
    for first in True, False:
        with _waiting.running_kernels():
            kernel(X)
        assert ("Compiling" in capsys.readouterr().err) == first


def test_ctrl_c_inside_a_kernel_is_raised_as_itself():
    with pytest.raises(KeyboardInterrupt), _waiting.running_kernels():
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()
