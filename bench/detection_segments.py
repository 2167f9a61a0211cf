"""How often one changed segment is named alone, and what segments cost. Run as `python -m bench.detection_segments`."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.random import default_rng

import monitor
from bench.detection import heading, row, share
from bench.detection_cases import DATA, read_embeddings
from bench.detection_streams import factors
from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.values import Duration
from monitor.model.detector import WindowedDetector
from monitor.schema.assemble import to_rows
from monitor.schema.batch import Batch
from monitor.schema.python_data import as_table
from monitor.schema.rows import Rows

Named = list[tuple[str, ...]]


def named(model: monitor.Model, rows: Rows, window: int = 1000) -> Named:
    detector = WindowedDetector(model, WindowConfig(window, Duration(0)), DetectConfig())
    return [tuple(each.value for each in verdict.segments) for verdict in detector.feed(Batch.of(rows)).verdicts]


def alone(found: Named, value: str) -> list[bool]:
    return [each == (value,) for each in found]


def tenants(count: int, seed: int) -> np.ndarray:
    return default_rng(seed).integers(50, size=count).astype(str).astype(object)


def embeddings() -> str:
    (banking, travel), owners = read_embeddings(), tenants(13_000, 1)
    model = monitor.fit({"embedding": banking[:8000], "tenant": owners[:8000]}, segments=["tenant"])
    live, owners, right = banking[8000:13_000], owners[8000:], []
    for tenant in map(str, range(10)):
        changed = np.where((owners == tenant)[:, None], default_rng(int(tenant)).choice(travel, len(live)), live)
        right += alone(named(model, Rows(changed, {"tenant": owners})), tenant)
    healthy = named(model, Rows(live, {"tenant": owners}))
    return row(
        "Embeddings: one tenant of 50 on a new topic",
        share(np.array(right)),
        f"{sum(map(bool, healthy))} of {len(healthy)}",
    )


def flights() -> Iterator[str]:
    table = pd.read_parquet(DATA / "tables" / "flights.parquet")
    ordered, sizes = table.sort_values("time_hour", kind="stable"), table.carrier.value_counts(normalize=True)
    splits = {
        "shuffled": (table.drop(columns="time_hour").sample(frac=1, random_state=2), np.arange(len(table)) < 20_000),
        "alternate weeks": (ordered, pd.to_datetime(ordered.time_hour).dt.day_of_year // 7 % 2 == 1),
    }
    for name, (frame, trained) in splits.items():
        model = monitor.fit(frame[trained], segments=["carrier"])
        live = to_rows(as_table(frame[~trained], model.recipe), model.features)
        healthy, right = named(model, live), {}
        for carrier in sizes.index:
            values = live.values[:30_000].copy()
            values[live.categories["carrier"][:30_000] == carrier, model.features.numbers.index("distance")] *= 1.6
            right[carrier] = alone(named(model, Rows(values, live[:30_000].categories)), carrier)
        for which, chosen in ("over", sizes > 0.005), ("under", sizes <= 0.005):
            flags = np.array([right[carrier] for carrier in sizes.index[chosen]]).ravel()
            title = f"`flights`, {name}: distances times 1.6, each of {chosen.sum()} carriers with {which} 0.5% of rows"
            yield row(title, share(flags), f"{sum(map(bool, healthy))} of {len(healthy)}")


def cost(width: int) -> str:
    """CPU time of scoring alone, in windows of 30,000 rows."""
    values, owners, times = factors(default_rng(0), 130_000, width, 5), tenants(130_000, 0), []
    table = {**{f"f{i}": column[:10_000] for i, column in enumerate(values.T)}, "tenant": owners[:10_000]}
    for model in monitor.fit(table, categories=["tenant"]), monitor.fit(table, segments=["tenant"]):
        runs = []
        for _ in range(5):
            start = time.process_time()
            named(model, Rows(values[10_000:], {"tenant": owners[10_000:]}), 30_000)
            runs.append((time.process_time() - start) / 120_000 * 1e6)
        times.append(min(runs))
    return f"{times[1] - times[0]:.2f} µs a row at {width} features"


if __name__ == "__main__":
    print(
        heading("Change", "Windows that name it alone", "Healthy windows that name any"),
        embeddings(),
        *flights(),
        sep="\n",
    )
    print(f"\nSegments add {cost(16)}, and {cost(64)}.")
