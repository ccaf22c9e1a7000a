"""A fit's update, spelled out."""

import ast
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._numerics.special import quiet
from ..display import listing, number
from ..distributions.multivariate.joint import Joint, marginals
from ..results import typeset
from .binding import Aligned
from .derivations import KERNELS, Rule

_FUNCTIONS = {"sqrt": np.sqrt, "max": np.maximum, "sum": np.sum, "outer": np.outer}
_FUNCTIONS |= {"sin": np.sin, "cos": np.cos, "atan2": np.arctan2, "inv": np.linalg.inv}
_FUNCTIONS |= {"exp": np.exp, "log": np.log, "det": np.linalg.det, "tr": np.trace, "prod": np.prod}


def evaluate(expression: str, numbers: dict[str, Any]) -> Any:
    """The value of one of a `Rule`'s expressions, which are part of a model's source code."""
    return eval(expression, {"__builtins__": {}, **_FUNCTIONS}, numbers)


class Line(NamedTuple):
    """A step of a derivation: the density of ``subject`` is proportional to ``expression``.

    The subject is "observation", "likelihood", "prior" or "posterior".
    """

    heading: str
    subject: str
    expression: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """Plain ``text`` for a terminal and ``latex`` for a notebook.

    ``steps`` are the assignments shown, and ``numbers`` the value of every symbol in them.
    ``derivation`` holds the lines of the derivation, if that was asked for.
    """

    text: str
    latex: str
    steps: tuple[str, ...]
    numbers: dict[str, Any]
    derivation: tuple[Line, ...] = ()

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


class _Notation(NamedTuple):
    """How to write a formula, a value, words, and three signs."""

    form: Callable[..., str]
    value: Callable[[Any], str]
    words: Callable[[str], str]
    tilde: str
    proportional: str
    given: str


_PLAIN = _Notation(typeset.plain, typeset.plain_value, str, "~", "∝", "|")
_LATEX = _Notation(
    typeset.latex, typeset.value, lambda w: rf"\;{typeset.escape(w)}", r"\sim", r"\propto", r"\mid"
)


def _call(family: str, keys: Any, suffix: str) -> str:
    return f"{family}({', '.join(key + suffix for key in keys)})"


def _names(*expressions: str) -> set[str]:
    nodes = (node for expression in expressions for node in ast.walk(ast.parse(expression)))
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _round(values: Any, digits: int, spread: Any = 0.0) -> Any:
    """`display.number`'s rounding, which spares what is short already, such as 299734.5."""

    def one(value: float, spread: float) -> float:
        short = float(f"{value:.8g}")
        if digits < 8 and math.isclose(short, value, rel_tol=1e-15):
            return short
        return float(number(value, spread, digits))

    if max(np.shape(values), default=0) > typeset.MAX_SIDE:
        return values
    return np.vectorize(one, otypes=[float])(values, spread)[()]


def _for_display(numbers: dict[str, Any], steps: list[list[str]], spread: Any) -> dict[str, Any]:
    """Each number with the fewest digits that let a reader redo the steps.

    The posterior's location resolves its ``spread``, and rounding an input moves no step's result
    by more than about a unit of the last digit shown.
    """
    digits = {key: 4 if np.ndim(value) else 5 for key, value in numbers.items()}
    spreads = {"mu_n": spread, "m_n": spread}

    def shown(key: str) -> Any:
        return _round(numbers[key], digits[key], spreads.get(key, 0.0))

    def result(expression: str, given: dict[str, Any]) -> Any:
        try:
            return evaluate(expression, numbers | given)
        except np.linalg.LinAlgError:
            return np.nan

    for name, expression in reversed(steps):
        exact = result(expression, {})
        if not np.isfinite(exact).all():
            continue
        unit = 10.0 ** (np.floor(np.log10(np.abs(exact))) + 1 - digits[name])
        unit = np.minimum(np.maximum(unit, 1e-6 * unit.max()), spreads.get(name, np.inf) / 100)
        for key in _names(expression) & set(numbers):
            while digits[key] < typeset.MAX_DIGITS:
                if np.all(np.abs(result(expression, {key: shown(key)}) - exact) <= unit):
                    break
                digits[key] += 1
    return {key: shown(key) for key in numbers}


