"""Computes everything that is stored about a run. Every write path calls `score_run`, which has no side effects."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from msgspec import structs

from everdict.core.errors import FieldError
from everdict.core.limits import LIMITS
from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest
from scorecards.domain.attempts import PreparedAttempt
from scorecards.domain.blobs import KEYS_BLOB, encode_case_details, encode_header, encode_score_table
from scorecards.domain.columns import MetricColumn, ScoreTable, build_score_table, count_failures
from scorecards.domain.dataset_rules import (
    DatasetRules,
    Directions,
    collect_directions,
    compute_roster_digest,
    validate_case_ids,
)
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.pricing import PriceTable
from scorecards.domain.statistics import summarize_column, summarize_reported_metric
from scorecards.domain.usage import average_usage_by_model
from scorecards.domain.validation import get_declared_case_ids, validate_metric_names
from scorecards.schemas.attempts import AttemptRecord, ComputedUsage, ModelUsage
from scorecards.schemas.ingest import (
    Blame,
    Failure,
    HarnessSpec,
    ModelResolution,
    ReportedMetric,
    RunHeader,
    Score,
)
from scorecards.schemas.runs import MetricSummary, RunStatus

UNLISTED_FAILURE = Failure("agent", "not among the results")


@dataclass(frozen=True)
class ScoringContext:
    """Everything outside a run that its scores depend on."""

    rules: DatasetRules
    model_resolver: ModelResolver
    price_table: PriceTable


@dataclass(frozen=True, kw_only=True)
class ScoredRun:
    status: RunStatus
    error: str
    summary: list[MetricSummary]
    headline: str | None
    case_count: int
    off_roster_case_count: int
    attempt_count: int
    failure_counts: dict[Blame, int]
    summary_only: bool
    stopped_early: bool
    models: ModelResolution | None
    usage_by_model: list[ModelUsage]
    usage_models: list[str]
    reported_directions: Directions
    declared_roster_digest: str
    lower_is_better_metrics: list[str]
    scored_roster_digest: str
    # For `unlisted="failed"`: the generated attempts to store, and the cases of stored ones to delete.
    added_attempts: list[PreparedAttempt]
    removed_case_ids: list[str]
    blobs: dict[str, bytes]

    @property
    def attempt_keys_hash(self) -> str:
        return "" if self.summary_only else compute_digest(self.blobs[KEYS_BLOB])


def score_run(
    header: RunHeader,
    records: Sequence[AttemptRecord],
    context: ScoringContext,
    *,
    reported_summary: Sequence[ReportedMetric] | None = None,
    error: str | None = None,
) -> ScoredRun:
    """Score a finished run from `records`, or a summary-only run from `reported_summary`. `error` marks it as failed.

    The result depends only on the arguments, so rescoring a stored run gives what a new ingest of it would.
    """
    has_succeeded, rules = error is None, context.rules
    reported_directions = collect_directions(reported_summary or iterate_scores(records))
    reported_directions = collect_directions(header.run_scores or (), reported_directions)
    # A failed run declares no dataset rules.
    lower_is_better_metrics = rules.list_lower_is_better_metrics(reported_directions if has_succeeded else {})
    declared_case_ids = get_declared_case_ids(header) if has_succeeded else None
    declared_roster_digest = compute_roster_digest(declared_case_ids) if declared_case_ids else ""
    roster = rules.get_roster(declared_case_ids)

    added_attempts: list[PreparedAttempt] = []
    removed_case_ids: list[str] = []
    # A run that failed or stopped early did not fail the cases that it never reached.
    if header.unlisted and roster and has_succeeded and not reported_summary and not header.early_stop:
        records, added_attempts, removed_case_ids = _fill_unlisted_cases(records, roster)

    blobs, off_roster_case_count, failure_counts = encode_header(header), 0, {}
    if reported_summary:
        summary = [summarize_reported_metric(reported) for reported in reported_summary]
        case_count = max(reported.count for reported in reported_summary)
    else:
        run_scores = {reported.metric: reported for reported in header.run_scores or ()}
        case_headline = None if header.headline in run_scores else header.headline
        full_table = build_score_table(records, lower_is_better_metrics, case_headline)
        table = select_scored_cases(full_table, roster, rules.excluded_case_ids)
        summary, case_count = summarize_table(table, records), len(table.keys.case_ids)
        off_roster_case_count = len(full_table.keys.case_ids) - case_count
        summary += _add_run_scores(table, run_scores, is_valid=not off_roster_case_count)
        blobs |= encode_score_table(table) | encode_case_details(records)
        failure_counts = count_failures(table.blames)
        if off_roster_case_count and not header.headline:  # the roster must not change which metric is the headline
            header = structs.replace(header, headline=select_headline(summarize_table(full_table, records)))

    resolver = context.model_resolver
    breakdowns = [record.computed_usage.by_model for record in records if record.computed_usage.by_model]
    models = resolver.resolve_models(header.harness.id, header.harness.model, _count_calls(records))
    usage_models = _list_usage_models(records)
    models.observed = sorted({*models.observed, *usage_models})  # totals by model have no call counts
    return ScoredRun(
        status=RunStatus.SUCCEEDED if has_succeeded else RunStatus.FAILED,
        error=(error or "").encode(errors="replace").decode().replace("\0", "\ufffd"),
        summary=summary,
        headline=header.headline or select_headline(summary),
        case_count=case_count,
        off_roster_case_count=off_roster_case_count,
        attempt_count=len(records),
        failure_counts=failure_counts,
        summary_only=bool(reported_summary),
        stopped_early=has_succeeded and header.early_stop is not None,
        models=header.restored.models if header.restored else models,
        usage_by_model=average_usage_by_model(breakdowns, resolver),
        usage_models=usage_models,
        reported_directions=reported_directions,
        declared_roster_digest=declared_roster_digest,
        lower_is_better_metrics=lower_is_better_metrics,
        scored_roster_digest=rules.roster_digest or declared_roster_digest,
        added_attempts=added_attempts,
        removed_case_ids=removed_case_ids,
        blobs=blobs,
    )


def select_scored_cases(table: ScoreTable, roster: Collection[str], excluded_case_ids: Collection[str]) -> ScoreTable:
    """An empty `roster` admits every case."""
    if not (roster or excluded_case_ids):
        return table
    return table.select_cases(set(roster or table.keys.case_ids).difference(excluded_case_ids))


def _add_run_scores(
    table: ScoreTable, run_scores: Mapping[str, ReportedMetric], *, is_valid: bool
) -> list[MetricSummary]:
    """Add an unscored column for each run-level score, and return their summaries.

    Such a score cannot be recomputed without some of its cases, so it is unknown unless `is_valid`.
    """
    summaries = []
    for metric, reported in run_scores.items():
        if metric not in table.columns:  # per-case values take precedence
            table.columns[metric] = MetricColumn.build_unscored(len(table.keys.trials))
            summary = structs.replace(summarize_reported_metric(reported), interval=None, run_level=True)
            summaries.append(summary if is_valid else structs.replace(summary, count=0, mean=None, pass_rate=None))
    return summaries


def iterate_scores(records: Iterable[AttemptRecord]) -> Iterator[Score]:
    return (score for record in records for score in record.scores)


def _fill_unlisted_cases(
    records: Sequence[AttemptRecord], roster: Collection[str]
) -> tuple[list[AttemptRecord], list[PreparedAttempt], list[str]]:
    """Give each roster case without a record a failed attempt, and drop those generated for an earlier roster.

    Returns all records, the new attempts, and the cases of the dropped attempts.
    """
    submitted_case_ids = {record.case_id for record in records if record.failure != UNLISTED_FAILURE or record.scores}
    recorded_case_ids = {record.case_id for record in records}
    removed_case_ids = recorded_case_ids.difference(submitted_case_ids, roster)
    added = [
        AttemptRecord(case_id, 0, ComputedUsage(), failure=UNLISTED_FAILURE)
        for case_id in sorted(set(roster) - recorded_case_ids)
    ]
    return (
        [record for record in records if record.case_id not in removed_case_ids] + added,
        [PreparedAttempt(record, encode_json(record).decode()) for record in added],
        sorted(removed_case_ids),
    )


class AttemptRules(NamedTuple):
    """The part of a run's header that preparing and validating its attempts needs."""

    harness: HarnessSpec
    is_restored: bool
    declared_case_ids: frozenset[str]

    @classmethod
    def from_header(cls, header: RunHeader) -> Self:
        return cls(header.harness, bool(header.restored), frozenset(get_declared_case_ids(header) or ()))


