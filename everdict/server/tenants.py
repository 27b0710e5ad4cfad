"""Determines from a request's headers whose share of the server it uses."""

import time
from typing import Any, NamedTuple, Self

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.db import close_old_connections
from django.http import HttpRequest, QueryDict, parse_cookie
from django.utils.module_loading import import_string

from everdict.core.errors import AuthenticationError, FieldError, NotFoundError
from everdict.workspaces.services.access import get_user_actor
from everdict.workspaces.services.api_keys import authenticate_api_key

CACHE_SECONDS = 60
MAX_CACHE_SIZE = 10_000


class Tenant(NamedTuple):
    """Requests with the same `name` share one allowance of threads. Visitors have a queue of their own."""

    name: str
    is_visitor: bool = False


ANONYMOUS = Tenant("anonymous", is_visitor=True)
STATIC_FILES = Tenant("static", is_visitor=True)


class Credentials(NamedTuple):
    authorization: str = ""
    share_secret: str = ""
    session_key: str = ""
    workspace_slug: str | None = None

    @classmethod
    def from_environ(cls, environ: dict[str, Any]) -> Self:
        """Return only the credentials that the request's route accepts."""
        prefix, _, remainder = environ["PATH_INFO"].removeprefix("/").partition("/")
        authorization = environ.get("HTTP_AUTHORIZATION", "")
        if prefix == "share":
            return cls(share_secret=remainder.partition("/")[0])
        if prefix == "mcp" or (prefix == "api" and authorization):
            return cls(authorization=authorization)
        session_key = parse_cookie(environ.get("HTTP_COOKIE", "")).get(settings.SESSION_COOKIE_NAME)
        if not session_key:
            return cls()
        slug = (QueryDict(environ["QUERY_STRING"]).get("workspace") or None) if prefix == "api" else prefix
        return cls(session_key=session_key, workspace_slug=slug)


class Caller(NamedTuple):
    tenant: Tenant
    can_write: bool = False


def identify_caller(credentials: Credentials) -> Caller:
    """Query the database. Invalid credentials are anonymous, and the request's view rejects them."""
    try:
        if credentials.share_secret:
            workspace_id = import_string(settings.EVERDICT_SHARE_RESOLVER)(credentials.share_secret)
            return Caller(Tenant(f"workspace:{workspace_id}", is_visitor=True))
        if credentials.session_key:
            return _identify_user(credentials.session_key, credentials.workspace_slug)
        actor = authenticate_api_key(credentials.authorization)
        return Caller(Tenant(f"workspace:{actor.workspace.pk}"), actor.can_write)
    except AuthenticationError, NotFoundError:
        return Caller(ANONYMOUS)
    finally:
        close_old_connections()


def _identify_user(session_key: str, workspace_slug: str | None) -> Caller:
    request = HttpRequest()
    request.session = SessionStore(session_key)
    user = auth.get_user(request)
    if not user.is_active:
        return Caller(ANONYMOUS)
    try:
        actor = get_user_actor(user.pk, workspace_slug)
    except NotFoundError, FieldError:  # a page outside the user's workspaces, such as the admin site
        return Caller(Tenant(f"user:{user.pk}"))
    return Caller(Tenant(f"workspace:{actor.workspace.pk}"), actor.can_write)


class TenantCache:
    """Saves a small request the queries of `identify_caller`. An entry only selects a queue, and grants no access."""

    def __init__(self) -> None:
        self._tenants: dict[int, Tenant] = {}  # by hash, so that no secret is kept
        self._expires_at = 0.0

    def get(self, credentials: Credentials) -> Tenant | None:
        if time.monotonic() > self._expires_at or len(self._tenants) > MAX_CACHE_SIZE:
            self._tenants = {hash(Credentials()): ANONYMOUS}
            self._expires_at = time.monotonic() + CACHE_SECONDS
        return self._tenants.get(hash(credentials))

    def set(self, credentials: Credentials, tenant: Tenant) -> None:
        if tenant != ANONYMOUS:  # invalid credentials must not fill the cache
            self._tenants[hash(credentials)] = tenant
