"""Bringing a model that a person fitted or imported into the store."""

import logging
from functools import partial

from monitor.config.root import Config
from monitor.errors import Refused
from monitor.jobs import operations
from monitor.jobs.client import Report, require_targets, submit_job, wait_for_job
from monitor.jobs.lease import identity
from monitor.model.model import Model
from monitor.refit.policy import needs
from monitor.store.records import Job, JobSpec
from monitor.store.store import Store
from monitor.targets.registry import open_targets

log = logging.getLogger(__name__)

_MAX_TURNS = 20


def add_model(
    store: Store, config: Config, model: Model, *, promote: bool, reason: str, report: Report = lambda status: None
) -> str:
    """Store a version and sync the targets for it. It is pinned if it is the first, or with `promote`."""
    state = store.state()
    require_targets(config, state)
    for target in open_targets(config):
        target.check(model.features, state.store_id or None)
    if not state.store_id:
        store.verify()
    version = store.add_version(model)
    job = _queue(
        store, config, JobSpec("fit", version=version, promote=promote, needs=needs(config.reproject)), reason, report
    )
    result = wait_for_job(store, config, job, True, report)
    if result.outcome not in ("promoted", "proposed"):
        raise Refused(f"{version} is stored but not ready ({result.detail}); `driftmon promote {version}` tries again")
    return version


def _queue(store: Store, config: Config, spec: JobSpec, reason: str, report: Report) -> Job:
    """A fit may have taken hours, so it waits for its turn rather than being turned away."""
    record = store.describe(spec.version or "", store.state())
    submit = partial(operations.submit, spec=spec, by=operations.Author(identity(), reason), record=record)
    for _ in range(_MAX_TURNS):
        try:
            return submit_job(store, spec, submit)
        except operations.Busy as busy:
            log.warning("waiting for job %d (%s by %s)", busy.job.id, busy.job.spec.kind, busy.job.actor)
            # Only another fit is taken over: it is as heavy as this one, and there may be no worker yet.
            here = busy.job.spec.kind == "fit" or config.refit.runner == "inline"
            wait_for_job(store, config, busy.job, here, report)
    return submit_job(store, spec, submit)
