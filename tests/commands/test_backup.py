"""The `backup` command, and that no command that only reads creates a database or replaces a backup."""

import gzip
import json
import os
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from tests.support.factories import build_run_payload
from tests.support.postgres import create_database, find_bin_directory
from tests.support.servers import Site

PREVIOUS_BACKUP = ("PGDMP" if os.environ.get("TEST_DATABASE_URL") else "SQLite format 3\0") + "the previous backup"
READ_COMMANDS = [
    ["export", "backup.out"],
    ["backup", "backup.out"],
    ["leaderboard", "pinch"],
    ["compare", "a", "b"],
    ["gate", "a", "b"],
    ["key", "list"],
    ["key", "revoke", "prefix"],
    ["workspace", "list"],
    ["backfill_models"],
]
PRINT_COMMAND_ERRORS = f"""
from django.core.management import CommandError, call_command
for command in {READ_COMMANDS!r}:
    try:
        call_command(*command)
    except CommandError as error:
        print(error.returncode, error)
"""


@pytest.fixture
def run_path(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(build_run_payload()))
    return path


@pytest.fixture
def backup_path(tmp_path):
    path = tmp_path / "backup.out"
    path.write_text(PREVIOUS_BACKUP)
    return path


def test_read_commands_fail_without_database_and_create_nothing(site, run_path, backup_path):
    location = site.env["DATABASE_URL"].rpartition("/")[2] or str(site.home)
    assert site.run_command("ingest", run_path, "--dry-run").endswith("1 would import\n")
    errors = site.run_command("shell", "-v0", "-c", PRINT_COMMAND_ERRORS).splitlines()
    errors += site.run_command("export", backup_path, exit_code=1).splitlines()

    assert len(errors) == len(READ_COMMANDS) + 1
    assert [error for error in errors if location not in error or "no Everdict data" not in error] == []
    assert backup_path.read_text() == PREVIOUS_BACKUP
    assert not site.home.exists()


def test_empty_database_or_workspace_never_replaces_backup(site, backup_path):
    site.run_command("migrate")
    for command in ("backup", "export"):
        assert "no workspace" in site.run_command(command, backup_path, exit_code=1)
    assert site.run_command("workspace", "list") == ""
    site.run_command("workspace", "create", "default")
    assert "has no runs" in site.run_command("backup", backup_path, exit_code=1)
    site.run_command("backup", backup_path.with_name("new.out"))
    assert "is empty" in site.run_command("export", backup_path, exit_code=1)
    assert backup_path.read_text() == PREVIOUS_BACKUP


def test_backup_of_running_server_restores_runs_and_keys(site, backup_path, tmp_path):
    key = site.create_key()
    with site.run_server() as server, server.create_client(key) as http:
        run = http.post("scorecards/ingest", json=build_run_payload()).json()
        site.run_command("backup", backup_path)
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600
    assert list(tmp_path.glob(".everdict-*")) == []

    with create_database(os.environ.get("TEST_DATABASE_URL")) as database_url:
        restored_site = Site(tmp_path / "restored", database_url)
        if database_url:
            subprocess.run([find_bin_directory() / "pg_restore", "--dbname", database_url, backup_path], check=True)
        else:
            with closing(sqlite3.connect(backup_path)) as database:
                assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            restored_site.home.mkdir()
            backup_path.rename(restored_site.home / "everdict.sqlite3")
        with restored_site.run_server() as server, server.create_client(key) as http:
            assert http.get("scorecards").json()["results"] == [run]


def test_backup_and_export_never_write_onto_live_database(tmp_path):
    site = Site(tmp_path / "home")
    site.create_key()
    (tmp_path / "link").symlink_to(site.home / "everdict.sqlite3")
    for command, path in (("backup", tmp_path / "link"), ("export", site.home / "everdict.sqlite3-wal")):
        assert "live database" in site.run_command(command, path, exit_code=1)


@pytest.mark.skipif(not os.environ.get("TEST_DATABASE_URL"), reason="requires PostgreSQL")
def test_pg_dump_gets_password_in_environment_and_its_failure_keeps_backup(site, run_path, backup_path, tmp_path):
    site.run_command("ingest", run_path)
    mock_program = tmp_path / "pg_dump"
    mock_program.write_text('#!/bin/sh\necho "arguments: $* environment: $PGPASSWORD" >&2\nexit 1\n')
    mock_program.chmod(0o700)
    site.env["PATH"] = f"{tmp_path}{os.pathsep}{site.env['PATH']}"
    site.env["DATABASE_URL"] = site.env["DATABASE_URL"].replace("postgres@", "postgres:test-password@")

    arguments, environment = site.run_command("backup", backup_path, exit_code=1).split("environment:")

    assert "--format=custom" in arguments
    assert "test-password" not in arguments
    assert environment.strip() == "test-password"
    assert backup_path.read_text() == PREVIOUS_BACKUP


@pytest.mark.parametrize("file_name", ["runs.csv", "runs.CSV.gz", "runs.xlsx"])
def test_export_rejects_table_file_name(workspace, everdict, tmp_path, file_name):
    result = everdict("export", tmp_path / file_name)
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "/scorecards/leaderboard.csv" in result.stderr


def test_backup_does_not_replace_file_of_another_format(site, run_path):
    site.run_command("ingest", run_path)
    content = run_path.read_bytes()
    assert "is not a backup" in site.run_command("backup", run_path, exit_code=1)
    assert run_path.read_bytes() == content


@pytest.mark.parametrize(
    ("content", "is_replaced"),
    [
        (b"SQLite format 3\0", False),
        (b"PGDMP", False),
        (gzip.compress(b"a,b\n", mtime=0), False),
        (b"\x1f\x8bcorrupt", False),
        (b"", True),
        (b'{"everdictExport":1}\n', True),
        (gzip.compress(b'{"everdictExport":2}\n', mtime=0), True),
    ],
)
def test_export_replaces_only_an_export(api, everdict, tmp_path, content, is_replaced):
    api.ingest(build_run_payload())
    path = tmp_path / "output"
    path.write_bytes(content)
    result = everdict("export", path)
    assert (result.exit_code, path.read_bytes() != content) == (0 if is_replaced else 1, is_replaced)
