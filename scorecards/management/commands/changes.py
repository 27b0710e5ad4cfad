from argparse import ArgumentParser
from types import NoneType
from typing import Any
from uuid import UUID

from everdict.core.errors import FieldError
from everdict.core.formatting import format_timestamp
from everdict.core.params import parse_params
from everdict.core.serialization import convert_value
from everdict.management.base import add_query_arguments
from scorecards.management.corrections import CorrectionCommand
from scorecards.presenters import format_change_value
from scorecards.schemas.edits import ChangeListParams, ChangeListResponse
from scorecards.services.changes import list_changes, revert_change

HEADINGS = ("id", "date (UTC)", "author", "object", "field", "old", "new")


class Command(CorrectionCommand):
    help = "List the changes to runs, datasets and model settings, newest first, or revert one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, ChangeListParams)
        parser.add_argument("--revert", metavar="ID", help="first set that change's field back to its old value")
        parser.add_argument("--batch", action="store_true", help="with --revert: all changes of the same request")
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(ChangeListParams, options)
        is_batch = options["batch"]
        if is_batch and options["revert"] is None:
            raise FieldError("batch", "requires --revert")
        self.connect_backend(options)
        if options["revert"] is not None:
            change_id = convert_value(options["revert"], UUID, path="revert")
            path = f"changes/{change_id}/revert{'?batch=true' if is_batch else ''}"
            self.execute_request(
                "POST", path, None, lambda actor: revert_change(actor, change_id, batch=is_batch), NoneType
            )
        page = self.execute_query("changes", list_changes, params, ChangeListResponse)
        page.next = page.next and str(params.offset + params.limit)  # REST returns a URL
        if options["json"]:
            self.print_json(page)
            return
        rows = [
            (
                str(change.id),
                format_timestamp(change.created_at),
                change.author,
                f"{change.object_type} {change.object_id}",
                change.field,
                format_change_value(change.old),
                format_change_value(change.new),
            )
            for change in page.results
        ]
        if rows:
            self.print_table(HEADINGS, rows, left_aligned_columns=range(len(HEADINGS)))
        else:
            self.stdout.write("No changes.")
        if page.next:
            self.stdout.write(f"Older changes: --offset {page.next}")
