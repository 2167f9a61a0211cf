"""The view that follows the pin, for queries that do not ask the ledger for the table's name."""

from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import sql

from monitor.targets.base import Fence
from monitor.targets.pgvector.fencing import FencedRelations, OwnerMark
from monitor.targets.pgvector.raw import Relation, following

_GRANTS = """SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, is_grantable
    FROM pg_class, aclexplode(relacl)
    WHERE oid = {view}::regclass AND privilege_type = 'SELECT' AND grantee <> relowner"""


def point_view(
    relations: FencedRelations, version: str, id_column: str, carried: tuple[str, ...], fence: Fence
) -> None:
    relations.begin(fence)
    old, table = relations.find(""), relations.find(f"_{version}")
    types = {**(table.columns if table else {}), "model_version": ("text", "text")}
    # A column that is new to the config waits for its sync.
    names = [id_column, "projection", "model_version", *(name for name in carried if name in types)]
    wanted, shown = [(name, types.get(name)) for name in names], list(old.columns.items()) if old else []
    if _shows(old, version) and shown == wanted:
        return
    # A view can gain columns in place, but neither lose one nor change its type.
    grants = _drop(relations) if shown != wanted[: len(shown)] else []
    _create(relations, version, names, grants, fence)
    # A column that is no longer carried would only grow stale.
    for name in types.keys() - {"digest", *names}:
        query = "ALTER TABLE {table} DROP COLUMN {name}"
        relations.database.rows(query, table=relations.quoted(f"_{version}"), name=sql.Identifier(name))
    relations.commit(fence)


@contextmanager
def view_lifted(relations: FencedRelations, version: str, fence: Fence) -> Iterator[None]:
    """Inside a transaction, lets that version's columns change type, which a view of them forbids."""
    view = relations.find("")
    if not (view and _shows(view, version)):
        yield
        return
    grants = _drop(relations)
    yield
    _create(relations, version, list(view.columns), grants, fence)


def _shows(view: Relation | None, version: str) -> bool:
    return bool(view and (mark := OwnerMark.on(view)) and mark.version == version)


def _drop(relations: FencedRelations) -> list[tuple[str, bool]]:
    """Returns who could read it."""
    grants = relations.database.rows(_GRANTS, view=relations.location(""))
    relations.database.rows("DROP VIEW {view}", view=relations.quoted(""))
    return grants


def _create(
    relations: FencedRelations, version: str, names: list[str], grants: list[tuple[str, bool]], fence: Fence
) -> None:
    database, view, (id_column, _, _, *carried) = relations.database, relations.quoted(""), names
    database.rows(
        """CREATE OR REPLACE VIEW {view} AS
        SELECT {id}, projection, {version}::text AS model_version{carried} FROM {table}""",
        view=view,
        id=sql.Identifier(id_column),
        version=version,
        carried=following(map(sql.Identifier, carried)),
        table=relations.quoted(f"_{version}"),
    )
    for role, may_grant in grants:
        query = "GRANT SELECT ON {view} TO {role}" + " WITH GRANT OPTION" * may_grant
        database.rows(query, view=view, role=sql.SQL(role))  # the server has quoted it
    relations.mark("VIEW", "", fence, version)
