"""What we rely on in nutpie and Numba."""

import dataclasses
import gc
import os
import subprocess
import sys
import tempfile

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from nutpie.compile_pymc import CompiledPyMCModel
from pytensor.tensor.blockwise import Blockwise

from bayes_dens._numerics import fastexp
from bayes_dens._numerics.jit import jit
from bayes_dens._waiting import running_kernels
from bayes_dens.ppl.draws import MAX_DENSE, Settings, Units
from bayes_dens.ppl.evaluation import Evaluator
from bayes_dens.ppl.nuts import compile_nuts


@pytest.mark.parametrize("size", [2, MAX_DENSE + 1])
def test_nutpie_takes_our_compiled_model(size):
    fields = {field.name for field in dataclasses.fields(CompiledPyMCModel)}
    assert {"compiled_logp_func", "user_data", "initial_point_func", "_n_dim"} <= fields
    with pm.Model() as model:
        pm.Normal("x", pm.Data("mean", np.zeros(size)), 2, shape=size)
    mean = 10.0 * np.arange(size)
    units = Units(mean + 1, np.tri(size) if size <= MAX_DENSE else np.full(size, 3.0))
    rng = np.random.default_rng(1)
    nuts = compile_nuts(model, [(size,)])
    rows, _ = nuts.sample({"mean": mean}, units, np.zeros((2, size)), Settings(2000, 300), rng)
    np.testing.assert_allclose(rows.mean(axis=(0, 1)), mean, atol=0.2)
    np.testing.assert_allclose(rows.std(axis=(0, 1)), 2, atol=0.2)


@pytest.mark.slow
def test_the_sampled_density_is_pymcs_for_data_of_any_type_length_and_layout():
    def data(rows):
        rng = np.random.default_rng(rows)
        return {
            "X": np.asfortranarray(rng.normal(size=(rows, 2))),
            "group": rng.integers(3, size=rows).astype("int32"),
            "y": rng.poisson(3, 2 * rows)[::2].astype("int32"),
            "sd": np.array(rng.uniform(1, 2)),
        }

    with pm.Model() as model:
        X, group, y, sd = (pm.Data(name, value) for name, value in data(5).items())
        eta = X @ pm.Normal("b", 0, sd, shape=2) + pm.Normal("u", shape=3)[group]
        pm.Poisson("counts", pt.exp(pt.switch(X[:, 0] > 0, eta, eta / 2)), observed=y)
    nuts = compile_nuts(model, [(2,), (3,)])
    units, rng = Units(np.zeros(5), np.eye(5)), np.random.default_rng(1)
    [rows], statistics = nuts.sample(data(9), units, np.zeros((1, 5)), Settings(10, 20), rng)
    pm.set_data(data(9), model=model)
    density = model.compile_logp(mode="FAST_COMPILE")
    expected = [density({"b": row[:2], "u": row[2:]}) for row in rows]
    np.testing.assert_allclose(statistics["lp"][0], expected, rtol=1e-10)


def test_joining_and_filling_arrays_need_no_c_compiler(monkeypatch):
    monkeypatch.delattr(Blockwise, "perform")
    x = pt.vector(shape=(2,))
    joined = pt.concatenate([x[:, None], [[7.0], [8.0]]], axis=1)
    filled = pt.empty(x.shape)[:].set(x)
    points = np.array([[1.0, 2.0], [3.0, 4.0]])
    found = Evaluator([x], [joined, filled])([points])
    np.testing.assert_array_equal(found[0], [[[1, 7], [2, 8]], [[3, 7], [4, 8]]])
    np.testing.assert_array_equal(found[1], points)


def test_garbage_collection_is_left_as_it_was_found():
    usual = gc.get_threshold()
    first, second = running_kernels(False), running_kernels(False)
    first.__enter__(), second.__enter__()
    assert gc.get_threshold()[0] > usual[0]
    first.__exit__(None, None, None), second.__exit__(None, None, None)  # as threads may overlap
    assert gc.get_threshold() == usual


def test_a_kernel_runs_when_no_cache_can_be_written(monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError("read-only")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Numba's test of a directory
    kernel = jit(fastexp.log.py_func)
    assert kernel(np.e) == pytest.approx(1)
    assert kernel.stats.cache_path is None


@pytest.mark.slow
def test_without_the_compiler():
    code = """
import bayes_dens as bd
report = bd.BetaBernoulli().check([1, 0, 1], draws=400, chains=2, tune=100, random_seed=1)
print(report.density.verdict, round(report.summary["mean"].item(), 1))
print(round(bd.KernelDensity(bandwidth=1.0).fit([-1.0, 1.0]).pdf(0.0), 3))
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.split() == [b"agree", b"0.6", b"0.242"], done.stderr.decode()
