"""`driftmon worker`."""

import signal
import threading

from monitor.config.load import ConfigFile


def worker(file: ConfigFile) -> None:
    """Run refits, re-projections and catch-up syncs as they fall due, until stopped."""
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    from monitor.jobs.worker import serve

    serve(file.load, stop)
