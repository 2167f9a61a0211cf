"""Connections to PostgreSQL, and its errors in our terms."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from monitor.config.targets import PgvectorConfig
from monitor.errors import DriftmonError, InputError, Refused, Unavailable

_POLL_SECONDS = 0.2
# A silent network fails a statement within a minute. The DSN may set any of these itself.
_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 6,
    "client_encoding": "UTF8",
}
# Lock waits are short, since a statement that waits for a lock makes every later reader wait behind it.
_SESSION = """
    SET lock_timeout = '2s'; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET jit = off;
    SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET default_transaction_isolation = 'read committed'
"""
_FIND_EXTENSION = """
    SELECT set_config('search_path', concat_ws(', ', nullif(current_setting('search_path'), ''),
                                               extnamespace::regnamespace), false)
    FROM pg_extension WHERE extname = 'vector'
"""


class Database:
    """Each `{name}` in a query is filled with a piece of SQL, or else with a quoted literal."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def rows(self, query: str, /, **parts: object) -> list[Any]:
        cursor = self.connection.execute(compose(query, **parts), prepare=False)
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str, /, **parts: object) -> Any:
        return next((row[0] for row in self.rows(query, **parts)), None)

    def patiently(self, check: Callable[[], None], query: str, /, **parts: object) -> list[Any]:
        """For a statement that may take hours. It is cancelled when `check` raises."""
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.rows, query, **parts)
            try:
                while not wait([running], _POLL_SECONDS).done:
                    check()
            finally:
                if not running.done():
                    self.connection.cancel_safe(timeout=5)
            return running.result()


def compose(query: str, /, **parts: object) -> sql.Composed:
    return sql.SQL(query).format(**parts)


@contextmanager
def connect(config: PgvectorConfig, application: str = "driftmon", *, read_only: bool = False) -> Iterator[Database]:
    """Closing the connection rolls back whatever was begun and not committed."""
    try:
        settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(config.dsn.reveal()) | {"application_name": application}
    except psycopg.ProgrammingError:  # its message quotes the text, password included
        raise InputError(
            f"target {config.name!r}: `dsn` is not like postgresql://user:password@host/database"
        ) from None
    if "@" in str(settings.get("host", "")) + str(settings.get("port", "")) + str(settings.get("dbname", "")):
        raise InputError(f"target {config.name!r}: in `dsn`, write @ in a password as %40, and / as %2F")
    try:
        with closing(psycopg.connect(autocommit=True, **settings)) as connection:
            database = Database(connection)
            database.rows(_SESSION + "; SET default_transaction_read_only = {only}", only=read_only)
            if not database.rows(_FIND_EXTENSION):
                raise InputError(f"target {config.name!r}: the database lacks pgvector; run CREATE EXTENSION vector")
            yield database
    except psycopg.Error as error:
        raise _translated(error, config.name) from None


def _translated(error: psycopg.Error, name: str) -> DriftmonError:
    """Without the error's detail, which may quote a row."""
    message = f"target {name!r}: {error.diag.message_primary or ' '.join(str(error).split())}"
    if isinstance(error, errors.InsufficientPrivilege):
        return Refused(message)
    lasting = isinstance(error, errors.ProgramLimitExceeded) or not isinstance(error, psycopg.OperationalError)
    return DriftmonError(message) if lasting else Unavailable(message)
