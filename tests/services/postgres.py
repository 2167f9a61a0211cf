"""A real PostgreSQL with pgvector, on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.services.tools import conda_bin, eventually, free_port


class Postgres:
    def __init__(self):
        self.programs = conda_bin("postgres", "postgresql", "pgvector")
        self.folder = Path(tempfile.mkdtemp(prefix="driftmon-postgres-"))
        self.port = free_port()
        self.process = None
        self._run_as = {"cwd": self.folder, "env": {}}
        if os.geteuid() == 0:  # the server refuses to run as root
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self._run_as |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        setup = [self.programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **self._run_as)

    def start(self):
        import psycopg

        log = self.folder / "log"
        with log.open("a") as output:
            command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
            self.process = subprocess.Popen(command, stdout=output, stderr=output, **self._run_as)
        eventually(lambda: self.run("postgres", "SELECT 1"), what=log.read_text, ignoring=(psycopg.OperationalError,))

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def dsn(self, database, user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def run(self, database, query):
        import psycopg

        with psycopg.connect(self.dsn(database), autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    def database(self):
        """The name of a new database that has the extension."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.run("postgres", f"CREATE DATABASE {name}")
        self.run(name, "CREATE EXTENSION vector")
        return name


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    server.start()
    yield server
    server.stop()
    shutil.rmtree(server.folder)
