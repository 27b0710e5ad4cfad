from typing import Self

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

# The first path segments of the site's own URLs.
RESERVED_SLUGS = frozenset({"accounts", "admin", "api", "healthz", "join", "mcp", "share", "static", "workspaces"})


def validate_slug_not_reserved(slug: str) -> None:
    if slug in RESERVED_SLUGS:
        raise ValidationError(f"“{slug}” is reserved for the site's own URLs.")


class Role(models.TextChoices):
    """In ascending order: each role includes the permissions of the previous one."""

    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"


class User(AbstractUser):
    pass


class Workspace(models.Model):
    slug = models.CharField(
        max_length=50,
        unique=True,
        validators=[
            RegexValidator(r"^[a-z0-9][a-z0-9_-]*\Z", "Use lower-case letters, digits, hyphens and underscores."),
            validate_slug_not_reserved,
        ],
    )
    name = models.CharField(max_length=255, blank=True)

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.name or self.slug

    def get_absolute_url(self) -> str:
        return reverse("overview", args=[self.slug])


class Member(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="members")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "user"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} in {self.workspace}"


def _build_membership_condition(user_field: str, min_role: str) -> Exists:
    """Return whether `user_field` is an active user with at least `min_role` in the record's workspace."""
    roles = Role.values[Role.values.index(min_role) :]
    memberships = Member.objects.filter(workspace=OuterRef("workspace"), user=OuterRef(user_field))
    return Exists(memberships.filter(user__is_active=True, role__in=roles))


class KeyQuerySet(models.QuerySet["Key"]):
    def revoke(self) -> int:
        """Return the number of keys that were active."""
        return self.filter(revoked_at=None).update(revoked_at=timezone.now())

    def revoke_unauthorized(self) -> None:
        """Revoke the keys whose creator, who knows the secret, is no longer an active member with the key's role."""
        is_unauthorized = Q()
        for role in Role.values:
            is_unauthorized |= Q(~_build_membership_condition("created_by", role), role=role)
        self.filter(is_unauthorized, created_by__isnull=False).revoke()


class Key(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=255, blank=True)
    role = models.CharField(max_length=10, choices=Role)
    prefix = models.CharField(max_length=12, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_by = models.ForeignKey(User, models.CASCADE, null=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    objects = KeyQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name or self.prefix


class LinkQuerySet(models.QuerySet["Link"]):
    def valid(self) -> Self:
        return self.filter(self._build_authorized_condition(), expires_at__gt=timezone.now())

    def delete_unauthorized(self) -> None:
        self.exclude(self._build_authorized_condition()).delete()

    def _build_authorized_condition(self) -> Q:
        """An invitation needs its sender to be an active admin, and any other link needs its user to be active."""
        return (
            Q(user=None) | Q(workspace=None, user__is_active=True) | Q(_build_membership_condition("user", Role.ADMIN))
        )


class Link(models.Model):
    """A secret URL that creates an account, adds a member, signs a user in or resets a password."""

    class Purpose(models.TextChoices):
        FIRST_ACCOUNT = "first_account"
        INVITE = "invite"
        SIGN_IN = "sign_in"
        PASSWORD_RESET = "password_reset"

    purpose = models.CharField(max_length=20, choices=Purpose)
    digest = models.CharField(max_length=64, unique=True)
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="invites")
    role = models.CharField(max_length=10, choices=Role, blank=True)
    user = models.ForeignKey(User, models.CASCADE, null=True, help_text="Who invites, or who is signed in.")
    expires_at = models.DateTimeField()

    objects = LinkQuerySet.as_manager()

    def __str__(self) -> str:
        return self.purpose


class FormSubmission(models.Model):
    """A form that is being processed or, once it has a `location`, was applied. See `everdict.web.submissions`."""

    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    location = models.TextField(blank=True)
    status = models.PositiveSmallIntegerField(null=True)
    signed_in_user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    cookie_digest = models.CharField(max_length=64, blank=True)  # identifies the browser that signed in

    def __str__(self) -> str:
        return self.digest
