"""Keeps the watcher on the store's pin, and does the watcher's writing to the ledger."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from monitor.config.root import Config
from monitor.daemon.anchor import as_anchor
from monitor.daemon.consumer_loop import Setup, Snapshot
from monitor.daemon.job_process import JobProcess
from monitor.daemon.logs import Throttle
from monitor.daemon.status import WatcherStatus
from monitor.errors import DriftmonError, InputError, Refused
from monitor.formats.decoder import open_decoder
from monitor.jobs.freshness import refresh_due
from monitor.jobs.triggers import Alert, request_refit, request_scheduled, work_due
from monitor.model.model import Model
from monitor.refit.policy import needs
from monitor.store.status import StoreStatus, store_status
from monitor.store.store import Store

log = logging.getLogger(__name__)

# A call to a network mount that has gone away never returns, and so never fails.
HUNG_SECONDS = 30.0


class ModelReloader:
    """Its methods run on the scheduler's threads, so that a slow store never holds up the ingest loop."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.monotonic) -> None:
        self.setup: Setup | None = None
        self.status: StoreStatus | None = None
        self.refit: str | None = None
        self.model_error: str | None = None
        self.refusal: DriftmonError | None = None
        self._store, self._clock = store, clock
        self.store_id = ""
        self._verified = False
        self._write_due = clock()
        self._scheduled: float | None = None  # a cron time that the store has not heard of yet
        self._news_at: float | None = None
        self._errors: dict[str, str | None] = {"follow": "not read yet", "write": None, "request": None, "start": None}
        self._busy_since: dict[str, float | None] = dict.fromkeys(self._errors)
        self._models: dict[str, Model] = {}
        self._anchors: dict[str, Model] = {}
        self._may_retry_load = Throttle(10)
        self._may_remind = Throttle(60)
        self._may_log_error = Throttle(60)

    @property
    def store_error(self) -> str | None:
        if any(since is not None and self._clock() - since > HUNG_SECONDS for since in self._busy_since.values()):
            return f"the store has not answered for over {HUNG_SECONDS:.0f} s"
        return next(filter(None, self._errors.values()), None)

    def follow(self, config: Config) -> None:
        with self._guard("follow"):
            self.status = store_status(self._store)
            # A store that was removed and made again begins at v1 again.
            if (store_id := self._store.state().store_id) != self.store_id:
                self.store_id, self._models, self._anchors = store_id, {}, {}
            if version := config.hold_version or self.status.version:
                self._load(config, version, None if config.hold_version else self.status.anchor)
            elif self._may_remind():
                log.warning(
                    "the store %s has no model yet, so nothing is watched. Run `driftmon fit FILE`, or "
                    "`driftmon fit` to train from the source; this process will pick the model up",
                    config.store,
                )

    def try_writing(self, config: Config) -> None:
        """A full or read-only store must show before a refit needs it. Rows are judged all the same."""
        if self._clock() >= self._write_due:
            with self._guard("write"):
                if self._verified:
                    self._store.notes.touch()
                else:
                    self._verify()
                self._write_due = self._clock() + config.refit.lease

    def request(self, config: Config, snapshot: Snapshot) -> None:
        now, answer = snapshot.status, None
        self._news_at = now.judged_at if self._worth_a_review(now) else self._news_at
        with self._guard("request"):
            if (due := self._scheduled) is not None:
                log.info("%s", request_scheduled(self._store, config.refit, needs(config.reproject), due))
                self._scheduled = None
            alert = Alert.of(now.version, now.window, snapshot.onset) if now.version and now.window else None
            if alert and alert.state == now.state and self._verified:
                answer = request_refit(self._store, config.refit, needs(config.reproject), alert)
            under_way = self.status and (self.status.job or self.status.version != now.version)
            if answer and answer != self.refit and not under_way:
                log.info("%s", answer)
            self.refit = answer

    def request_scheduled(self, config: Config) -> None:
        """Leaves the request for `request`, which tries until the store takes it."""
        if not config.hold_version or (self.status and self.status.version == config.hold_version):
            self._scheduled = time.time() // 60 * 60  # to the minute, so that all replicas name the same run

    def start_jobs(self, config: Config, child: JobProcess) -> None:
        with self._guard("start"):
            if (
                child.ready(config)
                and config.refit.runner == "inline"
                and self._verified
                and (work_due(self._store, config, self._news_at) or refresh_due(self._store, config))
            ):
                child.start(config)

    def _worth_a_review(self, now: WatcherStatus) -> bool:
        """Whether this replica's own rows suggest that a change has passed. A review costs a job process."""
        if not (self.status and now.window):
            return False
        healthy = now.window.finding == "healthy"
        if self.status.unaccepted and not (healthy and now.anchor_reading and now.anchor_reading.over):
            return True
        return healthy and bool(self.status.job or self.status.candidate)

    def _verify(self) -> None:
        try:
            self._store.verify()
        except (InputError, Refused) as refusal:
            self.refusal = refusal
            raise
        self._verified = True

    def _load(self, config: Config, version: str, anchor_version: str | None) -> None:
        """Prepare all that can fail, then swap. A model that cannot be loaded leaves the running one in place."""
        old, anchor_version = self.setup, None if anchor_version == version else anchor_version
        self._anchors = {name: model for name, model in self._anchors.items() if name == anchor_version}
        self._models = {name: model for name, model in self._models.items() if name in (version, anchor_version)}
        try:
            model = self._model(version)
            anchor = self._anchor(anchor_version) if anchor_version else None
            if anchor and anchor.features != model.features:
                anchor = None
            if not old or model is not old.model:
                open_decoder(config.source, model.features)
                log.info("scoring with %s (%d features, k = %d)", version, model.features.width, model.k)
            self.model_error = None
        except DriftmonError as error:
            if str(error) != self.model_error:
                log.error("cannot load %s%s: %s", version, f", so {old.model.version} stays" if old else "", error)
            self.model_error = str(error)
            if not old:
                return
            model, anchor = old.model, old.anchor
        if (new := Setup(config, model, anchor)) != old:
            self.setup = new

    def _anchor(self, version: str) -> Model:
        if version not in self._anchors:
            self._anchors[version] = as_anchor(self._model(version))
            del self._models[version]
        return self._anchors[version]

    def _model(self, version: str) -> Model:
        if version not in self._models:
            if self.model_error and not self._may_retry_load():
                raise DriftmonError(self.model_error)
            self._models[version] = self._store.model(version)
        return self._models[version]

    @contextmanager
    def _guard(self, task: str) -> Iterator[None]:
        self._busy_since[task] = self._clock()
        try:
            yield
        except DriftmonError as error:
            if self._may_log_error() or not any(self._errors.values()):
                log.error("cannot use the store, and will keep trying: %s", error)
            self._errors[task] = str(error)
        else:
            self._errors[task] = None
        finally:
            self._busy_since[task] = None
