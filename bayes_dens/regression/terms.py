"""A formula's terms, parsed by formulaic and vetted before any is evaluated.

A term may only do arithmetic on columns and call the functions listed below, so a formula from a
file can run nothing else.
"""

import ast
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import formulaic
import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Term, Token

from ..display import listing

CODINGS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
#: The transforms that learn from the first table.
STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc")
_FUNCTIONS = {
    *("I", "C", "Q", "log", "log2", "log10", "exp", "exp2", *CODINGS, *STATEFUL),
    *(f"contr.{name}" for name in ("SAS", *map(str.lower, CODINGS))),
    *(f"np.{name}" for name, member in vars(np).items() if isinstance(member, np.ufunc)),
    *("np.where", "np.clip"),
}
_CONSTANTS = {"np.pi", "np.e", *(name for name in _FUNCTIONS if name.startswith("contr."))}
_ARITHMETIC = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
    *(ast.List, ast.Tuple, ast.Load, ast.keyword),
)
QUOTED = re.compile(r"`([^`]+)`")
#: Within Python code, a name in backticks is an identifier that holds the name's bytes.
_ALIAS = re.compile(r"_quoted_column_([0-9a-f]+)_")


class FormulaTerms(NamedTuple):
    """Both sides of a formula, whose factors formulaic only looks up by their text.

    Attributes
    ----------
    reads : dict
        The columns that each factor reads.
    expressions : dict
        The syntax tree of each factor that is computed, such as ``log(x)``.
    """

    response: formulaic.SimpleFormula
    predictors: formulaic.SimpleFormula
    reads: dict[str, list[str]]
    expressions: dict[str, ast.expr]

    def is_marked_categorical(self, factor: str) -> bool:
        """Whether a factor is ``C(column, ...)``."""
        return factor in self.expressions and _calls(self.expressions[factor], "C")

    def is_column(self, factor: str) -> bool:
        """Whether a factor is a column as it stands."""
        if factor in self.expressions:
            return column_of(self.expressions[factor]) is not None
        return bool(self.reads[factor])

    def transforms(self) -> list[str]:
        """The distinct calls of `STATEFUL` transforms."""
        nodes = (node for root in self.expressions.values() for node in ast.walk(root))
        return sorted({spelled(node) for node in nodes if _calls(node, *STATEFUL)})

    def columns(self, side: formulaic.SimpleFormula) -> list[str]:
        """The columns that one side reads, in the order of its terms."""
        factors = (factor.expr for term in side for factor in term.factors)
        return list(dict.fromkeys(name for factor in factors for name in self.reads[factor]))


