"""Run metadata, hidden runs, edits, excluded cases, model settings, and the record of changes."""

import pytest

from scorecards.services import rescoring
from tests.support.factories import build_attempt, build_llm_call, build_run_payload, get_metric_summary

TOKENS = {"inputTokens": 1_000_000, "outputTokens": 100_000}
SECRET = "sk-ant-api03-" + "aB3dE6gH9" * 5


def send_patch(api, path, body, status=200):
    response = api.request("PATCH", path, body)
    assert response.status_code == status, response.content
    return response.json()


def edit_run(api, run, status=200, **fields):
    return send_patch(api, f"scorecards/{run['id']}", fields, status)


def revert_newest_change(api):
    assert api.post(f"changes/{api.get('changes')['results'][0]['id']}/revert").status_code == 204


def test_list_filters_on_exact_metadata(api):
    for harness, metadata in (("a", {"branch": "main"}), ("b", {"branch": "Main"}), ("c", {'x"branch': "main"})):
        api.ingest(build_run_payload(harness=harness, metadata={"commit": "1"} | metadata))
    assert [run["harness"]["id"] for run in api.list_runs(metadata=["branch:main", "commit=1"])] == ["a"]


def test_gate_selects_sides_by_metadata_which_is_no_confound(api):
    main = api.ingest(build_run_payload("1" * 20, day=1, metadata={"branch": "main"}))
    pull_request = api.ingest(build_run_payload("0" * 20, day=2, metadata={"branch": "fix"}, hidden=True))
    api.ingest(build_run_payload("1" * 20, day=3, metadata={"branch": "other"}, hidden=True))
    sides = {"dataset": "pinch", "baseline": "codex", "candidate": "codex", "candidateMetadata": "branch:fix"}
    for params in (sides, sides | {"baselineMetadata": "branch:main"}):
        gate = api.get("scorecards/gate", **params)
        assert (gate["baseline"]["scorecardId"], gate["candidate"]["scorecardId"]) == (main["id"], pull_request["id"])
        assert (gate["gate"]["exitCode"], gate["confounds"]) == (1, [])


def test_hidden_run_is_listed_but_on_no_leaderboard_or_chart(api):
    api.ingest(build_run_payload("10", day=1))
    run = api.ingest(build_run_payload("11", day=2, hidden=True))
    assert len(api.list_runs()) == 2
    for query in ("leaderboard", "trend", "metrics", "overview"):
        response = api.get(f"scorecards/{query}", dataset="pinch")
        assert run["id"] not in str(response)
        assert query == "overview" or response["excluded"]["hidden"] == 1
    edit_run(api, run, hidden=False)
    assert api.get_row_values("score", "runs") == [(1, 2)]


def test_edit_moves_a_run_and_survives_imports_of_its_source(api):
    payload = build_run_payload("10", sourceId="job", model="gpt-5-mini", usage=TOKENS)
    run = api.ingest(payload)
    edit_run(api, run, dataset={"id": "renamed"}, harness={"model": "gpt-5"}, note="wrong name")
    assert [dataset["id"] for dataset in api.get("datasets")["results"]] == ["renamed"]
    for body, expected_score in (
        (payload, 0.5),
        (payload | {"traces": build_run_payload("11", usage=TOKENS)["traces"]}, 1),
    ):
        assert api.ingest(body)["note"] == "wrong name"
        assert api.get_row_values("model", "score", "usd", dataset="renamed") == [("gpt-5", expected_score, 2.25)]


def test_edit_of_many_runs_applies_to_all_or_none(api, member_api):
    own_id, other_id = (client.ingest(build_run_payload())["id"] for client in (member_api, api))
    assert member_api.post("scorecards/edit", {"ids": [own_id, other_id], "hidden": True}).status_code == 403
    assert api.list_runs(hidden=True) == []
    assert api.post("scorecards/edit", {"ids": [own_id, other_id], "hidden": True}).status_code == 200
    assert len(api.list_runs(hidden=True)) == 2


@pytest.mark.parametrize(
    "fields", [{"harness": {"id": " "}}, {"dataset": {"version": "all"}}, {"metadata": {"a:b": "c"}}]
)
def test_invalid_edit_changes_nothing(api, fields):
    run = api.ingest(build_run_payload())
    edit_run(api, run, 400, **fields)
    assert (api.list_runs(), api.get("changes")["results"]) == ([run], [])


