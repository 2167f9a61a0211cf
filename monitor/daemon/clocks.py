"""The clocks that the consumer loop reads, which tests replace."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Clocks:
    monotonic: Callable[[], float]
    wall: Callable[[], float]