def _spread(marginal: Any) -> Any:
    """About one standard deviation of each entry; it exists however heavy the tails are."""
    if marginal.event_ndim > 1:
        return np.inf
    widths = [np.ptp(entry.eti(0.68)) / 2 for entry in marginal.entries().values()]
    return np.array(widths) if marginal.event_ndim else widths[0]


def _substituted(expression: str, steps: tuple[str, ...]) -> str:
    """``expression`` with each symbol that a step assigns written out."""
    for name, value in (step.split(" = ") for step in reversed(steps)):
        expression = re.sub(rf"\b{name}\b", f"({value})", expression)
    return ast.unparse(ast.parse(expression)).replace(" ** ", "**")


def _derive(rule: Rule, family: str, unknown: str) -> tuple[Line, ...]:
    """The lines that lead from one observation's density to the posterior's kernel."""
    if rule.derivation is None or family not in KERNELS:
        raise TypeError("This model's rule states no derivation.")
    one, likelihood, collected = rule.derivation
    prior, posterior = (KERNELS[family].format(i=i, u=unknown) for i in "0n")
    collected = collected or (_substituted(posterior, rule.steps),)
    headings = ("Collect terms", "Complete the square" if "Normal" in family else "Abbreviate")
    lines = [
        Line("One observation", "observation", one),
        Line("All of them", "likelihood", likelihood),
        Line("The prior", "prior", prior),
        Line("Multiply", "posterior", f"{likelihood} * {prior}"),
        *(Line(name, "posterior", step) for name, step in zip(headings, collected, strict=False)),
        Line("Recognise", "posterior", posterior),
    ]
    return tuple(line._replace(expression=line.expression.format(u=unknown)) for line in lines)


