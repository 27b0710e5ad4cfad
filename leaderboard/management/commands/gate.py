from argparse import ArgumentParser
from typing import Any

from everdict.core.params import parse_params
from leaderboard.management.commands import compare, versus
from leaderboard.schemas.gate import GateParams, GateResponse, SuiteGateResponse
from leaderboard.services.gate import get_gate
from leaderboard.services.suite_gate import get_suite_gate


class Command(compare.Command):
    help = (
        "Compare, for CI. Exits with 1 if the candidate is worse, 3 if there is too little evidence that it is not, "
        "2 if the command itself failed, and otherwise 0."
    )
    params_class = GateParams

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--must-pass", metavar="FILE", help="cases that the candidate must pass, one per line")

    def handle(self, *args: Any, **options: Any) -> None:
        must_pass = compare.read_case_ids(options["must_pass"])
        params = parse_params(GateParams, self.build_raw_params(options) | {"mustPass": must_pass})
        self.connect_backend(options)
        if params.suite:
            suite_response = self.execute_query("scorecards/gate", get_suite_gate, params, SuiteGateResponse)
            versus.print_versus(self, suite_response, options, compare.find_server_url(options["url"]))
            exit_code = suite_response.gate.exit_code
        else:
            response = self.execute_query("scorecards/gate", get_gate, params, GateResponse)
            self.print_response(response, options, params)
            exit_code = response.gate.exit_code
        if exit_code:
            raise SystemExit(exit_code)
