"""The SWE-bench website's leaderboards.json."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from everdict.core.errors import InvalidInputError, Problem
from everdict.core.serialization import convert_value
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.source import Source
from scorecards.importers.swebench.common import (
    DATASET_SIZES,
    DATASETS_BY_LEADERBOARD,
    METRIC,
    InstanceDetail,
    build_detailed_attempts,
    build_submission_run,
)
from scorecards.schemas.ingest import Amount, ReportedMetric

# In percentage points. Details that differ by more from the published score are discarded.
_MAX_DETAILS_DIFFERENCE = 1


class LeaderboardEntry(Struct):
    name: str
    directory_name: str = field(name="folder")
    resolved_percent: Annotated[float, Meta(ge=0, le=100)] = field(name="resolved")
    tags: list[str] | None = None
    cost: Amount | None = None
    instance_cost: Amount | None = None
    instance_calls: Amount | None = None
    mini_version: str | None = field(default=None, name="mini-swe-agent_version")
    per_instance_details: dict[str, InstanceDetail] | None = None


class Leaderboard(Struct):
    name: str
    results: list[Any]


class SweBenchSiteImporter:
    def can_read(self, source: Source) -> bool:
        return source.has_keys("leaderboards")

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        runs: dict[tuple[str, str], ParsedRun] = {}
        for leaderboard in convert_value(source.json["leaderboards"], list[Leaderboard], path="leaderboards"):
            dataset_id = DATASETS_BY_LEADERBOARD.get(leaderboard.name.lower())
            if dataset_id is None:
                yield InvalidInputError(
                    f"the size of the leaderboard {leaderboard.name!r} is unknown; "
                    "import its submission directories with a dataset and a list of cases",
                    options=["dataset", "cases"],
                )
                continue
            for index, document in enumerate(leaderboard.results):
                try:
                    entry = convert_value(document, LeaderboardEntry, path=f"{leaderboard.name}[{index}]")
                except Problem as error:
                    yield error
                    continue
                # A submission can be on two leaderboards. Prefer the entry that has details.
                existing = runs.get((dataset_id, entry.directory_name))
                if existing is None or (entry.per_instance_details and existing.run.summary):
                    runs[dataset_id, entry.directory_name] = _build_parsed_run(entry, dataset_id, options)
        yield from runs.values()


def _build_parsed_run(entry: LeaderboardEntry, dataset_id: str, options: ImportOptions) -> ParsedRun:
    dataset_size = DATASET_SIZES[dataset_id]
    models = [tag.removeprefix("Model:").strip() for tag in entry.tags or () if tag.startswith("Model:")]
    parsed = build_submission_run(
        dataset_id, entry.directory_name, entry.name, models, options.model_resolver, entry.mini_version
    )
    if details := entry.per_instance_details:
        computed_percent = 100 * sum(bool(detail.resolved) for detail in details.values()) / dataset_size
        if abs(computed_percent - entry.resolved_percent) <= _MAX_DETAILS_DIFFERENCE:
            parsed.attempts = build_detailed_attempts(details)
            if len(details) == dataset_size:
                parsed.run.dataset.cases = [*sorted(details)]
            parsed.recorded_means = {METRIC: entry.resolved_percent / 100}
            parsed.mismatch_cause = f"the published rate is not computed over all {dataset_size} cases"
            return parsed
        message = (
            f"the per-instance details give {computed_percent:.1f}% but the published score is "
            f"{entry.resolved_percent}%, so the run is summary-only"
        )
        parsed.warnings.append(Diagnostic(message))
    parsed.run.summary = _build_summary(entry, dataset_size)
    return parsed


def _build_summary(entry: LeaderboardEntry, dataset_size: int) -> list[ReportedMetric]:
    summary = [ReportedMetric(METRIC, dataset_size, pass_rate=round(entry.resolved_percent / 100, 12))]
    if entry.instance_calls:
        summary.append(ReportedMetric("api_calls", dataset_size, entry.instance_calls, lower_is_better=True))
    if usd_per_case := entry.instance_cost or (entry.cost or 0) / dataset_size:
        summary.append(ReportedMetric("usd", dataset_size, usd_per_case))
    return summary
