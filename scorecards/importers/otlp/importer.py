"""Reads OpenTelemetry traces as runs, with one attempt for each trace, or for each case in a trace."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.formatting import format_quantity
from everdict.core.serialization import convert_value, encode_json
from everdict.core.utils import compute_digest, get_most_common, split_version
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.validation import encode_trace
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.controls import Controls
from scorecards.importers.metric_names import choose_headline
from scorecards.importers.otlp.conventions import CASE_ID_ATTRIBUTE, extract_request_settings, find_text
from scorecards.importers.otlp.events import build_events
from scorecards.importers.otlp.mlflow import is_serialized_trace, parse_serialized_traces
from scorecards.importers.otlp.scores import extract_scores
from scorecards.importers.otlp.span_tree import SpanTree, sort_breadth_first
from scorecards.importers.otlp.spans import Attributes, Span, SpanCollector, contains_spans
from scorecards.importers.source import Source
from scorecards.importers.tags import build_tags
from scorecards.schemas.ingest import (
    AttemptRequest,
    DatasetSpec,
    HarnessSpec,
    PositiveCount,
    RunRequest,
    TrialIndex,
)

_CASE_ID_ATTRIBUTES = (CASE_ID_ATTRIBUTE, "test.case.name")
_TRIAL_ATTRIBUTE = "everdict.trial"
_TAG_PREFIX = "everdict.tag."
_SIZE_ATTRIBUTE = "everdict.dataset_size"
# The fields of both `Labels` and `ImportOptions` that determine a run's leaderboard row.
_ROW_FIELDS = ("dataset", "harness", "model", "variant")


class Labels(NamedTuple):
    """The values that the attempts of one run share. They are hashed into its source id, in this order."""

    dataset: str
    harness: str
    model: str | None
    variant: str | None
    run_id: str | None


@dataclass
class TracedAttempt:
    attempt: AttemptRequest
    tree: SpanTree
    attributes: Attributes  # the `everdict.*` attributes, and the case id
    model: str | None


class OtlpImporter:
    def can_read(self, source: Source) -> bool:
        document = source.first_record or source.json
        if contains_spans(document) or is_serialized_trace(document):
            return True
        # A collector writes all signals to one file, in any order.
        is_other_signal = isinstance(document, dict) and ("resourceLogs" in document or "resourceMetrics" in document)
        return is_other_signal and b'"resourceSpans"' in source.data

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        collector = SpanCollector()
        if source.first_record is None:
            _add_document(collector, source.json)
        else:
            for line_number, document in source.read_json_lines():
                with prefix_errors(f"line {line_number}"):
                    _add_document(collector, document)
        yield from self.read_traces(collector.list_traces(), options)

    def read_traces(self, traces: Iterable[list[Span]], options: ImportOptions) -> Iterator[ParsedRun]:
        """Group parsed traces into runs. Warnings about the whole input are attached to the first run."""
        attempts_by_labels, ignored_count = _group_by_labels(traces)
        if not attempts_by_labels:
            raise InvalidInputError(f"no trace has a model call, a tool call, an agent, a score or {CASE_ID_ATTRIBUTE}")
        warnings = []
        if ignored_count:
            message = f"ignored {format_quantity(ignored_count, 'trace')} with no agent, model call, score or case id"
            warnings.append(Diagnostic(message))
        runs: list[tuple[Labels, list[TracedAttempt]]] = []
        for labels, attempts in attempts_by_labels.items():
            has_declared_model = labels.model or (options.model and options.override)
            groups = [attempts] if has_declared_model else _split_by_model(attempts, options.model_resolver)
            runs += [(labels, group) for group in groups]
            if len(groups) > 1:
                message = "some cases ran with several models, so each model is a run; a declared model keeps one run"
                warnings.append(Diagnostic(message, options=("model",)))
        warnings += _warn_on_merged_rows(attempts_by_labels, options)
        for index, (labels, attempts) in enumerate(runs):
            parsed = _build_parsed_run(labels, attempts, options)
            if index == 0:
                parsed.warnings = warnings + parsed.warnings
            yield parsed


def _add_document(collector: SpanCollector, document: Any) -> None:
    if is_serialized_trace(document):
        collector.add_spans(parse_serialized_traces(document))
    else:
        collector.add_document(document)


def _group_by_labels(traces: Iterable[list[Span]]) -> tuple[dict[Labels, list[TracedAttempt]], int]:
    """Return the attempts by their labels, and the number of traces that contain no attempt."""
    attempts_by_labels: defaultdict[Labels, list[TracedAttempt]] = defaultdict(list)
    ignored_count = 0
    for spans in traces:
        attempts = list(_build_attempts(spans))
        if not attempts:
            ignored_count += 1
        for traced in attempts:
            attempts_by_labels[_get_labels(traced)].append(traced)
    return attempts_by_labels, ignored_count


def _warn_on_merged_rows(run_labels: Iterable[Labels], options: ImportOptions) -> list[Diagnostic]:
    overridden_fields = tuple(name for name in _ROW_FIELDS if options.override and getattr(options, name))
    rows = {labels._replace(run_id=None) for labels in run_labels}
    merged_rows = {tuple(getattr(row, name) for name in _ROW_FIELDS if name not in overridden_fields) for row in rows}
    if len(merged_rows) == len(rows):
        return []
    message = "the overrides put runs with different attributes in one row; remove them, or import each run separately"
    return [Diagnostic(message, overridden_fields)]


def _build_attempts(spans: list[Span]) -> Iterator[TracedAttempt]:
    spans_by_attempt, shared_spans = _split_by_case(sort_breadth_first(spans))
    shared_attributes = _collect_run_attributes(shared_spans)
    for attempt_spans in spans_by_attempt:
        attributes = shared_attributes | _collect_run_attributes(attempt_spans)
        tree, scores = SpanTree(attempt_spans), extract_scores(attempt_spans)
        case_id = find_text(attributes, *_CASE_ID_ATTRIBUTES)
        if not (case_id or scores or tree.calls or tree.usage.totals or any(tree.kinds.values())):
            continue
        attempt = AttemptRequest(case_id or tree.trace_id, scores=scores, usage=tree.build_reported_usage())
        attempt.trial = _parse_integer(attributes, _TRIAL_ATTRIBUTE, TrialIndex)
        attempt.failure = tree.find_failure()
        attempt.tags = build_tags(
            {
                name.removeprefix(_TAG_PREFIX): value
                for name, value in attributes.items()
                if name.startswith(_TAG_PREFIX)
            }
        )
        if tree.has_calls:
            attempt.trace = encode_trace(build_events(tree))
        yield TracedAttempt(attempt, tree, attributes, tree.find_primary_model())


def _split_by_case(spans: list[Span]) -> tuple[list[list[Span]], list[Span]]:
    """Return the spans of each attempt, and the spans outside every attempt. `spans` has parents before children.

    A trace that names at most one case and trial is one attempt. Otherwise each attempt's root is given its case id.
    """
    keys_by_span_id: dict[str, tuple[str | None, str | None]] = {}
    spans_by_key: defaultdict[tuple[str | None, str | None], list[Span]] = defaultdict(list)
    shared_spans: list[Span] = []
    for span in spans:
        parent_case_id, parent_trial = keys_by_span_id.get(span.parent_id, (None, None))
        case_id = parent_case_id or find_text(span.attributes, *_CASE_ID_ATTRIBUTES)
        trial = parent_trial or find_text(span.attributes, _TRIAL_ATTRIBUTE)
        keys_by_span_id[span.id] = (case_id, trial)
        if case_id:
            spans_by_key[case_id, trial].append(span)
        else:
            shared_spans.append(span)
    # A span that encloses a case's numbered trials is not a trial itself.
    for case_id in [case_id for case_id, trial in spans_by_key if trial]:
        shared_spans += spans_by_key.pop((case_id, None), [])
    if len(spans_by_key) <= 1:
        return [spans], []
    for (case_id, _), attempt_spans in spans_by_key.items():
        attempt_spans[0].attributes[CASE_ID_ATTRIBUTE] = case_id
    return list(spans_by_key.values()), shared_spans


def _collect_run_attributes(spans: list[Span]) -> Attributes:
    """Return the `everdict.*` and case id attributes. Outer spans override inner ones, and spans override resources."""
    distinct_resources = {id(span.resource): span.resource for span in spans}
    sources_by_priority = [*(span.attributes for span in spans), *distinct_resources.values()]
    return {
        name: value
        for attributes in reversed(sources_by_priority)
        for name, value in attributes.items()
        if name.startswith("everdict.") or name in _CASE_ID_ATTRIBUTES
    }


def _parse_integer(attributes: Attributes, name: str, schema: Any) -> int | None:
    """Validate an optional attribute as `schema`, an integer type with bounds. Digits in a string are accepted."""
    value: int | None = convert_value(attributes.get(name), schema | None, path=name, strict=False)
    return value


def _get_labels(traced: TracedAttempt) -> Labels:
    return Labels(
        dataset=find_text(traced.attributes, "everdict.dataset") or "",
        harness=find_text(traced.attributes, "everdict.harness") or _get_service_name(traced.tree),
        model=find_text(traced.attributes, "everdict.model"),
        variant=find_text(traced.attributes, "everdict.variant"),
        run_id=find_text(traced.attributes, "everdict.run_id"),
    )


def _get_service_name(tree: SpanTree) -> str:
    """Return `name[@version]` of the service that calls the model, or "". A trace can cross several services."""
    span = tree.agent_calls[0].spans[-1] if tree.agent_calls else tree.spans[0]
    name, version = find_text(span.resource, "service.name"), find_text(span.resource, "service.version")
    if not name or name.startswith("unknown_service"):
        return ""
    return f"{name}@{version}" if version else name


def _split_by_model(attempts: list[TracedAttempt], resolver: ModelResolver) -> list[list[TracedAttempt]]:
    """Split only if a case ran with two models. Otherwise the attempts may be of one agent that selects its model."""
    case_models = {(traced.attempt.case_id, resolver.get_key(traced.model)) for traced in attempts if traced.model}
    if len(case_models) == len({case_id for case_id, _ in case_models}):
        return [attempts]
    attempts_by_model: defaultdict[str, list[TracedAttempt]] = defaultdict(list)
    for traced in attempts:
        attempts_by_model[resolver.get_key(traced.model)].append(traced)
    return list(attempts_by_model.values())


def _build_parsed_run(labels: Labels, attempts: list[TracedAttempt], options: ImportOptions) -> ParsedRun:
    attempts = sorted(attempts, key=lambda traced: (traced.tree.start_ns, traced.tree.trace_id))
    trees, attributes = [traced.tree for traced in attempts], attempts[0].attributes
    models = [traced.model for traced in attempts if traced.model]
    judge_models = [call.model for tree in trees for call in tree.calls if call.is_judge]
    judge_models += [find_text(traced.attributes, "everdict.judge_model") for traced in attempts]
    controls, varying_settings = _compare_request_settings(trees)
    if not labels.model and len({options.model_resolver.get_key(model) for model in models}) > 1:
        varying_settings.insert(0, "model")
    start_ns = min((tree.start_ns for tree in trees if tree.start_ns), default=None)
    identity = labels.run_id or sorted({tree.trace_id for tree in trees})
    size = _parse_integer(attributes, _SIZE_ATTRIBUTE, PositiveCount)
    run = RunRequest(
        DatasetSpec(*split_version(labels.dataset), size=size),
        HarnessSpec(
            *split_version(labels.harness), model=labels.model or get_most_common(models), variant=labels.variant
        ),
        created_at=datetime.fromtimestamp(start_ns // 1000 / 1e6, UTC) if start_ns else None,
        judge_model=get_most_common(judge_models),
        controls=controls or None,
        headline=options.headline or find_text(attributes, "everdict.headline") or _choose_headline(attempts),
        source_id=f"otlp:{compute_digest(encode_json([identity, labels]))}",
    )
    warnings = _list_run_warnings(attempts, varying_settings)
    return ParsedRun(run, [traced.attempt for traced in attempts], warnings, is_content_addressed=True)


def _choose_headline(attempts: list[TracedAttempt]) -> str | None:
    """Return None if the run's default headline, the first pass rate or else the first metric, is the right one."""
    is_verdict_by_metric: defaultdict[str, bool] = defaultdict(bool)
    for traced in attempts:
        for score in traced.attempt.scores or ():
            if score.value is not None or score.passed is not None:
                is_verdict_by_metric[score.metric] |= score.passed is not None
    headline = choose_headline(dict(sorted(is_verdict_by_metric.items())))
    # Naming the default would change the run's digest, and so replace a stored run that is correct.
    verdicts = [metric for metric, is_verdict in is_verdict_by_metric.items() if is_verdict]
    return None if (verdicts or [*is_verdict_by_metric]) == [headline] else headline


