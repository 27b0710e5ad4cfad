"""Finds the model calls among one attempt's spans, and counts the usage of each once however the spans are nested."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from everdict.core.utils import get_most_common
from scorecards.importers.blame import infer_blame
from scorecards.importers.otlp.conventions import (
    SpanKind,
    UsageValues,
    extract_usage,
    find_provider,
    find_request_model,
    find_response_model,
    find_service_tier,
    find_span_kind,
    find_text,
    include_subtotals,
)
from scorecards.importers.otlp.spans import Span
from scorecards.schemas.ingest import Failure, Usage

_USAGE_FIELDS = frozenset(
    {"inputTokens", "cachedInputTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens", "usd"}
)
_MAX_COMPARED_CALLS = 100


def sort_breadth_first(spans: list[Span]) -> list[Span]:
    """Return parents before their children, and siblings by start time. A span whose parent is missing is a root."""
    span_ids = {span.id for span in spans}
    children_by_parent: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.start_ns, span.id)):
        children_by_parent[span.parent_id if span.parent_id in span_ids else None].append(span)
    queue = children_by_parent.pop(None, [])
    for span in queue:  # the loop also visits the spans that it appends
        queue += children_by_parent.pop(span.id, ())
    if children_by_parent:
        raise InvalidInputError(f"trace {spans[0].trace_id[:40]}: the parent ids of its spans form a cycle")
    return queue


@dataclass
class ModelCall:
    spans: list[Span]  # every span that reports the call, innermost first
    usage: UsageValues
    is_judge: bool

    @property
    def request_model(self) -> str | None:
        return next(filter(None, map(find_request_model, self.spans)), None)

    @property
    def model(self) -> str | None:
        return next(filter(None, map(find_response_model, self.spans)), None) or self.request_model

    @property
    def provider(self) -> str | None:
        return next(filter(None, map(find_provider, self.spans)), None)

    @property
    def service_tier(self) -> str | None:
        return next(filter(None, map(find_service_tier, self.spans)), None)


@dataclass
class SubtreeUsage:
    """The usage of the model calls below a span."""

    totals: UsageValues = field(default_factory=dict)
    incomplete_fields: set[str] = field(default_factory=set)  # those that at least one call does not report
    call_count: int = 0
    # Calls with no tool span above them. A call that a tool made is distinct from the call that requested the tool.
    direct_call_count: int = 0
    last_direct_call: ModelCall | None = None

    @property
    def is_empty(self) -> bool:
        return not self.call_count and not self.totals

    def merge(self, other: SubtreeUsage) -> None:
        for name, value in other.totals.items():
            self.totals[name] = self.totals.get(name, 0) + value
        self.incomplete_fields |= other.incomplete_fields
        self.call_count += other.call_count
        self.direct_call_count += other.direct_call_count
        if other.direct_call_count:
            self.last_direct_call = other.last_direct_call

    def fill_incomplete_fields(self, outer_usage: UsageValues) -> None:
        """An outer span repeats the usage of the calls below it, so take only the fields that they do not report."""
        for name, value in outer_usage.items():
            if name in self.incomplete_fields or name not in self.totals:
                self.totals[name] = max(value, self.totals.get(name, 0))
                self.incomplete_fields.discard(name)


def _raise_usage(call: ModelCall, usage: UsageValues) -> UsageValues:
    """Raise each value of `call.usage` to at least the one in `usage`, and return the increases."""
    increases = {
        name: value - call.usage.get(name, 0) for name, value in usage.items() if value > call.usage.get(name, 0)
    }
    call.usage = call.usage | {name: usage[name] for name in increases}
    return increases


class SpanTree:
    """The spans of one attempt. A judge span and the spans below it belong to the judge, and the rest to the agent."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = sort_breadth_first(spans)
        self.kinds = {span.id: find_span_kind(span) for span in spans}
        self.start_ns = min((span.start_ns for span in spans if span.start_ns), default=0)
        self._judge_span_ids: set[str] = set()
        for span in self.spans:
            if self.kinds[span.id] == "judge" or span.parent_id in self._judge_span_ids:
                self._judge_span_ids.add(span.id)
        self.calls: list[ModelCall] = []
        self._calls_by_response_id: defaultdict[str, list[ModelCall]] = defaultdict(list)
        self.usage = self._collect_calls()
        self.calls.sort(key=lambda call: call.spans[0].start_ns)
        self.agent_calls = [call for call in self.calls if not call.is_judge]

    def _collect_calls(self) -> SubtreeUsage:
        """Fill `calls`, visiting children before their parents, and return the agent's total usage."""
        subtrees: defaultdict[str, SubtreeUsage] = defaultdict(SubtreeUsage)
        total = SubtreeUsage()
        for span in reversed(self.spans):
            kind, subtree = self.kinds[span.id], subtrees.pop(span.id, None) or SubtreeUsage()
            if kind != "embedding":
                self._add_span(span, kind, subtree)
            if kind == "tool":
                subtree.direct_call_count = 0
            if kind != "judge" and not subtree.is_empty:
                parent_subtree = subtrees[span.parent_id] if span.parent_id in self.kinds else total
                parent_subtree.merge(subtree)
        return total

    def _add_span(self, span: Span, kind: SpanKind | None, subtree: SubtreeUsage) -> None:
        """Update `subtree`, the usage below `span`, with the span itself: a call, or a wrapper around calls."""
        usage = extract_usage(span)
        is_unlabeled_call = kind in (None, "judge") and subtree.is_empty and "inputTokens" in usage
        if (kind == "llm" and not subtree.direct_call_count) or is_unlabeled_call:
            call = ModelCall([span], usage, is_judge=span.id in self._judge_span_ids)
            if original := self._register_response(call):
                subtree.merge(SubtreeUsage(_raise_usage(original, usage)))
                return
            self.calls.append(call)
            # A failed call is not billed, so its missing usage does not make the totals incomplete.
            incomplete_fields = set() if span.error and not usage else set(_USAGE_FIELDS - usage.keys())
            subtree.merge(
                SubtreeUsage(usage, incomplete_fields, call_count=1, direct_call_count=1, last_direct_call=call)
            )
            return
        wrapped_call = subtree.last_direct_call if subtree.call_count == subtree.direct_call_count == 1 else None
        if wrapped_call and (kind == "llm" or (kind is None and usage)):
            wrapped_call.spans.append(span)
            wrapped_call.usage = include_subtotals(usage | wrapped_call.usage)
        subtree.fill_incomplete_fields(usage)

    def _register_response(self, call: ModelCall) -> ModelCall | None:
        """Return the call that `call` repeats. Each instrumentation or block of a reply can have its own span."""
        response_id = find_text(call.spans[0].attributes, "gen_ai.response.id")
        if not response_id:
            return None
        calls = self._calls_by_response_id[response_id]
        for other in calls[-_MAX_COMPARED_CALLS:]:
            # Some servers reuse ids, so calls with different input token counts are distinct.
            if len({call.usage.get("inputTokens"), other.usage.get("inputTokens")} - {None}) <= 1:
                return other
        calls.append(call)
        return None

    def iterate_agent_spans(self, kind: SpanKind) -> Iterator[Span]:
        """Yield the spans of `kind` that do not belong to the judge."""
        return (span for span in self.spans if self.kinds[span.id] == kind and span.id not in self._judge_span_ids)

    @property
    def trace_id(self) -> str:
        return self.spans[0].trace_id

    @property
    def has_calls(self) -> bool:
        """Without a model or tool span, calls may not have been instrumented. An empty trace would count as 0 calls."""
        return bool(self.calls) or "tool" in self.kinds.values()

    @property
    def has_incomplete_usage(self) -> bool:
        """Whether some calls report input tokens and others do not."""
        return "inputTokens" in self.usage.incomplete_fields and "inputTokens" in self.usage.totals

    def find_primary_model(self) -> str | None:
        """Return the model that the agent requested most often, or else the one on its agent span."""
        if model := get_most_common(call.request_model or call.model for call in self.agent_calls):
            return model
        return next(filter(None, map(find_request_model, self.iterate_agent_spans("agent"))), None)

    def find_failure(self) -> Failure | None:
        """Use the error of the outermost agent span, or else the root. An agent can recover from inner errors."""
        outermost = next(self.iterate_agent_spans("agent"), self.spans[0])
        error = None if outermost.id in self._judge_span_ids else outermost.error
        judge_errors = [span.error for span in self.spans if span.error and self.kinds[span.id] == "judge"]
        # A judge's exception also marks the spans that it propagates through.
        if judge_errors and (error is None or error in judge_errors):
            return Failure("grader", judge_errors[0])
        if error is None:
            return None
        return Failure(infer_blame(f"{find_text(outermost.attributes, 'error.type') or ''} {error}"), error)

    def build_reported_usage(self) -> Usage:
        """Report only the totals that exceed the sum over the trace, so that calls are still priced individually."""
        reported = {
            name: total
            for name, total in include_subtotals(self.usage.totals).items()
            if not (name == "usd" and name in self.usage.incomplete_fields)
            and total - sum(call.usage.get(name, 0) for call in self.agent_calls) > 1e-12
        }
        providers = map(find_provider, self.iterate_agent_spans("agent")) if reported and not self.agent_calls else ()
        other_fields = {"seconds": self._compute_seconds(), "provider": next(filter(None, providers), None)}
        return convert_value(reported | other_fields, Usage, path="usage")

    def _compute_seconds(self) -> float | None:
        excluded_ids = set(self._judge_span_ids)  # and their ancestors, whose duration includes the judge's
        for span in reversed(self.spans):
            if span.id in excluded_ids:
                excluded_ids.add(span.parent_id)
        spans = [span for span in self.spans if span.has_duration and span.id not in excluded_ids]
        if any(self.kinds[span.id] == "agent" for span in spans):
            spans = [span for span in spans if self.kinds[span.id] in ("agent", "llm", "tool")]
        if not spans:
            return None
        return (max(span.end_ns for span in spans) - min(span.start_ns for span in spans)) / 1e9
