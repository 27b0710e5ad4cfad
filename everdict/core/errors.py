"""Expected errors. Every interface reports one as a code, a one-line message and structured data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from everdict.core.masking import Masker

_MASKER = Masker()


class Problem(Exception):  # noqa: N818 - the client documents this name
    """Base class of expected errors. `status` is the HTTP status code."""

    status = 500
    code = "server_error"

    def __init__(self, message: str, **data: Any) -> None:
        # Messages quote user input, which can contain a credential, or a lone surrogate that UTF-8 cannot encode.
        self.message = _MASKER.mask_text(message).encode(errors="backslashreplace").decode()
        self.data: dict[str, Any] = _MASKER.mask_json(data)
        super().__init__(self.message)

    @property
    def headers(self) -> dict[str, str]:
        """The HTTP response headers that `status` requires."""
        return {
            401: {"WWW-Authenticate": "Bearer"},
            408: {"Connection": "close"},
            429: {"Retry-After": "2"},
            503: {"Retry-After": "2"},
        }.get(self.status, {})

    def to_dict(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "data": self.data}


class InvalidInputError(Problem):
    status = 400
    code = "bad_request"


class FieldError(InvalidInputError):
    """One invalid field. `field` is its path in the request, or empty for the whole request."""

    def __init__(self, field: str, reason: str, **data: Any) -> None:
        super().__init__(f"{field}: {reason}" if field else reason, field=field, **data)
        self.field = field
        self.reason = _MASKER.mask_text(reason)


class AuthenticationError(Problem):
    status = 401
    code = "unauthenticated"


class PermissionDeniedError(Problem):
    status = 403
    code = "forbidden"


class NotFoundError(Problem):
    status = 404
    code = "not_found"


class RequestTimeoutError(Problem):
    status = 408
    code = "request_timeout"


class ConflictError(Problem):
    status = 409
    code = "conflict"


class LimitExceededError(Problem):
    status = 413
    code = "over_limit"


class TooManyRequestsError(Problem):
    status = 429
    code = "too_many_requests"

    def __init__(self) -> None:
        super().__init__("too many requests are in progress, so this one was not run; try again in a few seconds")


class UnavailableError(Problem):
    status = 503
    code = "unavailable"


class DiskFullError(UnavailableError):
    code = "disk_full"

    def __init__(
        self, message: str = "the disk is full, so the database cannot be written; free some space and try again"
    ) -> None:
        super().__init__(message)


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Re-raise a `Problem` as invalid input, with `location` (a file, line or id) before its message."""
    try:
        yield
    except Problem as error:
        raise InvalidInputError(f"{location}: {error.message}", **error.data) from None