def parse(text: str, available: Sequence[Hashable]) -> FormulaTerms:
    """The terms of ``text``, in which ``.`` stands for the other ``available`` columns."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text, as in 'y ~ x', not {type(text).__name__}.")
    names = [name for name in available if isinstance(name, str)]
    try:
        _refuse_group_terms(text)
        code, in_response = _with_aliases(text)
        names = [name for name in names if name not in in_response]
        parsed = formulaic.Formula.from_spec(
            code, context={"__formulaic_variables_available__": names}
        )
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"The formula {text!r} cannot be read: {reason}") from None
    response = getattr(parsed, "lhs", None)
    predictors = getattr(parsed, "rhs", None)
    if not (
        isinstance(response, formulaic.SimpleFormula)
        and isinstance(predictors, formulaic.SimpleFormula)
        and len(response) == 1
        and len(predictors) > 0
    ):
        raise ValueError(
            f"The formula needs one response and some terms, as in 'y ~ x + g', not {text!r}."
        )
    reads: dict[str, list[str]] = {}
    expressions: dict[str, ast.expr] = {}

    def looked_up(factor: Factor) -> Factor:
        if factor.eval_method is not Factor.EvalMethod.PYTHON:
            is_number = factor.eval_method is Factor.EvalMethod.LITERAL
            reads[factor.expr] = [] if is_number else [factor.expr]
            return factor
        label = _with_backticks(factor.expr)
        expressions[label], reads[label] = _vetted(factor.expr)
        return Factor(label, eval_method="lookup")

    response, predictors = (
        formulaic.SimpleFormula([Term(map(looked_up, term.factors)) for term in side])
        for side in (response, predictors)
    )
    return FormulaTerms(response, predictors, reads, expressions)


def refuse_column_called_one(text: str, terms: FormulaTerms, names: Sequence[Hashable]) -> None:
    """formulaic takes a column ``1`` for the intercept, and would drop it unseen."""
    tokens = {(token.token, token.kind) for token in tokenize(text)}
    is_read = tokens & {("1", Token.Kind.NAME), (".", Token.Kind.VALUE)}
    methods = {f.eval_method for term in terms.predictors for f in term.factors if f.expr == "1"}
    if "1" in names and is_read and Factor.EvalMethod.LITERAL in methods:
        raise ValueError("In a formula, 1 is the intercept. Rename column '1', or write Q('1').")


def column_of(node: ast.AST) -> str | None:
    """The column that ``x``, a name in backticks or ``Q('x')`` stands for; otherwise None."""
    match node:
        case ast.Name(name):
            return _ALIAS.sub(_decoded, name)
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
    return None


def spelled(node: ast.AST) -> str:
    """An expression as a formula spells it."""
    return _with_backticks(ast.unparse(node))


def _refuse_group_terms(text: str) -> None:
    if any(token.kind is Token.Kind.OPERATOR and "|" in token.token for token in tokenize(text)):
        raise ValueError(
            f"The formula {text!r} has a '|'. For effects that vary by group, use Bambi: "
            "bd.sample(bambi.Model(formula, table)). For a separate fit to each group, pass by=."
        )


def _with_aliases(text: str) -> tuple[str, set[str]]:
    """``text`` without backticks in its Python code, and the names that the response had in them.

    formulaic's own aliases confuse names that differ in punctuation, or that contain one another.
    """
    in_response: set[str] = set()
    for token in reversed(list(tokenize(text))):
        if token.kind is Token.Kind.OPERATOR and "~" in token.token:
            in_response.clear()  # those so far stand to its right
        elif token.kind is Token.Kind.PYTHON:
            in_response.update(QUOTED.findall(token.token))
            code = QUOTED.sub(lambda name: f"_quoted_column_{name[1].encode().hex()}_", token.token)
            start = token.source_start
            text = text[:start] + text[start:].replace(token.token, code, 1)
    return text, in_response


def _decoded(alias: re.Match[str]) -> str:
    return bytes.fromhex(alias[1]).decode()


def _with_backticks(code: str) -> str:
    return _ALIAS.sub(lambda alias: f"`{_decoded(alias)}`", code)


def _calls(node: ast.AST, *functions: str) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) in functions


def _vetted(code: str) -> tuple[ast.expr, list[str]]:
    """A factor's syntax tree, and the columns that it reads."""
    try:
        root = ast.parse(code, mode="eval").body
        return root, _names(root, is_whole=True)
    except SyntaxError as error:
        raise ValueError(
            f"The term {_with_backticks(code)!r} is not allowed, because of {error.msg}. A term "
            "may use columns, arithmetic, NumPy's elementwise functions, and "
            f"{listing(['C', 'I', 'center', 'scale', 'poly', 'bs', 'cr', 'cc'])}. "
            "Compute anything else as a column first."
        ) from None


def _names(node: ast.AST, is_whole: bool = False) -> list[str]:
    """The columns that an expression reads. Anything but the allowed forms is a SyntaxError."""
    if isinstance(node, ast.Attribute) and ast.unparse(node) in _CONSTANTS:
        return []
    if (column := column_of(node)) is not None:
        return [column]
    if isinstance(node, ast.Constant) and not _ALIAS.search(str(node.value)):
        return []
    if isinstance(node, _ARITHMETIC):
        return [name for child in ast.iter_child_nodes(node) for name in _names(child)]
    if not isinstance(node, ast.Call) or ast.unparse(node.func) not in _FUNCTIONS:
        raise SyntaxError(spelled(node.func if isinstance(node, ast.Call) else node))
    function = ast.unparse(node.func)
    if function == "Q":
        raise SyntaxError("Q of anything but a column's name")
    arguments: list[ast.AST] = [*node.args, *node.keywords]
    if function != "C":
        return [name for argument in arguments for name in _names(argument)]
    subject, *options = arguments or [node.func]
    if not is_whole or not node.args or column_of(subject) is None:
        raise SyntaxError("C of anything but a column")
    others = [name for option in options for name in _names(option) if name not in CODINGS]
    if others:
        raise SyntaxError(f"the name {others[0]}")
    return _names(subject)
