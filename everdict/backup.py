"""Copies the whole database while it is in use."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from django.db import connection
lazy from psycopg import pq
lazy from psycopg.conninfo import make_conninfo

from everdict.core.errors import Problem
from everdict.core.files import read_header

_RUN_TABLE = "scorecards_scorecard"


def has_runs() -> bool:
    """Query the table directly, because the database may have the schema of an earlier version."""
    if _RUN_TABLE not in connection.introspection.table_names():
        return False
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM {_RUN_TABLE} LIMIT 1")
        return cursor.fetchone() is not None


def is_backup_file(path: Path) -> bool:
    """Return whether `path` has the format that `copy_database` writes for this database."""
    return read_header(path).startswith(b"SQLite format 3\0" if connection.vendor == "sqlite" else b"PGDMP")


def copy_database(output_path: Path) -> None:
    """Write one consistent state of the database to `output_path`, which is an empty file."""
    if connection.vendor == "sqlite":
        _copy_sqlite(output_path)
    else:
        _dump_postgresql(output_path)


def _copy_sqlite(output_path: Path) -> None:
    connection.ensure_connection()
    with connection.wrap_database_errors, closing(sqlite3.connect(output_path)) as target:
        connection.connection.backup(target)  # one step, so it reads one snapshot and does not block writers


def _dump_postgresql(output_path: Path) -> None:
    program = _find_pg_dump()
    libpq_keywords = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    params = {name: value for name, value in connection.get_connection_params().items() if name in libpq_keywords}
    # Other users of the machine can read a command line, but not the environment.
    environment = os.environ | ({"PGPASSWORD": params["password"]} if params.get("password") else {})
    conninfo = make_conninfo(**{name: value for name, value in params.items() if not name.endswith("password")})
    command = [program, "--format=custom", "--no-password", f"--file={output_path}", f"--dbname={conninfo}"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise Problem(f"pg_dump failed with status {result.returncode}: {' '.join(result.stderr.split())}")


def _find_pg_dump() -> str:
    if program := shutil.which("pg_dump"):
        return program
    raise Problem("pg_dump is not on PATH; install the PostgreSQL client programs, at the server's version or newer")
