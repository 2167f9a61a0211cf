"""Makes one version's table match one snapshot of the raw vectors.

Each projection is stored with a digest of its raw row. Rows whose digest is no longer in the snapshot are deleted, and
rows of the snapshot that the table lacks are loaded. That is the first build, resumption and catch-up.
"""

import logging
import random
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice

import numpy as np
from psycopg import errors, sql

from monitor.config.targets import PgvectorConfig
from monitor.errors import InputError, Unavailable
from monitor.model.model import Model
from monitor.pca.threads import threads
from monitor.store.generation import Generation
from monitor.targets.base import Fence
from monitor.targets.pgvector.binary_copy import Copied, copy_out
from monitor.targets.pgvector.database import Database, compose
from monitor.targets.pgvector.fencing import FencedRelations
from monitor.targets.pgvector.raw import Raw, Relation
from monitor.targets.pgvector.tables import CURSOR_COLUMNS, LACKING, SAME_ROW, Cursor, Encoded, VersionTables
from monitor.targets.pgvector.view import view_lifted
from monitor.targets.project import SHOWN_IDS, check_counts, check_sample, nothing_projected, tolerance

log = logging.getLogger(__name__)

_BATCHES_A_SHARD = 8
_SAMPLED_ROWS = 256
# A B-tree refuses a value over about 2,700 bytes, and so one row would stop all the others.
_METHODS = {"text": "spgist", "varchar": "spgist", "citext": "hash", "bytea": "hash", "jsonb": "gin", "tsvector": "gin"}
_INDEXES_ON = """SELECT indexrelid::regclass::text FROM pg_index
    JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] WHERE indrelid = {oid} AND attname = {name}"""
_OPERATORS = {"l2": "vector_l2_ops", "cosine": "vector_cosine_ops", "inner_product": "vector_ip_ops"}


