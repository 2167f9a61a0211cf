"""The commands that change the store. They write to its ledger, so they work whether or not a daemon is up."""

import unicodedata
from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from monitor.cli.jobview import show_event, show_preview, show_result
from monitor.cli.options import Json
from monitor.cli.output import say, tell
from monitor.cli.progress import ProgressBar
from monitor.cli.times import duration, format_time, record_time
from monitor.config.model import ModelConfig
from monitor.config.root import Config
from monitor.errors import InputError, Refused, Unavailable
from monitor.jobs import operations
from monitor.jobs.client import require_targets, submit_job, wait_for_job
from monitor.jobs.lease import identity
from monitor.jobs.pins import rollback_target
from monitor.refit.policy import needs
from monitor.refit.settings import LoopSettings
from monitor.store.ledger import Transition
from monitor.store.records import Entry, JobKind, JobResult, JobSpec, LedgerState, Span
from monitor.store.store import Store

MAX_REASON = 1000
OVERRIDABLE = ("quality", "recall")
_NO_REASON = "no reason given"
_TIME = "record time: 2027-01-31T14:00Z (UTC unless it says otherwise), or how long ago, such as 2h."

ReasonOption = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept in the history.")]
Wait = Annotated[bool, typer.Option(help="Show progress, and exit with the job's outcome.")]