def validate_attempts(run: AttemptRules, records: Sequence[AttemptRecord], rules: DatasetRules) -> None:
    """Reject new attempts with too many metrics, or off the roster. A restored run may predate its roster."""
    metrics = {score.metric for score in iterate_scores(records)}
    LIMITS.enforce_limit("metrics", len(metrics), "the number of metrics")
    if not run.is_restored:
        validate_metric_names(metrics)
        validate_case_ids(rules.get_roster(run.declared_case_ids), records)


def validate_run(header: RunHeader, scored_run: ScoredRun, rules: DatasetRules) -> None:
    """Reject a new run that succeeded but contradicts the dataset's rules or cannot be ranked."""
    LIMITS.enforce_limit("attempts", scored_run.attempt_count, "the number of attempts")
    if scored_run.status != RunStatus.SUCCEEDED:
        return
    if not header.restored:
        rules.validate_directions(scored_run.reported_directions)
        if not scored_run.summary_only:
            validate_unlisted(header, rules)
    if not scored_run.attempt_count and not scored_run.summary_only:
        raise FieldError("traces", "a run that succeeded needs at least one attempt")
    metrics = [summary.metric for summary in scored_run.summary]
    if scored_run.headline is not None and scored_run.headline not in metrics:
        listed = ", ".join(metrics[:10])
        raise FieldError("headline", f"{scored_run.headline!r} is not among the run's metrics ({listed})")


