import threading
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.cron import cron_trigger
from monitor.daemon.schedule import Schedule
from tests.services.tools import eventually


def test_a_task_that_raises_is_counted_and_runs_again():
    schedule = Schedule()
    schedule.every(0.05, "fragile", lambda: 1 / 0)
    schedule.start()
    assert eventually(lambda: schedule.failures["fragile"] >= 2)
    schedule.stop()


def test_tasks_run_at_once_when_the_clock_is_set_back():
    skew, runs = [0.0], threading.Semaphore(0)
    schedule = Schedule(lambda: skew[0])
    schedule.every(3600, "hourly", runs.release)
    schedule.start()
    assert runs.acquire(timeout=30)
    schedule.keep_time()
    assert not runs.acquire(timeout=0.3)
    skew[0] -= 600
    schedule.keep_time()
    assert runs.acquire(timeout=30)
    schedule.stop()


@pytest.mark.parametrize(
    ("line", "times"),
    [
        ("0 */24 * * *", ["01-02 00:00", "01-03 00:00", "01-04 00:00"]),
        ("0 0 1 jan-dec/3 *", ["04-01 00:00", "07-01 00:00", "10-01 00:00"]),
        ("*/60 */12 * * *", ["01-01 12:00", "01-02 00:00", "01-02 12:00"]),
        ("50/5 1 */31 feb,3-APR *", ["02-01 01:50", "02-01 01:55", "03-01 01:50"]),
        ("0 9 * * mon-fri/2", ["01-01 09:00", "01-04 09:00", "01-06 09:00"]),
        ("0 9 * * sat-sun", ["01-02 09:00", "01-03 09:00", "01-09 09:00"]),
    ],
)
def test_steps_and_names_mean_what_they_do_to_cron(line, times):
    trigger, now, found = cron_trigger(line), datetime(2027, 1, 1, tzinfo=UTC), []
    for _ in times:
        now = trigger.get_next_fire_time(None, now + timedelta(seconds=1))
        found.append(f"{now:%m-%d %H:%M}")
    assert found == times


@pytest.mark.parametrize(
    "line", ["60 * * * *", "*/0 * * * *", "5-1/-1 * * * *", "* * 0 * *", "* * * dec-jan *", "* * * *"]
)
def test_a_line_that_cron_would_refuse_is_refused(line):
    with pytest.raises(ValueError, match="five crontab fields"):
        cron_trigger(line)
