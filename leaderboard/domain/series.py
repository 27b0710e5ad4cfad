"""A pair's runs over time, as the trend and the metrics charts use them."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any
from urllib.parse import quote

from leaderboard.domain.summaries import GroupSummary, PairKey, RunSummary
from scorecards.domain.model_ids import UNKNOWN_MODEL, find_hue, find_provider


@dataclass(slots=True)
class SeriesRun:
    run: RunSummary
    group: GroupSummary
    is_partial: bool


type RunsByPair = dict[PairKey, list[SeriesRun]]  # each list is oldest first

get_series_recency_key = attrgetter("run.created_at", "run.id")


def build_series_label(group: GroupSummary, model_names: dict[str, str | None]) -> dict[str, Any]:
    """Return the fields of `SeriesLabel`."""
    model = None if group.is_multi_model else model_names[group.model_key]
    label_parts = [None if group.is_multi_model else model or UNKNOWN_MODEL, group.harness_id, group.variant]
    key_parts = [group.harness_id, group.variant, "*" if group.is_multi_model else group.model_key]
    return {
        "key": "|".join(quote(part, safe="/@: *") for part in key_parts),
        "label": " · ".join(filter(None, label_parts)),
        "harness": group.harness_id,
        "variant": group.variant or None,
        "model": model,
        "provider": find_provider(model),
        "hue": find_hue(model),
        "system": group.is_multi_model,
    }
