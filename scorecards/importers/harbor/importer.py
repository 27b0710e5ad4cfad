"""Reads a Harbor job as one run for each combination of agent configuration, model and dataset."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from everdict.core.errors import InvalidInputError, Problem
from everdict.core.formatting import format_quantity
from everdict.core.serialization import convert_value
from everdict.core.utils import make_aware
from scorecards.importers.atif.trajectory import (
    CACHED_TOKENS_WARNING,
    build_missing_files_warning,
    find_trajectory_file,
)
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.controls import Controls, compute_fingerprint, find_reasoning_effort, find_version
from scorecards.importers.harbor.job import ADHOC_DATASET, Job, JobConfig, JobResult, TrialGroup, group_trials
from scorecards.importers.harbor.outcome import classify_trial
from scorecards.importers.harbor.recorded_metrics import RecordedMetrics, read_recorded_metrics
from scorecards.importers.harbor.schema import TrialResult
from scorecards.importers.harbor.trial import (
    RunContext,
    build_attempt,
    build_trial_controls,
    list_step_directories,
    read_trajectories,
)
from scorecards.importers.harbor.usage import compute_reported_usage
from scorecards.importers.metric_names import choose_headline, infer_lower_is_better
from scorecards.importers.source import Source, read_json_file, read_prefix
from scorecards.importers.unnamed_model import separate_unnamed_model
from scorecards.importers.values import BinaryMetricDetector
from scorecards.schemas.ingest import AttemptRequest, DatasetSpec, HarnessSpec, ReportedMetric, RunRequest

_RESULT_FILE = "result.json"
_CONFIG_FILE = "config.json"
_JOB_KEY = re.compile(rb'"(n_total_trials|jobs_dir|job_name)"\s*:')
_TRIAL_KEY = re.compile(rb'"trial_name"\s*:')
_DEFAULT_JOB_NAME = re.compile(r"\d{4}-\d\d-\d\d__\d\d-\d\d-\d\d")


class HarborImporter:
    def can_read(self, source: Source) -> bool:
        if source.is_dir:
            return _is_job_directory(source.path) or _is_trial_file(source.path / _RESULT_FILE)
        if _JOB_KEY.search(source.head):
            return source.has_keys("n_total_trials", "stats") or (
                source.path.name == _CONFIG_FILE and _is_job_directory(source.path.parent)
            )
        return bool(_TRIAL_KEY.search(source.head)) and source.has_keys("trial_name", "task_name", "agent_info")

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        path = source.path.resolve()
        directory = path if source.is_dir else path.parent
        if source.is_dir and _is_job_directory(directory):
            yield from _read_job(directory / _RESULT_FILE, options)
        elif not source.is_dir and not source.has_keys("trial_name"):
            yield from _read_job(directory / _RESULT_FILE if path.name == _CONFIG_FILE else path, options)
        elif _is_job_file(directory.parent / _RESULT_FILE):
            raise InvalidInputError(f"is one trial of a job; import the job's directory, {directory.parent.name}")
        else:
            yield from _read_single_trial(source, directory, options)


# Detection reads only the start of a file, so that a truncated file is still recognized and reported by name.
def _is_job_file(path: Path) -> bool:
    return path.is_file() and bool(_JOB_KEY.search(read_prefix(path)))


def _is_trial_file(path: Path) -> bool:
    prefix = read_prefix(path) if path.is_file() else b""
    return bool(_TRIAL_KEY.search(prefix)) and not _JOB_KEY.search(prefix)


def _is_trial_directory(directory: Path) -> bool:
    return _is_trial_file(directory / _RESULT_FILE) or _is_trial_file(directory / _CONFIG_FILE)


def _is_job_directory(directory: Path) -> bool:
    children = [child for child in directory.iterdir() if not child.name.startswith(".") and child.suffix != ".log"]
    if _is_job_file(directory / _RESULT_FILE) or _is_job_file(directory / _CONFIG_FILE):
        return any(map(_is_trial_directory, children))
    # Without the job's own files, require only trials: other importers would never see anything else in it.
    return bool(children) and all(map(_is_trial_directory, children))


def _read_single_trial(source: Source, directory: Path, options: ImportOptions) -> Iterator[ImportItem]:
    if source.is_dir:
        trial = read_json_file(directory / _RESULT_FILE, TrialResult)
    else:
        trial = convert_value(source.json, TrialResult)
    trial.config.job_id = None  # with the job's id, this trial would replace the run of the whole job
    return _build_parsed_runs(Job(None, JobResult(), group_trials(None, [(trial, directory)])), options)


def _read_job(result_path: Path, options: ImportOptions) -> Iterator[ImportItem]:
    directory = result_path.parent
    config = _read_job_config(directory)
    result = read_json_file(result_path, JobResult) if result_path.is_file() else JobResult()
    trials = {trial.trial_name: (trial, directory / Path(trial.trial_name).name) for trial in result.trial_results}
    # A result file with another name was copied out of its job, so the directories next to it are not its trials.
    trial_paths = sorted(directory.glob(f"[!.]*/{_RESULT_FILE}")) if result_path.name == _RESULT_FILE else []
    for path in trial_paths:
        try:
            trial = read_json_file(path, TrialResult, relative_to=directory)
        except InvalidInputError as error:
            yield error
        else:
            trials[trial.trial_name] = (trial, path.parent)
    if not trials:
        raise InvalidInputError(
            "is a Harbor job with no finished trial; import the job's directory, including its trial directories"
        )
    groups = group_trials(result.id, [trials[name] for name in sorted(trials)])
    yield from _build_parsed_runs(Job(config, result, groups), options)


def _read_job_config(directory: Path) -> JobConfig | None:
    path = directory / _CONFIG_FILE
    if _is_job_file(path) or (path.is_file() and _is_job_file(directory / _RESULT_FILE)):
        return read_json_file(path, JobConfig)
    return None


def _build_parsed_runs(job: Job, options: ImportOptions) -> Iterator[ImportItem]:
    for source_id, group in job.groups.items():
        try:
            parsed = _build_parsed_run(job, group, source_id, options)
        except InvalidInputError as error:
            yield error
        else:
            yield parsed


def _build_parsed_run(job: Job, group: TrialGroup, source_id: str, options: ImportOptions) -> ParsedRun:
    detector = BinaryMetricDetector()
    for trial in group.trials:
        for metric, value in trial.rewards.items():
            detector.add_value(metric, value)
    recorded = read_recorded_metrics(job, group, detector.metrics)
    # A job that replaced the mean with other metrics is reported by the first of them.
    headline = options.headline or (None if recorded.means else next(iter(recorded.others), None))
    context = RunContext(
        detector,
        main_reward=_choose_main_reward(detector, headline),
        lower_is_better_metrics={metric for metric in detector.metrics if _is_lower_better(metric, options)},
        input_excludes_cached=sum(compute_reported_usage(trial).cached_token_excess for trial in group.trials) > 0,
        is_job_finished=job.is_finished,
    )
    config = group.trials[0].config
    controls = build_trial_controls(config) | _build_local_task_controls(job, group)
    if config.agent.resume_trajectory:
        controls["resume_trajectory"] = True  # not in `build_trial_controls`, whose result is hashed into `source_id`
    # Prefer the trials' timestamps, which usually have a time zone. The job's does not.
    start_times = [make_aware(trial.started_at) for trial in group.trials if trial.started_at]
    run = RunRequest(
        _build_dataset(job, group),
        _build_harness(group),
        created_at=min(start_times, default=job.result.started_at),
        controls=controls,
        headline=None if config.verifier.disable else headline or context.main_reward,
        source_id=source_id,
        run_scores=_build_run_scores(group, recorded, context) or None,
    )
    warnings = _list_warnings(job, group, context.input_excludes_cached)
    parsed = ParsedRun(run, _read_attempts(group, context, warnings), warnings, recorded.means)
    if cause := _find_mismatch_cause(group, context):
        parsed.mismatch_cause = cause
    if not run.harness.model and not _has_trajectories(group):
        separate_unnamed_model(parsed, job.config.job_name if job.config else None, options)
    return parsed


def _choose_main_reward(detector: BinaryMetricDetector, headline: str | None) -> str:
    """Return the reward that says whether a trial failed. It is the headline unless `headline` is set."""
    metrics = detector.metrics
    if headline in metrics:
        return headline
    if "reward" in metrics or not metrics:
        return "reward"
    if headline:
        return metrics[0]
    return choose_headline({metric: detector.infer_passed(metric, 1) is not None for metric in metrics}) or metrics[0]


def _is_lower_better(metric: str, options: ImportOptions) -> bool:
    stated = (is_lower for name, is_lower in options.directions.items() if name.casefold() == metric.casefold())
    return next(stated, infer_lower_is_better(metric))


def _build_run_scores(group: TrialGroup, recorded: RecordedMetrics, context: RunContext) -> list[ReportedMetric]:
    """Return Harbor's metrics that are not a mean over tasks."""
    values = dict(recorded.others)
    if len(group.trials) > len(group.get_task_names()) and context.main_reward in recorded.means:
        values[f"{context.main_reward}.trial_mean"] = recorded.means[context.main_reward]
    scored_tasks = {
        trial.task_name for trial in group.trials if classify_trial(trial, context.is_job_finished).is_scored
    }
    return [ReportedMetric(metric, len(scored_tasks), value) for metric, value in values.items() if scored_tasks]


