"""Fitting a model from the source's newest rows, with no file and no earlier model."""

import logging
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.config.source import SourceConfig
from monitor.errors import InputError
from monitor.formats.decoder import to_tables, value_lengths
from monitor.model.fit import fit_tables
from monitor.model.model import Model
from monitor.model.training_set import MEMORY_CELLS, row_cells
from monitor.refit.ignored import WithoutIgnored
from monitor.refit.offsets import require_times, size
from monitor.schema.assemble import length
from monitor.schema.features import Table
from monitor.sources.open import open_replay
from monitor.sources.sampling import newest, read_sample, rows_per_message
from monitor.store.records import Span

log = logging.getLogger(__name__)

# For each column, and each length of its values where those differ, the rows of a batch that have it.
_Filled = Mapping[tuple[str, Hashable], NDArray[np.bool_]]


def fit_source(
    source: SourceConfig,
    recipe: ModelConfig,
    *,
    since: float | None,
    ignored: Sequence[Span],
    max_rows: int,
    window_rows: int,
) -> Model:
    """Only on the rows since the last change of columns, if one has lasted for a window."""
    if not (source.kafka or source.file):
        raise InputError("give a file to fit on, or set `source` in the config to fit on its newest rows")
    require_times(not source.file, since)
    name = f"the topic {source.kafka.topic}" if source.kafka else str(source.file)
    with closing(WithoutIgnored(open_replay(source), ignored if source.kafka else ())) as replay:
        ranges = newest(replay, replay.extent(since), max_rows)
        if not size(ranges):
            raise InputError(f"{name} holds no rows to fit on" + ("" if since is None else " since then"))
        if (each := rows_per_message(replay, ranges, source, recipe.columns)) != 1:
            ranges = newest(replay, replay.extent(since), max(int(max_rows / each), 1))

        def batches() -> Iterator[list[bytes]]:
            return (messages.values for messages in read_sample(replay, ranges, size(ranges)))

        held: list[Table] = []
        try:
            tables = _holding(to_tables(source, batches(), recipe), held)
            change = _last_change(map(_filled, tables), window_rows)
        except InputError:  # as where an encoder's width has changed
            lengths = (value_lengths(source, values, recipe) for values in batches())
            if not (change := _last_change(map(_by_length, lengths), window_rows)):
                raise
        if change:
            rows, total, column = change
            log.warning(
                "the column %r came or went or changed length, so only the %s rows since are used", column, f"{rows:,}"
            )
            ranges, held = newest(replay, ranges, math.floor(size(ranges) * rows / total)), []
        return fit_tables(
            lambda: held or to_tables(source, batches(), recipe), recipe, source=name, ranges=replay.true_ranges(ranges)
        )


def _holding(tables: Iterable[Table], held: list[Table]) -> Iterator[Table]:
    """Leaves the tables in `held`, to spare reading them again, unless they are more than a fit keeps in memory."""
    cells = 0
    for table in filter(length, tables):
        held.append(table)
        if (cells := cells + length(table) * row_cells(table)) > MEMORY_CELLS:
            held.clear()
        yield table


def _last_change(batches: Iterable[_Filled], lasting: int) -> tuple[int, int, str] | None:
    """The rows since a well-filled column appeared or vanished for `lasting` rows, the rows in all, and its name."""
    seen: dict[Any, tuple[int, int, int]] = {}  # the first row with a value, the row after the last, and how many
    total = 0
    for batch in batches:
        for key, mask in batch.items():
            if len(filled := total + np.flatnonzero(mask)):
                first, _, count = seen.get(key, (int(filled[0]), 0, 0))
                seen[key] = first, int(filled[-1]) + 1, count + len(filled)
        total += max(map(len, batch.values()), default=0)
    steady = [(key[0], first, stop) for key, (first, stop, n) in seen.items() if n >= max(lasting, (stop - first) / 2)]
    changes = [(total - stop, total, name) for name, _, stop in steady if total - stop >= lasting]
    changes += [(total - first, total, name) for name, first, _ in steady if first >= lasting]
    return min(changes, default=None)


def _filled(table: Table) -> _Filled:
    found: dict[tuple[str, Hashable], NDArray[np.bool_]] = {}
    for name, column in table.items():
        missing = np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)
        found[name, None] = np.asarray(~(missing.all(axis=1) if missing.ndim > 1 else missing))
    return found


def _by_length(lengths: Mapping[str, NDArray[np.intp]]) -> _Filled:
    return {(name, n): found == n for name, found in lengths.items() for n in np.unique(found.clip(0)).tolist()}
