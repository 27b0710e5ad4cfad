"""Carries a form's input through signing in again. The input stays in the page, and the server stores none of it."""

from http import HTTPStatus
from urllib.parse import urlsplit

from allauth.account.forms import LoginForm
from django.conf import settings
from django.core import signing
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

CSRF_FIELD = "csrfmiddlewaretoken"
PENDING_FORM_FIELD = "pending_form"  # of the sign-in form


def is_sign_in_redirect(response: HttpResponseBase) -> bool:
    return urlsplit(response.get("Location", "")).path in (reverse("account_login"), reverse("admin:login"))


def build_recovery_response(request: HttpRequest, response: HttpResponseBase) -> HttpResponse | None:
    """Return the page to show in place of a `response` that would discard the submitted input."""
    # Signing in, even in another tab, replaces the CSRF token. A form from another site must not get a valid one.
    has_old_token = response.status_code == HTTPStatus.FORBIDDEN and not hasattr(request, "csrf_processing_done")
    if has_old_token and not _is_same_origin(request):
        return None
    if PENDING_FORM_FIELD in request.POST:
        if has_old_token or ("Location" in response and request.user.is_authenticated):
            return _render_next_step(request, request.POST[PENDING_FORM_FIELD], 403 if has_old_token else 200)
    elif (has_old_token or is_sign_in_redirect(response)) and _can_carry_input(request):
        fields = [(name, value) for name, values in request.POST.lists() for value in values if name != CSRF_FIELD]
        pending_form = signing.dumps({"url": request.get_full_path(), "fields": fields}, salt=__name__)
        return _render_next_step(request, pending_form, 403)
    return None


def _is_same_origin(request: HttpRequest) -> bool:
    return request.headers.get("Origin") in (f"{request.scheme}://{request.get_host()}", *settings.CSRF_TRUSTED_ORIGINS)


def _can_carry_input(request: HttpRequest) -> bool:
    """A password is never written into a page, and signing out needs no session."""
    return request.path != reverse("account_logout") and not any("password" in name for name in request.POST)


def _render_next_step(request: HttpRequest, pending_form: str, status: int) -> HttpResponse | None:
    if not request.user.is_authenticated:
        context = {"form": LoginForm(request=request), "pending_form": pending_form}
        return render(request, "account/login.html", context, status=status)
    try:
        context = signing.loads(pending_form, salt=__name__)
    except signing.BadSignature:
        return None
    return render(request, "account/pending_form.html", context, status=status)
