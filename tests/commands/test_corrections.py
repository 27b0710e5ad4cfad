"""The commands that record provenance, and that edit runs, excluded cases and model settings."""

import json

import pytest

from tests.support.factories import build_run_payload
from tests.support.suites import create_release_suite


@pytest.fixture
def ingest_table(everdict, workspace, tmp_path):
    def run_ingest(*options, name="results.csv"):
        (tmp_path / name).write_text("case,passed\na,true\nb,false\n")
        return everdict("ingest", tmp_path / name, "--dataset", "pinch", "--harness", "codex", *options)

    return run_ingest


def test_ingest_records_provenance_in_any_option_order(api, ingest_table):
    ingest_table("--metadata", "url=https://ci.example/1?a=b", "--metadata", "branch=main", "--note", "n", "--hidden")
    (run,) = api.list_runs()
    assert run["metadata"] == {"branch": "main", "url": "https://ci.example/1?a=b"}
    assert (run["note"], run["hidden"]) == ("n", True)
    options = ("--metadata", "branch=main", "--metadata", "url=https://ci.example/1?a=b", "--note", "n", "--hidden")
    assert ingest_table(*options).stdout.endswith("1 unchanged\n")
    assert "write KEY=VALUE" in ingest_table("--metadata", "main").stderr


def test_equal_results_of_another_branch_never_replace_a_run(api, ingest_table):
    ingest_table("--metadata", "branch=main")
    assert "--keep-both" in ingest_table("--metadata", "branch=fix", "--hidden").stderr
    ingest_table("--metadata", "branch=fix", "--hidden", name="fix.csv")
    assert [(run["metadata"]["branch"], run["hidden"]) for run in api.list_runs()] == [("fix", True), ("main", False)]


def test_edited_run_stays_edited_when_it_is_imported_again(api, everdict, ingest_table):
    ingest_table("--metadata", "branch=main", "--variant", "fast")
    options = ("--harness", "renamed@2", "--dataset", "@3", "--metadata", "branch=", "--clear", "variant", "--hidden")
    (edited,) = json.loads(everdict("edit", api.list_runs()[0]["id"], *options, "--json").stdout)["results"]
    assert [edited["harness"][name] for name in ("id", "version", "variant")] == ["renamed", "2", None]
    assert (edited["dataset"]["version"], edited["metadata"], edited["hidden"]) == ("3", {}, True)
    assert ingest_table("--metadata", "branch=main", "--variant", "fast").stdout.endswith("1 unchanged\n")
    assert api.list_runs() == [edited]


def test_exclusion_is_counted_listed_and_reverted(api, everdict):
    api.ingest(build_run_payload("10"))
    api.ingest(build_run_payload("00", hidden=True))
    assert "c001           broken" in everdict("exclude", "pinch", "c001", "--reason", "broken").stdout
    output = everdict("leaderboard", "pinch").stdout
    assert all(text in output for text in ("100.0%", "Excluded: 1 hidden run", "Excluded: 1 case"))
    assert everdict("exclude", "pinch@1", "c001", "--include").stdout == "No case of pinch@1 is excluded.\n"
    change_id = everdict("changes", "--type", "dataset").stdout.splitlines()[1].split()[0]
    everdict("changes", "--revert", change_id)
    assert "broken" in everdict("exclude", "pinch").stdout


def test_models_lists_unpriced_names_first_and_changes_settings(api, everdict):
    for model in ("gpt-5", "gpt-5", "prod", "own"):
        api.ingest(build_run_payload(model=model))

    def list_prices(*options):
        names = json.loads(everdict("models", *options, "--names", "--json").stdout)["results"]
        return [(item["name"], item["price"] and item["price"]["input"]) for item in names]

    assert list_prices() == [("own", None), ("prod", None), ("gpt-5", 1.25)]
    assert list_prices("--alias", "prod=gpt-5", "--price", "own=3,4,,5") == [
        ("gpt-5", 1.25),
        ("own", 3),
        ("prod", 1.25),
    ]
    assert everdict("models").stdout.split()[-5:] == ["own", "$3.00", "$4.00", "–", "$5.00"]
    everdict("models", "--remove-alias", "prod", "--remove-price", "own")
    assert api.get("models") == {"aliases": {}, "prices": {}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("edit {id}", "specify a change"),
        ("edit 12 --hidden", "ids"),
        ("edit {id} --note a --clear note", "both set and cleared"),
        ("edit {id} --metadata a=1 --metadata a=2", "two values"),
        ("exclude pinch c000", "--reason or --include"),
        ("exclude pinch c9 --reason typo", "has the case 'c9'"),
        ("models --price own=1", "write NAME=INPUT,OUTPUT"),
        ("models --price own=nan,1", "input"),
        ("models --alias own", "write NAME=MODEL"),
        ("models --remove-alias own", "is not set"),
        ("changes --revert 1", "--revert"),
    ],
)
def test_invalid_command_changes_nothing(api, everdict, arguments, message):
    result = everdict(*arguments.format(**api.ingest(build_run_payload())).split())
    assert (result.exit_code, api.get("changes")["results"]) == (1, [])
    assert message in result.stderr


