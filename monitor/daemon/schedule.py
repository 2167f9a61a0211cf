"""The watcher's periodic work, on APScheduler."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from apscheduler.events import EVENT_JOB_ERROR, JobExecutionEvent
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.config.cron import cron_trigger
from monitor.daemon.logs import monitor_name

_CRON = "scheduled_refit"
_JUMP_SECONDS = 2.0


def _clock_skew() -> float:
    return time.time() - time.monotonic()


class Schedule:
    def __init__(self, skew: Callable[[], float] = _clock_skew) -> None:
        self.failures = Counter[str]()
        self._intervals: list[str] = []
        self._cron: str | None = None
        self._read_skew, self._skew = skew, skew()
        # By default a run that starts over a second late is dropped, which a throttled container would do often.
        defaults = {"misfire_grace_time": None, "coalesce": True, "max_instances": 1}
        # More threads than there are tasks that can hang on the store.
        executors = {"default": ThreadPoolExecutor(5, {"initializer": partial(monitor_name.set, monitor_name.get())})}
        self._scheduler = BackgroundScheduler(timezone="UTC", job_defaults=defaults, executors=executors)
        self._scheduler.add_listener(self._failed, EVENT_JOB_ERROR)

    def every(self, seconds: float, name: str, task: Callable[[], object]) -> None:
        """Run `task` at once, and then at this interval."""
        self._scheduler.add_job(task, "interval", seconds=seconds, id=name, next_run_time=datetime.now(UTC))
        self._intervals.append(name)
        self.failures[name] = 0

    def cron(self, line: str | None, task: Callable[[], object]) -> None:
        """Run `task` by a crontab line, in place of the last one given."""
        if line == self._cron:
            return
        if self._cron:
            self._scheduler.remove_job(_CRON)
        if line:
            self.failures[_CRON] += 0
            self._scheduler.add_job(task, cron_trigger(line), id=_CRON)
        self._cron = line

    def keep_time(self) -> None:
        """Due times follow the wall clock, so setting it back would hold every task up for as long."""
        before, self._skew = self._skew, self._read_skew()
        if before - self._skew > _JUMP_SECONDS:
            for name in self._intervals:
                self._scheduler.modify_job(name, next_run_time=datetime.now(UTC))

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)

    def _failed(self, event: JobExecutionEvent) -> None:
        self.failures[event.job_id] += 1
