"""Detects runs in which equal case ids name different inputs, as after shuffling a dataset that has no ids."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.summaries import RunSummary
from scorecards.domain.statistics import has_min_coverage


def describe_changed_inputs(matrix: ScoreMatrix, runs: Sequence[RunSummary]) -> str | None:
    """Return why `runs` cannot be paired by case id, or None if they can. A few corrected inputs are accepted."""
    return describe_changed_digests(map(matrix.get_input_digests, runs))


def describe_changed_digests(digests_by_run: Iterable[Mapping[str, str]]) -> str | None:
    digests_by_case: defaultdict[str, list[str]] = defaultdict(list)
    for run_digests in digests_by_run:
        for case_id, digest in run_digests.items():
            digests_by_case[case_id].append(digest)
    shared = [digests for digests in digests_by_case.values() if len(digests) > 1]
    changed_count = sum(len(set(digests)) > 1 for digests in shared)
    if not changed_count or has_min_coverage(len(shared) - changed_count, len(shared)):
        return None
    return (
        f"{changed_count:,} of {len(shared):,} shared case ids name different inputs, probably because the ids are "
        "positions in a shuffled or changed dataset; give each case a fixed id"
    )
