"""What the runner asks of a place that stores projections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.store.generation import Generation


@dataclass(frozen=True)
class Fence:
    """The right to write to targets, as a job's runner holds it."""

    store_id: str  # outputs are marked with it, and refuse any other
    job: int  # rises from job to job, and stays the same when a job is resumed
    epoch: int  # rises with every claim of any job
    check: Callable[[], None]  # cheap; raises once the job is cancelled, taken over or asked to stop
    progress: Callable[[int, int], None]  # rows done, rows in all


class Target(Protocol):
    """Calls raise Unavailable for what may pass, and another DriftmonError for what will not."""

    @property
    def name(self) -> str: ...

    def check(self, features: Features | None, store_id: str | None) -> str:
        """Change nothing; describe the target in a line, or raise what a sync would."""

    def sample(self, features: Features, count: int) -> Matrix | None:
        """Up to `count` valid raw vectors from all over the target, or None if it has none to show."""

    def behind(self, generation: Generation) -> bool:
        """Change nothing; tell whether the raw vectors have changed since that generation's snapshot."""

    def sync(self, model: Model, previous: Generation | None, lease: Fence) -> Generation:
        """Make `model.version`'s projections match the raw vectors as they are now, and verify them.

        `previous` is that version's latest generation. It stays readable, and its unchanged parts are reused.
        """

    def publish(self, generation: Generation, lease: Fence) -> None:
        """Point any convenience name at the pinned generation. Safe to repeat."""

    def sweep(self, keep: Sequence[Generation], lease: Fence) -> None:
        """Delete what earlier jobs of this store wrote and `keep` does not name."""
