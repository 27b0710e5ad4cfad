"""Translates msgspec's validation messages, which name Python types, into plain ones."""

import re
from collections.abc import Callable

from everdict.core.formatting import format_quantity

MAX_MESSAGE_LENGTH = 200

_TYPE_NAMES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
    "uuid": "a UUID",
    "datetime": "a timestamp",
    "date": "a date",
}
_BOUND_NAMES = {">=": "at least", "<=": "at most", ">": "greater than", "<": "less than"}
_LENGTH_UNITS = {"str": "character", "object": "field"}


def _describe_types(type_union: str) -> str:
    """`null` is omitted: it only means that the field is optional."""
    types = [name for name in type_union.split(" | ") if name != "null"] or ["null"]
    if "float" in types and "int" in types:
        types.remove("int")
    return " or ".join(_TYPE_NAMES.get(name, name) for name in types)


def _describe_type_error(expected_types: str, actual_type: str) -> str:
    # A query parameter is always text, so "not text" would mislead.
    suffix = "" if actual_type == "str" else f", not {_describe_types(actual_type)}"
    if expected_types.startswith("float") and actual_type == "str":
        suffix = ", such as 0.05"
    return f"must be {_describe_types(expected_types)}{suffix}"


def _describe_length(type_name: str, bound: str, length: str) -> str:
    return f"must have {bound} {format_quantity(int(length), _LENGTH_UNITS.get(type_name, 'item'))}"


_TRANSLATIONS: list[tuple[str, str | Callable[..., str]]] = [
    (r"Expected `\w+` of length >= 1", "must not be empty"),
    (
        r"Expected `(\w+)` of length ([<>]=) (\d+)",
        lambda name, op, size: _describe_length(name, _BOUND_NAMES[op], size),
    ),
    (r"Expected `(\w+)` of (at \w+) length (\d+).*", _describe_length),
    (r"Expected `(\w+)` of length (\d+) to (\d+).*", lambda name, low, high: _describe_length(name, f"{low} to", high)),
    (r"Expected `(\w+)` of length (\d+).*", lambda name, size: _describe_length(name, "exactly", size)),
    (r"Expected `\w+` ([<>]=?) (\S+?)(?:\.0)?", lambda op, bound: f"must be {_BOUND_NAMES[op]} {bound}"),
    (r"Expected `str` matching regex .*ud800.*", "must not contain NUL or a lone surrogate"),
    (r"Expected `str` matching regex (.*)", lambda pattern: f"must match the pattern {pattern}"),
    (r"Expected `([^`]+)`, got `([^`]+)`", _describe_type_error),
    (r"Expected `\w+` with a timezone component", "must have a time zone, such as Z or +01:00"),
    (r"Invalid (?:enum )?value (.*)", lambda value: f"unknown value {value}"),
    (r"Invalid RFC3339 encoded datetime", "must be a timestamp, such as 2026-11-02T09:30:00Z"),
    (r"Invalid RFC3339 encoded date", "must be a date, such as 2026-11-02"),
    (r"Invalid UUID", "must be a UUID"),
    (r"Number out of range", "must be a finite number"),
    (r"Integer value out of range", "is too large"),
]


def describe_validation_error(message: str) -> str:
    """`message` has no path. One that is not msgspec's, such as from `__post_init__`, is kept."""
    for pattern, translation in _TRANSLATIONS:
        if match := re.fullmatch(pattern, message, re.DOTALL):
            message = translation if isinstance(translation, str) else translation(*match.groups())
            break
    return message[:1].lower() + message[1:MAX_MESSAGE_LENGTH]
