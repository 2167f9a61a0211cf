"""`driftmon refit` and `accept`: the commands that make a version from the source's rows."""

from contextlib import closing
from functools import partial
from typing import Annotated

import typer

from monitor.cli.job_output import show_preview, show_result
from monitor.cli.options import Json
from monitor.cli.output import tell
from monitor.cli.progress import ProgressBar
from monitor.cli.submit import ReasonOption, Wait, author, open_store, run_job
from monitor.cli.times import TIME_HELP, time_span
from monitor.config.model import ModelConfig
from monitor.config.root import Config
from monitor.errors import InputError, Unavailable
from monitor.jobs import operations
from monitor.refit.policy import needs
from monitor.refit.settings import LoopSettings
from monitor.store.records import JobKind, JobResult, JobSpec
from monitor.store.store import Store

OVERRIDABLE = ("quality", "recall")


def refit_command(
    config: Config,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. Required, except for a dry run.")] = None,
    wait: Wait = False,
    since: Annotated[str | None, typer.Option(metavar="T", help=f"Use only rows from this {TIME_HELP}")] = None,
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
    store, state = open_store(config)
    if unknown := [name for name in override or () if name not in OVERRIDABLE]:
        raise InputError(
            f"--override takes quality or recall, not {unknown[0]!r}; a forced refit skips the other gates"
        )
    spec = _learning("refit", config, time_span(since, until, store.clock()), override, _components(components))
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
        str | None, typer.Option(metavar="T", help=f"Default: since the last change. Use rows from this {TIME_HELP}")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="Use only rows from before this record time.")] = None,
    override: Annotated[str | None, typer.Option(metavar="quality", help="Accept rows that are broken.")] = None,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Count recent rows as normal too: new limits on the same axes, with no re-projection."""
    store, state = open_store(config)
    store.pin(state)
    if override not in (None, "quality"):
        raise InputError(f"--override takes quality, not {override!r}; `accept` has no other gate")
    spec = _learning("accept", config, time_span(since, until, store.clock()), [override] if override else None)
    _learn(store, config, spec, reason, wait, as_json)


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
    submit, seen = partial(operations.submit, spec=spec, by=author(reason)), store.ledger.head()
    if config.refit.runner == "inline" and (refusal := _too_few_rows(store, config, spec)):
        show_result(refusal, as_json)
    run_job(store, config, spec, submit, wait, as_json, seen)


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
