from argparse import ArgumentParser
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.formatting import format_delta, format_metric_value, format_quantity, sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.presenters.findings import (
    MAX_LISTED_FINDINGS,
    format_case_ids,
    group_regressions,
    has_explanation,
    list_finding_lines,
)
from leaderboard.presenters.gate import list_gate_lines
from leaderboard.presenters.labels import format_side, list_comparison_notes
from leaderboard.presenters.links import ComparisonLinks
from leaderboard.presenters.markdown import render_markdown
from leaderboard.schemas.comparison import ComparisonParams, ComparisonResponse
from leaderboard.schemas.gate import GateResponse
from leaderboard.services.comparison import get_comparison
from scorecards.importers.source import parse_case_ids


def read_case_ids(path: str | None) -> list[str]:
    if path is None:
        return []
    with prefix_errors(path):
        case_ids = parse_case_ids(Path(path).read_bytes())
        if not case_ids:  # it would otherwise disable the option without notice
            raise InvalidInputError("lists no cases")
    return case_ids


def add_cases_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--cases", metavar="FILE", help="compare only on these cases, one per line")


def find_server_url(url_option: str | None) -> str | None:
    """Return the origin of the pages, without a user name and password."""
    url = urlsplit(url_option or settings.EVERDICT_PUBLIC_URL)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if url.netloc else None


def build_links(
    comparison: ComparisonResponse, params: ComparisonParams, server_url: str | None
) -> ComparisonLinks | None:
    """Return None if the pages have no known URL."""
    base_url = find_server_url(server_url)
    if not base_url or not comparison.explanation:
        return None
    return ComparisonLinks(base_url, comparison.explanation.workspace, params, comparison)


class Command(QueryCommand):
    help = (
        "Compare a candidate with a baseline. Each is a scorecard id, comma-separated ids, or with --dataset the "
        "latest run of harness[@version]. Exits with 2 if the command fails."
    )
    error_exit_code = 2
    accepts_body = True
    params_class: type[ComparisonParams] = ComparisonParams

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, self.params_class, exclude=("case", "mustPass"))
        add_cases_argument(parser)
        parser.add_argument("--markdown", action="store_true", help="print a pull request comment")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(ComparisonParams, self.build_raw_params(options))
        self.connect_backend(options)
        comparison = self.execute_query("scorecards/diff", get_comparison, params, ComparisonResponse)
        self.print_response(comparison, options, params)

    def build_raw_params(self, options: dict[str, Any]) -> dict[str, Any]:
        """Text and Markdown have the findings by default. JSON has the defaults of REST."""
        return options | {"case": read_case_ids(options["cases"]), "explain": options["explain"] or not options["json"]}

    def print_response(self, comparison: ComparisonResponse, options: dict[str, Any], params: ComparisonParams) -> None:
        if options["json"]:
            self.print_json(comparison)
        elif options["markdown"]:
            self.stdout.write(render_markdown(comparison, build_links(comparison, params, options["url"])))
        else:
            self.print_comparison(comparison)

    def print_comparison(self, comparison: ComparisonResponse) -> None:
        explanation = comparison.explanation if has_explanation(comparison) else None
        lines = [
            *(list_gate_lines(comparison.gate) if isinstance(comparison, GateResponse) else ()),
            f"{comparison.verdict}: {comparison.summary}",
            *(("", *list_finding_lines(explanation), "") if explanation else ()),
            f"baseline   {comparison.baseline.scorecard_id}  {format_side(comparison.baseline)}",
            f"candidate  {comparison.candidate.scorecard_id}  {format_side(comparison.candidate)}",
            *(f"confound   {item.field} is {item.baseline}, then {item.candidate}" for item in comparison.confounds),
            *list_comparison_notes(comparison, "--window mean"),
            "",
        ]
        self.stdout.write("\n".join(map(sanitize_line, lines)) + "\n")
        rows = [
            [
                delta.metric + (" (estimated)" if delta.estimated else ""),
                format_metric_value(delta.baseline, delta.metric, delta.scale),
                format_metric_value(delta.candidate, delta.metric, delta.scale),
                format_delta(delta.delta, delta.metric, delta.scale),
            ]
            for delta in comparison.metrics
        ]
        self.print_table(["metric", "baseline", "candidate", "change"], rows, left_aligned_columns=(0,))
        case_lists = [
            *(
                (
                    "Worse on",
                    f" ({group.title.lower()})" if group.title else "",
                    [item.case_id for item in group.changes],
                )
                for group in group_regressions(comparison, MAX_LISTED_FINDINGS)
            ),
            ("Better on", "", [change.case_id for change in comparison.improvements]),
            ("Only the baseline ran", "", comparison.missing.baseline_only),
            ("Only the candidate ran", "", comparison.missing.candidate_only),
        ]
        for title, suffix, case_ids in case_lists:
            if case_ids:
                line = f"{title} {format_quantity(len(case_ids), 'case')}{suffix}: {format_case_ids(case_ids)}"
                self.stdout.write("\n" + sanitize_line(line))
