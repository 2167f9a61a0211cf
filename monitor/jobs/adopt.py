"""Bringing a model that a person fitted or imported into the store."""

import logging
from functools import partial

from monitor.config.root import Config
from monitor.errors import Refused
from monitor.jobs import orders
from monitor.jobs.attend import Report, attend, hand_in, require_targets
from monitor.jobs.lease import identity
from monitor.jobs.policy import needs
from monitor.jobs.targets.open import open_targets
from monitor.model.model import Model
from monitor.store.records import Job, Order
from monitor.store.store import Store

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
    job = _queue(store, config, Order("fit", version=version, promote=promote, needs=needs(config)), reason, report)
    result = attend(store, config, job, True, report)
    if result.outcome not in ("promoted", "proposed"):
        raise Refused(f"{version} is stored but not ready ({result.detail}); `driftmon promote {version}` tries again")
    return version


def _queue(store: Store, config: Config, order: Order, reason: str, report: Report) -> Job:
    """A fit may have taken hours, so it waits for its turn rather than being turned away."""
    record = store.describe(order.version or "", store.state())
    submit = partial(orders.submit, order=order, by=orders.Author(identity(), reason), record=record)
    for _ in range(_MAX_TURNS):
        try:
            return hand_in(store, order, submit)
        except orders.Busy as busy:
            log.warning("waiting for job %d (%s by %s)", busy.job.id, busy.job.order.kind, busy.job.actor)
            # Only another fit is taken over: it is as heavy as this one, and there may be no worker yet.
            here = busy.job.order.kind == "fit" or config.refit.runner == "inline"
            attend(store, config, busy.job, here, report)
    return hand_in(store, order, submit)
