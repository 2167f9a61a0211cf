"""One version's tables: its projections, its rejected rows, and the cursor that says how current they are.

A sync and a refresh both write them. Each locks the cursor's table before it takes its snapshot, and moves the cursor
in the same transaction as the rows. So whoever writes, however late it wakes, moves them only forwards.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from psycopg import errors, sql

from monitor.model.model import Model
from monitor.targets.pgvector.binary_copy import Copied, copy_in
from monitor.targets.pgvector.database import compose
from monitor.targets.pgvector.fencing import FencedRelations
from monitor.targets.pgvector.raw import Raw, following
from monitor.targets.project import REJECTION_RULES, project

SAME_ROW = "t.{id} = s.id AND t.digest = s.digest"
LACKING = f"SELECT * FROM {{rows}} s WHERE NOT EXISTS (SELECT FROM {{table}} t WHERE {SAME_ROW})"
CURSOR_COLUMNS = "snapshot text, source text, projected bigint, rejected bigint, without_id bigint"


class Cursor(NamedTuple):
    snapshot: str  # of transactions, as pg_current_snapshot gives it: the tables match what it shows
    rows: int
    rejected: int
    without_id: int  # of the rejected


@dataclass
class Encoded:
    """Rows in the form that COPY takes."""

    rows: int = 0
    rejections: int = 0
    projected: list[bytes] = field(default_factory=list)
    rejected: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class VersionTables:
    relations: FencedRelations
    raw: Raw
    version: str
    check: Callable[[], None] | None = None  # raises to cancel a statement

    def query(self, text: str, **parts: object) -> sql.Composed:
        names = {
            "table": self.relations.quoted(f"_{self.version}"),
            "rejected": self.relations.quoted(f"_{self.version}_rejected"),
            "cursor": self.relations.quoted(f"_{self.version}_cursor"),
            "source": self.raw.table.quoted,
            "rows": self.raw.rows(),
            "id": sql.Identifier(self.raw.id),
            "carried": following(map(sql.Identifier, self.raw.carried)),
        }
        return compose(text, **names | parts)

    def run(self, text: str, **parts: object) -> list[Any]:
        database, query = self.relations.database, self.query(text, **parts)
        return database.patiently(self.check, "{q}", q=query) if self.check else database.rows("{q}", q=query)

    def lock(self) -> bool:
        """Begin a transaction as the tables' only writer, with no snapshot yet. False if another is writing."""
        try:
            self.run("BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK {cursor} IN EXCLUSIVE MODE")
        except errors.LockNotAvailable:
            self.relations.database.rows("ROLLBACK")
            return False
        return True

    def cursor(self) -> Cursor | None:
        """None if the tables are half loaded, or were loaded from another table, other columns or by other rules."""
        query = "SELECT snapshot, projected, rejected, without_id FROM {cursor} WHERE source = {identity}"
        return next((Cursor(*row) for row in self.run(query, identity=self._identity)), None)

    def move_cursor(self, cursor: Cursor) -> None:
        values = sql.SQL(", ").join([cursor.snapshot, self._identity, *cursor[1:]])
        self.run("DELETE FROM {cursor}; INSERT INTO {cursor} VALUES ({values})", values=values)

    def totals(self) -> list[tuple[int, int]]:
        """For the projected rows and then the rejected ones, their number and the sum of their digests."""
        query = "SELECT count(*), coalesce(sum(digest), 0) FROM {%s}"
        return [(rows, int(total)) for name in ("table", "rejected") for rows, total in self.run(query % name)]

    def encode(self, model: Model, batches: Iterable[Copied]) -> Encoded:
        encoded, layout = Encoded(), self.raw.layout(model.features.width)
        for batch in batches:
            done = project(model, batch.rows(layout), batch.no_id)
            encoded.projected.append(batch.with_vectors(done.kept, done.projections))
            for reason in set(done.reasons.values()):
                chosen = np.array([i for i, why in done.reasons.items() if why == reason])
                encoded.rejected.append(batch.with_text(chosen, reason))
            encoded.rows += len(done.kept)
            encoded.rejections += len(done.reasons)
        return encoded

    def write(self, encoded: Encoded) -> None:
        database = self.relations.database
        copy_in(database, self.query("{table} (projection, {id}, digest{carried})"), encoded.projected)
        copy_in(database, self.query("{rejected} (reason, {id}, digest{carried})"), encoded.rejected)

    @property
    def _identity(self) -> str:
        raw = self.raw
        carried = [raw.table.columns[name][1] for name in (raw.id, *raw.carried)]
        read = raw.id, raw.columns.numbers, raw.columns.vectors, raw.carried, carried
        return repr((raw.table.oid, read, raw.xmins, REJECTION_RULES))
