"""What the runner asks of a place that stores projections. `docs/targets.md` describes it for other people's kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.config.targets import Metric
from monitor.errors import Unavailable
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


class BeingWritten(Unavailable):
    """Another runner is writing the generation, so a refresh has nothing to do or to report."""


class Refreshed(NamedTuple):
    """A generation after a refresh. If it is not `behind`, it has every change made before the refresh began."""

    behind: bool  # it needs a sync
    rows: int
    rejected: int


class Target(ABC):
    """Calls raise Unavailable for what may pass, and another DriftmonError for what will not."""

    name: str
    metric: Metric = "l2"  # by which its readers search, and so by which recall is measured

    @abstractmethod
    def check(self, features: Features | None, store_id: str | None) -> str:
        """Change nothing; describe the target in a line, or raise what a sync would."""

    @abstractmethod
    def sync(self, model: Model, previous: Generation | None, fence: Fence) -> Generation:
        """Make `model.version`'s projections match the raw vectors as they are now, and verify them.

        `previous` is that version's latest generation. It stays readable, and its unchanged parts are reused.
        """

    def behind(self, generation: Generation) -> bool | None:
        """Change nothing; tell whether that generation differs from the raw vectors. None if only a sync can tell."""
        return None

    def sample(self, features: Features, count: int) -> Matrix | None:
        """Up to `count` valid raw vectors from all over the target, or None if it has none to show."""
        return None

    def quick_sample(self, features: Features, count: int) -> Matrix | None:
        """As `sample`, but cheap enough to take every few minutes, and for that perhaps less even."""
        return self.sample(features, count)

    def recent(self, features: Features, generation: Generation, count: int) -> Matrix | None:
        """Up to `count` of the valid raw vectors that were written last, or None if it cannot tell which."""
        return None

    def publish(self, generation: Generation, fence: Fence) -> None:  # noqa: B027
        """Point any convenience name at the pinned generation. Safe to repeat."""

    def sweep(self, keep: Sequence[Generation], fence: Fence) -> None:  # noqa: B027
        """Delete what earlier jobs of this store wrote and `keep` does not name."""

    def warnings(self) -> list[str]:
        """What works, but less well than it could, each with its remedy."""
        return []

    def refresh(self, model: Model, generation: Generation, store_id: str) -> Refreshed | None:
        """The frequent, cheap look between syncs, made without a lease. None if the raw data offers no such look."""
        behind = self.behind(generation)
        return None if behind is None else Refreshed(behind, generation.rows, generation.rejected)

    def missed(self, generation: Generation) -> bool | None:
        """As `behind`, but not counting changes that the next `refresh` will apply by itself."""
        return self.behind(generation)
