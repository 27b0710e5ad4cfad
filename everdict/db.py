"""Database operations that differ between SQLite and PostgreSQL."""

import errno
import logging
import secrets
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import batched, repeat
from pathlib import Path
from threading import Event
from typing import Any

from django.conf import settings
from django.core.files import locks
from django.core.management import call_command
from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState
from django.db.models import Model
from django.dispatch import Signal

from everdict.core.errors import DiskFullError, NotFoundError, Problem, UnavailableError

logger = logging.getLogger(__name__)

MIN_FREE_BYTES = 2**20  # with less, the disk counts as full
MAX_IN_LIST_SIZE = 2000  # values in one SQL `IN (...)`

# Sent when a server or command has an up-to-date schema, so that apps can resume interrupted work.
database_ready = Signal()

_MIGRATION_LOCK_ID = 0x65766572
_POSTGRESQL_DISK_FULL = "53100"
_is_in_snapshot = ContextVar("is_in_snapshot", default=False)
_disk_was_full = Event()  # set when a request in this process fails for that reason


def find_sqlite_path() -> Path | None:
    """Return the database file, or None for PostgreSQL and for an in-memory database."""
    if connection.vendor != "sqlite" or connection.is_in_memory_db():  # type: ignore[attr-defined]
        return None
    return Path(connection.settings_dict["NAME"]).resolve()


def describe_database() -> str:
    """Return the database's location, without credentials."""
    params = connection.settings_dict
    if connection.vendor == "sqlite":
        return str(params["NAME"])
    address = ":".join(str(part) for part in (params["HOST"] or "localhost", params["PORT"]) if part)
    return f"PostgreSQL database {params['NAME']!r} on {address}"


def require_database() -> None:
    """Raise NotFoundError unless the database has Everdict's tables. Creates nothing."""
    path = find_sqlite_path()
    # Connecting to SQLite would create the file.
    if (path and not path.is_file()) or "workspaces_workspace" not in connection.introspection.table_names():
        variable = "EVERDICT_HOME" if path and path.parent == settings.EVERDICT_HOME else "DATABASE_URL"
        raise NotFoundError(f"no Everdict data in {describe_database()}; check {variable}, or import some runs first")


def migrate_database(*, create: bool = True) -> None:
    """Upgrade the tables if needed, or with `create`, create them. Safe when several processes start at once."""
    if not create:
        require_database()
    elif path := find_sqlite_path():
        # Create the file with private permissions. SQLite gives its WAL files the same mode.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        with _lock_migrations():
            executor = _AtomicMigrationExecutor(connection)  # another process may have migrated in the meantime
            executor.loader.check_consistent_history(connection)
            executor.migrate(executor.loader.graph.leaf_nodes())
            call_command("migrate", verbosity=0, skip_checks=True)  # only to send `post_migrate`
    database_ready.send(sender=None)


class _AtomicMigrationExecutor(MigrationExecutor):
    """Commits each migration together with its record.

    Django records a migration that has deferred SQL in a second transaction. After a crash between the two, every
    start would apply the migration again and fail. A migration with `atomic = False` must be idempotent.
    """

    def apply_migration(
        self, state: ProjectState, migration: Migration, fake: bool = False, fake_initial: bool = False
    ) -> ProjectState:
        if not migration.atomic:
            return super().apply_migration(state, migration, fake, fake_initial)
        # SQLite's schema editor needs foreign keys off, and they cannot be switched inside a transaction.
        with connection.constraint_checks_disabled(), transaction.atomic():
            return super().apply_migration(state, migration, fake, fake_initial)


@contextmanager
def _lock_migrations() -> Iterator[None]:
    if path := find_sqlite_path():
        with path.with_name("setup.lock").open("w") as lock_file:
            locks.lock(lock_file, locks.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK_ID])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK_ID])


def is_in_snapshot() -> bool:
    return _is_in_snapshot.get()


@contextmanager
def read_snapshot() -> Iterator[None]:
    """Run several reads on one database state. `atomic` would take SQLite's write lock for that."""
    if connection.in_atomic_block or _is_in_snapshot.get():
        yield
        return
    connection.ensure_connection()
    raw_connection = connection.connection
    with connection.wrap_database_errors:
        raw_connection.execute("BEGIN" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ")
    token = _is_in_snapshot.set(True)
    try:
        yield
    finally:
        _is_in_snapshot.reset(token)
        with connection.wrap_database_errors:
            raw_connection.commit()


def insert_rows(model: type[Model], column_types: dict[str, str], rows: Sequence[Sequence[Any]]) -> None:
    """Insert `rows`, several times faster than `bulk_create`. `column_types` maps columns to PostgreSQL types."""
    target = f"{model._meta.db_table} ({', '.join(column_types)})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {target} VALUES ({format_placeholders(len(column_types))})", rows)
            return
        with cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(list(column_types.values()))
            for row in rows:
                copy.write_row(row)


