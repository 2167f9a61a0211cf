"""The demo's story. Every figure that it shows is read from the running watcher, the ledger or the projections."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from rich.console import Console
from rich.text import Text

from monitor.cli.demo.feeds import file_feed, kafka_feed
from monitor.cli.demo.orders import NAMES, STORY, messages, orders
from monitor.cli.demo.watcher import Watcher, watcher
from monitor.config.load import ConfigFile
from monitor.config.values import Duration
from monitor.daemon.status import WatcherStatus
from monitor.errors import DriftmonError
from monitor.jobs.adopt import add_model
from monitor.model.fit import fit_tables
from monitor.schema.features import Matrix
from monitor.store.reader import load
from monitor.store.records import Event
from monitor.store.store import Store

WINDOW, TRAINING, STORED = 500, 10_000, 50_000
WAIT_SECONDS = 6
_SETTINGS = {
    "window": {"rows": WINDOW, "seconds": 0},
    "refit": {"min_rows": 4 * WINDOW, "promote_after": WAIT_SECONDS},
    "reproject": [{"name": "orders", "kind": "parquet", "input": "orders.parquet", "output": "projected"}],
}
_COLOURS = {"healthy": "green", "shifted": "yellow", "drifted": "red"}


def tour(kafka: str | None, settings: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="driftmon-demo-") as name:
        folder = Path(name)
        with kafka_feed(kafka) if kafka else file_feed(folder / "rows.jsonl") as (source, send):
            config = folder / "config.yaml"
            config.write_text(yaml.safe_dump(_SETTINGS | {"source": source}))
            with watcher(config, settings) as running:
                _Tour(folder, running, send).tell(f"Kafka at {kafka}" if kafka else "a growing file")


class _Tour:
    def __init__(self, folder: Path, running: Watcher, send: Callable[[list[bytes]], object]) -> None:
        self._folder, self._watcher, self._send = folder, running, send
        self._config = ConfigFile(folder / "config.yaml").load()
        self._store = Store(self._config.store)
        self._random = np.random.default_rng(0)
        self._stored = orders(self._random, STORED)
        self._console = Console(markup=False, highlight=False, soft_wrap=True)
        self._windows = 0

    def tell(self, source: str) -> None:
        self._heading(f"1. Fit a model on {TRAINING:,} food-delivery orders")
        self._fit()
        self._heading(f"2. Healthy traffic, through {source}, in windows of {WINDOW} rows")
        self._line(f"metrics and a status page are at {self._watcher.url} while this runs")
        self._traffic(3, drifted=False)
        self._heading(f"3. Drift: {STORY}")
        self._traffic(4, drifted=True)
        self._heading("4. The watcher requests a refit, and a job takes it through the gates")
        self._gates()
        self._heading(f"5. People hear first: the drift alerts for {Duration(WAIT_SECONDS)} (by default 30m)")
        self._hold()
        self._heading("6. Every stored vector was re-projected before the pin moved")
        self._check_projections()
        self._heading("7. Recovery: the same traffic, under the new model")
        status = self._traffic(3, drifted=True)
        anchor = self._store.state().anchor
        self._line(f"{status.version} alerts as unaccepted until someone runs `driftmon promote {status.version}`")
        self._line(f"until then the pin goes back to {anchor} by itself, if the roadworks and the promotion end")
        self._heading(f"Done: {status.state} on {status.version}, with no restart. Next: driftmon fit YOUR.csv")

    def _fit(self) -> None:
        pq.write_table(pa.table({"id": np.arange(STORED), **_columns(self._stored)}), self._folder / "orders.parquet")
        training = _columns(orders(self._random, TRAINING))
        model = fit_tables(lambda: [training], self._config.model, source="generated orders")
        version = add_model(self._store, self._config, model, promote=False, reason="the demo's first model")
        share = model.explained_variance_ratio.sum()
        self._line(
            f"{version} is pinned: {model.k} components keep {share:.0%} of the variance of {len(NAMES)} features"
        )
        self._line(f"{self._store.state().generations(version)['orders'].rows:,} stored orders are projected")

    def _traffic(self, windows: int, drifted: bool) -> WatcherStatus:
        for _ in range(windows):
            self._send(messages(orders(self._random, WINDOW, drifted)))
            self._windows += 1
            status = self._watcher.until("a window", lambda now: now.window and now.counts.windows >= self._windows)
            assert status.window
            state = Text(f"{status.state:<8}", style=_COLOURS.get(status.state, ""))
            streak = status.window.streak.runs.get("drifted", 0)
            waiting = f"  [{streak} of {self._config.detect.patience}]" if streak and status.state == "healthy" else ""
            self._line(f"{status.version}  ", state, f" {status.window.describe()}{waiting}")
        return status

    def _gates(self) -> None:
        self._watcher.until("the refit", lambda now: self._event("holding", "rejected", "dismissed", "failed"))
        event = self._event("fitted") or self._event("rejected", "dismissed", "failed")
        assert event
        for gate in event.gates:
            self._line(f"{gate.name:<12}{gate.result:<8}{gate.detail}")
        if not self._event("holding"):
            raise DriftmonError(f"the refit ended without a candidate: {event.detail}")

    def _hold(self) -> None:
        holding = self._event("holding")
        assert holding
        self._line(f"holding: {holding.detail}")
        self._line("meanwhile `driftmon promote` pins it at once, and `driftmon cancel` or `driftmon pause` drops it")
        self._watcher.until("the new model", lambda now: now.version == holding.version)
        self._line(f"nobody did, so {holding.version} is promoted, and the watcher has adopted it")

    def _event(self, *names: str) -> Event | None:
        return next((entry.event for entry in self._store.ledger.entries() if entry.event.event in names), None)

    def _check_projections(self) -> None:
        model = load(self._config.store)
        table = pq.read_table(model.projections["orders"]).sort_by("id")
        found = table["projection"].combine_chunks().flatten().to_numpy().reshape(-1, model.k)
        gap = np.abs(found - model.transform(self._stored)).max()
        self._line(f"{len(found):,} projections match {model.version}'s transform of the raw rows, to within {gap:.0e}")

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _line(self, *parts: str | Text) -> None:
        self._console.print(Text.assemble("   ", *parts))


def _columns(values: Matrix) -> dict[str, Matrix]:
    return dict(zip(NAMES, values.T, strict=True))
