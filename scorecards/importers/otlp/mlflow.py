"""MLflow's trace info, which it stores separately from the spans: tags, and assessments that become scores."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from scorecards.importers.otlp.span_tree import sort_breadth_first
from scorecards.importers.otlp.spans import Attributes, Span, SpanCollector, SpanEvent


class Tag(Struct):
    key: str
    value: Any = None


class AssessmentError(Struct):
    error_code: str | None = None
    error_message: str | None = None


class Feedback(Struct):
    value: Any = None
    error: AssessmentError | None = None


class AssessmentSource(Struct):
    source_type: str | None = None
    source_id: str | None = None


class Assessment(Struct):
    assessment_name: str
    feedback: Feedback | None = None  # None for an expectation
    rationale: str | None = None
    source: AssessmentSource | None = None
    valid: bool = True  # False if it was overridden


class TraceInfo(Struct):
    # MLflow 3
    trace_id: str | None = None
    state: str | None = None
    tags: Attributes | list[Tag] = {}
    trace_metadata: Attributes = {}
    assessments: list[Assessment] = []
    # MLflow 2
    request_id: str | None = None
    status: str | None = None
    request_metadata: Attributes | list[Tag] = {}

    @property
    def is_in_progress(self) -> bool:
        return "IN_PROGRESS" in (self.state, self.status)


class _TraceInfoResponse(Struct):
    trace_info: TraceInfo


class _SerializedTrace(Struct):
    info: TraceInfo
    data: Attributes


def parse_trace_info(response: Any) -> TraceInfo:
    content = response.get("trace", response) if isinstance(response, dict) else response
    return convert_value(content, _TraceInfoResponse).trace_info


def is_serialized_trace(document: Any) -> bool:
    """Return whether `document` is the output of `Trace.to_json()`, or a list that starts with one."""
    if isinstance(document, list):
        document = document[0] if document else None
    if not isinstance(document, dict) or "info" not in document:
        return False
    return isinstance(document.get("data"), dict) and "spans" in document["data"]


def parse_serialized_traces(document: Any) -> Iterator[Span]:
    """Yield the spans of each trace, with the same ids and annotations as when it is pulled from a server."""
    for trace in convert_value(document if isinstance(document, list) else [document], list[_SerializedTrace]):
        trace_id = trace.info.trace_id or trace.info.request_id
        if trace.info.is_in_progress:
            raise InvalidInputError(f"trace {trace_id} is still in progress")
        collector = SpanCollector()
        collector.add_document({"spans": trace.data.get("spans")})
        spans = sort_breadth_first([span for spans in collector.list_traces() for span in spans])
        if not spans:
            raise InvalidInputError(f"trace {trace_id} has no spans; export it with its spans")
        annotate_root_span(spans[0], trace.info)
        for span in spans:
            span.trace_id = trace_id or span.trace_id
            yield span


def annotate_root_span(root: Span, info: TraceInfo) -> None:
    """Add the tags and feedback in `info` to `root`, as the attributes and events that the OTLP importer reads."""
    for tags in (info.trace_metadata, info.request_metadata, info.tags):
        values = tags if isinstance(tags, dict) else {tag.key: tag.value for tag in tags}
        root.attributes |= {name: value for name, value in values.items() if name.startswith("everdict.")}
    for assessment in info.assessments:
        if not assessment.valid or assessment.feedback is None:
            continue
        root.events += _build_evaluation_events(assessment, assessment.feedback)
        source = assessment.source or AssessmentSource()
        if source.source_type == "LLM_JUDGE" and source.source_id not in (None, "default"):
            root.attributes.setdefault("everdict.judge_model", source.source_id.rpartition(":/")[2])


def _build_evaluation_events(assessment: Assessment, feedback: Feedback) -> list[SpanEvent]:
    error = (feedback.error.error_message or feedback.error.error_code) if feedback.error else None
    name, value = assessment.assessment_name, None if error else feedback.value
    values = {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    explanation = {"gen_ai.evaluation.explanation": error or assessment.rationale}
    return [
        SpanEvent("", {"gen_ai.evaluation.name": metric, "gen_ai.evaluation.score.value": score} | explanation)
        for metric, score in values.items()
    ]
