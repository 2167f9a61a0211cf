"""A progress bar for long files."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 1.0


@contextmanager
def reading(file: str) -> Iterator[Callable[[float], None] | None]:
    """Takes the share that has been read. The bar appears on a terminal, once the work has lasted a second."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, began = bar.add_task(escape(f"Reading {file}"), total=1), time.monotonic()
    with ExitStack() as stack:

        def advance(share: float) -> None:
            if not bar.live.is_started and time.monotonic() - began > _QUIET_SECONDS:
                stack.enter_context(bar)
            bar.update(task, completed=share)

        yield advance
