"""Resolves each REST request to an `Actor` before its handler runs."""

from typing import Any

from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from everdict.core.errors import AuthenticationError, NotFoundError
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor, get_user_actor
from everdict.workspaces.services.api_keys import authenticate_api_key


class APIKeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor] | None:
        authorization = request.META.get("HTTP_AUTHORIZATION")
        if not authorization:
            return None
        actor = authenticate_api_key(authorization)
        if request.query_params.get("workspace") not in (None, "", actor.workspace.slug):
            raise NotFoundError("workspace not found")
        return None, actor


class BrowserAuthentication(SessionAuthentication):
    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        user = request._request.user
        if not user.is_active:
            return None
        self.enforce_csrf(request._request)  # type: ignore[arg-type]
        return user, get_user_actor(user.pk, request.query_params.get("workspace") or None)


class HasRole(BasePermission):
    """Rejects a write before its body is read, unless the actor has the view's `write_role` (default: member)."""

    def has_permission(self, request: Request, view: Any) -> bool:
        actor = get_actor(request)
        if request.method not in SAFE_METHODS:
            actor.require_role(getattr(view, "write_role", Role.MEMBER))
        return True


def get_actor(request: Request) -> Actor:
    actor: object = request.auth
    if not isinstance(actor, Actor):
        raise AuthenticationError("send an API key as `Authorization: Bearer KEY`, or sign in")
    return actor
