from argparse import ArgumentParser
from typing import Any

from everdict.backup import copy_database, has_runs, is_backup_file
from everdict.core.errors import InvalidInputError, NotFoundError
from everdict.core.files import has_content, replace_atomically
from everdict.db import describe_database, require_database
from everdict.management.base import EverdictCommand, resolve_output_path
from everdict.workspaces.models import User, Workspace


class Command(EverdictCommand):
    help = "Copy the whole database, with its accounts and keys, to one file. The server can keep running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="the output file: a SQLite database, or a PostgreSQL dump for pg_restore")

    def handle(self, *args: Any, file: str, **options: Any) -> None:
        output_path = resolve_output_path(file)
        require_database()  # without migrating, so that a backup before an upgrade has the old schema
        if not (Workspace.objects.exists() or User.objects.exists()):
            raise NotFoundError(f"{describe_database()} has no workspace or account, so there is nothing to back up")
        if has_content(output_path):
            if not has_runs():
                raise InvalidInputError(f"{describe_database()} has no runs, so {file} was not replaced")
            if not is_backup_file(output_path):
                raise InvalidInputError(f"{file} is not a backup in this database's format, so it was not replaced")
        with replace_atomically(output_path) as temporary_path:
            copy_database(temporary_path)
        self.stdout.write(f"Backed up {describe_database()} to {file}")
