"""Keeps a process's memory flat where its allocators would hold on to what it has freed."""

import ctypes
import platform
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """Call before any thread starts.

    By default each thread gets a heap that keeps its own peak, and every reconnection starts a thread. Large buffers
    are also unmapped when freed, so each fetch would fault its pages in again.
    """
    if _glibc:
        _glibc.mallopt(_ARENA_MAX, 1)
        _glibc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        _glibc.mallopt(_TRIM_THRESHOLD, 64 << 20)


def return_freed() -> None:
    """Give the free pages in the heap, and those of Arrow's own allocator, back to the system."""
    if pool := getattr(sys.modules.get("pyarrow"), "default_memory_pool", None):
        pool().release_unused()
    if _glibc:
        _glibc.malloc_trim(0)
