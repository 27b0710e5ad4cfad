"""Reads an Inspect log: a `.eval` zip archive with one member per sample, or one JSON document."""

import json
import lzma
import pickle
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from msgspec import Raw

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.formatting import format_quantity
from everdict.core.serialization import decode_json
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.case_tags import CaseTagCollector
from scorecards.importers.inspect_ai.aggregates import CaseValues, EpochValues, build_run_metrics
from scorecards.importers.inspect_ai.header import EvalLog, build_log_models, build_run, build_summary
from scorecards.importers.inspect_ai.results import SampleReductions, is_mean_reducer
from scorecards.importers.inspect_ai.sample import AttemptBuilder, EvalSample
from scorecards.importers.inspect_ai.transcript import ExcludedUsage
from scorecards.importers.metric_names import infer_lower_is_better, is_usage_metric
from scorecards.importers.source import Source, validate_archive_size, validate_unencrypted
from scorecards.importers.values import BinaryMetricDetector
from scorecards.schemas.ingest import AttemptRequest, RunRequest, Score

_HEADER_MEMBER = "header.json"
_REDUCTIONS_MEMBER = "reductions.json"
_START_MEMBER = "_journal/start.json"
_JSON_LOG_START = re.compile(
    rb'\s*\{\s*("(version|status)"\s*:[^,]*,\s*)*"eval"\s*:\s*\{\s*"(eval_set_id|eval_id|run_id)"'
)
_CORRUPT_ZIP_ERRORS = (zipfile.BadZipFile, ValueError, OverflowError, lzma.LZMAError)
_FIRST_MEMBER_NAME_OFFSET = 30
_MAX_SPOOL_MEMORY_BYTES = 8 * 2**20


class InspectImporter:
    def can_read(self, source: Source) -> bool:
        if source.is_zip:
            return _is_eval_archive(source)
        if _JSON_LOG_START.match(source.head):  # avoids parsing a large log only to detect its format
            return True
        return source.has_keys("eval") and isinstance(source.json["eval"], dict) and "run_id" in source.json["eval"]

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        return _read_eval_archive(source) if source.is_zip else _read_json_log(source)


def _is_eval_archive(source: Source) -> bool:
    try:
        with zipfile.ZipFile(source.path) as archive:
            names = set(archive.namelist())
    except _CORRUPT_ZIP_ERRORS:
        # A truncated archive has no central directory, but it still starts with its first member's name.
        first_member = source.head[_FIRST_MEMBER_NAME_OFFSET:]
        return first_member.startswith((_START_MEMBER.encode(), _HEADER_MEMBER.encode(), b"samples/"))
    return _START_MEMBER in names or (_HEADER_MEMBER in names and ("summaries.json" in names or len(names) == 1))


def _read_json_log(source: Source) -> Iterator[ParsedRun]:
    log = decode_json(source.data, EvalLog, preprocess=_encode_samples)
    samples = (
        _decode_part(f"samples[{index}]", bytes(raw_sample), EvalSample)
        for index, raw_sample in enumerate(log.samples or ())
    )
    yield from _read_run(log, samples)


def _encode_samples(document: Any) -> Any:
    """Return a parsed log with its samples as raw JSON, which `EvalLog.samples` requires."""
    if isinstance(document, dict) and isinstance(document.get("samples"), list):
        # msgspec would encode an infinite score as null.
        return document | {"samples": [Raw(json.dumps(sample)) for sample in document["samples"]]}
    return document


def _read_eval_archive(source: Source) -> Iterator[ParsedRun]:
    try:
        archive = zipfile.ZipFile(source.path)
    except _CORRUPT_ZIP_ERRORS:
        raise InvalidInputError("is a truncated or corrupt Inspect log: its zip directory cannot be read") from None
    with archive:
        validate_archive_size(archive)
        # A retried sample has two members with one name, and `zipfile` reads the later one.
        names = sorted(set(archive.namelist()))
        log = _read_member(archive, _HEADER_MEMBER if _HEADER_MEMBER in names else _START_MEMBER, EvalLog)
        if _REDUCTIONS_MEMBER in names and not all(is_mean_reducer(score.reducer) for score in log.list_scores()):
            log.reductions = _read_member(archive, _REDUCTIONS_MEMBER, list[SampleReductions])
        sample_names = (name for name in names if name.startswith("samples/") and name.endswith(".json"))
        yield from _read_run(log, (_read_member(archive, name, EvalSample) for name in sample_names))


def _read_member[T](archive: zipfile.ZipFile, name: str, schema: type[T]) -> T:
    validate_unencrypted(archive.getinfo(name))
    try:
        data = archive.read(name)
    except _CORRUPT_ZIP_ERRORS as error:
        raise InvalidInputError(f"{name}: is corrupt: {error}") from None
    return _decode_part(name, data, schema)


def _decode_part[T](location: str, data: bytes, schema: type[T]) -> T:
    with prefix_errors(location):
        return decode_json(data, schema)


