"""The header of an Inspect log: the run's configuration, and the aggregates that Inspect recorded."""

from datetime import datetime
from typing import Any

from msgspec import Raw, Struct, field

from everdict.core.utils import to_text
from scorecards.importers.controls import Controls, build_controls, find_reasoning_effort
from scorecards.importers.inspect_ai.events import ErrorInfo, ModelUsage
from scorecards.importers.inspect_ai.models import LogModels, is_agent_role
from scorecards.importers.inspect_ai.results import Aggregate, EvalResults, EvalScore, SampleReductions
from scorecards.schemas.ingest import DatasetSpec, HarnessSpec, ReportedMetric, RunRequest

_LIMIT_NAMES = (
    "message_limit",
    "max_messages",
    "token_limit",
    "turn_limit",
    "time_limit",
    "working_limit",
    "cost_limit",
)
# Settings with these suffixes affect how requests are sent, not what the model returns.
_TRANSPORT_SUFFIXES = ("retries", "timeout", "connections", "batch", "cache", "cache_prompt")
_ERRORS_BY_STATUS = {"started": "the evaluation had not finished", "cancelled": "the evaluation was cancelled"}


class EvalDataset(Struct):
    samples: int | None = None


class EvalScorer(Struct):
    name: str
    options: dict[str, Any] | None = None


class EvalSpec(Struct):
    task: str
    run_id: str
    task_id: str = ""
    model: str | None = None
    created: datetime | None = None
    task_version: str | int | float | None = None
    task_args: dict[str, Any] | None = None
    solver: str | None = None
    dataset: EvalDataset = field(default_factory=EvalDataset)
    model_base_url: str | None = None
    model_args: dict[str, Any] | None = None
    model_generate_config: dict[str, Any] | None = None
    model_roles: dict[str, Any] | None = None
    config: dict[str, Any] = {}
    packages: dict[str, str] = {}
    scorers: list[EvalScorer] | None = None


class EvalPlanStep(Struct):
    solver: str
    params: dict[str, Any] | None = None


class EvalPlan(Struct):
    steps: list[EvalPlanStep] = []
    config: dict[str, Any] = {}


class EvalStats(Struct):
    model_usage: dict[str, ModelUsage] = {}


class EvalLog(Struct):
    eval: EvalSpec
    status: str = "started"
    plan: EvalPlan = field(default_factory=EvalPlan)
    results: EvalResults | None = None
    stats: EvalStats = field(default_factory=EvalStats)
    error: ErrorInfo | None = None
    samples: list[Raw] | None = None
    reductions: list[SampleReductions] | None = None

    @property
    def completed_sample_count(self) -> int:
        return (self.results.completed_samples or 0) if self.results else 0

    @property
    def generate_config(self) -> dict[str, Any]:
        return (self.eval.model_generate_config or {}) | self.plan.config

    def list_scores(self) -> list[EvalScore]:
        return self.results.list_scores() if self.results else []

    def list_aggregates(self) -> list[Aggregate]:
        return self.results.list_aggregates() if self.results else []

    def list_reductions(self) -> list[SampleReductions]:
        return self.reductions or (self.results and self.results.sample_reductions) or []

    def find_judge_model(self) -> str | None:
        scorer_options = [scorer.options for scorer in self.eval.scorers or ()]
        scorer_options += [score.params for score in self.list_scores()]
        candidates = [
            value for options in scorer_options for name, value in (options or {}).items() if name.endswith("model")
        ]
        candidates.append((self.eval.model_roles or {}).get("grader"))
        return next(filter(None, map(_extract_model_name, candidates)), None)


def _extract_model_name(value: Any) -> str | None:
    """Inspect writes a model as a name, as an object with a `model` key, or as a list of those."""
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("model")
    return value if isinstance(value, str) else None


def build_log_models(log: EvalLog) -> LogModels:
    spec = log.eval
    models = [_extract_model_name(model) for role, model in (spec.model_roles or {}).items() if not is_agent_role(role)]
    other_party_models = frozenset(filter(None, [*models, log.find_judge_model()]))
    return LogModels(spec.model, spec.model_base_url, _find_service_tier(log), other_party_models)


