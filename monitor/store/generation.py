"""The record of one version's projections in one target."""

from typing import Any

import msgspec


class Generation(msgspec.Struct, frozen=True):
    version: str
    location: list[str] | str | None  # Parquet files, a table, or nothing for a command
    rows: int  # projected
    rejected: int = 0  # in the snapshot, but could not be projected
    rejected_ids: tuple[str, ...] = ()  # the first of them
    rejected_location: list[str] | str | None = None  # all of them, with reasons
    snapshot: dict[str, Any] = {}  # the target's own account of the raw vectors that this matches
