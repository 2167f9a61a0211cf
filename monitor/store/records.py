"""What a ledger entry holds. This is a released format: a field's name and meaning change only with its number."""

from typing import Literal

import msgspec

JobKind = Literal["refit", "fit", "promote", "rollback", "sync"]
Trigger = Literal["person", "drifted", "shifted", "schedule", "routine"]
Outcome = Literal[
    "promoted",
    "proposed",  # ready, and waiting for `promote`
    "rolled_back",
    "synced",
    "dismissed",  # the drift had passed
    "rejected",  # by another gate
    "refused",  # too few rows
    "expired",
    "cancelled",
    "failed",
]


class LedgerRecord(msgspec.Struct, frozen=True):
    """Times are in epoch seconds."""


class Gate(LedgerRecord, frozen=True):
    name: Literal["quality", "persistent", "better", "recall"]
    result: Literal["passed", "failed", "skipped", "overridden"]
    detail: str
    figures: dict[str, float] = {}


class JobSpec(LedgerRecord, frozen=True):
    """What was asked for. Equal orders share one job."""

    kind: JobKind
    trigger: Trigger = "person"
    version: str | None = None  # to pin, where the job fits none itself
    promote: bool = True  # false for a fit that is only to be made ready
    since: float | None = None  # record time
    until: float | None = None
    offsets: dict[int, int] = {}  # of the onset, in the partitions where they are known
    level: float | None = None  # the error that the watcher saw
    deferrals: int = 0  # how often it went back to waiting, because the data was still changing
    overrides: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # the requester's targets, all of which the runner must know
    targets: tuple[str, ...] | None = None  # to sync; None is all of them


class Claim(LedgerRecord, frozen=True):
    epoch: int  # the number of the entry that made the claim
    runner: str
    time: float
    lease: float  # seconds


class Job(LedgerRecord, frozen=True):
    id: int  # the number of the entry that requested it
    order: JobSpec
    actor: str
    reason: str
    requested_at: float
    parent: str | None  # the pin at that time
    candidate: str | None = None
    gates: tuple[Gate, ...] = ()
    claim: Claim | None = None
    started_at: float | None = None
    attempts: int = 0  # claims that were not given back

    @property
    def automatic(self) -> bool:
        return self.order.trigger != "person"


class JobResult(LedgerRecord, frozen=True):
    job: int
    kind: JobKind
    outcome: Outcome
    detail: str
    time: float
    version: str | None = None
    gates: tuple[Gate, ...] = ()


class Pause(LedgerRecord, frozen=True):
    until: float
    actor: str
    reason: str


class Setback(LedgerRecord, frozen=True):
    """What is remembered of automatic refits that came to nothing under the present pin."""

    time: float
    false_starts: int = 0  # requests in a row that ended before they spent any budget
    level: float | None = None  # the error that was measured
    margin: float | None = None  # no better axes were found: wait until the error moves by this factor
    offsets: dict[int, int] = {}  # rows before these have been tried


class GenerationRef(LedgerRecord, frozen=True):
    key: str
    time: float
    rows: int
    rejected: int
    supersedes: bool  # an earlier snapshot, whose grace period began at `time`


class RetainedVersion(LedgerRecord, frozen=True):
    """A version whose projections are retained."""

    sha256: str  # of its artefact
    imported: bool  # it, or the model that it descends from
    generations: dict[str, GenerationRef] = {}  # by target
    released_at: float | None = None  # when nothing needed it any more, and its grace period began


class Earlier(LedgerRecord, frozen=True):
    pin: str
    anchor: str | None


class LedgerState(LedgerRecord, frozen=True):
    store_id: str = ""
    pin: str | None = None
    pinned_at: float | None = None
    anchor: str | None = None
    previous: str | None = None  # pinned just before
    lineage: tuple[Earlier, ...] = ()  # where rollbacks lead, the nearest last
    candidate: str | None = None  # ready, and waiting for `promote`
    needs_approval: bool = False  # the candidate is an automatic refit's, and holds back the next one
    versions: dict[str, RetainedVersion] = {}
    job: Job | None = None
    waiting: Job | None = None  # an automatic refit that has not begun; routine syncs go on meanwhile
    pause: Pause | None = None
    spent: tuple[float, ...] = ()  # when the last day's automatic refits ended
    setback: Setback | None = None
    scheduled: float = 0  # the last cron time that was answered
    published: bool = True  # the targets' convenience names follow the pin
    swept: float = 0  # what was superseded before this time has been deleted
    last: JobResult | None = None  # routine syncs aside
    sync_failure: JobResult | None = None  # until a sync succeeds

    def generations(self, version: str | None) -> dict[str, GenerationRef]:
        return self.versions[version].generations if version in self.versions and version else {}

    def paused(self, now: float) -> Pause | None:
        return self.pause if self.pause and now < self.pause.until else None


class Event(LedgerRecord, frozen=True):
    event: str
    actor: str
    reason: str
    detail: str = ""
    version: str | None = None
    job: int | None = None
    routine: bool = False  # bookkeeping, which `history` leaves out unless asked
    gates: tuple[Gate, ...] = ()
    ended: tuple[JobResult, ...] = ()


class Entry(LedgerRecord, frozen=True):
    number: int
    time: float
    token: str  # random, so that a writer knows its own entry after a retry
    event: Event
    state: LedgerState
