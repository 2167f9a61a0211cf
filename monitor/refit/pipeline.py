"""A refit up to its verdict: read, fit, and pass the gates. It writes nothing, so it is also the dry run."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from monitor.arrays import sample
from monitor.config.root import Config
from monitor.detection.verdict import Verdict
from monitor.model.detector import judge
from monitor.model.model import Model
from monitor.model.refit import refit
from monitor.refit import gates
from monitor.refit.policy import MOVED
from monitor.refit.sampling import RefitSample, sample_refit_rows
from monitor.schema.features import Matrix
from monitor.store.records import Gate, JobSpec, Outcome, Setback
from monitor.targets.base import Target

log = logging.getLogger(__name__)

# Data that never comes to rest is refitted in the end, if the gates allow.
MAX_DEFERRALS = 8


class Observer(Protocol):
    """Either call may raise to end the attempt."""

    def step(self, text: str) -> None: ...

    def progress(self, done: int, total: int) -> None: ...


@dataclass(frozen=True)
class Declined:
    gates: tuple[Gate, ...]
    outcome: Outcome
    detail: str
    setback: Callable[[float], Setback | None]  # given the time


@dataclass(frozen=True)
class Deferred:
    offsets: dict[int, int]  # from which to wait for rows again


@dataclass(frozen=True)
class Passed:
    gates: tuple[Gate, ...]
    candidate: Model


def try_refit(
    config: Config,
    parent: Model,
    spec: JobSpec,
    setback: Setback | None,
    targets: Sequence[Target],
    observer: Observer,
) -> Passed | Declined | Deferred:
    observer.step("reading rows back")
    read = sample_refit_rows(config, parent, spec, setback, observer.progress)
    newest = judge(parent, read.held_out, config.detect)
    lasting = _weigh(gates.persistent(parent, read.held_out, newest, spec.trigger, config), spec)
    if lasting.result == "failed" and newest.finding != "broken":
        return Declined((lasting,), "dismissed", lasting.detail, lambda now: None)
    found = (lasting, _weigh(gates.quality(parent, read.rows, newest, config), spec))
    if found[-1].result == "failed":
        return _rejected(found, read, newest)
    if read.unsettled and spec.trigger in ("drifted", "shifted") and spec.deferrals < MAX_DEFERRALS:
        return Deferred(read.unsettled)
    if read.unsettled:
        log.warning(
            "the data is still changing, or has only just stopped, so the fit has only the newest %s rows. "
            "Refit again once there are more",
            f"{len(read.rows):,}",
        )
    candidate, after = _fit_and_check(config, parent, spec, read, targets, observer)
    if spec.trigger == "schedule" and after[0].result == "failed" and newest.finding == "healthy":
        return Declined(found + after, "dismissed", f"{parent.version} still fits: {after[0].detail}", lambda now: None)
    if any(gate.result == "failed" for gate in after):
        return _rejected(found + after, read, newest)
    return Passed(found + after, candidate)


def _fit_and_check(
    config: Config, parent: Model, spec: JobSpec, read: RefitSample, targets: Sequence[Target], observer: Observer
) -> tuple[Model, tuple[Gate, Gate]]:
    """The candidate, with what its `better` and `recall` gates found."""
    live = read.training
    stored = _sample(targets, parent, len(live), observer)
    observer.step(f"fitting on {len(live):,} live rows")
    candidate = refit(parent, live, _mix(list(stored.values()), len(live)), ranges=read.ranges)
    observer.step("checking the candidate")
    return candidate, (
        _weigh(gates.better(candidate, parent, read.held_out, spec.trigger, config), spec),
        _weigh(gates.recall(candidate, parent, stored, read.held_out, config), spec),
    )


def _weigh(gate: Gate, spec: JobSpec) -> Gate:
    """Apply what a person or the schedule may skip or override."""
    skipped = {"person": ("persistent", "better"), "schedule": ("persistent",)}.get(spec.trigger, ())
    if gate.name in skipped:
        would = "would pass" if gate.result == "passed" else "would fail"
        return replace(gate, result="skipped", detail=f"{would}: {gate.detail}")
    return replace(gate, result="overridden") if gate.result == "failed" and gate.name in spec.overrides else gate


def _rejected(found: tuple[Gate, ...], read: RefitSample, newest: Verdict) -> Declined:
    gate = next(gate for gate in found if gate.result == "failed" and gate.name != "persistent")
    advice = "" if gate.name == "better" else f"; `driftmon refit --override {gate.name}` refits all the same"
    level = margin = None
    if gate.figures.get("ratio", 0) > gate.figures.get("max_ratio", 0):
        error, advice = newest.readings["error"], "; `driftmon refit` accepts the present level as normal"
        level, margin = error.value, max(MOVED, error.limit / error.baseline if error.baseline else 0)
    detail = f"the {gate.name} gate failed: {gate.detail}{advice}"
    return Declined(found, "rejected", detail, lambda now: Setback(now, 0, level, margin, read.ends))


def _sample(targets: Sequence[Target], parent: Model, live: int, observer: Observer) -> dict[str, Matrix]:
    found = {}
    for target in targets:
        observer.step(f"sampling {target.name}")
        count = max(live // len(targets), gates.RECALL_CORPUS + gates.RECALL_QUERIES)
        vectors = target.sample(parent.features, count)
        if vectors is not None and len(vectors):
            found[target.name] = vectors
    return found


def _mix(samples: Sequence[Matrix], live: int) -> Matrix | None:
    """As many stored rows as live ones, so that the new axes serve both what is indexed and what is asked."""
    return np.concatenate([sample(vectors, live // len(samples)) for vectors in samples]) if samples else None
