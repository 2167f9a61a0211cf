"""`driftmon status`."""

from collections.abc import Iterator

from monitor.cli.job_output import activity
from monitor.cli.options import Json
from monitor.cli.output import plain, say
from monitor.cli.times import format_time
from monitor.config.root import Config
from monitor.config.values import Duration, ago
from monitor.jobs.pins import rollback_target
from monitor.model.upgrade import ADVICE
from monitor.refit.policy import obstacle
from monitor.store import status as summary
from monitor.store.records import LedgerState
from monitor.store.store import Store

Line = tuple[str, str]


def status_command(config: Config, as_json: Json = False) -> None:
    """Show the pin, the current job, the last outcome, any pause, and each target."""
    store = Store(config.store)
    found, state, now = summary.store_status(store), store.state(), store.clock()
    lines = [
        ("store", store.location),
        *_pin(found, state, now),
        *_outdated(store, state),
        *_jobs(found, now),
        *_refits(found, state, config, now),
        *(("ignored", f"{format_time(span.since)} to {format_time(span.until)}") for span in found.ignored[-5:]),
        *_targets(found, config, now),
        *_rejected(store, state),
    ]
    say(found, "\n".join(f"{label:<11}{plain(text)}" for label, text in lines), as_json)


def _pin(found: summary.StoreStatus, state: LedgerState, now: float) -> Iterator[Line]:
    if found.version is None or found.pinned_at is None:
        yield "pinned", "nothing yet; make a model with `driftmon fit`"
        return
    back = f"; `driftmon rollback` returns to {target}" if (target := rollback_target(state)) else ""
    yield "pinned", f"{found.version} since {format_time(found.pinned_at)} ({ago(found.pinned_at, now)}){back}"
    if (owner := state.projected_as(found.version)) != found.version:
        yield "", f"it has {owner}'s axes and projections, which targets and applications still know as {owner}"
    if found.unaccepted:
        if origin := found.origins.get(found.version):
            yield "", f"made because {origin.reason}"
        yield "anchor", f"{found.anchor}; nobody has accepted {found.version} yet: `driftmon promote {found.version}`"
    if found.candidate:
        yield (
            "candidate",
            f"{found.candidate}; `driftmon promote {found.candidate}` pins it, `driftmon cancel` discards it",
        )


def _outdated(store: Store, state: LedgerState) -> Iterator[Line]:
    if state.pin and store.artefact_format(state.pin) == 1:
        yield "upgrade", f"{state.pin} {ADVICE}"


def _jobs(found: summary.StoreStatus, now: float) -> Iterator[Line]:
    if job := found.job:
        yield "job", f"{job.id}, {job.kind}, requested {ago(job.requested_at, now)} by {job.actor}: {job.reason}"
        share = "" if job.progress is None else f" ({job.progress:.0%})"
        runner = f", on {job.runner}, last heard {ago(job.heartbeat_at, now)}" if job.heartbeat_at else ""
        yield "", f"{activity(job)}{share}{runner}"
        if job.promote_at is not None:
            left = Duration(max(round(job.promote_at - now), 0))
            yield "", f"{job.candidate} is pinned in {left}, at {format_time(job.promote_at)}, if the change lasts"
            yield "", "`driftmon promote` pins it now; `driftmon cancel` and `driftmon pause` drop it"
    else:
        yield "job", "none"
    if last := found.last_job:
        outcome = last.outcome.replace("_", " ")
        yield "last job", f"{last.job}, {last.kind}, {outcome} {ago(last.time, now)}: {last.detail}"


def _refits(found: summary.StoreStatus, state: LedgerState, config: Config, now: float) -> Iterator[Line]:
    if pause := found.pause:
        yield "refits", f"paused until {format_time(pause.until)} by {pause.actor}: {pause.reason}"
    elif state.pin and not found.job:
        mode = config.refit.mode_for(state.imported)
        why_not = obstacle(state, config.refit, now)
        yield "refits", f"no automatic refit now, because {why_not}" if why_not else f"mode {mode}"


def _targets(found: summary.StoreStatus, config: Config, now: float) -> Iterator[Line]:
    for name, target in found.targets.items():
        yield "target", f"{name}: {target.describe(now)}"
        if place := found.projections.get(name):
            yield "", _place(place)
    for configured in config.reproject:
        if found.version and configured.name not in found.targets:
            yield "target", f"{configured.name}: not built yet; `driftmon sync` builds it now"


def _rejected(store: Store, state: LedgerState) -> Iterator[Line]:
    for name, ref in state.generations(state.pin).items():
        if ref.rejected:
            generation = store.generations.get(ref)
            yield "rejected", f"{name}: ids such as {', '.join(generation.rejected_ids[:5])}"
            if generation.rejected_location:
                yield "", f"all are listed, with reasons, in {_place(generation.rejected_location)}"


def _place(place: list[str] | str) -> str:
    first, *rest = [place] if isinstance(place, str) else place
    return first + (f" and {len(rest):,} more" if rest else "")
