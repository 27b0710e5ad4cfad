"""The list of changes, and its Undo button."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from everdict.core.errors import NotFoundError, PermissionDeniedError
from everdict.core.params import parse_params
from everdict.web.shortcuts import flash_errors, render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from scorecards.schemas.edits import ChangeListParams, ObjectType
from scorecards.services.changes import list_changes, revert_change
from scorecards.services.runs import list_runs_by_id

RECENT_CHANGE_COUNT = 10


def build_changes_context(actor: Actor, object_type: ObjectType, object_id: str | None = None) -> dict[str, Any]:
    """Return the context of `_changes.html#recent`."""
    query = {"type": object_type, "id": object_id or ""}
    return {
        "changes": list_changes(actor.workspace, ChangeListParams(object_type, object_id, RECENT_CHANGE_COUNT)),
        "changes_url": reverse("changes", args=[actor.workspace.slug], query=query),
    }


@workspace_view()
def change_list_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    changes = list_changes(actor.workspace, parse_params(ChangeListParams, request.GET))
    run_ids = [UUID(change.object_id) for change in changes.results if change.object_type == "run"]
    runs_by_id = {str(run.id): run for run in list_runs_by_id(actor.workspace, run_ids)}
    context = {"changes": changes, "rows": [(change, runs_by_id.get(change.object_id)) for change in changes.results]}
    return render_page(request, actor, "scorecards/change_list.html", context)


@workspace_view(Role.MEMBER, ("POST",))
def change_revert_view(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    with flash_errors(request):
        is_batch = "batch" in request.POST
        try:
            revert_change(actor, change_id, batch=is_batch)
        except (NotFoundError, PermissionDeniedError) as error:
            messages.error(request, error.message)
        else:
            messages.success(request, "The old values are restored." if is_batch else "The old value is restored.")
    next_url = request.POST.get("next", "")
    if next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, allowed_hosts=None):
        return redirect(next_url)
    return redirect("changes", actor.workspace.slug)
