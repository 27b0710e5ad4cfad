"""Reads the attempts that `explain` examines. Run ids must come from the workspace's own runs."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from compression.zstd import decompress
from itertools import batched

from everdict.core.serialization import decode_json
from leaderboard.domain.evidence import AttemptReference
from scorecards.models import Attempt
from scorecards.schemas.attempts import AttemptRecord

_CASES_PER_QUERY = 250  # bounds the traces in memory


def iterate_referenced_attempts(
    references: Collection[AttemptReference],
) -> Iterator[tuple[AttemptReference, AttemptRecord, bytes]]:
    """Yield each attempt once, with its trace's JSON, which is empty if there is no trace."""
    references_by_run: defaultdict[int, dict[tuple[str, int], AttemptReference]] = defaultdict(dict)
    for reference in references:
        references_by_run[reference.run_id][reference.case_id, reference.trial] = reference
    for run_id, references_by_key in references_by_run.items():
        attempts = Attempt.objects.filter(scorecard_id=run_id).values_list("case_id", "trial", "record", "trace")
        for case_ids in batched(dict.fromkeys(case_id for case_id, _ in references_by_key), _CASES_PER_QUERY):
            for case_id, trial, record, trace in attempts.filter(case_id__in=case_ids).iterator(_CASES_PER_QUERY):
                if match := references_by_key.get((case_id, trial)):
                    yield match, decode_json(record, AttemptRecord), decompress(trace) if trace else b""
