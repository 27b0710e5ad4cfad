from argparse import ArgumentParser
from typing import Any

from everdict.core.formatting import sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.management.commands.compare import add_cases_argument, read_case_ids
from leaderboard.presenters.findings import format_case_ids, list_finding_lines
from leaderboard.schemas.comparison import ComparisonParams
from leaderboard.schemas.explain import ExplainResponse
from leaderboard.services.explain import get_explanation


class Command(QueryCommand):
    help = "Find the errors, slices and behaviors that a comparison's regressed cases have in common."
    error_exit_code = 2
    accepts_body = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, ComparisonParams, exclude=("case", "explain"))
        add_cases_argument(parser)
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(ComparisonParams, options | {"case": read_case_ids(options["cases"])})
        self.connect_backend(options)
        response = self.execute_query("scorecards/explain", get_explanation, params, ExplainResponse)
        if options["json"]:
            self.print_json(response)
            return
        lines = [f"{response.verdict}: {response.comparison_summary}", ""]
        lines += list_finding_lines(response, is_complete=True)
        if response.findings and response.unexplained_case_ids:
            lines.append(f"Other regressed cases: {format_case_ids(response.unexplained_case_ids)}")
        self.stdout.write("\n".join(map(sanitize_line, lines)))
