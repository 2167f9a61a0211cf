"""Projections in PostgreSQL: a table for each version, beside the user's table of raw vectors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec

from monitor.config.targets import PgvectorConfig
from monitor.errors import InputError
from monitor.model.model import Model
from monitor.schema.features import Features, Matrix
from monitor.store.generation import Generation
from monitor.targets.base import Fence, Target
from monitor.targets.pgvector.binary_copy import copy_out
from monitor.targets.pgvector.database import Database, compose, connect
from monitor.targets.pgvector.fencing import FencedRelations, OwnerMark, application_name
from monitor.targets.pgvector.raw import Raw, RawColumns, Relation
from monitor.targets.pgvector.sync import Sync
from monitor.targets.pgvector.view import point_view
from monitor.targets.project import drawn, usable

_WIDEST_INDEX = 2000


class PgvectorTarget(Target):
    def __init__(self, config: PgvectorConfig) -> None:
        self.name, self.metric = config.name, config.metric
        self._config = config

    def check(self, features: Features | None, store_id: str | None) -> str:
        with connect(self._config, read_only=True) as database:
            raw = self._raw(database, RawColumns.of(self._config, features or Features()))
            relations = FencedRelations(database, self._config, raw.table, store_id)
            relations.check()
            return f"{self._count(database, raw):,} rows in {self._config.table}, projected to {relations.location('')}"

    def sample(self, features: Features, count: int) -> Matrix | None:
        with connect(self._config, read_only=True) as database:
            raw = self._raw(database, RawColumns.of(self._config, features))
            share = (1.2 * count + 100) / max(self._count(database, raw), 1)
            database.rows("SELECT setseed(0)")
            layout = raw.layout(features.width)
            batches = copy_out(database, compose("SELECT * FROM {rows} s", rows=raw.rows(share)), layout)
            return drawn([usable(features, batch.rows(layout)) for batch in batches], count)

    def behind(self, generation: Generation) -> bool:
        if "columns" not in generation.snapshot:  # another kind of target had this name
            return True
        with connect(self._config, read_only=True) as database:
            columns = msgspec.convert(generation.snapshot["columns"], RawColumns)
            raw = self._raw(database, RawColumns((), (self._config.vector,)) if self._config.vector else columns)
            location = FencedRelations(database, self._config, raw.table, None).location(f"_{generation.version}")
            if location != generation.location or not Relation.find(database, location):
                return True
            [now] = database.rows("SELECT count(*), coalesce(sum(digest), 0)::text FROM {rows} s", rows=raw.rows())
            return bool(now != (generation.snapshot["rows"], generation.snapshot["sum"]))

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
            with connect(self._config, application_name(self.name, fence), read_only=True) as reader:
                generation = sync.load(reader, live=previous is not None)
            sync.index()
            return generation

    def publish(self, generation: Generation, fence: Fence) -> None:
        with self._claimed(fence) as relations:
            point_view(relations, generation.version, self._config.id, fence)

    def sweep(self, keep: Sequence[Generation], fence: Fence) -> None:
        with self._claimed(fence) as relations:
            relations.sweep({generation.version for generation in keep}, fence)

    @contextmanager
    def _claimed(self, fence: Fence) -> Iterator[FencedRelations]:
        fence.check()
        with connect(self._config, application_name(self.name, fence)) as database:
            relations = FencedRelations(database, self._config, self._table(database), fence.store_id)
            relations.claim(fence)
            yield relations

    def _table(self, database: Database) -> Relation:
        table = Relation.find(database, self._config.table)
        if not table:
            raise InputError(f"target {self.name!r}: the database has no table or view {self._config.table}")
        if OwnerMark.on(table):
            raise InputError(f"target {self.name!r}: {self._config.table} holds projections; `table` names raw vectors")
        return table

    def _raw(self, database: Database, columns: RawColumns) -> Raw:
        return Raw(self._table(database), self._config.id, columns).check(self.name)

    def _count(self, database: Database, raw: Raw) -> int:
        return int(database.value("SELECT count(*) FROM {table}", table=raw.table.quoted))
