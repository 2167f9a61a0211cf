"""A growing JSON Lines file as a source: one partition, whose offsets are line numbers from 0."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from monitor.errors import Unavailable
from monitor.schema.messages import NO_MESSAGES, Messages
from monitor.schema.rows import Problem
from monitor.sources.base import COMMIT_SECONDS, NO_END, Backlog, Polled
from monitor.sources.lines import LineFile, LineMark, Missing, Witness
from monitor.sources.rate_limit import Budget
from monitor.storage.open import open_objects

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_COUNT_BYTES = 256 << 20  # counted in one call, so that the first look at a huge file does not stop the loop


class _Commit(msgspec.Struct, frozen=True):
    line: int = 0
    note: str = ""
    mark: LineMark = LineMark()
    witness: Witness = Witness()


class FileSource:
    def __init__(self, path: Path, checkpoint: Path, budget: Budget | None = None) -> None:
        self._file, self._budget = LineFile(path), budget
        self._folder, self._key = open_objects(str(checkpoint.parent)), checkpoint.name
        self._commit = self._saved = _Commit()
        self._saved_at = -COMMIT_SECONDS
        self._loaded = self._announced = self._drained = False
        self.rewind()

    def poll(self, timeout: float) -> Polled:
        self._save_when_due()
        deadline = time.monotonic() + timeout
        while True:
            polled = self._read()
            left = deadline - time.monotonic()
            if len(polled.messages) or polled.skipped or polled.assigned or left <= 0:
                return polled
            if self._drained or not self._unread:
                time.sleep(min(left, _LOOK_SECONDS))

    def commit(self, positions: Mapping[int, tuple[int, str]]) -> None:
        if self._announced and 0 in positions:
            line, note = positions[0]
            self._commit = _Commit(line, note, self._file.mark_before(line), self._file.witness)
            self._save_when_due()

    def rewind(self) -> None:
        self._unread = range(self._commit.line, self._commit.line if self._budget else NO_END)

    def decoded(self, messages: int, rows: int) -> None:
        if self._budget:
            self._budget.observe(messages, rows)

    def reject(self, messages: Messages, problems: Mapping[int, Problem]) -> None:
        """A file has no dead-letter topic: the lines stay where they are."""

    def backlog(self) -> Backlog:
        self._refresh()
        return Backlog(len(self._waiting()))

    def close(self) -> None:
        self._file.close()
        self._save()

    def _read(self) -> Polled:
        try:
            self._refresh()
        except Missing:
            self._drained = True
            return self._announcing(NO_MESSAGES, 0)
        skipped = 0
        if self._budget and not self._budget.wait:
            granted = self._budget.grant({0: self._waiting()})[0]
            skipped, self._unread = granted.start - self._unread.start, granted
        messages = NO_MESSAGES
        if self._unread:
            messages, line = self._file.read(self._unread)
            self._drained, self._unread = line == self._unread.start, range(line, self._unread.stop)
        return self._announcing(messages, skipped)

    def _announcing(self, messages: Messages, skipped: int) -> Polled:
        announced, self._announced = self._announced, True
        if announced:
            return Polled(messages, skipped)
        return Polled(messages, skipped, {0: self._commit.note}, {0: self._commit.line})

    def _waiting(self) -> range:
        return range(self._unread.start, self._file.count(_COUNT_BYTES))

    def _refresh(self) -> None:
        if not self._loaded:
            self._commit = self._saved = self._load()
            self._file.resume(self._commit.mark, self._commit.witness)
            self._loaded = True
            self.rewind()
        if not self._file.refresh():
            log.warning("%s was truncated or replaced: reading it from the top", self._file.path)
            self._commit, self._announced = _Commit(), False
            self.rewind()

    def _load(self) -> _Commit:
        try:
            return msgspec.json.decode(self._folder.get(self._key), type=_Commit)
        except FileNotFoundError:
            return _Commit()
        except msgspec.DecodeError:
            log.warning("the checkpoint %s is damaged: reading %s from the top", self._key, self._file.path)
            return _Commit()

    def _save_when_due(self) -> None:
        if time.monotonic() - self._saved_at >= COMMIT_SECONDS:
            self._save()

    def _save(self) -> None:
        if self._commit != self._saved:
            self._saved_at = time.monotonic()
            self._folder.put(self._key, msgspec.json.encode(self._commit))
            self._saved = self._commit


class FileReplay:
    def __init__(self, path: Path) -> None:
        self._file = LineFile(path)

    def extent(self, since: float | None = None, until: float | None = None) -> dict[int, range]:
        self._file.close()
        self._file.refresh()
        return {0: range(self._file.count())}

    def read(self, partition: int, spans: Sequence[range]) -> Iterator[Messages]:
        if not self._file.refresh():
            raise Unavailable(f"the source file {self._file.path} was truncated or replaced while being read")
        for span in spans:
            while span:
                messages, line = self._file.read(span)
                if line == span.start:
                    return
                if len(messages):
                    yield messages
                span = range(line, span.stop)

    def close(self) -> None:
        self._file.close()
