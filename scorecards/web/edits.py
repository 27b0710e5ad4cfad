"""Pages that edit one run or many."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from everdict.core.errors import ConflictError, InvalidInputError, NotFoundError, PermissionDeniedError
from everdict.core.formatting import format_quantity
from everdict.core.serialization import convert_value
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from scorecards.schemas.edits import BulkUpdateRequest, RunUpdateRequest
from scorecards.schemas.runs import RunParams
from scorecards.services.edits import update_run, update_runs
from scorecards.services.runs import get_run, list_runs_by_id
from scorecards.web.edit_forms import BulkEditForm, RunEditForm


@workspace_view(Role.MEMBER, ("GET", "HEAD", "POST"))
def run_edit_view(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    """Receive the run page's form, and show it again if it is rejected."""
    run = get_run(actor.workspace, RunParams(run_id))
    run_page = redirect("scorecard", actor.workspace.slug, run_id)
    if request.method != "POST":
        return run_page
    form = RunEditForm(run, request.POST.dict())
    if form.is_valid():
        try:
            patch = form.build_patch()
            update_run(actor, run_id, convert_value(patch, RunUpdateRequest))
        except (InvalidInputError, ConflictError) as error:
            form.add_problem(error)
        else:
            messages.success(request, "Saved." if patch else "The run already has these values.")
            return run_page
    return render_page(request, actor, "scorecards/run_edit.html", {"run": run, "form": form}, status=400)


@workspace_view(Role.MEMBER, ("GET", "HEAD", "POST"))
def bulk_edit_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Edit the runs in the `run` parameters. `filters` is the query string of the list to return to."""
    filters = QueryDict(request.GET.get("filters", ""))
    list_url = reverse("scorecards", args=[actor.workspace.slug], query=filters)
    runs = list_runs_by_id(actor.workspace, convert_value(request.GET.getlist("run"), list[UUID], path="run"))
    if not runs:
        messages.error(request, "Select at least one run to edit.")
        return redirect(list_url)
    form = BulkEditForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            update_runs(actor, convert_value(form.build_patch() | {"ids": [run.id for run in runs]}, BulkUpdateRequest))
        except (InvalidInputError, ConflictError, NotFoundError, PermissionDeniedError) as error:
            form.add_problem(error)
        else:
            messages.success(request, f"Saved {format_quantity(len(runs), 'run')}.")
            return redirect(list_url)
    context = {"runs": runs, "form": form, "list_url": list_url}
    return render_page(request, actor, "scorecards/bulk_edit.html", context, status=400 if form.errors else 200)
