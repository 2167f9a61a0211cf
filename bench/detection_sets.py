"""The sets that detection is measured on. A set is a few cases, whose windows are pooled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from numpy.random import default_rng

from bench import detection_streams as streams
from bench import detection_tables as tables
from bench.detection_cases import Case, embeddings, generated, tennessee
from bench.detection_streams import DAY
from bench.detection_topics import topic_incidents
from monitor.config.detect import DetectConfig

PEERS = {
    "nannyml_reconstruction": "NannyML, reconstruction",
    "nannyml_univariate": "NannyML, univariate",
    "evidently": "Evidently",
    "kolmogorov_smirnov": "KS, Bonferroni",
    "frechet": "Fréchet",
}
_FOR_TABLES = tuple(PEERS)[:4]
_FOR_VECTORS = ("nannyml_reconstruction", "kolmogorov_smirnov", "frechet")
_FOR_SERVERS = ("nannyml_reconstruction", "kolmogorov_smirnov")


@dataclass(frozen=True)
class Set:
    name: str
    cases: Iterator[Case]
    floors: tuple[float, float] | None = None  # the most false alarms and misses that are acceptable
    peers: tuple[str, ...] = ("nannyml_reconstruction",)


def _planted(seed: int, each: int, *splits: Callable[[], tables.Split]) -> Iterator[Case]:
    return (tables.planted(split(), default_rng(seed + 1), each) for split in splits)


def sets(first_seed: int, seeds: int) -> list[Set]:
    many = range(first_seed, first_seed + seeds)
    healthy, troubled = (partial(generated, seeds=many, incidents=flag) for flag in (False, True))
    quiet = (2 * DetectConfig().false_alarm_rate, 0.0)
    sizes = {"credit": 10_000, "flights": 20_000, "bike": 8000}
    unordered = (partial(tables.unordered, name, rows, first_seed + 1) for name, rows in sizes.items())
    return [
        Set("Unordered tables", _planted(first_seed, 15, *unordered), (0.01, 0.05), _FOR_TABLES),
        Set("Ordered: `flights`", _planted(first_seed, 30, partial(tables.flights, 1)), (0.03, 0.15), _FOR_TABLES),
        Set("Ordered: `beijing`", _planted(first_seed, 30, tables.beijing), (0.03, 0.15), _FOR_TABLES),
        Set(
            "Embeddings, six incidents",
            topic_incidents(range(first_seed + 1, first_seed + 4), 15),
            (0, 0.1),
            _FOR_VECTORS,
        ),
        Set("Embeddings, 5% new in windows of 250", embeddings(many[:5]), (0, 0.25)),
        Set(
            "Servers `omi-1` to `omi-6`",
            tables.servers([f"omi-{i}" for i in range(1, 7)], 12),
            (0.029, 0.83),
            _FOR_SERVERS,
        ),
        Set("Tennessee Eastman, fitted on `d00_te`", tennessee("d00_te", "d00"), (0.01, 0.05)),
        Set("Tennessee Eastman, fitted on `d00`", tennessee("d00", "d00_te"), (0.01, 0.05)),
        Set("Generated: independent", healthy(streams.factors, 20_000, 100, 250), quiet),
        Set("Generated: AR(1) at 0.95", healthy(partial(streams.factors, memory=0.95), 20_000, 500, 250), quiet),
        Set("Generated: seasonal", healthy(streams.seasonal, 14 * DAY, 60, 250), quiet),
        Set("Generated: a nightly job", healthy(streams.nightly, 14 * DAY, 60, 250), quiet),
        Set("Generated: heavy-tailed", healthy(streams.heavy_tailed, 20_000, 100, 250), quiet),
        Set(
            "Generated: 200 features on 3,000 rows",
            healthy(partial(streams.factors, width=200, rank=10), 3000, 100, 100),
            quiet,
        ),
        Set("Generated: telemetry with incidents", troubled(streams.telemetry, 14 * DAY, 60, 335)),
        Set("Generated: pump sensors with incidents", troubled(streams.sensors, 5000, 50, 200)),
    ]
