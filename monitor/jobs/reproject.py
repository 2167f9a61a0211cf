"""Every write to a target, and every deletion. Each happens under a lease."""

from collections.abc import Sequence
from functools import partial

from monitor.errors import DriftmonError, Refused
from monitor.jobs import state_machine
from monitor.jobs.lease import Lease, Stopped
from monitor.store.generation import Generation
from monitor.targets.base import Fence, Target


class Reprojector:
    def __init__(self, tenure: Lease, job: int, targets: Sequence[Target]) -> None:
        self._tenure = tenure
        self._store = tenure.store
        self._targets = targets
        store_id = tenure.patiently(tenure.state).store_id
        self._lease = Fence(store_id, job, tenure.epoch, tenure.check, tenure.progress)

    def build(self, version: str) -> None:
        """Make a version ready in all the targets."""
        for target in self._targets:
            self._sync(target, version)

    def upkeep(self, pin: str, names: Sequence[str] | None, horizon: float) -> None:
        """Catch up the named targets, publish all, and delete what was let go before `horizon`.

        One target's failure does not hold back the others, but nothing is deleted until all are in order.
        """
        failures = []
        for target in self._targets:
            try:
                if names is None or target.name in names:
                    self._sync(target, pin)
                self._tenure.patiently(partial(self._publish, target, pin))
            except (state_machine.Lost, Stopped):
                raise
            except DriftmonError as error:
                failures.append(str(error) if repr(target.name) in str(error) else f"target {target.name!r}: {error}")
        if failures:
            raise Refused("; ".join(failures))
        self._tenure.step("removing old generations")
        self._tenure.commit(partial(state_machine.retire, epoch=self._tenure.epoch, horizon=horizon))
        self._tenure.patiently(partial(self._sweep, horizon))

    def _sync(self, target: Target, version: str) -> None:
        tenure, store = self._tenure, self._store
        tenure.step(f"projecting {target.name} with {version}")
        state = tenure.patiently(tenure.state)
        before = state.generations(version).get(target.name)
        previous = tenure.patiently(partial(store.generations.get, before)) if before else None
        model = tenure.patiently(partial(store.model, version, state))
        generation = tenure.patiently(partial(target.sync, model, previous, self._lease))
        if generation != previous:
            ref = tenure.patiently(lambda: store.generations.add(generation, before, tenure.epoch, store.clock()))
            tenure.commit(
                partial(state_machine.built, epoch=tenure.epoch, version=version, target=target.name, ref=ref)
            )

    def _publish(self, target: Target, pin: str) -> None:
        if ref := self._tenure.state().generations(pin).get(target.name):
            target.publish(self._store.generations.get(ref), self._lease)

    def _sweep(self, horizon: float) -> None:
        kept: dict[str, dict[str, Generation]] = {target.name: {} for target in self._targets}
        for version in self._tenure.state().versions.values():
            for name, ref in version.generations.items():
                kept.setdefault(name, {}).update(self._store.generations.retained(ref, horizon))
        for target in self._targets:
            target.sweep(list(kept[target.name].values()), self._lease)
        self._store.generations.sweep({key for found in kept.values() for key in found}, self._tenure.epoch)
