"""The command line that every Kafka peer has: `BROKER`."""

import json
import sys
import time
import uuid
from collections.abc import Callable

from threadpoolctl import threadpool_limits

DEADLINE_SECONDS = 300


def report(drain: Callable[[str, str, str, int], int]) -> None:
    """For each line `TOPIC MESSAGES` of input, drain the topic, and print the CPU seconds and the rows scored."""
    threadpool_limits(1)  # more threads would spin, and be charged for it
    for topic, messages in map(str.split, sys.stdin):
        began = time.process_time()
        scored = drain(sys.argv[1], topic, uuid.uuid4().hex, int(messages))
        print(json.dumps([time.process_time() - began, scored]), flush=True)
