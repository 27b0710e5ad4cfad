"""Background load on a server, for the duration of a `with` block."""

import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event
from urllib.parse import urlsplit

RAMP_UP_SECONDS = 0.3
UPLOAD_CHUNK_SECONDS = 0.05


@contextmanager
def repeat_concurrently(operation: Callable[[], object], thread_count: int) -> Iterator[None]:
    stop = Event()

    def repeat_operation() -> None:
        while not stop.is_set():
            try:
                operation()
            except RuntimeError as error:
                if "too_many_requests" not in str(error):  # on a slow machine, the queue times out
                    raise

    with ThreadPoolExecutor(thread_count) as executor:
        futures = [executor.submit(repeat_operation) for _ in range(thread_count)]
        try:
            time.sleep(RAMP_UP_SECONDS)
            yield
        finally:
            stop.set()
    for future in futures:
        future.result()


@contextmanager
def upload_slowly(url: str, api_key: str, upload_count: int) -> Iterator[None]:
    """Start ingest requests of 10 MB that send 20 KB per second, and abandon them at the end."""
    address = urlsplit(url)
    headers = f"Host: {address.netloc}\r\nAuthorization: Bearer {api_key}\r\nContent-Length: 10000000\r\n"
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection((address.hostname, address.port or 80)))
            for _ in range(upload_count)
        ]
        for connection in connections:
            connection.sendall(f"POST /api/scorecards/ingest HTTP/1.1\r\n{headers}\r\n".encode())

        def send_chunks() -> None:
            for connection in connections:
                connection.sendall(b" " * 1000)
            time.sleep(UPLOAD_CHUNK_SECONDS)

        with repeat_concurrently(send_chunks, 1):
            yield
