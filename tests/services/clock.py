"""A wall clock of their own for chosen processes, by Debian's libfaketime. The machine's clock is left alone."""

from tests.services.tools import installed, run_installer


def _install(folder):
    folder.mkdir()
    run_installer("env", "-C", folder, "apt-get", "download", "libfaketime")
    run_installer("dpkg-deb", "-x", next(folder.glob("*.deb")), folder)


def set_clock(file, offset):
    """Seconds from true time. Processes see it within a second."""
    (new := file.with_suffix(".new")).write_text(f"{offset:+}")
    new.replace(file)


def clock_environment(file):
    set_clock(file, 0)
    return {
        "LD_PRELOAD": str(next(installed("libfaketime", _install).rglob("libfaketimeMT.so.1"))),
        "FAKETIME_TIMESTAMP_FILE": str(file),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # or threads that wait for the interpreter spin
        "NO_FAKE_STAT": "1",
    }
