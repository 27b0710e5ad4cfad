"""The contents of the case matrix, a case's history, search results, and the leaderboard by tag."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import Any

from everdict.core.formatting import format_attempt_value, format_interval, format_metric_value
from leaderboard.presenters.cases import format_match_source, get_row_harness
from leaderboard.presenters.leaderboard_table import compute_shade
from leaderboard.schemas.attempts import AttemptRow, SearchResult
from leaderboard.schemas.cases import CaseResponse, CasesResponse
from leaderboard.schemas.leaderboard import LeaderboardResponse, LeaderboardRow, TagGroupScore
from scorecards.presenters import format_model
from scorecards.schemas.ingest import USAGE_METRICS


def build_matrix_data(response: CasesResponse, case_url_prefix: str) -> dict[str, Any]:
    """Return the JSON that `static/js/pages/cases.js` reads."""
    assert response.matrix
    row_counts = Counter((row.harness.id, row.model) for row in response.matrix.rows)
    rows = [
        {
            "rank": row.rank,
            "name": row.harness.id if row_counts[row.harness.id, row.model] == 1 else str(row.harness),
            "harness": str(row.harness),
            "model": format_model(row.model, row.system),
            "cells": row.cells,
        }
        for row in response.matrix.rows
    ]
    is_rate = response.scale == "passRate"
    return {"caseIds": response.matrix.case_ids, "rows": rows, "rate": is_rate, "caseUrlPrefix": case_url_prefix}


def list_history_rows(response: CaseResponse) -> list[dict[str, Any]]:
    """Return a row for each run, with its trials and their mean usage."""
    attempts_by_run = groupby(response.attempts, itemgetter("scorecardId"))
    return [_build_history_row(list(attempts), response.metric) for _, attempts in attempts_by_run]


def _build_history_row(attempts: list[AttemptRow], metric: str | None) -> dict[str, Any]:
    usage = {name: [row[name] for row in attempts if row[name] is not None] for name in USAGE_METRICS}
    return (
        attempts[0]
        | {name: fmean(values) if values else None for name, values in usage.items()}
        | {
            "harness": get_row_harness(attempts[0]),
            "trials": [row | _describe_attempt(row, metric) for row in attempts],
            "failure": next((row["failure"] or f"{row['blame']} failure" for row in attempts if row["blame"]), ""),
        }
    )


def _describe_attempt(row: AttemptRow, metric: str | None) -> dict[str, str]:
    if row["passed"] is not None:
        return {"label": "passed", "css_class": "good"} if row["passed"] else {"label": "failed", "css_class": "bad"}
    if row["score"] is None:
        return {"label": "unscored", "css_class": "warn"}
    return {"label": format_attempt_value(row["score"], metric), "css_class": ""}


def build_search_row(result: SearchResult) -> dict[str, Any]:
    excerpt, (start, end) = result.excerpt, result.highlight
    return {
        "result": result,
        "source": format_match_source(result),
        "before": excerpt[:start],
        "match": excerpt[start:end],
        "after": excerpt[end:],
    }


def build_tag_grid(
    leaderboard: LeaderboardResponse, rows: Sequence[LeaderboardRow]
) -> list[tuple[LeaderboardRow, list[dict[str, Any]]]]:
    """Return each of `rows` with a cell for each tag value. All cells share one color scale."""
    scores = [group.score for row in leaderboard.rows for group in row.groups or () if group.score is not None]
    metric, scale = leaderboard.metric, leaderboard.scale
    low, high = min(scores, default=0), max(scores, default=0)
    worst, best = (high, low) if leaderboard.lower_is_better else (low, high)

    def build_cell(group: TagGroupScore) -> dict[str, Any]:
        return {
            "score": format_metric_value(group.score, metric, scale),
            "interval": format_interval(group.interval, metric, scale) if group.interval else "",
            "css_class": "muted" if group.score is None else f"shade-{compute_shade(group.score, worst, best)}",
        }

    return [(row, [build_cell(group) for group in row.groups or ()]) for row in rows]
