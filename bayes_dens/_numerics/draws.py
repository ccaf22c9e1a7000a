"""Many draws of one multivariate normal."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .threads import cores
from .triangular import BLOCK, short_run
from .types import Array

_BLOCKS_A_STREAM = 8


def normal_rows(rng: np.random.Generator, mu: Array, chol: Array, count: int) -> Array:
    """``count`` rows of ``mu + chol z``.

    Each run of rows has a generator of its own, seeded from ``rng``, so the runs can be drawn side
    by side with the same result on any number of cores.
    """
    size = len(mu)
    step = short_run(size)
    draws = np.empty((count, size))
    means = np.tile(mu, (step, 1))
    run = _BLOCKS_A_STREAM * step * max(BLOCK // (step * size), 1)
    starts = range(0, count, run)

    def fill(first: int, seed: Array) -> None:
        stream = np.random.Generator(np.random.SFC64(seed))
        noise = np.empty((step, size))
        for start in range(first, min(first + run, count), step):
            block = draws[start : start + step]
            np.matmul(stream.standard_normal(out=noise[: len(block)]), chol.T, out=block)
            block += means[: len(block)]

    with ThreadPoolExecutor(min(len(starts), cores())) as pool:
        list(pool.map(fill, starts, rng.integers(2**63, size=(len(starts), 2))))
    return draws
