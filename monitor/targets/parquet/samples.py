"""The small samples of an input that recall is measured on."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from monitor.schema.features import Features, Matrix
from monitor.targets.parquet.shard import Input, Shard
from monitor.targets.project import drawn, usable

_READ_WHOLE_ROWS = 100_000
_GLIMPSES = 16


def quick_sample(source: Input, features: Features, count: int) -> Matrix | None:
    """An even sample reads whole shards. So of a large input this takes the first rows of shards from all over it."""
    shards = source.plan(features, [])[1]
    if sum(shard.size for shard in shards) <= _READ_WHOLE_ROWS or not all(shard.exact for shard in shards):
        return source.sample(features, count)
    ends, parts = np.cumsum([shard.size for shard in shards]), []
    marks = (np.arange(_GLIMPSES) + 0.5) / _GLIMPSES * ends[-1]
    for index, hits in Counter(np.searchsorted(ends, marks).tolist()).items():
        lacking = -(-count * hits // _GLIMPSES)
        with closing(shards[index].batches(features, lacking)) as batches:
            while lacking and (batch := next(batches, None)):
                parts.append(usable(features, batch.rows)[:lacking])
                lacking -= len(parts[-1])
    return drawn(parts, count)


def last_rows(shards: Sequence[Shard], features: Features, count: int) -> Matrix | None:
    """The last `count` valid rows of shards that are listed oldest first."""
    found = np.empty((0, features.width), np.float32)
    for shard in reversed(shards):
        if not (lacking := count - len(found)):
            break
        tail = found[:0]
        for _, rows in shard.batches(features):
            tail = np.concatenate([tail, usable(features, rows)])[-lacking:]
        found = np.concatenate([tail, found])
    return found if len(found) else None
