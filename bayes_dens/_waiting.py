"""Waiting for a long call: a progress bar that appears only after a while, and Ctrl-C."""

import functools
import gc
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

#: Seconds before a bar appears: a choice, so that quick calls print nothing.
PATIENCE = 2.0
#: New objects between collections, where they are put off. A choice: some tens of megabytes.
_SELDOM = 200_000


def progress_bar(title: str, total: int | None, show: bool = True) -> "tqdm":
    """A bar on standard error, which is wiped when it is closed. ``TQDM_DISABLE=1`` hides all.

    Where nothing can be wiped, as in a log, it is a line after 2 s, 20 s, 200 s and so on.
    """
    show = show and sys.stderr is not None and not getattr(sys.stderr, "closed", False)
    return _bar_class(in_place=show and _can_redraw(sys.stderr))(
        desc=title,
        total=total,
        delay=PATIENCE,
        leave=False,
        miniters=0,  # look at the clock at every step, so that no thread need watch the bar
        position=0,  # nested loops take turns on one line, as notebooks cannot move the cursor up
        bar_format="{l_bar}{bar:20}| {elapsed}, {remaining} left" if total else "{desc}: {elapsed}",
        **{} if show else {"disable": True},
    )


def _can_redraw(stream: object) -> bool:
    """Whether ``stream`` is a terminal, or the output of a Jupyter kernel."""
    in_notebook = any(kind.__module__.startswith("ipykernel") for kind in type(stream).__mro__)
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())


@functools.cache
def _bar_class(in_place: bool) -> "type[tqdm]":
    from tqdm.std import TqdmDefaultWriteLock, tqdm

    class Bar(tqdm):
        monitor_interval = 0
        next_line_at = 0.0

        def display(self, msg: str | None = None, pos: int | None = None) -> bool:
            if in_place:
                return super().display(msg, pos)
            elapsed = self.format_dict["elapsed"]
            if msg is None and elapsed >= self.next_line_at:
                self.next_line_at = 10 * max(elapsed, 1)
                print(self, file=self.fp, flush=True)
            return False

    # tqdm's whole lock includes one between processes, which fixes multiprocessing's start method.
    Bar.set_lock(TqdmDefaultWriteLock.th_lock)
    return Bar


def with_progress[T](items: Collection[T], title: str) -> Iterator[T]:
    """The items, under a `progress_bar` if there are several."""
    if len(items) < 2:
        yield from items
        return
    with progress_bar(title, len(items)) as bar:
        for item in items:
            yield item
            bar.update()


@contextmanager
def running_kernels(progressbar: bool = True) -> Iterator[None]:
    """`interruptible`, with a notice when the wait is for the compiler."""
    from numba.core import event

    notice = progress_bar("Compiling, which is needed only once", None, progressbar)

    class Ticking(event.Listener):
        def on_start(self, _: event.Event) -> None:
            notice.update()

        on_end = on_start

    ticking = event.install_listener("numba:compile", Ticking())
    with interruptible(), notice, ticking, collecting_seldom():
        yield


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Put off garbage collection, which takes a tenth of the time of compiling and of imports."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _SELDOM:  # by the user's choice, or in another such block
        yield
        return
    gc.set_threshold(_SELDOM)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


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
