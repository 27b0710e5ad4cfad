"""A table that release 1 imported is recognized, even if it is now read differently."""

from pathlib import Path

import pytest

from tests.importers.helpers import write_file

RELEASE_DIRECTORY = Path(__file__).with_name("release_1")
TABLE_PATHS = sorted((RELEASE_DIRECTORY / "tables").iterdir())
EXPECTED_TOTALS = {
    "same_reading": "1 unchanged",
    "failed_status": "1 unchanged, 1 replaced",
    "run_names": "2 replaced",
    "variants": "1 replaced, 1 imported",  # release 1 pooled two variants as trials
}


@pytest.fixture
def import_table(api, everdict):
    """Restore the released runs, and return a function that imports a table and returns the totals line."""
    assert everdict("ingest", RELEASE_DIRECTORY / "export-tables.jsonl").exit_code == 0
    return lambda path: everdict("ingest", path, "--dataset", path.stem, "--harness", "bot").stdout.splitlines()[-1]


def get_run_ids(api):
    return {run["id"] for run in api.list_runs()}


def test_second_import_keeps_the_run_ids_and_third_changes_nothing(api, import_table):
    stored_ids = get_run_ids(api)
    totals = {path.stem: import_table(path) for path in TABLE_PATHS}
    assert totals == {path.stem: EXPECTED_TOTALS.get(path.stem, "1 replaced") for path in TABLE_PATHS}
    run_ids = get_run_ids(api)
    assert (stored_ids - run_ids, len(run_ids - stored_ids)) == (set(), 1)
    assert {import_table(path) for path in TABLE_PATHS} == {"1 unchanged", "2 unchanged"}
    assert get_run_ids(api) == run_ids


@pytest.mark.parametrize(
    ("name", "old_text", "new_text"),
    [
        ("direction.csv", "0.25", "0.26"),
        ("direction.csv", "0.25", ""),
        ("direction.csv", "loss", "wer"),
        ("same_reading.csv", "0.25", "0.26"),
        ("duration_headline.jsonl", "31", "32"),
        ("provider_usage.jsonl", '"output_tokens": 100', '"output_tokens": 101'),
        ("provider_usage.jsonl", "claude-sonnet-4-5", "o3"),
        ("outage.csv", "b,,rate limit exceeded", "b,1,"),
    ],
)
def test_different_run_with_the_same_cases_is_not_replaced(import_table, tmp_path, name, old_text, new_text):
    content = (RELEASE_DIRECTORY / "tables" / name).read_text().replace(old_text, new_text)
    assert import_table(write_file(tmp_path / name, content)) == "1 imported"
