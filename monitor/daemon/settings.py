"""The config in force, and its reloading."""

import logging
from collections.abc import Callable

from monitor.config.load import ConfigFile
from monitor.config.root import Config
from monitor.errors import DriftmonError, InputError

log = logging.getLogger(__name__)

_FIXED = ("store", "http")


class Settings:
    """`vet` raises for a config that loads but cannot be put to work."""

    def __init__(self, file: ConfigFile, vet: Callable[[Config], None]) -> None:
        self._file, self._vet = file, vet
        self._stamp = self._file_stamp()
        self.config = file.load()
        self.error: str | None = None
        self.reload_wanted = False

    def refresh(self) -> None:
        """Reload if asked to, or if the file has changed. A bad config leaves the old one in force."""
        stamp = self._file_stamp()
        if stamp == self._stamp and not self.reload_wanted:
            return
        self._stamp, self.reload_wanted = stamp, False
        try:
            config = self._file.load()
            for key in _FIXED:
                if getattr(config, key) != getattr(self.config, key):
                    raise InputError(f"a change to `{key}` needs a restart")
            self._vet(config)
        except DriftmonError as error:
            self.error = str(error)
            log.error("the new config is rejected, and the old one stays in force: %s", error)
        else:
            self.config, self.error = config, None
            log.info("reloaded the config")

    def _file_stamp(self) -> tuple[int, int, int] | None:
        """Kubernetes updates a mounted ConfigMap by swapping a link, which shows as another inode."""
        try:
            stat = self._file.path.stat() if self._file.path else None
        except OSError:
            return None
        return stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)
