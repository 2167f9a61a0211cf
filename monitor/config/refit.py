"""The `refit` section."""

from typing import Annotated, Literal

import msgspec

from monitor.config.cron import cron_trigger
from monitor.config.values import Count, Duration, Section, Text

Mode = Literal["auto", "approve", "manual"]


class RefitConfig(Section, frozen=True):
    mode: Mode | None = None
    triggers: tuple[Literal["drifted", "shifted"], ...] = ("drifted",)
    runner: Literal["inline", "worker"] = "inline"
    min_rows: Annotated[int, msgspec.Meta(ge=20)] = 5000
    max_rows: Count = 200_000
    components: Literal["keep", "recipe"] = "keep"
    wait_for_rows: Duration = Duration(6 * 3600)
    promote_after: Duration = Duration(1800)
    cooldown: Duration = Duration(3600)
    max_per_day: Count = 4
    schedule: Text | None = None
    recall_tolerance: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.02
    lease: Duration = Duration(30)
    retry_for: Duration = Duration(600)
    sync_every: Duration = Duration(900)
    grace: Duration = Duration(86400)

    def __post_init__(self) -> None:
        if self.min_rows > self.max_rows:
            raise ValueError(f"`min_rows` ({self.min_rows}) is above `max_rows` ({self.max_rows})")
        for key, value in ("lease", self.lease), ("sync_every", self.sync_every):
            if value < 1:
                raise ValueError(f"`{key}` is {value}; expected 1s or more")
        if self.schedule:
            cron_trigger(self.schedule)
            if self.mode == "manual":
                raise ValueError("`schedule` never runs with `mode: manual`; for no refits on drift set `triggers: []`")

    def mode_for(self, imported: bool) -> Mode:
        """An imported model has an index that no target shows, so by default its refits wait for approval."""
        return self.mode or ("approve" if imported else "auto")
