"""The config in force, and its reloading."""

import logging
from collections.abc import Callable

from monitor.config.load import ConfigFile
from monitor.config.root import Config
from monitor.errors import DriftmonError

log = logging.getLogger(__name__)


class Settings:
    def __init__(self, file: ConfigFile) -> None:
        self.file = file
        self._content = self._read()
        self.config = file.load()
        self.error: str | None = None
        self.reload_wanted = False

    def refresh(self, validate: Callable[[Config], None]) -> None:
        """Reload if asked to, or if the file has changed. A bad config leaves the old one in force.

        `validate` raises for a config that loads but cannot be put to work.
        """
        content = self._read()
        if content == self._content and not self.reload_wanted:
            return
        self._content, self.reload_wanted = content, False
        try:
            config = self.file.load()
            validate(config)
        except DriftmonError as error:
            self.error = str(error)
            log.error("the new config is rejected, and the old one stays in force: %s", error)
        else:
            self.config, self.error = config, None
            log.info("reloaded the config")

    def _read(self) -> bytes | None:
        """Its size and time would miss an edit that keeps the size, within one tick of the file system's clock."""
        try:
            return self.file.path.read_bytes() if self.file.path else None
        except OSError:
            return None
