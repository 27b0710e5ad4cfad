"""Removing, demoting or deactivating someone in the admin site used to leave their keys active."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Exists, OuterRef
from django.utils import timezone

ROLES = ["viewer", "member", "admin"]


def revoke_orphaned_keys(apps: Apps, schema_editor: Any) -> None:
    memberships = apps.get_model("workspaces", "Member").objects.filter(
        workspace=OuterRef("workspace"), user=OuterRef("created_by"), user__is_active=True
    )
    keys = apps.get_model("workspaces", "Key").objects.filter(revoked_at=None, created_by__isnull=False)
    for rank, role in enumerate(ROLES):
        keys.filter(~Exists(memberships.filter(role__in=ROLES[rank:])), role=role).update(revoked_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0001_initial")]

    operations = [migrations.RunPython(revoke_orphaned_keys, migrations.RunPython.noop)]
