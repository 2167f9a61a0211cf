import threading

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
