"""Carries one claimed job to its outcome. A successor begins here too, and skips what the ledger says is done."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from monitor.errors import DriftmonError, Refused, Unavailable
from monitor.jobs import retention, state_machine
from monitor.jobs.lease import Lease, Stopped
from monitor.jobs.reproject import Reprojector
from monitor.memory import return_freed
from monitor.refit.offsets import TooFewRows
from monitor.refit.readback import Readback
from monitor.refit.settings import LoopSettings
from monitor.store.records import Job, LedgerState
from monitor.targets.base import Target

if TYPE_CHECKING:
    from monitor.refit.pipeline import Declined, Deferred, Passed

log = logging.getLogger(__name__)


class Execution:
    def __init__(
        self,
        job: Job,
        lease: Lease,
        settings: LoopSettings,
        open_readback: Callable[[], Readback],
        open_targets: Callable[[], Sequence[Target]],
    ) -> None:
        self._job, self._lease, self._store, self._settings = job, lease, lease.store, settings
        self._open_readback, self._open_targets = open_readback, open_targets

    def run(self) -> None:
        try:
            self._conclude()
        except state_machine.LeaseLost as error:
            log.warning("leaving job %d: %s", self._job.id, error)
        except Stopped:
            with contextlib.suppress(state_machine.LeaseLost, Unavailable):  # then the lease simply lapses
                self._store.ledger.append(partial(state_machine.release, epoch=self._lease.epoch))

    def _conclude(self) -> None:
        give_up = partial(state_machine.give_up, epoch=self._lease.epoch)
        try:
            self._carry_out()
        except (state_machine.LeaseLost, Stopped):
            raise
        except DriftmonError as error:
            self._lease.commit(
                partial(give_up, outcome="refused" if isinstance(error, TooFewRows) else "failed", detail=str(error))
            )
        except Exception as error:
            # Only the type is recorded, since an unforeseen message may hold a row or a secret.
            detail = f"its runner met an unexpected {type(error).__name__}; see that runner's log"
            self._lease.commit(partial(give_up, outcome="failed", detail=detail))
            raise

    def _carry_out(self) -> None:
        job, lease, targets = self._job, self._lease, self._open_targets()
        names = tuple(target.name for target in targets)
        if unknown := [name for name in job.spec.needs if name not in names]:
            raise Refused(
                f"its runner's config lacks the target {', '.join(unknown)}, which the job was requested for; "
                "give the command and the runner the same `reproject`"
            )
        reprojector = Reprojector(lease, job.id, targets)
        if job.spec.kind == "sync" and job.parent:
            pin, horizon = self._state().projected_as(job.parent), lease.with_retries(self._horizon)
            horizon = reprojector.upkeep(pin, job.spec.targets, horizon, self._settings.refit.sync_every)
            lease.commit(partial(state_machine.synced, epoch=lease.epoch, horizon=horizon))
        elif version := job.candidate or self._make_candidate(targets):
            state = self._state()
            if job.spec.kind == "accept":  # the projections stay as they are, and routine syncs go on with them
                names = tuple(state.generations(version))
            else:
                reprojector.build(state.projected_as(version))
            self._finish(state, version, names)

    def _finish(self, state: LedgerState, version: str, targets: tuple[str, ...]) -> None:
        lease, config = self._lease, self._settings.refit
        job = state_machine.held(state, lease.epoch)
        passed = all(gate.result != "failed" for gate in job.gates)
        approved = not job.automatic or (passed and config.mode_for(state.versions[version].imported) == "auto")
        if approved and job.alerting_since is not None and job.promote_at is None and config.promote_after:
            lease.commit(partial(state_machine.hold, epoch=lease.epoch, seconds=float(config.promote_after)))
        else:
            lease.commit(partial(state_machine.finish, epoch=lease.epoch, targets=targets, approved=approved))

    def _state(self) -> LedgerState:
        return self._lease.with_retries(self._lease.state)

    def _horizon(self) -> float:
        """A person's sync trusts the clock, since it may be all that ever runs on this store."""
        now, config = self._store.clock(), self._settings.refit
        if self._job.automatic:
            return retention.horizon(self._store.notes.maintenance(), now, config)
        return now - config.grace

    def _make_candidate(self, targets: Sequence[Target]) -> str | None:
        """Returns the stored candidate, or ends the job."""
        from monitor.refit.pipeline import Declined, Deferred  # the solvers are slow to import, and a sync needs none

        lease, state = self._lease, self._state()
        result = lease.with_retries(partial(self._attempt, state, targets))
        if isinstance(result, Deferred):
            lease.commit(partial(state_machine.defer, epoch=lease.epoch, offsets=result.offsets))
            return None
        if isinstance(result, Declined):
            give_up = partial(state_machine.give_up, epoch=lease.epoch, outcome=result.outcome, detail=result.detail)
            lease.commit(partial(give_up, gates=result.gates, setback=result.setback(self._store.clock())))
            return None
        return self._stage(state, result)

    def _attempt(self, state: LedgerState, targets: Sequence[Target]) -> "Passed | Declined | Deferred":
        from monitor.refit.acceptance import try_accept
        from monitor.refit.pipeline import RefitPipeline

        store, spec = self._store, self._job.spec
        with contextlib.closing(self._open_readback()) as readback:
            if spec.kind == "accept":
                pin = store.model(store.pin(state), state)
                return try_accept(self._settings, pin, state, spec, readback, self._lease)
            return RefitPipeline(self._settings, store, state, spec, readback, targets, self._lease).run()

    def _stage(self, state: LedgerState, passed: "Passed") -> str:
        job, lease, store, existing = self._job, self._lease, self._store, passed.candidate.version
        return_freed()
        lease.step("storing the candidate")
        version = existing or lease.with_retries(partial(store.add_version, passed.candidate))
        record = lease.with_retries(partial(store.describe, version, state))
        if job.spec.kind == "accept" and not existing and state.generations(state.pin):
            record = replace(record, shares=state.projected_as(store.pin(state)))
        alerting_since = None
        if job.automatic and passed.ends_alert:
            # The request says nothing of how long a change that came after it has alerted.
            alerting_since = job.requested_at if passed.since_onset else store.clock()
        stage = partial(state_machine.stage, epoch=lease.epoch, version=version, record=record, gates=passed.gates)
        lease.commit(partial(stage, new=not existing, alerting_since=alerting_since))
        return version
