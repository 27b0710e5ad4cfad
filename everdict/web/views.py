"""Views outside any workspace, and the error handlers."""

import sys

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.templatetags.static import static
from django.urls import reverse

from everdict.core.errors import InvalidInputError, NotFoundError, PermissionDeniedError, Problem
from everdict.db import check_database_health, translate_database_error
from everdict.web.middleware import build_error_response


@login_not_required
def health_check_view(request: HttpRequest) -> HttpResponse:
    check_database_health()
    return JsonResponse({"status": "ok"})


@login_not_required
def favicon_view(request: HttpRequest) -> HttpResponse:
    return redirect(static("icon.svg"))


@login_not_required
def api_docs_view(request: HttpRequest) -> HttpResponse:
    return render(request, "api_docs.html")


@login_not_required
def admin_login_view(request: HttpRequest) -> HttpResponse:
    """Redirect to the site's sign-in page, because the admin site's own form has no rate limit."""
    if request.user.is_authenticated and not request.user.is_superuser:
        raise PermissionDeniedError("the admin site is for superusers")
    return redirect_to_login(request.GET.get("next", reverse("admin:index")))


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = "this host name is not allowed; see EVERDICT_PUBLIC_URL"
    else:
        message = "the request is malformed, or has too many files or fields"
    return build_error_response(request, InvalidInputError(message))


def handle_permission_denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    return build_error_response(request, PermissionDeniedError("you do not have permission for this request"))


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return build_error_response(request, NotFoundError("this URL does not exist"))


def handle_server_error(request: HttpRequest) -> HttpResponse:
    # A database error in middleware, such as while loading a session, bypasses `ProblemMiddleware.process_exception`.
    error = translate_database_error(sys.exception()) or Problem("an internal server error occurred")
    return build_error_response(request, error)
