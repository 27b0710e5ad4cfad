"""Revokes credentials when a membership or a user changes, whether in a service, the admin site or a shell.

The receivers also run before a save, so that restoring a membership or a user cannot revive a credential that was
invalidated without a signal, as by `QuerySet.update`.
"""

from collections.abc import Collection
from typing import Any

from django.db.models.signals import post_delete, post_save, pre_save
from django.dispatch import receiver

from everdict.workspaces.models import Key, Link, Member, User


@receiver([pre_save, post_save, post_delete], sender=Member)
def revoke_workspace_credentials(instance: Member, raw: bool = False, **kwargs: Any) -> None:
    if not raw:  # by workspace, because the admin site can assign a membership to another user
        Key.objects.filter(workspace=instance.workspace_id).revoke_unauthorized()
        Link.objects.filter(workspace=instance.workspace_id).delete_unauthorized()


@receiver([pre_save, post_save], sender=User)
def revoke_user_credentials(instance: User, raw: bool, update_fields: Collection[str] | None, **kwargs: Any) -> None:
    if instance.pk and not raw and (update_fields is None or "is_active" in update_fields):
        Key.objects.filter(created_by=instance).revoke_unauthorized()
        Link.objects.filter(user=instance).delete_unauthorized()


@receiver(pre_save, sender=User)
def revoke_reset_links(instance: User, raw: bool, **kwargs: Any) -> None:
    """A reset link ends when the password is changed in any other way."""
    if instance.pk and not raw:
        links = Link.objects.filter(purpose=Link.Purpose.PASSWORD_RESET, user=instance)
        links.exclude(user__password=instance.password).delete()
