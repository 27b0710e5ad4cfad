"""Converts the value of an Inspect score to numbers, as Inspect's `value_to_float` does."""

import math
from contextlib import suppress
from typing import Any

from everdict.core.errors import InvalidInputError
from scorecards.importers.values import to_score_value

GRADE_VALUES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORD_VALUES = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def build_metric_name(scorer: str, key: str) -> str:
    return scorer if key == scorer else f"{scorer}.{key}"


def split_score_value(scorer: str, value: Any) -> dict[str, Any]:
    """Return the value of each metric. A dictionary has one metric per key."""
    if not isinstance(value, dict):
        return {scorer: value}
    return {build_metric_name(scorer, key): item for key, item in value.items()}


def parse_score_value(metric: str, value: Any, *, is_averaged: bool) -> float | None:
    """Text that is no grade is 0 if Inspect averaged the metric. Otherwise it is a category, and has no value."""
    if isinstance(value, str):
        with suppress(ValueError):
            if math.isfinite(number := float(value)):
                return parse_score_value(metric, number, is_averaged=is_averaged)
        return GRADE_VALUES.get(value, _WORD_VALUES.get(value.lower(), 0.0 if is_averaged else None))
    score_value = to_score_value(value)
    if score_value is None and isinstance(value, int | float) and not _is_nan(value):
        raise InvalidInputError(
            f"the score {metric!r} is infinite or too large to average; "
            "make the scorer return a finite number or NaN, and run `inspect score` on the log"
        )
    return score_value


def _is_nan(value: float) -> bool:
    return isinstance(value, float) and math.isnan(value)
