"""The command line that both Kafka peers have: `ROUNDS BROKER TOPIC MESSAGES`."""

import json
import sys
import time
import uuid
from collections.abc import Callable

from threadpoolctl import threadpool_limits

DEADLINE_SECONDS = 300


def report(drain: Callable[[str, str, str, int], int]) -> None:
    """Print the CPU seconds of each round, and the rows that it scored. A short round first warms everything up."""
    rounds, broker, topic, messages = sys.argv[1:]
    threadpool_limits(1)  # more threads would spin, and be charged for it
    drain(broker, topic, uuid.uuid4().hex, 1000)
    found = []
    for _ in range(int(rounds)):
        began = time.process_time()
        scored = drain(broker, topic, uuid.uuid4().hex, int(messages))
        found.append((time.process_time() - began, scored))
    print(json.dumps(found))
