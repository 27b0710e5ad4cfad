"""Where an import or the runner sends its runs: the local database, or a server."""

from typing import Protocol
from urllib.parse import parse_qs, quote, urlsplit
from uuid import UUID

import msgspec

from everdict.core.serialization import convert_value, decode_json, encode_json
from everdict.masking import REVEALING_MASKER
from everdict.workspaces.services.access import Actor
from scorecards.schemas.attempts import AttemptListParams, AttemptListResponse, AttemptResponse, ProgressResponse
from scorecards.schemas.datasets import DatasetDetailResponse, DatasetListResponse, DatasetSettings
from scorecards.schemas.edits import ModelSettingsResponse
from scorecards.schemas.export import RecordBatch, RestoreResponse
from scorecards.schemas.ingest import FinishRequest
from scorecards.schemas.runs import (
    IngestOutcome,
    IngestParams,
    ReplaceParams,
    RunListParams,
    RunListResponse,
    RunResponse,
)
from scorecards.services import attempts, datasets, export, ingest, live_runs, model_settings, runs
from scorecards.services.datasets import get_dataset
from scorecards.services.runs import list_runs
from scorecards.services.writes import IngestResult
lazy from everdict.client import Client


class Backend(Protocol):
    def ingest_run(self, body: bytes, params: IngestParams) -> IngestResult: ...

    def open_live_run(self, body: bytes, params: IngestParams) -> IngestResult: ...

    def append_attempts(self, run_id: UUID, body: bytes) -> None: ...

    def finish_live_run(self, run_id: UUID, request: FinishRequest, *, replace: bool) -> IngestResult: ...

    def delete_live_run(self, run_id: UUID) -> None: ...

    def define_dataset(self, settings: DatasetSettings) -> None: ...

    def restore_records(self, batch: RecordBatch) -> RestoreResponse: ...

    def list_runs(self, params: RunListParams) -> RunListResponse: ...

    def get_rosters(self, dataset: str) -> dict[str, list[str]]: ...

    def get_directions(self, dataset: str) -> dict[str, bool]: ...

    def list_attempts(self, run_id: UUID, params: AttemptListParams) -> list[AttemptResponse]: ...


class RecordingBackend(Backend, Protocol):
    """Also reads what is needed to resume a live run and to follow its cost."""

    def get_progress(self, run_id: UUID) -> ProgressResponse: ...

    def get_model_settings(self) -> ModelSettingsResponse: ...


class LocalBackend:
    def __init__(self, actor: Actor) -> None:
        self.actor = actor

    def ingest_run(self, body: bytes, params: IngestParams) -> IngestResult:
        return ingest.ingest_run(self.actor, body, params=params)

    def open_live_run(self, body: bytes, params: IngestParams) -> IngestResult:
        return live_runs.open_live_run(self.actor, body, params=params)

    def append_attempts(self, run_id: UUID, body: bytes) -> None:
        live_runs.append_attempts(self.actor, run_id, body)

    def finish_live_run(self, run_id: UUID, request: FinishRequest, *, replace: bool) -> IngestResult:
        return live_runs.finish_live_run(self.actor, run_id, request, replace=replace)

    def delete_live_run(self, run_id: UUID) -> None:
        runs.delete_runs(self.actor, [run_id], only_running=True)

    def define_dataset(self, settings: DatasetSettings) -> None:
        datasets.define_dataset(self.actor, settings)

    def restore_records(self, batch: RecordBatch) -> RestoreResponse:
        return export.restore_records(self.actor, batch)

    def list_runs(self, params: RunListParams) -> RunListResponse:
        return list_runs(self.actor.workspace, params)

    def get_rosters(self, dataset: str) -> dict[str, list[str]]:
        return get_dataset(self.actor.workspace, dataset, REVEALING_MASKER).rosters  # for scoring, not for output

    def get_directions(self, dataset: str) -> dict[str, bool]:
        return _find_directions(datasets.list_datasets(self.actor.workspace, dataset), dataset)

    def list_attempts(self, run_id: UUID, params: AttemptListParams) -> list[AttemptResponse]:
        return attempts.list_attempts(self.actor.workspace, run_id, params).results

    def get_progress(self, run_id: UUID) -> ProgressResponse:
        return live_runs.get_progress(self.actor, run_id)

    def get_model_settings(self) -> ModelSettingsResponse:
        return model_settings.get_model_settings(self.actor.workspace)


class RemoteBackend:
    def __init__(self, client: Client) -> None:
        self.client = client

    def _post_run(self, path: str, body: bytes, params: ReplaceParams) -> IngestResult:
        response = self.client.request("POST", path, body, msgspec.to_builtins(params))
        outcome: IngestOutcome = convert_value(response.headers.get("Everdict-Outcome"), IngestOutcome)  # type: ignore[arg-type]
        return IngestResult(
            decode_json(response.content, RunResponse), outcome, response.headers.get("Everdict-Reason")
        )

    def ingest_run(self, body: bytes, params: IngestParams) -> IngestResult:
        return self._post_run("scorecards/ingest", body, params)

    def open_live_run(self, body: bytes, params: IngestParams) -> IngestResult:
        return self._post_run("scorecards", body, params)

    def append_attempts(self, run_id: UUID, body: bytes) -> None:
        self.client.request("POST", f"scorecards/{run_id}/results", body)

    def finish_live_run(self, run_id: UUID, request: FinishRequest, *, replace: bool) -> IngestResult:
        return self._post_run(f"scorecards/{run_id}/finish", encode_json(request), ReplaceParams(replace))

    def delete_live_run(self, run_id: UUID) -> None:
        self.client.request("DELETE", f"scorecards/{run_id}", params={"onlyRunning": True})

    def define_dataset(self, settings: DatasetSettings) -> None:
        self.client.request("POST", "datasets", encode_json(settings))

    def restore_records(self, batch: RecordBatch) -> RestoreResponse:
        return decode_json(self.client.request("POST", "restore", encode_json(batch)).content, RestoreResponse)

    def list_runs(self, params: RunListParams) -> RunListResponse:
        page = convert_value(self.client.get("scorecards", **msgspec.to_builtins(params)), RunListResponse)
        page.next = page.next and parse_qs(urlsplit(page.next).query)["cursor"][0]  # REST returns a URL
        return page

    def get_rosters(self, dataset: str) -> dict[str, list[str]]:
        return convert_value(self.client.get(f"datasets/{quote(dataset)}"), DatasetDetailResponse).rosters

    def get_directions(self, dataset: str) -> dict[str, bool]:
        return _find_directions(convert_value(self.client.get("datasets"), DatasetListResponse), dataset)

    def list_attempts(self, run_id: UUID, params: AttemptListParams) -> list[AttemptResponse]:
        page = self.client.get(f"scorecards/{run_id}/results", **msgspec.to_builtins(params))
        return convert_value(page, AttemptListResponse).results

    def get_progress(self, run_id: UUID) -> ProgressResponse:
        return decode_json(self.client.request("GET", f"scorecards/{run_id}/progress").content, ProgressResponse)

    def get_model_settings(self) -> ModelSettingsResponse:
        return convert_value(self.client.get("models"), ModelSettingsResponse)


def _find_directions(response: DatasetListResponse, dataset: str) -> dict[str, bool]:
    return next((item.lower_is_better for item in response.results if item.id == dataset), {})
