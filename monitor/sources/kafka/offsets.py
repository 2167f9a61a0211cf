"""Asks each partition's leader for an offset, so that one broker's silence costs only its own partitions."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from monitor.sources.kafka.client import NO_LEADER, Client, in_future
from monitor.sources.kafka.errors import Retriable


def ask_leaders(
    client: Client, leaders: Mapping[int, int], partitions: Iterable[int], milliseconds: int
) -> dict[int, int]:
    """As `Client.offsets`. A partition with no leader, or whose leader does not answer, is left out."""
    by_leader = defaultdict[int, list[int]](list)
    for partition in partitions:
        by_leader[leaders.get(partition, NO_LEADER)].append(partition)
    by_leader.pop(NO_LEADER, None)

    def ask(leader: int) -> dict[int, int]:
        with suppress(Retriable):
            return client.offsets(leader, by_leader[leader], milliseconds)
        return {}

    answers = [in_future(partial(ask, leader)) for leader in by_leader]
    wait(answers)
    return {partition: offset for answer in answers for partition, offset in answer.result().items()}


def available_offsets(client: Client, partitions: Collection[int], milliseconds: int) -> dict[int, int]:
    """The same, with the leaders looked up first."""
    with suppress(Retriable):
        return ask_leaders(client, client.leaders(), partitions, milliseconds) if partitions else {}
    return {}
