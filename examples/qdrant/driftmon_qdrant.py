"""An example plug-in: reads raw vectors from one Qdrant collection, and writes a collection for each version.

It is tested on the client's local mode only; it has not been run against a Qdrant server.
"""

import re
from contextlib import closing, contextmanager

import numpy as np
from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import ResponseHandlingException

import monitor

DISTANCES = {"l2": models.Distance.EUCLID, "cosine": models.Distance.COSINE, "inner_product": models.Distance.DOT}
PAGE = 256


class QdrantTarget(monitor.Target):
    def __init__(self, collection, url=None, api_key=None, path=None):
        if bool(url) == bool(path):
            raise monitor.DriftmonError("a qdrant target needs either `url` or `path`")
        self._collection, self._connection = collection, {"url": url, "api_key": api_key, "path": path}

    def check(self, features, store_id):
        with self._client() as client:
            return f"{client.count(self._collection).count:,} points in {self._collection}"

    def sample(self, features, count):
        with self._client() as client:
            anywhere = models.SampleQuery(sample=models.Sample.RANDOM)
            points = client.query_points(self._collection, query=anywhere, limit=count, with_vectors=True).points
        vectors = [point.vector for point in points if len(point.vector) == features.width and any(point.vector)]
        return np.array(vectors) if vectors else None

    def sync(self, model, previous, fence):
        # A new collection has its job in its name, so that a runner that wakes late sweeps away no later job's.
        name = previous.location if previous else f"{self._prefix(fence)}{model.version}_{fence.job}"
        with self._client() as client:
            if not client.collection_exists(name):
                client.create_collection(name, models.VectorParams(size=model.k, distance=DISTANCES[self.metric]))
            total, written, rejected = client.count(self._collection).count, set(), []
            for points in _pages(client, self._collection, with_vectors=True):
                fence.progress(len(written) + len(rejected), total)
                kept, projections, reasons = monitor.project_vectors(model, [point.vector for point in points])
                good = [point for point, keep in zip(points, kept, strict=True) if keep]
                ids, payloads = [point.id for point in good], [point.payload for point in good]
                fence.check()
                if ids:
                    client.upsert(name, models.Batch(ids=ids, vectors=projections.tolist(), payloads=payloads))
                written.update(ids)
                rejected += [str(points[i].id) for i in sorted(reasons)]
            if rejected and not written:
                raise monitor.DriftmonError(f"no point of {self._collection} can be projected by {model.version}")
            gone = [point.id for points in _pages(client, name) for point in points if point.id not in written]
            fence.check()
            if gone:
                client.delete(name, models.PointIdsList(points=gone))
            if (found := client.count(name).count) != len(written):
                raise monitor.DriftmonError(f"verification failed: {name} has {found} points, not {len(written)}")
        return monitor.Generation(model.version, name, len(written), len(rejected), tuple(rejected[:20]))

    def sweep(self, keep, fence):
        kept = {generation.location for generation in keep}
        with self._client() as client:
            for name in (each.name for each in client.get_collections().collections):
                ours = re.fullmatch(re.escape(self._prefix(fence)) + r"v\d+_(\d+)", name)
                if ours and int(ours[1]) < fence.job and name not in kept:
                    fence.check()
                    client.delete_collection(name)

    def _prefix(self, fence):
        return f"{self.name}_{fence.store_id}_"

    @contextmanager
    def _client(self):
        try:
            with closing(QdrantClient(**self._connection)) as client:
                if not client.collection_exists(self._collection):
                    raise monitor.DriftmonError(f"Qdrant has no collection {self._collection!r}")
                yield client
        except ResponseHandlingException as error:
            raise monitor.Unavailable(f"cannot reach Qdrant: {type(error.source).__name__}") from None


def _pages(client, collection, **options):
    offset = None
    while True:
        points, offset = client.scroll(collection, limit=PAGE, offset=offset, **options)
        yield points
        if offset is None:
            return
