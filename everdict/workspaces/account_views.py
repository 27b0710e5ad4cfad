"""Pages that open a secret link, and the page that creates a password reset link."""

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from everdict.core.errors import FieldError
from everdict.web.shortcuts import add_form_error, get_user, render_page, render_secret_page
from everdict.workspaces.forms import AccountForm, ResetLinkForm
from everdict.workspaces.models import Link, User
from everdict.workspaces.services.invitations import accept_link, consume_user_link, get_link
from everdict.workspaces.services.passwords import create_reset_link, require_superuser, reset_password


@login_not_required
def join_view(request: HttpRequest, secret: str) -> HttpResponse:
    link = get_link(secret)
    if link.purpose == Link.Purpose.SIGN_IN:
        if request.method != "HEAD":  # a link checker must not consume the link
            login(request, consume_user_link(link))
        return redirect("home")
    if link.purpose == Link.Purpose.PASSWORD_RESET:
        return _handle_reset_link(request, link)
    form = None if request.user.is_authenticated else AccountForm(request.POST or None)
    if request.method == "POST" and (form is None or form.is_valid()):
        user = form.save(commit=False) if form else get_user(request)
        workspace = accept_link(link, user)
        if form:
            login(request, user)
        return redirect(workspace)
    return render_page(request, None, "workspaces/join.html", {"form": form, "link": link})


def _handle_reset_link(request: HttpRequest, link: Link) -> HttpResponse:
    assert link.user
    form = SetPasswordForm(link.user, request.POST or None)
    if form.is_valid():
        login(request, reset_password(link, form.cleaned_data["new_password1"]))
        messages.success(request, "Password changed. Your other sessions have ended.")
        return redirect("home")
    return render_page(request, None, "account/password_reset.html", {"form": form, "link": link})


def reset_link_view(request: HttpRequest) -> HttpResponse:
    require_superuser(get_user(request))
    form, reset_url = ResetLinkForm(request.POST or None), None
    if form.is_valid():
        try:
            reset_url = request.build_absolute_uri(create_reset_link(get_user(request), form.cleaned_data["username"]))
        except FieldError as error:
            add_form_error(form, error)
    usernames = User.objects.filter(is_active=True).order_by("username").values_list("username", flat=True)
    return render_secret_page(
        request, None, "account/reset_link.html", {"form": form, "usernames": usernames}, reset_url
    )
