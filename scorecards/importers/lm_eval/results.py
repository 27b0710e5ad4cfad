"""The results file of lm-evaluation-harness: each task's configuration and aggregates."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import convert_value
from scorecards.importers.controls import build_controls, find_reasoning_effort, find_version
from scorecards.importers.values import to_score_value
from scorecards.schemas.ingest import DatasetSpec, HarnessSpec, ReportedMetric, RunRequest

NO_FILTER = "none"
_PASS_RATE_METRIC = re.compile(r"acc|exact_match|em$|pass@1|pass_at_1|prompt_level|math_verify")
_PREDICT_ONLY_METRIC = "bypass"  # always 999
_NON_METRIC_KEYS = ("sample_len", "samples")
_PROMPT_SETTINGS = ("description", "doc_to_text", "doc_to_choice", "doc_to_target", "output_type", "filter_list")
_MODEL_SETTINGS = (
    "revision", "dtype", "peft", "delta", "quantization", "load_in_4bit", "load_in_8bit", "max_length",
    "enable_thinking", "think_end_token", "reasoning_effort",
)  # fmt: skip


class SampleCounts(Struct):
    original: int | None = None  # in the dataset
    effective: int | None = None  # evaluated


class FilterConfig(Struct):
    name: str | None = None


class MetricConfig(Struct):
    metric: Any = None
    aggregation: Any = None


class TaskConfig(Struct):
    metric_list: list[MetricConfig] | None = None
    filter_list: list[FilterConfig] | None = None
    generation_kwargs: dict[str, Any] | None = None

    def is_declared_mean(self, metric: str) -> bool:
        return any(item.metric == metric and item.aggregation in ("mean", "nanmean") for item in self.metric_list or ())


# The field names and their order are hashed into the source id of a file that has no date.
class EvalConfig(Struct):
    model: str | None = None
    model_args: str | dict[str, Any] | None = None
    num_fewshot: int | None = None
    limit: float | None = None


class MetricKey(NamedTuple):
    metric: str
    filter_name: str


@dataclass
class Aggregate:
    """The recorded value of one metric under one filter."""

    key: MetricKey
    name: str  # the metric's name in Everdict
    value: float
    standard_error: float | None
    lower_is_better: bool | None

    def is_pass_rate(self, document_count: int) -> bool:
        """Return whether `value` is a fraction of whole documents, and not a mean of partial credit."""
        if not _PASS_RATE_METRIC.match(self.key.metric) or self.lower_is_better or not 0 <= self.value <= 1:
            return False
        return _is_near_integer(self.value * document_count)

    def infer_document_count(self) -> int | None:
        """Solve `standard_error = sqrt(p * (1 - p) / (n - 1))` for n. Early versions record no count."""
        if not self.standard_error or self.standard_error < 1e-6 or not 0 < self.value < 1:
            return None
        count = self.value * (1 - self.value) / self.standard_error**2 + 1
        return round(count) if _is_near_integer(count) and self.is_pass_rate(round(count)) else None


def _is_near_integer(value: float) -> bool:
    return abs(value - round(value)) < 0.01


class EvalResults(Struct):
    results: dict[str, dict[str, Any]]
    config: EvalConfig = field(default_factory=EvalConfig)
    configs: dict[str, dict[str, Any]] = {}
    versions: dict[str, str | int | float | None] = {}
    group_subtasks: dict[str, list[str]] = {}
    shot_counts: dict[str, int | None] = field(default={}, name="n-shot")
    sample_counts: dict[str, SampleCounts] = field(default={}, name="n-samples")
    higher_is_better: dict[str, dict[str, bool | None]] = {}
    model_name: str | None = None
    lm_eval_version: str | None = None
    date: Annotated[float, Meta(ge=0, le=1e11)] | None = None
    system_instruction_sha: str | None = None
    chat_template_sha: str | None = None
    fewshot_as_multiturn: bool | None = None

    def parse_model_args(self) -> dict[str, Any]:
        """Return `model_args`, which is an object or a string of the form `name=value,name=value`."""
        model_args = self.config.model_args or {}
        if isinstance(model_args, dict):
            return model_args
        assignments = (assignment.strip().partition("=") for assignment in model_args.split(","))
        return {name: value for name, _, value in assignments}

    def parse_task_config(self, task: str) -> TaskConfig:
        return convert_value(self.configs.get(task, {}), TaskConfig, path="configs")

    def count_samples(self, task: str) -> SampleCounts:
        """Return a task's counts, or for a group, the sums over the tasks in it and in its subgroups."""
        if task in self.sample_counts:
            return self.sample_counts[task]
        descendants: set[str] = set()
        stack = [task]
        while stack:
            children = set(self.group_subtasks.get(stack.pop(), ())) - descendants
            descendants |= children
            stack += children
        leaf_tasks = [name for name in descendants if name in self.sample_counts and not self.group_subtasks.get(name)]
        return SampleCounts(
            original=sum(self.sample_counts[name].original or 0 for name in leaf_tasks),
            effective=sum(self.sample_counts[name].effective or 0 for name in leaf_tasks),
        )

    def is_predict_only(self, task: str) -> bool:
        return any(name.partition(",")[0] == _PREDICT_ONLY_METRIC for name in self.results[task])

    def list_aggregates(self, task: str) -> list[Aggregate]:
        values: dict[MetricKey, float] = {}
        for name, raw_value in self.results[task].items():
            metric, _, filter_name = name.partition(",")
            value = to_score_value(raw_value)
            if value is not None and name not in _NON_METRIC_KEYS and metric.strip():
                values[MetricKey(metric, filter_name or NO_FILTER)] = value
        keys = [key for key in values if "_stderr" not in key.metric and key.metric != _PREDICT_ONLY_METRIC]
        has_several_filters = len({key.filter_name for key in keys}) > 1
        higher_is_better = self.higher_is_better.get(task, {})
        return [
            Aggregate(
                key=key,
                name=",".join(key) if has_several_filters and key.filter_name != NO_FILTER else key.metric,
                value=values[key],
                standard_error=values.get(MetricKey(f"{key.metric}_stderr", key.filter_name)),
                lower_is_better=True if higher_is_better.get(key.metric) is False else None,
            )
            for key in keys
        ]


