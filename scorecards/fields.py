from functools import cached_property
from typing import Any

import msgspec
from django.db import models

from everdict.core.serialization import decode_json, encode_json, parse_json


class StructField(models.TextField):
    """Typed JSON in a text column. It decodes several times faster than `JSONField`, and can contain NUL."""

    def __init__(self, schema: Any, **kwargs: Any) -> None:
        self.schema = schema
        super().__init__(editable=False, **kwargs)

    def deconstruct(self) -> Any:
        # Migrations see a plain TextField, so they never depend on the current structs.
        return self.name, "django.db.models.TextField", [], {"db_column": self.db_column} if self.db_column else {}

    def clone(self) -> Any:
        return models.TextField(db_column=self.db_column)

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[Any]:
        return msgspec.json.Decoder(self.schema)

    def from_db_value(self, value: str, expression: Any, connection: Any) -> Any:
        try:
            return self._decoder.decode(value)
        except ValueError:  # a lone surrogate
            return decode_json(value, self.schema)

    def to_python(self, value: Any) -> Any:
        return value

    def get_prep_value(self, value: Any) -> str:
        return encode_json(value).decode()


class FastJSONField(models.JSONField):
    """A `JSONField` that decodes with msgspec, for a column that is read in bulk."""

    def deconstruct(self) -> Any:
        name, _, args, kwargs = super().deconstruct()
        return name, "django.db.models.JSONField", args, kwargs

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else parse_json(value)
