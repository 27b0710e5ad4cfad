"""Builds the response of a head-to-head, which the suite gate extends."""

from collections.abc import Callable
from typing import Any

from everdict.core.formatting import format_metric_value, format_quantity
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.verdicts import VERDICT_PHRASES, ComparisonResult, describe_unbounded_loss, format_evidence
from leaderboard.domain.versus import VersusResult
from leaderboard.schemas.versus import UnmatchedEntry, VersusCell, VersusDataset, VersusResponse


def get_difference_fields(result: ComparisonResult, spec: ScoreSpec) -> dict[str, Any]:
    """Return the fields of `Difference`."""
    return {
        "verdict": result.verdict,
        "reason": result.reason,
        "metric": spec.metric,
        "scale": spec.scale,
        "lower_is_better": spec.lower_is_better,
        "delta": result.delta,
        "interval": result.interval,
        "p": result.p_value,
        "margin": result.margin,
        "baseline_score": result.baseline_score,
        "candidate_score": result.candidate_score,
        "shared_cases": result.shared_case_count,
    }


def build_versus_response(
    selectors: tuple[str, str],
    suite: str | None,
    versus: VersusResult,
    cells: list[VersusCell],
    unmatched: list[UnmatchedEntry],
) -> VersusResponse:
    datasets = []
    for dataset in versus.datasets:
        fields = get_difference_fields(dataset.result, dataset.spec)
        if dataset.factor is None and dataset.scores.is_comparable:
            fields["reason"] = dataset.find_scale_error()
        datasets.append(
            VersusDataset(
                **fields,
                id=dataset.entry.id,
                weight=dataset.weight,
                factor=dataset.factor,
                significant=dataset.is_significant,
            )
        )
    response = VersusResponse(
        **get_difference_fields(versus.result, versus.spec),
        baseline=selectors[0],
        candidate=selectors[1],
        suite=suite,
        summary="",
        datasets=datasets,
        cells=cells,
        unmatched=unmatched,
    )
    response.summary = describe_versus(response)
    return response


def describe_versus(versus: VersusResponse, quote_text: Callable[[object], str] = str) -> str:
    """Return the verdict and its evidence in words. `quote_text` wraps the parts that contain user text."""
    if versus.verdict == "not_comparable":
        return f"These harnesses cannot be compared: {quote_text(versus.reason)}."
    metric, scale = versus.metric, versus.scale
    before, after = (
        format_metric_value(score, metric, scale) for score in (versus.baseline_score, versus.candidate_score)
    )
    included = [dataset for dataset in versus.datasets if dataset.factor]
    scope = quote_text(included[0].id) if len(included) == 1 else format_quantity(len(included), "dataset")
    sentences = [
        f"{VERDICT_PHRASES[versus.verdict]}: {quote_text(metric) if metric else 'the overall score'} went from "
        f"{before} to {after} on {format_quantity(versus.shared_cases, 'case')} of {scope} "
        f"({format_evidence(versus)})."
    ]
    regressed = [dataset.id for dataset in versus.datasets if dataset.significant and dataset.verdict == "regressed"]
    if regressed and len(versus.datasets) > 1:
        sentences.append(f"It regressed on {', '.join(map(quote_text, regressed))}, after Holm's correction.")
    if versus.verdict == "no_worse":
        sentences += describe_unbounded_loss(versus)
    return " ".join(sentences)
