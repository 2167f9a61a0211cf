"""Carries one claimed job to its outcome. A successor begins here too, and skips what the ledger says is done."""

import contextlib
import logging
import threading
from collections.abc import Sequence
from functools import partial

from monitor.config.root import Config
from monitor.errors import DriftmonError, Refused, Unavailable
from monitor.jobs import retention, state_machine
from monitor.jobs.lease import Lease, Stopped
from monitor.jobs.reproject import Reprojector
from monitor.refit.offsets import TooFewRows
from monitor.store.records import Claim, Job
from monitor.store.store import Store
from monitor.targets.base import Target
from monitor.targets.registry import open_targets

log = logging.getLogger(__name__)


def execute(store: Store, config: Config, job: Job, claim: Claim, stop: threading.Event) -> None:
    with Lease(store, claim, stop, config.refit.retry_for) as lease:
        try:
            _conclude(lease, config, job)
        except state_machine.Lost as error:
            log.warning("leaving job %d: %s", job.id, error)
        except Stopped:
            with contextlib.suppress(state_machine.Lost, Unavailable):  # then the lease simply lapses
                store.ledger.append(partial(state_machine.release, epoch=claim.epoch))


def _conclude(lease: Lease, config: Config, job: Job) -> None:
    give_up = partial(state_machine.give_up, epoch=lease.epoch)
    try:
        _carry_out(lease, config, job)
    except (state_machine.Lost, Stopped):
        raise
    except DriftmonError as error:
        lease.commit(
            partial(give_up, outcome="refused" if isinstance(error, TooFewRows) else "failed", detail=str(error))
        )
    except Exception as error:
        # Only the type is recorded, since an unforeseen message may hold a row or a secret.
        detail = f"its runner met an unexpected {type(error).__name__}; see that runner's log"
        lease.commit(partial(give_up, outcome="failed", detail=detail))
        raise


def _carry_out(lease: Lease, config: Config, job: Job) -> None:
    targets = open_targets(config)
    names = tuple(target.name for target in targets)
    if unknown := [name for name in job.spec.needs if name not in names]:
        raise Refused(f"its runner's config lacks the target {', '.join(unknown)}, which the requester's lists")
    reprojector = Reprojector(lease, job.id, targets)
    if job.spec.kind == "sync" and job.parent:
        horizon = lease.patiently(partial(_horizon, lease.store, config, job))
        reprojector.upkeep(job.parent, job.spec.targets, horizon)
        lease.commit(partial(state_machine.synced, epoch=lease.epoch, horizon=horizon))
    elif version := job.candidate or _refit(lease, config, job, targets):
        reprojector.build(version)
        imported = lease.patiently(lease.state).versions[version].imported
        approved = not job.automatic or config.refit.mode_for(imported) == "auto"
        lease.commit(partial(state_machine.finish, epoch=lease.epoch, targets=names, approved=approved))


def _horizon(store: Store, config: Config, job: Job) -> float:
    """A person's sync trusts the clock, since it may be all that ever runs on this store."""
    now = store.clock()
    return retention.horizon(store.notes.survey(), now, config.refit) if job.automatic else now - config.refit.grace


def _refit(lease: Lease, config: Config, job: Job, targets: Sequence[Target]) -> str | None:
    """Returns the stored candidate, or ends the job."""
    from monitor.refit.pipeline import Declined, Deferred, try_refit  # the solvers are slow, and a sync needs none

    store, state = lease.store, lease.patiently(lease.state)
    parent = lease.patiently(partial(store.model, store.pin(state), state))
    attempt = lease.patiently(partial(try_refit, config, parent, job.spec, state.setback, targets, lease))
    if isinstance(attempt, Deferred):
        lease.commit(partial(state_machine.defer, epoch=lease.epoch, offsets=attempt.offsets))
        return None
    if isinstance(attempt, Declined):
        give_up = partial(state_machine.give_up, epoch=lease.epoch, outcome=attempt.outcome, detail=attempt.detail)
        lease.commit(partial(give_up, gates=attempt.gates, setback=attempt.setback(store.clock())))
        return None
    lease.step("storing the candidate")
    version = lease.patiently(partial(store.add_version, attempt.candidate))
    record = lease.patiently(partial(store.describe, version, state))
    lease.commit(partial(state_machine.stage, epoch=lease.epoch, version=version, record=record, gates=attempt.gates))
    return version
