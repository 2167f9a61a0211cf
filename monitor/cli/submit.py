"""What the commands that write to the ledger share: the store, who asks and why, and the wait for a job."""

import unicodedata
from typing import Annotated

import typer

from monitor.cli.job_output import show_result
from monitor.cli.output import say, tell
from monitor.cli.progress import ProgressBar
from monitor.config.root import Config
from monitor.errors import InputError
from monitor.jobs import operations
from monitor.jobs.client import require_targets, submit_job, wait_for_job
from monitor.jobs.lease import identity
from monitor.store.ledger import Transition
from monitor.store.records import Entry, JobSpec, LedgerState
from monitor.store.store import Store

MAX_REASON = 1000
ReasonOption = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept in the history.")]
Wait = Annotated[bool, typer.Option(help="Show progress, and exit with the job's outcome.")]


def open_store(config: Config) -> tuple[Store, LedgerState]:
    """A mistyped --store must not become a new, empty store."""
    store = Store(config.store)
    state = store.state()
    if not state.store_id:
        store.pin(state)
    return store, state


def author(reason: str) -> operations.Author:
    text = " ".join(reason.split())
    if not (0 < len(text) <= MAX_REASON) or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise InputError(f"--reason takes 1 to {MAX_REASON:,} characters of plain text")
    return operations.Author(identity(), text)


def run_job(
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