def _compare_request_settings(trees: list[SpanTree]) -> tuple[Controls, list[str]]:
    """Return the settings that are the same in the first call of every attempt, and the names of those that vary."""
    first_calls = [extract_request_settings(tree.agent_calls[0].spans[0]) for tree in trees if tree.agent_calls]
    names = sorted({name for settings in first_calls for name in settings})
    varying_names = [name for name in names if len({settings.get(name) for settings in first_calls}) > 1]
    return {name: first_calls[0][name] for name in names if name not in varying_names}, varying_names


def _list_run_warnings(attempts: list[TracedAttempt], varying_settings: list[str]) -> list[Diagnostic]:
    messages = []
    if varying_settings:
        messages.append(
            f"the traces differ in {', '.join(varying_settings)} but share one row; everdict.variant separates them"
        )
    if unnamed_count := sum(find_text(traced.attributes, *_CASE_ID_ATTRIBUTES) is None for traced in attempts):
        messages.append(
            f"no {CASE_ID_ATTRIBUTE} in {format_quantity(unnamed_count, 'trace')}; "
            "the trace id is used instead, which matches no case in another run"
        )
    if not any(traced.attempt.scores for traced in attempts):
        messages.append("no trace has a score, such as everdict.score.<metric>; only usage is recorded")
    if incomplete_count := sum(traced.tree.has_incomplete_usage for traced in attempts):
        messages.append(
            f"in {format_quantity(incomplete_count, 'trace')} some model calls report no usage, so totals are too low"
        )
    return [Diagnostic(message) for message in messages]
