"""The commands that move or hold the pin. They write to the ledger, so they work whether or not a daemon is up."""

from functools import partial
from typing import Annotated

import typer

from monitor.cli.job_output import show_event
from monitor.cli.options import Json
from monitor.cli.output import tell
from monitor.cli.submit import ReasonOption, Wait, author, open_store, run_job
from monitor.cli.times import duration, format_time
from monitor.config.root import Config
from monitor.errors import InputError, Refused
from monitor.jobs import operations
from monitor.jobs.pins import rollback_target
from monitor.refit.policy import needs
from monitor.store.records import JobSpec

_NO_REASON = "no reason given"


def promote_command(
    config: Config,
    version: Annotated[str | None, typer.Argument(help="Default: the candidate, or else the pinned version.")] = None,
    reason: ReasonOption = _NO_REASON,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Pin a candidate now, or accept the version that an automatic refit pinned."""
    store, state = open_store(config)
    jobs = [job for job in (state.waiting, state.job) if job and job.automatic_refit]
    prepared = next((job.candidate for job in jobs if job.candidate not in (None, state.anchor)), None)
    if not version and state.candidate and prepared:
        raise InputError(f"name a version: {prepared} is the automatic refit's candidate, and {state.candidate} a fit")
    if not version and state.unaccepted and (candidate := state.candidate or prepared):
        raise InputError(f"name a version: {state.pin} accepts the pin, and {candidate} pins the candidate")
    version, by = version or state.candidate or prepared or store.pin(state), author(reason)
    if version == state.pin:
        accept = partial(operations.accept_pin, version=version, by=by)
        show_event(store.ledger.append(accept), as_json, state, f"{version} is pinned and accepted already")
        return
    spec = JobSpec("promote", version=version, needs=needs(config.reproject))
    submit = partial(operations.submit, spec=spec, by=by, record=store.describe(version, state))
    run_job(store, config, spec, submit, wait, as_json)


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
    store, state = open_store(config)
    if not (version := version or rollback_target(state)):
        hint = "; `driftmon cancel` ends the current job" if state.job or state.waiting else ""
        raise Refused(f"no version was pinned before {store.pin(state)}, so there is none to roll back to{hint}")
    spec, seconds = (
        JobSpec("rollback", version=version, needs=needs(config.reproject)),
        duration(pause_for, "--pause-for"),
    )
    record = store.describe(version, state)
    submit = partial(operations.rollback, spec=spec, by=author(reason), record=record, seconds=seconds)
    try:
        run_job(store, config, spec, submit, wait, as_json)
    finally:
        if paused := store.state().paused(store.clock()):
            tell(f"automatic refits are paused until {format_time(paused.until)}; `driftmon resume` ends the pause")


def sync_command(config: Config, reason: ReasonOption = _NO_REASON, wait: Wait = True, as_json: Json = False) -> None:
    """Bring the pinned version's projections up to date now, and delete expired ones."""
    store, state = open_store(config)
    store.pin(state)
    if not config.reproject:
        tell("the config lists no targets under `reproject`, so there is nothing to project")
    spec = JobSpec("sync", needs=needs(config.reproject))
    run_job(store, config, spec, partial(operations.submit, spec=spec, by=author(reason)), wait, as_json)


def cancel_command(config: Config, reason: ReasonOption = _NO_REASON, as_json: Json = False) -> None:
    """End the current job, or discard the candidate that waits for approval. The pin stays."""
    store, state = open_store(config)
    show_event(store.ledger.append(partial(operations.cancel, by=author(reason))), as_json, state)


def pause_command(
    config: Config,
    length: Annotated[str, typer.Option("--for", metavar="TIME", help="Such as 30m, 4h or 7d.")] = "24h",
    reason: ReasonOption = _NO_REASON,
    as_json: Json = False,
) -> None:
    """Keep the pin from moving by itself for a while. Watching and alerts go on."""
    store, state = open_store(config)
    change = partial(operations.pause, seconds=duration(length, "--for"), by=author(reason))
    show_event(store.ledger.append(change), as_json, state)


def resume_command(config: Config, reason: ReasonOption = _NO_REASON, as_json: Json = False) -> None:
    """End a pause."""
    store, state = open_store(config)
    entry = store.ledger.append(partial(operations.resume, by=author(reason)))
    show_event(entry, as_json, state, "automatic refits were not paused")
