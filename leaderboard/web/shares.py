"""The settings page that creates and revokes shared URLs."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from everdict.web.shortcuts import flash_errors, get_cleaned_data, render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from leaderboard.services.shares import (
    create_share,
    list_public_entries,
    list_shares,
    list_suite_shares,
    publish_suite,
    revoke_share,
    revoke_suite_share,
)
from leaderboard.services.suites import list_suites
from scorecards.services.datasets import list_dataset_names


class PublishForm(forms.Form):
    dataset = forms.CharField(strip=False)
    confirm = forms.IntegerField(required=False)  # the dataset's id, which only its preview supplies


@workspace_view(Role.ADMIN, ("GET", "POST"))
def share_list_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """List shares. A POST publishes a dataset if it comes from the preview, and otherwise redirects there."""
    if request.method == "POST":
        with flash_errors(request):
            fields = get_cleaned_data(PublishForm(request.POST))
            if fields["confirm"] is None:
                query = {"dataset": fields["dataset"]}
                return redirect(reverse("preview-leaderboard", args=[actor.workspace.slug], query=query))
            share = create_share(actor, fields["dataset"], fields["confirm"])
            messages.success(request, f"Published {share.dataset}.")
        return redirect("sharing", actor.workspace.slug)
    shares = list_shares(actor)
    shared_names = {share.dataset.name for share in shares}
    context = {
        "share_rows": [(share, request.build_absolute_uri(share.get_absolute_url())) for share in shares],
        "suite_share_rows": [
            (share, request.build_absolute_uri(share.get_absolute_url()), list_public_entries(share))
            for share in list_suite_shares(actor)
        ],
        "suites": list_suites(actor.workspace).results,
        "unshared_dataset_names": [name for name in list_dataset_names(actor.workspace) if name not in shared_names],
    }
    return render_page(request, actor, "leaderboard/share_list.html", context)


@workspace_view(Role.ADMIN, ("POST",))
def share_revoke_view(request: HttpRequest, actor: Actor, share_id: int) -> HttpResponse:
    revoke_share(actor, share_id)
    messages.success(request, "Shared URL revoked.")
    return redirect("sharing", actor.workspace.slug)


@workspace_view(Role.ADMIN, ("POST",))
def suite_publish_view(request: HttpRequest, actor: Actor, suite_id: UUID) -> HttpResponse:
    """`confirm` lists the ids of the previewed datasets."""
    with flash_errors(request):
        share = publish_suite(actor, str(suite_id), request.POST.getlist("confirm"))
        messages.success(request, f"Published {share}.")
    return redirect("sharing", actor.workspace.slug)


@workspace_view(Role.ADMIN, ("POST",))
def suite_share_revoke_view(request: HttpRequest, actor: Actor, share_id: int) -> HttpResponse:
    revoke_suite_share(actor, share_id)
    messages.success(request, "Shared URL revoked.")
    return redirect("sharing", actor.workspace.slug)
