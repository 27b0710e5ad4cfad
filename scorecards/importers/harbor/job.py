"""A Harbor job's config.json and result.json, and its trials grouped into runs."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from msgspec import Struct, structs

from everdict.core.serialization import encode_json
from scorecards.importers.controls import compute_fingerprint, find_version
from scorecards.importers.harbor.schema import TrialResult
from scorecards.importers.harbor.trial import build_trial_controls
from scorecards.schemas.ingest import PositiveCount

ADHOC_DATASET = "adhoc"  # Harbor's name for tasks that are listed individually


class DatasetConfig(Struct):
    name: str | None = None
    path: str | None = None
    version: str | None = None
    ref: str | None = None
    task_names: list[str] | None = None
    exclude_task_names: list[str] | None = None
    n_tasks: int | None = None

    @property
    def has_task_filter(self) -> bool:
        return bool(self.task_names or self.exclude_task_names or self.n_tasks)


class MetricConfig(Struct):
    type: str = "mean"


class JobConfig(Struct):
    job_name: str | None = None
    n_samples: PositiveCount | None = None
    n_attempts: PositiveCount = 1  # the name of `n_samples` before schema version 2
    agents: list[Any] = []
    datasets: list[DatasetConfig] = []
    metrics: list[MetricConfig] = []
    source_jobs: list[Any] = []  # the jobs that this one grades again


class EvalStats(Struct):
    metrics: list[dict[str, Any]] = []


class JobStats(Struct):
    evals: dict[str, EvalStats] = {}


class JobResult(Struct):
    id: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    n_total_trials: int = 0
    stats: JobStats | None = None
    trial_results: list[TrialResult] = []


@dataclass
class TrialGroup:
    """The trials of one run, and their directories. Trajectories are not loaded, so a large job fits in memory."""

    trials: list[TrialResult] = field(default_factory=list)
    directories: list[Path] = field(default_factory=list)

    @property
    def dataset_name(self) -> str | None:
        return self.trials[0].source

    @property
    def eval_key(self) -> str:
        """The group's key in `JobStats.evals`."""
        agent = self.trials[0].agent_info
        model_name = agent.model_info.name if agent.model_info else None
        return "__".join(filter(None, (agent.name, model_name, self.dataset_name or ADHOC_DATASET)))

    def get_task_names(self) -> set[str]:
        return {trial.task_name for trial in self.trials}

    def list_agent_versions(self) -> list[str]:
        """Return the versions that the trials report, most common first."""
        counts = Counter(filter(None, (find_version(trial.agent_info.version) for trial in self.trials)))
        return [version for version, _ in counts.most_common()]


@dataclass
class Job:
    config: JobConfig | None
    result: JobResult
    groups: dict[str, TrialGroup]  # by source id

    @property
    def is_finished(self) -> bool:
        return self.result.finished_at is not None or self.result.id is None

    def find_dataset_config(self, dataset_name: str | None) -> DatasetConfig | None:
        """Return the dataset with this name or directory name, or else the job's only dataset."""
        if not dataset_name or self.config is None:
            return None
        for dataset in self.config.datasets:
            if dataset_name in (dataset.name, PureWindowsPath(dataset.path or "").name):
                return dataset
        return self.config.datasets[0] if len(self.config.datasets) == 1 else None

    def count_planned_tasks(self, dataset_name: str | None) -> int:
        """The count is exact if the job has one dataset, and an upper bound if it has several."""
        config = self.config or JobConfig()
        if config.source_jobs and self.is_finished:
            return 0  # the trials are those of the source jobs, whatever `n_samples` and `agents` say
        other_tasks = {
            (group.dataset_name, task_name)
            for group in self.groups.values()
            if group.dataset_name != dataset_name
            for task_name in group.get_task_names()
        }
        trials_per_task = (config.n_samples or config.n_attempts) * max(len(config.agents), 1)
        return self.result.n_total_trials // trials_per_task - len(other_tasks)


def group_trials(job_id: str | None, trials: list[tuple[TrialResult, Path]]) -> dict[str, TrialGroup]:
    """Group (trial, directory) pairs by agent configuration, model and dataset. The keys are source ids."""
    groups: dict[str, TrialGroup] = {}
    fingerprint_cache: dict[bytes, str] = {}
    for trial, directory in trials:
        cache_key = encode_json([structs.replace(trial.config, task=None), trial.model, trial.source])
        if cache_key not in fingerprint_cache:
            fingerprint_cache[cache_key] = _compute_config_fingerprint(trial)
        identity = job_id or trial.config.job_id or trial.id or trial.trial_name
        group = groups.setdefault(f"harbor:{identity}:{fingerprint_cache[cache_key]}", TrialGroup())
        group.trials.append(trial)
        group.directories.append(directory)
    return groups


def _compute_config_fingerprint(trial: TrialResult) -> str:
    agent, controls = trial.config.agent, build_trial_controls(trial.config)
    version = (agent.kwargs or {}).get("version")
    return compute_fingerprint([agent.name, agent.import_path, version, controls, trial.model, trial.source])