def refit_command(
    config: Config,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. Required, except for a dry run.")] = None,
    wait: Wait = False,
    since: Annotated[str | None, typer.Option(metavar="T", help=f"Use only rows from this {_TIME}")] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="Use only rows from before this record time.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Fit and show the gates, but change nothing.")] = False,
    override: Annotated[
        list[str] | None, typer.Option(metavar="GATE", help="Go on though `quality` or `recall` fails. Repeatable.")
    ] = None,
    components: Annotated[
        str | None, typer.Option(metavar="K|SHARE|RULE", help="Change how many are kept; `recipe` chooses as fit did.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Force a refit on the newest rows, re-project every stored vector, and move the pin."""
    store, state = _open(config)
    if unknown := [name for name in override or () if name not in OVERRIDABLE]:
        raise InputError(
            f"--override takes quality or recall, not {unknown[0]!r}; a forced refit skips the other gates"
        )
    spec = _learning("refit", config, _span(since, until, store.clock()), override, _components(components))
    store.pin(state)
    if dry_run:
        _preview(store, config, spec, as_json)
        return
    if reason is None:
        raise InputError("say why with --reason TEXT; it is kept in the history")
    _learn(store, config, spec, reason, wait, as_json)


def accept_command(
    config: Config,
    reason: ReasonOption,
    since: Annotated[
        str | None, typer.Option(metavar="T", help=f"Default: since the last change. Use rows from this {_TIME}")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="Use only rows from before this record time.")] = None,
    override: Annotated[str | None, typer.Option(metavar="quality", help="Accept rows that are broken.")] = None,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Count recent rows as normal too: new limits on the same axes, with no re-projection."""
    store, state = _open(config)
    store.pin(state)
    if override not in (None, "quality"):
        raise InputError(f"--override takes quality, not {override!r}; `accept` has no other gate")
    spec = _learning("accept", config, _span(since, until, store.clock()), [override] if override else None)
    _learn(store, config, spec, reason, wait, as_json)


def ignore_command(
    config: Config,
    reason: ReasonOption,
    since: Annotated[str, typer.Option(metavar="T", help=f"When it began, in {_TIME}")],
    until: Annotated[str | None, typer.Option(metavar="T", help="When it ended. Default: now.")] = None,
    as_json: Json = False,
) -> None:
    """Mark a span of record time as an incident, which no refit, accept or fit from the source learns from."""
    from monitor.refit.offsets import require_times

    store, state = _open(config)
    start, end = _span(since, until or "0s", store.clock())
    assert start is not None and end is not None
    require_times(not config.source.file, start)
    detail = f"rows from {format_time(start)} to {format_time(end)} are ignored"
    change = partial(operations.ignore, span=Span(start, end), by=_author(reason), detail=detail)
    show_event(store.ledger.append(change), as_json, state)


def promote_command(
    config: Config,
    version: Annotated[str | None, typer.Argument(help="Default: the candidate, or else the pinned version.")] = None,
    reason: ReasonOption = _NO_REASON,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Pin a candidate now, or accept the version that an automatic refit pinned."""
    store, state = _open(config)
    jobs = [job for job in (state.waiting, state.job) if job and job.automatic_refit]
    prepared = next((job.candidate for job in jobs if job.candidate), None)
    if not version and state.candidate and prepared:
        raise InputError(f"name a version: {prepared} is the automatic refit's candidate, and {state.candidate} a fit")
    if not version and state.candidate and not state.needs_approval and state.unaccepted:
        raise InputError(f"name a version: {state.pin} accepts the pin, and {state.candidate} pins the candidate")
    version, by = version or state.candidate or prepared or store.pin(state), _author(reason)
    if version == state.pin:
        accept = partial(operations.accept_pin, version=version, by=by)
        show_event(store.ledger.append(accept), as_json, state, f"{version} is pinned and accepted already")
        return
    spec = JobSpec("promote", version=version, needs=needs(config.reproject))
    submit = partial(operations.submit, spec=spec, by=by, record=store.describe(version, state))
    _run(store, config, spec, submit, wait, as_json)


def rollback_command(
    config: Config,
    version: Annotated[
        str | None, typer.Argument(help="Default: the anchor if the pin is unaccepted, or else the one before.")
    ] = None,
    reason: ReasonOption = _NO_REASON,
    pause_for: Annotated[str, typer.Option(metavar="TIME", help="How long automatic refits then pause.")] = "7d",
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Catch an earlier version's projections up, pin it again, and pause automatic refits."""
    store, state = _open(config)
    if not (version := version or rollback_target(state)):
        hint = "; `driftmon cancel` ends the job in hand" if state.job or state.waiting else ""
        raise Refused(f"no version was pinned before {store.pin(state)}, so there is none to roll back to{hint}")
    spec, seconds = (
        JobSpec("rollback", version=version, needs=needs(config.reproject)),
        duration(pause_for, "--pause-for"),
    )
    record = store.describe(version, state)
    submit = partial(operations.rollback, spec=spec, by=_author(reason), record=record, seconds=seconds)
    try:
        _run(store, config, spec, submit, wait, as_json)
    finally:
        if paused := store.state().paused(store.clock()):
            tell(f"automatic refits are paused until {format_time(paused.until)}; `driftmon resume` ends the pause")


def sync_command(config: Config, reason: ReasonOption = _NO_REASON, wait: Wait = True, as_json: Json = False) -> None:
    """Bring the pinned version's projections up to date now, and remove expired generations."""
    store, state = _open(config)
    store.pin(state)
    spec = JobSpec("sync", needs=needs(config.reproject))
    _run(store, config, spec, partial(operations.submit, spec=spec, by=_author(reason)), wait, as_json)


def cancel_command(config: Config, reason: ReasonOption = _NO_REASON, as_json: Json = False) -> None:
    """End the job in hand, or discard the candidate that waits for approval. The pin stays."""
    store, state = _open(config)
    show_event(store.ledger.append(partial(operations.cancel, by=_author(reason))), as_json, state)


def pause_command(
    config: Config,
    length: Annotated[str, typer.Option("--for", metavar="TIME", help="Such as 30m, 4h or 7d.")] = "24h",
    reason: ReasonOption = _NO_REASON,
    as_json: Json = False,
) -> None:
    """Keep the pin from moving by itself for a while. Watching and alerts go on."""
    store, state = _open(config)
    change = partial(operations.pause, seconds=duration(length, "--for"), by=_author(reason))
    show_event(store.ledger.append(change), as_json, state)


def resume_command(config: Config, reason: ReasonOption = _NO_REASON, as_json: Json = False) -> None:
    """End a pause."""
    store, state = _open(config)
    entry = store.ledger.append(partial(operations.resume, by=_author(reason)))
    show_event(entry, as_json, state, "automatic refits were not paused")


def _open(config: Config) -> tuple[Store, LedgerState]:
    """A mistyped --store must not become a new, empty store."""
    store = Store(config.store)
    state = store.state()
    if not state.store_id:
        store.pin(state)
    return store, state


def _author(reason: str) -> operations.Author:
    text = " ".join(reason.split())
    if not (0 < len(text) <= MAX_REASON) or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise InputError(f"--reason takes 1 to {MAX_REASON:,} characters of plain text")
    return operations.Author(identity(), text)


def _span(since: str | None, until: str | None, now: float) -> tuple[float | None, float | None]:
    start, end = record_time(since, "--since", now), record_time(until, "--until", now)
    if start is not None and end is not None and start >= end:
        raise InputError(f"--since ({format_time(start)}) is not before --until ({format_time(end)})")
    return start, end


def _components(text: str | None) -> str | None:
    try:
        if text not in (None, "keep", "recipe"):
            ModelConfig(components=text or "")
    except ValueError as error:
        raise InputError(str(error)) from None
    return text


def _learning(
    kind: JobKind,
    config: Config,
    span: tuple[float | None, float | None],
    overrides: list[str] | None,
    components: str | None = None,
) -> JobSpec:
    """The spec of a job that learns from the source's rows."""
    (since, until), gates = span, tuple(sorted(set(overrides or ())))
    return JobSpec(
        kind, since=since, until=until, overrides=gates, needs=needs(config.reproject), components=components
    )


def _learn(store: Store, config: Config, spec: JobSpec, reason: str, wait: bool, as_json: bool) -> None:
    # Asking the broker takes long enough for another person's job to begin and end.
    submit, seen = partial(operations.submit, spec=spec, by=_author(reason)), store.ledger.head()
    if config.refit.runner == "inline" and (refusal := _too_few_rows(store, config, spec)):
        show_result(refusal, as_json)
    _run(store, config, spec, submit, wait, as_json, seen)


def _too_few_rows(store: Store, config: Config, spec: JobSpec) -> JobResult | None:
    """Better said now than by a job that nobody waits for."""
    from monitor.refit.offsets import TooFewRows, eligible
    from monitor.refit.readback import open_readback

    state = store.state()
    with closing(open_readback(config.source)) as readback:
        try:
            eligible(readback, LoopSettings(config.refit, config.window, config.detect), spec, state)
        except TooFewRows as error:
            return JobResult(0, spec.kind, "refused", str(error), store.clock(), state.pin)
        except Unavailable as error:
            tell(f"cannot count the rows yet, so the job will wait for them: {error}")
    return None


def _preview(store: Store, config: Config, spec: JobSpec, as_json: bool) -> None:
    from monitor.refit.pipeline import Declined, Deferred, RefitPipeline
    from monitor.refit.readback import open_readback
    from monitor.targets.registry import open_targets

    state, settings = store.state(), LoopSettings(config.refit, config.window, config.detect)
    with ProgressBar() as progress, closing(open_readback(config.source)) as readback:
        result = RefitPipeline(settings, store, state, spec, readback, open_targets(config), progress).run()
    assert not isinstance(result, Deferred)  # a person's refit never waits
    show_preview(state.pin, result.gates, result.detail if isinstance(result, Declined) else None, as_json)


def _run(
    store: Store,
    config: Config,
    spec: JobSpec,
    submit: Transition,
    wait: bool,
    as_json: bool,
    seen: Entry | None = None,
) -> None:
    state = store.state()
    inline = config.refit.runner == "inline"
    if inline:
        require_targets(config, state)
    job = submit_job(store, spec, submit, seen)
    if not wait:
        taker = "a running `driftmon run`" if inline else "`driftmon worker`"
        told = f"job {job.id} is requested, for {taker} to take; `driftmon status` shows how it goes"
        say({"outcome": "requested", "version": state.pin, "job": job.id}, told, as_json)
        return
    # With nothing to fit or project, a job is a few ledger entries, and need not wait for a worker.
    projecting = config.reproject or any(map(state.generations, state.versions))
    trivial = spec.kind not in ("refit", "accept") and not projecting
    with ProgressBar() as progress:
        try:
            result = wait_for_job(store, config, job, inline or trivial, progress.job)
        except KeyboardInterrupt:
            tell(f"job {job.id} stays requested: run this again to go on with it, or end it with `driftmon cancel`")
            raise
    show_result(result, as_json)
