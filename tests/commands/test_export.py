import gzip
import tracemalloc
from pathlib import Path

import pytest
from django.apps import apps

from everdict.core.limits import LIMITS
from everdict.workspaces.models import Workspace
from scorecards.domain import pricing
from scorecards.models import Scorecard
from scorecards.pipeline import upload
from tests.commands.test_export_coverage import EXPORTED_COLUMNS
from tests.support.factories import build_attempt, build_llm_call, build_run_payload

EXPERIMENT = {"name": "n", "dataset": "pinch", "arms": [{"harness": "codex", "variant": ""}, {"harness": "gg"}]}
REPLACEMENT_HEADER = {"dataset": {"id": "pinch", "version": "1"}, "harness": {"id": "codex"}, "sourceId": "s"}
WORKSPACE_LOOKUPS = {
    "workspaces.Workspace": "slug",
    "scorecards.Roster": "dataset__workspace__slug",
    "scorecards.Attempt": "scorecard__workspace__slug",
    "scorecards.RunBlob": "scorecard__workspace__slug",
}


def load_exported_columns(slug):
    """Return the workspace's records in every exported table, as sorted text."""
    records_by_label = {}
    for label, names in EXPORTED_COLUMNS.items():
        records = apps.get_model(label).objects.filter(**{WORKSPACE_LOOKUPS.get(label, "workspace__slug"): slug})
        records_by_label[label] = sorted(map(repr, records.values(*names.split())))
    return records_by_label


def get_workspace_state(api):
    runs = api.list_runs()
    dataset_ids = [dataset["id"] for dataset in api.get("datasets")["results"]]
    return {
        "runs": runs,
        "experiments": api.get("experiments"),
        "attempts": [
            api.get(f"scorecards/{run['id']}/attempt", caseId=attempt["caseId"], trial=attempt["trial"])
            for run in runs
            for attempt in api.get(f"scorecards/{run['id']}/results")["results"]
        ],
        "datasets": [api.get(f"datasets/{dataset_id}") for dataset_id in dataset_ids],
        "leaderboards": [
            api.get_leaderboard(dataset_id, systems="include", window="mean") for dataset_id in dataset_ids
        ],
    }


@pytest.fixture
def populated_workspace(api):
    """Six runs (traced, its unfinished replacement, with a roster, summary-only, failed and running), and the rest."""
    trace = [build_llm_call("gpt-5", inputTokens=100, outputTokens=5), {"kind": "note", "text": "a\0\ud800\n"}]
    attempts = [
        build_attempt("a", 2.0, trace=trace, rating="great"),
        build_attempt("b", None, failure={"blame": "agent", "message": "\ud800"}),
    ]
    api.ingest(build_run_payload(traces=attempts, sourceId="s", controls={"t": 1}))

    dataset = {"id": "rostered", "cases": ["c000", "c001"]}
    api.ingest(build_run_payload("1", "with-roster", dataset=dataset, unlisted="failed"))

    summary = [{"metric": "lag", "count": 2, "mean": 1, "lowerIsBetter": True}]
    api.ingest(build_run_payload(harness="summary-only", summary=summary))
    failed_run = build_run_payload("10", "gg", error="crashed")
    api.post("scorecards/ingest", failed_run, headers={"Idempotency-Key": "k"}, origin="o")

    replacement_id = api.post("scorecards", REPLACEMENT_HEADER, replace="true").json()["id"]
    api.post(f"scorecards/{replacement_id}/results", {"traces": [build_attempt("a")]}, headers={"Idempotency-Key": "a"})

    live_run_id = api.post("scorecards", {"dataset": {"id": "running"}, "harness": {"id": "live"}}).json()["id"]
    api.post(f"scorecards/{live_run_id}/results", {"traces": [build_attempt("a")]})

    dataset_settings = {"pinnedVersion": "1", "lowerIsBetter": {"ok": True}, "rosters": {"1": ["a"]}}
    api.request("PATCH", "datasets/pinch", dataset_settings)
    Scorecard.objects.filter(harness_id="with-roster").update(models=None, model_key="")
    api.post("experiments", EXPERIMENT)
    Workspace.objects.filter(slug="acme").update(name="Acme")


