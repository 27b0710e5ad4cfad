"""Shows what a dry run understood of an upload, with controls that correct it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from msgspec import Struct

from everdict.core.errors import prefix_errors
from everdict.core.serialization import Name, decode_json
from scorecards.importers.base import Diagnostic, ImportOptions
from scorecards.importers.table.columns import COLUMN_ROLES
from scorecards.pipeline.import_runs import ImportReport
from scorecards.schemas.ingest import DERIVED_METRICS

MAX_LISTED_REPORTS = 8
MAX_GROUPS = 30
_MAX_CONTROLS = 60  # for directions, and for columns


class FileCorrection(Struct, forbid_unknown_fields=True):
    headline: Name | None = None
    directions: dict[Name, bool] = {}  # by metric, whether lower is better
    columns: dict[str, Name] = {}  # roles by title


@dataclass
class PreviewGroup:
    """Files that were read in the same way, so that one correction applies to all of them."""

    paths: dict[str, None] = field(default_factory=dict)  # an ordered set
    reports: list[ImportReport] = field(default_factory=list)
    report_count: int = 0
    headline: str | None = None
    directions: dict[str, bool] = field(default_factory=dict)
    column_roles: dict[str, str] = field(default_factory=dict)
    warnings: dict[Diagnostic, None] = field(default_factory=dict)  # an ordered set

    @property
    def omitted_count(self) -> int:
        return self.report_count - len(self.reports)

    @property
    def listed_directions(self) -> list[tuple[str, bool]]:
        directions = [item for item in self.directions.items() if item[0] not in DERIVED_METRICS]
        return sorted(directions, key=lambda item: item[0] != self.headline)[:_MAX_CONTROLS]

    @property
    def listed_columns(self) -> list[tuple[str, str]]:
        return list(self.column_roles.items())[:_MAX_CONTROLS]


def apply_corrections(options: ImportOptions, corrections_json: str) -> ImportOptions:
    """`corrections_json` maps the path of an uploaded file to its `FileCorrection`."""
    with prefix_errors("corrections"):
        corrections = decode_json(corrections_json or "{}", dict[str, FileCorrection])
    options_by_path = {
        path: replace(
            options,
            headline=correction.headline,
            directions=correction.directions,
            columns=[(role, title) for title, role in correction.columns.items()],
        )
        for path, correction in corrections.items()
    }
    return replace(options, by_path=options_by_path)


def build_preview_context(reports: Iterable[ImportReport]) -> dict[str, object]:
    groups: dict[object, PreviewGroup] = {}
    run_count = refused_count = 0
    for report in reports:
        dataset, headline = (report.run.dataset.id, report.run.headline) if report.run else (None, None)
        group = groups.setdefault((report.outcome, dataset, headline, *report.column_roles.items()), PreviewGroup())
        group.paths[report.path] = None
        group.report_count += 1
        if len(group.reports) < MAX_LISTED_REPORTS:
            group.reports.append(report)
            group.warnings |= dict.fromkeys(report.warnings)
        group.headline, group.column_roles = headline, report.column_roles
        group.directions |= {metric: metric in report.lower_is_better_metrics for metric in report.metrics}
        run_count += report.run is not None
        refused_count += report.outcome == "refused"
    order = {"refused": 0, "skipped": 2}
    ordered_groups = sorted(groups.values(), key=lambda group: order.get(group.reports[0].outcome, 1))
    return {
        "groups": ordered_groups[:MAX_GROUPS],
        "omitted_count": sum(group.report_count for group in ordered_groups[MAX_GROUPS:]),
        "run_count": run_count,
        "refused_count": refused_count,
        "column_roles": COLUMN_ROLES,
    }
