"""Text formatting shared by pages and commands. `static/js/lib/format.js` mirrors the number formats."""

import re
from datetime import datetime

UNKNOWN_VALUE = "–"
ESTIMATE_PREFIX = "≈"  # a tilde looks like a minus sign at small font sizes

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_BIDIRECTIONAL_CONTROLS = re.compile(r"[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
_UNSAFE_IN_LINES = re.compile(rf"(?![\t\r\n]){_CONTROL_CHARACTERS.pattern}|{_BIDIRECTIONAL_CONTROLS.pattern}")


def sanitize_line(text: object) -> str:
    """Replace the control characters that a terminal would interpret with spaces, and drop those that reorder text."""
    return _BIDIRECTIONAL_CONTROLS.sub("", _CONTROL_CHARACTERS.sub(" ", str(text)))


def sanitize_json(text: str) -> str:
    """Escape the characters that `sanitize_line` removes. `text` is JSON on one line, and its value does not change."""
    for pattern in (_CONTROL_CHARACTERS, _BIDIRECTIONAL_CONTROLS):
        text = pattern.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return text


def sanitize_lines(text: str) -> str:
    """Like `sanitize_json`, but keep tabs and line endings. JSON Lines keep their values."""
    return _UNSAFE_IN_LINES.sub(lambda match: sanitize_json(match[0]), text)


def format_number(value: float | None) -> str:
    if value is None:
        return UNKNOWN_VALUE
    magnitude = abs(value)
    if magnitude >= 1e15 or 0 < magnitude < 0.001:
        return f"{value:.3g}"
    if magnitude >= 1000:
        return f"{value:,.0f}"
    return f"{value:.1f}" if magnitude >= 100 else f"{value:.3f}"


def format_count(value: float | None) -> str:
    return UNKNOWN_VALUE if value is None else f"{value:,.0f}"


def format_percent(value: float | None) -> str:
    return UNKNOWN_VALUE if value is None else f"{value:.1%}"


def mark_estimate(text: str, is_estimated: bool) -> str:
    return ESTIMATE_PREFIX + text if is_estimated and text != UNKNOWN_VALUE else text


def format_usd(value: float | None, is_estimated: bool = False) -> str:
    if value is None:
        return UNKNOWN_VALUE
    magnitude = abs(value)
    if magnitude >= 10:
        digits = f"{magnitude:,.2f}"
    elif 0 < magnitude < 0.001:
        digits = f"{magnitude:.6f}"
    else:
        digits = f"{magnitude:.4f}"
    return mark_estimate(f"-${digits}" if value < 0 else f"${digits}", is_estimated)


def format_compact(value: float | None) -> str:
    if value is None:
        return UNKNOWN_VALUE
    if abs(value) >= 1e6:
        return f"{value / 1e6:.2f}M"
    return f"{value / 1e3:.1f}k" if abs(value) >= 1e4 else f"{value:,.0f}"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN_VALUE
    if abs(seconds) >= 7200:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.1f} min" if abs(seconds) >= 120 else f"{seconds:.1f} s"


def format_metric_value(value: float | None, metric: str | None, scale: str = "mean") -> str:
    """Format `value` as a percentage if `scale` is "passRate", otherwise in the unit of `metric`."""
    if scale == "passRate":
        return format_percent(value)
    match metric:
        case "usd":
            return format_usd(value)
        case "tokens":
            return format_compact(value)
        case "seconds":
            return format_duration(value)
    return format_number(value)


def format_attempt_value(value: float | None, metric: str | None) -> str:
    """Format one attempt's score. Integers are shown without decimals."""
    is_integer = value is not None and value.is_integer() and abs(value) < 1e15
    if is_integer and metric not in ("usd", "seconds"):
        return format_count(value)
    return format_metric_value(value, metric)


def format_difference(value: float, metric: str | None, scale: str = "mean") -> str:
    """Format the size of a difference. A difference of pass rates is in percentage points."""
    return f"{abs(value) * 100:.1f} pts" if scale == "passRate" else format_metric_value(abs(value), metric)


def format_delta(value: float | None, metric: str | None, scale: str = "mean") -> str:
    """Format a difference with its sign."""
    if value is None:
        return UNKNOWN_VALUE
    text = format_difference(value, metric, scale)
    if value == 0:
        return text
    return f"+{text}" if value > 0 else f"-{text}"


def format_interval(interval: tuple[float, float] | None, metric: str | None, scale: str = "mean") -> str:
    if interval is None:
        return UNKNOWN_VALUE
    return " to ".join(format_metric_value(bound, metric, scale) for bound in interval)


def format_p_value(p_value: float | None) -> str:
    if p_value is None:
        return UNKNOWN_VALUE
    return "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.3g}"


def format_timestamp(timestamp: datetime) -> str:
    """Format as `2026-11-02 09:30`."""
    return timestamp.isoformat(" ", "minutes")[:16]


def format_identifier(name: str) -> str:
    return name.replace("_", " ")


def format_quantity(count: int, noun: str) -> str:
    """Format as "1 case" or "1,200 cases"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
