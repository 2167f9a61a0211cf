"""The record of one version's projections in one target. Each field's `name` is its stored key, and never changes."""

from typing import Any

from msgspec import Struct, field


class Generation(Struct, frozen=True):
    version: str = field(name="version")
    location: list[str] | str | None = field(name="location")  # files, a table, or nothing for a command
    rows: int = field(name="rows")  # projected
    rejected: int = field(name="rejected", default=0)  # in the snapshot, but could not be projected
    rejected_ids: tuple[str, ...] = field(name="rejected_ids", default=())  # the first of them
    rejected_location: list[str] | str | None = field(name="rejected_location", default=None)  # all, with reasons
    # The target's own account of the raw vectors that this matches.
    snapshot: dict[str, Any] = field(name="snapshot", default_factory=dict)

    @property
    def places(self) -> list[str]:
        """Every file or table that it names."""
        both = self.location, self.rejected_location
        return [name for place in both for name in ([place] if isinstance(place, str) else place or [])]
