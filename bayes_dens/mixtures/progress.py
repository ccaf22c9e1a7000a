"""Waiting for a fit: a progress bar that appears only after a while, and Ctrl-C."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 0.5


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise Ctrl-C as itself. Numba wraps it in SystemErrors if it comes as a kernel returns."""
    try:
        yield
    except SystemError as error:
        cause = error.__cause__
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


class Progress:
    """Counts the steps of one stage at a time. Use it in ``contextlib.closing``."""

    def __init__(self, show: bool, title: str) -> None:
        self._title = title
        self._due = time.monotonic() + (_PATIENCE if show else float("inf"))
        self._bar: Any = None
        self._task: dict[str, Any] = {}

    def stage(self, description: str, total: int) -> None:
        self._task = {
            "description": f"{self._title}: {description}",
            "total": total,
            "completed": 0,
        }
        self.advance(0)

    def advance(self, steps: int) -> None:
        self._task["completed"] += steps
        if self._bar is None and time.monotonic() >= self._due:
            from rich import console, progress

            self._bar = progress.Progress(
                *progress.Progress.get_default_columns()[:3],
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(**self._task)
            self._bar.start()
        if self._bar is not None:
            self._bar.tasks[0].finished_time = None
            self._bar.update(0, refresh=True, **self._task)

    def close(self) -> None:
        """Finish the bar's line and give the cursor back."""
        if self._bar is not None:
            self._bar.stop()