@dataclass
class AttemptSpool:
    """Buffers attempts in a temporary file, because binary metrics and tags are known only after the last sample."""

    file: IO[bytes]
    attempt_count: int = 0
    agent_error_count: int = 0
    case_ids: set[str] = field(default_factory=set)
    invalid_case_ids: set[str] = field(default_factory=set)
    values: EpochValues = field(default_factory=EpochValues)
    detector: BinaryMetricDetector = field(default_factory=BinaryMetricDetector)
    tags: CaseTagCollector = field(default_factory=CaseTagCollector)

    def write_attempt(self, sample: EvalSample, attempt: AttemptRequest) -> None:
        case_id = str(sample.id)
        self.case_ids.add(case_id)
        if sample.invalidation:
            self.invalid_case_ids.add(case_id)
        self.agent_error_count += bool(sample.error and attempt.failure and attempt.failure.blame == "agent")
        self.tags.add_case(case_id, sample.metadata)
        for score in attempt.scores or ():
            self.detector.add_value(score.metric, score.value)
            if score.value is not None:
                self.values.add_value(score.metric, case_id, score.value)
        pickle.dump(attempt, self.file)
        self.attempt_count += 1

    def read_attempts(self, case_metrics: dict[str, CaseValues]) -> Iterator[AttemptRequest]:
        """Yield the attempts with their tags and `case_metrics`, and with `passed` on the scores of binary metrics."""
        for metric, values in case_metrics.items():
            for value in set(values.values()):
                self.detector.add_value(metric, value)
        self.file.seek(0)
        for _ in range(self.attempt_count):
            attempt: AttemptRequest = pickle.load(self.file)
            case_id = str(attempt.case_id)
            case_scores = [Score(name, values[case_id]) for name, values in case_metrics.items() if case_id in values]
            attempt.scores = [*(attempt.scores or ()), *case_scores]
            attempt.tags = self.tags.get_tags(case_id)
            for score in attempt.scores:
                score.passed = self.detector.infer_passed(score.metric, score.value)
            yield attempt


def _read_run(log: EvalLog, samples: Iterator[EvalSample]) -> Iterator[ParsedRun]:
    """Yield the log's one run. This is a generator so that the spool stays open while its attempts are read."""
    run = build_run(log)
    builder = AttemptBuilder(
        build_log_models(log),
        run.dataset.size,
        default_scorer=next((score.metric for score in log.list_scores()), "score"),
        averaged_metrics={aggregate.score.epoch_metric for aggregate in log.list_aggregates() if aggregate.is_averaged},
    )
    with SpooledTemporaryFile(_MAX_SPOOL_MEMORY_BYTES) as file:
        spool = AttemptSpool(file)
        for sample in samples:
            spool.write_attempt(sample, builder.build_attempt(sample))
        if call_counts := builder.excluded_usage.judge_call_counts:
            run.judge_model = call_counts.most_common(1)[0][0]
        if spool.attempt_count:
            parsed = _build_per_case_run(log, run, spool, builder.graded_metrics)
        else:
            parsed = _build_summary_only_run(log, run)
        parsed.warnings += map(Diagnostic, _list_warnings(run, builder.excluded_usage))
        yield parsed


def _build_per_case_run(log: EvalLog, run: RunRequest, spool: AttemptSpool, graded_metrics: set[str]) -> ParsedRun:
    case_means = spool.values.compute_case_means()
    has_all_samples = spool.attempt_count >= log.completed_sample_count and not spool.invalid_case_ids
    metrics = build_run_metrics(
        log.list_aggregates(),
        log.list_reductions(),
        case_means,
        spool.case_ids - spool.invalid_case_ids,
        is_complete=has_all_samples and run.error is None,
    )
    # Without aggregates, use the first scorer as Inspect would.
    run.headline = metrics.headline or next((name for name in case_means if not is_usage_metric(name)), None)
    run.run_scores = metrics.run_scores or None
    parsed = ParsedRun(run, spool.read_attempts(metrics.case_metrics), recorded_means=metrics.recorded_means)
    parsed.mismatch_cause = _get_mismatch_cause(log, spool)
    parsed.higher_is_better_metrics = graded_metrics | {
        metric
        for metric, source_metric in metrics.source_metrics.items()
        if source_metric in graded_metrics or not infer_lower_is_better(source_metric)
    }
    if run.error is None and not (case_means or run.run_scores):
        # It stays unscored, and keeps a usage metric from becoming the headline.
        run.headline = next(iter(spool.detector.metrics), "score")
        parsed.warnings.append(Diagnostic("the log has no scores; score it with `inspect score` and import it again"))
    return parsed


def _build_summary_only_run(log: EvalLog, run: RunRequest) -> ParsedRun:
    if summary := build_summary(log):
        run.summary, run.headline = summary, summary[0].metric
    elif run.error is None:
        raise InvalidInputError("is an Inspect log with neither samples nor scores")
    accuracies = {aggregate.metric for aggregate in log.list_aggregates() if aggregate.statistic == "accuracy"}
    return ParsedRun(run, higher_is_better_metrics=accuracies)


def _list_warnings(run: RunRequest, excluded_usage: ExcludedUsage) -> Iterator[str]:
    token_counts = {"scorers": excluded_usage.judge_token_count}
    token_counts |= {f"the role {party!r}": count for party, count in excluded_usage.token_counts_by_party.items()}
    for owner, token_count in token_counts.items():
        if token_count:
            yield f"{token_count:,} of the tokens that Inspect recorded belong to {owner} and are excluded"
    if run.error is not None:
        yield f"the run is stored as failed and is not ranked: {run.error[:200]}"


def _get_mismatch_cause(log: EvalLog, spool: AttemptSpool) -> str:
    if spool.attempt_count < log.completed_sample_count:
        return f"the log contains {spool.attempt_count} of the {log.completed_sample_count} samples that Inspect scored"
    if spool.invalid_case_ids:
        return "Everdict leaves a sample unscored if it is marked invalid"
    if spool.agent_error_count:
        errors = format_quantity(spool.agent_error_count, "sample")
        return f"Inspect omits {errors} that ended in the agent's own error; Everdict counts such a sample as 0"
    return "Everdict counts an unscored sample as 0 if the agent reached a limit"
