"""The `refit` section."""

from typing import Literal

from monitor.config.values import Count, Duration, Section, Text


class RefitConfig(Section, frozen=True):
    # Unset means `auto`, except for an imported model, whose refits wait for approval.
    mode: Literal["auto", "approve", "manual"] | None = None
    triggers: tuple[Literal["drifted", "shifted"], ...] = ("drifted",)
    runner: Literal["inline", "worker"] = "inline"
    min_rows: Count = 5000
    max_rows: Count = 200_000
    cooldown: Duration = Duration(3600)
    max_per_day: Count = 4
    schedule: Text | None = None
    lease: Duration = Duration(30)
    sync_every: Duration = Duration(900)
    grace: Duration = Duration(86400)
