"""The recall gate, and the samples of stored vectors that it shares with the fit."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.arrays import blocks, sample
from monitor.config.targets import Metric
from monitor.model import assemble
from monitor.model.model import Model
from monitor.pca.solvers import rank
from monitor.refit.recall import CORPUS_ROWS, FEWEST_ROWS, QUERY_ROWS, Search, split
from monitor.schema.features import Features, Matrix
from monitor.schema.rows import Rows
from monitor.store.records import Gate
from monitor.targets.base import Target


class StoredSample(NamedTuple):
    vectors: Matrix
    metric: Metric
    stand_in: bool  # they are rows from before the drift, since the target has none to show


def sample_targets(
    targets: Sequence[Target],
    features: Features,
    live: int,
    earlier: Callable[[int], Matrix],
    step: Callable[[str], None],
) -> dict[str, StoredSample]:
    """`earlier` gives up to so many valid rows from before those of the refit, of which there are `live`."""
    found = {}
    for target in targets:
        step(f"sampling {target.name}")
        count = max(live // len(targets), CORPUS_ROWS + QUERY_ROWS)
        own = target.sample(features, count)
        if len(vectors := earlier(count) if own is None else own):
            found[target.name] = StoredSample(vectors, target.metric, own is None)
    return found


def mix(stored: Mapping[str, StoredSample], live: int) -> Matrix | None:
    """As many stored rows as live ones, so that the new axes serve both what is indexed and what is asked."""
    parts = [sample(each.vectors, live // len(stored)) for each in stored.values()]
    return np.concatenate(parts) if len(parts) > 1 else next(iter(parts), None)


def recall(candidate: Model, parent: Model, stored: Mapping[str, StoredSample], live: Rows, tolerance: float) -> Gate:
    """In each target's sample, the candidate finds the true ten nearest neighbours as often as its parent does."""
    figures: dict[str, float] = {}
    found, passed, floors = [], True, []
    for name, each in stored.items():
        if len(each.vectors) < FEWEST_ROWS:
            continue
        (queries, corpus), means = split(each.vectors), []
        kinds = {"stored": queries, "live": sample(live.valid().values, len(queries))}
        for role, model in ("parent", parent), ("candidate", candidate):
            searches = {kind: Search(model.pca, each.metric, rows, corpus) for kind, rows in kinds.items() if len(rows)}
            projected = model.transform(corpus)
            recalls = {kind: one.recall(model.transform(one.queries), projected) for kind, one in searches.items()}
            figures |= {f"{name}.{role}.{kind}": value for kind, value in recalls.items()}
            means.append(sum(recalls.values()) / len(recalls))
        floors.append((list(searches.values()), means[0] - tolerance))
        passed &= means[1] >= means[0] - tolerance
        if each.stand_in:  # no later measurement would show a loss here, so no gain on live rows makes up for one
            floors.append(([searches["stored"]], figures[f"{name}.parent.stored"] - tolerance))
            passed &= recalls["stored"] >= floors[-1][1]
        # The mean may hide a fall for one kind of query behind a gain for the other, so both are told.
        labels = {"stored": "rows from before the drift" if each.stand_in else "stored rows", "live": "live rows"}
        apart = [f"{figures[f'{name}.parent.{kind}']:.2f} to {recalls[kind]:.2f} on {labels[kind]}" for kind in recalls]
        found.append(f"{means[0]:.3f} to {means[1]:.3f} in {name} ({', '.join(apart)})")
    if not found:
        return Gate("recall", "skipped", "no target has vectors to sample, and no earlier rows stand in for them")
    detail = f"recall@10 goes from {', '.join(found)}"
    if passed:
        return Gate("recall", "passed", detail, figures)
    why = f"{candidate.k} components may be too few for both the old rows and the new"
    if k := _fewest_that_pass(candidate, floors):
        why, figures["components"] = f"{k} components would pass, as `driftmon refit --components {k}` keeps", k
    return Gate("recall", "failed", f"{detail}, a fall beyond refit.recall_tolerance: {why}", figures)


def _fewest_that_pass(candidate: Model, floors: list[tuple[list[Search], float]]) -> int | None:
    """From the axes that the candidate discarded. A truncated solver keeps hardly any."""
    pca = candidate.pca
    widest = replace(pca, k=min(rank(pca.eigenvalues) - 1, pca.omitted[0] or len(pca.axes)))
    if not (choices := range(candidate.k + 1, widest.k + 1)):
        return None
    gain = assemble.gain(widest, candidate.recipe)
    searched = {id(rows): rows for searches, _ in floors for one in searches for rows in (one.queries, one.corpus)}
    scores = {key: np.empty((len(rows), widest.k)) for key, rows in searched.items()}
    for key, rows in searched.items():
        for block in blocks(*rows.shape):
            scores[key][block] = widest.scores(rows[block]) * gain

    def recall_at(k: int, search: Search) -> float:
        return search.recall(scores[id(search.queries)][:, :k], scores[id(search.corpus)][:, :k])

    def passes(k: int) -> bool:
        return all(np.mean([recall_at(k, search) for search in searches]) >= floor for searches, floor in floors)

    return choices[bisect_left(choices, True, hi=len(choices) - 1, key=passes)] if passes(widest.k) else None
