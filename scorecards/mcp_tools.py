from collections.abc import Callable
from typing import Annotated, Any
from uuid import UUID

import msgspec

from everdict.core.params import QueryParams
from everdict.core.serialization import Name, RequestSchema, convert_value, encode_json
from everdict.mcp.registry import (
    Tool,
    build_input_schema,
    parse_arguments,
    register_paged_tool,
    register_query_tool,
    register_tool,
)
from everdict.workspaces.services.access import Actor
from scorecards.schemas.attempts import TracePageParams
from scorecards.schemas.datasets import DatasetUpdateRequest, DatasetVersionInfo, ExclusionReason
from scorecards.schemas.edits import BatchParam, BulkUpdateRequest, ChangeListParams, ModelSettingsRequest
from scorecards.schemas.ingest import RunRequest
from scorecards.schemas.runs import (
    BackfillParams,
    IngestParams,
    LimitParam,
    ReplaceParams,
    RunListParams,
    RunParams,
)
from scorecards.services.attempts import get_trace_page
from scorecards.services.backfill import backfill_models
from scorecards.services.changes import list_changes, revert_change
from scorecards.services.datasets import list_datasets, update_dataset
from scorecards.services.edits import update_runs
from scorecards.services.ingest import ingest_run
from scorecards.services.model_names import list_model_names
from scorecards.services.model_settings import get_model_settings, update_model_settings
from scorecards.services.runs import get_run, list_runs


class RunListToolParams(RunListParams):
    limit: LimitParam = 20


class ExclusionRequest(RequestSchema):
    dataset: Name
    excluded_cases: Annotated[
        dict[Name, ExclusionReason | None],
        msgspec.Meta(min_length=1, description="The reason, by case id. Null includes the case again."),
    ]
    version: Annotated[Name | None, msgspec.Meta(description="By default the pinned version, or the only one.")] = None


class RevertRequest(RequestSchema):
    id: Annotated[UUID, msgspec.Meta(description="A change's id, from `list_changes`.")]
    batch: BatchParam = False


class DatasetListToolParams(QueryParams):
    pass


def _handle_ingest(actor: Actor, arguments: dict[str, Any]) -> dict[str, Any]:
    idempotency_key = arguments.pop("idempotencyKey", None)
    params = parse_arguments(IngestParams, {"replace": arguments.pop("replace", None)})
    result = ingest_run(actor, encode_json(arguments), idempotency_key, params)
    run: dict[str, Any] = msgspec.to_builtins(result.run)
    return run | {"outcome": result.outcome, "reason": result.reason} if result.reason else run


def _build_request_schema(request_class: type[RequestSchema]) -> dict[str, Any]:
    definitions = msgspec.json.schema(request_class)["$defs"]
    schema: dict[str, Any] = definitions.pop(request_class.__name__)
    return schema | {"$defs": definitions}


def _build_ingest_schema() -> dict[str, Any]:
    schema = _build_request_schema(RunRequest)
    schema["properties"]["idempotencyKey"] = {"type": "string", "description": "Makes a retry safe."}
    schema["properties"] |= build_input_schema(ReplaceParams)["properties"]
    return schema


def _register_write_tool[R: RequestSchema](
    name: str, description: str, request_class: type[R], service: Callable[[Actor, R], Any]
) -> None:
    def handle_call(actor: Actor, arguments: dict[str, Any]) -> Any:
        return service(actor, convert_value(arguments, request_class))

    register_tool(Tool(name, description, _build_request_schema(request_class), handle_call))


def _exclude_cases(actor: Actor, request: ExclusionRequest) -> dict[str, list[DatasetVersionInfo]]:
    update = DatasetUpdateRequest(excluded_cases=request.excluded_cases, version=request.version)
    return {"versions": update_dataset(actor, request.dataset, update).versions}  # the rosters can be very long


def _revert_change(actor: Actor, request: RevertRequest) -> dict[str, UUID]:
    revert_change(actor, request.id, batch=request.batch)
    return {"reverted": request.id}


# Not a query tool: truncating a page would skip the runs between it and the next cursor.
register_tool(
    Tool(
        "list_scorecards",
        "List recorded runs, newest first, with their summaries. Pass `next` as `cursor` for the next page.",
        build_input_schema(RunListToolParams),
        lambda actor, arguments: list_runs(actor.workspace, parse_arguments(RunListToolParams, arguments)),
        is_read_only=True,
    )
)
register_query_tool("get_scorecard", "Get one run: its harness, its models and its metrics.", RunParams, get_run)
register_query_tool(
    "list_datasets",
    "List the datasets and their versions. Most other tools take one of these ids.",
    DatasetListToolParams,
    lambda workspace, params: list_datasets(workspace),
)
register_paged_tool(
    "get_attempt",
    "Get one attempt: its scores, its failure and a page of its trace. Use `start: failure`, or a search result's "
    "`event`, to go to the cause. Pass `next` as `start` for the next page.",
    TracePageParams,
    get_trace_page,
)
register_tool(
    Tool(
        "ingest_scorecard",
        "Record a complete run, from its attempts or from a summary. `outcome: kept` means that it was not stored.",
        _build_ingest_schema(),
        _handle_ingest,
    )
)
register_tool(
    Tool(
        "backfill_scorecard_models",
        "Determine from stored traces which model ran, for runs where that is missing.",
        build_input_schema(BackfillParams),
        lambda actor, arguments: backfill_models(actor, parse_arguments(BackfillParams, arguments)),
    )
)
_register_write_tool(
    "edit_scorecards",
    "Change the dataset, harness, metadata, note or visibility of runs. An omitted field is kept, and null clears one.",
    BulkUpdateRequest,
    update_runs,
)
_register_write_tool(
    "exclude_cases",
    "Leave cases out of every score of a dataset version, or include them again. Requires the admin role.",
    ExclusionRequest,
    _exclude_cases,
)
register_query_tool(
    "get_model_settings",
    "Get the workspace's model aliases and private prices.",
    QueryParams,
    lambda workspace, params: get_model_settings(workspace),
)
register_query_tool(
    "list_model_names",
    "List the model names in the workspace's runs, with those that have no price first.",
    QueryParams,
    lambda workspace, params: list_model_names(workspace),
)
_register_write_tool(
    "change_model_settings",
    "Set or, with null, remove model aliases and private prices. Stored runs follow. Requires the admin role.",
    ModelSettingsRequest,
    update_model_settings,
)
register_tool(
    Tool(
        "list_changes",
        "List the changes to runs, datasets and model settings, newest first. Pass `next` as `offset` for more.",
        build_input_schema(ChangeListParams),
        lambda actor, arguments: list_changes(actor.workspace, parse_arguments(ChangeListParams, arguments)),
        is_read_only=True,
    )
)
_register_write_tool("revert_change", "Set a changed field back to its old value.", RevertRequest, _revert_change)
