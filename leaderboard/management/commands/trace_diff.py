from argparse import ArgumentParser
from typing import Any

from everdict.core.formatting import sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.presenters.trace_diff import iterate_trace_diff_lines
from leaderboard.schemas.explain import TraceDiffParams, TraceDiffResponse
from leaderboard.services.explain import get_trace_diff


class Command(QueryCommand):
    help = "Show the baseline's and the candidate's attempt at one case, aligned by tool call."
    error_exit_code = 2

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, TraceDiffParams, exclude=("case", "explain", "margin"))
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(TraceDiffParams, options)
        self.connect_backend(options)
        diff = self.execute_query("scorecards/trace-diff", get_trace_diff, params, TraceDiffResponse)
        if options["json"]:
            self.print_json(diff)
        else:
            self.stdout.write("\n".join(map(sanitize_line, iterate_trace_diff_lines(diff))))
