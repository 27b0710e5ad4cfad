"""Holds finished attempts on disk until they are stored, so that they can be sent in batches and survive a kill."""

import os
import threading
from pathlib import Path

from django.core.files import locks

from everdict.core.errors import ConflictError


class Journal:
    """One JSON line for each attempt. The file is locked, so only one process on this machine runs its attempts."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600), "r+b")
        if os.fstat(self._file.fileno()).st_uid != os.getuid():  # the directory is shared
            self._file.close()
            raise ConflictError(f"{path} belongs to another user; set TMPDIR to a private directory")
        if not locks.lock(self._file, locks.LOCK_EX | locks.LOCK_NB):
            self._file.close()
            raise ConflictError("another `everdict run` on this machine is running the same attempts")
        *self.recovered_lines, partial_line = self._file.read().split(b"\n")
        self._file.truncate(self._file.tell() - len(partial_line))
        self._pending_count = len(self.recovered_lines)

    def append_line(self, line: bytes) -> None:
        with self._lock:
            self._pending_count += 1
            self._file.write(line + b"\n")
            self._file.flush()

    def mark_stored(self, line_count: int) -> None:
        with self._lock:
            self._pending_count -= line_count
            if not self._pending_count:
                self._file.truncate(0)

    def close(self) -> None:
        if not self._pending_count:
            self._path.unlink(missing_ok=True)
        self._file.close()
