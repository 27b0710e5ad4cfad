"""Conversion of the scores and timestamps that evaluation tools write."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Any

from everdict.core.utils import make_aware
from scorecards.schemas.ingest import MAX_SCORE_MAGNITUDE, Score

_PASS_WORDS = (
    "true", "yes", "y", "t", "pass", "passed", "ok", "success", "succeeded", "correct", "resolved", "solved",
    "wahr", "ja", "vrai", "oui", "verdadero", "sí", "✓", "✔", "✅",
)  # fmt: skip
_FAIL_WORDS = (
    "false", "no", "n", "f", "fail", "failed", "failure", "incorrect", "wrong", "unresolved", "unsolved",
    "falsch", "nein", "faux", "non", "falso", "✗", "✘", "❌",
)  # fmt: skip
_PASSED_BY_WORD = dict.fromkeys(_PASS_WORDS, True) | dict.fromkeys(_FAIL_WORDS, False)


def parse_passed(word: str) -> bool | None:
    """Return True for a word that means pass, False for one that means fail, and None for any other text."""
    return _PASSED_BY_WORD.get(word.strip().casefold().removesuffix("\N{VARIATION SELECTOR-16}"))


def is_pass_fail_word(word: str) -> bool:
    return parse_passed(word) is not None


@dataclass
class BinaryMetricDetector:
    """Finds the metrics of a run whose values are all 0 or 1.

    Only those get `passed`. With partial credit, the pass rate would be lower than the mean that the tool reports.
    """

    _is_binary: dict[str, bool] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        """Every metric, binary or not, in the order first added."""
        return list(self._is_binary)

    def add_value(self, metric: str, value: float | None) -> None:
        self._is_binary[metric] = self._is_binary.get(metric, True) and value in (0, 1, None)

    def infer_passed(self, metric: str, value: float | None) -> bool | None:
        """Return whether `value` is a pass, or None if `metric` is not binary. Call it after adding every value."""
        return value == 1 if value is not None and self._is_binary[metric] else None


def to_score_value(value: Any) -> float | None:
    """Return `value` as a float, or None if it is not a number in the range of a score."""
    return float(value) if isinstance(value, int | float) and abs(value) <= MAX_SCORE_MAGNITUDE else None


def merge_scores(scores: list[Score]) -> Score:
    """Merge scores of one metric. The result has the mean of the values, and passes if every score passes."""
    values = [score.value for score in scores if score.value is not None]
    outcomes = [score.passed for score in scores if score.passed is not None]
    return Score(
        scores[0].metric,
        value=fmean(values) if values else None,
        passed=all(outcomes) if outcomes else None,
        detail="\n".join(dict.fromkeys(score.detail for score in scores if score.detail)) or None,
    )


def sum_known(values: Iterable[float | None]) -> float | None:
    """Return the sum of the values that are not None, or None if there are none."""
    known_values = [value for value in values if value is not None]
    return sum(known_values) if known_values else None


def compute_duration(start: datetime | None, end: datetime | None) -> float | None:
    """Return the seconds from `start` to `end`, or None if either is missing or `end` is earlier."""
    if start is None or end is None:
        return None
    seconds = (make_aware(end) - make_aware(start)).total_seconds()
    return None if seconds < 0 else seconds
