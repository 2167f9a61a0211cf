"""The recall that a runner measures, on real embeddings."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.neighbors import NearestNeighbors

import monitor
from monitor.jobs.adopt import add_model
from monitor.refit.recall import Search
from monitor.store.status import store_status
from monitor.targets.parquet import samples
from tests.support.stores import CORPUS, Site
from tests.support.targets import ParquetPlace, model, vector_array, vectors


@pytest.mark.parametrize("metric", ["l2", "cosine", "inner_product"])
def test_recall_agrees_with_a_plain_search_by_each_metric(metric):
    raw = vectors(50, seed=1) + 2, vectors(400, seed=1) + 2.5
    projected = [model().transform(rows) for rows in raw]

    def best(queries, corpus):
        if metric == "inner_product":
            return np.argsort(-queries @ corpus.T)[:, :10]
        return NearestNeighbors(n_neighbors=10, metric=metric).fit(corpus).kneighbors(queries)[1]

    expected = np.mean([np.isin(*pair) for pair in zip(best(*raw), best(*projected), strict=True)])
    assert Search(model().pca, metric, *raw).recall(*projected) == pytest.approx(expected, abs=0.005)


def test_recall_falls_on_a_new_topic_and_its_baseline_does_not(tmp_path, shared_data):
    old, new = (
        np.stack(pq.read_table(shared_data / "embeddings" / f"{name}.parquet")["embedding"].to_numpy())
        for name in ("banking", "travel_dining")
    )
    site = Site(tmp_path, reproject=[CORPUS])
    (tmp_path / "corpus").mkdir()

    def measure(name=None, documents=None, queries=()):
        if name:
            table = pa.table({"id": [f"{name}{i}" for i in range(len(documents))], "x": vector_array(documents)})
            pq.write_table(table, tmp_path / f"corpus/{name}.parquet")
        if not site.state.pin:
            add_model(site.ledgered, site.settings, monitor.fit(documents, components=128), promote=True, reason="fit")
        site.append(msgspec.json.encode({"x": row.tolist()}) for row in queries)
        site.clock.offset += 900
        site.work()
        recall = store_status(site.ledgered).targets["corpus"].recall
        return {kind: each.baseline - each.value for kind, each in recall.items()}, recall["documents"].baseline

    falls, baseline = measure("old", old[:6000], old[6000:6500])
    assert baseline > 0.88
    assert max(falls.values()) < 0.02
    assert max(measure("more", old[7000:8000], old[8000:9000])[0].values()) < 0.02
    falls, later = measure("a new topic", new[:1000])  # whose name is the first, and not the last
    assert (falls["documents"] > 0.15, falls["queries"] < 0.02, later) == (True, True, baseline)
    assert measure(queries=new[1000:3000])[0]["queries"] > 0.15
    assert "on recent documents (baseline 0.9" in " ".join(site.cli("status")[1].split())


def test_a_quick_sample_of_a_large_input_comes_from_all_over(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "_READ_WHOLE_ROWS", 100)
    place = ParquetPlace(tmp_path, tmp_path)
    place.add(vectors(800))
    keys = {tuple(np.float32(row)): key for key, row in place.raw.items()}
    drawn = {keys[tuple(row)] for row in place.target().quick_sample(model().features, 80)}
    assert (len(drawn), {key // 100 for key in drawn}) == (80, set(range(8)))
