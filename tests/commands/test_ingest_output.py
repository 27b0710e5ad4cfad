import pytest

from tests.importers.helpers import write_file

HEADER = "case_id,dataset,harness,hallucinated\n"


@pytest.fixture
def directory(tmp_path):
    """Holds 30 runs in two datasets. Each repeats a case, which gives a warning."""
    for index in range(30):
        row = f"{'facts' if index % 3 else 'dates'},bot-{index}"
        write_file(tmp_path / f"{index}.csv", f"{HEADER}a,{row},yes\na,{row},no\n")
    return tmp_path


def test_large_import_ends_in_a_table_by_dataset(api, everdict, directory):
    result = everdict("ingest", directory)
    assert result.stdout.splitlines() == [
        "dataset  runs  headline                        outcome",
        "facts      20  hallucinated (lower is better)  20 imported",
        "dates      10  hallucinated (lower is better)  10 imported",
        "Next: everdict leaderboard facts, or everdict serve",
        "30 imported",
    ]
    *examples, total = result.stderr.splitlines()
    assert len(examples) == 3
    assert total.startswith("warning: 27 more like this (see --verbose): the repeated rows of 1 case")


def test_verbose_import_prints_every_run_and_warning(api, everdict, directory):
    result = everdict("ingest", directory, "--verbose")
    assert all(run["id"] in result.stdout for run in api.list_runs())
    assert len(result.stderr.splitlines()) == 30


def test_stated_direction_overrides_the_name(api, everdict, directory):
    everdict("ingest", directory / "1.csv", "--higher-is-better", "Hallucinated")
    everdict("ingest", directory / "2.csv")  # an inferred direction yields to the dataset's
    assert (len(api.list_runs()), api.get_leaderboard("facts")["lowerIsBetter"]) == (2, False)


def test_lower_is_better_option_states_a_direction(api, everdict, tmp_path):
    path = write_file(tmp_path / "run.csv", "case_id,dataset,harness,wobble\na,facts,bot,3\n")
    assert "wobble 3.000 on 1 case · lower is better" in everdict("ingest", path, "--lower-is-better", "wobble").stdout
    assert api.get_leaderboard("facts")["lowerIsBetter"]
