"""Makes every form safe to submit twice, and keeps its input when the session has ended.

`{% csrf_token %}` has a new random value on each page load, so the token, the URL and the fields together identify one
submission. A view reports success with a `Location` header: a redirect, or 201 for a page that shows a secret once.
"""

from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.urls import is_valid_path, reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac

from everdict.core.errors import ConflictError
from everdict.web.middleware import build_error_response
from everdict.web.pending_forms import CSRF_FIELD, build_recovery_response, is_sign_in_redirect
from everdict.workspaces.models import FormSubmission, User
from everdict.workspaces.services.submissions import claim_submission

REPEATED_MESSAGE = "This form was already submitted, so it was not applied a second time."
SECRET_MESSAGE = "Its secret is shown only once. If you did not copy it, create another."
SIGN_IN_REPLAY_PERIOD = timedelta(minutes=1)


class FormSubmissionMiddleware:
    """Runs before the CSRF check, because signing in replaces the token that a repeated submission still has."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if not _is_form_submission(request):
            return self.get_response(request)
        try:
            submission = claim_submission(_compute_digest(request.get_full_path().encode() + b"\n" + request.body))
        except ConflictError as error:
            return build_error_response(request, error)
        if submission.location:
            return _replay_submission(request, submission)

        session_key, message_count = request.session.session_key, len(_list_message_levels(request))
        response = self.get_response(request)
        response = build_recovery_response(request, response) or response
        if not _is_successful(request, response, message_count):
            submission.delete()  # nothing was changed, so the same submission may be tried again
            return response
        submission.location, submission.status = _redact_location(response["Location"]), response.status_code
        if isinstance(request.user, User) and request.session.session_key != session_key:
            submission.signed_in_user, submission.cookie_digest = request.user, _compute_cookie_digest(request)
        submission.save()
        return response


def _is_form_submission(request: HttpRequest) -> bool:
    """An upload is multipart, and its imports are idempotent. The API's bodies must stay unread."""
    return (
        request.method == "POST"
        and request.content_type == "application/x-www-form-urlencoded"
        and not request.path.startswith("/api/")
        and CSRF_FIELD in request.POST
    )


def _compute_digest(data: bytes | str) -> str:
    return salted_hmac(__name__, data, algorithm="sha256").hexdigest()


def _compute_cookie_digest(request: HttpRequest) -> str:
    return _compute_digest(request.COOKIES.get(settings.CSRF_COOKIE_NAME, ""))


def _list_message_levels(request: HttpRequest) -> list[int]:
    """Read the pending messages without consuming them."""
    storage = messages.get_messages(request)
    levels = [message.level for message in storage]
    storage.used = False  # type: ignore[union-attr]
    return levels


def _is_successful(request: HttpRequest, response: HttpResponseBase, earlier_message_count: int) -> bool:
    if "Location" not in response or (is_sign_in_redirect(response) and not request.user.is_authenticated):
        return False
    if response.status_code == HTTPStatus.CREATED:
        return True
    return messages.ERROR not in _list_message_levels(request)[earlier_message_count:]


def _redact_location(location: str) -> str:
    """Signing in can redirect to an invitation, whose secret must be stored only as a hash."""
    match = is_valid_path(urlsplit(location).path)
    return reverse("home") if match and match.url_name == "join" else location


def _replay_submission(request: HttpRequest, submission: FormSubmission) -> HttpResponseBase:
    """A double click discards the first response with its session cookie, so the same browser is signed in again."""
    user = submission.signed_in_user
    is_recent = timezone.now() - submission.created_at < SIGN_IN_REPLAY_PERIOD
    is_same_browser = submission.cookie_digest == _compute_cookie_digest(request)
    if user and user.is_active and is_recent and is_same_browser and not request.user.is_authenticated:
        login(request, user)
    elif submission.status == HTTPStatus.CREATED:
        messages.info(request, f"{REPEATED_MESSAGE} {SECRET_MESSAGE}")
    else:
        messages.info(request, REPEATED_MESSAGE)
    return HttpResponseRedirect(submission.location)
