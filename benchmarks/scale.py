"""A billion generated rows through Dask."""

import subprocess
import sys
from collections.abc import Iterator

from .harness import Row

_SCRIPT = """
import resource, time, dask, dask.array as da, bayes_dens as bd
x = da.random.default_rng(1).normal(5, 2, 10**9, chunks=5 * 10**6)
start = time.perf_counter()
{job}
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def _measure(job: str) -> tuple[float, float]:
    command = [sys.executable, "-c", _SCRIPT.format(job=job)]
    seconds, megabytes = subprocess.run(command, check=True, capture_output=True).stdout.split()
    return float(seconds), float(megabytes)


def run() -> Iterator[Row]:
    ours, peak = _measure("assert bd.NormalMeanVariance('reference').fit(x).n == 10**9")
    theirs, _ = _measure("dask.compute(x.mean(), x.var())")
    yield Row(
        f"Generate and fit 1e9 rows with Dask, in {peak:.0f} MB", "Dask mean + var", ours, theirs
    )
