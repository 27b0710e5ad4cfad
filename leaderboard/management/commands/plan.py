from argparse import ArgumentParser
from typing import Any

from everdict.core.formatting import sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.domain.plan_text import list_plan_notes
from leaderboard.presenters.plan import describe_excluded_runs, list_plan_headings, list_plan_rows
from leaderboard.schemas.plan import PlanParams, PlanResponse
from leaderboard.services.plan import get_plan


class Command(QueryCommand):
    help = "Estimate the cases, trials and dollars that detect a change of a dataset's score with 80% power."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, PlanParams)
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(PlanParams, options)
        self.connect_backend(options)
        plan = self.execute_query("scorecards/plan", get_plan, params, PlanResponse)
        if options["json"]:
            self.print_json(plan)
            return
        self.stdout.write(sanitize_line(plan.summary))
        if plan.options:
            self.stdout.write("")
            headings = [heading.lower() for heading in list_plan_headings(plan)]
            self.print_table(headings, list_plan_rows(plan), left_aligned_columns=())
            self.stdout.write("")
        for note in filter(None, [*list_plan_notes(plan), describe_excluded_runs(plan)]):
            self.stdout.write(note)
