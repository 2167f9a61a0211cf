"""The relations that a target makes, and the fence around every write to them.

Each has a comment that names its store, its target and itself. A relation without that comment is never written to or
dropped, whatever it is called. `<output>_owner` holds the highest epoch seen: a writing transaction locks that row and
goes on only if the epoch is its own. A refresh has no epoch, and needs none: see `tables.py`.
"""

import hashlib
import logging
import re
from collections.abc import Collection
from contextlib import suppress

import msgspec
from psycopg import errors, sql

from monitor.config.targets import PgvectorConfig
from monitor.errors import InputError, Refused
from monitor.targets.base import Fence
from monitor.targets.pgvector.database import Database
from monitor.targets.pgvector.raw import Relation

log = logging.getLogger(__name__)

_LONGEST_OUTPUT = 63 - len("_v999999_rejected")  # PostgreSQL cuts longer names short


class OwnerMark(msgspec.Struct, frozen=True):
    driftmon_store: str = msgspec.field(name="driftmon_store")
    target: str = msgspec.field(name="target")
    relation: str = msgspec.field(name="relation")
    job: int = msgspec.field(name="job")
    version: str | None = msgspec.field(name="version", default=None)

    @staticmethod
    def on(relation: Relation) -> "OwnerMark | None":
        with suppress(msgspec.DecodeError):
            mark = msgspec.json.decode(relation.comment or "", type=OwnerMark)
            return mark if mark.relation == f"{relation.schema}.{relation.name}" else None
        return None


def application_name(store_id: str, target: str, work: int | str) -> str:
    """`work` is a job's epoch, or the version that a refresh writes."""
    return f"driftmon {hashlib.sha256(repr((store_id, target)).encode()).hexdigest()[:16]} {work}"


class FencedRelations:
    """A relation is known by its suffix: "" for the view, `_owner`, `_v3`, `_v3_rejected` and `_v3_cursor`."""

    def __init__(self, database: Database, config: PgvectorConfig, raw: Relation, store_id: str | None) -> None:
        self.database, self._target, self._store_id = database, config.name, store_id
        parts: list[str] = [f"{raw.name}_projected"]
        if config.output:
            parts = database.value("SELECT parse_ident({name})", name=config.output)
        self._schema, self._name = [raw.schema, *parts][-2:]
        if len(self._name.encode()) > _LONGEST_OUTPUT:
            raise InputError(f"target {config.name!r}: set `output` to a name of at most {_LONGEST_OUTPUT} bytes")

    def quoted(self, suffix: str) -> sql.Identifier:
        return sql.Identifier(self._schema, self._name + suffix)

    def location(self, suffix: str) -> str:
        """The name as it is written in a query."""
        query = "SELECT quote_ident({schema}) || '.' || quote_ident({name})"
        return str(self.database.value(query, schema=self._schema, name=self._name + suffix))

    def find(self, suffix: str) -> Relation | None:
        """Raises Refused if the relation is anyone else's."""
        relation = Relation.find(self.database, self.location(suffix))
        if relation and not self._is_ours(mark := OwnerMark.on(relation)):
            whose = "was not made by driftmon"
            if mark:
                ours = mark.driftmon_store == self._store_id
                whose = (
                    f"belongs to target {mark.target!r}"
                    if ours
                    else f"belongs to another store ({mark.driftmon_store})"
                )
            raise Refused(f"{self.location(suffix)} {whose}; give target {self._target!r} an `output` of its own")
        return relation

    def check(self) -> None:
        self.find("_owner")
        self.find("")
        query = "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = {schema}"
        if not self.database.value(query, schema=self._schema):
            raise Refused(f"target {self._target!r}: the schema {self._schema} must exist, and grant this role CREATE")

    def mark(self, kind: str, suffix: str, fence: Fence, version: str | None = None) -> None:
        mark = OwnerMark(fence.store_id, self._target, f"{self._schema}.{self._name}{suffix}", fence.job, version)
        text = msgspec.json.encode(mark).decode()
        self.database.rows(f"COMMENT ON {kind} {{name}} IS {{text}}", name=self.quoted(suffix), text=text)

    def claim(self, fence: Fence) -> None:
        """Raise the epoch, after ending this target's older sessions: a frozen one would hold its locks for ever."""
        self.check()
        self.database.rows(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE usename = session_user AND datname = current_database()
                AND substring(application_name FROM {pattern})::bigint < {epoch}""",
            pattern="^" + application_name(fence.store_id, self._target, "([0-9]+)$"),
            epoch=fence.epoch,
        )
        with self.database.connection.transaction():
            if not self.find("_owner"):
                self.database.rows("CREATE TABLE {owner} (epoch bigint PRIMARY KEY)", owner=self.quoted("_owner"))
                self.database.rows("INSERT INTO {owner} VALUES (0)", owner=self.quoted("_owner"))
                self.mark("TABLE", "_owner", fence)
            query = "UPDATE {owner} SET epoch = {epoch} WHERE epoch < {epoch}"
            self.database.rows(query, owner=self.quoted("_owner"), epoch=fence.epoch)

    def end_refreshes(self, version: str, fence: Fence) -> None:
        self.database.rows(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE usename = session_user AND datname = current_database() AND application_name = {name}""",
            name=application_name(fence.store_id, self._target, version),
        )

    def begin(self, fence: Fence) -> None:
        """Start a transaction that only the newest lease can have."""
        fence.check()
        self.database.rows("BEGIN")
        self.hold(fence)

    def hold(self, fence: Fence) -> None:
        """Fence a transaction that has begun."""
        if (epoch := self.database.value("SELECT epoch FROM {o} FOR SHARE", o=self.quoted("_owner"))) != fence.epoch:
            raise Refused(f"a newer runner (epoch {epoch}, past {fence.epoch}) has taken over target {self._target!r}")

    def commit(self, fence: Fence) -> None:
        fence.check()
        self.database.rows("COMMIT")

    def sweep(self, versions: Collection[str], fence: Fence) -> None:
        query = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = to_regnamespace(quote_ident({s}))"
        for (name,) in self.database.rows(query, s=self._schema):
            found = re.fullmatch(re.escape(self._name) + r"(_(v\d+)(?:_rejected|_cursor)?)", name)
            if found and found[2] not in versions:
                self._drop(found[1], fence)

    def _drop(self, suffix: str, fence: Fence) -> None:
        self.begin(fence)
        relation = Relation.find(self.database, location := self.location(suffix))
        mark = OwnerMark.on(relation) if relation else None
        try:
            if mark and self._is_ours(mark) and mark.job < fence.job:
                self.database.rows("DROP TABLE {table}", table=self.quoted(suffix))
        except (errors.DependentObjectsStillExist, errors.LockNotAvailable):
            log.warning("%s is no longer kept, but is in use; leaving it for a later sweep", location)
        self.commit(fence)

    def _is_ours(self, mark: OwnerMark | None) -> bool:
        return mark is not None and (mark.driftmon_store, mark.target) == (self._store_id, self._target)
