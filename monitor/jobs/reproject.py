"""Every write to a target, and every deletion. Each happens under a lease."""

from collections.abc import Sequence
from functools import partial

from monitor.errors import DriftmonError, Refused
from monitor.jobs import state_machine
from monitor.jobs.lease import Lease, Stopped
from monitor.store.generation import Generation
from monitor.store.records import GenerationRef
from monitor.targets.base import Fence, Target


class Reprojector:
    def __init__(self, lease: Lease, job: int, targets: Sequence[Target]) -> None:
        self._lease = lease
        self._store = lease.store
        self._targets = targets
        store_id = lease.with_retries(lease.state).store_id
        self._fence = Fence(store_id, job, lease.epoch, lease.check, lease.progress)

    def build(self, version: str) -> None:
        """Make a version ready in all the targets."""
        for target in self._targets:
            self._sync(target, version)

    def upkeep(self, pin: str, names: Sequence[str] | None, horizon: float, sweep_every: float = 0) -> float:
        """Catch up the named targets, publish all, and delete what was let go before `horizon`, or a little before.

        One target's failure does not hold back the others, but nothing is deleted until all are in order. A sweep
        reads every kept generation, so a catch-up makes none within `sweep_every` of the last. Returns its horizon.
        """
        failures = []
        for target in self._targets:
            try:
                if names is None or target.name in names:
                    self._sync(target, pin)
                self._lease.with_retries(partial(self._publish, target, pin))
            except (state_machine.LeaseLost, Stopped):
                raise
            except DriftmonError as error:
                failures.append(str(error) if repr(target.name) in str(error) else f"target {target.name!r}: {error}")
        if failures:
            raise Refused("; ".join(failures))
        swept = self._lease.with_retries(self._lease.state).swept
        if names and 0 <= horizon - swept < sweep_every:
            return swept
        self._lease.step("removing old generations")
        self._lease.commit(partial(state_machine.retire, epoch=self._lease.epoch, horizon=horizon))
        self._lease.with_retries(partial(self._sweep, horizon))
        return horizon

    def _sync(self, target: Target, version: str) -> None:
        lease, store = self._lease, self._store
        lease.step(f"projecting {target.name} with {version}")
        state = lease.with_retries(lease.state)
        ref = before = state.generations(version).get(target.name)
        previous = lease.with_retries(partial(store.generations.get, before)) if before else None
        model = lease.with_retries(partial(store.model, state.projected_as(version), state))
        began = store.clock()
        generation = lease.with_retries(partial(target.sync, model, previous, self._fence))
        if not ref or generation != previous:
            ref = lease.with_retries(lambda: store.generations.add(generation, before, lease.epoch, store.clock()))
            lease.commit(partial(state_machine.built, epoch=lease.epoch, version=version, target=target.name, ref=ref))
        lease.with_retries(partial(self._record, ref, began))

    def _record(self, ref: GenerationRef, began: float) -> None:
        versions, notes = self._lease.state().versions.values(), self._store.notes
        named = {each.key for version in versions for each in version.generations.values()}
        notes.record_syncs({key: time for key, time in notes.syncs().items() if key in named} | {ref.key: began})

    def _publish(self, target: Target, pin: str) -> None:
        if ref := self._lease.state().generations(pin).get(target.name):
            target.publish(self._store.generations.get(ref), self._fence)

    def _sweep(self, horizon: float) -> None:
        kept: dict[str, dict[str, Generation]] = {target.name: {} for target in self._targets}
        for version in self._lease.state().versions.values():
            for name, ref in version.generations.items():
                kept.setdefault(name, {}).update(self._store.generations.retained(ref, horizon))
        for target in self._targets:
            target.sweep(list(kept[target.name].values()), self._fence)
        self._store.generations.sweep({key for found in kept.values() for key in found}, self._lease.epoch)
