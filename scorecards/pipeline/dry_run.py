"""A backend that scores each run and stores nothing."""

from collections.abc import Callable
from uuid import UUID

from everdict.core.errors import Problem
from everdict.workspaces.models import Workspace
from scorecards.conf import get_model_resolver
from scorecards.domain.attempts import prepare_attempts
from scorecards.domain.dataset_rules import DatasetRules, compute_roster_digest, encode_roster
from scorecards.domain.pricing import PriceTable
from scorecards.domain.scoring import AttemptRules, ScoringContext, score_run, validate_attempts, validate_run
from scorecards.domain.validation import (
    decode_request,
    extract_header,
    get_declared_case_ids,
    normalize_roster,
    parse_header,
    parse_run,
)
from scorecards.pipeline.backends import Backend
from scorecards.schemas.attempts import AttemptListParams, AttemptRecord, AttemptResponse
from scorecards.schemas.datasets import DatasetSettings
from scorecards.schemas.export import RecordBatch, RestoreResponse
from scorecards.schemas.ingest import AppendRequest, AttemptRequest, FinishRequest, ReportedMetric, RunHeader
from scorecards.schemas.runs import IngestParams, RunListParams, RunListResponse
from scorecards.services.writes import IngestResult
from scorecards.storage.runs import build_scorecard, set_scores, to_run_response


class DryRunBackend:
    """Connects to the real backend only for the rosters and directions that a run needs."""

    def __init__(self, get_real_backend: Callable[[], Backend] | None) -> None:
        self._get_real_backend = get_real_backend
        self._rosters: dict[tuple[str, str], list[str]] = {}  # by (dataset, version)

    def ingest_run(self, body: bytes, params: IngestParams) -> IngestResult:
        request = parse_run(body)
        self._start_run(extract_header(request))
        self._add_attempts(request.attempts or [])
        return self._score_run(request.error, request.summary)

    def open_live_run(self, body: bytes, params: IngestParams) -> IngestResult:
        self._start_run(parse_header(body))
        return IngestResult(to_run_response(self._scorecard), "created")

    def append_attempts(self, run_id: UUID, body: bytes) -> None:
        self._add_attempts(decode_request(body, AppendRequest).attempts)

    def finish_live_run(self, run_id: UUID, request: FinishRequest, *, replace: bool) -> IngestResult:
        return self._score_run(request.error)

    def delete_live_run(self, run_id: UUID) -> None:
        self._records.clear()

    def define_dataset(self, settings: DatasetSettings) -> None:
        for version, case_ids in settings.rosters.items():
            if case_ids:
                self._rosters.setdefault((settings.id, version), normalize_roster("rosters", case_ids))

    def restore_records(self, batch: RecordBatch) -> RestoreResponse:
        return RestoreResponse(created=len(batch.items))

    def list_runs(self, params: RunListParams) -> RunListResponse:
        return RunListResponse(results=[], next=None)

    def get_rosters(self, dataset: str) -> dict[str, list[str]]:
        return self._read_stored(lambda backend: backend.get_rosters(dataset))

    def get_directions(self, dataset: str) -> dict[str, bool]:
        return self._read_stored(lambda backend: backend.get_directions(dataset))

    def _read_stored[T](self, read: Callable[[Backend], dict[str, T]]) -> dict[str, T]:
        """Return an empty mapping if the dataset or the database does not exist."""
        try:
            return read(self._get_real_backend()) if self._get_real_backend else {}
        except Problem as error:
            if error.status != 404:
                raise
            return {}

    def list_attempts(self, run_id: UUID, params: AttemptListParams) -> list[AttemptResponse]:
        return []

    def _start_run(self, header: RunHeader) -> None:
        self._header = header
        self._records: list[AttemptRecord] = []
        self._scorecard = build_scorecard(Workspace(), "", header, "", None, IngestParams())
        self._prices = PriceTable(self._scorecard.created_at, get_model_resolver())

    def _add_attempts(self, attempts: list[AttemptRequest]) -> None:
        self._records += [attempt.record for attempt in prepare_attempts(attempts, self._header.harness, self._prices)]

    def _score_run(self, error: str | None, reported_summary: list[ReportedMetric] | None = None) -> IngestResult:
        context = ScoringContext(self._build_rules(), get_model_resolver(), self._prices)
        validate_attempts(AttemptRules.from_header(self._header), self._records, context.rules)
        scored_run = score_run(self._header, self._records, context, reported_summary=reported_summary, error=error)
        validate_run(self._header, scored_run, context.rules)
        set_scores(self._scorecard, scored_run, context.model_resolver)
        return IngestResult(to_run_response(self._scorecard), "created")

    def _build_rules(self) -> DatasetRules:
        dataset, version = self._scorecard.dataset, self._scorecard.dataset_version
        if case_ids := get_declared_case_ids(self._header):
            self._rosters.setdefault((dataset, version), case_ids)
        roster = self._rosters.get((dataset, version))
        if roster is None and self._header.unlisted:
            roster = self.get_rosters(dataset).get(version)
        if roster is None:
            return DatasetRules()
        return DatasetRules(roster_digest=compute_roster_digest(roster), encoded_roster=encode_roster(roster))
