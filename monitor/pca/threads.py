"""Several numeric jobs at once."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_info, threadpool_limits

from monitor.memory import return_freed

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_NARROWEST = 256
_LARGE = 768  # a width from which what the allocator keeps is worth the page faults of returning it
_MOST_CELLS = 5 << 20  # in the square matrices of all the jobs at once; a job takes several times its own


@contextmanager
def threads(count: int) -> Iterator[ThreadPoolExecutor]:
    """Meanwhile BLAS has no threads of its own, which would compete with these and spin between calls."""
    with threadpool_limits(1), ThreadPoolExecutor(count) as pool:
        yield pool


def at_once(width: int) -> int:
    """How many jobs on square matrices of this width to run together: no more than BLAS is allowed threads.

    One eigendecomposition makes poor use of several cores.
    """
    if width < _NARROWEST:
        return 1
    return max(min(_allowed(), _MOST_CELLS // width**2), 1)


def side_by_side(work: Callable[[_Item], _Result], items: Iterable[_Item], width: int) -> list[_Result]:
    """For jobs on square matrices of this width."""

    def job(item: _Item) -> _Result:
        result = work(item)
        after_job(width)
        return result

    return in_threads(job, items, at_once(width))


def after_job(width: int) -> None:
    """Each thread has a heap of its own, whose free space no other thread can use."""
    if width >= _LARGE:
        return_freed()


def in_threads(work: Callable[[_Item], _Result], items: Iterable[_Item], most: int = 3) -> list[_Result]:
    """On as many threads as BLAS is allowed, up to `most`."""
    if most == 1 or (count := min(_allowed(), most)) == 1:
        return list(map(work, items))
    ready = list(items)  # while BLAS still has its threads
    with threads(count) as pool:
        return list(pool.map(work, ready))


def _allowed() -> int:
    return int(min((library["num_threads"] for library in threadpool_info()), default=1))
