"""Measures driftmon beside its peers, and prints Markdown tables. Run it on Linux, with nothing else running."""

import argparse
import os
import platform
import re
import signal
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

PARTS = (
    "watching",
    "live",
    "footprint",
    "sizing",
    "many",
    "reproject",
    "targets",
    "wide",
    "recall",
    "files",
    "free_text",
    "transform",
    "logs",
    "binary",
    "commands",
)
# These override the library's own choice for the processor. They are removed for both sides, before numpy loads.
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS")


def describe_machine() -> str:
    import numpy as np
    from threadpoolctl import threadpool_info

    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    return (
        f"{len(os.sched_getaffinity(0))} cores of {named[1] if named else platform.machine()}; "
        f"Python {platform.python_version()}; numpy {np.__version__} on {blas['internal_api']} {blas['version']}, "
        f"with its {blas.get('architecture')} kernel."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}. Default: all.")
    parser.add_argument("--only", default="", metavar="TEXT", help="Only the cases whose name holds this.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()}")
    for name in BLAS_OVERRIDES:
        os.environ.pop(name, None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    print(f"## Figures\n\n{describe_machine()}")
    for part in arguments.parts or PARTS:
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="driftmon-bench-") as folder:
            import_module(f"bench.speed.{part}").run(Path(folder), arguments.only)
        print(f"({part} took {time.monotonic() - began:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()
