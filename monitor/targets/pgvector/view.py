"""The view that follows the pin, for queries that do not ask the ledger for the table's name."""

from psycopg import sql

from monitor.targets.base import Fence
from monitor.targets.pgvector.fencing import FencedRelations, OwnerMark
from monitor.targets.pgvector.raw import following

_GRANTS = """SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, is_grantable
    FROM pg_class, aclexplode(relacl)
    WHERE oid = {view}::regclass AND privilege_type = 'SELECT' AND grantee <> relowner"""


def point_view(
    relations: FencedRelations, version: str, id_column: str, carried: tuple[str, ...], fence: Fence
) -> None:
    database, view = relations.database, relations.quoted("")
    relations.begin(fence)
    old, table = relations.find(""), relations.find(f"_{version}")
    types = {**(table.columns if table else {}), "model_version": ("text", "text")}
    carried = tuple(name for name in carried if name in types)  # one that is new to the config waits for its sync
    wanted = [(name, types.get(name)) for name in (id_column, "projection", "model_version", *carried)]
    shown = list(old.columns.items()) if old else []
    if old and (mark := OwnerMark.on(old)) and mark.version == version and shown == wanted:
        return
    grants = []
    if shown != wanted[: len(shown)]:
        # A view can gain columns in place, but neither lose one nor change its type.
        grants = database.rows(_GRANTS, view=relations.location(""))
        database.rows("DROP VIEW {view}", view=view)
    database.rows(
        """CREATE OR REPLACE VIEW {view} AS
        SELECT {id}, projection, {version}::text AS model_version{carried} FROM {table}""",
        carried=following(map(sql.Identifier, carried)),
        view=view,
        id=sql.Identifier(id_column),
        version=version,
        table=relations.quoted(f"_{version}"),
    )
    for role, may_grant in grants:
        query = "GRANT SELECT ON {view} TO {role}" + " WITH GRANT OPTION" * may_grant
        database.rows(query, view=view, role=sql.SQL(role))  # the server has quoted it
    # A column that is no longer carried would only grow stale.
    for name in types.keys() - {"digest", *dict(wanted)}:
        query = "ALTER TABLE {table} DROP COLUMN {name}"
        database.rows(query, table=relations.quoted(f"_{version}"), name=sql.Identifier(name))
    relations.mark("VIEW", "", fence, version)
    relations.commit(fence)
