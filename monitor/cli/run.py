"""`driftmon run`."""

from monitor.config.load import ConfigFile


def run(file: ConfigFile) -> None:
    """Watch the source: score rows, judge windows, serve metrics, and request refits."""
    from monitor.daemon.daemon import Daemon

    Daemon(file).run()
