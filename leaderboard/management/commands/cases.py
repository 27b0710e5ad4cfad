from argparse import ArgumentParser
from typing import Any

from everdict.core.formatting import (
    UNKNOWN_VALUE,
    format_attempt_value,
    format_metric_value,
    format_quantity,
    format_usd,
    sanitize_line,
)
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.presenters.cases import STATUS_BADGES, describe_exclusions, format_tags, get_row_harness
from leaderboard.schemas.cases import (
    CaseParams,
    CaseResponse,
    CaseScopeResponse,
    CasesParams,
    CasesResponse,
    CaseSummary,
)
from leaderboard.services.cases import get_case, get_cases
from scorecards.presenters import format_model

_OUTCOME_LABELS = {True: "passed", False: "failed", None: UNKNOWN_VALUE}


class Command(QueryCommand):
    help = "List a dataset's cases, hardest first, or with --case one case's attempts."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, CasesParams)
        parser.add_argument("--case", dest="caseId", metavar="ID", help="list this case's attempts, newest first")
        parser.add_argument("--cursor", help="with --case, continue after the previous page")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        self.connect_backend(options)
        response: CaseResponse | CasesResponse
        if options["caseId"]:
            response = self.execute_query("scorecards/case", get_case, parse_params(CaseParams, options), CaseResponse)
        else:
            params = parse_params(CasesParams, options)
            response = self.execute_query("scorecards/cases", get_cases, params, CasesResponse)
        if options["json"]:
            self.print_json(response)
            return
        if isinstance(response, CaseResponse):
            self.print_case(response)
        elif response.empty_reason:
            self.stdout.write(sanitize_line(f"No cases for {response.dataset}. {response.empty_reason}"))
        else:
            self.print_cases(response, params.offset)
        if exclusions := describe_exclusions(response):
            self.stdout.write(exclusions)

    def print_cases(self, response: CasesResponse, offset: int) -> None:
        counts = [f"{count:,} {STATUS_BADGES[status].label}" for status, count in response.counts.items() if count]
        self.print_summaries(response, response.cases, ", ".join([format_quantity(response.total, "case"), *counts]))
        if response.next:
            self.stdout.write(f"Next page: --offset {offset + len(response.cases)}")

    def print_summaries(self, response: CaseScopeResponse, cases: list[CaseSummary], *title_parts: str) -> None:
        title = [f"{response.dataset}@{response.dataset_version}", str(response.metric), *title_parts]
        self.stdout.write(sanitize_line(" · ".join(title)))
        rows = [
            [
                case.case_id,
                format_metric_value(case.score, response.metric, response.scale),
                str(case.rows),
                format_usd(case.usd, response.estimated),
                ", ".join(STATUS_BADGES[status].label for status in case.statuses),
                format_tags(case.tags),
            ]
            for case in cases
        ]
        self.print_table(["case", "score", "rows", "cost", "status", "tags"], rows, left_aligned_columns=(0, 4, 5))

    def print_case(self, response: CaseResponse) -> None:
        self.print_summaries(response, [response.case])
        self.stdout.write("")
        rows = [
            [
                row["createdAt"][:10],
                str(get_row_harness(row)),
                format_model(row["model"], row["system"]),
                str(row["trial"]),
                _OUTCOME_LABELS[row["passed"]],
                format_attempt_value(row["score"], response.metric),
                format_usd(row["usd"], row["estimated"]),
                row["scorecardId"],
            ]
            for row in response.attempts
        ]
        headings = ["date", "harness", "model", "trial", "outcome", "score", "cost", "scorecard"]
        self.print_table(headings, rows, left_aligned_columns=(0, 1, 2, 4, 7))
        if response.next:
            self.stdout.write(sanitize_line(f"Next page: --cursor {response.next}"))
