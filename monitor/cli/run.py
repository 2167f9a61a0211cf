"""`driftmon run`."""

from monitor.config.load import ConfigFile


def run_command(file: ConfigFile) -> None:
    """Watch the source: score rows, judge windows, serve metrics, and request refits."""
    from monitor.daemon.app import Daemon

    Daemon(file).run()