@pytest.mark.parametrize(
    "arguments", ["compare --dataset pinch", "gate --dataset pinch", "gate --suite release", "versus"]
)
def test_comparisons_select_sides_by_metadata(api, everdict, arguments):
    for day, (branch, scores) in enumerate((("main", "1" * 20), ("fix", "0" * 20), ("other", "10" * 10)), 1):
        api.ingest(build_run_payload(scores, day=day, metadata={"branch": branch}, hidden=branch == "fix"))
    create_release_suite([{"id": "pinch"}])
    command, *options = arguments.split()
    selectors = ("--baseline-metadata", "branch=main", "--candidate-metadata", "branch=fix")
    response = json.loads(everdict(command, "codex", "codex", *options, *selectors, "--json").stdout)
    assert (response["verdict"], response["delta"]) == ("regressed", -1)


def test_mean_window_pools_only_the_runs_with_the_selected_metadata(api, everdict):
    for branch, scores in (("main", "11"), ("main", "10"), ("fix", "00"), ("other", "11")):
        api.ingest(build_run_payload(scores, metadata={"branch": branch}))
    selectors = ("--baseline-metadata", "branch=main", "--candidate-metadata", "branch=fix")
    result = everdict("compare", "codex", "codex", "--dataset", "pinch", "--window", "mean", *selectors, "--json")
    assert json.loads(result.stdout)["delta"] == -0.75


@pytest.mark.parametrize("is_live", [False, True])
def test_replacement_keeps_the_annotations_that_it_omits(api, everdict, tmp_path, is_live):
    payload = build_run_payload("10", sourceId="job", metadata={"commit": "1"})
    (path := tmp_path / "run.json").write_text(json.dumps(payload))
    everdict("ingest", path, "--hidden", "--note", "first", "--metadata", "branch=fix")
    if is_live:
        attempts = payload.pop("traces")
        run_id = api.post("scorecards", payload).json()["id"]
        api.post(f"scorecards/{run_id}/results", {"traces": attempts})
        api.post(f"scorecards/{run_id}/finish", {})
    else:
        everdict("ingest", path)
    (run,) = api.list_runs()
    assert (run["hidden"], run["note"], run["metadata"]) == (True, "first", {"branch": "fix", "commit": "1"})
    assert (run["status"], api.get_row_values("score")) == ("succeeded", [])
    run = api.ingest(build_run_payload("10", sourceId="job", hidden=False, note="", metadata={"branch": "main"}))
    assert (run["hidden"], run["note"], run["metadata"]) == (False, None, {"branch": "main", "commit": "1"})


def test_one_undo_reverts_all_changes_of_a_request(api, everdict):
    run_ids = [api.ingest(build_run_payload("110", harness, version="1"))["id"] for harness in ("a", "b")]
    everdict("edit", run_ids[0], "--note", "earlier")
    original_runs = api.list_runs()
    everdict("edit", *run_ids, "--harness", "renamed@2", "--hidden")
    everdict("exclude", "pinch", "c000", "c001", "--reason", "broken")
    everdict("models", "--alias", "prod=gpt-5", "--price", "own=1,2")
    for object_type, batch_size in (("run", 6), ("dataset", 2), ("models", 2)):
        change = api.get("changes", type=object_type, limit=1)["results"][0]
        assert change["batchSize"] == batch_size
        assert everdict("changes", "--revert", change["id"], "--batch").exit_code == 0
    assert api.list_runs() == original_runs
    assert api.get("models") == {"aliases": {}, "prices": {}}
    newest = api.get("changes", type="run")["results"][0]
    assert api.post(f"changes/{newest['id']}/revert?batch=true").status_code == 204
    assert [(run["harness"]["id"], run["hidden"]) for run in api.list_runs()] == [("renamed", True)] * 2
