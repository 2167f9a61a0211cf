"""The ledger's wire schema.

Each field states the key under which it is stored, so a Python name can change freely. A key's spelling and meaning
never change, and a new key or value takes a new `STORE_FORMAT`.
"""

from typing import Literal

from msgspec import Struct, field

JobKind = Literal["refit", "fit", "promote", "rollback", "sync", "accept", "return"]
Trigger = Literal["person", "drifted", "shifted", "schedule", "routine", "recovered"]
Outcome = Literal[
    "promoted",
    "proposed",  # ready, and waiting for `promote`
    "rolled_back",
    "returned",  # to the anchor, by itself
    "accepted",  # wider limits on the same axes
    "synced",
    "dismissed",  # the drift had passed
    "rejected",  # by another gate
    "refused",  # too few rows
    "expired",
    "cancelled",
    "failed",
]


class LedgerRecord(Struct, frozen=True):
    """Times are in epoch seconds."""


class Gate(LedgerRecord, frozen=True):
    name: Literal["quality", "persistent", "better", "recall", "sensitivity"] = field(name="name")
    result: Literal["passed", "failed", "skipped", "overridden"] = field(name="result")
    detail: str = field(name="detail")
    figures: dict[str, float] = field(name="figures", default_factory=dict)


class JobSpec(LedgerRecord, frozen=True):
    """What was asked for. Equal specs share one job."""

    kind: JobKind = field(name="kind")
    trigger: Trigger = field(name="trigger", default="person")
    version: str | None = field(name="version", default=None)  # to pin, where the job fits none itself
    promote: bool = field(name="promote", default=True)  # false for a fit that is only to be made ready
    since: float | None = field(name="since", default=None)  # record time
    until: float | None = field(name="until", default=None)
    # Of the onset, in the partitions where they are known.
    offsets: dict[int, int] = field(name="offsets", default_factory=dict)
    level: float | None = field(name="level", default=None)  # the error that the watcher saw
    # How often it went back to waiting, because the data was still changing.
    deferrals: int = field(name="deferrals", default=0)
    overrides: tuple[str, ...] = field(name="overrides", default=())
    # The requester's targets, all of which the runner must know.
    needs: tuple[str, ...] = field(name="needs", default=())
    targets: tuple[str, ...] | None = field(name="targets", default=None)  # to sync; None is all of them
    components: str | None = field(name="components", default=None)  # in place of `refit.components`


class Claim(LedgerRecord, frozen=True):
    epoch: int = field(name="epoch")  # the number of the entry that made the claim
    runner: str = field(name="runner")
    time: float = field(name="time")
    lease: float = field(name="lease")  # seconds


class Job(LedgerRecord, frozen=True):
    id: int = field(name="id")  # the number of the entry that requested it
    spec: JobSpec = field(name="order")
    actor: str = field(name="actor")
    reason: str = field(name="reason")
    requested_at: float = field(name="requested_at")
    parent: str | None = field(name="parent")  # the pin at that time
    candidate: str | None = field(name="candidate", default=None)
    gates: tuple[Gate, ...] = field(name="gates", default=())
    claim: Claim | None = field(name="claim", default=None)
    started_at: float | None = field(name="started_at", default=None)
    attempts: int = field(name="attempts", default=0)  # claims that were not given back
    # Set on a candidate that must wait out `refit.promote_after` from then.
    alerting_since: float | None = field(name="alerting_since", default=None)
    # Set once that candidate is ready, and the job is holding.
    promote_at: float | None = field(name="promote_at", default=None)

    @property
    def automatic(self) -> bool:
        return self.spec.trigger != "person"

    @property
    def automatic_refit(self) -> bool:
        return self.automatic and self.spec.kind == "refit"


class JobResult(LedgerRecord, frozen=True):
    job: int = field(name="job")
    kind: JobKind = field(name="kind")
    outcome: Outcome = field(name="outcome")
    detail: str = field(name="detail")
    time: float = field(name="time")
    version: str | None = field(name="version", default=None)
    gates: tuple[Gate, ...] = field(name="gates", default=())


class Pause(LedgerRecord, frozen=True):
    until: float = field(name="until")
    actor: str = field(name="actor")
    reason: str = field(name="reason")


class Setback(LedgerRecord, frozen=True):
    """What is remembered of automatic refits that came to nothing under the present pin."""

    time: float = field(name="time")
    # Requests in a row that ended before they spent any budget.
    false_starts: int = field(name="false_starts", default=0)
    level: float | None = field(name="level", default=None)  # the error that was measured
    # No better axes were found: wait until the error moves by this factor.
    margin: float | None = field(name="margin", default=None)
    offsets: dict[int, int] = field(name="offsets", default_factory=dict)  # rows before these have been tried


class GenerationRef(LedgerRecord, frozen=True):
    key: str = field(name="key")
    time: float = field(name="time")
    rows: int = field(name="rows")
    rejected: int = field(name="rejected")
    supersedes: bool = field(name="supersedes")  # an earlier snapshot, whose grace period began at `time`


