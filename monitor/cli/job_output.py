"""Jobs and their outcomes, in words or as JSON."""

from collections.abc import Sequence

from monitor.cli.output import plain, say
from monitor.errors import Refused
from monitor.store.records import Entry, Gate, JobResult, LedgerState
from monitor.store.status import JobStatus

_GOOD = ("promoted", "proposed", "rolled_back", "returned", "accepted", "synced")
_PHASES = {
    "waiting": "waiting for refit.min_rows rows from after the change began",
    "holding": "waiting out refit.promote_after",
    "requested": "waiting for a runner",
    "running": "starting",
    "stalled": "its runner has gone silent; another will take over",
}


def activity(job: JobStatus) -> str:
    return job.step if job.phase == "running" and job.step else _PHASES[job.phase]


def gate_lines(gates: Sequence[Gate]) -> list[str]:
    return [f"  {gate.name:<12}{gate.result:<11}{plain(gate.detail)}" for gate in gates]


def show_result(result: JobResult, as_json: bool) -> None:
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


def show_event(entry: Entry | None, as_json: bool, before: LedgerState, unchanged: str = "") -> None:
    outcome, detail = (entry.event.event, entry.event.detail) if entry else ("unchanged", unchanged)
    state = entry.state if entry else before
    ended = entry.event.ended if entry else ()
    value = {"outcome": outcome, "version": state.pin, "detail": detail, "pause": state.pause, "ended": ended}
    also = [f"job {result.job} is cancelled" for result in ended if outcome != "cancelled"]
    say(value, "; ".join([detail, *also]), as_json)
