"""Reads back the fields that `--show` names, for a few rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.formats.decoder import message_fields
from monitor.formats.tables.read import read_with_fields
from monitor.reports.explain.result import Position
from monitor.schema.features import Features
from monitor.sources.base import Replay

ShownFields = dict[str, Any]


def table_fields(
    location: str,
    features: Features,
    time: str | None,
    root: str | None,
    names: Sequence[str],
    positions: Sequence[Position],
) -> list[ShownFields]:
    found: dict[int | None, ShownFields] = {}
    wanted = [at.row or 0 for at in positions]
    for batch, columns in read_with_fields(location, features, names, None, time, root) if names else ():
        offsets = batch.offsets
        for i in np.flatnonzero(np.isin(offsets, wanted)).tolist():
            found[int(offsets[i])] = {name: cells[i] for name, cells in columns.items()}
        if len(found) == len(wanted):
            break
    return [found.get(at.row, {}) for at in positions]


def source_fields(
    replay: Replay, source: SourceConfig, features: Features, names: Sequence[str], positions: Sequence[Position]
) -> list[ShownFields]:
    """A message that retention has removed since it was read has no fields."""

    def read(at: Position) -> ShownFields:
        assert at.partition is not None and at.offset is not None
        values = [
            value for found in replay.read(at.partition, [range(at.offset, at.offset + 1)]) for value in found.values
        ]
        return message_fields(source, features, values[0], at.place, names) if values else {}

    found = [read(at) if names else {} for at in positions]
    if found and (absent := [name for name in names if not any(name in fields for fields in found)]):
        raise InputError(f"--show {absent[0]}: none of the examples' messages has that field")
    return found
