"""Times a job inside its own process. It is used in both environments, so it imports only the standard library."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path


def memory(pid: int | str = "self", field: str = "VmHWM") -> float:
    """Resident megabytes: VmHWM is the peak, and VmRSS the present."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def report(job: Callable[[int], object], rounds: int) -> None:
    """Run `job(0)`, which pays for the imports, and then `rounds` more. Print the medians of those as JSON."""
    job(0)
    first_done, peak, walls, cpus = time.monotonic(), memory(), [], []
    for turn in range(1, rounds + 1):
        wall, cpu = time.monotonic(), time.process_time()
        job(turn)
        walls.append(time.monotonic() - wall)
        cpus.append(time.process_time() - cpu)
    wall, cpu = (statistics.median(times or [0]) for times in (walls, cpus))
    print(json.dumps({"first_done": first_done, "peak": peak, "wall": wall, "cpu": cpu}), file=sys.__stdout__)
