"""Calling a function that is itself under test, and so may do anything."""

import copy
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np


class FunctionError(Exception):
    """The function under test raised, or returned nonsense. The message is a report's reason."""

    @property
    def arithmetic(self) -> bool:
        """Whether overflow or underflow at extreme arguments could be the cause."""
        return isinstance(self.__cause__, ArithmeticError | ValueError)


class Answer(NamedTuple):
    """What a function returned, and the names of the arguments that it changed in place."""

    value: object
    changed: list[str]


@contextmanager
def running() -> Iterator[None]:
    """Turn whatever the function raises, short of Ctrl-C, into a `FunctionError`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except FunctionError:
        raise
    except (Exception, SystemExit) as error:
        message = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise FunctionError(f"it raised {type(error).__name__}: {message}") from error


@contextmanager
def reading(value: object) -> Iterator[None]:
    """Turn our refusal of what the function returned into a `FunctionError`."""
    try:
        yield
    except (TypeError, ValueError, KeyError) as error:
        message = str(error).rstrip(".")
        raise FunctionError(f"it returned {reprlib.repr(value)}. {message}") from None


def ask(
    function: Callable[..., object], arguments: Mapping[str, object], positional: int = 0
) -> Answer:
    """Call it on copies of the arguments, of which the first ``positional`` go without names."""
    copies = list(copy.deepcopy(dict(arguments)).items())
    with running():
        value = function(*(v for _, v in copies[:positional]), **dict(copies[positional:]))
    return Answer(value, [key for key, v in copies if not _same(v, arguments[key])])


def as_number(value: object, wanted: str) -> float:
    """A function's result as a float."""
    with reading(value):
        if np.asarray(value).dtype.kind not in "iuf" or np.size(value) != 1:  # type: ignore[arg-type]
            raise TypeError(f"It must return {wanted}")
    return float(np.asarray(value).item())


def _same(after: object, before: object) -> bool:
    if isinstance(before, np.ndarray):
        return np.asarray(after).tobytes() == before.tobytes()
    return not isinstance(before, list | dict) or repr(after) == repr(before)