def validate_unlisted(header: RunHeader, rules: DatasetRules) -> None:
    if header.unlisted and not rules.roster_digest and header.dataset.cases is None:
        reason = f"{header.dataset.id} has no roster to determine which cases failed; specify dataset.cases"
        raise FieldError("unlisted", reason, options=["cases"])


def summarize_table(table: ScoreTable, records: Iterable[AttemptRecord]) -> list[MetricSummary]:
    is_cost_estimated = any(
        not any(score.metric == "usd" and score.value is not None for score in record.scores)
        for record in records
        if record.computed_usage.estimated
    )
    keys = table.keys
    return [
        summarize_column(metric, column, keys.case_indices, keys.case_ids, is_cost_estimated and metric == "usd")
        for metric, column in table.columns.items()
    ]


def select_headline(summaries: Sequence[MetricSummary]) -> str | None:
    """Return the first metric with a pass rate, or else the first metric."""
    with_pass_rate = [summary for summary in summaries if summary.pass_rate is not None]
    return next((summary.metric for summary in with_pass_rate or summaries), None)


def select_case_metric(summaries: Sequence[MetricSummary], metric: str | None) -> str | None:
    """Return `metric`, or if it is a run-level score, the metric that stands for it where cases are needed."""
    if not any(summary.run_level and summary.metric == metric for summary in summaries):
        return metric
    return select_headline([summary for summary in summaries if not summary.run_level]) or metric


def _list_usage_models(records: Iterable[AttemptRecord]) -> list[str]:
    totals = (record.reported_usage.by_model or () for record in records if record.reported_usage)
    return sorted({item.model for items in totals for item in items if item.model})


def _count_calls(records: Iterable[AttemptRecord]) -> Mapping[str, int]:
    call_counts: Counter[str] = Counter()
    for record in records:
        if record.computed_usage.calls:
            for model, count in record.computed_usage.calls.items():
                call_counts[model] += count
    return call_counts
