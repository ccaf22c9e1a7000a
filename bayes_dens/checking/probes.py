"""The points at which the density identity is tested."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ppl.target import Points, Target

#: How far the probes are spread, in units of the posterior's own spread.
_WIDTHS = np.array([2.0, 4.0, 10.0, 30.0, 100.0, 1000.0])


def join(*groups: Points) -> Points:
    """The points of all groups."""
    return {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}


def pick(points: Points, which: Any) -> Points:
    """Some of the points."""
    return {name: values[which] for name, values in points.items()}


def count_of(points: Points) -> int:
    return len(next(iter(points.values())))


def _rowwise(points: Points, holds: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    tests = [holds(v).reshape(len(v), -1).all(axis=1) for v in points.values()]
    return np.all(tests, axis=0)


def widened(target: Target, bulk: Points, count: int, rng: np.random.Generator) -> Points:
    """Points far beyond ``bulk``, spread in the sampler's space so as to keep to the support."""
    rows = target.unconstrain(bulk)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < 2:
        return pick(bulk, slice(0))
    first, second = rows[rng.integers(len(rows), size=(2, count))]
    whole = np.concatenate(
        [np.full(int(np.prod(v.free_shape)), v.discrete) for v in target.variables.values()]
    )
    steps = (first - second) * np.resize(_WIDTHS, count)[:, None]
    steps = np.where(whole, np.clip(steps, -1e6, 1e6) + rng.integers(-1, 2, steps.shape), steps)
    return target.constrain(np.median(rows, axis=0) + steps)


def within_float_range(points: Points) -> np.ndarray:
    """Which points are clear of the limits of floats. Draws pressed against them say nothing."""
    return _rowwise(
        points, lambda v: (np.abs(v) < 1e140) & ((np.abs(v) > 1e-140) | (v.dtype.kind != "f"))
    )


def past_edges(density: Callable[[Points], Any], inside: Points, outside: Points) -> Points:
    """On the way from the one point ``inside`` to each of ``outside``, where ``density`` ends.

    The points lie just beyond, by a millionth of their distance. Edges that are only the underflow
    of a density are left out.
    """

    def at(share: np.ndarray) -> Points:
        return {
            name: v + share.reshape(-1, *(1,) * (v.ndim - 1)) * (outside[name] - v)
            for name, v in inside.items()
        }

    near, far = np.full(count_of(outside), 2.0**-40), np.ones(count_of(outside))
    for _ in range(26):
        middle = np.sqrt(near * far)
        there = density(at(middle)) > -np.inf
        near, far = np.where(there, middle, near), np.where(there, far, middle)
    return pick(at(far * (1 + 1e-6)), density(at(near)) > density(inside) - 100)
