"""The rule that every write path applies before one run replaces another: a more complete result is never destroyed."""

from everdict.core.formatting import format_quantity
from scorecards.domain.scoring import ScoredRun
from scorecards.domain.statistics import has_min_coverage
from scorecards.schemas.runs import RunResponse, RunStatus, find_metric


def find_reason_to_keep(
    stored: RunResponse, incoming: ScoredRun, importer_version: int = 0, is_content_addressed: bool = False
) -> str | None:
    """Return why `stored` must not be replaced by `incoming`, or None if it can be.

    A later importer can correctly find fewer scores than an earlier one. If the run is identified by its content, the
    source is known to be the same, so it can also find fewer attempts.
    """
    is_reread = importer_version > stored.importer_version
    if is_reread and is_content_addressed and not incoming.summary_only:
        return None
    if stored.status == RunStatus.SUCCEEDED and incoming.status == RunStatus.FAILED:
        return "the stored run succeeded, and this copy failed or is unfinished"
    if stored.status == RunStatus.RUNNING and stored.attempts and incoming.status == RunStatus.FAILED:
        return "the stored run is still running, and this copy failed or is unfinished"
    if incoming.summary_only and stored.attempts:
        return "the stored run has per-case results, and this copy has only a summary"
    if incoming.attempt_count < stored.attempts:
        return _describe_shortfall("has", stored.attempts, incoming.attempt_count, "attempt")
    stored_case_count = stored.cases + stored.off_roster_cases
    incoming_case_count = incoming.case_count + incoming.off_roster_case_count
    if incoming_case_count < stored_case_count and not stored.summary_only:
        return _describe_shortfall("has", stored_case_count, incoming_case_count, "case")
    if stored.status != RunStatus.SUCCEEDED:
        return None
    return _find_missing_traces(stored, incoming) if is_reread else _find_missing_results(stored, incoming)


def _find_missing_traces(stored: RunResponse, incoming: ScoredRun) -> str | None:
    if stored.models and stored.models.observed and not (incoming.models and incoming.models.observed):
        return "the stored run has traces with model calls, and this copy has none"
    return None


def _find_missing_results(stored: RunResponse, incoming: ScoredRun) -> str | None:
    """A corrected copy may rename a metric, or leave a few more attempts unscored."""
    if stored_summary := stored.headline_summary:
        summary = find_metric(incoming.summary, stored.headline) or find_metric(incoming.summary, incoming.headline)
        scored_count = summary.count if summary else 0
        if not has_min_coverage(scored_count, stored_summary.count):
            return _describe_shortfall("scored", stored_summary.count, scored_count, "case")
    if stored.summary_only and not incoming.summary_only:
        return None  # per-case results are worth more than a summary's other metrics
    if reason := _find_missing_traces(stored, incoming):
        return reason
    # An estimated cost is not submitted data, and disappears if the model is corrected to one without a price.
    stored_metric_count = sum(not item.estimated for item in stored.summary)
    if len(incoming.summary) < stored_metric_count:
        return _describe_shortfall("has", stored_metric_count, len(incoming.summary), "metric")
    return None


def _describe_shortfall(verb: str, stored_count: int, incoming_count: int, noun: str) -> str:
    return f"the stored run {verb} {format_quantity(stored_count, noun)}, and this copy {verb} {incoming_count:,}"
