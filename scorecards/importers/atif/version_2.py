"""Converts an ATIF 2 document, which is JSON Lines, to the structs of ATIF 1."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.serialization import convert_value
from scorecards.importers.atif import schema
from scorecards.importers.source import Source
from scorecards.schemas.ingest import Amount, TokenCount

_META_RECORD = re.compile(rb'\s*\{(?=.*"type"\s*:\s*"meta").*"schema_version"\s*:\s*"ATIF-v2\.')
# The values of `parent_reason` for which a child trajectory is its parent's agent, and not a subagent.
_SAME_AGENT_REASONS = ("continuation", "fork", "rewind", "retry", "candidate")
_TOOL_ACTION_TYPES = (None, "tool", "user_interaction")


class Version1Fields(Struct):
    """What a conversion from ATIF 1 keeps of the fields that ATIF 2 lacks."""

    llm_call_count: int | None = None
    unpromoted_cached_tokens: TokenCount | None = None
    extra: Any = None


class Extensions(Struct):
    version_1: Version1Fields = field(default_factory=Version1Fields, name="com.harborframework.v1")


class Model(Struct):
    name: str | None = None
    provider: str | None = None
    reasoning_effort: str | None = None


class Metrics(Struct):
    input_tokens: TokenCount | None = None
    cache_read_tokens: TokenCount | None = None
    output_tokens: TokenCount | None = None
    cost_usd: Amount | None = None
    cache_write_tokens: TokenCount | None = None
    extensions: Extensions | None = None


class FinalMetrics(Struct):
    total_input_tokens: TokenCount | None = None
    total_cache_read_tokens: TokenCount | None = None
    total_output_tokens: TokenCount | None = None
    total_cost_usd: Amount | None = None


class Reasoning(Struct):
    text: str | None = None


class ContentPart(Struct):
    type: str
    text: str | None = None
    reasoning: Reasoning | None = None


class ErrorInfo(Struct):
    message: str | None = None


class Action(Struct):
    action_id: str
    name: str
    type: str | None = None
    arguments: Any = None
    output: list[ContentPart] | None = None
    errored: bool | None = None
    error: ErrorInfo | None = None
    model: Model | None = None
    metrics: Metrics | None = None  # of a model call inside the tool


class Step(Struct):
    source: str
    original_trajectory_id: str | None = None  # set if the step is a copy
    start_time: str | None = None
    model: Model | None = None
    content: list[ContentPart] | None = None
    actions: list[Action] | None = None
    metrics: Metrics | None = None
    extensions: Extensions | None = None


class Agent(Struct):
    name: str
    version: str | None = None
    model: Model | None = None


class Trajectory(Struct):
    agent: Agent
    parent_trajectory_id: str | None = None
    parent_reason: str | None = None
    parent_action_id: str | None = None
    final_metrics: FinalMetrics | None = None


class Record(Struct):
    type: str
    session_id: str | None = None
    trajectory_id: str | None = None
    trajectory: Trajectory | None = None
    step: Step | None = None


def is_version_2(source: Source) -> bool:
    return bool(_META_RECORD.match(source.head))


def read_version_2(source: Source) -> list[schema.Trajectory]:
    """Return the main agent's trajectories in the file's order, with their subagents embedded."""
    records = list(_read_records(source))
    headers = {record.trajectory_id: record.trajectory for record in records if record.trajectory}
    trajectories = {
        record.trajectory_id: _convert_header(record, record.trajectory) for record in records if record.trajectory
    }

    segments = []
    references: dict[tuple[str | None, str | None], list[schema.SubagentReference]] = {}
    for trajectory_id, header in headers.items():
        parent = trajectories.get(header.parent_trajectory_id) if header.parent_trajectory_id else None
        if parent is None or header.parent_reason in _SAME_AGENT_REASONS:
            segments.append(trajectories[trajectory_id])
        else:
            parent.subagent_trajectories = [*(parent.subagent_trajectories or ()), trajectories[trajectory_id]]
            action_key = (header.parent_trajectory_id, header.parent_action_id)
            references.setdefault(action_key, []).append(schema.SubagentReference(trajectory_id))
    if not segments:
        raise InvalidInputError("has no top-level trajectory record")

    for trajectory_id, step in ((record.trajectory_id, record.step) for record in records if record.step):
        if trajectory_id not in trajectories:
            raise InvalidInputError(f"has steps of the trajectory {trajectory_id!r}, but no record of that trajectory")
        if step.original_trajectory_id is None:
            step_references = [references.get((trajectory_id, action.action_id)) for action in step.actions or ()]
            trajectories[trajectory_id].steps += _convert_step(step, headers[trajectory_id].agent, step_references)
    return segments


def _read_records(source: Source) -> Iterator[Record]:
    for line_number, document in source.read_json_lines():
        with prefix_errors(f"line {line_number}"):
            record = convert_value(document, Record)
        if record.type == "event":
            raise InvalidInputError("is an ATIF event stream; convert it with `atif convert FILE -o NAME.atif.jsonl`")
        yield record


def _convert_header(record: Record, header: Trajectory) -> schema.Trajectory:
    agent, totals = header.agent, header.final_metrics
    trajectory = schema.Trajectory(
        schema.Agent(agent.name, agent.version, agent.model.name if agent.model else None),
        steps=[],
        session_id=record.session_id,
        trajectory_id=record.trajectory_id,
    )
    if totals:
        trajectory.final_metrics = schema.FinalMetrics(
            totals.total_input_tokens, totals.total_cache_read_tokens, totals.total_output_tokens, totals.total_cost_usd
        )
    return trajectory


def _convert_step(
    step: Step, agent: Agent, references: list[list[schema.SubagentReference] | None]
) -> Iterator[schema.Step]:
    """Yield `step`, then a step for each model call inside its tools. `references` has one item for each action."""
    actions, parts = step.actions or [], step.content or []
    model, agent_model = step.model or Model(), agent.model or Model()
    converted = schema.Step(
        "agent" if step.source == "agent" else "user" if step.source == "user" else "system",
        timestamp=step.start_time,
        model_name=model.name,
        reasoning_effort=model.reasoning_effort or agent_model.reasoning_effort,
        message=_convert_content(parts),
        reasoning_content="\n".join(part.reasoning.text for part in parts if part.reasoning and part.reasoning.text),
        metrics=_convert_metrics(step.metrics) if step.metrics else None,
        llm_call_count=step.extensions.version_1.llm_call_count if step.extensions else None,
        provider=model.provider or (agent_model.provider if model.name in (None, agent_model.name) else None),
    )
    tool_calls, results = [], []
    for action, action_references in zip(actions, references, strict=True):
        is_tool_call = step.source == "agent" and action.type in _TOOL_ACTION_TYPES
        if is_tool_call:
            tool_calls.append(schema.ToolCall(action.action_id, action.name, action.arguments))
        output = _convert_content(action.output or []) or (action.error.message if action.error else None)
        call_id = action.action_id if is_tool_call else None
        results.append(schema.ObservationResult(call_id, output, action_references, action.errored))
    converted.tool_calls, converted.observation = tool_calls, schema.Observation(results)
    yield converted
    for action in actions:
        if action.metrics:
            tool_model = action.model or model
            yield schema.Step(
                "agent",
                model_name=tool_model.name,
                metrics=_convert_metrics(action.metrics),
                provider=tool_model.provider,
            )


def _convert_content(parts: list[ContentPart]) -> list[schema.ContentPart]:
    return [schema.ContentPart(part.type, part.text) for part in parts if part.type not in ("reasoning", "action")]


def _convert_metrics(metrics: Metrics) -> schema.StepMetrics:
    version_1 = metrics.extensions.version_1 if metrics.extensions else Version1Fields()
    return schema.StepMetrics(
        metrics.input_tokens,
        version_1.unpromoted_cached_tokens or metrics.cache_read_tokens,
        metrics.output_tokens,
        metrics.cost_usd,
        metrics.cache_write_tokens,
        extra=version_1.extra,
    )
