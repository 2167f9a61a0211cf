"""Makes one version's table match one snapshot of the raw vectors.

Each projection is stored with a digest of its id and raw vector. Rows whose digest is no longer in the snapshot are
deleted, and rows of the snapshot that the table lacks are loaded. That is the first build, resumption and catch-up.
"""

import random
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from psycopg import sql

from monitor.config.targets import PgvectorConfig
from monitor.errors import InputError
from monitor.model.model import Model
from monitor.pca.threads import threads
from monitor.store.generation import Generation
from monitor.targets.base import Fence
from monitor.targets.pgvector.binary_copy import Copied, copy_in, copy_out
from monitor.targets.pgvector.database import Database, compose
from monitor.targets.pgvector.fencing import FencedRelations
from monitor.targets.pgvector.raw import Raw
from monitor.targets.project import SHOWN_IDS, check_counts, check_sample, nothing_projected, project

_BATCHES_A_SHARD = 8
_SAMPLED_ROWS = 256
_SAME = "t.{id} = s.id AND t.digest = s.digest"
_OPERATORS = {"l2": "vector_l2_ops", "cosine": "vector_cosine_ops", "inner_product": "vector_ip_ops"}


@dataclass
class _Shard:
    """Rows in the form that COPY takes."""

    rows: int = 0
    projected: list[bytes] = field(default_factory=list)
    rejected: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class Sync:
    config: PgvectorConfig
    model: Model
    fence: Fence
    raw: Raw
    relations: FencedRelations  # on the connection that writes

    @property
    def _suffix(self) -> str:
        return f"_{self.model.version}"

    @property
    def _names(self) -> dict[str, Any]:
        return {
            "table": self.relations.quoted(self._suffix),
            "rejected": self.relations.quoted(f"{self._suffix}_rejected"),
            "source": self.raw.table.quoted,
            "rows": self.raw.rows(),
            "id": sql.Identifier(self.config.id),
        }

    def _run(self, query: str, **parts: object) -> list[Any]:
        return self.relations.database.patiently(self.fence.check, query, **self._names, **parts)

    def create(self) -> None:
        self.relations.begin(self.fence)
        for suffix, query in (
            (self._suffix, "{table} AS SELECT {id}, NULL::vector({k}) AS projection"),
            (f"{self._suffix}_rejected", "{rejected} AS SELECT {id}, ''::text AS reason"),
        ):
            if not (found := self.relations.find(suffix)):
                self._run(f"CREATE TABLE {query}, 0::bigint AS digest FROM {{source}} WITH NO DATA", k=self.model.k)
                self.relations.mark("TABLE", suffix, self.fence)
            elif found.columns.get(self.config.id) != self.raw.table.columns[self.config.id]:
                raise InputError(
                    f"the id column of {self.raw.table.name} has changed since {found.name} was made; "
                    "`driftmon refit` makes a new table"
                )
        self.relations.commit(self.fence)

    def load(self, reader: Database, *, live: bool) -> Generation:
        """A table that readers may have (`live`) changes in one transaction. Any other is committed shard by shard."""
        reader.rows("BEGIN ISOLATION LEVEL REPEATABLE READ")
        snapshot = reader.value("SELECT pg_export_snapshot()")
        total = self._count(reader)
        self.relations.begin(self.fence, snapshot)
        done = self._delete_stale()
        self.fence.progress(done, total)
        lacking = f"SELECT * FROM {{rows}} s WHERE NOT EXISTS (SELECT FROM {{table}} t WHERE {_SAME})"
        with closing(copy_out(reader, compose(lacking, **self._names), self._layout)) as batches:
            for count in self._load_shards(batches, live):
                self.fence.check()
                self.fence.progress(done := done + count, total)
        generation = self._verified(total)
        self.relations.commit(self.fence)
        return generation

    def index(self) -> None:
        query = """SELECT indisprimary, opcname FROM pg_index JOIN pg_opclass o ON o.oid = indclass[0]
            WHERE indrelid = {location}::regclass AND indisvalid"""
        present = self._run(query, location=self.relations.location(self._suffix))
        operators = _OPERATORS[self.config.metric]
        steps = []
        if not any(is_key for is_key, _ in present):
            steps += ["ALTER TABLE {table} ADD PRIMARY KEY ({id}); ANALYZE {table} ({id}, digest)"]
        if self.config.index == "hnsw" and (False, operators) not in present:
            steps += [f"CREATE INDEX ON {{table}} USING hnsw (projection {operators})"]
        for step in steps:
            self.relations.begin(self.fence)
            self._run(step)
            self.relations.commit(self.fence)

    @property
    def _layout(self) -> np.dtype[Any]:
        return self.raw.layout(self.model.features.width)

    def _count(self, reader: Database) -> int:
        query = "SELECT count(*), count({id}) - count(DISTINCT {id}) FROM {source}"
        [(total, repeats)] = reader.patiently(self.fence.check, query, **self._names)
        if repeats:
            query = "SELECT {id}::text FROM {source} GROUP BY {id} HAVING count({id}) > 1 LIMIT 1"
            raise InputError(
                f"target {self.config.name!r}: `id` must name a unique column, but {self.raw.table.name} has "
                f"{self.config.id} {reader.value(query, **self._names)!r:.200} more than once"
            )
        return int(total)

    def _delete_stale(self) -> int:
        """The number of rows that stay. Rejected rows are judged again each time."""
        self._run("DELETE FROM {rejected}")
        if self._run("SELECT 1 FROM {table} LIMIT 1"):
            self._run(f"DELETE FROM {{table}} t WHERE NOT EXISTS (SELECT FROM {{rows}} s WHERE {_SAME})")
        return int(self._run("SELECT count(*) FROM {table}")[0][0])

    def _load_shards(self, batches: Iterator[Copied], live: bool) -> Iterator[int]:
        """Yields each shard's rows once they are written. One shard is written while the next is read."""
        with threads(1) as writer:
            shard = self._project(islice(batches, _BATCHES_A_SHARD))
            while shard.rows:
                writing = writer.submit(self._write, shard, live)
                shard = self._project(islice(batches, _BATCHES_A_SHARD))
                yield writing.result()

    def _project(self, batches: Iterator[Copied]) -> _Shard:
        shard = _Shard()
        for batch in batches:
            done = project(self.model, batch.rows(self._layout), batch.no_id)
            shard.projected.append(batch.with_vectors(done.kept, done.projections))
            for reason in set(done.reasons.values()):
                chosen = np.array([i for i, why in done.reasons.items() if why == reason])
                shard.rejected.append(batch.with_text(chosen, reason))
            shard.rows += len(done.kept)
        return shard

    def _write(self, shard: _Shard, live: bool) -> int:
        copy_in(self.relations.database, compose("{table} (projection, {id}, digest)", **self._names), shard.projected)
        copy_in(self.relations.database, compose("{rejected} (reason, {id}, digest)", **self._names), shard.rejected)
        if not live:
            self.relations.commit(self.fence)
            self.relations.begin(self.fence)
        return shard.rows

    def _verified(self, total: int) -> Generation:
        (rows, rows_sum), (rejected, rejected_sum) = (
            self._run(f"SELECT count(*), coalesce(sum(digest), 0) FROM {{{name}}}")[0] for name in ("table", "rejected")
        )
        check_counts(total, rows, rejected, self.raw.table.name)
        first = self._run(
            "SELECT coalesce(left(r.{id}::text, 200), '(none)'), reason FROM {rejected} r ORDER BY r.{id} LIMIT {n}",
            n=SHOWN_IDS,
        )
        if rejected and not rows:
            raise nothing_projected(self.config.name, rejected, first[0][1], self.model)
        self._recompute()
        return Generation(
            version=str(self.model.version),
            location=self.relations.location(self._suffix),
            rows=rows,
            rejected=rejected,
            rejected_ids=tuple(name for name, _ in first),
            rejected_location=self.relations.location(f"{self._suffix}_rejected") if rejected else None,
            snapshot={
                "columns": {kind: list(names) for kind, names in asdict(self.raw.columns).items()},
                "rows": total,
                "sum": str(int(rows_sum) + int(rejected_sum)),
            },
        )

    def _recompute(self) -> None:
        """Through the server's own conversions, so that a fault in our binary format cannot hide itself."""
        chosen = self._run(
            """SELECT digest, {id}::text, projection::real[]
            FROM (SELECT * FROM {table} ORDER BY digest # {salt}::bigint LIMIT {count}) chosen""",
            salt=random.Random(self.fence.epoch).getrandbits(64) - 2**63,
            count=_SAMPLED_ROWS,
        )
        ids = sql.SQL(", ").join([None, *(name for _, name, _ in chosen)])
        query = "SELECT {digest}, {values} FROM {source} s WHERE {id} IN ({ids})"
        raw = dict(self._run(query, digest=self.raw.digest, values=self.raw.values, ids=ids))
        # A row that has changed since the snapshot has another digest, and is the next sync's work.
        if pairs := [(raw[digest], projection) for digest, _, projection in chosen if digest in raw]:
            values, stored = (np.array(column) for column in zip(*pairs, strict=True))
            check_sample(self.model, values, stored, self.relations.location(self._suffix))