@pytest.mark.parametrize(("file_name", "chunk_bytes"), [("all.jsonl", 10**6), ("all.jsonl.gz", 50)])
def test_export_round_trips_workspace(
    api, populated_workspace, other_api, everdict, tmp_path, monkeypatch, file_name, chunk_bytes
):
    path = tmp_path / file_name
    everdict("export", path, "--workspace", "acme")
    monkeypatch.setattr(upload, "MAX_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(pricing, "_find_model_info", lambda *args: None)  # estimated costs must come from the export

    totals = [everdict("ingest", path, "--workspace", "rival").stdout.splitlines()[-1] for _ in range(2)]

    assert totals == ["6 imported", "6 unchanged"]
    assert get_workspace_state(other_api) == get_workspace_state(api)
    assert load_exported_columns("rival") == load_exported_columns("acme")
    assert list(tmp_path.iterdir()) == [path]


def test_restore_with_url_exports_the_same_file(populated_workspace, site, everdict, tmp_path, monkeypatch):
    path, second_path = tmp_path / "all.jsonl", tmp_path / "second.jsonl"
    everdict("export", path)
    monkeypatch.setenv("EVERDICT_KEY", site.create_key())
    with site.run_server() as server:
        outputs = [everdict("ingest", path, "--url", server.url).stdout.splitlines() for _ in range(2)]
    site.run_command("export", second_path)

    assert [output[-1] for output in outputs] == ["6 imported", "6 unchanged"]
    assert "imported  1 experiment" in outputs[0]
    assert second_path.read_text() == path.read_text()


def test_restored_replacement_resumes_and_later_restore_overwrites_nothing(
    populated_workspace, other_api, everdict, tmp_path
):
    path = tmp_path / "all.jsonl"
    everdict("export", path, "--workspace", "acme")
    everdict("ingest", path, "--workspace", "rival")

    reopened = other_api.post("scorecards", REPLACEMENT_HEADER)
    run_path = f"scorecards/{reopened.json()['id']}"
    other_api.post(f"{run_path}/results", {"traces": [build_attempt("a")]}, headers={"Idempotency-Key": "a"})
    finished = other_api.post(f"{run_path}/finish")
    assert [response["Everdict-Outcome"] for response in (reopened, finished)] == ["unchanged", "replaced"]
    assert finished.json()["attempts"] == 1

    other_api.request("PATCH", f"experiments/{other_api.get('experiments')['results'][0]['id']}", {"name": "renamed"})
    Workspace.objects.filter(slug="rival").update(name="Rival")
    expected_columns = load_exported_columns("rival")
    assert everdict("ingest", path, "--workspace", "rival", "--replace").stdout.endswith("6 unchanged\n")
    assert load_exported_columns("rival") == expected_columns


def test_restore_never_appends_to_another_live_run(api, other_api, everdict, tmp_path, monkeypatch):
    api.ingest(build_run_payload("11", sourceId="s"))
    other_api.post("scorecards", REPLACEMENT_HEADER)
    everdict("export", tmp_path / "all.jsonl", "--workspace", "acme")
    monkeypatch.setattr(upload, "MAX_CHUNK_BYTES", 50)

    assert everdict("ingest", tmp_path / "all.jsonl", "--workspace", "rival").stdout.endswith("1 kept\n")
    assert [(run["status"], run["attempts"]) for run in other_api.list_runs()] == [("running", 0)]


def test_export_over_archive_limit_is_restored(populated_workspace, other_api, everdict, tmp_path, monkeypatch):
    path = tmp_path / "all.jsonl.gz"
    everdict("export", path, "--workspace", "acme")
    monkeypatch.setattr(LIMITS, "archive_bytes", 100)
    assert everdict("ingest", path, "--workspace", "rival").stdout.endswith("6 imported\n")


def test_oversized_export_line_is_rejected_without_reading_it_whole(api, everdict, tmp_path, monkeypatch):
    path = tmp_path / "all.jsonl.gz"
    path.write_bytes(gzip.compress(b'{"everdictExport":2}\n' + b"x" * 2**26 + b'\n{"end":0}\n', 1))
    monkeypatch.setattr(LIMITS, "body_bytes", 2**20)
    everdict("ingest", path)  # imports the modules, which would count as allocations
    tracemalloc.start()
    try:
        assert "the size of line 2 exceeds the limit" in everdict("ingest", path).stderr
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("batch", "expected_field"),
    [({"type": "users", "items": []}, "type"), ({"type": "workspace", "items": [{"name": "\0"}]}, "items[0].name")],
)
def test_restore_rejects_invalid_records(api, batch, expected_field):
    response = api.post("restore", batch)
    assert (response.status_code, response.json()["data"]["field"]) == (400, expected_field)


def test_truncated_or_newer_export_restores_nothing(populated_workspace, other_api, everdict, tmp_path):
    path = tmp_path / "all.jsonl"
    everdict("export", path, "--workspace", "acme")
    content = path.read_bytes()
    for invalid_content, expected_message in (
        (content[: content.rindex(b'{"end')], "truncated"),
        (content.replace(b'Export":2', b'Export":3'), "upgrade"),
    ):
        path.write_bytes(invalid_content)
        assert expected_message in everdict("ingest", path, "--workspace", "rival").stderr
    assert other_api.list_runs() == []


def test_restore_requires_admin_role(member_api):
    restore_info = {"id": "0" * 32, "receivedAt": "2026-01-01T00:00:00Z", "digest": ""}
    assert "admin" in member_api.get_ingest_error(build_run_payload(restored=restore_info), 403)


def test_export_format_1_is_restored(api, everdict):
    assert everdict("ingest", Path(__file__).with_name("export-format-1.jsonl")).stdout.endswith("5 imported\n")
    # The export's roster has only case "a", whose score is 2.
    assert api.get_row_values("harness", "mean", "model", dataset="pinch", metric="ok")[0] == ("codex", 2, "gpt-5")
    assert api.get_row_values("score", dataset="rostered") == [0.5]
    assert api.get_row_values("mean", metric="usd")[0] == 0.000175
