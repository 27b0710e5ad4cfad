"""Query parameters. One struct defines a query's URL parameters, MCP arguments and command options."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Any

import msgspec

from everdict.core.errors import FieldError
from everdict.core.serialization import convert_value
from everdict.core.utils import make_aware

type JSONSchema = dict[str, Any]


class QueryParams(msgspec.Struct, rename="camel", omit_defaults=True):
    """Base class of a query's parameters."""


@dataclass(frozen=True)
class Parameter:
    name: str
    required: bool
    schema: JSONSchema

    @property
    def is_repeatable(self) -> bool:
        return self.schema.get("type") == "array"

    @property
    def description(self) -> str:
        return str(self.schema.get("description", ""))


@cache
def list_parameters(params_class: type[QueryParams]) -> list[Parameter]:
    definitions = msgspec.json.schema(params_class)["$defs"]
    class_schema = definitions[params_class.__name__]
    return [
        Parameter(name, name in class_schema.get("required", ()), _simplify_schema(schema, definitions))
        for name, schema in class_schema["properties"].items()
    ]


def _simplify_schema(schema: JSONSchema, definitions: dict[str, JSONSchema]) -> JSONSchema:
    """Inline enum references, and drop `null`: an absent parameter expresses it."""
    keywords = {key: value for key, value in schema.items() if key not in ("anyOf", "$ref") and value is not None}
    if "$ref" in schema:
        return {"enum": definitions[schema["$ref"].rpartition("/")[2]]["enum"]} | keywords
    options = [
        _simplify_schema(option, definitions) for option in schema.get("anyOf", ()) if option != {"type": "null"}
    ]
    if len(options) == 1:
        return options[0] | keywords
    return keywords | ({"anyOf": options} if options else {})


def parse_params[P: QueryParams](params_class: type[P], raw_params: Mapping[str, Any]) -> P:
    """Validate a `QueryDict` or a dict. An empty value counts as absent, as a form's blank choice does."""
    values: dict[str, Any] = {}
    for parameter in list_parameters(params_class):
        raw_value = getattr(raw_params, "getlist", raw_params.get)(parameter.name)
        items = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
        items = [item for item in items if item is not None and item != ""]
        if not items:
            continue
        values[parameter.name] = items if parameter.is_repeatable else items[-1]
        choices = parameter.schema.get("enum")
        if choices and items[-1] not in choices:
            raise FieldError(parameter.name, f"must be one of {', '.join(choices)}")
    return convert_value(values, params_class, strict=False)


def parse_datetime(field: str, text: str | None, *, end_of_day: bool = False) -> datetime | None:
    """Parse an ISO 8601 date or timestamp. Without a time zone it is UTC."""
    if text is None:
        return None
    try:
        if len(text) <= len("2026-01-31"):
            return datetime.combine(date.fromisoformat(text), time.max if end_of_day else time.min, UTC)
        # An unescaped "+" in a URL is decoded as a space.
        timestamp = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text))
        return make_aware(timestamp).astimezone(UTC)
    except ValueError, OverflowError:
        raise FieldError(field, "must be a date or timestamp, such as 2026-11-02 or 2026-11-02T09:30:00Z") from None
