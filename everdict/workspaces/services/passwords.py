"""Password reset links. The server sends no email, so a superuser passes the link on."""

from datetime import timedelta

from django.db import transaction

from everdict.core.errors import FieldError, PermissionDeniedError
from everdict.workspaces.models import Link, User
from everdict.workspaces.services.invitations import consume_user_link, create_link

RESET_LINK_LIFETIME = timedelta(hours=24)


def require_superuser(user: User) -> None:
    if not user.is_superuser:
        raise PermissionDeniedError("only a superuser can create a password reset link")


@transaction.atomic
def create_reset_link(issuer: User, username: str) -> str:
    """Return the new link's URL path, and invalidate the user's previous link."""
    require_superuser(issuer)
    user = User.objects.filter(username=username, is_active=True).first()
    if user is None:
        raise FieldError("username", "No active user has this name.")
    Link.objects.filter(purpose=Link.Purpose.PASSWORD_RESET, user=user).delete()
    return create_link(Link.Purpose.PASSWORD_RESET, RESET_LINK_LIFETIME, user=user)


@transaction.atomic
def reset_password(link: Link, password: str) -> User:
    """Consume the link. Sessions and the sign-in lockout are tied to the password's hash, so both end."""
    user = consume_user_link(link)
    user.set_password(password)
    user.save(update_fields=["password"])
    return user
