"""Databases and exports written by release 1 open without loss. See release_1/README.md."""

import gzip
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import httpx2
import psycopg
import pytest

from tests.support.postgres import create_database
from tests.support.servers import Server, Site

RELEASE_DIRECTORY = Path(__file__).with_name("release_1")
PRINT_ROW_COUNTS = """
import json
from django.db import connection
with connection.cursor() as cursor:
    counts = {}
    for table in connection.introspection.table_names():
        cursor.execute(f"SELECT count(*) FROM {table}")
        counts[table] = cursor.fetchone()[0]
print(json.dumps(counts))
"""
# The importers have since corrected their reading of these.
REREAD_SOURCES = {"harbor", "inspect", "terminal_bench"}
# Migrations add records to these tables.
GROWING_TABLES = {"auth_permission", "django_content_type", "django_migrations"}


def read_gzip(name):
    return gzip.decompress((RELEASE_DIRECTORY / name).read_bytes())


def select_released_fields(actual, expected):
    """Return `actual` without the object keys that `expected` lacks, because later releases may add fields."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: select_released_fields(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [select_released_fields(*items) for items in zip(actual, expected, strict=True)]
    if isinstance(actual, float) and actual == pytest.approx(expected, rel=1e-9):
        return expected
    return actual


@dataclass
class UpgradedRelease:
    site: Site
    server: Server
    expected: dict
    row_counts: dict


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Serve a copy of the released database. Tests run in file order, and the one that writes is last."""
    home = tmp_path_factory.mktemp("release") / "home"
    with create_database(os.environ.get("TEST_DATABASE_URL")) as database_url:
        if database_url:
            with psycopg.connect(database_url) as connection:
                connection.execute(read_gzip("postgresql.sql.gz"))
        else:
            home.mkdir()
            (home / "everdict.sqlite3").write_bytes(read_gzip("sqlite.db.gz"))
        expected = json.loads(read_gzip(f"{'postgresql' if database_url else 'sqlite'}.expected.json.gz"))
        site = Site(home, database_url)
        with site.run_server() as server:
            row_counts = json.loads(site.run_command("shell", "-v0", "-c", PRINT_ROW_COUNTS))
            yield UpgradedRelease(site, server, expected, row_counts)


def test_every_table_keeps_its_records(release):
    for table, expected_count in release.expected["rowCounts"].items():
        if table in GROWING_TABLES:
            assert release.row_counts[table] >= expected_count, table
        else:
            assert release.row_counts[table] == expected_count, table


@pytest.mark.parametrize("slug", ["acme", "imports"])
def test_rest_responses_match_the_release(release, slug):
    with release.server.create_client(release.expected["keys"][slug]) as http:
        for path, expected in release.expected["responses"][slug].items():
            assert select_released_fields(http.get(path).json(), expected) == expected, path


def test_importing_the_same_sources_keeps_every_run_id(release):
    def list_run_ids():
        with release.server.create_client(release.expected["keys"]["imports"]) as http:
            return {run["id"] for run in http.get("scorecards?limit=200").json()["results"]}

    run_ids, imports = list_run_ids(), release.expected["imports"]
    commands = [
        ["ingest", str(RELEASE_DIRECTORY / "sources" / name), "--workspace", "imports", *options]
        for name, *options in imports
    ]
    # One process for all commands, to pay the start-up time once.
    script = f"from django.core.management import call_command\nfor command in {commands * 2!r}: call_command(*command)"
    outcomes = re.findall(r"(?m)^\d+ (.+)$", release.site.run_command("shell", "-v0", "-c", script))
    expected_outcomes = ["replaced" if name in REREAD_SOURCES else "unchanged" for name, *_ in imports]
    assert outcomes == expected_outcomes + ["unchanged"] * len(imports)
    assert list_run_ids() == run_ids


def test_credentials_and_links_keep_their_state(release):
    expected = release.expected
    with httpx2.Client(base_url=release.server.url) as browser:
        assert browser.get(expected["sharePath"]).status_code == 200
        assert browser.get(expected["invitationPath"]).status_code == 200
        browser.get("/accounts/login/")
        form = {"login": "admin", "password": "release-1-password", "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post("/accounts/login/", data=form)
        assert browser.get("/acme/settings/members").status_code == 200
    with release.server.create_client(expected["revokedKey"]) as http:
        assert http.get("scorecards").status_code == 401


def test_idempotency_key_returns_the_stored_run(release):
    request = release.expected["idempotentRequest"]
    with release.server.create_client(release.expected["keys"]["acme"]) as http:
        response = http.post("scorecards/ingest", content=request["body"], headers={"Idempotency-Key": request["key"]})
    assert response.headers["Everdict-Outcome"] == "unchanged"


def test_unfinished_runs_resume_and_finish(release):
    live_run, staged_id = release.expected["liveRun"], release.expected["stagedRunId"]
    with release.server.create_client(release.expected["keys"]["acme"]) as http:
        reopened = http.post("scorecards", json=live_run["header"])
        assert (reopened.json()["id"], reopened.headers["Everdict-Outcome"]) == (live_run["id"], "unchanged")
        assert http.post(f"scorecards/{live_run['id']}/finish").json()["attempts"] == 1
        last_attempt = {"caseId": "c003", "scores": [{"metric": "ok", "pass": True}]}
        http.post(f"scorecards/{staged_id}/results", json={"traces": [last_attempt]})
        replacement = http.post(f"scorecards/{staged_id}/finish")
    assert replacement.headers["Everdict-Outcome"] == "replaced"
    assert replacement.json()["summary"][0]["passRate"] == 1


@pytest.mark.parametrize("slug", ["acme", "imports"])
def test_export_restores_every_run_and_dataset(api, everdict, slug):
    responses = json.loads(read_gzip("sqlite.expected.json.gz"))["responses"][slug]
    run_count = len(responses["scorecards?limit=200"]["results"])
    totals = [everdict("ingest", RELEASE_DIRECTORY / f"export-{slug}.jsonl").stdout.splitlines()[-1] for _ in range(2)]
    assert totals == [f"{run_count} imported", f"{run_count} unchanged"]
    del responses["experiments"]  # not part of export format 1
    for path, expected in responses.items():
        assert select_released_fields(api.get(path), expected) == expected, path
