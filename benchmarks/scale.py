"""Dask: a billion generated rows with the peak memory (on Linux), and rows in memory."""

import subprocess
import sys
from collections.abc import Iterator

import dask
import dask.array as da

import bayes_dens as bd

from .harness import Row, race

_SCRIPT = """
import time, dask, dask.array as da, bayes_dens as bd
x = da.random.default_rng(1).normal(5, 2, 10**9, chunks=5 * 10**6)
start = time.perf_counter()
{job}
seconds = time.perf_counter() - start
# getrusage would report the parent's peak, which a new process inherits.
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(seconds, int(peak) / 1024)
"""


def _measure(job: str) -> tuple[float, float]:
    command = [sys.executable, "-c", _SCRIPT.format(job=job)]
    seconds, megabytes = subprocess.run(command, check=True, capture_output=True).stdout.split()
    return float(seconds), float(megabytes)


def run() -> Iterator[Row]:
    ours, peak = _measure("assert bd.NormalMeanVariance('reference').fit(x).n == 10**9")
    theirs, _ = _measure("dask.compute(x.mean(), x.var())")
    job = f"Generate and fit 1e9 rows with Dask, in {peak:.0f} MB"
    yield Row(job, "Dask mean + var", ours, theirs, 1.5)
    x = da.random.default_rng(1).normal(5, 2, 10**8, chunks=5 * 10**6).persist()
    yield race(
        "Normal fit, 1e8 rows that Dask holds in memory",
        "Dask mean + var",
        lambda: bd.NormalMeanVariance("reference").fit(x).posterior,
        lambda: dask.compute(x.mean(), x.var()),
        1.5,
    )
