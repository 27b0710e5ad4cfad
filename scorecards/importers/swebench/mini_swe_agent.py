"""mini-swe-agent trajectories, scored by the SWE-bench report.json files in the same run directory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest
from scorecards.domain.validation import encode_trace
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.blame import infer_blame
from scorecards.importers.controls import find_reasoning_effort
from scorecards.importers.source import Source, read_json_file
from scorecards.importers.swebench.common import (
    METRIC,
    MINI_SWE_AGENT,
    build_instance_tags,
    find_dataset_size,
    parse_directory_date,
)
from scorecards.importers.swebench.evaluation_logs import EvaluationLogs
from scorecards.importers.swebench.outcomes import EMPTY_PATCH_MESSAGE, Outcome, unscore_ungraded_run
from scorecards.importers.swebench.trajectory import Trajectory, TrajectoryInfo, build_events
from scorecards.schemas.ingest import AttemptRequest, DatasetSpec, Failure, HarnessSpec, RunRequest, Score, Usage

_TRAJECTORY_SUFFIX = ".traj.json"
_PREDICTIONS_FILE = "preds.json"


class Prediction(Struct):
    model_patch: str | None = None


@dataclass
class Instance:
    case_id: str
    outcome: Outcome
    path: Path | None = None  # of its trajectory


@dataclass
class TrajectoryGroup:
    """The trajectory files that have the same configuration."""

    run: RunRequest
    instances: list[Instance] = field(default_factory=list)
    start_times: list[float] = field(default_factory=list)


class MiniSweAgentImporter:
    def can_read(self, source: Source) -> bool:
        if source.is_dir:
            return bool(_list_trajectory_files(source.path))
        if not source.has_keys("info", "messages"):
            return False
        return str(source.json.get("trajectory_format")).startswith(MINI_SWE_AGENT)

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        source_path = source.path.resolve()
        paths = _list_trajectory_files(source_path) if source.is_dir else [source_path]
        run_directory = _get_run_directory(paths[0])
        logs, has_all_files = EvaluationLogs(run_directory), source.is_dir

        # This pass only groups the files. They are read again for the attempts, so that one is in memory at a time.
        groups: dict[bytes, TrajectoryGroup] = {}
        for path in paths:
            try:
                trajectory = read_json_file(path, Trajectory, relative_to=run_directory)
            except InvalidInputError as error:
                has_all_files = False
                yield error
                continue
            run = _build_run(trajectory.info)
            group = groups.setdefault(encode_json(run), TrajectoryGroup(run))
            case_id = trajectory.instance_id or path.name.removesuffix(_TRAJECTORY_SUFFIX)
            group.instances.append(Instance(case_id, _get_outcome(case_id, trajectory, logs), path))
            if start_time := trajectory.start_time:
                group.start_times.append(start_time)

        for run_key, group in groups.items():
            group.run.source_id = _compute_source_id(run_key, group, "" if source.is_dir else source_path.name)
            group.run.dataset.size = find_dataset_size(options)
            if has_all_files and len(groups) == 1:
                group.instances += _list_unstarted_instances(run_directory, group.instances)
            yield _build_parsed_run(group, run_directory)


def _list_trajectory_files(run_directory: Path) -> list[Path]:
    """Return the files `<id>/<id>.traj.json` and `<id>.traj.json` under `trajs/`, or else in the directory itself."""
    for directory in (run_directory / "trajs", run_directory):
        if directory.is_dir():
            nested_paths = (child / f"{child.name}{_TRAJECTORY_SUFFIX}" for child in directory.iterdir())
            if paths := sorted(filter(Path.is_file, [*nested_paths, *directory.glob(f"*{_TRAJECTORY_SUFFIX}")])):
                return paths
    return []


def _get_run_directory(trajectory_path: Path) -> Path:
    directory = trajectory_path.parent
    if trajectory_path.name == f"{directory.name}{_TRAJECTORY_SUFFIX}":
        directory = directory.parent
    return directory.parent if directory.name == "trajs" else directory


def _get_outcome(case_id: str, trajectory: Trajectory, logs: EvaluationLogs) -> Outcome:
    info, failure = trajectory.info, None
    if info.exit_status != "Submitted":
        message = ": ".join(filter(None, (info.exit_status, info.exception_str))) or "it did not finish"
        failure = Failure(infer_blame(message), message)
    if outcome := logs.find_outcome(case_id):
        outcome.failure = outcome.failure or failure
        return outcome
    # SWE-bench writes no report for an empty patch. Outside SWE-bench, a submission is normally empty.
    if info.submission == "" and (trajectory.instance_id or not logs.is_empty):
        failure = failure or Failure("agent", EMPTY_PATCH_MESSAGE)
    return Outcome(False, failure) if failure else Outcome()


def _list_unstarted_instances(run_directory: Path, started: list[Instance]) -> list[Instance]:
    """An instance whose environment does not start has an empty prediction and no trajectory."""
    path = run_directory / _PREDICTIONS_FILE
    predictions = read_json_file(path, dict[str, Prediction]) if path.is_file() else {}
    case_ids = sorted(predictions.keys() - {instance.case_id for instance in started})
    if any(predictions[case_id].model_patch for case_id in case_ids):
        return []  # the directory has only a selection of the trajectories
    failure = Failure("infrastructure", "the environment did not start")
    return [Instance(case_id, Outcome(False, failure)) for case_id in case_ids]


def _build_run(info: TrajectoryInfo) -> RunRequest:
    model = info.config.model
    settings = {
        "step_limit": info.config.agent.get("step_limit"),
        "cost_limit": info.config.agent.get("cost_limit"),
        "temperature": model.model_kwargs.get("temperature"),
    }
    return RunRequest(
        DatasetSpec(""),
        HarnessSpec(MINI_SWE_AGENT, info.mini_version, model.model_name, find_reasoning_effort(model.model_kwargs)),
        controls={name: value for name, value in settings.items() if isinstance(value, int | float)},
        headline=METRIC,
    )


def _compute_source_id(run_key: bytes, group: TrajectoryGroup, file_name: str) -> str:
    """Identify a run by its configuration and start time, or by its content if it has no timestamps."""
    if group.start_times:
        identity = [run_key, str(min(group.start_times)).encode()]
    else:
        identity = [instance.path.read_bytes() for instance in group.instances if instance.path]
    return f"{MINI_SWE_AGENT}:{compute_digest(*identity, os.fsencode(file_name))}"


def _build_parsed_run(group: TrajectoryGroup, run_directory: Path) -> ParsedRun:
    run, outcomes = group.run, [instance.outcome for instance in group.instances]
    if group.start_times:
        run.created_at = datetime.fromtimestamp(min(group.start_times), UTC)
    else:
        run.created_at = parse_directory_date(run_directory.name)
    warnings = unscore_ungraded_run(outcomes)
    if unscored_count := sum(outcome.is_resolved is None and not outcome.failure for outcome in outcomes):
        warnings.append(Diagnostic(f"{unscored_count} of {len(outcomes)} trajectories have no logs/<id>/report.json"))
    return ParsedRun(run, (_read_attempt(instance, run_directory) for instance in group.instances), warnings)


def _read_attempt(instance: Instance, run_directory: Path) -> AttemptRequest:
    case_id, scores = instance.case_id, [instance.outcome.build_score()]
    attempt = AttemptRequest(
        case_id, scores=scores, failure=instance.outcome.failure, tags=build_instance_tags(case_id)
    )
    if instance.path is None:
        return attempt
    trajectory = read_json_file(instance.path, Trajectory, relative_to=run_directory)
    attempt.trace = encode_trace(list(build_events(trajectory)))
    stats = trajectory.info.model_stats
    if stats.api_calls is not None:
        scores.append(Score("api_calls", stats.api_calls, lower_is_better=True))
    if stats.instance_cost:  # 0 means that cost was not tracked
        attempt.usage = Usage(usd=stats.instance_cost)
    return attempt
