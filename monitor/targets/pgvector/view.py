"""The view that follows the pin, for queries that do not ask the ledger for the table's name."""

from psycopg import sql

from monitor.targets.base import Fence
from monitor.targets.pgvector.fencing import FencedRelations, OwnerMark

_GRANTS = """SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, is_grantable
    FROM pg_class, aclexplode(relacl)
    WHERE oid = {view}::regclass AND privilege_type = 'SELECT' AND grantee <> relowner"""


def point_view(relations: FencedRelations, version: str, id_column: str, fence: Fence) -> None:
    database, view = relations.database, relations.quoted("")
    relations.begin(fence)
    old, table = relations.find(""), relations.find(f"_{version}")
    if old and (mark := OwnerMark.on(old)) and mark.version == version:
        return
    grants = []
    if old and table and any(old.columns.get(name) != table.columns.get(name) for name in (id_column, "projection")):
        # A view's columns cannot change type in place.
        grants = database.rows(_GRANTS, view=relations.location(""))
        database.rows("DROP VIEW {view}", view=view)
    database.rows(
        "CREATE OR REPLACE VIEW {view} AS SELECT {id}, projection, {version}::text AS model_version FROM {table}",
        view=view,
        id=sql.Identifier(id_column),
        version=version,
        table=relations.quoted(f"_{version}"),
    )
    for role, may_grant in grants:
        query = "GRANT SELECT ON {view} TO {role}" + " WITH GRANT OPTION" * may_grant
        database.rows(query, view=view, role=sql.SQL(role))  # the server has quoted it
    relations.mark("VIEW", "", fence, version)
    relations.commit(fence)
