from typing import Any
from uuid import UUID

from django.urls import reverse
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import build_page_response, read_body
from everdict.api.authentication import get_actor
from everdict.api.openapi import document_operation
from everdict.core.params import parse_params
from everdict.core.serialization import decode_json
from everdict.workspaces.services.access import select_masker
from scorecards.schemas.attempts import (
    AttemptDetailResponse,
    AttemptListParams,
    AttemptListResponse,
    AttemptParams,
    ProgressResponse,
)
from scorecards.schemas.edits import BulkUpdateRequest, BulkUpdateResponse, RunUpdateRequest
from scorecards.schemas.ingest import AppendRequest, FinishRequest, RunHeader, RunRequest
from scorecards.schemas.runs import (
    BackfillParams,
    BackfillResponse,
    IngestParams,
    ReplaceParams,
    RevealParams,
    RunDeleteParams,
    RunListParams,
    RunListResponse,
    RunParams,
    RunResponse,
)
from scorecards.services.attempts import get_attempt, list_attempts
from scorecards.services.backfill import backfill_models
from scorecards.services.edits import update_run, update_runs
from scorecards.services.ingest import ingest_run
from scorecards.services.live_runs import append_attempts, finish_live_run, get_progress, open_live_run
from scorecards.services.runs import delete_runs, get_run, list_runs
from scorecards.services.writes import IngestResult

_EXAMPLE_HEADER = {
    "dataset": {"id": "pinch", "version": "1"},
    "harness": {"id": "codex", "version": "0.42", "model": "gpt-5"},
}
_EXAMPLE_EVENT = {
    "t": 0,
    "kind": "llm_call",
    "model": "gpt-5-2025-08-07",
    "cost": {"inputTokens": 900, "outputTokens": 80},
}
_EXAMPLE_ATTEMPTS = {
    "traces": [{"caseId": "calendar", "scores": [{"metric": "tests_pass", "pass": True}], "trace": [_EXAMPLE_EVENT]}]
}


def _build_ingest_response(result: IngestResult, *, created_status: int = 201) -> Response:
    headers = {"Everdict-Outcome": result.outcome, "Location": reverse("api-scorecard-detail", args=[result.run.id])}
    if result.reason:
        headers["Everdict-Reason"] = result.reason
    return Response(result.run, created_status if result.outcome == "created" else 200, headers=headers)


