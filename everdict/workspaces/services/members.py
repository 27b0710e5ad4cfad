"""Workspaces and their memberships."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from everdict.core.errors import ConflictError, FieldError, InvalidInputError, NotFoundError
from everdict.workspaces.models import Member, Role, User, Workspace
from everdict.workspaces.services.access import Actor, get_operator_actor, lock_workspace


def create_workspace(slug: str, name: str = "", admin: User | None = None) -> Workspace:
    """Without `admin`, every superuser becomes an admin, so that someone can open the workspace in a browser."""
    workspace = Workspace(slug=slug, name=name)
    with _validate_workspace(workspace), transaction.atomic():
        workspace.save()
        for user in [admin] if admin else User.objects.filter(is_superuser=True, is_active=True):
            workspace.members.create(user=user, role=Role.ADMIN)
    return workspace


def rename_workspace(actor: Actor, slug: str, name: str) -> Workspace:
    actor.require_role(Role.ADMIN)
    workspace = Workspace(pk=actor.workspace.pk, slug=slug, name=name)
    with _validate_workspace(workspace), lock_workspace(workspace):
        workspace.save(update_fields=["slug", "name"])
    return workspace


@contextmanager
def _validate_workspace(workspace: Workspace) -> Iterator[None]:
    """Validate the fields, and report a duplicate slug if the block fails to save them."""
    try:
        workspace.clean_fields()
        yield
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise FieldError(field, messages[0]) from None
    except IntegrityError:
        raise ConflictError(f"the slug {workspace.slug!r} is taken", field="slug") from None


def delete_workspace(actor: Actor) -> None:
    """Delete the workspace with all its records. Its members keep their accounts."""
    actor.require_role(Role.ADMIN)
    with lock_workspace(actor.workspace):
        Workspace.objects.filter(pk=actor.workspace.pk).delete()


def list_dependent_workspaces(users: Iterable[User]) -> list[Workspace]:
    """Return the workspaces that have no active admin other than `users`."""
    user_ids = [user.pk for user in users]
    admins = Member.objects.filter(role=Role.ADMIN, user__is_active=True)
    workspaces = Workspace.objects.filter(pk__in=admins.filter(user__in=user_ids).values("workspace"))
    return list(workspaces.exclude(pk__in=admins.exclude(user__in=user_ids).values("workspace")))


def get_member(actor: Actor, member_id: int) -> Member:
    member = actor.workspace.members.filter(pk=member_id).first()
    if member is None:
        raise NotFoundError("member not found")
    return member


def set_member_role(actor: Actor, member_id: int, role: str | None) -> None:
    """Change a member's role, or remove the member if `role` is None. `signals.py` revokes their credentials."""
    actor.require_role(Role.ADMIN)
    with lock_workspace(actor.workspace):
        _save_role(get_member(actor, member_id), role)


def leave_workspace(actor: Actor) -> None:
    with lock_workspace(actor.workspace):
        if member := actor.workspace.members.filter(user=actor.user_id or 0).first():
            _save_role(member, None)


def _save_role(member: Member, role: str | None) -> None:
    if role != Role.ADMIN and member.workspace in list_dependent_workspaces([member.user]):
        raise ConflictError("a workspace needs an admin; give that role to another active member first")
    if role is None:
        member.delete()
    else:
        member.role = role
        member.save()


def get_command_actor(slug: str | None) -> Actor:
    """Return a command's actor. `slug` is optional while there is at most one workspace."""
    if slug in (None, "default") and not Workspace.objects.exists():
        with suppress(ConflictError):  # another process created it first
            create_workspace("default")
    workspaces = [workspace for workspace in Workspace.objects.all() if slug in (None, workspace.slug)]
    if not workspaces:
        raise NotFoundError(f"workspace {slug!r} not found; create it with `everdict workspace create`")
    if len(workspaces) > 1:
        slugs = ", ".join(workspace.slug for workspace in workspaces)
        raise InvalidInputError(f"there are several workspaces; choose one with --workspace: {slugs}")
    return get_operator_actor(workspaces[0])
