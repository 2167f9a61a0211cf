"""Rows per CPU-second of the real watcher on inference logs, beside the same rows as flat JSON."""

import itertools
import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.speed.backlog import PARTITIONS, ROWS_A_SECOND, cpu_seconds, fitted, point, rows_read, until_read
from bench.speed.report import ROUNDS, print_table, times
from bench.speed.rows import Shape, table
from tests.services.kafka import Broker
from tests.support.logs import FORMS, cloud_event

EACH = 32
BACKLOGS = {16: 640_000, 64: 192_000}  # rows, by width
FLAT = "flat JSON"
MEASURED = (
    "instances of arrays",
    "one flat tensor",
    "dataframe_split",
    "a tensor for each column",
    "dataframe_records",
)


def run(folder: Path, only: str) -> None:
    with Broker(folder / "kafka", properties={"log.segment.delete.delay.ms": 0}) as broker:
        rows = (row for width in BACKLOGS if only in str(width) for row in _rows(folder / str(width), broker, width))
        print_table(
            f"Inference logs, {EACH} rows a message", ["Features", "Form", "Rows per CPU-second", "Ratio"], rows
        )


def _messages(width: int) -> dict[str, tuple[list[bytes], float]]:
    """Each form's distinct messages, and their mean number of rows."""
    rows = table(200 * EACH, width, 2).to_pylist()
    parts = [[list(row.values()) for row in rows[at : at + EACH]] for at in range(0, len(rows), EACH)]
    forms: dict[str, tuple[list[object], float]] = {FLAT: (rows, 1)}
    forms |= {form: ([FORMS[form](list(rows[0]), part) for part in parts], EACH) for form in MEASURED}
    response = cloud_event({"predictions": [0.5] * EACH}, "response")
    events = [event for request in forms[MEASURED[0]][0] for event in (cloud_event(request), response)]
    forms[f"{MEASURED[0]}, in CloudEvents with responses"] = events, EACH / 2
    return {form: ([json.dumps(value).encode() for value in values], each) for form, (values, each) in forms.items()}


def _rows(folder: Path, broker: Broker, width: int) -> Iterator[list[str]]:
    project, count, topics = fitted(folder, Shape(width, "")), BACKLOGS[width], {}
    for form, (values, each) in _messages(width).items():
        topics[form] = broker.topic(PARTITIONS)
        stamps = time.time() - np.arange(count / each, 0, -1) * each / ROWS_A_SECOND
        broker.send(topics[form], itertools.cycle(values), times=stamps.tolist(), linger_ms=100)
    rates: dict[str, list[float]] = {form: [] for form in topics}
    point(project, broker, topics[FLAT])
    with project.watcher() as watcher:
        watcher.ready()
        status = until_read(watcher, count)
        for form in [*topics] * ROUNDS:
            before, began = status, cpu_seconds(watcher)
            point(project, broker, topics[form])
            status = until_read(watcher, rows_read(before) + count)
            rates[form].append(
                (status["counts"]["scored"] - before["counts"]["scored"]) / (cpu_seconds(watcher) - began)
            )
    for future in broker.admin.delete_topics(list(topics.values())).values():
        future.result(60)
    for form, found in rates.items():
        rate = statistics.median(found)
        yield [str(width), form, f"{round(rate, -2):,.0f}", times(rate / statistics.median(rates[FLAT]))]