def build_run(results: EvalResults, task: str, source_id: str) -> RunRequest:
    task_settings, model_args = results.configs.get(task, {}), results.parse_model_args()
    generation_kwargs = results.parse_task_config(task).generation_kwargs or {}
    shot_count = results.shot_counts.get(task, results.config.num_fewshot)
    effort = find_reasoning_effort(model_args | generation_kwargs)
    variant = ", ".join(filter(None, (f"{shot_count}-shot" if shot_count else None, effort)))
    # A function in a task's definition is written with its memory address, which differs between runs.
    prompt = re.sub(r" at 0x\w+", "", repr([task_settings.get(name) for name in _PROMPT_SETTINGS]))
    settings = {
        "backend": results.config.model or "unknown",
        "prompt": prompt if task_settings else None,
        "system_prompt": results.system_instruction_sha,
        "chat_template": results.chat_template_sha,
        "fewshot_as_multiturn": results.fewshot_as_multiturn if shot_count else None,
        "generate": generation_kwargs,
        "model": {name: model_args.get(name) for name in _MODEL_SETTINGS},
    }
    model = results.model_name or model_args.get("pretrained") or model_args.get("model") or model_args.get("engine")
    dataset_version = find_version(str(results.versions.get(task, "")).replace("None", ""))
    return RunRequest(
        DatasetSpec(task, dataset_version, results.count_samples(task).original or None),
        HarnessSpec("lm-eval", results.lm_eval_version, model if isinstance(model, str) else None, variant or None),
        created_at=datetime.fromtimestamp(results.date, UTC) if results.date else None,
        controls=build_controls(settings),
        source_id=source_id,
    )


def build_summary(aggregates: list[Aggregate], evaluated_count: int | None) -> list[ReportedMetric]:
    inferred_counts = (aggregate.infer_document_count() for aggregate in aggregates)
    document_count = evaluated_count or next(filter(None, inferred_counts), None)
    if not document_count or not 0 < document_count < 2**31:
        raise InvalidInputError("the number of scored documents is not recorded, and there is no samples file")
    return [
        ReportedMetric(
            aggregate.name,
            document_count,
            mean=aggregate.value,
            pass_rate=aggregate.value if aggregate.is_pass_rate(document_count) else None,
            lower_is_better=aggregate.lower_is_better,
        )
        for aggregate in aggregates
    ]
