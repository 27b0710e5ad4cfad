"""The fields that are read from promptfoo's output, in format versions 1 to 3."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from scorecards.schemas.ingest import Amount, ScoreValue, TokenCount, TrialIndex


class CamelCaseStruct(Struct, rename="camel"):
    pass


class TokenDetails(CamelCaseStruct):
    reasoning: TokenCount | None = None
    cache_read_input_tokens: TokenCount | None = None
    cache_creation_input_tokens: TokenCount | None = None


class TokenUsage(CamelCaseStruct):
    total: TokenCount | None = None
    prompt: TokenCount | None = None
    completion: TokenCount | None = None
    cached: TokenCount | None = None
    completion_details: TokenDetails | None = None


class ProviderResponse(CamelCaseStruct):
    output: Any = None
    error: Any = None
    cached: bool | None = None
    latency_ms: Amount | None = None
    cost: Amount | None = None
    token_usage: TokenUsage | None = None


class GradingResult(CamelCaseStruct):
    reason: Any = None
    assertion: Any = None
    named_score_weights: dict[str, ScoreValue | None] | None = None
    metadata: dict[str, Any] | None = None
    component_results: list[GradingResult | None] | None = None


class Provider(CamelCaseStruct):
    id: str = ""
    label: str | None = None
    config: dict[str, Any] | None = None


class PromptMetrics(CamelCaseStruct):
    test_pass_count: Amount = 0
    test_fail_count: Amount = 0
    test_error_count: Amount = 0
    named_scores: dict[str, Any] | None = None  # weighted sums, and the values of derived metrics
    named_scores_count: dict[str, Any] | None = None
    named_score_weights: dict[str, Any] | None = None


class Prompt(CamelCaseStruct):
    raw: Any = None  # the rendered text in a result, and the template in the summary's list of prompts
    label: str | None = None
    display: str | None = None
    config: dict[str, Any] | None = None
    metrics: PromptMetrics | None = None

    @property
    def display_label(self) -> str:
        return self.label or self.display or ""


class TestCase(CamelCaseStruct):
    description: str | float | None = None
    vars: dict[str, Any] | None = None
    assertions: Any = field(default=None, name="assert")
    options: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None


class EvalResult(CamelCaseStruct):
    """The result of one test with one provider and prompt."""

    success: bool
    prompt: Prompt
    provider: Provider | str | None = None
    prompt_idx: TrialIndex | None = None
    test_idx: TrialIndex | None = None
    test_case: TestCase | None = None
    vars: dict[str, Any] | None = None
    response: ProviderResponse | None = None
    error: Any = None
    failure_reason: int | None = None
    score: ScoreValue | None = None
    named_scores: dict[str, ScoreValue | None] | None = None
    latency_ms: Amount | None = None
    cost: Amount | None = None
    grading_result: GradingResult | None = None


class EvalStats(CamelCaseStruct):
    token_usage: TokenUsage = field(default_factory=TokenUsage)


class EvalSummary(CamelCaseStruct):
    results: list[EvalResult]
    stats: EvalStats = field(default_factory=EvalStats)
    timestamp: datetime | None = None
    prompts: list[Prompt] = []


class EvalConfig(CamelCaseStruct):
    description: str | None = None
    providers: Any = None
    targets: Any = None
    tests: Any = None
    derived_metrics: Any = None


class OutputMetadata(CamelCaseStruct):
    promptfoo_version: str | None = None


class OutputFile(CamelCaseStruct):
    """The top-level fields of JSON output, other than the summary."""

    eval_id: str | None = None
    created_at: datetime | None = None
    config: EvalConfig | None = None
    metadata: OutputMetadata | None = None
