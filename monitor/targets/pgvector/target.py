"""Projections in PostgreSQL: a table for each version, beside the user's table of raw vectors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from psycopg import sql

from monitor.config.targets import PgvectorConfig
from monitor.errors import InputError
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.store.generation import Generation
from monitor.targets.base import Fence, Refreshed, Target
from monitor.targets.pgvector.binary_copy import copy_out
from monitor.targets.pgvector.database import Database, compose, connect
from monitor.targets.pgvector.fencing import FencedRelations, OwnerMark, application_name
from monitor.targets.pgvector.raw import Raw, RawColumns, Relation
from monitor.targets.pgvector.refresh import missed, refresh
from monitor.targets.pgvector.sync import Sync
from monitor.targets.pgvector.tables import VersionTables
from monitor.targets.pgvector.view import point_view
from monitor.targets.project import drawn, usable

_WIDEST_INDEX = 2000
_TO_FOLLOW = {  # by pg_class.relkind
    "v": "add to the view the xmin of each table that it reads, as in SELECT ..., items.xmin AS items_xmin",
    "f": "point the target at the database that holds the table",
}


class PgvectorTarget(Target):
    def __init__(self, config: PgvectorConfig) -> None:
        self.name, self.metric = config.name, config.metric
        self._config = config
        self._seen: dict[str, str] = {}  # the version of the last refresh, with its snapshot

    def check(self, features: Features | None, store_id: str | None) -> str:
        with connect(self._config, read_only=True) as database:
            raw = self._raw(database, RawColumns.of(self._config, features or Features()))
            relations = FencedRelations(database, self._config, raw.table, store_id)
            relations.check()
            count, output = self._count(database, raw), relations.location("")
            followed = f", and followed every {self._config.refresh_every}" if raw.xmins else ""
            return f"{count:,} rows in {self._config.table}, projected to {output}{followed}"

    def warnings(self) -> list[str]:
        with connect(self._config, read_only=True) as database:
            raw = self._raw(database, RawColumns((), ()))
        if raw.xmins:
            return []
        remedy = _TO_FOLLOW.get(raw.table.kind, "grant this role SELECT on the table's system column xmin")
        return [
            f"{self._config.table} does not show which rows have changed, so changes wait for the full comparison "
            f"every refit.sync_every. To follow them within seconds, {remedy}"
        ]

    def sample(self, features: Features, count: int) -> Matrix | None:
        with connect(self._config, read_only=True) as database:
            raw = self._raw(database, RawColumns.of(self._config, features))
            share = (1.2 * count + 100) / max(self._count(database, raw), 1)
            database.rows("SELECT setseed(0)")
            return _read(database, raw, compose("random() < {share}", share=share), features, count)

    def recent(self, features: Features, generation: Generation, count: int) -> Matrix | None:
        with connect(self._config, read_only=True) as database:
            raw = self._raw(database, RawColumns.of(self._config, features))
            if not raw.xmins:
                return None
            # An xmin from before a wraparound can have a negative age.
            ages = [compose("age({xmin})::bigint & 4294967295", xmin=sql.Identifier(name)) for name in raw.xmins]
            newest = compose(
                "s.{id} = ANY(ARRAY(SELECT {id} FROM {table} ORDER BY least({ages}), {id} DESC LIMIT {count}))",
                id=sql.Identifier(raw.id),
                table=raw.table.quoted,
                ages=sql.SQL(", ").join(ages),
                count=count,
            )
            return _read(database, raw, newest, features, count)

    def behind(self, generation: Generation) -> bool:
        with connect(self._config, read_only=True) as database:
            tables = self._tables(database, generation)
            if not (tables and tables.cursor()):
                return True
            recorded = generation.snapshot["rows"], int(generation.snapshot["sum"])
            [now] = tables.run("SELECT count(*), coalesce(sum(digest), 0) FROM {rows} s")
            return not now == recorded == tuple(map(sum, zip(*tables.totals(), strict=True)))

    def missed(self, generation: Generation) -> bool:
        with connect(self._config, read_only=True) as database:
            tables = self._tables(database, generation)
            return not (tables and tables.raw.xmins) or missed(tables)

    def refresh(self, model: Model, generation: Generation, store_id: str) -> Refreshed | None:
        version, behind = generation.version, Refreshed(True, generation.rows, generation.rejected)
        with connect(self._config, application_name(store_id, self.name, version)) as database:
            if not (tables := self._tables(database, generation, store_id)):
                return behind
            if not tables.raw.xmins:
                return None
            for ending in "", "_rejected", "_cursor":
                tables.relations.find(f"_{version}{ending}")
            if not (cursor := refresh(tables, model, self._seen.get(version))):
                return behind
        self._seen = {version: cursor.snapshot}
        return Refreshed(False, cursor.rows, cursor.rejected)

    def sync(self, model: Model, previous: Generation | None, fence: Fence) -> Generation:
        if self._config.index == "hnsw" and model.k > _WIDEST_INDEX:
            raise InputError(
                f"target {self.name!r}: pgvector indexes at most {_WIDEST_INDEX} dimensions, and the model has "
                f"{model.k} components; keep fewer, or set `index: none`"
            )
        with self._claimed(fence) as relations:
            raw = self._raw(relations.database, RawColumns.of(self._config, model.features))
            sync = Sync(self._config, model, fence, raw, relations)
            sync.create()
            generation = self._load(sync, fence, live=previous is not None)
            sync.index()
            # An index can take hours, and what was written meanwhile must not vanish from search when the pin moves.
            if previous is None and raw.xmins and not refresh(sync.tables, model):
                generation = self._load(sync, fence, live=True)
            return generation

    def publish(self, generation: Generation, fence: Fence) -> None:
        with self._claimed(fence) as relations:
            point_view(relations, generation.version, self._config.id, self._config.columns, fence)

    def sweep(self, keep: Sequence[Generation], fence: Fence) -> None:
        with self._claimed(fence) as relations:
            relations.sweep({generation.version for generation in keep}, fence)

    def _load(self, sync: Sync, fence: Fence, *, live: bool) -> Generation:
        with connect(self._config, application_name(fence.store_id, self.name, fence.epoch), read_only=True) as reader:
            return sync.load(reader, live=live)

    @contextmanager
    def _claimed(self, fence: Fence) -> Iterator[FencedRelations]:
        fence.check()
        with connect(self._config, application_name(fence.store_id, self.name, fence.epoch)) as database:
            relations = FencedRelations(database, self._config, self._table(database), fence.store_id)
            relations.claim(fence)
            yield relations

    def _tables(self, database: Database, generation: Generation, store_id: str | None = None) -> VersionTables | None:
        """None if the generation's tables are not there, or are not those that the config now names."""
        if "columns" not in generation.snapshot:  # another kind of target had this name
            return None
        columns = msgspec.convert(generation.snapshot["columns"], RawColumns)
        raw = self._raw(database, RawColumns((), (self._config.vector,)) if self._config.vector else columns)
        relations = FencedRelations(database, self._config, raw.table, store_id)
        locations = [relations.location(f"_{generation.version}{ending}") for ending in ("", "_rejected", "_cursor")]
        if locations[0] != generation.location or not all(Relation.find(database, name) for name in locations):
            return None
        return VersionTables(relations, raw, generation.version)

    def _table(self, database: Database) -> Relation:
        table = Relation.find(database, self._config.table)
        if not table:
            raise InputError(f"target {self.name!r}: the database has no table or view {self._config.table}")
        if OwnerMark.on(table):
            raise InputError(f"target {self.name!r}: {self._config.table} holds projections; `table` names raw vectors")
        return table

    def _raw(self, database: Database, columns: RawColumns) -> Raw:
        table = self._table(database)
        return Raw(table, self._config.id, columns.spelled_in(table), self._config.columns).check(self.name)

    def _count(self, database: Database, raw: Raw) -> int:
        return int(database.value("SELECT count(*) FROM {table}", table=raw.table.quoted))


def _read(database: Database, raw: Raw, only: sql.Composable, features: Features, count: int) -> Matrix | None:
    layout = raw.layout(features.width)
    batches = copy_out(database, compose("SELECT * FROM {rows} s", rows=raw.rows(only)), layout)
    return drawn([usable(features, batch.rows(layout)) for batch in batches], count)
