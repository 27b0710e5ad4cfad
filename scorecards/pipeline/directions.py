"""Gives each imported metric its direction: the user's, else the file's, else the one that its name implies."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from scorecards.importers.base import ParsedRun
from scorecards.importers.metric_names import infer_lower_is_better
from scorecards.schemas.ingest import DERIVED_METRICS, AttemptRequest, ReportedMetric, Score


def apply_directions(
    parsed: ParsedRun, stated_directions: Mapping[str, bool], get_stored_directions: Callable[[], Mapping[str, bool]]
) -> set[str]:
    """Set `lower_is_better` in place. An inferred direction never contradicts the one that the dataset has.

    Returns the lower-is-better metrics. The set is complete once `parsed.attempts` has been consumed.
    """
    lower_is_better_metrics: set[str] = set()
    directions = {metric.casefold(): is_lower for metric, is_lower in stated_directions.items()}

    def set_directions(scores: Iterable[Score | ReportedMetric]) -> None:
        for score in scores:
            if directions and score.metric.casefold() in directions:
                score.lower_is_better = directions[score.metric.casefold()]
            elif (
                score.lower_is_better is None
                and infer_lower_is_better(score.metric)
                and score.metric not in DERIVED_METRICS
                and score.metric not in parsed.higher_is_better_metrics
                and get_stored_directions().get(score.metric, True)
            ):
                score.lower_is_better = True
            if score.lower_is_better:
                lower_is_better_metrics.add(score.metric)

    def iterate_attempts(attempts: Iterable[AttemptRequest]) -> Iterator[AttemptRequest]:
        for attempt in attempts:
            set_directions(attempt.scores or ())
            yield attempt

    for reported_metrics in (parsed.run.summary, parsed.run.run_scores, parsed.fallback_summary):
        set_directions(reported_metrics or ())
    attempts = iterate_attempts(parsed.attempts)
    parsed.attempts = list(attempts) if isinstance(parsed.attempts, list) else attempts
    return lower_is_better_metrics
