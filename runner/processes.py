"""Runs a command in its own process group, with a timeout and bounded output."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

lazy import psutil

MAX_STDOUT_BYTES = 16 * 2**20
MAX_STDERR_BYTES = 16 * 2**10
TERMINATION_GRACE_SECONDS = 5  # between SIGTERM and SIGKILL, in which `docker run` can stop its container

_POLL_INTERVAL_SECONDS = 0.05
_READ_BYTES = 2**16
_MAX_PIPE_BYTES = 2**20


class CancelledError(Exception):
    """The command was ended before it finished, so it has no result."""


class ProcessResult(NamedTuple):
    exit_code: int  # negative for a signal
    stdout: bytes
    stderr: bytes
    is_stdout_truncated: bool
    seconds: float
    has_timed_out: bool


class BoundedBuffer:
    """Keeps the first and the last half of `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._half_size, self._data, self._omitted_count = max_bytes // 2, bytearray(), 0

    @property
    def is_truncated(self) -> bool:
        return self._omitted_count > 0 or len(self._data) > 2 * self._half_size

    def append(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > 3 * self._half_size:  # trimming moves the last half, so it is not done for every chunk
            self._trim()

    def _trim(self) -> None:
        self._omitted_count += len(self._data) - 2 * self._half_size
        del self._data[self._half_size : -self._half_size]

    def to_bytes(self) -> bytes:
        if not self.is_truncated:
            return bytes(self._data)
        self._trim()
        marker = f"\n[{self._omitted_count:,} bytes omitted]\n".encode()
        return b"".join([self._data[: self._half_size], marker, self._data[self._half_size :]])


class _Pipes:
    """A process's standard streams. They are raw descriptors, which cost less than `subprocess.PIPE`."""

    def __init__(self, stdin_data: bytes) -> None:
        self.stdout, self.stderr = BoundedBuffer(MAX_STDOUT_BYTES), BoundedBuffer(MAX_STDERR_BYTES)
        (child_stdin, self._stdin), (stdout, child_stdout), (stderr, child_stderr) = os.pipe(), os.pipe(), os.pipe()
        self.child_descriptors = (child_stdin, child_stdout, child_stderr)
        self._open_descriptors = {self._stdin, stdout, stderr, *self.child_descriptors}
        self._buffers = {stdout: self.stdout, stderr: self.stderr}
        self._unsent_data = memoryview(stdin_data)
        self._poller = select.poll()
        for descriptor in self._buffers:
            self._poller.register(descriptor, select.POLLIN)
        if stdin_data:
            os.set_blocking(self._stdin, False)
            self._poller.register(self._stdin, select.POLLOUT)
        else:
            self.close_descriptors(self._stdin)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close_descriptors(*self._open_descriptors)

    @property
    def is_open(self) -> bool:
        return bool(self._open_descriptors)

    def close_descriptors(self, *descriptors: int) -> None:
        for descriptor in descriptors:
            self._open_descriptors.remove(descriptor)
            os.close(descriptor)

    def transfer_data(self, timeout_seconds: float) -> bool:
        """Return whether any stream was ready."""
        ready = self._poller.poll(1000 * timeout_seconds)
        for descriptor, _ in ready:
            if descriptor in self._buffers:
                self._buffers[descriptor].append(chunk := os.read(descriptor, _READ_BYTES))
                is_finished = not chunk
            else:
                is_finished = self._write_stdin()
            if is_finished:
                self._poller.unregister(descriptor)
                self.close_descriptors(descriptor)
        return bool(ready)

    def _write_stdin(self) -> bool:
        try:
            self._unsent_data = self._unsent_data[os.write(self._stdin, self._unsent_data) :]
        except BrokenPipeError:
            return True
        return not self._unsent_data

    def read_remaining_data(self) -> None:
        """Read at most a pipe's capacity, because a process that left the group can write forever."""
        for _ in range(_MAX_PIPE_BYTES // _READ_BYTES):
            if not (self.is_open and self.transfer_data(0)):
                break


class ProcessRunner:
    """`run_command` can be called from several threads, and `cancel` from a signal handler."""

    def __init__(self) -> None:
        self.is_cancelled = False

    def cancel(self) -> None:
        self.is_cancelled = True

    def run_command(
        self, arguments: Sequence[str], directory: Path, env: Mapping[str, str], stdin_data: bytes, timeout: float
    ) -> ProcessResult:
        """Raise OSError if the command cannot start. No process of its group outlives this call."""
        if self.is_cancelled:
            raise CancelledError
        started_at = time.monotonic()
        with _Pipes(stdin_data) as pipes:
            stdin, stdout, stderr = pipes.child_descriptors
            process = subprocess.Popen(
                arguments, stdin=stdin, stdout=stdout, stderr=stderr, cwd=directory, env=env, start_new_session=True
            )
            try:
                pipes.close_descriptors(*pipes.child_descriptors)
                while not (self.is_cancelled or time.monotonic() - started_at >= timeout or _poll_exit(process, pipes)):
                    pass
                seconds, is_running = time.monotonic() - started_at, process.poll() is None
                if is_running:
                    _terminate_process_tree(process, pipes)
            finally:
                _signal_group(process, signal.SIGKILL)
                exit_code = process.wait()
            pipes.read_remaining_data()
        # A scheduler that cancels a job can signal the commands too, which is not their failure.
        if self.is_cancelled and (is_running or exit_code):
            raise CancelledError
        stdout_data, stderr_data = pipes.stdout.to_bytes(), pipes.stderr.to_bytes()
        return ProcessResult(exit_code, stdout_data, stderr_data, pipes.stdout.is_truncated, seconds, is_running)


def _poll_exit(process: subprocess.Popen[bytes], pipes: _Pipes) -> bool:
    """Wait for at most one poll interval, and return whether `process` has exited."""
    if pipes.is_open:
        pipes.transfer_data(_POLL_INTERVAL_SECONDS)
    else:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_INTERVAL_SECONDS)
    return process.poll() is not None


def _terminate_process_tree(process: subprocess.Popen[bytes], pipes: _Pipes) -> None:
    """Agents start their tools in new process groups, so the descendants are signaled too."""
    descendants = _list_descendants(process)
    _signal_group(process, signal.SIGTERM)
    deadline = time.monotonic() + TERMINATION_GRACE_SECONDS
    while not _poll_exit(process, pipes):
        if time.monotonic() >= deadline:
            descendants += _list_descendants(process)
            break
    for descendant in descendants:
        with suppress(psutil.Error):
            children = descendant.children(recursive=True)
            descendant.kill()
            descendants += [child for child in children if child not in descendants]


def _list_descendants(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.Error:
        return []


def _signal_group(process: subprocess.Popen[bytes], signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS denies a signal to a group of zombies
        os.killpg(process.pid, signal_number)
