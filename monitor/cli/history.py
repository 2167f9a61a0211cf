"""`driftmon history`."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import msgspec
import typer

from monitor.cli.job_output import gate_lines
from monitor.cli.options import Json
from monitor.cli.output import plain, print_json, tell
from monitor.cli.times import format_time
from monitor.config.root import Config
from monitor.store.records import Entry
from monitor.store.store import Store


def history_command(
    config: Config,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N events.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Include claims and routine syncs.")] = False,
    as_json: Json = False,
) -> None:
    """List what happened to the store, oldest first: who, why, when, and each gate's figures."""
    store = Store(config.store)
    if store.ledger.head() is None:
        tell(f"the store {store.location} has no history")
    entries = (e for e in store.ledger.entries(newest_first=bool(last)) if everything or not e.event.routine)
    for entry in reversed(list(islice(entries, last))) if last else entries:
        if as_json:
            print_json({"entry": entry.number, "time": entry.time, **msgspec.structs.asdict(entry.event)})
        else:
            print("\n".join(_story(entry)))


def _story(entry: Entry) -> Iterator[str]:
    event = entry.event
    asked = event.job is None or event.event in ("requested", "cancelled")
    text = "; ".join(filter(None, [event.detail, f"{event.actor}: {event.reason}" if asked else ""]))
    job = f"job {event.job}" if event.job else ""
    yield f"{format_time(entry.time)}  {event.event:<12}{event.version or '':<5}{job:<10} {plain(text)}"
    if event.event in ("fitted", "reused", "rejected"):
        yield from (" " * 20 + line for line in gate_lines(event.gates))
    for result in event.ended:
        if result.job != event.job:
            yield f"{'':<22}job {result.job} {result.outcome}: {plain(result.detail)}"