def fetch_rows(sql: str, params: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Run raw SQL. Only for the most frequent reads, where building an ORM query costs more than running it."""
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return list(cursor.fetchall())


class RowReader[R: tuple[Any, ...]]:
    """Reads a model's rows as the named tuple `row_type`, whose field names are the model's.

    Equivalent to `values_list`, but compiles the column list once: for a few rows, compiling takes most of the time.
    """

    def __init__(self, model: type[Model], row_type: type[R]) -> None:
        self._model = model
        self._row_type: Any = row_type

    @cached_property
    def _compiled_select(self) -> tuple[str, dict[int, Any]]:
        compiler = self._model._default_manager.values_list(*self._row_type._fields).query.get_compiler("default")
        sql, _ = compiler.as_sql()
        return sql, compiler.get_converters([column for column, _, _ in compiler.select])

    def fetch(self, condition: str, params: Sequence[Any]) -> list[R]:
        """`condition` is an SQL `WHERE` clause over the model's column names."""
        select, converters = self._compiled_select
        rows = fetch_rows(f"{select} WHERE {condition}", params)
        if not rows:
            return []
        columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
        for index, (functions, expression) in converters.items():
            for convert in functions:
                columns[index] = map(convert, columns[index], repeat(expression), repeat(connection))
        return list(map(self._row_type._make, zip(*columns, strict=True)))

    def fetch_in(
        self, column: str, values: Iterable[Any], condition: str = "TRUE", params: Sequence[Any] = ()
    ) -> list[R]:
        """Return the rows that match `condition` and whose `column` is one of `values`."""
        return [
            row
            for batch in batched(values, MAX_IN_LIST_SIZE)
            for row in self.fetch(
                f"{column} IN ({format_placeholders(len(batch))}) AND ({condition})", [*batch, *params]
            )
        ]


def format_placeholders(count: int) -> str:
    return ", ".join(["%s"] * count)


def translate_database_error(error: BaseException | None) -> Problem | None:
    """Return a full disk or an outage as a logged `Problem`, a `Problem` unchanged, and None for any other error."""
    if isinstance(error, Problem):
        return error
    if disk_full_error := find_disk_full_error(error):
        if not isinstance(error, OSError):
            _disk_was_full.set()
        logger.error("Request failed: %s", disk_full_error.message)
        return disk_full_error
    if isinstance(error, OperationalError | InterfaceError):
        # Log the code only, because the message can quote user data.
        cause = error.__cause__ or error
        code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or type(cause).__name__
        logger.error("Request failed: database error %s", code)
        return UnavailableError("the database is busy or unreachable; try again shortly")
    return None


def find_disk_full_error(error: BaseException | None) -> DiskFullError | None:
    """Return the error to report if `error`, or an error that led to it, was caused by a full disk."""
    while error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return DiskFullError("the disk is full, so a file cannot be written; free some space and try again")
        sqlite_code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended code
        if (
            sqlite_code == sqlite3.SQLITE_FULL
            # SQLite reports these when it cannot create or extend its shared-memory file.
            or (sqlite_code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN) and _is_sqlite_disk_full())
            or getattr(error, "sqlstate", None) == _POSTGRESQL_DISK_FULL
        ):
            return DiskFullError()
        error = error.__cause__ or error.__context__
    return None


def _is_sqlite_disk_full() -> bool:
    path = find_sqlite_path()
    return path is not None and path.parent.is_dir() and shutil.disk_usage(path.parent).free < MIN_FREE_BYTES


def check_database_health() -> None:
    """Raise an error if the database cannot be read, or has no space for writes."""
    if _is_sqlite_disk_full():
        logger.error("Health check failed: the disk of %s is full", describe_database())
        raise DiskFullError
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
        # A write waits for other writers, so it is tried only after a failure, until one succeeds.
        if _disk_was_full.is_set():
            key, value = f"health:{secrets.token_hex(8)}", secrets.token_urlsafe(MIN_FREE_BYTES // 2)
            cursor.execute(
                "INSERT INTO everdict_cache (cache_key, value, expires) VALUES (%s, %s, CURRENT_TIMESTAMP)",
                [key, value],
            )
            cursor.execute("DELETE FROM everdict_cache WHERE cache_key = %s", [key])
            _disk_was_full.clear()


def close_pool() -> None:
    """Stop the connection pool's threads, which cannot be joined once the interpreter is finalizing."""
    if connection.vendor == "postgresql":
        connection.close_pool()  # type: ignore[attr-defined]
