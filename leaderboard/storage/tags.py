"""Loads the tags of cases."""

from collections.abc import Iterable, Sequence

from django.db.models import Max

from everdict.masking import MASKER
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.summaries import GroupSummary, RunSummary, get_recency_key
from leaderboard.domain.tags import CaseTags, mask_case_tags, merge_case_tags
from leaderboard.storage.lru_cache import LRUCache
from leaderboard.storage.runs import load_score_matrix
from scorecards.domain.blobs import KEYS_BLOB, TAGS_BLOB, decode_tags
from scorecards.domain.columns import AttemptKeys
from scorecards.models import RunBlob, Scorecard
from scorecards.storage.blobs import load_blobs

_BYTES_PER_CASE, _BYTES_PER_GROUP = 400, 120

_tags_cache: LRUCache[CaseTags] = LRUCache(max_bytes=16 * 2**20)


def load_case_tags(runs: Iterable[RunSummary], case_ids: Sequence[str]) -> CaseTags:
    """Return the tags of each of `case_ids`, merged over `runs`. Credentials are not masked."""
    newest_first = [run.id for run in sorted(runs, key=get_recency_key, reverse=True) if not run.summary_only]
    blobs = load_blobs(newest_first, [TAGS_BLOB])
    # The runs of a dataset mostly have identical blobs, so each distinct one is decoded once.
    distinct_blobs = dict.fromkeys(bytes(blob) for run_id in newest_first if (blob := blobs.get((run_id, TAGS_BLOB))))
    return merge_case_tags(map(decode_tags, reversed(distinct_blobs)), case_ids)


def load_scope_tags(scope: DatasetScope, extra_runs: Sequence[RunSummary] = ()) -> CaseTags:
    """Return the masked tags of every case that a run of the scope's version, or one of `extra_runs`, has scores for.

    A tag describes a case, so it also applies to the runs that did not report it. Do not modify the result.
    """
    cache_key = tuple((group.id, group.revision) for group in scope.version_groups)
    if (case_tags := _tags_cache.get(cache_key)) is None:
        case_tags = mask_case_tags(_load_group_tags(scope.version_groups), MASKER)
        _tags_cache.put(cache_key, case_tags, _BYTES_PER_CASE * len(case_tags) + _BYTES_PER_GROUP * len(cache_key))
    if not extra_runs:
        return case_tags
    extra_tags = mask_case_tags(load_case_tags(extra_runs, load_score_matrix(extra_runs, []).case_ids), MASKER)
    return case_tags | {case_id: tags | case_tags.get(case_id, {}) for case_id, tags in extra_tags.items()}


def _load_group_tags(groups: Sequence[GroupSummary]) -> CaseTags:
    """Read each distinct list of cases, and each distinct blob of tags, once."""
    runs = Scorecard.objects.filter(group_id__in=[group.id for group in groups]).exclude(attempt_keys_hash="")
    run_ids = runs.values("attempt_keys_hash").annotate(run_id=Max("pk")).values_list("run_id", flat=True)
    key_blobs = load_blobs(run_ids, [KEYS_BLOB]).values()
    case_ids = sorted({case_id for blob in key_blobs for case_id in AttemptKeys.from_bytes(blob).case_ids})
    blobs = RunBlob.objects.filter(scorecard__in=runs, name=TAGS_BLOB).values("data")
    oldest_first = blobs.annotate(newest_at=Max("scorecard__created_at")).order_by("newest_at", "data")
    return merge_case_tags((decode_tags(bytes(row["data"])) for row in oldest_first), case_ids)