def _has_trajectories(group: TrialGroup) -> bool:
    step_directories = map(list_step_directories, group.trials, group.directories, strict=True)
    return any(find_trajectory_file(directory) for directories in step_directories for directory in directories)


def _build_dataset(job: Job, group: TrialGroup) -> DatasetSpec:
    task_count = len(group.get_task_names())
    planned_count = job.count_planned_tasks(group.dataset_name)
    size = max(planned_count, task_count)
    config = job.find_dataset_config(group.dataset_name)
    is_whole_dataset = config is not None and not config.has_task_filter
    is_incomplete = task_count < planned_count and (job.config is not None or not job.is_finished)
    has_size = planned_count > 0 and (is_whole_dataset or is_incomplete)
    dataset_id = group.dataset_name or (group.trials[0].task_name if size == 1 else ADHOC_DATASET)
    version = find_version(config.version, config.ref) if config else None
    return DatasetSpec(dataset_id, version, size if has_size else None)


def _build_harness(group: TrialGroup) -> HarnessSpec:
    trial = group.trials[0]
    settings = trial.config.agent.kwargs or {}
    version = find_version(*group.list_agent_versions(), str(settings.get("version") or ""))
    return HarnessSpec(trial.agent_info.name, version, trial.model, find_reasoning_effort(settings))


