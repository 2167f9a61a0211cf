"""Making, filling and verifying a Faiss index."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from monitor.config.targets import FaissConfig
from monitor.errors import Corrupt, InputError
from monitor.schema.features import Matrix

Ids = NDArray[np.int64]

_RESULTS = 100
_MOST_MISSED = 0.5  # an approximate index misses a few rows; one that holds the wrong vectors misses nearly all
_MANY_DIVISORS = 1920


class Index:
    """Under `cosine` it holds unit vectors and searches by inner product, so a query need not be normalised."""

    def __init__(self, config: FaissConfig, inner: Any) -> None:
        self._config, self._inner = config, inner

    @classmethod
    def new(cls, config: FaissConfig, width: int) -> "Index":
        metric = faiss.METRIC_L2 if config.metric == "l2" else faiss.METRIC_INNER_PRODUCT
        factory = config.factory if config.factory.startswith("IDMap") else f"IDMap,{config.factory}"
        with _explained(config, f"cannot be made for {width} components"):
            return cls(config, faiss.index_factory(width, factory, metric))

    @classmethod
    def from_bytes(cls, config: FaissConfig, data: bytes) -> "Index":
        source = faiss.PyCallbackIOReader(io.BytesIO(data).read)  # type: ignore[attr-defined]
        with _explained(config, "cannot be read back"):
            return cls(config, faiss.read_index(source))

    def to_bytes(self) -> bytes:
        """`serialize_index` would hold two more copies."""
        sink = io.BytesIO()
        with _explained(self._config, "cannot be written"):
            faiss.write_index(self._inner, faiss.PyCallbackIOWriter(sink.write))  # type: ignore[attr-defined]
        return sink.getvalue()

    @property
    def is_trained(self) -> bool:
        return bool(self._inner.is_trained)

    @property
    def ids(self) -> Ids:
        return np.asarray(faiss.vector_to_array(self._inner.id_map))

    def train(self, projections: Matrix) -> None:
        with _explained(self._config, f"cannot be trained on {len(projections):,} rows"):
            self._inner.train(self._prepared(projections))

    def add(self, ids: Ids, projections: Matrix) -> None:
        with _explained(self._config, "cannot be filled"):
            self._inner.add_with_ids(self._prepared(projections), ids)

    def check_finds(self, ids: Ids, projections: Matrix, where: str) -> None:
        """A search for a row gives its id, unless rows that score as well fill the results, as duplicates do."""
        queries = self._prepared(projections)
        scores, found = self._inner.search(queries, _RESULTS)
        own = (queries**2).sum(axis=1)
        crowded = scores[:, -1] <= 1e-4 * own if self._config.metric == "l2" else scores[:, -1] >= 0.9999 * own
        if (missed := 1 - ((found == ids[:, None]).any(axis=1) | crowded).mean()) > _MOST_MISSED:
            raise Corrupt(
                f"verification failed: {where} does not find {missed:.0%} of the rows that it was searched for; "
                f"the `factory` {self._config.factory!r} may compress them too much"
            )

    def _prepared(self, projections: Matrix) -> NDArray[np.float32]:
        vectors = np.array(projections, np.float32, order="C")
        if self._config.metric == "cosine":
            faiss.normalize_L2(vectors)
        return vectors


def check_factory(config: FaissConfig) -> None:
    """Only its syntax, since the number of components is not known yet."""
    try:
        Index.new(config, _MANY_DIVISORS)
    except InputError as error:
        if "parse" in str(error):
            raise InputError(
                f"target {config.name!r}: Faiss does not know the `factory` {config.factory!r}; "
                "expected one such as Flat, HNSW32 or IVF1024,SQ8"
            ) from None


@contextmanager
def _explained(config: FaissConfig, trouble: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = re.sub(r"(?s)^Error in .*?:\d+: ", "", str(error))
        raise InputError(f"target {config.name!r}: the index {config.factory!r} {trouble}: {cause}") from None
