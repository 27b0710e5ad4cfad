"""The output directory of the `tb` command, which Terminal-Bench used before Harbor."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from msgspec import UNSET, Struct, UnsetType, field

from everdict.core.errors import InvalidInputError
from everdict.core.formatting import format_quantity
from everdict.core.serialization import convert_value
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.controls import build_controls, compute_fingerprint, find_reasoning_effort, find_version
from scorecards.importers.source import Source, read_json_file, read_prefix
from scorecards.importers.unnamed_model import separate_unnamed_model
from scorecards.importers.usage import build_usage
from scorecards.importers.values import compute_duration
from scorecards.schemas.ingest import (
    AttemptRequest,
    DatasetSpec,
    Failure,
    HarnessSpec,
    RunRequest,
    Score,
    ScoreValue,
    TokenCount,
)

_METRIC = "resolved"
_RESULTS_FILE = "results.json"
_METADATA_FILE = "run_metadata.json"
_LOCK_FILE = "tb.lock"
_GRADER_FAILURE_MODES = (None, "test_timeout", "parse_error")  # `parse_error` is about the output of the tests
_TASK_FILTER_ARGUMENT = re.compile(r"(-t|--task-id)(=.*)?")


class RunMetadata(Struct):
    run_id: str | None = None
    uuid: str | None = None
    agent_name: str = ""
    model_name: str | None = None
    agent_kwargs: dict[str, Any] | None = None
    dataset_name: str | None = None
    dataset_version: str | None = None
    dataset_path: str | None = None
    dataset_size: int = 0
    n_attempts: int = 1
    n_tasks: int | None = None
    exclude_task_ids: list[str] | None = None
    start_time: datetime | None = None
    accuracy: ScoreValue | None = None


class LockedAgent(Struct):
    model_name: str | None = None
    extra_kwargs: dict[str, Any] | None = None


class Invocation(Struct):
    args: list[str] = []


class RunConfig(Struct):
    global_timeout_multiplier: float = 1
    global_agent_timeout_sec: float | None = None
    global_test_timeout_sec: float | None = None


class RunLock(Struct):
    created_at: str | None = None
    agent: LockedAgent = field(default_factory=LockedAgent)
    invocation: Invocation = field(default_factory=Invocation)
    run_config: RunConfig = field(default_factory=RunConfig)


class TrialResult(Struct):
    task_id: str
    trial_name: str | None = None
    is_resolved: bool | None = None
    failure_mode: str | None = None
    parser_results: dict[str, str] | None = None
    total_input_tokens: TokenCount | None = None
    total_output_tokens: TokenCount | None = None
    agent_started_at: datetime | UnsetType | None = UNSET  # early versions wrote no timestamps
    agent_ended_at: datetime | None = None

    @property
    def has_setup_failure(self) -> bool:
        """Whether the trial ended before the agent could run."""
        if self.is_resolved is None and self.agent_started_at is None:
            return True
        return self.failure_mode == "agent_installation_failed" and not self.is_resolved


class RunResults(Struct):
    results: list[TrialResult]
    id: str | None = None
    accuracy: ScoreValue | None = None


class TerminalBenchImporter:
    def can_read(self, source: Source) -> bool:
        if source.is_dir:
            return _is_run_directory(source.path)
        return (
            source.has_keys("results", "n_resolved", "accuracy")
            or source.has_keys("trial_name", "task_id", "failure_mode")
            or (source.path.name in (_METADATA_FILE, _LOCK_FILE) and _is_run_directory(source.path.parent))
        )

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        path = source.path.resolve()
        if source.is_dir:
            yield from _read_run_directory(path, options)
        elif source.has_keys("trial_name"):
            raise InvalidInputError(
                f"is one trial of a Terminal-Bench run; import the run's directory, which contains {_METADATA_FILE}"
            )
        elif path.name in (_RESULTS_FILE, _METADATA_FILE, _LOCK_FILE) and _is_run_directory(path.parent):
            yield from _read_run_directory(path.parent, options)
        else:
            results = convert_value(source.json, RunResults)
            yield _build_parsed_run(RunMetadata(uuid=results.id or source.digest), RunLock(), results, options)


def _is_run_directory(directory: Path) -> bool:
    if _has_metadata(directory):
        return True
    # Require a trial too: a results file can be a copy among other files, which other importers must still see.
    return _is_results_file(directory / _RESULTS_FILE) and any(
        _is_results_file(path) and path.parent.name.startswith(f"{path.parent.parent.name}.")
        for path in directory.glob(f"*/*/{_RESULTS_FILE}")
    )


def _is_results_file(path: Path) -> bool:
    prefix = read_prefix(path) if path.is_file() else b""
    return b'"trial_name"' in prefix and b'"task_id"' in prefix


def _has_metadata(directory: Path) -> bool:
    path = directory / _METADATA_FILE
    head = Source(path).head if path.is_file() else b""
    has_specific_key = any(key in head for key in (b'"dataset_path"', b'"no_rebuild"', b'"n_attempts"'))
    return has_specific_key and b'"run_id"' in head and b'"agent_name"' in head


def _read_run_directory(directory: Path, options: ImportOptions) -> Iterator[ImportItem]:
    lock_path, results_path = directory / _LOCK_FILE, directory / _RESULTS_FILE
    lock = read_json_file(lock_path, RunLock) if lock_path.is_file() else RunLock()
    results = read_json_file(results_path, RunResults) if results_path.is_file() else RunResults([])
    if _has_metadata(directory):
        metadata = read_json_file(directory / _METADATA_FILE, RunMetadata)
    else:  # the run has the same identity as its results file alone
        metadata, lock.created_at = RunMetadata(uuid=results.id or Source(results_path).digest), None
    # An interrupted run can have trial directories that its results file does not list.
    listed_trials = {(trial.task_id, trial.trial_name) for trial in results.results}
    for path in sorted(directory.glob(f"*/*/{_RESULTS_FILE}")):
        if (path.parent.parent.name, path.parent.name) in listed_trials:
            continue
        try:
            trial = read_json_file(path, TrialResult, relative_to=directory)
        except InvalidInputError as error:
            yield error
            continue
        if (trial.task_id, trial.trial_name) not in listed_trials:
            results.results.append(trial)
            results.accuracy = None
    yield _build_parsed_run(metadata, lock, results, options)


def _build_parsed_run(metadata: RunMetadata, lock: RunLock, results: RunResults, options: ImportOptions) -> ParsedRun:
    trials = sorted(results.results, key=lambda trial: (trial.task_id, trial.trial_name or ""))
    if not trials:
        raise InvalidInputError("is a Terminal-Bench run with no finished trial")
    trial_counts = Counter(trial.task_id for trial in trials)
    is_run_graded = any(trial.is_resolved is not None for trial in trials)
    attempts = (_build_attempt(trial, is_run_graded) for trial in trials)
    parsed = ParsedRun(_build_run(metadata, lock, len(trial_counts)), attempts)
    separate_unnamed_model(parsed, metadata.run_id, options)

    accuracy = metadata.accuracy if results.accuracy is None else results.accuracy
    if accuracy is not None:
        parsed.recorded_means[_METRIC] = accuracy
    if setup_failure_count := sum(trial.has_setup_failure for trial in trials):
        parsed.mismatch_cause = (
            f"Terminal-Bench counts {format_quantity(setup_failure_count, 'trial')} whose agent never started "
            "as failed; Everdict leaves such trials unscored"
        )
    elif not is_run_graded:
        parsed.mismatch_cause = "the tests gave no result for any trial"
    elif len(set(trial_counts.values())) > 1:
        parsed.mismatch_cause = "the tasks have different numbers of trials, and Everdict weights tasks equally"

    if _has_task_filter(metadata, lock):
        message = f"the run covers a subset of {parsed.run.dataset.id} and does not record the dataset's size"
        parsed.warnings.append(Diagnostic(message, options=("cases",)))
    planned_count = metadata.dataset_size * metadata.n_attempts
    if len(trials) < planned_count:
        message = f"the run has finished {len(trials)} of {planned_count} trials; import it again later"
        parsed.warnings.append(Diagnostic(message))
    return parsed


def _has_task_filter(metadata: RunMetadata, lock: RunLock) -> bool:
    has_filter_argument = any(_TASK_FILTER_ARGUMENT.fullmatch(argument) for argument in lock.invocation.args)
    return bool(metadata.n_tasks or metadata.exclude_task_ids or has_filter_argument)


def _build_run(metadata: RunMetadata, lock: RunLock, task_count: int) -> RunRequest:
    agent_settings = metadata.agent_kwargs or lock.agent.extra_kwargs or {}
    model = metadata.model_name or lock.agent.model_name or str(agent_settings.get("model_name") or "") or None
    agent_version = find_version(str(agent_settings.get("version") or ""))
    settings = {
        "timeout_multiplier": lock.run_config.global_timeout_multiplier,
        "timeout": lock.run_config.global_agent_timeout_sec,
        "verifier_timeout": lock.run_config.global_test_timeout_sec,
        "agent": {name: value for name, value in agent_settings.items() if name not in ("version", "model_name")},
    }
    # With a task filter, `dataset_size` counts only the selected tasks. It still shows that a run is incomplete.
    has_size = metadata.dataset_size > (task_count if _has_task_filter(metadata, lock) else 0)
    dataset_id = metadata.dataset_name or PureWindowsPath(metadata.dataset_path or "").name
    # Resuming a run changes its uuid, but not its lock file.
    identity = [metadata.run_id, lock.created_at or metadata.uuid or metadata.start_time]
    return RunRequest(
        DatasetSpec(dataset_id, find_version(metadata.dataset_version), metadata.dataset_size if has_size else None),
        HarnessSpec(metadata.agent_name, agent_version, model, find_reasoning_effort(agent_settings)),
        created_at=metadata.start_time,
        controls=build_controls(settings),
        headline=_METRIC,
        source_id=f"terminal-bench:{compute_fingerprint(identity)}",
    )


def _build_attempt(trial: TrialResult, is_run_graded: bool) -> AttemptRequest:
    usage = build_usage(trial.total_input_tokens, None, trial.total_output_tokens, None)
    failure_mode = None if trial.failure_mode in ("unset", "none") else trial.failure_mode
    if trial.has_setup_failure:
        return AttemptRequest(trial.task_id, usage=usage, failure=Failure("infrastructure", failure_mode))
    usage.seconds = compute_duration(trial.agent_started_at or None, trial.agent_ended_at)
    test_results = "\n".join(f"{test}: {status}" for test, status in (trial.parser_results or {}).items())
    score = Score(_METRIC, passed=bool(trial.is_resolved), detail=test_results or None)
    attempt = AttemptRequest(trial.task_id, scores=[score], usage=usage)
    if failure_mode or trial.is_resolved is None:
        is_grader_failure = failure_mode in _GRADER_FAILURE_MODES
        attempt.failure = Failure(
            "grader" if is_grader_failure else "agent", failure_mode or "its tests gave no result"
        )
        if is_grader_failure and not is_run_graded:
            attempt.scores = None
    return attempt
