"""Divides the worker threads and the temporary disk space among tenants. Only the event loop calls this module."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from everdict.core.errors import TooManyRequestsError
from everdict.server.tenants import Tenant


class ThreadScheduler:
    """A tenant gets a thread only while it holds fewer than are free.

    One tenant therefore holds at most half of the threads, and a second at most half of the remainder.
    """

    def __init__(self, thread_count: int, queue_size: int) -> None:
        self._free_count = thread_count
        self._queue_size = queue_size
        self._running_counts = Counter[str]()
        self._queues: dict[Tenant, list[asyncio.Future[None]]] = {}

    def check_queue(self, tenant: Tenant) -> None:
        if len(self._queues.get(tenant, ())) >= self._queue_size:
            raise TooManyRequestsError

    async def acquire(
        self, tenant: Tenant, timeout: float, wait_for_disconnect: Callable[[], Awaitable[object]]
    ) -> None:
        """Raise TooManyRequestsError for a full queue or a timeout, and ConnectionAbortedError on a disconnect."""
        if self._can_start(tenant):
            self._start(tenant)
            return
        self.check_queue(tenant)
        grant = asyncio.get_running_loop().create_future()
        self._queues.setdefault(tenant, []).append(grant)
        disconnect = asyncio.ensure_future(wait_for_disconnect())
        try:
            await asyncio.wait([grant, disconnect], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if not grant.done():
                raise ConnectionAbortedError if disconnect.done() else TooManyRequestsError
        except BaseException:
            if grant.done():
                self.release(tenant)
            else:
                self._dequeue(tenant, grant)
            raise
        finally:
            disconnect.cancel()

    def release(self, tenant: Tenant) -> None:
        self._free_count += 1
        self._running_counts -= Counter([tenant.name])  # also removes a count of 0
        while candidates := list(filter(self._can_start, self._queues)):
            selected = min(candidates, key=lambda candidate: self._running_counts[candidate.name])
            grant = self._queues[selected][0]
            self._dequeue(selected, grant)
            self._start(selected)
            grant.set_result(None)

    def _can_start(self, tenant: Tenant) -> bool:
        return self._running_counts[tenant.name] < self._free_count

    def _start(self, tenant: Tenant) -> None:
        self._free_count -= 1
        self._running_counts[tenant.name] += 1

    def _dequeue(self, tenant: Tenant, grant: asyncio.Future[None]) -> None:
        queue = self._queues.pop(tenant)
        queue.remove(grant)
        if queue:
            self._queues[tenant] = queue  # now last, so that queues with equal running counts alternate


class BodyQuota:
    """Limits the number and the total size of the large request bodies that the server holds for one tenant."""

    def __init__(self, max_count: int, max_bytes: int) -> None:
        self._max_count = max_count
        self._max_bytes = max_bytes
        self._reservations: list[tuple[Tenant, int]] = []

    @contextmanager
    def reserve(self, tenant: Tenant, byte_count: int) -> Iterator[None]:
        sizes = [size for owner, size in self._reservations if owner == tenant]
        if len(sizes) >= self._max_count or sum(sizes) + byte_count > self._max_bytes:
            raise TooManyRequestsError
        self._reservations.append((tenant, byte_count))
        try:
            yield
        finally:
            self._reservations.remove((tenant, byte_count))
