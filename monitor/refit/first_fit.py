"""Fitting a model from the source's newest rows, with no file and no earlier model."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.config.root import Config
from monitor.errors import InputError
from monitor.formats.decoder import to_tables
from monitor.model.fit import fit_tables
from monitor.model.model import Model
from monitor.model.training_set import MEMORY_CELLS, row_cells
from monitor.refit.offsets import require_record_times, size
from monitor.schema.assemble import length
from monitor.schema.features import Table
from monitor.sources.open import open_replay
from monitor.sources.sampling import newest, read_sample

log = logging.getLogger(__name__)


def fit_source(config: Config, recipe: ModelConfig, since: float | None) -> Model:
    source, limit = config.source, config.refit.max_rows
    if not (source.kafka or source.file):
        raise InputError("give a file to fit on, or set `source` in the config to fit on its newest rows")
    require_record_times(config, since)
    name = f"the topic {source.kafka.topic}" if source.kafka else str(source.file)
    with closing(open_replay(source)) as replay:
        ranges = newest(replay, replay.extent(since), limit)
        if not size(ranges):
            raise InputError(f"{name} holds no rows to fit on" + ("" if since is None else " since then"))

        def tables() -> Iterator[Table]:
            return to_tables(source, (messages.values for messages in read_sample(replay, ranges, limit)), recipe)

        held: list[Table] = []
        if change := _last_change_of_columns(_holding(tables(), held), config.window.rows):
            log.warning(
                "the column %r came or went, so only the %s rows since then are used", change[1], f"{change[0]:,}"
            )
            ranges, held = newest(replay, ranges, change[0]), []
        return fit_tables(lambda: held or tables(), recipe, source=name, ranges=ranges)


def _holding(tables: Iterable[Table], held: list[Table]) -> Iterator[Table]:
    """Leaves the tables in `held`, to spare reading them again, unless they are more than a fit keeps in memory."""
    cells = 0
    for table in tables:
        held.append(table)
        if (cells := cells + length(table) * row_cells(table)) > MEMORY_CELLS:
            held.clear()
        yield table


def _last_change_of_columns(tables: Iterable[Table], lasting: int) -> tuple[int, str] | None:
    """How many rows have come since a well-filled column appeared or vanished for `lasting` rows, and its name."""
    seen: dict[str, tuple[int, int, int]] = {}  # the first row with a value, the row after the last, and how many
    total = 0
    for table in tables:
        for name, column in table.items():
            filled = total + np.flatnonzero(_filled(column))
            if len(filled):
                first, _, count = seen.get(name, (int(filled[0]), 0, 0))
                seen[name] = first, int(filled[-1]) + 1, count + len(filled)
        total += length(table)
    steady = {
        name: (first, stop) for name, (first, stop, count) in seen.items() if count >= max(lasting, (stop - first) / 2)
    }
    changes = [(total - stop, name) for name, (_, stop) in steady.items() if total - stop >= lasting]
    changes += [(total - first, name) for name, (first, _) in steady.items() if first >= lasting]
    return min(changes, default=None)


def _filled(column: NDArray[Any]) -> NDArray[np.bool_]:
    missing = np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
    return np.asarray(~missing.reshape(len(column), -1).all(axis=1))
