"""Twenty minutes of drifts and refits, which `make soak` runs. No process may grow."""

import os
import time
from collections import defaultdict

import numpy as np
import psutil
import pytest

from tests.faults.promises import UNHURRIED_SECONDS

SECONDS = 60 * float(os.environ.get("MINUTES", "20"))
# How far the median of the last quarter may be above that of the second. The first is for warming up.
ALLOWED = {"MB": 8, "threads": 2, "descriptors": 3}


def usage(service):
    process = psutil.Process(service.process.pid)
    return process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()


@pytest.mark.timeout(SECONDS + 600)
def test_memory_threads_and_descriptors_stay_flat(open_site):
    site, samples = open_site("s3"), defaultdict(list)
    # With one worker, every job lands in the same process.
    site.fleet.remove(site.fleet.workers[0])
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        site.drift()
        site.settle("drift", UNHURRIED_SECONDS)
        for service in site.fleet.services:
            samples[service].append(usage(service))

    grown = []
    for service, series in samples.items():
        quarters = np.array([np.median(part, axis=0) for part in np.array_split(np.array(series), 4)])
        for (unit, allowed), medians in zip(ALLOWED.items(), quarters.T, strict=True):
            line = f"{'watcher' if service in site.fleet.watchers else 'worker'} {unit} by quarter: {medians.round(1)}"
            site.say(line)
            grown += [line] * bool(medians[3] - medians[1] > allowed)
    assert not grown
