"""Masks credentials in parts of a response. The arguments may be cached or stored, so they are not modified."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from everdict.core.masking import Masker
from scorecards.schemas.ingest import Failure, Score
from scorecards.schemas.runs import MetricSummary, Reliability


def mask_reliability(reliability: Reliability | None, masker: Masker) -> Reliability | None:
    if reliability is None or not reliability.flaky_cases:
        return reliability
    return replace(reliability, flaky_cases=masker.mask_names(reliability.flaky_cases))


def mask_summaries(summaries: Sequence[MetricSummary], masker: Masker) -> list[MetricSummary]:
    return [
        replace(summary, reliability=mask_reliability(summary.reliability, masker)) if summary.reliability else summary
        for summary in summaries
    ]


def mask_scores(scores: Sequence[Score], masker: Masker) -> list[Score]:
    return [
        replace(
            score,
            detail=score.detail and masker.mask_text(score.detail),
            grader_id=score.grader_id and masker.mask_name(score.grader_id),
        )
        for score in scores
    ]


def mask_run_controls(controls: Mapping[str, str], masker: Masker) -> dict[str, str]:
    """Mask the names of `controls` as well as their values."""
    return {masker.mask_name(name): value for name, value in masker.mask_controls(controls).items()}


def mask_failure(failure: Failure | None, masker: Masker) -> Failure | None:
    return replace(failure, message=masker.mask_text(failure.message)) if failure and failure.message else failure
