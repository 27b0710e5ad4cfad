"""Pages that create and manage a workspace, its members and its API keys."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from everdict.core.errors import ConflictError, FieldError, InvalidInputError, NotFoundError
from everdict.web.forms import compute_revision, validate_revision
from everdict.web.shortcuts import (
    add_form_error,
    flash_errors,
    get_cleaned_data,
    get_user,
    is_form_current,
    render_page,
    render_secret_page,
    workspace_view,
)
from everdict.workspaces.forms import APIKeyForm, RoleForm, WorkspaceForm
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor
from everdict.workspaces.services.api_keys import create_api_key, list_api_keys, revoke_api_key
from everdict.workspaces.services.invitations import create_invitation, revoke_invitation
from everdict.workspaces.services.members import (
    create_workspace,
    delete_workspace,
    get_member,
    leave_workspace,
    rename_workspace,
    set_member_role,
)


@require_safe
def home_view(request: HttpRequest) -> HttpResponse:
    workspace = Workspace.objects.filter(members__user=get_user(request)).first()
    return redirect(workspace or "new-workspace")


@workspace_view()
def workspace_home_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    return redirect(actor.workspace)


def workspace_create_view(request: HttpRequest) -> HttpResponse:
    form = WorkspaceForm(request.POST or None)
    if form.is_valid():
        try:
            return redirect(create_workspace(admin=get_user(request), **form.cleaned_data))
        except (FieldError, ConflictError) as error:
            add_form_error(form, error)
    context = {"form": form, "has_workspace": get_user(request).memberships.exists()}
    return render_page(request, None, "workspaces/workspace_form.html", context)


@workspace_view(methods=("GET", "HEAD", "POST"))
def workspace_settings_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Every member can leave from this page. A POST renames the workspace."""
    stored = {"name": actor.workspace.name, "slug": actor.workspace.slug}
    form = WorkspaceForm(request.POST if request.method == "POST" else None, initial=stored)
    if form.is_bound:
        actor.require_role(Role.ADMIN)
        if is_form_current(form, stored) and form.is_valid():
            try:
                workspace = rename_workspace(actor, **form.cleaned_data)
            except (FieldError, ConflictError) as error:
                add_form_error(form, error)
            else:
                messages.success(request, "Saved.")
                return redirect("workspace-settings", workspace.slug)
    context = {"form": form, "revision": compute_revision(stored)}
    return render_page(request, actor, "workspaces/workspace_settings.html", context, 400 if form.is_bound else 200)


@workspace_view(Role.ADMIN, ("POST",))
def workspace_delete_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    slug = actor.workspace.slug
    with flash_errors(request):
        if request.POST.get("confirmation", "").strip() != slug:
            raise InvalidInputError(f"The workspace was not deleted. Type {slug} to confirm.")
        delete_workspace(actor)
        messages.success(request, f"Deleted the workspace {actor.workspace}.")
        return redirect("home")
    return redirect("workspace-settings", slug)


@workspace_view(methods=("POST",))
def workspace_leave_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    with flash_errors(request):
        leave_workspace(actor)
        messages.success(request, f"You left {actor.workspace}, and your keys for it are revoked.")
        return redirect("home")
    return redirect("workspace-settings", actor.workspace.slug)


@workspace_view(Role.ADMIN, ("GET", "POST"))
def member_list_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """List members and pending invitations. A POST creates an invitation, and shows its URL once."""
    invitation_url = None
    if request.method == "POST":
        with flash_errors(request):
            role = get_cleaned_data(RoleForm(request.POST))["role"]
            invitation_url = request.build_absolute_uri(create_invitation(actor, role))
    members = actor.workspace.members.select_related("user").order_by("user__username")
    context = {
        "member_rows": [(member, compute_revision(member.role)) for member in members],
        "invitations": actor.workspace.invites.valid().select_related("user"),
        "roles": Role.values,
        "default_role": Role.MEMBER,
    }
    return render_secret_page(request, actor, "workspaces/member_list.html", context, invitation_url)


@workspace_view(Role.ADMIN, ("POST",))
def member_update_view(request: HttpRequest, actor: Actor, member_id: int) -> HttpResponse:
    with flash_errors(request):
        role = None if "remove" in request.POST else get_cleaned_data(RoleForm(request.POST))["role"]
        validate_revision(request.POST, get_member(actor, member_id).role)
        set_member_role(actor, member_id, role)
        messages.success(request, "Role changed." if role else "Member removed, and their keys revoked.")
    is_still_admin = actor.workspace.members.filter(user=get_user(request), role=Role.ADMIN).exists()
    return redirect("members", actor.workspace.slug) if is_still_admin else redirect("home")


@workspace_view(Role.ADMIN, ("POST",))
def invitation_revoke_view(request: HttpRequest, actor: Actor, invitation_id: int) -> HttpResponse:
    revoke_invitation(actor, invitation_id)
    messages.success(request, "Invitation revoked.")
    return redirect("members", actor.workspace.slug)


@workspace_view(methods=("GET", "POST"))
def api_key_list_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """List API keys. A POST creates a key, and shows its secret once."""
    secret = None
    if request.method == "POST":
        with flash_errors(request):
            secret = create_api_key(actor, **get_cleaned_data(APIKeyForm(request.POST)))
    context = {
        "keys": list_api_keys(actor).select_related("created_by").order_by("-pk"),
        "roles": [role for role in Role.values if actor.has_role(role)],
        "default_role": Role.MEMBER,
    }
    return render_secret_page(request, actor, "workspaces/api_key_list.html", context, secret)


@workspace_view(methods=("POST",))
def api_key_revoke_view(request: HttpRequest, actor: Actor, prefix: str) -> HttpResponse:
    try:
        revoke_api_key(actor, prefix)
    except NotFoundError as error:
        messages.error(request, error.message)
    else:
        messages.success(request, "Key revoked.")
    return redirect("keys", actor.workspace.slug)
