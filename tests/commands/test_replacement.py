"""An import never destroys a more complete result, and never pools a corrected file with its earlier copy."""

import json
import shutil
import zipfile

import pytest

from scorecards.pipeline import upload
from tests.support.factories import build_run_payload
from tests.support.result_files import build_csv, write_harbor_job, write_inspect_log, write_submission


@pytest.fixture(params=[10**6, 50], ids=["one-request", "chunked"])
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(upload, "MAX_CHUNK_BYTES", request.param)


@pytest.fixture
def ingest(api, everdict):
    """Return a function that imports and returns the totals, such as "1 imported"."""

    def ingest_paths(*arguments):
        result = everdict("ingest", *arguments)
        return (result.stderr if result.exit_code else result.stdout).splitlines()[-1]

    return ingest_paths


def list_run_states(api):
    return [(run["status"], run["attempts"], run["dataset"]["version"]) for run in api.list_runs()]


def test_mid_run_copy_of_inspect_log_replaces_finished_log_only_on_request(api, everdict, ingest, tmp_path, chunk_size):
    partial_path = write_inspect_log(tmp_path / "copy.eval", 2, status="started")
    ingest(write_inspect_log(tmp_path / "finished.eval", 4))
    stored_runs = api.list_runs()

    result = everdict("ingest", partial_path)

    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "1 kept")
    assert "the stored run succeeded, and this copy failed or is unfinished (see --replace)" in result.stderr
    assert api.list_runs() == stored_runs
    assert ingest(partial_path, "--replace") == "1 replaced"
    assert [(run["id"], run["attempts"]) for run in api.list_runs()] == [(stored_runs[0]["id"], 2)]


def test_finished_inspect_log_replaces_mid_run_copy(api, ingest, tmp_path, chunk_size):
    ingest(write_inspect_log(tmp_path / "copy.eval", 2, status="started"))
    assert ingest(write_inspect_log(tmp_path / "finished.eval", 4)) == "1 replaced"
    assert list_run_states(api) == [("succeeded", 4, "2")]


@pytest.mark.parametrize("is_job_first", [True, False])
def test_whole_harbor_job_is_stored_over_incomplete_copy_in_either_order(
    api, ingest, tmp_path, chunk_size, is_job_first
):
    job_path = write_harbor_job(tmp_path / "job", 4)
    copy_path = shutil.copytree(job_path, tmp_path / "copy" / "job", ignore=shutil.ignore_patterns("t0__*"))

    totals = [ingest(path) for path in ((job_path, copy_path) if is_job_first else (copy_path, job_path))]

    assert totals == ["1 imported", "1 kept" if is_job_first else "1 replaced"]
    assert list_run_states(api) == [("succeeded", 4, "2.0")]


@pytest.mark.parametrize("is_job_first", [True, False])
def test_harbor_trial_directory_never_replaces_its_job(api, ingest, tmp_path, is_job_first):
    job_path = write_harbor_job(tmp_path / "job", 4)
    trial_path = next(job_path.glob("t0__*"))
    copy_path = shutil.copytree(trial_path, tmp_path / "copy" / trial_path.name)
    expected_totals = [(job_path, "1 imported"), (trial_path, "1 refused"), (copy_path, "1 imported")]

    for path, expected in expected_totals if is_job_first else reversed(expected_totals):
        assert ingest(path) == expected
    assert ("succeeded", 4, "2.0") in list_run_states(api)


def test_corrected_csv_is_rejected_until_replace_or_keep_both(api, everdict, ingest, tmp_path, chunk_size):
    path = tmp_path / "results.csv"
    path.write_text(build_csv("1000"))
    ingest(path)
    run_id = api.list_runs()[0]["id"]

    path.write_text(build_csv("1100"))
    assert "(see --replace and --keep-both)" in everdict("ingest", path).stderr
    assert api.get_row_values("score", "runs", window="mean") == [(0.25, 1)]

    assert [ingest(path, "--replace"), ingest(path)] == ["1 replaced", "1 unchanged"]
    assert [run["id"] for run in api.list_runs()] == [run_id]
    assert api.get_row_values("score", "runs", window="mean") == [(0.5, 1)]

    path.write_text(build_csv("1111"))
    assert ingest(path, "--keep-both") == "1 imported"
    assert api.get_row_values("score", "runs", window="mean") == [(0.75, 2)]


def test_moved_file_is_unchanged_and_its_correction_is_recognized(ingest, tmp_path, monkeypatch, chunk_size):
    path = tmp_path / "results.csv"
    path.write_text(build_csv("10"))
    ingest(path)
    path = path.rename(tmp_path / "moved.csv")
    assert ingest(path) == "1 unchanged"

    path.write_text(build_csv("11"))
    monkeypatch.chdir(tmp_path)
    assert ingest("moved.csv") == "1 refused"


def test_other_path_date_or_harness_is_another_run(ingest, tmp_path):
    path, other_path = tmp_path / "results.csv", tmp_path / "other.csv"
    other_path.write_text(build_csv("00", date="2026-01-01"))
    assert ingest(other_path) == "1 imported"
    for scores, date in (("10", "2026-01-01"), ("11", "2026-01-02")):
        path.write_text(build_csv(scores, date=date))
        assert ingest(path) == "1 imported"
    assert ingest(path, "--harness", "other") == "1 imported"


