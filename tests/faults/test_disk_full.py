"""A full disk is named as the cause in responses, command errors and the log."""

import json
import secrets
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from django.db import OperationalError

from everdict import db
from tests.faults.helpers import build_traced_run
from tests.support.servers import Site

MOUNT_SCRIPT = 'mount -t tmpfs -o size=6m tmpfs "$0" && exec "$@"'


def build_large_run():
    """About 8 MB that does not compress."""
    return build_traced_run(0, case_count=1, text=secrets.token_urlsafe(8 * 2**20))


@pytest.fixture
def small_site(tmp_path):
    """A SQLite site on a 6 MiB tmpfs, which each process mounts in its own namespace."""
    site = Site(tmp_path / "home")
    site.home.mkdir()
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT_SCRIPT, str(site.home)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("user namespaces are not available")
    site.program = [*prefix, *site.program]
    return site


def test_command_names_full_disk(small_site, tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(build_large_run()))
    (error,) = small_site.run_command("ingest", path, exit_code=1).splitlines()
    assert "the disk is full" in error


def test_server_names_full_disk_and_is_unhealthy_until_space_is_free(small_site):
    with small_site.run_server() as server:
        process_id = server.process.pid
        command_site = Site(small_site.home)
        command_site.program[:0] = ["nsenter", f"--target={process_id}", "--user", "--mount", "--preserve-credentials"]
        with server.create_client(command_site.create_key()) as http:
            assert http.get(f"{server.url}/healthz").status_code == 200
            filler_path = Path(f"/proc/{process_id}/root{small_site.home}/filler")
            with suppress(OSError):
                filler_path.write_bytes(bytes(6 * 2**20))

            for response in (http.post("scorecards/ingest", json=build_large_run()), http.get(f"{server.url}/healthz")):
                assert (response.status_code, response.json()["code"]) == (503, "disk_full")
                assert "the disk is full" in response.json()["message"]
            assert "the disk is full" in server.log_path.read_text()

            filler_path.unlink()
            assert http.get(f"{server.url}/healthz").status_code == 200
            assert http.post("scorecards/ingest", json=build_traced_run(1)).status_code == 201


def test_postgresql_full_disk_fails_health_check_until_write_succeeds(workspace, client):
    error = OperationalError()
    error.__cause__ = psycopg.errors.DiskFull()

    def fail_inserts(execute, sql, params, many, context):
        if sql.startswith("INSERT"):
            raise error
        return execute(sql, params, many, context)

    assert db.translate_database_error(error).code == "disk_full"
    with db.connection.execute_wrapper(fail_inserts):
        assert client.get("/healthz").json()["code"] == "disk_full"
    assert client.get("/healthz").status_code == 200
    with db.connection.execute_wrapper(fail_inserts):
        assert client.get("/healthz").status_code == 200
