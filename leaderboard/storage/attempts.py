"""Loads a dataset's runs in batches, with their score tables."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import QuerySet

from leaderboard.domain.attempt_rows import AttemptCursor
from scorecards.domain.blobs import BLAMES_BLOB, KEYS_BLOB, RATINGS_BLOB, decode_score_table, get_metric_blob_name
from scorecards.domain.columns import ScoreTable
from scorecards.models import Scorecard
from scorecards.storage.blobs import load_blobs
from scorecards.storage.runs import ScorecardValues, load_scorecard_values

_MAX_BATCH_RUNS = 25
_MAX_BATCH_ATTEMPTS = 50_000


def load_run_batch(queryset: QuerySet[Scorecard], cursor: AttemptCursor | None) -> list[ScorecardValues]:
    """Return the next runs that have a score table, newest first, starting with the run of `cursor`."""
    if cursor:
        queryset = queryset.filter(created_at__lte=cursor.created_at)
        queryset = queryset.exclude(created_at=cursor.created_at, pk__gt=cursor.scorecard_pk)
    queryset = queryset.exclude(attempt_keys_hash="").order_by("-created_at", "-pk")
    batch, attempt_count = [], 0
    for scorecard in load_scorecard_values(queryset[:_MAX_BATCH_RUNS]):
        batch.append(scorecard)
        attempt_count += scorecard.attempt_count
        if attempt_count >= _MAX_BATCH_ATTEMPTS:
            break
    return batch


def load_score_tables(scorecards: Sequence[ScorecardValues]) -> list[ScoreTable]:
    metrics_by_run = {run.id: [summary.metric for summary in run.summary] for run in scorecards}
    names = {get_metric_blob_name(metric) for metrics in metrics_by_run.values() for metric in metrics}
    blobs_by_run: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
    for (run_id, name), data in load_blobs(metrics_by_run, [KEYS_BLOB, RATINGS_BLOB, BLAMES_BLOB, *names]).items():
        blobs_by_run[run_id][name] = data
    return [decode_score_table(blobs_by_run[run_id], metrics) for run_id, metrics in metrics_by_run.items()]