@quiet
def explain(aligned: Aligned, derivation: bool = False) -> Explanation:
    """Prior, likelihood, data, update and posterior; of a grouped fit, for the first group."""
    shape, labels, rule = aligned.shape, aligned.labels, aligned.model.rule
    if rule is None:
        raise TypeError(f"{type(aligned.model).__name__} states no rule to explain.")
    if 0 in shape:
        raise ValueError("This fit has no groups, so there is no update to explain.")
    model, statistics = aligned.at(0)
    posterior, improper = aligned.posterior().at_cells(shape, 0), model.improper
    symbols = {"n": (statistics.n, "observations")} | model.symbols(statistics)
    symbols |= {key: (getattr(model, key), "") for key in model.known}
    family, keys = type(posterior).__name__, posterior.shown()
    numbers: dict[str, Any] = {key: value for key, (value, _) in symbols.items()}
    numbers |= {f"{key}_0": value for key, value in model.prior.shown().items()}
    numbers |= {f"{key}_n": value for key, value in keys.items()}
    steps = [step.split(" = ") for step in rule.steps]
    for name, expression in steps:
        if name not in numbers:
            numbers[name] = evaluate(expression, numbers)
    worth = 0.0 if improper else _round(evaluate(rule.worth, numbers), 4)
    used = _names("n", rule.likelihood, *rule.steps, *([] if improper else [rule.worth]))
    data = [key for key in symbols if key in used and key not in model.known]
    known = [key for key in model.known if key in used]
    # An improper prior's matrix may be infinite. It enters the steps as an inverse, which is zero.
    matrices = (f"{key}_0" for key, value in keys.items() if np.ndim(value) == 2)
    limits = {k: 1e200 * np.eye(len(numbers[k])) for k in matrices if np.isinf(numbers[k]).any()}
    first = next(iter(marginals(posterior, model.unknowns).values()))
    spread = _spread(first) if {"mu", "m"} & set(keys) else np.inf
    shown = _for_display(numbers | limits, steps, spread)
    compact = {key: value for key, value in shown.items() if np.ndim(value) < 2}
    lines = _derive(rule, family, model.unknowns[-1]) if derivation else ()
    if sized := "D" in _names(*(line.expression for line in lines)):
        numbers["D"] = posterior.size
    title = type(model).__name__
    if shape:
        title += f", group {listing(next(labels.cells()))}" if labels else ", first of the batch"
        title += " (choose another with .sel)" if labels else ""

    def rows(notation: _Notation) -> list[tuple[str, str, str]]:
        """A heading, a left-hand side, and the rest."""
        form, value, words, tilde, proportional, bar = notation
        variables = ", ".join(map(form, model.unknowns))
        unknowns = f"({variables})" if isinstance(posterior, Joint) else variables
        prior = _call(family, keys, "_0")
        found = [("Prior", unknowns, f"{tilde} {form(prior)}")]
        if limits:
            given = [f"{form(f'inv({key})')} = 0" for key in limits]
            scalars = (f"{key}_0" for key in keys if not np.ndim(keys[key]))
            given += [f"{form(key)} = {value(shown[key])}" for key in scalars]
            found += [("", "", f"{words('in the improper limit:')} {', '.join(given)}")]
        else:
            note = f" {words('(improper)')}" if improper else ""
            found += [("", "", f"= {form(prior, shown)}{note}")]
        found += [("Likelihood", rule.observed, f"{tilde} {form(rule.likelihood)}")]
        found += _headed("Known", [(form(key), f"= {value(shown[key])}") for key in known])
        if 1 < len(names := aligned.posterior().names or ()) <= typeset.MAX_SIDE:
            found += [("Order", "", words(", ".join(map(str, names))))]
        said = {key: words(f"({symbols[key][1]})") for key in data}
        found += _headed("Data", [(form(k), f"= {value(shown[k])} {said[k]}") for k in data])
        found += [("", "D", f"= {posterior.size} {words('(dimensions)')}")] if sized else []
        densities = {
            "observation": f"P({rule.observed} {bar} {variables})",
            "likelihood": f"P({words('data')} {bar} {variables})",
            "prior": f"P({variables})",
            "posterior": f"P({variables} {bar} {words('data')})",
        }
        for heading, subject, expression in lines:
            left = densities.pop(subject, "")  # only the first of its lines names a density
            found += [(heading, left, f"{proportional} {form(expression)}")]
        if lines:
            found += [("", "", words(f"which is the kernel of the family {family}, with"))]
        update = []
        for name, expression in steps:
            update += [(form(name), f"= {form(expression)}")]
            sides = [] if _names(expression) & set(limits) else [form(expression, shown)]
            sides = [f"= {side}" for side in (*sides, value(shown[name]))]
            long = len(typeset.plain(f"{expression} = {name}", shown)) > 75
            update += [("", side) for side in (sides if long else [" ".join(sides)])]
        found += _headed("Update", update)
        found += [("Posterior", unknowns, f"{tilde} {form(_call(family, keys, '_n'), compact)}")]
        amount = value(worth) if improper else f"{form(rule.worth)} = {value(worth)}"
        unit = re.sub(r"s\b", "", rule.unit, count=1) if worth == 1 else rule.unit
        return [*found, ("Prior's worth", "", f"{amount} {words(unit)}")]

    table = rows(_PLAIN)
    margin = 1 + max(len(heading) for heading, _, _ in table)
    width = max(len(left) for _, left, _ in table)
    text = "\n".join([title, *(f"{a:<{margin}}{b:>{width}} {c}" for a, b, c in table)])
    table = ([("Model", "", _LATEX.words(title))] if shape else []) + rows(_LATEX)
    body = r" \\[3pt] ".join(f"&{typeset.escape(a)} & {b} &{c}" for a, b, c in table)
    latex = rf"\begin{{aligned}} {body} \end{{aligned}}"
    return Explanation(text, latex, rule.steps, numbers, lines)


def _headed(heading: str, rows: list[tuple[str, str]]) -> list[tuple[str, str, str]]:
    return [("" if i else heading, *row) for i, row in enumerate(rows)]
