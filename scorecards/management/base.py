"""The base class of `ingest` and `pull`: their options, backend, progress display and exit status."""

import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management.base import OutputWrapper
lazy from rich.text import Text

from everdict.core.errors import InvalidInputError
from everdict.core.formatting import sanitize_line
from everdict.management.base import EverdictCommand, add_backend_arguments
from scorecards.conf import get_model_resolver
from scorecards.domain.edit_fields import parse_metadata
from scorecards.importers.base import ImportItem, ImportOptions, SkippedFile
from scorecards.importers.options import parse_column_roles, parse_directions
from scorecards.importers.source import parse_case_ids
from scorecards.management.import_output import ImportPrinter, format_run_counts
from scorecards.pipeline.backends import Backend, LocalBackend, RemoteBackend
from scorecards.pipeline.dry_run import DryRunBackend
from scorecards.pipeline.import_runs import import_runs

type ImportItems = Iterator[tuple[str, ImportItem | SkippedFile]]


def add_provenance_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--metadata", metavar="KEY=VALUE", action="append", default=[], help="such as branch=main; repeatable"
    )
    parser.add_argument("--note", help="a note to show on the run's page")
    parser.add_argument("--hidden", action="store_true", help="keep the run off leaderboards, charts and shared pages")


def parse_provenance_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return `metadata`, `note` and `hidden`, as keyword arguments of `ImportOptions` or `RunHeader`."""
    return {
        "metadata": parse_metadata(options["metadata"]),
        "note": options["note"] or None,
        "hidden": options["hidden"] or None,  # False would show a hidden run that this one replaces
    }


class ImportCommand(EverdictCommand):
    reads_files = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dataset", metavar="ID[@VERSION]", help="supply or override the dataset")
        parser.add_argument("--harness", metavar="ID[@VERSION]", help="supply or override the harness")
        parser.add_argument("--model", help="supply or override the declared model")
        parser.add_argument("--variant", help="a label that gives this configuration its own row")
        parser.add_argument("--cases", metavar="FILE", type=Path, help="the dataset's case ids, one per line")
        parser.add_argument("--headline", metavar="METRIC", help="the metric to rank by")
        for direction in ("lower", "higher"):
            parser.add_argument(
                f"--{direction}-is-better",
                metavar="METRIC",
                action="append",
                default=[],
                help="state a direction; repeatable",
            )
        if self.reads_files:
            parser.add_argument(
                "--column",
                metavar="ROLE=NAME",
                action="append",
                help="give a table's column a role, such as case=qid; repeatable",
            )
        add_provenance_arguments(parser)
        conflict_options = parser.add_mutually_exclusive_group()
        conflict_options.add_argument(
            "--replace",
            action="store_true",
            help="replace the stored run, even if it is more complete or still running",
        )
        if self.reads_files:
            conflict_options.add_argument(
                "--keep-both", action="store_true", help="import a file that changed since its last import as a new run"
            )
        parser.add_argument("--dry-run", action="store_true", help="read and score, but store nothing")
        parser.add_argument("--verbose", action="store_true", help="print a line for every run and every warning")
        add_backend_arguments(parser)

    def read_items(self, import_options: ImportOptions, options: dict[str, Any]) -> ImportItems:
        raise NotImplementedError

    def handle(self, *args: Any, **options: Any) -> None:
        case_ids = parse_case_ids(Path(options["cases"]).read_bytes()) if options["cases"] else None
        import_options = ImportOptions(
            options["dataset"],
            options["harness"],
            options["model"],
            options["variant"],
            case_ids,
            replace=options["replace"],
            keep_both=options.get("keep_both", False),
            headline=options["headline"],
            directions=parse_directions(options["lower_is_better"], options["higher_is_better"]),
            columns=parse_column_roles(options.get("column") or ()),
            model_resolver=get_model_resolver(),
            **parse_provenance_options(options),
        )
        is_dry_run = options["dry_run"]
        backend = DryRunBackend(lambda: self.build_backend(options)) if is_dry_run else self.build_backend(options)
        printer = ImportPrinter(self, is_verbose=options["verbose"], is_dry_run=is_dry_run)
        counts = printer.summary.run_counts
        try:
            with self.show_progress(self.read_items(import_options, options), counts) as items:
                for report in import_runs(backend, items, import_options):
                    printer.print_report(report)
        finally:  # after an interruption, show what was stored until then
            printer.print_summary(options["url"], options["workspace"])
        if counts["refused"]:
            raise InvalidInputError(format_run_counts(counts))
        self.stdout.write(format_run_counts(counts))

    def build_backend(self, options: dict[str, Any]) -> Backend:
        client = self.build_remote_client(options)
        if client:
            return RemoteBackend(client)
        return LocalBackend(self.get_local_actor(options, create=not options["dry_run"]))

    @contextmanager
    def show_progress(self, items: ImportItems, counts: Counter[str]) -> Iterator[ImportItems]:
        """In a terminal, show a status line with the file that is being read."""
        if not self.stderr.isatty():
            yield items
            return
        with self.build_progress_console().status("Reading…") as status:
            # rich has replaced the standard streams with proxies that print above the status line.
            self.stdout = OutputWrapper(sys.stdout) if self.stdout.isatty() else self.stdout
            self.stderr = OutputWrapper(sys.stderr)

            def track_items() -> ImportItems:
                for path, item in items:
                    status.update(Text(sanitize_line(f"{counts.total():,} done · {path}")))
                    yield path, item

            yield track_items()
