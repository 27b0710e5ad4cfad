"""Reads a DeepEval test run as one run, with one attempt for each test case."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value, encode_json
from everdict.core.utils import compute_digest, get_most_common
from scorecards.domain.validation import encode_trace
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.blame import infer_blame
from scorecards.importers.controls import build_controls, compute_fingerprint, find_reasoning_effort
from scorecards.importers.deepeval.events import build_events
from scorecards.importers.deepeval.schema import Case, Evaluation, MetricResult
from scorecards.importers.metric_names import infer_lower_is_better
from scorecards.importers.source import Source
from scorecards.importers.tags import build_tags, select_tag_keys
from scorecards.importers.usage import build_usage
from scorecards.importers.values import compute_duration, merge_scores
from scorecards.schemas.ingest import AttemptRequest, DatasetSpec, Failure, HarnessSpec, RunRequest, Score

_HEADLINE = "success"
_WRAPPER_KEY = "testRunData"
_LINK_KEY = "testRunLink"
_RUN_KEYS = ("testPassed", "metricsScores", "conversationalTestCases")
_MODEL_PARAMETERS = ("model", "model_name", "model name", "llm")
_MAX_CASE_NAME_LENGTH = 180


class DeepEvalImporter:
    def can_read(self, source: Source) -> bool:
        if source.has_keys(_WRAPPER_KEY) or source.has_keys(_LINK_KEY):
            return True
        return any(source.has_keys("testCases", key) for key in _RUN_KEYS)

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        document = source.json.get(_WRAPPER_KEY, source.json)
        if source.has_keys(_LINK_KEY) and not source.has_keys(_WRAPPER_KEY):
            raise InvalidInputError("contains only a link to Confident AI; import .deepeval/.latest_run_full.json")
        evaluation = convert_value(document, Evaluation)
        cases = [*evaluation.test_cases, *evaluation.conversational_test_cases]
        if not cases:
            raise InvalidInputError("the DeepEval test run has no test cases")
        results = [result for case in cases for result in case.list_results()]
        lower_metrics = _find_lower_is_better_metrics(results)
        attempts = _build_attempts(cases, lower_metrics)
        run = _build_run(evaluation, results, source.path.name)
        # DeepEval overwrites one path with each new run, so the name keeps that from counting as a correction.
        parsed = ParsedRun(run, attempts, is_content_addressed=True, name=run.source_id)
        parsed.higher_is_better_metrics = {result.name for result in results} - lower_metrics
        if results and all(result.error for result in results):
            for attempt in attempts:
                attempt.scores = [Score(_HEADLINE)]
            parsed.warnings.append(Diagnostic("every metric ended in an error, so no case was graded"))
        elif judged_count := (evaluation.test_passed or 0) + (evaluation.test_failed or 0):
            parsed.recorded_means = {_HEADLINE: (evaluation.test_passed or 0) / judged_count}
            parsed.mismatch_cause = "DeepEval counts each repeat of a test case separately"
        yield parsed


def _build_run(evaluation: Evaluation, results: list[MetricResult], file_name: str) -> RunRequest:
    parameters = {name.lower(): value for name, value in (evaluation.hyperparameters or {}).items()}
    model = next((str(parameters.pop(name)) for name in _MODEL_PARAMETERS if parameters.get(name)), None)
    return RunRequest(
        DatasetSpec(evaluation.dataset_alias or "", evaluation.dataset_version),
        HarnessSpec("", model=model, variant=find_reasoning_effort(parameters)),
        created_at=_parse_file_timestamp(file_name),
        judge_model=get_most_common(result.evaluation_model for result in results),
        controls=build_controls(parameters) or None,
        headline=_HEADLINE,
        # The parsed fields are equal in each of the files that DeepEval writes for one run.
        source_id=f"deepeval:{compute_digest(encode_json(evaluation))}",
    )


def _parse_file_timestamp(file_name: str) -> datetime | None:
    match = re.search(r"\d{8}_\d{6}", file_name)
    try:
        return datetime.strptime(match[0], "%Y%m%d_%H%M%S").replace(tzinfo=UTC) if match else None
    except ValueError:
        return None


def _find_lower_is_better_metrics(results: list[MetricResult]) -> set[str]:
    """Earlier versions pass Bias, Hallucination and Toxicity below the threshold, and current ones above it."""
    directions = {result.name: result.flaky is None and infer_lower_is_better(result.name) for result in results}
    for result in results:
        score, threshold = result.score, result.threshold
        if score is not None and threshold is not None and score != threshold and result.success is not None:
            directions[result.name] = result.success == (score < threshold)
    return {metric for metric, is_lower in directions.items() if is_lower}


def _build_attempts(cases: list[Case], lower_metrics: set[str]) -> list[AttemptRequest]:
    input_digests = [_compute_input_digest(case) for case in cases]
    digests_by_name: defaultdict[str, set[str]] = defaultdict(set)
    for case, input_digest in zip(cases, input_digests, strict=True):
        digests_by_name[case.name].add(input_digest)
    metadata = {str(index): case.metadata or case.additional_metadata or {} for index, case in enumerate(cases)}
    tag_keys = select_tag_keys(metadata)
    # A trace without tool calls counts as 0 calls, which is wrong for a run that did not record them.
    has_traces = any(case.tools_called is not None or case.trace or case.turns for case in cases)
    attempts = []
    for case, input_digest, case_metadata in zip(cases, input_digests, metadata.values(), strict=True):
        case_id = case.name
        # Under pytest, every test case of one test function has that function's name.
        if len(digests_by_name[case.name]) > 1 or not 0 < len(case_id) <= _MAX_CASE_NAME_LENGTH:
            case_id = f"{case_id[:_MAX_CASE_NAME_LENGTH]}#{compute_fingerprint([case.name, input_digest])}"
        usage = build_usage(case.input_token_count, None, case.output_token_count, case.token_cost)
        usage.seconds = case.completion_time
        if usage.seconds is None and case.trace:
            usage.seconds = compute_duration(case.trace.start_time, case.trace.end_time)
        tags = {key: case_metadata[key] for key in tag_keys & case_metadata.keys()}
        attempt = AttemptRequest(
            case_id,
            scores=[_build_headline_score(case, has_traces), *_build_metric_scores(case, lower_metrics)],
            usage=usage,
            failure=_find_failure(case),
            input_digest=input_digest,
            tags=build_tags(dict.fromkeys(case.tags or (), True) | tags),
        )
        if has_traces:
            attempt.trace = encode_trace(build_events(case))
        attempts.append(attempt)
    return attempts


def _compute_input_digest(case: Case) -> str:
    """A conversation's later turns depend on the agent's replies, so only its scenario or first turn is its input."""
    first_turn = next((turn.content for turn in case.turns if turn.role == "user"), None)
    return compute_fingerprint(case.input or case.scenario or first_turn)


def _build_headline_score(case: Case, has_trace: bool) -> Score:
    texts = {} if has_trace else {"Input": case.input, "Output": case.actual_output}
    texts["Expected"] = case.expected_output or case.expected_outcome
    detail = "\n".join(f"{label}: {text}" for label, text in texts.items() if text)
    return Score(_HEADLINE, passed=case.success, detail=detail or None)


def _build_metric_scores(case: Case, lower_metrics: set[str]) -> Iterator[Score]:
    scores_by_metric: defaultdict[str, list[Score]] = defaultdict(list)
    for result in case.list_results():
        # The direction of a metric applies to its pass rate too, so a lower-is-better metric has only values.
        passed = None if result.error or result.name in lower_metrics else result.success
        score = Score(result.name, result.score, passed, detail=result.error or result.reason)
        scores_by_metric[result.name].append(score)
    for metric, scores in scores_by_metric.items():
        score = merge_scores(scores)
        score.lower_is_better = metric in lower_metrics or None
        if metric.casefold() == _HEADLINE:
            score.metric = f"{metric} (metric)"
        yield score


def _find_failure(case: Case) -> Failure | None:
    spans = case.trace.list_spans() if case.trace else []
    if error := next((span.error for span in spans if span.error and not span.parent_uuid), None):
        return Failure(infer_blame(error), error)
    errors = (f"{result.name}: {result.error}" for result in case.list_results() if result.error and not result.flaky)
    return Failure("grader", error) if (error := next(errors, None)) else None
