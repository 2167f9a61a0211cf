"""`driftmon worker`."""

from monitor.config.load import ConfigFile
from monitor.jobs.stopping import stop_on_signals


def worker_command(file: ConfigFile) -> None:
    """Run refits, re-projections and catch-up syncs as they fall due, until stopped."""
    stop = stop_on_signals()
    from monitor.jobs.worker import serve

    serve(file.load, stop)
