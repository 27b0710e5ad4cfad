from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from everdict.workspaces.models import Member


class WorkspacePageAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """For a workspace, or a record in one. Offers "View on site" only to members, because other users get 404 there."""

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        response: Any = super().render_change_form(request, context, *args, **kwargs)
        if record := kwargs.get("obj"):
            members = Member.objects.filter(workspace=getattr(record, "workspace", record), user=request.user.pk or 0)
            response.context_data["has_absolute_url"] = members.exists()
        return response
