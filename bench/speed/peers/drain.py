"""The command line that every Kafka peer has: `BROKER TOPIC MESSAGES`."""

import json
import sys
import time
import uuid
from collections.abc import Callable

from threadpoolctl import threadpool_limits

DEADLINE_SECONDS = 300


def report(drain: Callable[[str, str, str, int], int]) -> None:
    """For each line of input, drain the topic, and print the CPU seconds and the rows that were scored.

    A short drain first warms everything up, and is followed by an empty line.
    """
    broker, topic, messages = sys.argv[1:]
    threadpool_limits(1)  # more threads would spin, and be charged for it
    drain(broker, topic, uuid.uuid4().hex, 1000)
    print(flush=True)
    for _ in sys.stdin:
        began = time.process_time()
        scored = drain(broker, topic, uuid.uuid4().hex, int(messages))
        print(json.dumps([time.process_time() - began, scored]), flush=True)
