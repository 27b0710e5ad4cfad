"""Reads promptfoo's JSON or JSON Lines output as one run for each provider and prompt."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.formatting import format_quantity
from everdict.core.serialization import convert_value, validate_json_depth
from everdict.core.utils import get_most_common
from scorecards.domain.model_ids import ModelResolver
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.case_tags import CaseTagCollector
from scorecards.importers.controls import Controls, compute_fingerprint
from scorecards.importers.promptfoo.attempts import PASS_METRIC, build_attempt, find_failure
from scorecards.importers.promptfoo.case_ids import (
    build_case_id,
    build_case_ids,
    is_former_test_variable,
    truncate_text,
)
from scorecards.importers.promptfoo.columns import Column, build_columns, build_variants
from scorecards.importers.promptfoo.named_scores import build_named_scores
from scorecards.importers.promptfoo.providers import find_model, find_route, parse_provider, redact_provider_id
from scorecards.importers.promptfoo.schema import EvalConfig, EvalResult, EvalSummary, OutputFile, TestCase
from scorecards.importers.source import Source
from scorecards.schemas.ingest import AttemptRequest, DatasetSpec, HarnessSpec, RunRequest

_HARNESS_ID = "promptfoo"


class PromptfooImporter:
    def can_read(self, source: Source) -> bool:
        if _is_result(source.first_record or source.json):
            return True
        summary = _get_summary_document(source.json)
        results = summary.get("results")
        if not isinstance(results, list):
            return False
        return (len(results) > 0 and _is_result(results[0])) or {"version", "stats"} <= summary.keys()

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        output, summary = _parse_output(source)
        if not summary.results:
            raise InvalidInputError("the promptfoo evaluation has no results")
        config, case_ids = output.config or EvalConfig(), build_case_ids(summary.results)
        columns = build_columns(summary, case_ids, config, options.model_resolver)
        if options.model and options.override:
            _validate_single_model(columns)
        variants = build_variants(columns, options.model_resolver)
        description = truncate_text(config.description or "", 200)
        dataset_id = description or _build_dataset_id(case_ids)
        former_dataset_id = description or _build_dataset_id(build_case_ids(summary.results, is_former_test_variable))
        dataset_size = _find_dataset_size(config, len(set(filter(None, case_ids))))
        identity = output.eval_id or compute_fingerprint([str(summary.timestamp), source.digest])
        version = output.metadata.promptfoo_version if output.metadata else None

        for index, column in enumerate(columns):
            run = RunRequest(
                DatasetSpec(dataset_id, size=dataset_size),
                HarnessSpec(_HARNESS_ID, version, column.model, variants[column]),
                created_at=summary.timestamp or output.created_at,
                judge_model=_find_judge_model(column, options.model_resolver),
                controls=_build_column_controls(column),
                headline=PASS_METRIC,
                source_id=f"{_HARNESS_ID}:{identity}:{column.fingerprint}",
            )
            parsed = _build_parsed_run(run, column, config, is_content_addressed=not output.eval_id)
            parsed.former_dataset_id = former_dataset_id
            if index == 0:
                parsed.warnings += _warn_about_file(summary, has_dataset_name=bool(description or options.dataset))
            yield parsed


def _build_dataset_id(case_ids: list[str | None]) -> str:
    return f"{_HARNESS_ID}-{compute_fingerprint(sorted(set(filter(None, case_ids))))}"


def _is_result(document: Any) -> bool:
    if not (isinstance(document, dict) and isinstance(document.get("prompt"), dict)):
        return False
    return "success" in document and ("vars" in document or "testCase" in document)


def _get_summary_document(document: Any) -> dict[str, Any]:
    """The summary is the value of `results`, or in early versions the whole document."""
    if not isinstance(document, dict):
        return {}
    return document["results"] if isinstance(document.get("results"), dict) else document


def _parse_output(source: Source) -> tuple[OutputFile, EvalSummary]:
    validate_json_depth(source.data)
    if source.first_record or _is_result(source.json):
        lines = source.read_json_lines() if source.first_record else [(1, source.json)]
        return OutputFile(), EvalSummary([_parse_result(line_number, document) for line_number, document in lines])
    summary = _get_summary_document(source.json)
    path = "" if summary is source.json else "results"
    return convert_value(source.json, OutputFile), convert_value(summary, EvalSummary, path=path)


def _parse_result(line_number: int, document: Any) -> EvalResult:
    with prefix_errors(f"line {line_number}"):
        return convert_value(document, EvalResult)


def _validate_single_model(columns: list[Column]) -> None:
    model_count = len({column.model for column in columns if column.is_model_provider})
    if model_count > 1:
        raise InvalidInputError(
            f"the file compares {model_count} models, which a model override would merge into one row; "
            "remove the override",
            options=["model"],
        )


def _build_parsed_run(run: RunRequest, column: Column, config: EvalConfig, *, is_content_addressed: bool) -> ParsedRun:
    # promptfoo writes results as they finish. Sort them so that trials are numbered in the order of the tests.
    results = sorted(column.results, key=lambda case_result: case_result.result.test_idx or 0)
    is_model_provider, route = column.is_model_provider, find_route(column.provider, column.model)
    cases = [
        (case_id or f"test {index if result.test_idx is None else result.test_idx}", result)
        for index, (case_id, result) in enumerate(results)
    ]
    graded_cases = {
        index: (case_id, result)
        for index, (case_id, result) in enumerate(cases)
        if not find_failure(result, is_model_provider=is_model_provider)
    }
    named_scores = build_named_scores(graded_cases, column.prompt.metrics, config)
    tags = CaseTagCollector()
    for case_id, result in cases:
        tags.add_case(case_id, (result.test_case or TestCase()).metadata)
    attempts = []
    for index, (case_id, result) in enumerate(cases):
        named_values = named_scores.values_by_result.get(index, {})
        attempt = build_attempt(case_id, result, named_values, route, is_model_provider=is_model_provider)
        attempt.tags = tags.get_tags(case_id)
        if results[index].case_id is None and result.test_case and result.test_case.assertions:
            attempt.input_digest = compute_fingerprint(result.test_case.assertions)
        attempts.append(attempt)
    run.run_scores = named_scores.run_scores or None
    parsed = ParsedRun(run, attempts, is_content_addressed=is_content_addressed)
    parsed.recorded_means = {PASS_METRIC: _get_recorded_pass_rate(column)} | named_scores.recorded_means
    parsed.higher_is_better_metrics = named_scores.assertion_metrics
    _explain_mismatch(parsed, attempts)
    if unnamed_count := sum(case_id is None for case_id, _ in results):
        message = f"the position is the case id of {format_quantity(unnamed_count, 'test')} with no vars or description"
        parsed.warnings.append(Diagnostic(message))
    return parsed


def _explain_mismatch(parsed: ParsedRun, attempts: list[AttemptRequest]) -> None:
    blames = [attempt.failure.blame for attempt in attempts if attempt.failure]
    trial_counts = Counter(attempt.case_id for attempt in attempts)
    if error_count := len(blames) - blames.count("agent"):
        parsed.mismatch_cause = (
            f"promptfoo counts {format_quantity(error_count, 'provider or grader error')} as not passed; "
            "Everdict leaves such attempts unscored"
        )
    elif blames:
        parsed.mismatch_cause = "promptfoo omits a failed provider call from named scores; Everdict counts it as 0"
    elif len(set(trial_counts.values())) > 1:
        parsed.mismatch_cause = "some tests were repeated more often than others, and Everdict weights cases equally"


def _get_recorded_pass_rate(column: Column) -> float:
    """Return the pass rate that promptfoo shows: from the prompt's counts if it has any, otherwise from the results."""
    if counts := column.prompt.metrics:
        test_count = counts.test_pass_count + counts.test_fail_count + counts.test_error_count
        if test_count:
            return counts.test_pass_count / test_count
    return sum(result.success for _, result in column.results) / len(column.results)


