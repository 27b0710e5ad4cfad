"""The fields of DeepEval's `TestRun` that are imported."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from scorecards.schemas.ingest import Amount, ScoreValue, TokenCount


class MetricResult(Struct, rename="camel"):
    """The result of a metric, of a classifier, or of a test case's expectations."""

    name: str = "Expectations"
    score: ScoreValue | None = None
    threshold: ScoreValue | None = None
    success: bool | None = None
    flaky: bool | None = None  # None in a file from a version without the field
    reason: str | None = None
    error: str | None = None
    evaluation_model: str | None = None


class ToolCall(Struct, rename="camel"):
    name: str | None = None
    input_parameters: Any = None
    output: Any = None


class Span(Struct, rename="camel"):
    start_time: datetime
    end_time: datetime
    name: str | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    parent_uuid: str | None = None
    model: str | None = None
    provider: str | None = None
    input_token_count: TokenCount | None = None
    output_token_count: TokenCount | None = None
    cost_per_input_token: Amount | None = None
    cost_per_output_token: Amount | None = None
    metrics_data: list[MetricResult] | None = None


class Trace(Struct, rename="camel"):
    start_time: datetime
    end_time: datetime
    base_spans: list[Span] = []
    agent_spans: list[Span] = []
    llm_spans: list[Span] = []
    retriever_spans: list[Span] = []
    tool_spans: list[Span] = []

    def list_spans(self) -> list[Span]:
        return [*self.base_spans, *self.agent_spans, *self.llm_spans, *self.retriever_spans, *self.tool_spans]


class Turn(Struct, rename="camel"):
    role: str
    content: str = ""
    tools_called: list[ToolCall] | None = None


class Case(Struct, rename="camel"):
    """A single-turn or conversational test case."""

    name: str
    success: bool | None = None
    input: str | None = None
    actual_output: str | None = None
    expected_output: str | None = None
    scenario: str | None = None
    expected_outcome: str | None = None
    turns: list[Turn] = []
    tools_called: list[ToolCall | str] | None = None
    trace: Trace | None = None
    metrics_data: list[MetricResult] | None = None
    classifications: list[MetricResult] | None = None
    expectations_data: MetricResult | None = None
    token_cost: Amount | None = None
    input_token_count: TokenCount | None = None
    output_token_count: TokenCount | None = None
    completion_time: Amount | None = None
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None
    additional_metadata: dict[str, Any] | None = None  # the former name of `metadata`

    def list_results(self) -> list[MetricResult]:
        spans = self.trace.list_spans() if self.trace else []
        return [
            *(self.metrics_data or ()),
            *(self.classifications or ()),
            *([self.expectations_data] if self.expectations_data else ()),
            *(result for span in spans for result in span.metrics_data or ()),
        ]


class Evaluation(Struct, rename="camel"):
    test_cases: list[Case] = []
    conversational_test_cases: list[Case] = []
    test_passed: Amount | None = None
    test_failed: Amount | None = None
    hyperparameters: dict[str, Any] | None = None
    dataset_alias: str | None = None
    dataset_version: str | None = None
    run_duration: float | None = None  # distinguishes two runs with equal results