class RunViewSet(ViewSet):
    lookup_field = "id"
    lookup_value_converter = "uuid"

    @document_operation("listScorecards", {200: RunListResponse}, params=RunListParams)
    def list(self, request: Request) -> Response:
        """List runs, newest first."""
        page = list_runs(get_actor(request).workspace, parse_params(RunListParams, request.query_params))
        return build_page_response(request, page, "cursor")

    @document_operation("getScorecard", {200: RunResponse}, params=RevealParams)
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get one run."""
        actor, params = get_actor(request), parse_params(RevealParams, request.query_params)
        return Response(get_run(actor.workspace, RunParams(id), select_masker(actor, params.reveal)))

    @document_operation("changeScorecard", {200: RunResponse}, body=RunUpdateRequest)
    def partial_update(self, request: Request, id: UUID) -> Response:
        """Change a run's dataset, harness, metadata, note or visibility. Members can change their own runs."""
        return Response(update_run(get_actor(request), id, decode_json(read_body(request), RunUpdateRequest)))

    @document_operation("changeScorecards", {200: BulkUpdateResponse}, body=BulkUpdateRequest)
    @action(["post"], detail=False)
    def edit(self, request: Request) -> Response:
        """Apply one change to several runs."""
        return Response(update_runs(get_actor(request), decode_json(read_body(request), BulkUpdateRequest)))

    @document_operation("deleteScorecard", {204: None}, params=RunDeleteParams)
    def destroy(self, request: Request, id: UUID) -> Response:
        """Delete a run. Members can delete their own runs."""
        params = parse_params(RunDeleteParams, request.query_params)
        delete_runs(get_actor(request), [id], only_running=params.only_running)
        return Response(status=204)

    @document_operation(
        "ingestScorecard",
        {201: RunResponse, 200: RunResponse},
        params=IngestParams,
        body=RunRequest,
        accepts_idempotency_key=True,
        example=_EXAMPLE_HEADER | _EXAMPLE_ATTEMPTS,
    )
    @action(["post"], detail=False)
    def ingest(self, request: Request) -> Response:
        """Record a complete run. 200 means that its idempotency key or `sourceId` exists; see `Everdict-Outcome`."""
        params = parse_params(IngestParams, request.query_params)
        result = ingest_run(get_actor(request), read_body(request), request.headers.get("Idempotency-Key"), params)
        return _build_ingest_response(result)

    @document_operation(
        "openScorecard",
        {201: RunResponse, 200: RunResponse},
        params=IngestParams,
        body=RunHeader,
        accepts_idempotency_key=True,
        example=_EXAMPLE_HEADER,
    )
    def create(self, request: Request) -> Response:
        """Open a live run."""
        params = parse_params(IngestParams, request.query_params)
        result = open_live_run(get_actor(request), read_body(request), request.headers.get("Idempotency-Key"), params)
        return _build_ingest_response(result)

    @document_operation("listResults", {200: AttemptListResponse}, params=AttemptListParams)
    @action(["get"], detail=True)
    def results(self, request: Request, id: UUID) -> Response:
        """List a run's attempts, without their traces."""
        actor, params = get_actor(request), parse_params(AttemptListParams, request.query_params)
        page = list_attempts(actor.workspace, id, params, select_masker(actor, params.reveal))
        return build_page_response(request, page, "offset")

    @document_operation(
        "appendResults", {200: RunResponse}, body=AppendRequest, accepts_idempotency_key=True, example=_EXAMPLE_ATTEMPTS
    )
    @results.mapping.post
    def append_results(self, request: Request, id: UUID) -> Response:
        """Add attempts to a live run."""
        idempotency_key = request.headers.get("Idempotency-Key")
        return Response(append_attempts(get_actor(request), id, read_body(request), idempotency_key))

    @document_operation("getProgress", {200: ProgressResponse})
    @action(["get"], detail=True)
    def progress(self, request: Request, id: UUID) -> Response:
        """List the attempts that a live run has stored, to resume it. Members can read their own runs."""
        return Response(get_progress(get_actor(request), id))

    @document_operation(
        "finishScorecard", {200: RunResponse}, params=ReplaceParams, body=FinishRequest, accepts_idempotency_key=True
    )
    @action(["post"], detail=True)
    def finish(self, request: Request, id: UUID) -> Response:
        """Finish a live run."""
        finish_request = decode_json(read_body(request) or b"{}", FinishRequest)
        replace = parse_params(ReplaceParams, request.query_params).replace
        result = finish_live_run(
            get_actor(request), id, finish_request, request.headers.get("Idempotency-Key"), replace=replace
        )
        return _build_ingest_response(result, created_status=200)

    @document_operation("getAttempt", {200: AttemptDetailResponse}, params=AttemptParams)
    @action(["get"], detail=True)
    def attempt(self, request: Request, id: UUID) -> Response:
        """Get one attempt, with its trace."""
        actor, params = get_actor(request), parse_params(AttemptParams, request.query_params)
        _, attempt = get_attempt(actor.workspace, id, params, select_masker(actor, params.reveal))
        return Response(attempt)

    @document_operation("backfillModels", {200: BackfillResponse}, params=BackfillParams)
    @action(["post"], detail=False, url_path="backfill-models")
    def backfill_models(self, request: Request) -> Response:
        """Compute `models` where it is null. `recompute` can also be sent in a JSON body."""
        raw_params = decode_json(read_body(request) or b"{}", dict[str, Any]) | request.query_params.dict()
        return Response(backfill_models(get_actor(request), parse_params(BackfillParams, raw_params)))
