"""A dataset's roster and metric directions, and how a run is validated against them."""

from collections.abc import Collection, Iterable, Mapping
from compression.zstd import decompress
from dataclasses import dataclass, field
from functools import lru_cache

from everdict.core.compression import compress_bytes
from everdict.core.errors import FieldError
from everdict.core.serialization import decode_json, encode_json
from everdict.core.utils import compute_digest
from scorecards.schemas.attempts import AttemptRecord
from scorecards.schemas.ingest import DERIVED_METRICS, ReportedMetric, Score

type Directions = dict[str, bool]  # metric -> whether lower is better

_BUILT_IN_DIRECTIONS = dict.fromkeys(DERIVED_METRICS, True)
_MAX_LISTED_CASE_IDS = 5


@dataclass(frozen=True)
class DatasetRules:
    """The rules of one dataset version. Two instances are equal if they score every run the same."""

    reported_directions: Directions = field(default_factory=dict)
    admin_directions: Directions = field(default_factory=dict)
    roster_digest: str | None = None
    excluded_case_ids: frozenset[str] = field(default=frozenset(), kw_only=True)
    encoded_roster: bytes | None = field(default=None, compare=False)
    dataset_id: int | None = field(default=None, compare=False)

    def get_roster(self, declared_case_ids: Collection[str] | None) -> frozenset[str]:
        """Return the stored roster, or else the one that the run declares. It is empty if there is none."""
        return _decode_roster_set(self.encoded_roster) if self.encoded_roster else frozenset(declared_case_ids or ())

    def is_changed_by(self, run_directions: Directions, declared_roster_digest: str) -> bool:
        """Return whether a run that declares these rules could change the dataset's."""
        has_other_roster = declared_roster_digest not in ("", self.roster_digest)
        return has_other_roster or not run_directions.items() <= self.reported_directions.items()

    def validate_directions(self, run_directions: Directions) -> None:
        directions = merge_directions(self.reported_directions, self.admin_directions)
        for metric, is_lower in run_directions.items():
            # A run may agree with earlier runs even where an admin has overridden them.
            if directions.get(metric, is_lower) != is_lower and self.reported_directions.get(metric) != is_lower:
                better = "lower" if directions[metric] else "higher"
                raise FieldError(
                    "lowerIsBetter", f"{better} is better for {metric!r} in this dataset; an admin can change that"
                )

    def list_lower_is_better_metrics(self, run_directions: Directions) -> list[str]:
        directions = run_directions | merge_directions(self.reported_directions, self.admin_directions)
        return sorted(metric for metric, is_lower in directions.items() if is_lower)


def merge_directions(reported_directions: Mapping[str, bool], admin_directions: Mapping[str, bool]) -> Directions:
    return {**_BUILT_IN_DIRECTIONS, **reported_directions, **admin_directions}


def collect_directions(scores: Iterable[Score | ReportedMetric], initial: Directions | None = None) -> Directions:
    """Return `initial` plus the directions that `scores` report. Raise FieldError if they contradict each other."""
    directions = dict(initial or {})
    for score in scores:
        is_lower = score.lower_is_better
        if is_lower is not None and directions.setdefault(score.metric, is_lower) != is_lower:
            raise FieldError("lowerIsBetter", f"is both true and false for {score.metric!r}")
    return directions


def validate_case_ids(roster: frozenset[str], records: Iterable[AttemptRecord]) -> None:
    if not roster:
        return
    if unknown_case_ids := sorted({record.case_id for record in records if record.case_id not in roster}):
        listed = ", ".join(map(repr, unknown_case_ids[:_MAX_LISTED_CASE_IDS]))
        if len(unknown_case_ids) > _MAX_LISTED_CASE_IDS:
            listed += f" and {len(unknown_case_ids) - _MAX_LISTED_CASE_IDS} more"
        raise FieldError("caseId", f"not on the dataset's roster: {listed}", cases=unknown_case_ids[:100])


def compute_roster_digest(case_ids: list[str]) -> str:
    return compute_digest(encode_json(case_ids))


def encode_roster(case_ids: list[str]) -> bytes:
    return compress_bytes(encode_json(case_ids))


@lru_cache(maxsize=8)  # a live run checks the roster on every append
def _decode_roster_set(data: bytes) -> frozenset[str]:
    return frozenset(decode_roster(data))


def decode_roster(data: bytes | memoryview) -> list[str]:
    return decode_json(decompress(data), list[str])