def _warn_about_file(summary: EvalSummary, *, has_dataset_name: bool) -> Iterator[Diagnostic]:
    if not has_dataset_name:
        yield Diagnostic("the file has no description, so its dataset is named by a hash of its tests", ("dataset",))
    responses = [result.response for result in summary.results if result.response]
    usages = [response.token_usage for response in responses if response.token_usage]
    cached_total = sum(usage.cached or 0 for usage in usages if not usage.total)
    uncached_total = sum(usage.total or 0 for usage in usages)
    if cached_total and summary.stats.token_usage.total == uncached_total:
        yield Diagnostic(
            f"the file's tokens total {uncached_total + cached_total:,.0f}, "
            f"not {uncached_total:,.0f} as recorded without cached ones"
        )


def _build_column_controls(column: Column) -> Controls:
    controls: Controls = {"prompt": compute_fingerprint(column.prompt.raw or column.prompt.label)}
    if column.provider.id and not column.is_model_provider:
        controls["provider"] = truncate_text(redact_provider_id(column.provider.id), 255)
    return controls | column.settings


def _find_judge_model(column: Column, resolver: ModelResolver) -> str | None:
    """Return the model that the tests' options and assertions name most often as their `provider`."""
    sections = []
    for _, result in column.results:
        if test := result.test_case:
            sections.append(test.options)
            if isinstance(test.assertions, list):
                sections += test.assertions
    providers = (parse_provider(section.get("provider")) for section in sections if isinstance(section, dict))
    return get_most_common(find_model(provider, resolver) for provider in providers if provider)


def _find_dataset_size(config: EvalConfig, evaluated_count: int) -> int | None:
    """Return the number of tests if the config lists them inline, and None if it refers to other files."""
    if not (isinstance(config.tests, list) and all(isinstance(test, dict) for test in config.tests)):
        return None
    try:
        case_ids = {build_case_id(test) for test in convert_value(config.tests, list[TestCase])}
    except InvalidInputError:  # `vars` can also be a file name
        return None
    return max(len(case_ids - {None}), evaluated_count) or None
