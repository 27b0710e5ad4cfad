from argparse import ArgumentParser
from typing import Any
from urllib.parse import quote

from everdict.core.errors import InvalidInputError
from everdict.core.formatting import sanitize_line
from everdict.core.serialization import convert_value
from everdict.core.utils import split_version
from scorecards.management.corrections import CorrectionCommand
from scorecards.schemas.datasets import DatasetDetailResponse, DatasetUpdateRequest
from scorecards.services.datasets import get_dataset, update_dataset


class Command(CorrectionCommand):
    help = "Leave cases out of every score of a dataset version. Without cases, list the excluded ones."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("dataset", metavar="DATASET[@VERSION]", help="by default the pinned or the only version")
        parser.add_argument("cases", nargs="*", metavar="CASE")
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--reason", help="why the cases are excluded")
        action.add_argument("--include", action="store_true", help="include the cases again")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        name, version = split_version(options["dataset"])
        reason = (options["reason"] or "").strip() or None
        if bool(options["cases"]) != bool(reason or options["include"]):
            raise InvalidInputError("specify at least one case, and either --reason or --include")
        changes = {"excludedCases": dict.fromkeys(options["cases"], reason), "version": version}
        request, path = convert_value(changes, DatasetUpdateRequest), f"datasets/{quote(name)}"
        self.connect_backend(options)
        if options["cases"]:
            dataset = self.execute_request(
                "PATCH", path, request, lambda actor: update_dataset(actor, name, request), DatasetDetailResponse
            )
        else:
            dataset = self.execute_request(
                "GET", path, None, lambda actor: get_dataset(actor.workspace, name), DatasetDetailResponse
            )
        rows = [
            (info.version, *exclusion)
            for info in dataset.versions
            if version in (None, info.version)
            for exclusion in info.excluded_cases.items()
        ]
        if options["json"]:
            self.print_json(dataset)
        elif rows:
            self.print_table(("version", "excluded case", "reason"), rows, left_aligned_columns=range(3))
        else:
            self.stdout.write(sanitize_line(f"No case of {options['dataset']} is excluded."))
