"""A `run` column of 1, 2, 3 numbers trials, unless its runs differ or are already stored."""

import pytest

from scorecards.models import Scorecard
from tests.importers.helpers import parse_runs, write_file

TWO_RUNS = "case,run,passed\na,1,1\nb,1,0\na,2,1\nb,2,1\n"
THIRD_RUN = "a,3,0\nb,3,0\n"


def add_column(title, first_value, second_value):
    cells = [title, first_value, first_value, second_value, second_value]
    return "".join(f"{line},{cell}\n" for line, cell in zip(TWO_RUNS.splitlines(), cells, strict=True))


@pytest.fixture
def import_table(api, everdict, tmp_path):
    def import_content(content, *arguments):
        path = write_file(tmp_path / "results.csv", content)
        return everdict("ingest", path, "--dataset", "pinch", "--harness", "bot", *arguments).stdout.splitlines()[-1]

    return import_content


@pytest.mark.parametrize(
    ("content", "expected_pass_rates"),
    [
        (TWO_RUNS, [0.75]),
        (add_column("seed", 7, 8), [0.75]),
        (add_column("date", "2026-01-01T09:00", "2026-01-01T09:20"), [0.75]),
        (add_column("date", "2026-01-01", "2026-01-02"), [0.5, 1]),
        (add_column("commit", "abc", "def"), [0.5, 1]),
        (add_column("top_k", 3, 5), [0.5, 1]),
        (add_column("trial", 1, 1), [0.5, 1]),
        (TWO_RUNS.replace("run", "run_id"), [0.5, 1]),
        (TWO_RUNS.replace(",2,", ",412,"), [0.5, 1]),
        ("case,run,passed\na,1,1\nb,1,0\nc,2,1\nd,2,1\n", [0.5, 1]),
    ],
)
def test_run_numbers_are_trials_only_under_the_same_conditions(tmp_path, content, expected_pass_rates):
    runs = parse_runs(write_file(tmp_path / "results.csv", content), dataset="pinch", harness="bot")
    assert [parsed.scored.headline_summary.pass_rate for parsed in runs] == expected_pass_rates


def test_trials_are_imported_once(import_table):
    assert [import_table(TWO_RUNS), import_table(TWO_RUNS)] == ["1 imported", "1 unchanged"]


def test_table_that_grows_by_one_run_keeps_separate_runs(import_table):
    import_table("".join(TWO_RUNS.splitlines(keepends=True)[:3]))
    assert import_table(TWO_RUNS + THIRD_RUN) == "1 unchanged, 2 imported"


def test_runs_that_an_earlier_importer_read_differently_are_replaced_separately(api, import_table):
    import_table(TWO_RUNS, "--column", "run=run")
    run_ids = {run["id"] for run in api.list_runs()}
    for index, run_id in enumerate(run_ids):
        Scorecard.objects.filter(uuid=run_id).update(importer_version=0, source_id=f"table:{index}", digest=str(index))
    assert [import_table(TWO_RUNS), import_table(TWO_RUNS)] == ["2 replaced", "2 unchanged"]
    assert {run["id"] for run in api.list_runs()} == run_ids
