"""Chooses and reads back the rows that a fit works on."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from monitor.config.source import SourceConfig
from monitor.formats.decoder import count_rows
from monitor.schema.messages import Messages
from monitor.sources.base import FUTURE_SECONDS, Replay
from monitor.sources.merge import Merge
from monitor.sources.rate_limit import FEWEST_ROWS_A_MESSAGE, apportion

STRETCH_ROWS = 5000
MIN_STRETCHES = 10
_COUNTED_MESSAGES = 200


def rows_per_message(
    replay: Replay, ranges: Mapping[int, range], source: SourceConfig, names: Iterable[str] = ()
) -> float:
    """The mean over a sample of the ranges, to turn a number of rows into one of offsets. `names` are a model's."""
    values = Messages.concat(list(read_sample(replay, ranges, _COUNTED_MESSAGES))).values
    return max(count_rows(source, values, names) / len(values), FEWEST_ROWS_A_MESSAGE) if values else 1.0


def newest(replay: Replay, ranges: Mapping[int, range], count: int) -> dict[int, range]:
    """The newest `count` offsets by record time. Where times cannot tell, each partition gives the same share."""
    fewer, more = dict.fromkeys(ranges, 0), _sizes(ranges)
    if sum(map(bool, more.values())) > 1 and sum(more.values()) > count:
        fewer, more = _bracket(replay, ranges, count)
    extra = apportion(count - sum(fewer.values()), {p: more[p] - fewer[p] for p in ranges})
    return {p: span[len(span) - fewer[p] - extra[p] :] for p, span in ranges.items()}


def read_sample(replay: Replay, ranges: Mapping[int, range], limit: int) -> Iterator[Messages]:
    """At most `limit` messages, in contiguous stretches spread evenly over the offset ranges, merged in time order."""
    shares = apportion(limit, _sizes(ranges))
    total = sum(shares.values())
    count = max(total // STRETCH_ROWS + 1, MIN_STRETCHES if total == limit else 1)
    # Reading one stretch at a time holds the memory to about one stretch, however many partitions there are.
    unread = {p: _read(replay, p, _stretches(ranges[p], share, count)) for p, share in shares.items() if share}
    merge = Merge(unread)
    while unread:
        for partition in [p for p in unread if not merge.lanes[p].size]:
            if (messages := next(unread[partition], None)) is None:
                del unread[partition]
            else:
                merge.lanes[partition].add(messages)
        yield from merge.release(unread)


def _sizes(ranges: Mapping[int, range]) -> dict[int, int]:
    return {partition: len(span) for partition, span in ranges.items()}


def _bracket(replay: Replay, ranges: Mapping[int, range], count: int) -> tuple[dict[int, int], dict[int, int]]:
    """How many offsets each partition has after two close times: fewer than `count` in all, and at least that."""

    def after(milliseconds: int) -> dict[int, int]:
        found = replay.extent(since=milliseconds / 1000)
        return {p: len(range(max(span.start, found.get(p, span).start), span.stop)) for p, span in ranges.items()}

    early, late = 0, int((time.time() + FUTURE_SECONDS) * 1000)
    fewer, more = dict.fromkeys(ranges, 0), _sizes(ranges)
    # A search by time stops at the first record that is late enough, so one far in the future hides all the rest.
    if any(after(late).values()):
        return fewer, more
    while late - early > 1 and sum(more.values()) > count:
        middle = (early + late) // 2
        if sum((sizes := after(middle)).values()) >= count:
            early, more = middle, sizes
        else:
            late, fewer = middle, sizes
    return fewer, more


def _stretches(span: range, share: int, count: int) -> Iterator[range]:
    """`share` offsets in `count` stretches with equal gaps between them, from the first offset to the last."""
    for i in range(count):
        gaps = (len(span) - share) * i // max(count - 1, 1)
        yield span[gaps + share * i // count : gaps + share * (i + 1) // count]


def _read(replay: Replay, partition: int, stretches: Iterator[range]) -> Iterator[Messages]:
    return chain.from_iterable(replay.read(partition, [stretch]) for stretch in stretches if stretch)
