"""The sections of the config by which rows are chosen, judged and refitted."""

from typing import NamedTuple

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.refit import RefitConfig

# Wide rows are sampled more thinly, which holds a sample to 256 MB.
_MAX_VALUES = 2**25


class LoopSettings(NamedTuple):
    refit: RefitConfig
    window: WindowConfig
    detect: DetectConfig

    def most_rows(self, width: int) -> int:
        """How many rows of this width to read back at once. The width never takes it below `min_rows`."""
        return min(self.refit.max_rows, max(self.refit.min_rows, _MAX_VALUES // width))
