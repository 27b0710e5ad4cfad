"""API keys. Only a hash is stored; a fast hash is sufficient, because the secrets are long and random."""

import hashlib
import secrets

from everdict.core.errors import AuthenticationError, NotFoundError
from everdict.db import fetch_rows
from everdict.workspaces.models import Key, KeyQuerySet, Role, Workspace
from everdict.workspaces.services.access import Actor

KEY_PREFIX_LENGTH = 12

# A key that a user created works only while that user is an active member with at least the key's role.
_ACTIVE_KEY_SQL = """
    SELECT k.id, k.role, w.id, w.slug FROM workspaces_key k JOIN workspaces_workspace w ON w.id = k.workspace_id
    WHERE k.digest = %s AND k.revoked_at IS NULL AND (k.created_by_id IS NULL OR EXISTS (
        SELECT 1 FROM workspaces_member m JOIN workspaces_user u ON u.id = m.user_id
        WHERE m.workspace_id = k.workspace_id AND m.user_id = k.created_by_id AND u.is_active
            AND (m.role IN (k.role, 'admin') OR k.role = 'viewer')
    ))
"""


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_api_key(actor: Actor, role: str, name: str = "") -> str:
    """Return the new key's secret, which cannot be retrieved later. `role` is at most the actor's."""
    actor.require_role(role if actor.user_id else Role.ADMIN)
    secret = f"evd_{secrets.token_urlsafe(32)}"
    actor.workspace.keys.create(
        name=name, role=role, prefix=secret[:KEY_PREFIX_LENGTH], digest=hash_secret(secret), created_by_id=actor.user_id
    )
    return secret


def list_api_keys(actor: Actor) -> KeyQuerySet:
    """An admin manages every key, and other members manage the keys that they created."""
    keys = Key.objects.filter(workspace=actor.workspace)
    return keys if actor.is_admin else keys.filter(created_by=actor.user_id or 0)


def revoke_api_key(actor: Actor, prefix: str) -> None:
    if not list_api_keys(actor).filter(prefix=prefix[:KEY_PREFIX_LENGTH]).revoke():
        raise NotFoundError("API key not found, or already revoked")


def authenticate_api_key(authorization: str) -> Actor:
    """Return the actor for the value of an `Authorization` header."""
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() != "bearer":
        raise AuthenticationError("send an API key as `Authorization: Bearer KEY`")
    rows = fetch_rows(_ACTIVE_KEY_SQL, [hash_secret(secret.strip())])
    if not rows:
        raise AuthenticationError("the key is unknown or revoked")
    key_id, role, workspace_id, slug = rows[0]
    return Actor(Workspace.from_db("default", ["id", "slug"], [workspace_id, slug]), role, f"key:{key_id}")
