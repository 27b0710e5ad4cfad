from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.checks import CheckMessage, Error


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    messages = []
    public_url = urlsplit(settings.EVERDICT_PUBLIC_URL)
    if settings.EVERDICT_PUBLIC_URL and (public_url.scheme not in ("http", "https") or public_url.path):
        messages.append("EVERDICT_PUBLIC_URL must be a scheme and a host, such as https://evals.example.com")
    if settings.DATABASES["default"]["ENGINE"].rpartition(".")[2] not in ("sqlite3", "postgresql"):
        messages.append("DATABASE_URL must name a PostgreSQL database, such as postgres://user@host/everdict")
    names = ("EVERDICT_THREADS", "EVERDICT_QUEUE_SIZE", "EVERDICT_QUEUE_TIMEOUT", "EVERDICT_TRANSFER_TIMEOUT")
    messages += [f"{name} must be greater than 0" for name in names if not getattr(settings, name) > 0]
    return [Error(message, id="everdict.E001") for message in messages]
