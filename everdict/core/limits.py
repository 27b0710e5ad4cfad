"""Input size limits. The environment variable `EVERDICT_MAX_<NAME>` overrides each."""

import os
from dataclasses import dataclass, fields

from everdict.core.errors import LimitExceededError


@dataclass
class Limits:
    body_bytes: int = 64 * 2**20
    archive_bytes: int = 2 * 2**30
    file_bytes: int = 512 * 2**20
    archive_files: int = 200_000
    attempts: int = 200_000
    metrics: int = 500
    json_depth: int = 200
    name_length: int = 255

    def build_limit_error(self, limit_name: str, subject: str) -> LimitExceededError:
        """Return the error for `subject`, a noun phrase such as "the number of metrics"."""
        maximum, variable = getattr(self, limit_name), _get_variable_name(limit_name)
        return LimitExceededError(
            f"{subject} exceeds the limit of {maximum:,} ({variable})", limit=variable, allowed=maximum
        )

    def enforce_limit(self, limit_name: str, value: int, subject: str) -> None:
        if value > getattr(self, limit_name):
            raise self.build_limit_error(limit_name, subject)


def _get_variable_name(limit_name: str) -> str:
    return f"EVERDICT_MAX_{limit_name.upper()}"


def _read_limits() -> Limits:
    limits = Limits()
    for field in fields(limits):
        variable = _get_variable_name(field.name)
        if text := os.environ.get(variable):
            if not text.isdecimal() or int(text) == 0:
                raise SystemExit(f"{variable} must be a positive integer, not {text!r}")
            setattr(limits, field.name, int(text))
    return limits


LIMITS = _read_limits()
