"""Progress on standard error: a bar for a long file, and a line for a job."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from monitor.cli.job_output import activity
from monitor.cli.output import plain, tell
from monitor.store.status import JobStatus

_QUIET_SECONDS = 1.0
_LOG_EVERY = 10


@contextmanager
def reading(file: str) -> Iterator[Callable[[float], None] | None]:
    """Takes the share that has been read. The bar appears on a terminal, once the work has lasted a second."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, markup, progress

    bar = progress.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False)
    task, began = bar.add_task(markup.escape(f"Reading {file}"), total=1), time.monotonic()
    with ExitStack() as stack:

        def advance(share: float) -> None:
            if not bar.live.is_started and time.monotonic() - began > _QUIET_SECONDS:
                stack.enter_context(bar)
            bar.update(task, completed=share)

        yield advance


class ProgressBar:
    """One line that is redrawn on a terminal; elsewhere a line for each step, and now and then for a long one."""

    def __init__(self) -> None:
        self._step = ""
        self._told = 0.0
        self._redraw = sys.stderr.isatty()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._redraw and self._step:
            print(end="\r\x1b[K", file=sys.stderr, flush=True)

    def job(self, status: JobStatus) -> None:
        self._show(f"job {status.id}: {plain(activity(status))}", status.progress)

    def step(self, text: str) -> None:
        self._show(text, None)

    def progress(self, done: int, total: int) -> None:
        self._show(self._step, done / total if total else None)

    def _show(self, step: str, share: float | None) -> None:
        line = step if share is None else f"{step} ({share:.0%})"
        if self._redraw:
            # Wrapping is off while the line is drawn, or a long one could not be erased.
            print(end=f"\r\x1b[K\x1b[?7l{line}\x1b[?7h", file=sys.stderr, flush=True)
        elif step != self._step or time.monotonic() - self._told > _LOG_EVERY:
            tell(line)
            self._told = time.monotonic()
        self._step = step
