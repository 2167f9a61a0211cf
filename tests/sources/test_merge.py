"""The order and the memory of merged partitions, with a client whose fetches are split at random."""

import numpy as np
import pytest

from monitor.schema.messages import Messages
from monitor.sources.kafka.client import Chunk
from monitor.sources.kafka.reader import STALL_SECONDS, Reader
from monitor.sources.rate_limit import Budget, apportion
from monitor.sources.sampling import newest, read_sample


class Log:
    """Partitions in memory. It is a fetcher and a replay, and its clock moves only when a fetch comes back empty."""

    waiting_bytes, originals, throttled_until = 14 << 20, False, 0

    def __init__(self, times, seed=0, most=50, value=b"row"):
        self.times = {partition: np.array(stamps, float) for partition, stamps in enumerate(times)}
        self.random, self.most, self.value = np.random.default_rng(seed), most, value
        self.now, self.stalled, self.fetched = 0.0, set(), 0

    def offsets(self, partitions, _):
        return {partition: len(self.times[partition]) for partition in partitions}

    def fetch(self, wanted, timeout, behind):
        done = [p for p, span in wanted.items() if span.start >= len(self.times[p])]
        chunks = []
        for partition in done + [p for p in wanted if p not in {*done, *self.stalled}][: self.random.integers(1, 4)]:
            span = wanted[partition][: self.random.integers(1, self.most + 1)]
            messages = self.messages(partition, span)
            self.fetched += len(messages)
            chunks.append(Chunk(partition, span[: len(messages)], len(self.times[partition]), messages))
        self.now += 0 if any(chunk.span for chunk in chunks) else timeout
        return chunks

    def messages(self, partition, span):
        times = self.times[partition][span.start : span.stop]
        offsets = np.arange(span.start, span.start + len(times))
        return Messages([self.value] * len(times), np.full(len(times), partition, np.int32), offsets, times)

    def extent(self, since=None):
        late = {p: np.append(times >= since if since else True, True) for p, times in self.times.items()}
        return {p: range(int(late[p].argmax()), len(times)) for p, times in self.times.items()}

    def read(self, partition, spans):
        return (self.messages(partition, span) for span in spans)

    def reader(self, rate=None):
        return Reader(
            self, self.offsets, dict.fromkeys(self.times, 0), rate and Budget(rate, lambda: self.now), lambda: self.now
        )


def drain(reader, count, each=lambda: None):
    batches = []
    while sum(map(len, batches)) < count:
        batches.append(reader.poll(0.5).messages)
        each()
    return Messages.concat(batches)


def held(reader, log):
    """Messages that were fetched and not yet polled."""
    ends = log.offsets(log.times, None)
    return sum(lag - (ends[p] - reader.position(p)) for p, lag in reader.lags(ends).items())


def test_one_backlog_gives_one_order_however_fetches_are_split():
    random = np.random.default_rng(0)
    times = [np.round(1000 + np.linspace(0, 60, count) + random.normal(0, 2, count)) for count in (900, 300, 40, 0)]
    times[1][random.random(300) < 0.3] = np.nan
    orders = [drain(Log(times, seed, most).reader(), 1240) for seed, most in enumerate([1, 7, 50, 5000])]
    assert len({(order.partitions.tobytes(), order.offsets.tobytes()) for order in orders}) == 1
    assert orders[0].offsets[orders[0].partitions == 1].tolist() == list(range(300))


@pytest.mark.parametrize("stamps", [[np.nan] * 200, [1000] * 200, range(1200, 1000, -1)])
def test_absent_equal_and_falling_times_take_turns(stamps):
    assert drain(Log([stamps] * 3).reader(), 600).partitions.tolist() == [0, 1, 2] * 200


def test_a_stalled_partition_holds_up_the_rest_only_for_a_while():
    log = Log([range(1000, 1100), range(1000, 1100)])
    log.stalled.add(0)
    reader = log.reader()
    assert drain(reader, 100).partitions.tolist() == [1] * 100
    assert log.now == pytest.approx(STALL_SECONDS, abs=1)
    log.stalled.clear()
    assert drain(reader, 100).offsets.tolist() == list(range(100))


def test_a_throttled_partition_is_waited_for_so_that_the_order_holds():
    log = Log([range(1000, 1100), range(1000, 1100)])
    log.stalled, log.throttled_until = {0}, 4 * STALL_SECONDS
    messages = drain(log.reader(), 200, lambda: log.now >= log.throttled_until and log.stalled.clear())
    assert messages.partitions.tolist() == [0, 1] * 100


def test_memory_is_bounded_with_many_partitions_of_large_batches_and_the_order_holds():
    value, count = bytes(20_000), 100
    log = Log([1000 + np.arange(150) + p / count for p in range(count)], value=value)
    reader, waiting = log.reader(), []
    messages = drain(reader, 150 * count, lambda: waiting.append(held(reader, log)))
    assert log.waiting_bytes / 2 < max(waiting) * len(value) <= log.waiting_bytes
    assert (np.diff(messages.times) > 0).all()


def test_a_budget_holds_its_rate_skips_each_partition_alike_and_fetches_no_more():
    log = Log([np.linspace(1000, 2000, count) for count in (30_000, 10_000)])
    reader, polls = log.reader(rate=100), []
    while log.now < 2.9:
        polls.append(reader.poll(0.5))
    messages = Messages.concat([polled.messages for polled in polls])
    assert (len(messages), log.fetched, sum(polled.skipped for polled in polls)) == (300, 300, 39_500)
    assert np.bincount(messages.partitions).tolist() == [225, 75]


def test_shares_add_up_and_never_pass_their_sizes():
    random = np.random.default_rng(0)
    for _ in range(500):
        sizes, total = dict(enumerate(random.integers(0, 20, 5).tolist())), int(random.integers(0, 100))
        shares = apportion(total, sizes)
        assert sum(shares.values()) == min(total, sum(sizes.values()))
        assert all(0 <= shares[key] <= sizes[key] for key in sizes)


@pytest.mark.parametrize("first, rest", [(np.nan, np.nan), (1000, 1000), (1e12, 1000)])
def test_newest_takes_the_same_share_of_each_partition_where_times_cannot_tell(first, rest):
    log = Log([[first] + [rest] * 299, [rest] * 100])
    assert newest(log, log.extent(), 40) == {0: range(270, 300), 1: range(90, 100)}


def test_a_sample_is_even_contiguous_and_in_time_order():
    log = Log([np.linspace(1000, 2000, count) for count in (30_000, 10_000)])
    messages = Messages.concat(list(read_sample(log, log.extent(), 4000)))
    assert np.bincount(messages.partitions).tolist() == [3000, 1000]
    assert np.histogram(messages.times, 10, (1000, 2000))[0].tolist() == [400] * 10
    assert (np.diff(messages.offsets[messages.partitions == 0]) > 1).sum() == 9
    assert (np.diff(messages.times) > -0.001).all()
