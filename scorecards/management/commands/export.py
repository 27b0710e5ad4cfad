import gzip
from argparse import ArgumentParser
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from everdict.core.errors import InvalidInputError
from everdict.core.files import has_content, read_header, replace_atomically
from everdict.db import describe_database
from everdict.management.base import EverdictCommand, add_workspace_argument, resolve_output_path
from scorecards.services.export import export_workspace, is_workspace_empty

_EXPORT_HEADER = b'{"everdictExport":'
_TABLE_SUFFIXES = {".csv", ".tsv", ".xls", ".xlsx"}


class Command(EverdictCommand):
    help = "Write a workspace, without accounts, keys and shared links, to one file that `ingest` restores."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="the output file: JSON Lines, gzipped if its name ends in .gz")
        add_workspace_argument(parser)

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        if Path(file.lower().removesuffix(".gz")).suffix in _TABLE_SUFFIXES:
            raise InvalidInputError(
                f"cannot write {file}: an export is JSON Lines, so name it .jsonl or .jsonl.gz; "
                "for a CSV, use the leaderboard page's download, /WORKSPACE/scorecards/leaderboard.csv?dataset=ID"
            )
        output_path = resolve_output_path(file)
        workspace = self.get_local_actor(options).workspace
        if has_content(output_path) and is_workspace_empty(workspace):
            raise InvalidInputError(
                f"workspace {workspace.slug!r} in {describe_database()} is empty, so {file} was not replaced"
            )
        if has_content(output_path) and not read_header(output_path, decompress=True).startswith(_EXPORT_HEADER):
            raise InvalidInputError(f"{file} is not an Everdict export, so it was not replaced")
        with (
            replace_atomically(output_path) as temporary_path,
            temporary_path.open("wb") as raw_file,
            gzip.GzipFile("", "wb", 3, raw_file) if output_path.suffix == ".gz" else nullcontext(raw_file) as output,
        ):
            for line in export_workspace(workspace):
                output.write(line + b"\n")
        self.stdout.write(f"Exported {workspace.slug} to {file}")
