"""Python loads this into every process of a fleet, job children included, so that the product needs no hooks.

A watcher notes each row that it takes. A runner stops itself before the write that the campaign chose.
"""

import contextlib
import json
import os
import select
import signal
import sys
import threading
import time
from pathlib import Path

TRAP = Path(os.environ["FAULTS_TRAP"])
SERIAL = slice(len('{"serial":"'), len('{"serial":"000000000'))


def note_rows():
    from monitor.daemon.processor import MessageProcessor

    take = MessageProcessor.take
    journal = os.open(os.environ["FAULTS_JOURNAL"], os.O_WRONLY | os.O_APPEND)

    def noting(self, messages, source):
        verdicts = take(self, messages, source)
        os.write(journal, b"".join(value[SERIAL] + b"\n" for value in messages.values))
        return verdicts

    MessageProcessor.take = noting


def step(what):
    """Take a token. Whoever takes the last one stops. A lock would be no good, since its holder may be frozen."""
    # A target's refreshes go on beside the job, and are no steps of it.
    if not (TRAP / "begun").exists() or threading.current_thread().name == "refresh":
        return
    for token in sorted(TRAP.glob("[0-9]*"), reverse=True):
        with contextlib.suppress(FileNotFoundError):
            token.rename(TRAP / f"{'spent' if int(token.name) else 'held'} {os.getpid()} {what}")
            if not int(token.name):
                os.kill(os.getpid(), signal.SIGSTOP)
            return


def claims_a_job(entry):
    body = json.loads(entry)["body"]
    return body["event"]["event"] == "claimed" and body["state"]["job"]["order"]["trigger"] != "routine"


def trap_writes(kind, verb):
    write = getattr(kind, verb)

    def trapped(self, key, *data):
        key = list(key) if verb == "delete" else key
        name = next(iter(key), "") if verb == "delete" else key
        if name and not name.startswith("notes/"):
            step(f"{verb} {name.replace('/', ':')}")
        done = write(self, key, *data)
        if done and name.startswith("ledger/") and claims_a_job(*data):
            (TRAP / "begun").touch()
        return done

    setattr(kind, verb, trapped)


def trap_jobs():
    from monitor.storage.local import Folder
    from monitor.storage.s3 import Bucket
    from monitor.targets.pgvector.database import Database

    for verb in "put", "create", "delete":
        trap_writes(Folder, verb)
        trap_writes(Bucket, verb)
    rows = Database.rows

    def trapped(self, query, /, **parts):
        if query.startswith(("UPDATE", "COMMIT")):
            step(f"{query.split()[0]} in PostgreSQL")
        return rows(self, query, **parts)

    Database.rows = trapped


if "FAKETIME_TIMESTAMP_FILE" in os.environ:
    # libfaketime shifts the monotonic deadline that Python sleeps to, and the kernel refuses it.
    time.sleep = lambda seconds: select.select([], [], [], seconds)
if "run" in sys.orig_argv:
    note_rows()
elif {"worker", "monitor.daemon.job_process"} & set(sys.orig_argv):
    trap_jobs()
