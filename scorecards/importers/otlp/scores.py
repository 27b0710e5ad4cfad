"""Reads an attempt's scores from the attributes and events of its spans."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from everdict.core.errors import InvalidInputError
from scorecards.importers.otlp.conventions import find_text
from scorecards.importers.otlp.spans import Attributes, Span, try_parse_json
from scorecards.importers.values import merge_scores, parse_passed
from scorecards.schemas.ingest import MAX_SCORE_MAGNITUDE, Score

_SCORE_PREFIX = "everdict.score."
_OPENINFERENCE_NAME = re.compile(
    r"((?:trace\.|session\.)?(?:evaluations|annotations)\.\d+\.(?:evaluation|annotation))\.name"
)


def extract_scores(spans: list[Span]) -> list[Score]:
    """Return one score per metric, sorted by metric."""
    scores_by_metric: defaultdict[str, list[Score]] = defaultdict(list)
    for span in spans:
        for attributes in (span.attributes, *(event.attributes for event in span.events)):
            for score in _iterate_scores(attributes):
                scores_by_metric[score.metric].append(score)
    return [merge_scores(scores_by_metric[metric]) for metric in sorted(scores_by_metric)]


def _iterate_scores(attributes: Attributes) -> Iterator[Score]:
    for name, value in attributes.items():
        score = None
        if name.startswith(_SCORE_PREFIX):
            score = _parse_score(name.removeprefix(_SCORE_PREFIX), value)
            if score.detail:
                raise InvalidInputError(f"{name[:80]} is {score.detail[:40]!r}; a score must be a number or a boolean")
        elif name == "gen_ai.evaluation.name":
            score = _parse_evaluation(attributes, "gen_ai.evaluation", "score.value", "score.label")
        # The suffix test avoids a regex match for most attributes.
        elif name.endswith("tion.name") and (match := _OPENINFERENCE_NAME.fullmatch(name)):
            score = _parse_evaluation(attributes, match[1], "score", "label")
        if score:
            yield score


def _parse_evaluation(attributes: Attributes, prefix: str, value_key: str, label_key: str) -> Score | None:
    metric = find_text(attributes, f"{prefix}.name")
    if metric is None:
        return None
    score = _parse_score(metric, attributes.get(f"{prefix}.{value_key}"))
    label = find_text(attributes, f"{prefix}.{label_key}")
    if label and (passed := parse_passed(label)) is not None:
        score.passed = passed
        label = None
    detail_parts = (score.detail, label, find_text(attributes, f"{prefix}.explanation"))
    score.detail = ": ".join(filter(None, detail_parts)) or None
    return score


def _parse_score(metric: str, raw_value: Any) -> Score:
    """A value that is not a number, a boolean or a pass or fail word becomes the detail of an unscored metric."""
    value = try_parse_json(raw_value)
    if isinstance(value, str) and (passed := parse_passed(value)) is not None:
        return Score(metric, passed=passed)
    if isinstance(value, bool):
        return Score(metric, passed=value)
    if isinstance(value, int | float):
        if abs(value) > MAX_SCORE_MAGNITUDE:
            raise InvalidInputError(f"the score {metric[:80]!r} must be a finite number")
        return Score(metric, float(value))
    return Score(metric, detail=None if value is None else str(value))