def _find_service_tier(log: EvalLog) -> str | None:
    if log.generate_config.get("batch"):
        return "batch"
    sections = (log.eval.model_args, log.generate_config.get("extra_body"))
    tiers = (section.get("service_tier") for section in sections if isinstance(section, dict))
    return next((tier for tier in tiers if isinstance(tier, str)), None)


def build_run(log: EvalLog) -> RunRequest:
    spec = log.eval
    generate_config = log.generate_config
    dataset_version = None if spec.task_version is None else to_text(spec.task_version)
    model = None if spec.model == "none/none" else spec.model
    return RunRequest(
        DatasetSpec(spec.task, dataset_version, spec.dataset.samples or None),
        HarnessSpec("inspect", spec.packages.get("inspect_ai"), model, _build_variant(log, generate_config)),
        created_at=spec.created,
        judge_model=log.find_judge_model(),
        controls=_build_log_controls(log, generate_config),
        source_id=f"inspect:{spec.run_id}:{spec.task_id or spec.task}",
        error=_find_run_error(log),
    )


def _build_variant(log: EvalLog, generate_config: dict[str, Any]) -> str | None:
    solvers = [log.eval.solver] if log.eval.solver else [step.solver for step in log.plan.steps]
    solver_chain = "+".join(solver.rpartition("/")[2] for solver in solvers)[:200]
    parts = (None if solver_chain == "generate" else solver_chain, find_reasoning_effort(generate_config))
    return ", ".join(filter(None, parts)) or None


def _build_log_controls(log: EvalLog, generate_config: dict[str, Any]) -> Controls:
    spec = log.eval
    roles = {role: _extract_model_name(model) for role, model in (spec.model_roles or {}).items() if role != "grader"}
    settings = {
        "plan": [[step.solver, build_controls(step.params or {})] for step in log.plan.steps] or "none",
        "task": spec.task_args,
        "model": spec.model_args,
        "roles": roles,
        "generate": {name: value for name, value in generate_config.items() if not name.endswith(_TRANSPORT_SUFFIXES)},
        **{name: spec.config.get(name) for name in _LIMIT_NAMES},
    }
    return build_controls(settings)


def _find_run_error(log: EvalLog) -> str | None:
    if log.status == "success":
        return None
    if log.status in _ERRORS_BY_STATUS:
        return _ERRORS_BY_STATUS[log.status]
    return log.error.message if log.error and log.error.message else "the evaluation ended in an error"


def build_summary(log: EvalLog) -> list[ReportedMetric]:
    """Return the aggregates of a log that has no samples, starting with the headline."""
    epochs, attempt_count = log.eval.config.get("epochs"), log.completed_sample_count
    case_count = attempt_count // (epochs if isinstance(epochs, int) and epochs > 0 else 1)
    summary = []
    for aggregate in log.list_aggregates():
        scored_count = aggregate.score.scored_samples or case_count or log.eval.dataset.samples or 0
        if scored_count > 0:
            summary.append(ReportedMetric(aggregate.metric, scored_count, aggregate.value, aggregate.pass_rate))
    if summary and 0 < case_count <= attempt_count < 2**31:
        scored_metrics = {reported.metric for reported in summary}
        summary += [
            ReportedMetric(metric, case_count, total / attempt_count)
            for metric, total in _get_usage_totals(log).items()
            if total and metric not in scored_metrics
        ]
    return summary


def _get_usage_totals(log: EvalLog) -> dict[str, float | None]:
    """Return the model's tokens and cost, unless it was also the judge or another party: Inspect records their sum."""
    is_default_judge = not log.find_judge_model() and any("model_graded" in score.metric for score in log.list_scores())
    is_shared = is_default_judge or log.eval.model in build_log_models(log).other_party_models
    model_usage = log.stats.model_usage.get(log.eval.model or "")
    if model_usage is None or is_shared:
        return {}
    usage = model_usage.to_usage()
    return {"tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0), "usd": usage.usd}
