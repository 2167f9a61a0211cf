"""`driftmon run`."""

from monitor.config.load import ConfigFile


def run_command(file: ConfigFile) -> None:
    """Watch the source: score rows, judge windows, serve metrics, and request refits.

    With --config FOLDER, each YAML file in the folder is a monitor.
    """
    from monitor.daemon.app import Daemon

    Daemon(file).run()
