"""`driftmon worker`."""

from monitor.config.folder import is_folder
from monitor.config.load import ConfigFile
from monitor.jobs.stopping import stop_on_signals


def worker_command(file: ConfigFile) -> None:
    """Run refits, re-projections and catch-up syncs as they fall due, until stopped.

    With --config FOLDER, it does so for each YAML file in the folder.
    """
    stop = stop_on_signals()
    if is_folder(file):
        from monitor.daemon.folder_worker import serve_folder

        serve_folder(file, stop)
    else:
        from monitor.jobs.worker import serve

        serve(file.load, stop)
