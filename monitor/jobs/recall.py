"""Measures how well the pinned model serves search in each target, on recent queries and on recent documents."""

import logging
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from monitor.arrays import sample
from monitor.config.source import SourceConfig
from monitor.config.targets import Metric
from monitor.errors import DriftmonError
from monitor.formats.decoder import decode_batch, open_decoder
from monitor.model.model import Model
from monitor.refit.recall import CORPUS_ROWS, FEWEST_ROWS, QUERY_ROWS, Search, split
from monitor.schema.features import Features, Matrix
from monitor.sources.open import open_replay
from monitor.sources.sampling import newest, read_sample
from monitor.store.generation import Generation
from monitor.store.heartbeats import Recall, RecallReport
from monitor.store.records import LedgerState
from monitor.store.store import Store
from monitor.targets.base import Target
from monitor.targets.project import usable

log = logging.getLogger(__name__)

_RECENT_MESSAGES = 2000


def measure_recall(store: Store, source: SourceConfig, state: LedgerState, targets: Sequence[Target]) -> None:
    """Records what can be measured. Any other figure stays as it was, with its time, until the anchor changes."""
    last, refs, now = store.notes.recall(), state.generations(state.pin), store.clock()
    earlier = last.targets if last and last.anchor == state.anchor else {}
    model = store.model(store.pin(state), state)
    queries, found = _recent_queries(source, model.features), {}
    for target in (target for target in targets if target.name in refs):
        found[target.name] = known = dict(earlier.get(target.name, {}))
        try:
            measured = _measure(model, target, store.generations.get(refs[target.name]), queries, now)
        except DriftmonError as error:
            log.warning("cannot measure recall in the target %s: %s", target.name, error)
        else:
            known |= {kind: _beside(new, known.get(kind)) for kind, new in measured.items()}
    store.notes.record_recall(RecallReport(now, state.pinned_at, state.anchor, found))


def _measure(model: Model, target: Target, generation: Generation, queries: Matrix, now: float) -> dict[str, Recall]:
    stored = target.quick_sample(model.features, CORPUS_ROWS + QUERY_ROWS)
    if stored is None or len(stored) < FEWEST_ROWS:
        return {}
    found = {}
    if len(queries) >= FEWEST_ROWS:
        value = _recall(model, target.metric, queries, stored)
        found["queries"] = Recall(value, value, now, len(stored))
    recent = target.recent(model.features, generation, 2 * QUERY_ROWS)
    if recent is not None and len(recent) >= FEWEST_ROWS:
        # Half of them join the corpus, since a sample of a large one would hold none of their neighbours.
        value = _recall(model, target.metric, recent[::2], np.concatenate([stored, recent[1::2]]))
        found["documents"] = Recall(value, max(value, _recall(model, target.metric, *split(stored))), now, len(stored))
    return {kind: each for kind, each in found.items() if not np.isnan(each.value)}


def _beside(new: Recall, old: Recall | None) -> Recall:
    """The baseline stays, unless it was taken on a much smaller corpus, in which neighbours are easier to find."""
    if old is None or new.baseline_rows > 2 * old.baseline_rows:
        return new
    return Recall(new.value, old.baseline, new.time, old.baseline_rows)


def _recall(model: Model, metric: Metric, queries: Matrix, corpus: Matrix) -> float:
    """Each distinct row is in the corpus once and no query is, since ties say nothing. NaN if too few are left."""
    asked = {row.tobytes() for row in queries.astype(np.float32)}
    distinct = {row.tobytes(): i for i, row in enumerate(corpus.astype(np.float32))}
    corpus = corpus[[i for row, i in distinct.items() if row not in asked]]
    if len(corpus) < FEWEST_ROWS // 2:
        return float("nan")
    return Search(model.pca, metric, queries, corpus).recall(model.transform(queries), model.transform(corpus))


def _recent_queries(source: SourceConfig, features: Features) -> Matrix:
    parts: list[Matrix] = [np.empty((0, features.width), np.float32)]
    try:
        if source.kafka or source.file:
            decoder = open_decoder(source, features.projected)
            with closing(open_replay(source)) as replay:
                offsets = newest(replay, replay.extent(), _RECENT_MESSAGES)
                for messages in read_sample(replay, offsets, _RECENT_MESSAGES):
                    parts.append(sample(usable(features, decode_batch(decoder, messages).rows), QUERY_ROWS))
    except DriftmonError as error:
        log.warning("cannot read recent queries, so their recall is not measured: %s", error)
    return sample(np.concatenate(parts), QUERY_ROWS)
