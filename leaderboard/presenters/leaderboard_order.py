"""Sorting and searching the ranking table. Neither changes a rank, which is computed over all rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from leaderboard.schemas.leaderboard import LeaderboardRow

# fmt: off
type SortOrder = Literal[  # a field of `LeaderboardRow`; "-" is descending
    "rank", "harness", "model", "score", "usd", "usd_per_solved", "tokens", "seconds", "cases", "runs", "created_at",
    "-rank", "-harness", "-model", "-score", "-usd", "-usd_per_solved", "-tokens", "-seconds", "-cases", "-runs",
    "-created_at",
]
# fmt: on

_DESCENDING_FIRST_FIELDS = {"score", "cases", "runs", "created_at"}


@dataclass(frozen=True)
class SortLink:
    field: str
    next_order: str
    aria_sort: str  # empty unless the table is sorted by `field`


def build_sort_link(field: str, order: SortOrder) -> SortLink:
    if order == field:
        return SortLink(field, f"-{field}", "ascending")
    if order == f"-{field}":
        return SortLink(field, field, "descending")
    return SortLink(field, f"-{field}" if field in _DESCENDING_FIRST_FIELDS else field, "")


def sort_rows(rows: Sequence[LeaderboardRow], order: SortOrder) -> list[LeaderboardRow]:
    """Ties keep their order, and unknown values are last in both directions."""
    field = order.removeprefix("-")

    def get_sort_key(row: LeaderboardRow) -> Any:
        value = row.harness.id if field == "harness" else getattr(row, field)
        return value.casefold() if isinstance(value, str) else value

    known_rows = [row for row in rows if getattr(row, field) is not None]
    known_rows.sort(key=get_sort_key, reverse=order != field)
    return known_rows + [row for row in rows if getattr(row, field) is None]


def search_rows(rows: Sequence[LeaderboardRow], query: str) -> Sequence[LeaderboardRow]:
    """Return the rows whose harness, version, variant or model contains every word of `query`, in any case."""
    words = query.casefold().split()

    def is_match(row: LeaderboardRow) -> bool:
        text = f"{row.harness.id}@{row.harness.detail} {row.model or ''}".casefold()
        return all(word in text for word in words)

    return list(filter(is_match, rows)) if words else rows
