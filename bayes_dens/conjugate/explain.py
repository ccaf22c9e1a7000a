"""A fit's update, spelled out."""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..display import array, listing
from ..distributions.joint import Joint
from ..numerics.special import quiet
from . import typeset
from .contract import take_cells
from .fit import Fit

_FUNCTIONS = {"sqrt": np.sqrt, "max": np.maximum, "sum": np.sum, "outer": np.outer}
_FUNCTIONS |= {"sin": np.sin, "cos": np.cos, "atan2": np.arctan2, "inv": np.linalg.inv}


def evaluate(expression: str, numbers: dict[str, Any]) -> Any:
    """The value of one of a `Rule`'s expressions, which are part of a model's source code."""
    return eval(expression, {"__builtins__": {}, **_FUNCTIONS}, numbers)


@dataclass(frozen=True, repr=False)
class Explanation:
    """Plain ``text`` for a terminal and ``latex`` for a notebook.

    ``steps`` are the assignments shown, and ``numbers`` the value of every symbol in them.
    """

    text: str
    latex: str
    steps: tuple[str, ...]
    numbers: dict[str, Any]

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def _call(family: str, keys: Any, suffix: str) -> str:
    return f"{family}({', '.join(key + suffix for key in keys)})"


@quiet
def explain(fit: Fit) -> Explanation:
    """Prior, likelihood, data, update and posterior; of a grouped fit, for the first group."""
    model, statistics, shape, labels, source = fit.aligned
    rule, posterior = model.rule, fit.posterior.plain
    if rule is None:
        raise TypeError(f"{type(model).__name__} states no rule to explain.")
    if shape:
        model, posterior = model.at_cells(shape, 0), take_cells(posterior, shape, 0)
        statistics = statistics.map(lambda v: v[(0,) * source.ndim])
    symbols = {"n": (statistics.n, "observations")} | model.symbols(statistics)
    symbols |= {key: (getattr(model, key), "known") for key in model.known}
    used = {
        n.id
        for e in (rule.likelihood, *rule.steps)
        for n in ast.walk(ast.parse(e))
        if isinstance(n, ast.Name)
    }
    symbols = {key: entry for key, entry in symbols.items() if key in used or key == "n"}
    numbers = {key: number for key, (number, _) in (model.symbols(statistics) | symbols).items()}
    numbers |= {f"{key}_0": number for key, number in model.prior.shown().items()}
    numbers |= {f"{key}_n": number for key, number in posterior.shown().items()}
    steps = [tuple(step.split(" = ")) for step in rule.steps]
    for name, expression in steps:
        if name not in numbers:
            numbers[name] = evaluate(expression, numbers)
    family, keys = type(posterior).__name__, posterior.shown()
    worth = 0.0 if model.improper else evaluate(rule.worth, numbers)
    flat = model.improper and (fit.size > 1 or posterior.event_ndim)  # its parameters are infinite

    def lines(form: Any, value: Any, words: Any, tilde: str) -> list[tuple[str, str, str]]:
        """Rows of a heading, a left-hand side, and the rest."""
        unknowns = ", ".join(map(form, model.unknowns))
        unknowns = f"({unknowns})" if isinstance(posterior, Joint) else unknowns
        prior = _call(family, keys, "_0")
        given = words("in its improper limit") if flat else f"= {form(prior, numbers)}"
        rows = [("Prior", unknowns, f"{tilde} {form(prior)} {given}")]
        rows += [("Likelihood", form("x"), f"{tilde} {form(rule.likelihood)}")]
        for i, (key, (number, meaning)) in enumerate(symbols.items()):
            rows += [("Data" * (i == 0), form(key), f"= {value(number)} {words(f'({meaning})')}")]
        for i, (name, expression) in enumerate(steps):
            rows += [("Update" * (i == 0), form(name), f"= {form(expression)}")]
            filled = "" if flat else f"= {form(expression, numbers)} "
            rows += [("", "", f"{filled}= {value(numbers[name])}")]
        rows += [("Posterior", unknowns, f"{tilde} {form(_call(family, keys, '_n'), numbers)}")]
        amount = value(worth) if model.improper else f"{form(rule.worth)} = {value(worth)}"
        return [*rows, ("Prior's worth", "", f"{amount} {words(rule.unit)}")]

    rows = lines(typeset.plain, array, str, "~")
    width = max(len(left) for _, left, _ in rows)
    title = type(model).__name__
    if shape:
        title += f", group {listing(next(labels.cells()))}" if labels else ", first of the batch"
    text = "\n".join([title, *(f"{a:<14}{b:>{width}} {c}" for a, b, c in rows)])
    rows = lines(typeset.latex, typeset.value, lambda words: rf"\;{typeset.escape(words)}", r"\sim")
    rows += [("", "", typeset.escape("(the first group; choose another with .sel)"))] * bool(shape)
    body = r" \\ ".join(f"&{typeset.escape(a) if a else ''} & {b} &{c}" for a, b, c in rows)
    return Explanation(text, rf"\begin{{aligned}} {body} \end{{aligned}}", rule.steps, numbers)