def test_corrected_table_with_named_runs_replaces_only_that_run(api, ingest, tmp_path):
    path = tmp_path / "results.csv"

    def write_runs(*runs):
        tables = [build_csv(scores, run_id=name, date=date).splitlines() for name, scores, date in runs]
        path.write_text("\n".join([tables[0][0], *(row for table in tables for row in table[1:])]))

    write_runs(("a", "00", "2026-01-01"), ("b", "10", "2026-01-01"))
    assert ingest(path) == "2 imported"
    write_runs(("b", "11", "2026-01-02"), ("a", "00", "2026-01-01"))
    assert ingest(path) == "1 refused, 1 unchanged"
    assert ingest(path, "--replace") == "1 replaced, 1 unchanged"
    assert api.get_row_values("score", "runs", window="mean") == [(0.5, 2)]


def test_archive_member_is_identified_by_its_name_and_occurrence(ingest, tmp_path):
    for name, scores in (("a.zip", "00"), ("b.zip", "10"), ("corrected.zip", "11")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("results.csv", build_csv(scores))
    assert ingest(tmp_path / "a.zip", tmp_path / "b.zip") == "2 imported"
    assert ingest(tmp_path / "corrected.zip") == "1 refused"


def test_changed_everdict_json_without_source_id_is_another_run(ingest, tmp_path):
    path = tmp_path / "run.json"
    for scores in ("10", "11"):
        path.write_text(json.dumps(build_run_payload(scores)))
        assert ingest(path) == "1 imported"


def test_replace_and_keep_both_exclude_each_other(everdict, tmp_path):
    assert "not allowed with" in everdict("ingest", tmp_path, "--replace", "--keep-both").stderr


def test_options_and_reasons_are_the_same_with_url(site, everdict, tmp_path, monkeypatch):
    monkeypatch.setenv("EVERDICT_KEY", site.create_key("member"))
    csv_path = tmp_path / "results.csv"
    with site.run_server() as server:

        def ingest_remotely(*arguments):
            result = everdict("ingest", *arguments, "--url", server.url)
            return result.stdout + result.stderr

        for scores, options, expected_text in (
            ("00", [], "1 imported"),
            ("10", [], "(see --replace and --keep-both)"),
            ("10", ["--replace"], "1 replaced"),
            ("11", ["--keep-both"], "1 imported"),
            ("1", ["--replace"], "1 replaced"),
        ):
            csv_path.write_text(build_csv(scores))
            assert expected_text in ingest_remotely(csv_path, *options)
        ingest_remotely(write_inspect_log(tmp_path / "finished.eval", 4))
        partial_path = write_inspect_log(tmp_path / "copy.eval", 2, status="started")
        assert "failed or is unfinished (see --replace)" in ingest_remotely(partial_path)
        assert "summary only" in ingest_remotely(write_submission(tmp_path / "verified" / "20260101_a", 3))


@pytest.mark.parametrize("roster_source", ["option", "dataset"])
def test_submission_without_roster_is_a_total_until_a_roster_exists(api, everdict, tmp_path, chunk_size, roster_source):
    directory = tmp_path / "verified"
    write_submission(directory / "20260101_a", 374)
    write_submission(directory / "20260102_b", 100)

    def ingest_after_dry_run(*options):
        dry_run, result = (everdict("ingest", directory, *options, *extra) for extra in (["--dry-run"], []))
        descriptions = [[line.split("  ")[-1] for line in run.stdout.splitlines()[:-1]] for run in (dry_run, result)]
        assert (descriptions[0], dry_run.stderr) == (descriptions[1], result.stderr)
        return result

    (warning,) = ingest_after_dry_run().stderr.splitlines()
    assert warning.endswith("per-case results need a roster (see --cases)")
    assert api.get_row_values("score", dataset="swe-bench-verified") == [0.748, 0.2]
    totals = api.list_runs()
    assert all(run["summaryOnly"] for run in totals)

    case_ids, options = [f"c{index}" for index in range(500)], []
    if roster_source == "option":
        options = ["--cases", tmp_path / "cases.txt"]
        options[1].write_text("\n".join(case_ids))
    else:
        api.request("PATCH", "datasets/swe-bench-verified", {"rosters": {"unversioned": case_ids}})
    assert ingest_after_dry_run(*options).stdout.endswith("2 replaced\n")
    assert [(run["id"], run["attempts"]) for run in api.list_runs()] == [(run["id"], 500) for run in totals]
    assert api.get_row_values("score", dataset="swe-bench-verified") == [0.748, 0.2]


def test_submission_total_never_replaces_site_total_that_has_a_cost(api, ingest, tmp_path):
    entry = {"name": "20260101_a", "folder": "20260101_a", "resolved": 74.8, "instance_cost": 1.5}
    site_path = tmp_path / "leaderboards.json"
    site_path.write_text(json.dumps({"leaderboards": [{"name": "Verified", "results": [entry]}]}))
    submission_path = write_submission(tmp_path / "verified" / "20260101_a", 374)
    totals = [ingest(path) for path in (submission_path, site_path, submission_path)]
    assert totals == ["1 imported", "1 replaced", "1 kept"]
