"""Conversion of a tool's settings to controls, which distinguish two configurations without storing secrets."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from everdict.core.serialization import encode_json, validate_json_depth
from everdict.core.utils import compute_digest
from scorecards.domain.validation import encode_trace

type ControlValue = str | bool | int | float
type Controls = dict[str, ControlValue]

_SECRET_NAME = re.compile(r"key|token(?!s|iz|_limit)|secret|passw|credential|auth|cookie|header|(^|_)envs?($|_)", re.I)
_URL_NAME = re.compile(r"url|endpoint|api_base|proxy", re.I)
# One short word, or a version. Other text could be a prompt, a path or a key, whatever the setting's name.
_SAFE_TEXT = re.compile(r"[A-Za-z][a-z_-]{0,19}|v?\d{1,4}(\.\d{1,4}){0,3}")
_EFFORT_NAMES = ("reasoning_effort", "effort", "thinking")
_VERSION_PLACEHOLDERS = ("unknown", "latest", "n/a", "yaml")
_MAX_NESTING_DEPTH = 4
_MAX_NAME_LENGTH = 200


def build_controls(settings: Mapping[str, Any]) -> Controls:
    """Flatten `settings`, joining nested names with dots.

    Secrets and URLs are omitted. Numbers, booleans, single words and versions are kept. Other values are hashed.
    """
    flat_settings = sorted(_flatten_settings(settings, "", 0), key=lambda setting: setting[0])
    return {name[:_MAX_NAME_LENGTH]: _to_control_value(value) for name, value in flat_settings}


def _flatten_settings(settings: Mapping[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if not name or _SECRET_NAME.search(name) or _URL_NAME.search(name) or value in (None, "", [], {}):
            continue
        if isinstance(value, dict) and depth < _MAX_NESTING_DEPTH:
            yield from _flatten_settings(value, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, value


def _to_control_value(value: Any) -> ControlValue:
    if isinstance(value, int | float) and abs(value) < 2**53 and math.isfinite(value):
        return value
    if isinstance(value, str) and _SAFE_TEXT.fullmatch(value):
        return value
    return f"#{compute_fingerprint(value)}"


def compute_fingerprint(value: Any) -> str:
    """Return a short hash of a JSON value. Key order has no effect, and 1.0 equals 1."""
    validate_json_depth(bytes(encode_trace(value)))
    return compute_digest(encode_json(_normalize_json(value)))[:10]


def _normalize_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normalize_json(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_normalize_json(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def find_reasoning_effort(settings: Mapping[str, Any]) -> str | None:
    candidates = [settings.get(name) for name in _EFFORT_NAMES]
    if isinstance(reasoning := settings.get("reasoning"), dict):
        candidates.append(reasoning.get("effort"))
    return next((value for value in candidates if isinstance(value, str) and _SAFE_TEXT.fullmatch(value)), None)


def list_secrets(settings: Mapping[str, Any]) -> list[str]:
    """Return the values of the settings that are named like credentials."""
    return [value for name, value in settings.items() if isinstance(value, str) and _SECRET_NAME.search(name)]


def find_version(*candidates: str | None) -> str | None:
    """Return the first of `candidates` that is neither empty nor a placeholder such as "unknown"."""
    return next((version for version in candidates if version and version.lower() not in _VERSION_PLACEHOLDERS), None)
