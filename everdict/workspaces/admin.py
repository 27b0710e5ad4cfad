from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import UserChangeForm
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.forms import BaseInlineFormSet
from django.http import HttpRequest

from everdict.core.formatting import format_quantity
from everdict.web.model_admin import WorkspacePageAdmin
from everdict.workspaces.models import Key, Member, Role, User, Workspace
from everdict.workspaces.services.access import get_operator_actor
from everdict.workspaces.services.members import delete_workspace, list_dependent_workspaces


class LastAdminUserForm(UserChangeForm):  # type: ignore[type-arg]
    def clean_is_active(self) -> bool:
        is_active: bool = self.cleaned_data["is_active"]
        if not is_active and (workspaces := list_dependent_workspaces([self.instance])):
            slugs = ", ".join(workspace.slug for workspace in workspaces)
            raise ValidationError(f"This user is the last admin of {slugs}. Give that role to another member first.")
        return is_active


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):  # type: ignore[type-arg]
    form = LastAdminUserForm

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        """Django refuses a deletion that has protected objects."""
        *summary, protected = super().get_deleted_objects(objs, request)
        memberships = [f"The last admin of {workspace.slug}" for workspace in list_dependent_workspaces(objs)]
        return (*summary, [*protected, *memberships])


class MemberFormSet(BaseInlineFormSet):  # type: ignore[type-arg]
    def clean(self) -> None:
        """Reject a change that leaves the workspace without an active admin, if it has one."""
        super().clean()
        if any(self.errors) or not self.instance.pk:
            return
        admins = self.instance.members.filter(role=Role.ADMIN, user__is_active=True)
        has_unsubmitted_admin = admins.exclude(pk__in=[form.instance.pk for form in self.initial_forms]).exists()
        has_submitted_admin = any(
            not fields.get("DELETE") and fields.get("role") == Role.ADMIN and fields["user"].is_active
            for fields in (form.cleaned_data for form in self.forms)
        )
        if admins.exists() and not (has_unsubmitted_admin or has_submitted_admin):
            raise ValidationError("A workspace needs an admin. Give that role to another active member first.")


class MemberInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Member
    formset = MemberFormSet
    autocomplete_fields = ["user"]
    extra = 0


@admin.register(Workspace)
class WorkspaceAdmin(WorkspacePageAdmin):
    list_display = ["slug", "name"]
    search_fields = ["slug", "name"]
    inlines = [MemberInline]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        # Django's own confirmation page would load every attempt in the workspace.
        return (
            [f"{workspace} (/{workspace.slug}/), with all its runs, members and keys" for workspace in objs],
            {},
            set(),
            [],
        )

    def delete_model(self, request: HttpRequest, obj: Workspace) -> None:
        delete_workspace(get_operator_actor(obj))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Workspace]) -> None:
        for workspace in queryset:
            self.delete_model(request, workspace)


@admin.register(Key)
class KeyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Only the name is editable, so a key cannot be revived or given another role."""

    list_display = ["prefix", "name", "workspace", "role", "created_at", "revoked_at"]
    list_filter = ["workspace", "role"]
    search_fields = ["prefix", "name"]
    readonly_fields = ["workspace", "prefix", "role", "created_by", "created_at", "revoked_at"]
    actions = ["revoke_keys"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # keys are created on the workspace's settings page, which shows the secret once

    def save_model(self, request: HttpRequest, obj: Key, form: Any, change: bool) -> None:
        obj.save(update_fields=["name"])  # saving every field would undo a concurrent revocation

    @admin.action(description="Revoke selected keys")
    def revoke_keys(self, request: HttpRequest, queryset: QuerySet[Key]) -> None:
        revoked_count = Key.objects.filter(pk__in=queryset).revoke()
        self.message_user(request, f"Revoked {format_quantity(revoked_count, 'key')}.")
