"""kafka-python, json, pandas and NannyML, as teams assemble them."""

import json
import time

import numpy as np
import pandas as pd
from kafka import KafkaConsumer

from bench.speed.peers.drain import DEADLINE_SECONDS, report
from bench.speed.peers.nannyml_files import WINDOW, fitted, fitted_univariate, read, spread
from bench.speed.rows import CATEGORY, VECTOR, WIDEST_OBJECT

# Each call of `calculate` has a large fixed cost, so ten windows share one.
GATHERED = 10 * WINDOW

training = read("train.parquet")
calculators = [fitted(training)]
if training.shape[1] <= WIDEST_OBJECT:  # nobody tests the values of a vector one by one
    calculators.append(fitted_univariate(training))


def frame_of(records: list[dict]) -> pd.DataFrame:
    if VECTOR in records[0]:
        return spread(np.array([record[VECTOR] for record in records], np.float32))
    frame = pd.DataFrame(records, columns=training.columns)
    for name in frame.select_dtypes(object).columns.drop(CATEGORY, errors="ignore"):
        frame[name] = pd.to_numeric(frame[name], errors="coerce")
    return frame


def drain(broker: str, topic: str, group: str, messages: int) -> int:
    consumer = KafkaConsumer(
        topic, bootstrap_servers=broker, group_id=group, auto_offset_reset="earliest", max_poll_records=WINDOW
    )
    records, seen, scored, deadline = [], 0, 0, time.monotonic() + DEADLINE_SECONDS
    while seen < messages and time.monotonic() < deadline:
        for batch in consumer.poll(500).values():
            seen += len(batch)
            for message in batch:
                try:  # noqa: SIM105 (`suppress` would cost more)
                    records.append(json.loads(message.value))
                except ValueError:
                    pass
        if records and (len(records) >= GATHERED or seen >= messages):
            frame = frame_of(records)
            for calculator in calculators:
                calculator.calculate(frame)
            scored, records = scored + len(records), []
    consumer.close()
    return scored


if __name__ == "__main__":
    report(drain)
