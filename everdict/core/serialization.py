"""JSON encoding and validation. Accepts NaN and lone surrogates, which Python tools write and strict parsers reject."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from everdict.core.errors import FieldError, InvalidInputError
from everdict.core.limits import LIMITS
from everdict.core.validation_messages import describe_validation_error

# Names are stored in text columns, which cannot contain NUL or a lone surrogate.
STORABLE_TEXT_PATTERN = r"^[^\x00\ud800-\udfff]*$"
Label = Annotated[str, msgspec.Meta(max_length=LIMITS.name_length, pattern=STORABLE_TEXT_PATTERN)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=LIMITS.name_length, pattern=STORABLE_TEXT_PATTERN)]

_CONSTANTS = {"NaN": None, "Infinity": float("inf"), "-Infinity": float("-inf")}
_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{}'))


class ResponseSchema(msgspec.Struct, rename="camel", kw_only=True):
    """Base class of response bodies."""


class RequestSchema(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Base class of request bodies. Unknown fields are rejected, so that a typo cannot drop data silently."""


class InvalidJSONError(InvalidInputError):
    """A syntax error. `reason` is the message without the position."""

    def __init__(self, reason: str, position: str = "", **data: Any) -> None:
        self.reason = f"not valid JSON: {reason}"
        super().__init__(f"{self.reason} at {position}" if position else self.reason, **data)


def encode_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def parse_json(data: bytes | str) -> Any:
    """Parse JSON into built-in types. NaN becomes None, because it means "unknown"."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            return json.loads(data, parse_constant=_CONSTANTS.get)
    except RecursionError:
        raise LIMITS.build_limit_error("json_depth", "JSON nesting") from None
    except json.JSONDecodeError as error:
        position = f"line {error.lineno}, column {error.colno}"
        raise InvalidJSONError(error.msg.removesuffix(" at"), position, line=error.lineno) from None
    except ValueError as error:
        raise InvalidJSONError(str(error)) from None


def convert_value[T](value: Any, schema: type[T], *, path: str = "", strict: bool = True) -> T:
    """Validate built-in types as `schema`. `path` locates `value` in its document, for error messages."""
    try:
        return msgspec.convert(value, schema, strict=strict)
    except msgspec.ValidationError as error:
        raise _to_field_error(error, path) from None
    except UnicodeEncodeError:
        raise FieldError(path, "a field name or value contains a lone surrogate") from None


def decode_json[T](data: bytes | str, schema: type[T], *, preprocess: Callable[[Any], Any] = lambda value: value) -> T:
    """Parse and validate JSON as `schema`. `preprocess` applies only to JSON that needs the lenient parser."""
    try:
        return msgspec.json.decode(data, type=schema)
    except msgspec.ValidationError as error:
        validate_json_depth(data.encode() if isinstance(data, str) else data)
        raise _to_field_error(error, "") from None
    except ValueError, RecursionError:
        return convert_value(preprocess(parse_json(data)), schema)


def validate_json_depth(data: bytes, *, enclosing_depth: int = 0) -> None:
    """Reject JSON nested beyond the limit. Uses byte operations, which are several times faster than parsing."""
    max_depth = LIMITS.json_depth - enclosing_depth
    if _count_opening_brackets(data) > max_depth and _is_deeper_than(_extract_brackets(data), max_depth):
        raise LIMITS.build_limit_error("json_depth", "JSON nesting")


def _count_opening_brackets(data: bytes) -> int:
    """Return an upper bound of the depth: brackets inside strings count too."""
    return len(data.translate(None, _NON_STRUCTURAL_BYTES + b'"]}'))


def _extract_brackets(data: bytes) -> bytes:
    """Return the brackets outside strings, with braces converted to square brackets."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    quotes_and_brackets = unescaped.translate(_BRACES_TO_BRACKETS, _NON_STRUCTURAL_BYTES)
    return b"".join(quotes_and_brackets.replace(b'""', b"").split(b'"')[::2])


def _is_deeper_than(brackets: bytes, max_depth: int) -> bool:
    if b"[" * (max_depth + 1) in brackets:
        return True
    for _ in range(max_depth):
        brackets = brackets.replace(b"[]", b"")  # removes the innermost level
        if b"[]" not in brackets:
            return False
    return True


def _to_field_error(error: msgspec.ValidationError, parent_path: str) -> FieldError:
    """Translate msgspec's message, which is the only form in which it reports the path."""
    reason, path = str(error), ""
    if match := re.fullmatch(r"(.*) - at (?:`key` in )?`\$(.*)`", reason, re.DOTALL):
        reason, path = match.groups()
    if match := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", reason, re.DOTALL):
        path += f".{match[2][:80]}"
        reason = "is required" if match[1] == "missing required" else "is not a known field"
    field = (parent_path + path).lstrip(".")
    if reason == f"Expected `str` of length <= {LIMITS.name_length}":
        return FieldError(field, LIMITS.build_limit_error("name_length", "the length").message)
    return FieldError(field, describe_validation_error(reason))


def make_schema_portable(schema: Any) -> Any:
    """Remove the surrogate range from a JSON Schema's patterns, because some regex engines reject it."""
    if isinstance(schema, dict):
        return {key: make_schema_portable(value) for key, value in schema.items()}
    if isinstance(schema, list):
        return [make_schema_portable(item) for item in schema]
    return r"^[^\x00]*$" if schema == STORABLE_TEXT_PATTERN else schema
