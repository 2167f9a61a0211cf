"""Generated orders for the Compose stack. After three minutes, and every 15 from then on, two features change."""

import itertools
import json
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer
from kafka import KafkaProducer
from numpy.typing import NDArray

FEATURES = ["price", "quantity", "discount", "weight", "distance", "items", "visits", "tenure", "rating", "delay"]
LOADINGS = np.random.default_rng(0).normal(size=(3, len(FEATURES)))
CITIES = ["Lisbon", "Oslo", "Prague"]
ROWS_PER_SECOND = 200

app = typer.Typer(help=__doc__)


def orders(rng: np.random.Generator, count: int, era: int) -> NDArray[np.float64]:
    """(count, features). In each era but the first, two features follow the hidden factors in a new way."""
    loadings = LOADINGS.copy()
    if era:
        change = np.random.default_rng(era)
        changed = change.choice(len(FEATURES), 2, replace=False)
        loadings[:, changed] = change.normal(size=(3, 2))
    return rng.normal(size=(count, 3)) @ loadings + rng.normal(scale=0.3, size=(count, len(FEATURES)))


@app.command()
def history(rows: int = 50_000) -> None:
    """Write corpus/rows.parquet, which is both the training data and the stored vectors."""
    rng = np.random.default_rng(1)
    columns = dict(zip(FEATURES, orders(rng, rows, era=0).T, strict=True), city=rng.choice(CITIES, rows))
    Path("corpus").mkdir(exist_ok=True)
    pq.write_table(pa.table({"id": np.arange(rows), **columns}), "corpus/rows.parquet")


@app.command()
def send(broker: str, topic: str = "features", calm_seconds: int = 180) -> None:
    """Send orders until stopped."""
    producer, rng = KafkaProducer(bootstrap_servers=broker), np.random.default_rng(2)
    for second in itertools.count():
        for row in orders(rng, ROWS_PER_SECOND, era=(second - calm_seconds) // 900 + 1).round(4).tolist():
            producer.send(topic, json.dumps(dict(zip(FEATURES, row, strict=True), city=rng.choice(CITIES))).encode())
        time.sleep(1)


if __name__ == "__main__":
    app()