class RetainedVersion(LedgerRecord, frozen=True):
    """A version whose projections are retained."""

    sha256: str = field(name="sha256")  # of its artefact
    imported: bool = field(name="imported")  # it, or the model that it descends from
    generations: dict[str, GenerationRef] = field(name="generations", default_factory=dict)  # by target
    # When nothing needed it any more, and its grace period began.
    released_at: float | None = field(name="released_at", default=None)
    # The version with the same axes, whose generations serve this one too.
    shares: str | None = field(name="shares", default=None)
    entry: int | None = field(name="entry", default=None)  # the ledger entry that says why it was made


class Span(LedgerRecord, frozen=True):
    """Of record time."""

    since: float = field(name="since")
    until: float = field(name="until")

    def overlaps(self, other: "Span") -> bool:
        return self.since < other.until and other.since < self.until


class Reusable(LedgerRecord, frozen=True):
    """An automatic refit's version, to be tried again if its change comes back."""

    version: str = field(name="version")
    learnt: Span = field(name="learnt")


class Earlier(LedgerRecord, frozen=True):
    pin: str = field(name="pin")
    anchor: str | None = field(name="anchor")


class LedgerState(LedgerRecord, frozen=True):
    store_id: str = field(name="store_id", default="")
    pin: str | None = field(name="pin", default=None)
    pinned_at: float | None = field(name="pinned_at", default=None)
    anchor: str | None = field(name="anchor", default=None)
    previous: str | None = field(name="previous", default=None)  # pinned just before
    lineage: tuple[Earlier, ...] = field(name="lineage", default=())  # where rollbacks lead, the nearest last
    candidate: str | None = field(name="candidate", default=None)  # ready, and waiting for `promote`
    # The candidate is an automatic refit's, and holds back the next one.
    needs_approval: bool = field(name="needs_approval", default=False)
    versions: dict[str, RetainedVersion] = field(name="versions", default_factory=dict)
    job: Job | None = field(name="job", default=None)
    # An automatic refit that waits for rows, or holds; routine syncs go on meanwhile.
    waiting: Job | None = field(name="waiting", default=None)
    pause: Pause | None = field(name="pause", default=None)
    spent: tuple[float, ...] = field(name="spent", default=())  # when the last day's automatic refits ended
    setback: Setback | None = field(name="setback", default=None)
    scheduled: float = field(name="scheduled", default=0)  # the last cron time that was answered
    published: bool = field(name="published", default=True)  # the targets' convenience names follow the pin
    swept: float = field(name="swept", default=0)  # what was superseded before this time has been deleted
    last: JobResult | None = field(name="last", default=None)  # routine syncs aside
    sync_failure: JobResult | None = field(name="sync_failure", default=None)  # until a sync succeeds
    # The schedule pinned this version while the anchor still fitted.
    refreshed: bool = field(name="refreshed", default=False)
    # Made since the anchor was chosen, the newest last.
    reusable: tuple[Reusable, ...] = field(name="reusable", default=())
    ignored: tuple[Span, ...] = field(name="ignored", default=())  # incidents that nothing learns from, in time order

    @property
    def unaccepted(self) -> bool:
        """Whether the pin is an automatic refit's, which no person has accepted."""
        return self.pin != self.anchor

    @property
    def imported(self) -> bool:
        """Whether the pin was imported, or descends from a model that was."""
        return self.pin is not None and self.versions[self.pin].imported

    @property
    def holding(self) -> Job | None:
        return self.waiting if self.waiting and self.waiting.promote_at is not None else None

    def projected_as(self, version: str) -> str:
        """The name under which targets hold this version's projections."""
        record = self.versions.get(version)
        return record.shares if record and record.shares else version

    def generations(self, version: str | None) -> dict[str, GenerationRef]:
        record = self.versions.get(self.projected_as(version)) if version else None
        return record.generations if record else {}

    def paused(self, now: float) -> Pause | None:
        return self.pause if self.pause and now < self.pause.until else None


class Event(LedgerRecord, frozen=True):
    event: str = field(name="event")
    actor: str = field(name="actor")
    reason: str = field(name="reason")
    detail: str = field(name="detail", default="")
    version: str | None = field(name="version", default=None)
    job: int | None = field(name="job", default=None)
    routine: bool = field(name="routine", default=False)  # bookkeeping, which `history` leaves out unless asked
    gates: tuple[Gate, ...] = field(name="gates", default=())
    ended: tuple[JobResult, ...] = field(name="ended", default=())


class Entry(LedgerRecord, frozen=True):
    number: int = field(name="number")
    time: float = field(name="time")
    token: str = field(name="token")  # random, so that a writer knows its own entry after a retry
    event: Event = field(name="event")
    state: LedgerState = field(name="state")