def _build_local_task_controls(job: Job, group: TrialGroup) -> Controls:
    task_config, job_name = group.trials[0].config.task, group.directories[0].parent.name
    controls: Controls = {}
    if not (task_config.git_commit_id or task_config.ref):
        # Local tasks have no version, so only their checksums show that they were edited between jobs.
        checksums = sorted({trial.task_checksum or "" for trial in group.trials})
        controls["tasks"] = f"#{compute_fingerprint(checksums)}"
    if job.config and not group.dataset_name and not _DEFAULT_JOB_NAME.fullmatch(job_name):
        # For ad hoc tasks, the job's name is often the only record of the condition under test.
        controls["job"] = job_name
    return controls


def _list_warnings(job: Job, group: TrialGroup, input_excludes_cached: bool) -> list[Diagnostic]:
    warnings = []
    dataset_config = job.find_dataset_config(group.dataset_name)
    if dataset_config and dataset_config.has_task_filter:
        message = f"the job covers a subset of {group.dataset_name} and does not record the dataset's size"
        warnings.append(Diagnostic(message, options=("cases",)))
    versions = group.list_agent_versions()
    if len(versions) > 1:
        message = f"the trials report the agent versions {', '.join(versions[:5])}; the most common one is used"
        warnings.append(Diagnostic(message))
    if input_excludes_cached:
        warnings.append(CACHED_TOKENS_WARNING)
    if not job.is_finished:
        finished_count = sum(len(job_group.trials) for job_group in job.groups.values())
        message = f"the job has finished {finished_count} of {job.result.n_total_trials} trials; import it again later"
        warnings.append(Diagnostic(message))
    return warnings


def _find_mismatch_cause(group: TrialGroup, context: RunContext) -> str | None:
    trials = [trial for trial in group.trials if trial.reward_valid is not False]  # those in Harbor's mean
    if unscored_count := sum(not classify_trial(trial, context.is_job_finished).is_scored for trial in trials):
        return (
            f"Harbor counts {format_quantity(unscored_count, 'trial')} whose agent never started as 0; "
            "Everdict leaves such trials unscored"
        )
    if len(set(Counter(trial.task_name for trial in trials).values())) > 1:
        return "the tasks have different numbers of scored trials, and Everdict weights tasks equally"
    if any(not context.lower_is_better_metrics.issubset(trial.rewards) for trial in trials):
        return "Harbor counts a missing reward as 0; Everdict leaves it unscored if lower is better"
    return None


def _read_attempts(group: TrialGroup, context: RunContext, warnings: list[Diagnostic]) -> Iterator[AttemptRequest]:
    """Yield each trial's attempt, and then append to `warnings` what was wrong with the trajectories."""
    read_errors: list[str] = []
    missing_files: list[str] = []
    for trial, directory in zip(group.trials, group.directories, strict=True):
        trajectories = []
        try:
            trajectories = read_trajectories(trial, directory)
        except Problem as error:  # a killed agent leaves a truncated file, but its reward still counts
            read_errors.append(error.message)
        except OSError as error:  # for example, a file owned by the container's root user
            read_errors.append(f"{directory.name}: {error.strerror}")
        missing_files += [name for trajectory in trajectories for name in trajectory.missing_files]
        yield build_attempt(trial, directory, trajectories, context)
    if read_errors:
        message = f"no trace for {format_quantity(len(read_errors), 'trial')} whose trajectory is unreadable"
        warnings.append(Diagnostic(f"{message}: {read_errors[0]}"))
    if missing_files:
        warnings.append(build_missing_files_warning(missing_files))
