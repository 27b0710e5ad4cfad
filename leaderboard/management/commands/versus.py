from argparse import ArgumentParser
from typing import Any

from everdict.core.formatting import sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.presenters.findings import list_finding_lines
from leaderboard.presenters.gate import list_gate_lines
from leaderboard.presenters.markdown import render_versus_markdown
from leaderboard.presenters.versus import TABLE_HEADINGS, list_table_rows, list_unmatched_notes, list_versus_notes
from leaderboard.schemas.gate import SuiteGateResponse
from leaderboard.schemas.versus import VersusParams, VersusResponse
from leaderboard.services.versus import get_versus


class Command(QueryCommand):
    help = "Compare two harnesses on the datasets that both ran, with the model held fixed. Exits with 2 on an error."
    error_exit_code = 2

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, VersusParams)
        parser.add_argument("--markdown", action="store_true", help="print a pull request comment")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(VersusParams, options)
        self.connect_backend(options)
        print_versus(self, self.execute_query("scorecards/versus", get_versus, params, VersusResponse), options)


def print_versus(
    command: QueryCommand, versus: VersusResponse, options: dict[str, Any], base_url: str | None = None
) -> None:
    if options["json"]:
        command.print_json(versus)
        return
    if options["markdown"]:
        command.stdout.write(render_versus_markdown(versus, base_url))
        return
    lines = [
        *(list_gate_lines(versus.gate, versus.warnings) if isinstance(versus, SuiteGateResponse) else ()),
        f"{versus.verdict}: {versus.summary}",
        f"baseline   {versus.baseline}",
        f"candidate  {versus.candidate}",
        *list_versus_notes(versus),
        *list_unmatched_notes(versus),
    ]
    command.stdout.write("\n".join(map(sanitize_line, lines)))
    if rows := list_table_rows(versus):
        command.stdout.write("")
        command.print_table([heading.lower() for heading in TABLE_HEADINGS], rows, left_aligned_columns=(0, 1, 4))
    for explanation in versus.explanations if isinstance(versus, SuiteGateResponse) else ():
        lines = ["", f"Worse on {explanation.label}", *list_finding_lines(explanation)]
        command.stdout.write("\n".join(map(sanitize_line, lines)))