def test_live_run_keeps_its_edit_when_it_finishes(api):
    run = api.post("scorecards", {"dataset": {"id": "pinch"}, "harness": {"id": "a"}}).json()
    api.post(f"scorecards/{run['id']}/results", {"traces": [build_attempt("a")]})
    edit_run(api, run, 400, harness={"id": "b"})
    edit_run(api, run, hidden=True)
    assert api.post(f"scorecards/{run['id']}/finish").json()["hidden"]


def test_change_is_recorded_and_reversible(api, other_api):
    run = api.ingest(build_run_payload())
    edit_run(api, run, harness={"id": "renamed", "version": None})
    (change,) = api.get("changes", type="run", id=run["id"])["results"]
    assert (change["field"], change["old"], change["new"], change["author"][:8]) == (
        "harness.id",
        "codex",
        "renamed",
        "key evd_",
    )
    assert other_api.get("changes")["results"] == []
    assert other_api.post(f"changes/{change['id']}/revert").status_code == 404
    revert_newest_change(api)
    assert api.list_runs() == [run]
    api.request("DELETE", f"scorecards/{run['id']}")
    assert api.get("changes")["results"] == []


def test_credentials_in_notes_are_masked_and_survive_a_round_trip(api):
    run = edit_run(api, api.ingest(build_run_payload()), note=f"used {SECRET}", metadata={"api_key": "hunter2hunter2"})
    for text in (SECRET, "hunter2"):
        assert text not in str([run, api.get("changes")])
    edit_run(api, run, note=run["note"], metadata=run["metadata"] | {"branch": "main"})
    revealed = api.get(f"scorecards/{run['id']}", reveal=True)
    assert (revealed["note"], revealed["metadata"]) == (
        f"used {SECRET}",
        {"api_key": "hunter2hunter2", "branch": "main"},
    )


@pytest.mark.parametrize("dataset_fields", [{"size": 4}, {"cases": ["c000", "c001", "c002", "c003"]}])
def test_excluded_case_leaves_every_score_and_stays_stored(api, dataset_fields):
    run = api.ingest(build_run_payload("1110", dataset={"id": "pinch", "version": "1"} | dataset_fields))
    api.ingest(build_run_payload(harness="total", summary=[{"metric": "ok", "count": 4, "passRate": 0.5}]))
    dataset = send_patch(api, "datasets/pinch", {"excludedCases": {"c003": "broken grader"}})
    assert dataset["versions"][0]["excludedCases"] == {"c003": "broken grader"}
    assert api.get_row_values("rank", "score", "cases") == [(1, 1, 3), (None, 0.5, 4)]
    assert (api.get_leaderboard()["excludedCases"], api.get(f"scorecards/{run['id']}/results")["count"]) == (1, 4)
    revert_newest_change(api)
    assert api.get_row_values("rank", "score") == [(1, 0.75), (2, 0.5)]


def test_exclusion_needs_a_known_case_and_version(api):
    api.ingest(build_run_payload())
    assert "has the case 'c9'" in send_patch(api, "datasets/pinch", {"excludedCases": {"c9": "x"}}, 400)["message"]
    api.ingest(build_run_payload(dataset={"id": "pinch", "version": "2"}))
    assert "several: 1, 2" in send_patch(api, "datasets/pinch", {"excludedCases": {"c000": "x"}}, 400)["message"]


def test_alias_regroups_and_reprices_runs_until_it_is_removed(api, other_api):
    for client in (api, other_api):
        for day, model in enumerate(("gpt-5", "azure/prod-eu"), 1):
            client.ingest(build_run_payload(model=model, day=day, usage=TOKENS))
    before = api.get_leaderboard()
    send_patch(api, "models", {"aliases": {"prod-eu": "gpt-5"}})
    assert api.get_row_values("model", "runs", "usd", model="prod-eu") == [("gpt-5", 2, 2.25)]
    assert len(other_api.get_leaderboard()["rows"]) == 2
    revert_newest_change(api)
    assert api.get_leaderboard() == before


