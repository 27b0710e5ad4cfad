"""Base classes and shared options of the management commands."""

import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError
lazy from rich.cells import cell_len
lazy from rich.console import Console

from everdict.core.errors import InvalidInputError, NotFoundError, Problem
from everdict.core.formatting import sanitize_json, sanitize_line
from everdict.core.params import QueryParams, list_parameters
from everdict.core.serialization import decode_json, encode_json
from everdict.db import describe_database, find_disk_full_error, find_sqlite_path, migrate_database
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import Actor
from everdict.workspaces.services.members import get_command_actor
lazy from everdict.client import Client

MAX_QUERY_STRING_BYTES = 4000  # proxies limit the length of a URL, so longer parameters go in a request body


class EverdictCommand(BaseCommand):
    """Reports an expected error in one line, and exits with `error_exit_code`."""

    requires_system_checks = ["everdict"]
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback",
        "--no-color", "--force-color", "--skip-checks",
    }  # fmt: skip
    error_exit_code = 1

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except BrokenPipeError:  # the reader, such as `head`, closed the pipe
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise SystemExit(self.error_exit_code) from None
        except KeyboardInterrupt:
            raise CommandError("interrupted", returncode=130) from None
        except Problem as error:
            raise CommandError(sanitize_line(self.describe_error(error)), returncode=self.error_exit_code) from None
        except (OSError, DatabaseError) as error:
            message = find_disk_full_error(error) or (
                error if isinstance(error, OSError) else f"database error: {error}"
            )
            raise CommandError(sanitize_line(message), returncode=self.error_exit_code) from None

    def describe_error(self, error: Problem) -> str:
        return error.message

    def get_local_actor(self, options: dict[str, Any], *, create: bool = False) -> Actor:
        """Only with `create` are a missing database and the default workspace created."""
        migrate_database(create=create)
        if not create and not Workspace.objects.exists():
            raise NotFoundError(f"no workspace in {describe_database()}; check the location, or import some runs first")
        return get_command_actor(options["workspace"])

    def build_remote_client(self, options: dict[str, Any]) -> Client | None:
        """Return a client if --url is given."""
        if not options["url"]:
            return None
        if options["workspace"]:
            raise InvalidInputError("--workspace cannot be used with --url: the API key selects the workspace")
        return Client(options["url"])

    def build_progress_console(self) -> Console:
        return Console(file=self.stderr._out, markup=False, emoji=False, highlight=False)

    def print_table(
        self, headings: Sequence[str], rows: Sequence[Sequence[str]], *, left_aligned_columns: Collection[int]
    ) -> None:
        """Print without wrapping or truncation, so that the output can be piped and searched."""
        lines = [[sanitize_line(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = []
            for index, (cell, width) in enumerate(zip(line, widths, strict=True)):
                padding = " " * (width - cell_len(cell))
                cells.append(cell + padding if index in left_aligned_columns else padding + cell)
            self.stdout.write("  ".join(cells).rstrip())


class QueryCommand(EverdictCommand):
    """Runs queries on the local database or, with --url, on a server."""

    accepts_body = False  # whether the REST route also takes its parameters in a POST body

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", help="print the REST response")
        add_backend_arguments(parser)

    def describe_error(self, error: Problem) -> str:
        """Name an invalid parameter by its option, such as `--max-loss` for `maxLoss`."""
        field = str(error.data.get("field", ""))
        parser = ArgumentParser()
        self.add_arguments(parser)
        options = {action.dest: action.option_strings[0] for action in parser._actions if action.option_strings}
        option = options.get(field.partition("[")[0])
        return error.message.replace(f"{field}: ", f"{option}: ", 1) if option else error.message

    def connect_backend(self, options: dict[str, Any]) -> None:
        self.client = self.build_remote_client(options)
        self.workspace = None if self.client else self.get_local_actor(options).workspace

    def execute_query[P: QueryParams, R](
        self, api_path: str, service: Callable[[Workspace, P], R], params: P, response_class: type[R]
    ) -> R:
        if self.workspace:
            return service(self.workspace, params)
        assert self.client
        body = encode_json(params)
        if self.accepts_body and len(body) > MAX_QUERY_STRING_BYTES:
            response = self.client.request("POST", api_path, body)
        else:
            response = self.client.request("GET", api_path, params=msgspec.to_builtins(params))
        return decode_json(response.content, response_class)

    def print_json(self, response: object) -> None:
        self.stdout.write(sanitize_json(encode_json(response).decode()))


def resolve_output_path(file: str) -> Path:
    """Return the absolute path of an output file. Reject one that cannot be replaced, or that the server uses."""
    path = Path(file).resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InvalidInputError(f"cannot write {file}: it must be a regular file in an existing directory")
    live_paths = [settings.EVERDICT_HOME / "secret_key"]
    if database_path := find_sqlite_path():
        live_paths += [Path(f"{database_path}{suffix}") for suffix in ("", "-wal", "-shm", "-journal")]
    if any(path == live or (path.exists() and live.exists() and path.samefile(live)) for live in live_paths):
        raise InvalidInputError(f"cannot write {file}: it is one of the live database's own files")
    return path


def add_workspace_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--workspace", metavar="SLUG", help="required when there is more than one workspace")


def add_backend_arguments(parser: ArgumentParser) -> None:
    add_workspace_argument(parser)
    parser.add_argument("--url", help="use this server, with the API key in EVERDICT_KEY, and no local database")


def add_query_arguments(parser: ArgumentParser, params_class: type[QueryParams], exclude: Collection[str] = ()) -> None:
    """Add required parameters as positional arguments, and the others as options."""
    for parameter in list_parameters(params_class):
        if parameter.name in exclude:
            continue
        help_text = parameter.description.replace("%", "%%")
        if parameter.required:
            parser.add_argument(parameter.name, help=help_text)
            continue
        kebab_name = re.sub("[A-Z]", lambda match: f"-{match[0].lower()}", parameter.name)
        flags = dict.fromkeys([f"--{kebab_name}", f"--{parameter.name}"])
        kwargs: dict[str, Any] = {"choices": parameter.schema.get("enum")}
        if parameter.is_repeatable:
            kwargs = {"action": "append", "choices": parameter.schema["items"].get("enum")}
        elif parameter.schema.get("type") == "boolean":
            kwargs = {"nargs": "?", "const": "true", "choices": ["true", "false"]}
        parser.add_argument(*flags, dest=parameter.name, help=help_text, **kwargs)
