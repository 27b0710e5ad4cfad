from argparse import ArgumentParser
from typing import Any

from everdict.core.errors import FieldError
from everdict.core.formatting import (
    UNKNOWN_VALUE,
    format_count,
    format_interval,
    format_metric_value,
    format_quantity,
    format_usd,
    sanitize_line,
)
from everdict.core.params import list_parameters, parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.presenters.labels import format_rank_range, format_row_score, list_badges
from leaderboard.schemas.leaderboard import LeaderboardParams, LeaderboardResponse, LeaderboardRow
from leaderboard.schemas.overview import OverviewParams, OverviewResponse
from leaderboard.services.leaderboard import get_leaderboard
from scorecards.presenters import format_model, format_reliability
lazy from leaderboard.presenters.overview_text import build_text_table, list_exclusion_lines, list_summary_lines
lazy from leaderboard.services.overview import get_overview

HEADINGS = ["rank", "harness", "model", "score", "95% interval", "cases", "runs", "cost per case", ""]


class Command(QueryCommand):
    help = "Rank a dataset's runs by harness and model, or rank them across several datasets or a suite."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("dataset", nargs="*", help="One dataset id, or several. By default the most-run ones.")
        parser.add_argument("--suite", metavar="NAME", help="Rank across the datasets of this suite.")
        add_query_arguments(parser, LeaderboardParams, exclude=["dataset"])
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if len(options["dataset"]) == 1 and not options["suite"]:
            self.print_leaderboard(options)
        else:
            self.print_overview(options)

    def print_overview(self, options: dict[str, Any]) -> None:
        overview_names = {parameter.name for parameter in list_parameters(OverviewParams)}
        for parameter in list_parameters(LeaderboardParams):
            if parameter.name not in overview_names and options[parameter.name] is not None:
                raise FieldError(parameter.name, "applies only to the leaderboard of one dataset")
        params = parse_params(OverviewParams, options)
        self.connect_backend(options)
        overview = self.execute_query("scorecards/overview", get_overview, params, OverviewResponse)
        if options["json"]:
            self.print_json(overview)
            return
        for line in list_summary_lines(overview):
            self.stdout.write(sanitize_line(line))
        if overview.rows:
            headings, rows = build_text_table(overview)
            self.stdout.write("")
            self.print_table(headings, rows, left_aligned_columns=(0, 1, 2, len(headings) - 1))
        for line in list_exclusion_lines(overview):
            self.stdout.write(sanitize_line(line))

    def print_leaderboard(self, options: dict[str, Any]) -> None:
        params = parse_params(LeaderboardParams, options)
        self.connect_backend(options)
        leaderboard = self.execute_query("scorecards/leaderboard", get_leaderboard, params, LeaderboardResponse)
        if options["json"]:
            self.print_json(leaderboard)
            return
        if leaderboard.empty_reason:
            self.stdout.write(sanitize_line(f"No runs to rank for {leaderboard.dataset}. {leaderboard.empty_reason}"))
        else:
            title = f"{leaderboard.dataset}@{leaderboard.dataset_version} · {leaderboard.metric} · {leaderboard.window}"
            if leaderboard.slice:
                title += f" · {format_quantity(leaderboard.slice.cases, 'case')} tagged {', '.join(params.tag)}"
            self.stdout.write(sanitize_line(title))
            rows = [_format_cells(leaderboard, row) for row in leaderboard.rows]
            self.print_table(HEADINGS, rows, left_aligned_columns=(0, 1, 2, 8))
            self.print_groups(leaderboard)
        for run_count, noun, suffix in (
            (leaderboard.excluded.systems, "multi-model run", "(--systems include)"),
            (leaderboard.excluded.other_versions, "run", "on other versions (--dataset-version all)"),
            (leaderboard.excluded.partial, "partial run", "(--partial include)"),
            (
                leaderboard.slice and leaderboard.slice.summary_only_rows,
                "summary-only row",
                "(without per-case results)",
            ),
            (leaderboard.excluded.hidden, "hidden run", "(`everdict edit ID --no-hidden` shows one)"),
            (leaderboard.excluded_cases, "case", "(summary-only totals are therefore unranked)"),
        ):
            if run_count:
                self.stdout.write(f"Excluded: {format_quantity(run_count, noun)} {suffix}")

    def print_groups(self, leaderboard: LeaderboardResponse) -> None:
        if not leaderboard.grouping:
            return
        metric, scale = leaderboard.metric, leaderboard.scale
        rows = [
            [
                group.value,
                str(row.harness),
                format_model(row.model, row.system),
                format_metric_value(group.score, metric, scale),
                format_interval(group.interval, metric, scale),
                format_count(group.cases),
            ]
            for row in leaderboard.rows
            for group in row.groups or ()
            if group.cases
        ]
        self.stdout.write("")
        self.print_table(
            [leaderboard.grouping.key, *HEADINGS[1:6]],
            sorted(rows, key=lambda row: row[0]),
            left_aligned_columns=(0, 1, 2),
        )
        if leaderboard.grouping.other_cases:
            self.stdout.write(f"In no group: {format_quantity(leaderboard.grouping.other_cases, 'case')}")


def _format_cells(leaderboard: LeaderboardResponse, row: LeaderboardRow) -> list[str]:
    notes = [badge.label for badge in list_badges(row)]
    if row.reliability:
        notes.append(format_reliability(row.reliability, row.cases))
    return [
        f"{row.rank or UNKNOWN_VALUE}" + (f" ({format_rank_range(row)})" if row.rank_range else ""),
        str(row.harness),
        format_model(row.model, row.system),
        format_row_score(leaderboard, row),
        format_interval(row.interval, leaderboard.metric, leaderboard.scale),
        format_count(row.cases),
        format_count(row.runs),
        format_usd(row.usd, row.estimated),
        ", ".join(notes),
    ]
