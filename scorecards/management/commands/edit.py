from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from everdict.core.errors import InvalidInputError
from everdict.core.formatting import sanitize_line
from everdict.core.serialization import convert_value
from everdict.core.utils import split_version
from scorecards.domain.edit_fields import CLEARABLE_FIELDS, build_bulk_patch, parse_metadata
from scorecards.management.corrections import CorrectionCommand
from scorecards.presenters import format_run
from scorecards.schemas.edits import BulkUpdateRequest, BulkUpdateResponse
from scorecards.services.edits import update_runs


class Command(CorrectionCommand):
    help = "Change stored runs: all of them, or none if one is rejected. `everdict changes` reverts an edit."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("ids", nargs="+", metavar="ID", help="a scorecard id")
        for name in ("dataset", "harness"):
            parser.add_argument(f"--{name}", metavar="ID[@VERSION]", help="@VERSION alone changes only the version")
        parser.add_argument("--model", help="the declared model")
        parser.add_argument("--variant")
        parser.add_argument("--multi-model", action=BooleanOptionalAction)
        parser.add_argument(
            "--metadata", metavar="KEY=VALUE", action="append", default=[], help="KEY= removes the key; repeatable"
        )
        parser.add_argument("--note")
        parser.add_argument("--hidden", action=BooleanOptionalAction, help="keep the runs off leaderboards and charts")
        choices = [name.replace("_", "-") for name in CLEARABLE_FIELDS]
        parser.add_argument("--clear", choices=choices, action="append", default=[], help="clear a field; repeatable")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        values = options | {"metadata": parse_metadata(options["metadata"])}
        for name in ("dataset", "harness"):
            text = options[name] or ""
            values[name], values[f"{name}_version"] = (None, text[1:]) if text.rfind("@") == 0 else split_version(text)
        patch = build_bulk_patch(values, {name.replace("-", "_") for name in options["clear"]})
        if not patch:
            raise InvalidInputError("specify a change, such as --harness, --note, --hidden or --clear")
        request = convert_value(patch | {"ids": options["ids"]}, BulkUpdateRequest)
        self.connect_backend(options)
        response = self.execute_request(
            "POST", "scorecards/edit", request, lambda actor: update_runs(actor, request), BulkUpdateResponse
        )
        if options["json"]:
            self.print_json(response)
            return
        for run in response.results:
            self.stdout.write(sanitize_line(f"{run.id}  {format_run(run)}{'  (hidden)' if run.hidden else ''}"))
