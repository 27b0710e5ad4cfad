"""Buffers between a connection and a worker thread, so that the thread never waits for the client."""

import asyncio
import io
from collections.abc import Callable, Iterable
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import IO

from django.conf import settings
lazy from starlette.types import Receive, Send

from everdict.core.errors import RequestTimeoutError

MAX_MEMORY_BYTES = 2**20  # a larger buffer moves to a temporary file
MIN_BYTES_PER_SECOND = 1024
SEND_CHUNK_BYTES = 2**18


async def receive_body(receive: Receive, body: IO[bytes], check_size: Callable[[int], None]) -> int:
    """Write the body to `body`, rewind it, and return its size. Raise ConnectionAbortedError on a disconnect."""
    loop, timeout = asyncio.get_running_loop(), settings.EVERDICT_TRANSFER_TIMEOUT
    started_at, size, has_more = loop.time(), 0, True
    while has_more:
        try:
            async with asyncio.timeout_at(min(loop.time(), started_at + size / MIN_BYTES_PER_SECOND) + timeout):
                message = await receive()
        except TimeoutError:
            raise RequestTimeoutError(
                f"the request body stalled for {timeout:g} seconds (EVERDICT_TRANSFER_TIMEOUT)"
            ) from None
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        size += len(message["body"])
        check_size(size)
        body.write(message["body"])  # to the page cache, which takes less time than a call in a thread
        has_more = message["more_body"]
    body.seek(0)
    return size


class ResponseBuffer:
    """A worker thread writes a response at its own speed, and the event loop sends it at the client's."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._is_readable = asyncio.Event()
        self._lock = Lock()
        self._file = SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115 - closed by `send_response`
        self._start_message: dict[str, object] = {}
        self._size = self._sent_size = 0
        self._has_started = False

    def set_headers(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self._start_message = {"type": "http.response.start", "status": status, "headers": list(headers)}

    def write(self, chunk: bytes) -> None:
        with self._lock:
            self._file.seek(0, io.SEEK_END)
            self._size += self._file.write(chunk)

    def flush(self) -> None:
        """Send what was written, without waiting for the end of the response."""
        self._loop.call_soon_threadsafe(self._is_readable.set)

    async def send_response(self, send: Send, writer: asyncio.Future[None]) -> None:
        """Return when `writer` is done and its output is sent. Raise its exception, if it has one."""
        writer.add_done_callback(lambda _: self._is_readable.set())
        try:
            await self._send_chunks(send, writer)
        except TimeoutError:
            await writer  # it still uses the request's body and this buffer; then the server closes the connection
        finally:
            self._file.close()

    async def _send_chunks(self, send: Send, writer: asyncio.Future[None]) -> None:
        has_more = True
        while has_more:
            if not writer.done() and (not self._has_started or self._sent_size == self._size):
                await self._is_readable.wait()
                self._is_readable.clear()
            if is_written := writer.done():
                writer.result()
            with self._lock:
                self._file.seek(self._sent_size)
                chunk = self._file.read(SEND_CHUNK_BYTES)
            self._sent_size += len(chunk)
            has_more = not is_written or self._sent_size < self._size
            async with asyncio.timeout(settings.EVERDICT_TRANSFER_TIMEOUT):
                if not self._has_started:
                    self._has_started = True
                    await send(self._start_message)
                await send({"type": "http.response.body", "body": chunk, "more_body": has_more})
