"""The page at `/` for a folder of monitors: which of them needs a person, worst first."""

from collections import Counter
from collections.abc import Mapping
from urllib.parse import quote

import msgspec

from monitor.config.values import ago
from monitor.daemon.status import WatcherStatus
from monitor.reports.decision import decisions
from monitor.reports.html import card, join, page, row, table, tag, toned, unbroken, utc
from monitor.wording import with_options

# `failed` is for a monitor that is not running, so nothing at all is known of its rows.
_WORST_FIRST = ("failed", "broken", "drifted", "stale", "shifted", "warming", "healthy")
_NO_MODEL = "Its store has no model, so nothing is watched. Run `driftmon fit`."


class IndexEntry(msgspec.Struct, frozen=True):
    """A monitor in the folder's `/status`."""

    name: str
    state: str
    since: float | None = None
    version: str | None = None
    top_features: tuple[str, ...] = ()
    attention: tuple[str, ...] = ()  # errors, and decisions that wait for a person


def index_entries(statuses: Mapping[str, WatcherStatus | str], now: float) -> list[IndexEntry]:
    """Text in place of a status says why that monitor is not running."""
    entries = [_entry(name, status, now) for name, status in statuses.items()]
    return sorted(entries, key=lambda entry: (_WORST_FIRST.index(entry.state), not entry.attention, entry.name))


def monitor_link(name: str) -> str:
    """Relative, so that it holds behind a proxy that adds a prefix."""
    return f"monitors/{quote(name, safe='')}/"


def index_page(entries: list[IndexEntry], now: float) -> str:
    counts = ", ".join(f"{count} {state}" for state, count in Counter(entry.state for entry in entries).items())
    header = "Monitor", "State", "Since", "Model", "Features that moved", "Needs attention"
    body = table(header, (_cells(entry, now) for entry in entries))
    return page(
        "driftmon",
        f"{counts or 'No monitors'}. This replica's partitions only, at {utc(now)}.",
        row(card("Monitors, worst first", body if entries else tag("p", "Add a .yaml file to the folder."))),
        refresh=True,
    )


def _entry(name: str, status: WatcherStatus | str, now: float) -> IndexEntry:
    if isinstance(status, str):
        return IndexEntry(name, "failed", attention=_printable(status))
    errors = status.source.error, status.store_error, status.model_error, status.config_error
    waiting = [decision.headline for decision in decisions(status.store, now)] if status.store else []
    unfitted = status.store and not (status.store.version or status.version)
    attention = _printable(*errors, *waiting, with_options(_NO_MODEL, status.command_options) if unfitted else None)
    return IndexEntry(name, status.state, status.since, status.version, status.top_features, attention)


def _printable(*texts: str | None) -> tuple[str, ...]:
    """An error can quote a path that is not valid Unicode, which must not cost every monitor the index."""
    return tuple(text.encode(errors="replace").decode() for text in texts if text)


def _cells(entry: IndexEntry, now: float) -> list[object]:
    failed = entry.state == "failed"
    return [
        entry.name if failed else tag("a", entry.name, href=monitor_link(entry.name)),
        toned(entry.state, "drifted" if failed else None),
        unbroken(ago(entry.since, now)) if entry.since else None,
        unbroken(entry.version or ""),
        ", ".join(entry.top_features[:3]),
        join(*(tag("p", text) for text in entry.attention)),
    ]
