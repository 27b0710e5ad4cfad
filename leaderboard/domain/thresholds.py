"""Thresholds that users write as a percentage or a number, such as a margin of `2%` or `0.02`."""

from dataclasses import dataclass

from everdict.core.errors import FieldError
from scorecards.schemas.ingest import MAX_SCORE_MAGNITUDE
from scorecards.schemas.runs import Scale


@dataclass(frozen=True)
class ScoreThreshold:
    value: float
    is_relative: bool = False  # `value` is a fraction of the baseline's score

    def to_absolute(self, baseline_score: float) -> float:
        return self.value * abs(baseline_score) if self.is_relative else self.value


def parse_threshold(field: str, raw_value: str | float, scale: Scale) -> ScoreThreshold:
    """A percentage is points of a rate, or a share of the baseline's mean. A number is in the metric's own unit."""
    if scale == "passRate":
        if (fraction := parse_fraction(field, raw_value)) > 1:
            raise FieldError(field, "must be at most 100% for a rate")
        return ScoreThreshold(fraction)
    number, is_percentage = _parse_number(field, raw_value)
    return ScoreThreshold(number / 100, is_relative=True) if is_percentage else ScoreThreshold(number)


def parse_fraction(field: str, raw_value: str | float) -> float:
    """Reject a bare number of 1 or more, which is almost always a percentage without its sign."""
    number, is_percentage = _parse_number(field, raw_value)
    if not is_percentage and number >= 1:
        raise FieldError(field, f"{number:g} would mean {100 * number:g}%; write {number:g}% or {number / 100:g}")
    return number / 100 if is_percentage else number


def _parse_number(field: str, raw_value: str | float) -> tuple[float, bool]:
    text = str(raw_value).strip()
    error = FieldError(field, f"invalid value {text!r}; write a non-negative percentage or number, such as 2% or 0.02")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise error from None
    if not 0 <= number <= MAX_SCORE_MAGNITUDE:  # also rejects NaN
        raise error
    return number, text.endswith("%")
