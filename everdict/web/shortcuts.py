"""Helpers for the views of a workspace's pages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django.contrib import messages
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string
from django.utils.cache import patch_cache_control
from django.views.decorators.http import require_http_methods

from everdict.core.errors import ConflictError, FieldError, InvalidInputError, LimitExceededError
from everdict.web.forms import validate_revision
from everdict.web.navigation import build_workspace_tabs
from everdict.workspaces.models import Role, User, Workspace
from everdict.workspaces.services.access import Actor, get_user_actor

type View = Callable[..., HttpResponseBase]


def workspace_view(role: str = Role.VIEWER, methods: tuple[str, ...] = ("GET", "HEAD")) -> Callable[[View], View]:
    """Decorate a view to require `role` in the URL's workspace. The view receives the `Actor` in place of the slug."""

    def decorator(view: View) -> View:
        @require_http_methods(list(methods))
        @wraps(view)
        def wrapper(request: HttpRequest, workspace_slug: str, **kwargs: Any) -> HttpResponseBase:
            actor = get_user_actor(request.user.pk, workspace_slug)
            actor.require_role(role)
            return view(request, actor, **kwargs)

        return wrapper

    return decorator


def get_user(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def render_page(
    request: HttpRequest, actor: Actor | None, template_name: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    """Render a template, with the workspace's navigation if there is an `actor`.

    The tabs link to the dataset in `context["dataset_name"]`, if there is one.
    """
    if actor:
        tabs, page_tabs = build_workspace_tabs(request, actor, context.get("dataset_name"))
        context = context | {
            "actor": actor,
            "workspace": actor.workspace,
            "tabs": tabs,
            "page_tabs": page_tabs,
            "user_workspaces": Workspace.objects.filter(members__user=request.user.pk),
        }
    # A trace can contain a lone surrogate, which UTF-8 cannot encode.
    return HttpResponse(render_to_string(template_name, context, request).encode(errors="replace"), status=status)


def render_secret_page(
    request: HttpRequest, actor: Actor | None, template_name: str, context: dict[str, Any], secret: str | None
) -> HttpResponse:
    """Render a page that shows the `secret` that this request created, if any. A redirect would have to store it."""
    response = render_page(request, actor, template_name, context | {"secret": secret}, 201 if secret else 200)
    if secret:
        response["Location"] = request.path  # where a repeated submission is redirected
        patch_cache_control(response, no_store=True)
    return response


def is_form_current(form: BaseForm, stored_values: object) -> bool:
    """Return whether the form was loaded with `stored_values`, and add an error to it if not.

    Call it before validating: a rejected form is shown again with the current revision.
    """
    try:
        validate_revision(form.data, stored_values)
    except ConflictError as error:
        form.full_clean()
        form.add_error(None, error.message)
        return False
    return True


def get_cleaned_data(form: BaseForm) -> dict[str, Any]:
    """Return the form's cleaned data, or raise FieldError for its first error."""
    if not form.is_valid():
        field, errors = next(iter(form.errors.items()))
        raise FieldError(field, str(errors[0]))
    return form.cleaned_data


def add_form_error(form: BaseForm, error: InvalidInputError | ConflictError) -> None:
    """Show a service's error on the field that it concerns, or on the whole form if it has no such field."""
    field = error.data.get("field")
    if field in form.fields:
        form.add_error(field, error.reason if isinstance(error, FieldError) else error.message)
    else:
        form.add_error(None, error.message)


@contextmanager
def flash_errors(request: HttpRequest) -> Iterator[None]:
    """Catch a rejected change, and show its error as a message on the next page."""
    try:
        yield
    except (InvalidInputError, ConflictError, LimitExceededError) as error:
        messages.error(request, error.message)
