"""Takes a request through authentication, buffering and its tenant's queue to a worker thread."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Any

from a2wsgi.wsgi import build_environ
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
lazy from starlette.types import Receive, Send

from everdict.core.errors import AuthenticationError, PermissionDeniedError, UnavailableError
from everdict.core.limits import LIMITS
from everdict.db import translate_database_error
from everdict.server.buffers import MAX_MEMORY_BYTES, ResponseBuffer, receive_body
from everdict.server.scheduler import BodyQuota, ThreadScheduler
from everdict.server.tenants import STATIC_FILES, Caller, Credentials, Tenant, TenantCache, identify_caller
from everdict.web.middleware import REJECTION_KEY, enforce_body_limit, get_body_limit_name
lazy from everdict.mcp.server import handle_mcp_request  # the SDK takes longer to import than the server to start

MAX_ANONYMOUS_BODY_BYTES = 2**18  # enough for a form that is sent after its session has ended

type Environ = dict[str, Any]


class Dispatcher:
    """An ASGI application. Django's own ASGI handler buffers a body before authentication, and is slower."""

    def __init__(self, django_application: WSGIHandler) -> None:
        self._django_application = django_application
        self._worker_pool = ThreadPoolExecutor(settings.EVERDICT_THREADS, "worker")
        self._admission_pool = ThreadPoolExecutor(settings.EVERDICT_RESERVED_THREADS, "admission")
        self._health_pool = ThreadPoolExecutor(settings.EVERDICT_RESERVED_THREADS, "health")
        self._scheduler = ThreadScheduler(settings.EVERDICT_THREADS, settings.EVERDICT_QUEUE_SIZE)
        self._body_quota = BodyQuota(settings.EVERDICT_QUEUE_SIZE, 2 * max(LIMITS.archive_bytes, LIMITS.body_bytes))
        self._tenant_cache = TenantCache()

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        with ExitStack() as stack, suppress(ConnectionAbortedError):
            body: Any = stack.enter_context(SpooledTemporaryFile(MAX_MEMORY_BYTES))
            environ: Environ = dict(build_environ(scope, body))
            pool, tenant, handler = self._health_pool, None, self._call_django
            if scope["path"] != "/healthz":
                try:
                    tenant = await self._admit_request(environ, receive, stack)
                    pool = self._worker_pool
                    handler = self._call_mcp if scope["path"].rstrip("/") == "/mcp" else self._call_django
                except Exception as error:
                    if not (problem := translate_database_error(error)):
                        raise
                    # Django renders the error, so that it has the format and the headers of any other.
                    pool, environ[REJECTION_KEY] = self._admission_pool, problem
            response = ResponseBuffer()
            writer = asyncio.get_running_loop().run_in_executor(pool, handler, environ, response)
            if tenant:
                writer.add_done_callback(lambda _: self._scheduler.release(tenant))
            await response.send_response(send, writer)

    async def _admit_request(self, environ: Environ, receive: Receive, stack: ExitStack) -> Tenant:
        """Receive the body, and acquire a thread for the returned tenant. `stack` closes when the request ends."""
        path = environ["PATH_INFO"]
        is_chunked = environ.pop("HTTP_TRANSFER_ENCODING", None) is not None
        declared_size = int(environ.get("CONTENT_LENGTH", 0))
        is_large = is_chunked or declared_size > MAX_ANONYMOUS_BODY_BYTES
        caller = await self._get_caller(environ, use_cache=not is_large)
        check_size: Callable[[int], None] = partial(_check_body_size, caller, path)
        check_size(declared_size)
        if is_large and not caller.tenant.is_visitor:
            self._scheduler.check_queue(caller.tenant)
            max_size = getattr(LIMITS, get_body_limit_name(path)) if is_chunked else declared_size
            stack.enter_context(self._body_quota.reserve(caller.tenant, max_size))
        started_at = time.monotonic()
        environ["CONTENT_LENGTH"] = str(await receive_body(receive, environ["wsgi.input"], check_size))
        # A body that was slow to send would be slow to send again, so it may wait as long.
        timeout = max(settings.EVERDICT_QUEUE_TIMEOUT, time.monotonic() - started_at)
        await self._scheduler.acquire(caller.tenant, timeout, wait_for_disconnect=receive)
        return caller.tenant

    async def _get_caller(self, environ: Environ, *, use_cache: bool) -> Caller:
        if environ["PATH_INFO"].startswith(settings.STATIC_URL):
            return Caller(STATIC_FILES)
        credentials = Credentials.from_environ(environ)
        if (tenant := self._tenant_cache.get(credentials)) and use_cache:
            return Caller(tenant)
        try:
            async with asyncio.timeout(settings.EVERDICT_TRANSFER_TIMEOUT):
                loop = asyncio.get_running_loop()
                caller = await loop.run_in_executor(self._admission_pool, identify_caller, credentials)
        except TimeoutError:
            raise UnavailableError("authentication timed out; try again shortly") from None
        self._tenant_cache.set(credentials, caller.tenant)
        return caller

    def _call_django(self, environ: Environ, response: ResponseBuffer) -> None:
        def start_response(status: str, headers: list[tuple[str, str]]) -> None:
            encoded_headers = ((name.encode("latin1"), value.strip().encode("latin1")) for name, value in headers)
            response.set_headers(int(status[:3]), encoded_headers)

        django_response: Any = self._django_application(environ, start_response)  # type: ignore[arg-type]
        with closing(django_response):
            for chunk in django_response:
                response.write(chunk)
                if not django_response.has_header("Content-Length"):
                    response.flush()

    def _call_mcp(self, environ: Environ, response: ResponseBuffer) -> None:
        handle_mcp_request(environ["asgi.scope"], environ["wsgi.input"], response)


def _check_body_size(caller: Caller, path: str, size: int) -> None:
    if size > MAX_ANONYMOUS_BODY_BYTES and caller.tenant.is_visitor:
        raise AuthenticationError(
            f"a request body over {MAX_ANONYMOUS_BODY_BYTES:,} bytes requires a valid API key or session; "
            "send `Authorization: Bearer KEY`, or sign in again"
        )
    enforce_body_limit(path, size)
    if size > max(LIMITS.body_bytes, MAX_ANONYMOUS_BODY_BYTES) and not caller.can_write:
        raise PermissionDeniedError("an upload requires the member role in this workspace")
