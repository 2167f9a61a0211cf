"""The user's table or view of raw vectors. It is only ever read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec import Struct, field
from psycopg import sql

from monitor.config.targets import PgvectorConfig
from monitor.errors import InputError
from monitor.schema.features import Features
from monitor.schema.names import Names
from monitor.targets.pgvector.binary_copy import array_layout, vector_layout
from monitor.targets.pgvector.database import Database, compose

_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
_PGVECTOR = ("vector", "halfvec")
_VECTORS = (*_PGVECTOR, *(f"_{kind}" for kind in _NUMBERS))
_SCALARS = (*_NUMBERS, "bool")

# The 64-bit hash of hash partitioning, which PostgreSQL keeps the same from release to release.
_DIGEST = """hash_array_extended(
    ARRAY[coalesce({raw}, ''){carried}], hashtextextended(coalesce({id}::text, '') COLLATE "C", 0))"""
# OFFSET 0 keeps the planner from computing a column once for each use of it.
_ROWS = """(SELECT raw, id, {digest} AS digest{aliases}
    FROM (SELECT {raw} AS raw, s.{id} AS id{carried} FROM {table} s WHERE {only} OFFSET 0) encoded OFFSET 0)"""


def following(parts: Iterable[sql.Composable]) -> sql.Composed:
    """Each after a comma, to go at the end of a list."""
    return sql.Composed([compose(", {part}", part=part) for part in parts])


def _digest(raw: sql.Composable, key: sql.Composable, carried: list[sql.Identifier]) -> sql.Composed:
    texts = [compose("textsend(ROW({column})::text)", column=column) for column in carried]
    return compose(_DIGEST, raw=raw, id=key, carried=following(texts))


@dataclass(frozen=True)
class Relation:
    schema: str
    name: str
    comment: str | None
    columns: dict[str, tuple[str, str]]  # the type's short name, and the type as it is declared
    oid: int
    kind: str  # pg_class.relkind
    shows_xmin: bool  # it has that system column, and this role may read it

    @classmethod
    def find(cls, database: Database, name: str) -> Self | None:
        """`name` is written as in SQL."""
        found = database.rows(
            """SELECT nspname, relname, obj_description(c.oid, 'pg_class'),
                (SELECT json_object_agg(attname, ARRAY[typname::text, format_type(atttypid, atttypmod)] ORDER BY attnum)
                 FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
                c.oid, relkind::text,
                CASE WHEN relkind IN ('r', 'p', 'm') THEN has_column_privilege(c.oid, 'xmin', 'SELECT') ELSE false END
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass({name})""",
            name=name,
        )
        return next((cls(row[0], row[1], row[2], row[3] or {}, *row[4:]) for row in found), None)

    @property
    def quoted(self) -> sql.Identifier:
        return sql.Identifier(self.schema, self.name)


class RawColumns(Struct, frozen=True):
    """The columns that make a row of the model's matrix."""

    numbers: tuple[str, ...] = field(name="numbers")
    vectors: tuple[str, ...] = field(name="vectors")

    @classmethod
    def of(cls, config: PgvectorConfig, features: Features) -> Self:
        if config.vector:
            return cls((), (config.vector,))
        return cls(features.numbers, tuple(name for name, _ in features.vectors))

    def spelled_in(self, table: Relation) -> "RawColumns":
        return RawColumns(*(tuple(Names(names).spelled_in(table.columns)) for names in (self.numbers, self.vectors)))


@dataclass(frozen=True)
class Raw:
    table: Relation
    id: str
    columns: RawColumns
    carried: tuple[str, ...]

    def check(self, target: str) -> Self:
        wanted = dict.fromkeys(self.columns.numbers, _SCALARS) | dict.fromkeys(self.columns.vectors, _VECTORS)
        for name in (self.id, *wanted, *self.carried):
            if name not in self.table.columns:
                raise InputError(
                    f"target {target!r}: {self.table.name} has no column {name!r}; `id`, `vector` and `columns` name "
                    f"the columns to read. Its columns are: {', '.join(list(self.table.columns)[:20])}"
                )
            kind, declared = self.table.columns[name]
            if kind not in wanted.get(name, (kind,)):
                expected = "a number" if name in self.columns.numbers else "vector, halfvec or an array of numbers"
                raise InputError(f"target {target!r}: the column {name!r} is {declared}; expected {expected}")
        return self

    @property
    def xmins(self) -> list[str]:
        """The columns that say which transaction wrote a row. A view has those that it selects."""
        if self.table.shows_xmin:
            return ["xmin"]
        return [name for name, (kind, _) in self.table.columns.items() if kind == "xid"]

    def layout(self, width: int) -> np.dtype[Any]:
        return vector_layout(width) if self._is_pgvector else array_layout(width)

    @property
    def values(self) -> sql.Composable:
        """A row `s` as a float8[], with NaN for NULL."""
        numbers = sql.SQL(", ").join(
            compose("s.{n}" + "::int" * (self.table.columns[n][0] == "bool") + "::float8", n=sql.Identifier(n))
            for n in self.columns.numbers
        )
        arrays = [compose("ARRAY[{numbers}]", numbers=numbers)] if self.columns.numbers else []
        for name in self.columns.vectors:
            cast = "::real[]::float8[]" if self.table.columns[name][0] in _PGVECTOR else "::float8[]"
            arrays.append(compose("s.{name}" + cast, name=sql.Identifier(name)))
        return compose("array_replace({arrays}, NULL, 'NaN')", arrays=sql.SQL(" || ").join(arrays))

    @property
    def digest(self) -> sql.Composable:
        """Of a row `s`: its id, its values and its carried columns."""
        return _digest(self._encoded, sql.Identifier("s", self.id), [sql.Identifier("s", c) for c in self.carried])

    def rows(self, only: sql.Composable | bool = True) -> sql.Composable:
        """A subquery of `raw` (the values as `layout` has them), `id`, `digest` and the carried columns."""
        aliases = {name: sql.Identifier(f"carried_{i}") for i, name in enumerate(self.carried)}
        return compose(
            _ROWS,
            digest=_digest(sql.Identifier("raw"), sql.Identifier("id"), list(aliases.values())),
            aliases=following(aliases.values()),
            carried=following(compose("s.{c} AS {a}", c=sql.Identifier(c), a=alias) for c, alias in aliases.items()),
            raw=self._encoded,
            id=sql.Identifier(self.id),
            table=self.table.quoted,
            only=only,
        )

    @property
    def _encoded(self) -> sql.Composable:
        if self._is_pgvector:
            return compose("vector_send(s.{name}::vector)", name=sql.Identifier(self.columns.vectors[0]))
        return compose("array_send({values})", values=self.values)

    @property
    def _is_pgvector(self) -> bool:
        names = self.columns.numbers + self.columns.vectors
        return len(names) == 1 and self.table.columns[names[0]][0] in _PGVECTOR
