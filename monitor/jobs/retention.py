"""The grace period counts only time that a runner saw pass, so that a clock that jumps ahead deletes nothing early."""

from monitor.config.refit import RefitConfig
from monitor.store.heartbeats import Gap, MaintenanceReport

MAX_GAPS = 16
_SLACK_SECONDS = 60


def gaps(last: MaintenanceReport | None, now: float, config: RefitConfig) -> tuple[Gap, ...]:
    """The stretches without maintenance that still matter. Downtime and a jump look alike, and neither counts."""
    if last is None:
        return ((0, now),)
    found = [(start, end) for start, end in last.gaps if _edge(last.gaps, now, config.grace) < end <= now]
    if now - last.time > 2 * config.sync_every + _SLACK_SECONDS:
        found.append((last.time, now))
    if len(found) > MAX_GAPS:
        found[:2] = [(found[0][0], found[1][1])]
    return tuple(found)


def horizon(last: MaintenanceReport | None, now: float, config: RefitConfig) -> float:
    """What was let go before this time has had its grace."""
    return _edge(gaps(last, now, config), now, config.grace)


def _edge(unseen: tuple[Gap, ...], now: float, grace: float) -> float:
    edge = now - grace
    for start, end in reversed(unseen):
        if end > edge:
            edge -= end - start
    return edge
