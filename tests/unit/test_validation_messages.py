from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

import pytest
from msgspec import Meta

from everdict.core.errors import FieldError
from everdict.core.serialization import Name, convert_value


@pytest.mark.parametrize(
    ("value", "schema", "expected_reason"),
    [
        ("0", Annotated[int, Meta(ge=1)], "must be at least 1"),
        (2, Annotated[float, Meta(lt=1)], "must be less than 1"),
        (0, Annotated[float, Meta(gt=0.05)], "must be greater than 0.05"),
        ("many", int | None, "must be a whole number"),
        ("0,05", float | None, "must be a number, such as 0.05"),
        ("maybe", bool, "must be true or false"),
        ([], str | float, "must be a number or text, not a list"),
        (None, list[str], "must be a list, not null"),
        ("", Name, "must not be empty"),
        ("\0", Name, "must not contain NUL or a lone surrogate"),
        ("abc", Annotated[str, Meta(max_length=2)], "must have at most 2 characters"),
        ([1], Annotated[list[int], Meta(min_length=2)], "must have at least 2 items"),
        ([1], tuple[int, int], "must have exactly 2 items"),
        ("c", Literal["a", "b"], "unknown value 'c'"),
        ("7", UUID, "must be a UUID"),
        ("yesterday", datetime, "must be a timestamp, such as 2026-11-02T09:30:00Z"),
    ],
)
def test_validation_error_names_no_python_type(value, schema, expected_reason):
    with pytest.raises(FieldError) as error_info:
        convert_value(value, schema, path="field", strict=False)
    assert error_info.value.message == f"field: {expected_reason}"
