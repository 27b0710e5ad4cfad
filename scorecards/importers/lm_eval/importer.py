"""Reads each task of a results file as a run. A task has attempts if its samples file is in the same directory."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.limits import LIMITS
from everdict.core.serialization import convert_value
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.case_tags import CaseTagCollector
from scorecards.importers.controls import compute_fingerprint
from scorecards.importers.lm_eval.results import NO_FILTER, Aggregate, EvalResults, TaskConfig, build_run, build_summary
from scorecards.importers.lm_eval.samples import (
    DocumentId,
    DocumentValues,
    is_samples_file,
    read_attempts,
    read_document_values,
)
from scorecards.importers.source import Source
from scorecards.importers.values import BinaryMetricDetector
from scorecards.schemas.ingest import AttemptRequest, Score

# The timestamp in the file names is the only link between a results file and its samples files.
_TIMESTAMP = r"(?P<timestamp>\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)"
_RESULTS_NAME = re.compile(rf".*_{_TIMESTAMP}\.json(\.gz)?")
_SAMPLES_NAME = re.compile(rf"samples_(?P<task>.+)_{_TIMESTAMP}\.jsonl(\.gz)?")
_RESULTS_START = re.compile(rb'\W*"results"\s*:\s*\{\s*"[^"]+"\s*:\s*\{[^{}]*"(alias|[^"]+_stderr[^"]*)"\s*:')
_IGNORED_SUFFIXES = (".md", ".txt", ".log")
_MISSING_RESULTS_MESSAGE = (
    "is an lm-evaluation-harness samples file, and requires the results_<time>.json with the same timestamp "
    "in its directory"
)


class LmEvalImporter:
    def can_read(self, source: Source) -> bool:
        if source.is_dir:
            return bool(_list_output_files(source.path))
        if is_samples_file(source) or _RESULTS_START.match(source.head):  # these also match a truncated file
            return True
        return source.has_keys("results", "versions") and isinstance(source.json["results"], dict)

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        if source.is_dir:
            return _read_directory(source.path)
        if is_samples_file(source):
            return _read_samples_file(source.path)
        return _read_results_file(source)


def _list_output_files(directory: Path) -> list[Path]:
    """Return an empty list if `directory` contains anything else, because other importers would never see it."""
    paths = []
    for child in directory.iterdir():
        if child.name.startswith(".") or child.suffix in _IGNORED_SUFFIXES:
            continue
        if not _is_output_file(child):
            return []
        paths.append(child)
    return sorted(paths) if any(_RESULTS_NAME.fullmatch(path.name) for path in paths) else []


def _is_output_file(path: Path) -> bool:
    if not path.is_file():
        return False
    if _SAMPLES_NAME.fullmatch(path.name):
        return True
    return bool(_RESULTS_NAME.fullmatch(path.name) and _RESULTS_START.match(Source(path).head))


def _read_directory(directory: Path) -> Iterator[ImportItem]:
    paths = _list_output_files(directory)
    results_timestamps = {match["timestamp"] for path in paths if (match := _RESULTS_NAME.fullmatch(path.name))}
    for path in paths:
        if samples_match := _SAMPLES_NAME.fullmatch(path.name):
            if samples_match["timestamp"] not in results_timestamps:
                yield InvalidInputError(f"{path.name}: {_MISSING_RESULTS_MESSAGE}")
            continue
        try:
            yield from _read_results_file(Source(path))
        except InvalidInputError as error:
            yield InvalidInputError(f"{path.name}: {error.message}")


def _read_samples_file(path: Path) -> Iterator[ImportItem]:
    """Read only the task that the samples file belongs to."""
    match = _SAMPLES_NAME.fullmatch(path.name)
    candidates = sorted(path.parent.glob(f"*_{match['timestamp']}.json*")) if match else []
    results_path = next((candidate for candidate in candidates if _RESULTS_NAME.fullmatch(candidate.name)), None)
    if match is None or results_path is None:
        raise InvalidInputError(_MISSING_RESULTS_MESSAGE)
    with prefix_errors(results_path.name):
        yield from _read_results_file(Source(results_path), only_task=match["task"])


def _read_results_file(source: Source, only_task: str | None = None) -> Iterator[ImportItem]:
    results = convert_value(source.json, EvalResults)
    samples_paths = _find_samples_files(source.path)
    aggregates_by_task = {
        task: aggregates
        for task in results.results
        # A group that only lists its tasks has no aggregates.
        if only_task in (None, task)
        and ((aggregates := results.list_aggregates(task)) or results.is_predict_only(task))
    }
    if not aggregates_by_task:
        raise InvalidInputError(f"has no metrics for {only_task or 'any task'}")
    identity = [results.model_name, results.date] if results.date else [results.results, results.config]
    fingerprint = compute_fingerprint(identity)
    for task, aggregates in aggregates_by_task.items():
        source_id = f"lm-eval:{fingerprint}:{task}"
        try:
            parsed = _build_parsed_run(results, task, aggregates, source_id, samples_paths.get(task))
        except InvalidInputError as error:
            yield InvalidInputError(f"{task}: {error.message}")
        else:
            yield parsed


def _find_samples_files(results_path: Path) -> dict[str, Path]:
    """Return the samples files that belong to a results file, by task."""
    results_match = _RESULTS_NAME.fullmatch(results_path.name)
    if results_match is None:
        return {}
    paths = sorted(results_path.parent.glob(f"samples_*_{results_match['timestamp']}.jsonl*"))
    return {match["task"]: path for path in paths if (match := _SAMPLES_NAME.fullmatch(path.name))}


def _build_parsed_run(
    results: EvalResults, task: str, aggregates: list[Aggregate], source_id: str, samples_path: Path | None
) -> ParsedRun:
    """Return a run with attempts if the task has all of its samples, and otherwise a summary-only run."""
    parsed = ParsedRun(build_run(results, task, source_id))
    run, config = parsed.run, results.parse_task_config(task)
    directions = results.higher_is_better.get(task, {})
    parsed.higher_is_better_metrics = {item.name for item in aggregates if directions.get(item.key.metric)}
    evaluated_count = results.count_samples(task).effective
    if not aggregates:
        run.headline = "score"  # stays unscored, and keeps a usage metric from becoming the headline
        parsed.warnings.append(Diagnostic(f"{task} has no scores, because lm-eval was run with predict_only"))
    if samples_path and _add_samples(parsed, samples_path, aggregates, config, evaluated_count or 1):
        return parsed
    if aggregates:
        means = [aggregate for aggregate in aggregates if config.is_declared_mean(aggregate.key.metric)]
        run.headline = (means or aggregates)[0].name
        run.summary = build_summary(aggregates, evaluated_count)
    else:  # documents are numbered from 0
        LIMITS.enforce_limit("attempts", evaluated_count or 0, "the number of documents")
        parsed.attempts = map(AttemptRequest, range(evaluated_count or 0))
    return parsed


def _add_samples(
    parsed: ParsedRun, path: Path, aggregates: list[Aggregate], config: TaskConfig, expected_count: int
) -> bool:
    """Give `parsed` its attempts. Return False, with a warning, if the file has fewer than `expected_count`."""
    keys, tags = [aggregate.key for aggregate in aggregates], CaseTagCollector()
    values = read_document_values(path, keys, _list_filter_names(config, aggregates), tags)
    if len(values) < expected_count:
        message = f"{path.name} contains {len(values):,} of {expected_count:,} samples"
        parsed.warnings.append(Diagnostic(f"{message}, so the run is summary-only" if aggregates else message))
        return False
    means = [aggregate for aggregate in aggregates if _is_document_mean(aggregate, values, config)]
    corpus_aggregates = [aggregate for aggregate in aggregates if aggregate not in means]
    # lm-eval names no headline. A mean over documents is preferred, because it allows a paired comparison.
    parsed.run.headline = next((aggregate.name for aggregate in means + corpus_aggregates), parsed.run.headline)
    parsed.run.run_scores = build_summary(corpus_aggregates, len(values)) or None
    parsed.attempts = read_attempts(path, _build_scores(means, values), tags)
    parsed.recorded_means = {mean.name: mean.value for mean in means}
    return True


def _list_filter_names(config: TaskConfig, aggregates: list[Aggregate]) -> list[str]:
    if config.filter_list:
        return [filter_config.name or NO_FILTER for filter_config in config.filter_list]
    return list(dict.fromkeys(aggregate.key.filter_name for aggregate in aggregates)) or [NO_FILTER]


def _is_document_mean(aggregate: Aggregate, values_by_document: DocumentValues, config: TaskConfig) -> bool:
    """Return whether `aggregate` is a mean over documents. BLEU, for example, is computed over the whole corpus."""
    values = [document[aggregate.key] for document in values_by_document.values() if aggregate.key in document]
    if not values:
        return False
    is_declared_mean = config.is_declared_mean(aggregate.key.metric)
    return is_declared_mean or math.isclose(sum(values) / len(values), aggregate.value, abs_tol=1e-6)


def _build_scores(means: list[Aggregate], values_by_document: DocumentValues) -> dict[DocumentId, list[Score]]:
    scores_by_document: dict[DocumentId, list[Score]] = {document_id: [] for document_id in values_by_document}
    detector = BinaryMetricDetector()
    for mean in means:
        values = {
            document_id: document[mean.key]
            for document_id, document in values_by_document.items()
            if mean.key in document
        }
        for value in set(values.values()):
            detector.add_value(mean.name, value)
        for document_id, value in values.items():
            passed = None if mean.lower_is_better else detector.infer_passed(mean.name, value)
            scores_by_document[document_id].append(Score(mean.name, value, passed, mean.lower_is_better))
    return scores_by_document
