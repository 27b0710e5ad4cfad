"""The fields of an ATIF 1 trajectory that Everdict reads. ATIF 2 is converted to these structs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from scorecards.importers.usage import build_usage, parse_provider_usage
from scorecards.importers.values import sum_known
from scorecards.schemas.ingest import Amount, TokenCount, Usage


class ContentPart(Struct):
    type: str = "text"
    text: str | None = None


class Metrics(Struct):
    """ATIF's name for token counts and cost."""

    prompt_tokens: TokenCount | None = None
    cached_tokens: TokenCount | None = None
    completion_tokens: TokenCount | None = None
    cost_usd: Amount | None = None
    cache_write_tokens: TokenCount | None = None
    cache_write_1h_tokens: TokenCount | None = None

    @property
    def cached_token_excess(self) -> float:
        """Cached tokens minus prompt tokens. A positive value shows that `prompt_tokens` excludes cached tokens."""
        return (self.cached_tokens or 0) - (self.prompt_tokens or 0)

    def to_usage(self, input_excludes_cached: bool) -> Usage:
        usage = build_usage(
            self.prompt_tokens,
            self.cached_tokens,
            self.completion_tokens,
            self.cost_usd,
            input_excludes_cached=input_excludes_cached,
        )
        # Cache writes are a part of `prompt_tokens`. A larger count follows an unknown convention, and is ignored.
        if (
            self.cache_write_tokens
            and not input_excludes_cached
            and self.cache_write_tokens <= -self.cached_token_excess
        ):
            usage.cache_write_tokens = int(self.cache_write_tokens)
            usage.cache_write_1h_tokens = int(min(self.cache_write_1h_tokens or 0, self.cache_write_tokens)) or None
        return usage


class StepMetrics(Metrics):
    extra: Any = None  # the rest of the provider's usage object, which is where ATIF 1 has cache writes

    def __post_init__(self) -> None:
        if isinstance(self.extra, dict) and (usage := parse_provider_usage({**self.extra, "prompt_tokens": 0})):
            self.cache_write_tokens = self.cache_write_tokens or usage.cache_write_tokens
            self.cache_write_1h_tokens = usage.cache_write_1h_tokens


class FinalMetrics(Metrics, rename=lambda name: f"total_{name}"):
    # Declared again, because `rename` does not apply to inherited fields.
    prompt_tokens: TokenCount | None = None
    cached_tokens: TokenCount | None = None
    completion_tokens: TokenCount | None = None
    cost_usd: Amount | None = None


class ToolCall(Struct):
    tool_call_id: str | None = None
    function_name: str | None = None
    arguments: Any = None


class SubagentReference(Struct):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class ObservationResult(Struct):
    source_call_id: str | None = None
    content: str | list[ContentPart] | None = None
    subagent_trajectory_ref: list[SubagentReference] | None = None
    errored: bool | None = None  # only in ATIF 2


class Observation(Struct):
    results: list[ObservationResult] = []


class Step(Struct):
    source: Literal["system", "user", "agent"]
    timestamp: str | None = None
    model_name: str | None = None
    reasoning_effort: str | float | None = None
    message: str | list[ContentPart] | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    observation: Observation | None = None
    metrics: StepMetrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    provider: str | None = None  # only in ATIF 2

    @property
    def results(self) -> list[ObservationResult]:
        return self.observation.results if self.observation else []

    def parse_timestamp(self) -> datetime | None:
        try:
            return datetime.fromisoformat(self.timestamp or "")
        except ValueError:
            return None


class Agent(Struct):
    name: str
    version: str | None = None
    model_name: str | None = None
    extra: dict[str, Any] | None = None


class Trajectory(Struct):
    agent: Agent
    steps: list[Step]
    session_id: str | None = None
    trajectory_id: str | None = None
    final_metrics: FinalMetrics | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list[Trajectory] | None = None


def sum_metrics(items: Sequence[Metrics]) -> Metrics:
    return Metrics(*(sum_known(getattr(item, name) for item in items) for name in Metrics.__struct_fields__))
