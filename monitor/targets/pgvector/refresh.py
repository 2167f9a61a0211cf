"""Applies the changes since a version's cursor, reading the vectors of changed rows only.

Inserts and updates are found by `xmin`, the transaction that wrote each row, and deletes by counting ids and then
comparing them. That needs no trigger, column or replication slot, but it does scan the table's pages.
"""

from contextlib import closing
from typing import NamedTuple

from psycopg import errors, sql

from monitor.model.model import Model
from monitor.targets.base import BeingWritten
from monitor.targets.pgvector.binary_copy import copy_out
from monitor.targets.pgvector.database import compose
from monitor.targets.pgvector.raw import Raw
from monitor.targets.pgvector.tables import LACKING, SAME_ROW, Cursor, VersionTables

MOST_CHANGES = 100_000  # are held in memory at once; more are left to a sync
_XID_RANGE = 2**32  # a row's xmin wraps around
_IDS = "CASE WHEN count(*) {only} <= {most} THEN coalesce(array_agg({key}) {only}, '{{}}')::text END"
_GONE = """SELECT {ids} FROM (
    SELECT {id} FROM {table} t WHERE NOT EXISTS (SELECT FROM {source} s WHERE s.{id} = t.{id}) UNION ALL
    SELECT {id} FROM {rejected} t WHERE NOT EXISTS (SELECT FROM {source} s WHERE s.{id} = t.{id}) AND {id} IS NOT NULL
) s"""
_UNSEEN = """SELECT {ids} FROM {source} s WHERE {id} IS NOT NULL
    AND NOT EXISTS (SELECT FROM {table} t WHERE s.{id} = t.{id})
    AND NOT EXISTS (SELECT FROM {rejected} t WHERE s.{id} = t.{id})"""


class XidSnapshot(NamedTuple):
    """Transactions from `xmax` on, and those that were `running`, are not visible in it."""

    xmax: int
    running: set[int]

    @classmethod
    def parse(cls, text: str) -> "XidSnapshot":
        _, xmax, running = text.split(":")
        return cls(int(xmax), set(map(int, filter(None, running.split(",")))))


def written_since(raw: Raw, then: str, now: str) -> sql.Composable | None:
    """True of every row `s` that the snapshot `now` shows and `then` did not, and of few others.

    A savepoint's rows have an xmin of their own, above their transaction's, which no snapshot lists. So this takes all
    from the first transaction that has ended since. None if the two snapshots cannot be compared.
    """
    old, new = XidSnapshot.parse(then), XidSnapshot.parse(now)
    first = min([old.xmax, *old.running - new.running])
    if old.xmax > new.xmax or new.xmax - first > _XID_RANGE // 4:
        return None
    test = "coalesce(age(s.{xmin}) BETWEEN 0 AND (SELECT age({first}::xid)), false)"
    tests = [compose(test, xmin=sql.Identifier(name), first=str(first % _XID_RANGE)) for name in raw.xmins]
    return compose("({tests})", tests=sql.SQL(" OR ").join(tests))


def refresh(tables: VersionTables, model: Model, seen: str | None = None) -> Cursor | None:
    """The cursor after it, or None if a sync is needed. `seen` is a snapshot that the tables are known to match."""
    if not tables.lock():
        raise BeingWritten(f"another runner is writing the projections of {tables.version}")
    # A frozen runner lets go. One core compares the ids by merging two indexes, where several would spill a hash table.
    tables.run("SET LOCAL idle_in_transaction_session_timeout = '30s'; SET LOCAL max_parallel_workers_per_gather = 0")
    try:
        cursor = _advance(tables, model, seen)
    except errors.UniqueViolation:  # a sync names the id
        cursor = None
    tables.relations.database.rows("COMMIT" if cursor else "ROLLBACK")
    return cursor


def missed(tables: VersionTables) -> bool:
    """The full comparison, in which rows that the next refresh will take do not count."""
    tables.run("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [(now,)], cursor = tables.run("SELECT pg_current_snapshot()::text"), tables.cursor()
    if not cursor or not (recent := written_since(tables.raw, cursor.snapshot, now)):
        return True
    if [rows for rows, _ in tables.totals()] != [cursor.rows, cursor.rejected]:
        return True
    query = (
        f"SELECT count(*) FROM ({LACKING}) s WHERE NOT EXISTS (SELECT FROM {{rejected}} r WHERE r.digest = s.digest)"
    )
    return bool(tables.run(query, rows=tables.raw.rows(compose("NOT {recent}", recent=recent)))[0][0])


def _advance(tables: VersionTables, model: Model, seen: str | None) -> Cursor | None:
    [(now,)], before = tables.run("SELECT pg_current_snapshot()::text"), tables.cursor()
    if not before or not (recent := written_since(tables.raw, before.snapshot, now)):
        return None
    cursor = before._replace(snapshot=now)
    if now == seen:  # no transaction has ended since
        return cursor
    only = tables.query("FILTER (WHERE {recent} AND {id} IS NOT NULL)", recent=recent)
    [(total, ids)] = tables.run("SELECT count({id}), {ids} FROM {source} s", ids=_ids(tables, only))
    changed = ids != "{}"
    # Rows can also appear with an old xmin, as when a partition is attached.
    for search in _GONE, _UNSEEN, None:
        if ids is None:
            return None
        cursor = _apply(tables, model, ids, cursor)
        if cursor.rows + cursor.rejected - cursor.without_id == total:
            if changed:  # or else nothing is written, so that an idle database stays idle
                tables.move_cursor(cursor)
            return cursor
        ids, changed = search and tables.run(search, ids=_ids(tables, sql.SQL("")))[0][0], True
    return None


def _ids(tables: VersionTables, only: sql.Composable) -> sql.Composable:
    """An aggregate that gives the ids as the text of an array, or NULL if they are too many."""
    return compose(_IDS, key=sql.Identifier("s", tables.raw.id), only=only, most=MOST_CHANGES)


def _apply(tables: VersionTables, model: Model, ids: str, cursor: Cursor) -> Cursor:
    """Make the tables match the raw rows that have these ids."""
    if ids == "{}":
        return cursor
    parts = {"ids": ids, "rows": tables.raw.rows(tables.query("s.{id} = ANY({ids})", ids=ids))}
    [(deleted, unrejected)] = tables.run(
        f"""WITH stale AS (
            DELETE FROM {{table}} t WHERE {{id}} = ANY({{ids}})
                AND NOT EXISTS (SELECT FROM {{rows}} s WHERE {SAME_ROW}) RETURNING 1
        ), judged_again AS (DELETE FROM {{rejected}} WHERE {{id}} = ANY({{ids}}) RETURNING 1)
        SELECT (SELECT count(*) FROM stale), (SELECT count(*) FROM judged_again)""",
        **parts,
    )
    layout = tables.raw.layout(model.features.width)
    with closing(copy_out(tables.relations.database, tables.query(LACKING, **parts), layout)) as batches:
        encoded = tables.encode(model, batches)
    tables.write(encoded)
    return cursor._replace(
        rows=cursor.rows - deleted + encoded.rows - encoded.rejections,
        rejected=cursor.rejected - unrejected + encoded.rejections,
    )
