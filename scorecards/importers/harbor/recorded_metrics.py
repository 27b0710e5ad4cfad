"""Reads the metrics that Harbor computed over a job's trials."""

from dataclasses import dataclass, field

from scorecards.importers.harbor.job import Job, TrialGroup
from scorecards.importers.values import to_score_value

_AGGREGATES = ("mean", "min", "max", "sum")


@dataclass
class RecordedMetrics:
    means: dict[str, float] = field(default_factory=dict)  # by reward
    others: dict[str, float] = field(default_factory=dict)  # such as `reward.max`, or the output of a metric script


def read_recorded_metrics(job: Job, group: TrialGroup, rewards: list[str]) -> RecordedMetrics:
    recorded = RecordedMetrics()
    stats = job.result.stats.evals.get(group.eval_key) if job.result.stats else None
    covers_other_groups = sum(job_group.eval_key == group.eval_key for job_group in job.groups.values()) > 1
    if stats is None or covers_other_groups or not job.is_finished or not rewards:
        return recorded
    # Harbor lists the dataset's metrics and then the job's. The job's config.json has only the types of the latter.
    job_types = [metric.type for metric in job.config.metrics] if job.config else []
    dataset_types = ["mean"] * (len(stats.metrics) - len(job_types))
    for entry, metric_type in zip(stats.metrics, dataset_types + job_types, strict=False):
        for key, raw_value in entry.items():
            if (value := to_score_value(raw_value)) is None:
                continue
            # A built-in metric is keyed by its type if there is one reward, and otherwise by reward.
            reward, aggregate = (rewards[0], key) if len(rewards) == 1 and key in _AGGREGATES else (key, metric_type)
            if reward not in rewards:
                recorded.others[key] = value
            elif aggregate == "mean":
                recorded.means.setdefault(reward, value)
            else:
                recorded.others[f"{reward}.{aggregate}"] = value
    return recorded
