from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from scorecards.importers.base import ImportOptions
from scorecards.importers.registry import read_path
from scorecards.management.base import ImportCommand, ImportItems


class Command(ImportCommand):
    help = "Import result files, directories and zip archives in any supported format. Exits with 1 if any is rejected."
    reads_files = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="PATH")
        super().add_arguments(parser)

    def read_items(self, import_options: ImportOptions, options: dict[str, Any]) -> ImportItems:
        for path in options["paths"]:
            yield from read_path(Path(path), str(path), import_options)