@pytest.mark.parametrize(
    ("attempt_fields", "expected_costs"),
    [
        ({"usage": TOKENS}, (1.5, 2.25)),
        ({"trace": [build_llm_call("gpt-5-2025-08-07", **TOKENS)]}, (1.5, 2.25)),
        ({"usage": TOKENS, "estimatedUsd": 9}, (1.5, 9)),
        ({"usage": {"byModel": [{"model": "in-house"} | TOKENS]}}, (1.5, None)),
        ({"usage": TOKENS | {"usd": 7}}, (7, 7)),
    ],
)
def test_private_price_replaces_only_an_estimate(api, attempt_fields, expected_costs):
    model = "other" if "byModel" in str(attempt_fields) else "gpt-5"
    api.ingest(build_run_payload(model=model, traces=[build_attempt("a", **attempt_fields)]))
    for price, expected_usd in zip(({"input": 1, "output": 5}, None), expected_costs, strict=True):
        send_patch(api, "models", {"prices": {"gpt-5": price, "in-house": price}})
        assert api.get_row_values("usd") == [pytest.approx(expected_usd)]


def test_price_that_changes_during_a_live_run_applies_to_all_of_it(api):
    run_id = api.post("scorecards", {"dataset": {"id": "pinch"}, "harness": {"id": "a", "model": "own"}}).json()["id"]
    api.post(f"scorecards/{run_id}/results", {"traces": [build_attempt("a", usage=TOKENS)]})
    send_patch(api, "models", {"prices": {"own": {"input": 1, "output": 5}}})
    assert get_metric_summary(api.post(f"scorecards/{run_id}/finish").json(), "usd")["mean"] == pytest.approx(1.5)


@pytest.mark.parametrize("aliases", [{"a": "b", "b": "a"}, {"a": "A"}, {"a": "b", "openai/a": "c"}, {"a": " "}])
def test_contradictory_aliases_are_rejected(api, aliases):
    send_patch(api, "models", {"aliases": aliases}, 400)
    assert api.get("models") == {"aliases": {}, "prices": {}}


@pytest.mark.parametrize("query", ["leaderboard", "overview", "effects"])
def test_interrupted_rescoring_is_finished_before_a_read(query, api, monkeypatch):
    for harness in "abc":
        api.ingest(build_run_payload("10", harness))
    monkeypatch.setattr(rescoring, "MAX_BATCH_RUNS", 1)
    with monkeypatch.context() as patch:
        rescore_batch = rescoring._rescore_batch

        def rescore_and_stop(*args):
            rescore_batch(*args)
            raise KeyboardInterrupt

        patch.setattr(rescoring, "_rescore_batch", rescore_and_stop)
        with pytest.raises(KeyboardInterrupt):
            api.request("PATCH", "datasets/pinch", {"excludedCases": {"c001": "broken"}})
    with monkeypatch.context() as patch:
        patch.setattr(rescoring, "MAX_WAIT_SECONDS", 0)
        response = api.request("GET", f"scorecards/{query}", dataset="pinch")
        assert (response.status_code, "being rescored" in response.text) == (503, True)
    assert api.get_row_values("score") == [1, 1, 1]


def test_corrections_survive_export_and_restore(api, other_api, everdict, tmp_path):
    payload = build_run_payload("110", sourceId="job", model="prod", usage=TOKENS)
    edit_run(api, api.ingest(payload), harness={"id": "renamed"}, metadata={"branch": "main"}, note="checked")
    api.ingest(build_run_payload("100", hidden=True))
    send_patch(api, "datasets/pinch", {"excludedCases": {"c002": "broken"}})
    send_patch(api, "models", {"aliases": {"prod": "gpt-5"}, "prices": {"gpt-5": {"input": 1, "output": 5}}})
    everdict("export", tmp_path / "all.jsonl", "--workspace", "acme")
    assert everdict("ingest", tmp_path / "all.jsonl", "--workspace", "rival").exit_code == 0
    for path in ("scorecards", "datasets/pinch", "models", "changes", "scorecards/leaderboard?dataset=pinch"):
        assert other_api.get(path) == api.get(path), path
    assert other_api.ingest(payload | {"controls": {"a": "b"}})["harness"]["id"] == "renamed"
    send_patch(other_api, "models", {"prices": {"gpt-5": None}})
    assert other_api.get_row_values("usd") == [2.25]
