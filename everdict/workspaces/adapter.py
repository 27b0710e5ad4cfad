from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.http import HttpRequest

from everdict.workspaces.models import User


class InviteOnlyAdapter(DefaultAccountAdapter):
    error_messages = {
        **DefaultAccountAdapter.error_messages,
        "too_many_login_attempts": (
            "Too many failed sign-in attempts. Try again in 5 minutes, or ask a superuser for a password reset link."
        ),
    }

    def _get_login_attempts_cache_key(self, request: HttpRequest, **credentials: Any) -> str:
        """Count failures per password hash, so that a new password ends the lockout however it was set."""
        users = User.objects.filter(username__iexact=credentials.get("username", "")).order_by("pk")
        password_hashes = users.values_list("password", flat=True)
        return ":".join([super()._get_login_attempts_cache_key(request, **credentials), *password_hashes])

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(
        self, request: HttpRequest, level: int, message_template: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if "password" in str(message_template):  # omit the "signed in" and "signed out" messages
            super().add_message(request, level, message_template, *args, **kwargs)
