"""A refit up to its verdict: read, fit, and pass the gates. It writes nothing, so it is also the dry run."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

from msgspec.structs import replace

from monitor.detection.verdict import Verdict
from monitor.memory import return_freed
from monitor.model.detector import judge
from monitor.model.model import Model
from monitor.model.refit import refit
from monitor.refit import gates, recall_gate
from monitor.refit.policy import MOVED
from monitor.refit.readback import Readback
from monitor.refit.recall import thinned
from monitor.refit.review import anchor_fits
from monitor.refit.sampling import RefitSample, earlier_rows, only_found, sample_refit_rows
from monitor.refit.settings import LoopSettings
from monitor.schema.rows import Rows
from monitor.store.records import Gate, JobSpec, LedgerState, Outcome, Setback
from monitor.store.store import Store
from monitor.targets.base import Target

log = logging.getLogger(__name__)

# Data that never comes to rest is refitted in the end, if the gates allow.
MAX_DEFERRALS = 8
_SKIPPED = {"person": ("persistent", "better", "sensitivity"), "schedule": ("persistent",)}


class Observer(Protocol):
    """Either call may raise to end the refit."""

    def step(self, text: str) -> None: ...

    def progress(self, done: int, total: int) -> None: ...


@dataclass(frozen=True)
class Declined:
    gates: tuple[Gate, ...]
    outcome: Outcome
    detail: str
    setback: Callable[[float], Setback | None] = lambda now: None  # given the time


@dataclass(frozen=True)
class Deferred:
    offsets: dict[int, int]  # from which to wait for rows again


@dataclass(frozen=True)
class Passed:
    gates: tuple[Gate, ...]  # of which only `sensitivity` can have failed
    candidate: Model  # it has a version if it is an earlier one, used again
    ends_alert: bool = False  # the parent does not find the newest rows healthy, and the candidate has learnt them
    since_onset: bool = True  # false if the rows changed again after the request


class RefitPipeline:
    def __init__(
        self,
        settings: LoopSettings,
        store: Store,
        state: LedgerState,
        spec: JobSpec,
        readback: Readback,
        targets: Sequence[Target],
        observer: Observer,
    ) -> None:
        self._settings, self._store, self._state, self._spec = settings, store, state, spec
        self._readback, self._targets, self._observer = readback, targets, observer
        self._parent = store.model(store.pin(state), state)
        self._anchor = store.model(state.anchor, state) if state.anchor and state.unaccepted else self._parent
        self._automatic = spec.trigger != "person"
        # A fault that grows by steps is small beside each parent, and shows only against the anchor.
        self._references = [self._parent, self._anchor] if self._automatic and state.unaccepted else [self._parent]

    def run(self) -> Passed | Declined | Deferred:
        read, spec, newest = self._read, self._spec, self._newest
        if self._automatic and self._state.unaccepted and self._anchor_fits():
            return Passed((), self._anchor)
        lasting = self._weigh(gates.persistent(self._parent, read.held_out, newest, spec.trigger, self._settings))
        if lasting.result == "failed" and newest.finding != "broken":
            return Declined((lasting,), "dismissed", lasting.detail)
        found = (lasting, self._weigh(self._quality()))
        if found[-1].result == "failed":
            return self._rejected(found)
        if read.unsettled and spec.trigger in ("drifted", "shifted") and spec.deferrals < MAX_DEFERRALS:
            return Deferred(read.unsettled)
        if read.unsettled:
            log.warning(
                "the data is still changing, or has only just stopped, so the fit has only the newest %s rows. "
                "Refit again once there are more",
                f"{len(read.rows):,}",
            )
        candidate, after = self._reuse() or self._fit()
        if spec.trigger == "schedule" and after[0].result == "failed" and newest.finding == "healthy":
            return Declined(found + after, "dismissed", f"{self._parent.version} still fits: {after[0].detail}")
        if _stopping(after):
            return self._rejected(found + after)
        since_onset = not spec.deferrals and read.left_out <= self._settings.window.rows
        return Passed(found + after, candidate, newest.finding != "healthy", since_onset)

    @cached_property
    def _read(self) -> RefitSample:
        self._step("reading rows back")
        models = self._parent, self._anchor
        return sample_refit_rows(
            self._readback, self._settings, *models, self._spec, self._state, self._observer.progress
        )

    @cached_property
    def _newest(self) -> Verdict:
        return judge(self._parent, self._read.held_out, self._settings.detect)

    @cached_property
    def _live(self) -> Rows:
        """The quality gate lets a few broken windows pass, but only a person may have them learnt."""
        rows = self._read.training
        if "quality" in self._spec.overrides:
            return rows
        for model in self._references:
            rows = only_found(model, rows, self._settings, ("healthy", "shifted", "drifted"))
        return rows

    @cached_property
    def _stored(self) -> dict[str, recall_gate.StoredSample]:
        earlier = partial(earlier_rows, self._readback, self._settings, self._parent, self._state, self._read.ranges)
        features, step = self._parent.features, self._step
        return recall_gate.sample_targets(self._targets, features, len(self._live), earlier, step)

    def _step(self, text: str) -> None:
        """One step's many small arrays leave holes that the next step's large ones do not fit."""
        return_freed()
        self._observer.step(text)

    def _quality(self) -> Gate:
        read, settings = self._read, self._settings
        newest = (judge(model, read.held_out, settings.detect) for model in self._references)
        found = [
            gates.quality(model, read.rows, verdict, settings)
            for model, verdict in zip(self._references, newest, strict=True)
        ]
        return next((gate for gate in found if gate.result == "failed"), found[0])

    def _anchor_fits(self) -> bool:
        verdict = judge(self._anchor, self._read.held_out, self._settings.detect)
        return anchor_fits([verdict], [self._newest], self._settings.refit.triggers, self._state.refreshed)

    def _reuse(self) -> tuple[Model, tuple[Gate, ...]] | None:
        """An earlier automatic version that finds the newest rows healthy, and passes the gates as a new one must."""
        versions = [each.version for each in reversed(self._state.reusable) if each.version != self._state.pin]
        for version in versions if self._automatic and self._newest.finding != "healthy" else ():
            model = self._store.model(version, self._state)
            fits = judge(model, self._read.held_out, self._settings.detect).finding == "healthy"
            if fits and not _stopping(found := self._check(model)):
                return model, found
        return None

    def _fit(self) -> tuple[Model, tuple[Gate, ...]]:
        live, components = self._live, self._spec.components or self._settings.refit.components
        stored = recall_gate.mix(self._stored, len(live))
        self._step(f"fitting on {len(live):,} live rows")
        candidate = refit(
            self._parent, live, stored, ranges=self._read.ranges, anchor=self._anchor, components=components
        )
        del stored  # the gates need few of them, and room for their own arrays
        self._stored = {name: each._replace(vectors=thinned(each.vectors)) for name, each in self._stored.items()}
        return candidate, self._check(candidate)

    def _check(self, candidate: Model) -> tuple[Gate, ...]:
        parent, held_out, settings, stored = self._parent, self._read.held_out, self._settings, self._stored
        self._step("checking the candidate")
        found = (
            gates.better(candidate, parent, held_out, self._spec.trigger, settings.detect),
            gates.sensitive_enough(candidate, self._anchor, settings),
            recall_gate.recall(candidate, parent, stored, held_out, settings.refit.recall_tolerance),
        )
        return tuple(map(self._weigh, found))

    def _weigh(self, gate: Gate) -> Gate:
        """Apply what a person or the schedule may skip or override."""
        if gate.name in _SKIPPED.get(self._spec.trigger, ()):
            would = "would pass" if gate.result == "passed" else "would fail"
            return replace(gate, result="skipped", detail=f"{would}: {gate.detail}")
        overridden = gate.result == "failed" and gate.name in self._spec.overrides
        return replace(gate, result="overridden") if overridden else gate

    def _rejected(self, found: tuple[Gate, ...]) -> Declined:
        gate, ends = _stopping(found)[0], self._read.ends
        advice = "" if gate.name == "better" else f"; `driftmon refit --override {gate.name}` refits all the same"
        level = margin = None
        if gate.figures.get("ratio", 0) > gate.figures.get("max_ratio", 0):
            error, advice = self._newest.readings["error"], "; `driftmon accept` counts the present level as normal"
            level, margin = error.value, max(MOVED, error.limit / error.baseline if error.baseline else 0)
        detail = f"the {gate.name} gate failed: {gate.detail}{advice}"
        return Declined(found, "rejected", detail, lambda now: Setback(now, 0, level, margin, ends))


def _stopping(found: Sequence[Gate]) -> list[Gate]:
    """The failures that reject a candidate. One of `sensitivity` only leaves it for a person to promote."""
    return [gate for gate in found if gate.result == "failed" and gate.name not in ("persistent", "sensitivity")]
