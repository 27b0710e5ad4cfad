"""Finds the stored run that an earlier importer read from the same table.

A table's run is identified by a hash of the values that were read, so reading it differently changes its `source_id`.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from uuid import UUID

from msgspec import structs

from everdict.core.utils import make_aware
from scorecards.importers.base import IMPORTER_VERSION, ParsedRun
from scorecards.pipeline.backends import Backend
from scorecards.schemas.attempts import AttemptListParams, AttemptResponse
from scorecards.schemas.ingest import UNVERSIONED, AttemptRequest, RunRequest, Score, Usage
from scorecards.schemas.runs import RunListParams, RunResponse

_SOURCE_ID_PREFIX = "table:"
_PAGE_SIZE = 200


class StoredTableMatcher:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._runs_by_harness: dict[tuple[str, str], list[RunResponse]] = {}  # by dataset id and harness id
        self._matched_ids: set[UUID] = set()

    def find_source_id(self, parsed: ParsedRun) -> str | None:
        """Return the `source_id` of a stored run with the same labels, cases and values. Each is returned once."""
        stored = self._find_earlier_run(parsed)
        if stored is None:
            return None
        self._matched_ids.add(stored.id)
        return stored.source_id

    def has_runs(self, run: RunRequest) -> bool:
        """Return whether any table is stored with the dataset and harness of `run`."""
        return bool(self._get_runs(run))

    def has_source_id(self, run: RunRequest) -> bool:
        return any(stored.source_id == run.source_id for stored in self._get_runs(run))

    def is_stored(self, parsed: ParsedRun) -> bool:
        return self.has_source_id(parsed.run) or self._find_earlier_run(parsed) is not None

    def _get_runs(self, run: RunRequest) -> list[RunResponse]:
        key = (run.dataset.id, run.harness.id)
        if key not in self._runs_by_harness:
            self._runs_by_harness[key] = list(self._list_table_runs(*key))
        return self._runs_by_harness[key]

    def _find_earlier_run(self, parsed: ParsedRun) -> RunResponse | None:
        run = parsed.run
        if parsed.list_former_attempts is None:
            return None
        candidates = [
            stored
            for stored in self._get_runs(run)
            if stored.importer_version < IMPORTER_VERSION and stored.id not in self._matched_ids
        ]
        list_former_attempts = cache(parsed.list_former_attempts)
        for stored in sorted(candidates, key=lambda stored: stored.source_id != run.source_id):
            if stored.source_id == run.source_id or (
                _has_same_labels(stored, run)
                and stored.attempts == len(list_former_attempts())
                and _has_same_values(self._list_attempts(stored.id, stored.attempts), list_former_attempts())
            ):
                return stored
        return None

    def _list_table_runs(self, dataset: str, harness: str) -> Iterator[RunResponse]:
        params = RunListParams(dataset=[dataset], harness=[harness], limit=_PAGE_SIZE)
        while True:
            page = self._backend.list_runs(params)
            for run in page.results:
                if (run.source_id or "").startswith(_SOURCE_ID_PREFIX):
                    yield run
            if page.next is None:
                return
            params = structs.replace(params, cursor=page.next)

    def _list_attempts(self, run_id: UUID, attempt_count: int) -> Iterator[AttemptResponse]:
        for offset in range(0, attempt_count, _PAGE_SIZE):
            yield from self._backend.list_attempts(run_id, AttemptListParams(limit=_PAGE_SIZE, offset=offset))


def _has_same_labels(stored: RunResponse, run: RunRequest) -> bool:
    """An earlier importer may have missed the column of the model, of a control, or of a part of the variant."""
    variant_parts = set((run.harness.variant or "").split(", "))
    return (
        stored.dataset.version == (run.dataset.version or UNVERSIONED)
        and stored.harness.version == (run.harness.version or UNVERSIONED)
        and (stored.harness.variant is None or variant_parts.issuperset(stored.harness.variant.split(", ")))
        and stored.harness.model in (None, run.harness.model)
        and (stored.controls or {}).items() <= (run.controls or {}).items()
        and (run.created_at is None or stored.created_at in (make_aware(run.created_at), stored.received_at))
    )


def _has_same_values(stored_attempts: Iterator[AttemptResponse], attempts: Sequence[AttemptRequest]) -> bool:
    """Return whether every stored value is in the same row of the table, which can have more."""
    attempts_by_key = {(str(attempt.case_id), attempt.trial or 0): attempt for attempt in attempts}
    for stored in stored_attempts:
        if (attempt := attempts_by_key.get((stored.case_id, stored.trial))) is None:
            return False
        values = _get_values(attempt.scores or ())
        for metric, value in _get_values(stored.scores).items():
            # An earlier importer read some token counts of a provider's usage object as metrics.
            is_usage = metric == "tokens" or ("token" in metric and metric not in values)
            if not is_usage and values.get(metric) != value:
                return False
        if stored.rating != attempt.rating or not _has_same_usage(stored, attempt.usage or Usage()):
            return False
    return True


def _has_same_usage(stored: AttemptResponse, usage: Usage) -> bool:
    """The input tokens are not compared, because an earlier importer omitted a provider's cache tokens."""
    output_counts = (usage.output_tokens, (usage.output_tokens or 0) - (usage.reasoning_tokens or 0))
    return (
        stored.usage.seconds in (None, usage.seconds)
        and (bool(stored.usage.estimated) or stored.usage.usd in (None, usage.usd))
        and stored.usage.output_tokens in (None, *output_counts)
    )


def _get_values(scores: Sequence[Score]) -> dict[str, float | None]:
    return {score.metric: score.passed if score.value is None else score.value for score in scores}
