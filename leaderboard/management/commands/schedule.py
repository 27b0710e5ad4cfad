from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from everdict.core.formatting import sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from everdict.workspaces.models import Workspace
from leaderboard.management.commands.compare import read_case_ids
from leaderboard.schemas.forecast import ForecastParams, ScheduleResponse
from leaderboard.services.schedule import get_schedule

# By parameter: the option that reads its case ids from a file, and its help.
_FILE_OPTIONS = {
    "case": ("--cases", "compare only on these cases"),
    "mustPass": ("--must-pass", "cases that the candidate must pass"),
    "runCase": ("--run-cases", "the cases of the full run, if not the roster's or the baseline's"),
}


class Command(QueryCommand):
    help = "List a live run's cases in the order that lets it stop early, one per line."
    error_exit_code = 2
    accepts_body = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", help="the run's scorecard id")
        add_query_arguments(parser, ForecastParams, exclude=("id", *_FILE_OPTIONS))
        for name, (option, help_text) in _FILE_OPTIONS.items():
            parser.add_argument(option, dest=name, metavar="FILE", help=f"{help_text}, one per line")
        super().add_arguments(parser)

    def query_run[R](
        self,
        action: str,
        service: Callable[[Workspace, ForecastParams], R],
        response_class: type[R],
        options: dict[str, Any],
    ) -> R:
        params = parse_params(ForecastParams, options | {name: read_case_ids(options[name]) for name in _FILE_OPTIONS})
        self.connect_backend(options)
        return self.execute_query(f"scorecards/{params.id}/{action}", service, params, response_class)

    def handle(self, *args: Any, **options: Any) -> None:
        schedule = self.query_run("schedule", get_schedule, ScheduleResponse, options)
        if options["json"]:
            self.print_json(schedule)
            return
        if schedule.reason:
            self.stderr.write(sanitize_line(f"Every case must run: {schedule.reason}."))
        self.stdout.write("\n".join(map(sanitize_line, schedule.cases)))
