"""Timing shared by all benchmarks: every figure is a ratio to a peer measured in the same run."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock


class Row(NamedTuple):
    """One comparison. ``ours`` and ``theirs`` are seconds for the same amount of work."""

    job: str
    peer: str
    ours: float
    theirs: float
    target: float = 2.0

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        verdict = f"{self.target:g}x" + ("" if ratio >= self.target else ", missed")
        cells = [self.job, self.peer, _duration(self.ours), _duration(self.theirs)]
        return (
            "| "
            + " | ".join(
                [*cells, f"{ratio:,.{0 if ratio >= 10 else 1 if ratio >= 1 else 2}f}x", verdict]
            )
            + " |"
        )


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):,g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def timed(job: Callable[[], object]) -> float:
    """Seconds for one call."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best(job: Callable[[], object], repeats: int = 3, budget: float = 0.3) -> float:
    """Seconds for the fastest of at least ``repeats`` calls, after one call to warm up."""
    job()
    times: list[float] = []
    while len(times) < repeats or sum(times) < budget:
        times.append(timed(job))
    return min(times)


def in_turn(*jobs: Callable[[], object], repeats: int = 3, budget: float = 0.6) -> list[float]:
    """`best` of each job. They take turns, so that a slow spell of the machine hits all alike."""
    for job in jobs:
        job()
    rounds: list[list[float]] = []
    spent = 0.0
    while len(rounds) < repeats or spent < budget:
        # The first call of a short job refills the processor's caches.
        rounds.append([min(timed(job), timed(job)) for job in jobs])
        spent += 2 * sum(rounds[-1])
    return [min(times) for times in zip(*rounds, strict=True)]


def race(
    job: str, peer: str, ours: Callable[[], object], theirs: Callable[[], object], target: float = 2
) -> Row:
    """The row of two jobs that are timed `in_turn`."""
    return Row(job, peer, *in_turn(ours, theirs), target)


def fresh(code: str) -> None:
    """Run ``code`` in a new interpreter."""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def cold_and_warm(code: str) -> tuple[float, float]:
    """Seconds for `fresh` with empty caches, and the best of two with the caches that it leaves."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
        with mock.patch.dict(os.environ, caches):
            cold, *warm = (timed(partial(fresh, code)) for _ in range(3))
    return cold, min(warm)