class Sync:
    """`relations` is on the connection that writes."""

    def __init__(
        self, config: PgvectorConfig, model: Model, fence: Fence, raw: Raw, relations: FencedRelations
    ) -> None:
        self._config, self._model, self._fence, self._raw, self._relations = config, model, fence, raw, relations
        self.tables = VersionTables(relations, raw, str(model.version), fence.check)
        self._run = self.tables.run
        self._suffix = f"_{model.version}"

    def create(self) -> None:
        self._relations.begin(self._fence)
        like_source = "0::bigint AS digest FROM {source} WITH NO DATA"
        for ending, query in (
            ("", f"{{table}} AS SELECT {{id}}, NULL::vector({{k}}) AS projection, {like_source}"),
            ("_rejected", f"{{rejected}} AS SELECT {{id}}, ''::text AS reason, {like_source}"),
            ("_cursor", f"{{cursor}} ({CURSOR_COLUMNS})"),
        ):
            if not self._relations.find(self._suffix + ending):
                self._run(f"CREATE TABLE {query}", k=self._model.k)
                self._relations.mark("TABLE", self._suffix + ending, self._fence)
        for suffix in self._suffix, f"{self._suffix}_rejected":
            self._match_columns(suffix)
        self._relations.commit(self._fence)

    def load(self, reader: Database, *, live: bool) -> Generation:
        """A table that readers may have (`live`) changes in one transaction. Any other is committed shard by shard."""
        self._lock()
        reader.rows("BEGIN ISOLATION LEVEL REPEATABLE READ")
        [(exported, snapshot)] = reader.rows("SELECT pg_export_snapshot(), pg_current_snapshot()::text")
        self._run("SET TRANSACTION SNAPSHOT {exported}", exported=exported)
        self._relations.hold(self._fence)
        total, without_id = self._count(reader)
        done = self._delete_stale(doubtful := self._doubtful())
        self._fence.progress(done, total)
        layout = self._raw.layout(self._model.features.width)
        kept = self.tables.query("(SELECT * FROM {table} WHERE NOT ({doubtful}))", doubtful=doubtful)
        with closing(copy_out(reader, self.tables.query(LACKING, table=kept), layout)) as batches:
            for count in self._load_shards(batches, live):
                self._fence.check()
                self._fence.progress(done := done + count, total)
        generation = self._verified(total)
        self.tables.move_cursor(Cursor(snapshot, generation.rows, generation.rejected, without_id))
        self._relations.commit(self._fence)
        return generation

    def index(self) -> None:
        query = """SELECT indisprimary, opcname, attname FROM pg_index JOIN pg_opclass o ON o.oid = indclass[0]
            JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
            WHERE indrelid = {location}::regclass AND indisvalid"""
        present = self._run(query, location=self._relations.location(self._suffix))
        if not any(is_key for is_key, _, _ in present):
            self._change("ALTER TABLE {table} ADD PRIMARY KEY ({id}); ANALYZE {table} ({id}, digest)")
        for name in self._raw.carried:
            if all(name != column for _, _, column in present):
                self._index_column(name)
        operators = _OPERATORS[self._config.metric]
        if self._config.index == "hnsw" and (False, operators, "projection") not in present:
            self._change(f"CREATE INDEX ON {{table}} USING hnsw (projection {operators})")

    def _change(self, query: str, **parts: object) -> None:
        self._relations.begin(self._fence)
        self._run(query, **parts)
        self._relations.commit(self._fence)

    def _index_column(self, name: str) -> None:
        kind, declared = self._raw.table.columns[name]
        method = "gin" if kind.startswith("_") else _METHODS.get(kind, "btree")
        try:
            query = f"CREATE INDEX ON {{table}} USING {method} ({{name}}); ANALYZE {{table}} ({{name}})"
            self._change(query, name=sql.Identifier(name))
        except errors.UndefinedObject:
            self._relations.database.rows("ROLLBACK")
            log.warning("the column %r is carried without an index, since %s has no %s order", name, declared, method)

    def _match_columns(self, suffix: str) -> None:
        found, source = self._relations.find(suffix), self._raw.table
        assert found
        if self._raw.id not in found.columns:
            raise InputError(
                f"{found.name} was made with another `id` than {self._raw.id!r}; "
                f"give target {self._config.name!r} a new `output`"
            )
        for name in self._raw.id, *self._raw.carried:
            declared = sql.SQL(source.columns[name][1])  # the server has quoted it
            parts = {"found": found.quoted, "name": sql.Identifier(name), "type": declared}
            if name not in found.columns:
                self._run("ALTER TABLE {found} ADD COLUMN {name} {type}", **parts)
            elif found.columns[name] != source.columns[name]:
                with view_lifted(self._relations, self.tables.version, self._fence):
                    self._retype(found, name, parts)

    def _retype(self, found: Relation, name: str, parts: Mapping[str, object]) -> None:
        """Follow a migration of the raw table. Values that cannot be cast are dropped, and loaded again."""
        if name != self._raw.id and found.columns[name][0] != self._raw.table.columns[name][0]:
            for (index,) in self._run(_INDEXES_ON, oid=found.oid, name=name):  # the new type may need another kind
                self._run("DROP INDEX {index}", index=sql.SQL(index))
        alter = "ALTER TABLE {found} ALTER {name} TYPE {type}"
        try:
            self._run(f"SAVEPOINT retype; {alter}", **parts)
        except (errors.DatatypeMismatch, errors.DataError):
            emptied = "DELETE FROM {found};" * (name == self._raw.id)
            self._run(f"ROLLBACK TO retype; {emptied} {alter} USING NULL, ALTER digest TYPE bigint USING 0", **parts)

    def _lock(self) -> None:
        """This sync does all that a refresh would, so it ends one that does not finish soon."""
        if not self.tables.lock():
            self._relations.end_refreshes(self.tables.version, self._fence)
            if not self.tables.lock():
                raise Unavailable(f"target {self._config.name!r}: another session holds a lock on its cursor")

    def _count(self, reader: Database) -> tuple[int, int]:
        """The rows, and those of them that have no id."""
        query = self.tables.query("SELECT count(*), count({id}), count(DISTINCT {id}) FROM {source}")
        [(total, named, distinct)] = reader.patiently(self._fence.check, "{query}", query=query)
        if named > distinct:
            query = self.tables.query("SELECT {id}::text FROM {source} GROUP BY {id} HAVING count({id}) > 1 LIMIT 1")
            raise InputError(
                f"target {self._config.name!r}: `id` must name a unique column, but {self._raw.table.name} has "
                f"{self._config.id} {reader.value('{query}', query=query)!r:.200} more than once"
            )
        return total, total - named

    def _doubtful(self) -> sql.Composable:
        """Of stored rows. Earlier rules let zero vectors in, so all that project to that point are judged again."""
        if self.tables.cursor() or self._model.features.numbers:
            return sql.Literal(False)
        origin = self._model.transform(np.zeros((1, self._model.features.width)))
        reach = float(tolerance(self._model, origin)[0])
        return compose("projection <-> {origin}::vector <= {reach}", origin=str(origin[0].tolist()), reach=reach)

    def _delete_stale(self, doubtful: sql.Composable) -> int:
        """The number of rows that stay. Rejected rows are judged again each time."""
        self._run("DELETE FROM {cursor}; DELETE FROM {rejected}; DELETE FROM {table} WHERE {which}", which=doubtful)
        if self._run("SELECT 1 FROM {table} LIMIT 1"):
            self._run(f"DELETE FROM {{table}} t WHERE NOT EXISTS (SELECT FROM {{rows}} s WHERE {SAME_ROW})")
        return int(self._run("SELECT count(*) FROM {table}")[0][0])

    def _load_shards(self, batches: Iterator[Copied], live: bool) -> Iterator[int]:
        """Yields each shard's rows once they are written. One shard is written while the next is read."""
        with threads(1) as writer:
            shard = self.tables.encode(self._model, islice(batches, _BATCHES_A_SHARD))
            while shard.rows:
                writing = writer.submit(self._write, shard, live)
                shard = self.tables.encode(self._model, islice(batches, _BATCHES_A_SHARD))
                yield writing.result()

    def _write(self, shard: Encoded, live: bool) -> int:
        self.tables.write(shard)
        if not live:
            self._relations.commit(self._fence)
            self._relations.begin(self._fence)
        return shard.rows

    def _verified(self, total: int) -> Generation:
        (rows, rows_sum), (rejected, rejected_sum) = self.tables.totals()
        check_counts(total, rows, rejected, self._raw.table.name)
        first = self._run(
            "SELECT coalesce(left(r.{id}::text, 200), '(none)'), reason FROM {rejected} r ORDER BY r.{id} LIMIT {n}",
            n=SHOWN_IDS,
        )
        if rejected and not rows:
            raise nothing_projected(self._config.name, rejected, first[0][1], self._model)
        self._recompute()
        return Generation(
            version=self.tables.version,
            location=self._relations.location(self._suffix),
            rows=rows,
            rejected=rejected,
            rejected_ids=tuple(name for name, _ in first),
            rejected_location=self._relations.location(f"{self._suffix}_rejected") if rejected else None,
            snapshot={
                "columns": {"numbers": [*self._raw.columns.numbers], "vectors": [*self._raw.columns.vectors]},
                "rows": total,
                "sum": str(rows_sum + rejected_sum),
            },
        )

    def _recompute(self) -> None:
        """Through the server's own conversions, so that a fault in our binary format cannot hide itself."""
        chosen = self._run(
            """SELECT digest, {id}::text, projection::real[]
            FROM (SELECT * FROM {table} ORDER BY digest # {salt}::bigint LIMIT {count}) chosen""",
            salt=random.Random(self._fence.epoch).getrandbits(64) - 2**63,
            count=_SAMPLED_ROWS,
        )
        ids = sql.SQL(", ").join([None, *(name for _, name, _ in chosen)])
        query = "SELECT {digest}, {values} FROM {source} s WHERE {id} IN ({ids})"
        raw = dict(self._run(query, digest=self._raw.digest, values=self._raw.values, ids=ids))
        # A row that has changed since the snapshot has another digest, and is the next sync's work.
        if pairs := [(raw[digest], projection) for digest, _, projection in chosen if digest in raw]:
            values, stored = (np.array(column) for column in zip(*pairs, strict=True))
            check_sample(self._model, values, stored, self._relations.location(self._suffix))
