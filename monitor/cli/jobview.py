"""How jobs are shown: progress on standard error, outcomes on standard output."""

import sys
import time
from collections.abc import Sequence
from typing import Self

from monitor.cli.options import print_json, tell
from monitor.errors import Refused
from monitor.store.records import Entry, Gate, Result, State
from monitor.store.status import JobStatus

_GOOD = ("promoted", "proposed", "rolled_back", "synced")
_PHASES = {
    "waiting": "waiting for rows from after the onset",
    "requested": "waiting for a runner",
    "running": "starting",
    "stalled": "its runner has gone silent; another will take over",
}
_LOG_EVERY = 10


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(seconds))


def plain(text: str) -> str:
    """Stored text cannot move the cursor or start a line of its own."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def activity(job: JobStatus) -> str:
    return job.step if job.phase == "running" and job.step else _PHASES[job.phase]


def gate_lines(gates: Sequence[Gate]) -> list[str]:
    return [f"  {gate.name:<11}{gate.result:<11}{plain(gate.detail)}" for gate in gates]


def say(value: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print(text)


def show_result(result: Result, as_json: bool) -> None:
    """Raises Refused unless the job did what was asked."""
    good = result.outcome in _GOOD
    lines = gate_lines(result.gates) + ([plain(result.detail)] if good else [])
    if as_json or lines:
        say(result, "\n".join(lines), as_json)
    if not good:
        raise Refused(f"{result.kind} {result.outcome}: {plain(result.detail)}")


def show_preview(pin: str | None, gates: Sequence[Gate], obstacle: str | None, as_json: bool) -> None:
    lines = gate_lines(gates) + ([] if obstacle else ["a forced refit would be promoted; nothing was changed"])
    outcome = "would_reject" if obstacle else "would_promote"
    say({"outcome": outcome, "version": pin, "gates": gates}, "\n".join(lines), as_json)
    if obstacle:
        raise Refused(f"a forced refit would be rejected: {plain(obstacle)}")


def show_event(entry: Entry | None, as_json: bool, before: State, unchanged: str = "") -> None:
    outcome, detail = (entry.event.event, entry.event.detail) if entry else ("unchanged", unchanged)
    state = entry.state if entry else before
    ended = entry.event.ended if entry else ()
    value = {"outcome": outcome, "version": state.pin, "detail": detail, "pause": state.pause, "ended": ended}
    also = [f"job {result.job} is cancelled" for result in ended if outcome != "cancelled"]
    say(value, "; ".join([detail, *also]), as_json)


class Progress:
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
