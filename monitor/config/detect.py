"""The `window` and `detect` sections."""

from typing import Annotated

import msgspec

from monitor.config.values import Count, Duration, Section


class WindowConfig(Section, frozen=True):
    rows: Count = 1000
    seconds: Duration = Duration(60)


class DetectConfig(Section, frozen=True):
    false_alarm_rate: Annotated[float, msgspec.Meta(gt=0, lt=0.5)] = 0.001
    min_rise: Annotated[float, msgspec.Meta(ge=0, le=1000)] = 0.1
    patience: Count = 3
    stale_after: Duration = Duration(600)
