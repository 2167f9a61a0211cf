"""A version that awaits a person: why it was made, its gates, the time left, and what to type."""

from collections.abc import Sequence
from typing import NamedTuple

from monitor.config.values import Duration, ago
from monitor.reports.html import Html, card, faint, join, table, tag, toned, unbroken, utc
from monitor.store.records import Gate
from monitor.store.status import StoreStatus, VersionOrigin
from monitor.wording import with_options

_GATE_TONES = {"passed": "healthy", "failed": "drifted", "overridden": "shifted"}


class Step(NamedTuple):
    when: str
    command: str  # less the options that choose the monitor


class Decision(NamedTuple):
    version: str
    headline: str
    consequence: str  # of doing nothing
    steps: tuple[Step, ...]
    alert: str


EXPLAIN = Step("See what changed:", "driftmon explain")
PAUSE = Step("If it is an incident, stop refits and mend the cause:", 'driftmon pause --for 4h --reason "an incident"')
_LASTING = '--reason "a lasting change"'


def decisions(store: StoreStatus, now: float) -> list[Decision]:
    """The most urgent first."""
    found = []
    if (job := store.job) and job.phase == "holding" and job.candidate and job.promote_at is not None:
        left = Duration(max(round(job.promote_at - now), 0))
        pin_now = Step("If the change will last, pin it now:", f"driftmon promote {job.candidate} {_LASTING}")
        headline = f"{job.candidate} will be pinned in {left}"
        consequence = f"Unless someone acts, it replaces {store.version} at {utc(job.promote_at)}."
        found.append(Decision(job.candidate, headline, consequence, (EXPLAIN, PAUSE, pin_now), "DriftmonDrifted"))
    if store.unaccepted and (pin := store.version):
        accept = Step("If the change will last, accept it:", f"driftmon promote {pin} {_LASTING}")
        undo = Step("If it is an incident, undo it:", f'driftmon rollback {store.anchor} --reason "an incident"')
        consequence = (
            f"An automatic refit pinned it {ago(store.pinned_at or now, now)}, so the change now counts as normal. "
            f"If the rows fit {store.anchor} again, the pin returns to it."
        )
        headline = f"{pin} is not accepted yet"
        found.append(Decision(pin, headline, consequence, (EXPLAIN, accept, undo), "DriftmonUnaccepted"))
    if candidate := store.candidate:
        approve = Step("If the change will last, pin it:", f"driftmon promote {candidate} {_LASTING}")
        discard = Step("If it is an incident, discard it:", 'driftmon cancel --reason "an incident"')
        headline, consequence = f"{candidate} awaits approval", f"{store.version} stays pinned until someone decides."
        steps = (EXPLAIN, approve, discard)
        found.append(Decision(candidate, headline, consequence, steps, "DriftmonAwaitingApproval"))
    return found


def step_list(steps: Sequence[Step], options: str) -> Html:
    commands = ((when, with_options(command, options)) for when, command in steps)
    return join(*(join(tag("p", when), tag("code", command, class_="command")) for when, command in commands))


def decision_card(decision: Decision, options: str, *more: Html) -> Html:
    what = tag("h3", decision.headline), faint(decision.consequence)
    return card("Your decision", *what, step_list(decision.steps, options), *more)


def origin_card(version: str, origin: VersionOrigin | None, *more: Html | None) -> Html:
    if origin is None:
        return card(
            f"Why {version} was made", tag("p", "The ", tag("code", "history"), " command gives the reason."), *more
        )
    who = faint(f"{origin.actor}, {utc(origin.time)}")
    return card(f"Why {version} was made", tag("p", origin.reason), who, *more, _gate_table(origin.gates))


def _gate_table(gates: Sequence[Gate]) -> Html | None:
    cells = [
        (unbroken(gate.name), toned(gate.result, _GATE_TONES.get(gate.result, "muted")), gate.detail) for gate in gates
    ]
    return table(("Gate", "Result", "Figures"), cells) if cells else None
