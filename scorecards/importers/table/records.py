"""Converts a JSON object to the cells of one row, and tests what a row contains."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from everdict.core.utils import to_text
from scorecards.importers.metric_names import is_evaluation_metric
from scorecards.importers.table.cells import is_fraction, is_number
from scorecards.importers.table.columns import GENERIC_CASE_RANK, parse_heading, to_key
from scorecards.importers.table.verdicts import parse_verdict
from scorecards.importers.usage import parse_provider_usage
from scorecards.schemas.ingest import Usage

type Cells = dict[str, str]  # by title

TOKEN_ROLES = (
    "input_tokens", "cached_input_tokens", "output_tokens", "reasoning_tokens", "cache_write_tokens",
    "cache_write_1h_tokens",
)  # fmt: skip
UNPREFIXED_KEYS = ("scores", "metrics", "usage")  # the members of these objects are titled without their path
_USAGE_KEYS = {"usage", "tokenusage", "usagemetadata", "totalusage", "tokens"}
_UNAMBIGUOUS_VERDICTS = {"pass", "passed", "fail", "correct", "incorrect"}
_MAX_DEPTH = 3
# A larger object is a map of data, such as files or test names, and not a group of columns.
_MAX_NESTED_KEYS = 40


def flatten_record(record: Mapping[str, Any], prefix: str = "") -> Cells:
    """Return the scalars of `record` by path, such as `result.passed`. Lists are omitted, except for named scores."""
    nested_cells: Cells = {}
    cells: Cells = {}
    for key, value in record.items():
        if type(value) is str:
            cells[prefix + key] = value.strip()
        elif type(value) is int:
            cells[prefix + key] = str(value)
        elif isinstance(value, (dict, list)):
            nested_cells |= _flatten_member(key, value, prefix)
        else:
            cells[prefix + key] = "" if value is None else to_text(value)
    return nested_cells | cells if nested_cells else cells


def _flatten_member(key: str, value: dict[str, Any] | list[Any], prefix: str) -> Cells:
    is_unprefixed = not prefix and key in UNPREFIXED_KEYS
    if isinstance(value, list):
        return flatten_record(_collect_named_scores(value)) if is_unprefixed else {}
    if key == "error":
        return {prefix + key: str(value.get("message") or value)} if value else {}
    if to_key(key) in _USAGE_KEYS and "judge" not in prefix and "grader" not in prefix:
        value = _normalize_usage(value)
    if is_unprefixed:
        path = f"{key}."
        cells = flatten_record(value, path)
        return {title.removeprefix(path): cell for title, cell in cells.items()}
    if prefix.count(".") >= _MAX_DEPTH or len(value) > _MAX_NESTED_KEYS:
        return {}
    return flatten_record(value, f"{prefix}{key}.")


def _collect_named_scores(items: list[Any]) -> dict[str, Any]:
    scores = {}
    for item in items:
        if isinstance(item, dict) and isinstance(name := item.get("name") or item.get("metric"), str):
            value = next((item[key] for key in ("score", "value", "passed", "pass") if key in item), None)
            scores[name] = value if isinstance(value, int | float) else None
    return scores


def _normalize_usage(document: dict[str, Any]) -> dict[str, Any]:
    """Replace a provider's token counts with ours, in which the input includes the cache."""
    usage = parse_provider_usage(document) or _parse_short_usage(document)
    if usage is None:
        return document
    total_tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    other_items = {
        key: value
        for key, value in document.items()
        if ("token" not in key.casefold() and not isinstance(value, dict))
        or (parse_heading(key).role == "tokens" and value == total_tokens)
    }
    return other_items | {role: count for role in TOKEN_ROLES if (count := getattr(usage, role)) is not None}


def _parse_short_usage(document: dict[str, Any]) -> Usage | None:
    """Read `input` and `output` as tokens. Next to a cache count, it is unknown whether `input` includes the cache."""
    if any("cache" in key.casefold() for key in document):
        return None
    return parse_provider_usage({"input_tokens": document.get("input"), "output_tokens": document.get("output")})


@lru_cache(maxsize=4096)
def _is_result_title(title: str) -> bool:
    role = parse_heading(title).role
    return role in ("passed", "score") or (role == "other" and is_evaluation_metric(title))


def has_verdict(cells: Mapping[str, str]) -> bool:
    return any(_is_verdict(title, cell) for title, cell in cells.items())


def _is_verdict(title: str, cell: str) -> bool:
    role = parse_heading(title).role
    if _is_result_title(title) or (role == "outcome" and "status" not in title.casefold()):
        return parse_verdict(cell) is not None
    # Many files that contain no results have flags, or a `status` such as "ok".
    return role in ("outcome", "other", "judge") and cell.casefold() in _UNAMBIGUOUS_VERDICTS


def has_result(cells: Mapping[str, str]) -> bool:
    roles = {parse_heading(title).role for title in cells}
    return (
        has_verdict(cells)
        or any(_is_result_title(title) and (is_number(cell) or is_fraction(cell)) for title, cell in cells.items())
        or {"metric_name", "value"} <= roles
    )


def has_case_title(titles: Iterable[str], *, is_specific: bool = False) -> bool:
    """With `is_specific`, titles such as `id` and `name`, which any object can have, do not count."""
    headings = map(parse_heading, titles)
    return any(item.role == "case" and (not is_specific or item.rank < GENERIC_CASE_RANK) for item in headings)
