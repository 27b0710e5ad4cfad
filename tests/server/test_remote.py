"""The Python client, and commands with --url, against a real server."""

import itertools
import json

import httpx2
import pytest

from everdict.client import Client, Problem
from tests.support.factories import build_attempt, build_run_payload, get_metric_summary
from tests.support.servers import Site


@pytest.fixture
def client_site(tmp_path, key):
    """A second installation, which has only an API key for the server."""
    return Site(tmp_path / "client", EVERDICT_KEY=key)


def test_commands_with_url_use_server_and_create_no_local_database(server, http, client_site, tmp_path):
    def run_remote_command(*arguments, exit_code=0):
        return client_site.run_command(*arguments, "--url", server.url, exit_code=exit_code)

    large_trace = [{"kind": "x", "text": "é" * 400_000}]
    large_attempts = [build_attempt(f"c{index:03}", False, trace=large_trace) for index in range(12)]
    (tmp_path / "a.json").write_text(json.dumps(build_run_payload("1" * 12, version="1", controls={"a": 1})))
    (tmp_path / "b.json").write_text(json.dumps(build_run_payload(version="2", traces=large_attempts)))

    totals = [run_remote_command("ingest", "a.json", "b.json").splitlines()[-1] for _ in range(2)]
    assert totals == ["2 imported", "2 unchanged"]
    expected = http.get("scorecards/leaderboard", params={"dataset": "pinch", "ranges": True}).json()
    assert json.loads(run_remote_command("leaderboard", "pinch", "--ranges", "--json")) == expected
    http.post("suites", json={"name": "all", "datasets": [{"id": "pinch", "range": [0, 1]}]})
    for arguments, params in ((["--suite", "all"], {"suite": "all"}), (["pinch", "b"], {"dataset": ["pinch", "b"]})):
        expected = http.get("scorecards/overview", params=params | {"ranges": False}).json()
        assert json.loads(run_remote_command("leaderboard", *arguments, "--ranges", "false", "--json")) == expected
    gate_output = run_remote_command("gate", "codex@1", "codex@2", "--dataset", "pinch", exit_code=1)
    assert gate_output.startswith("gate blocked\n  regressed:")
    assert not client_site.home.exists()

    client_site.env["EVERDICT_KEY"] = "evd_wrong"
    assert run_remote_command("ingest", "a.json", exit_code=1) == "CommandError: the key is unknown or revoked\n"


def test_client_stops_a_run_on_its_forecast(server, key, http, client_site):
    client = Client(server.url, key)
    for harness in ("codex", "other"):
        http.post("scorecards/ingest", json=build_run_payload("1110" * 25, harness, version="1"))
    with client.record("pinch@1", "codex@2") as run:
        order = run.get_schedule("codex@1")["cases"]
        for case_id in order:
            run.add(case_id, {"ok": False})
            if (forecast := run.get_forecast("codex@1"))["stop"]:
                break
        for arguments, expected in (
            (["forecast", run.id, "codex@1"], forecast),
            (["plan", "pinch", "--detect", "10%"], client.get_plan("pinch", detect="10%")),
        ):
            assert json.loads(client_site.run_command(*arguments, "--json", "--url", server.url)) == expected
        assert client_site.run_command("schedule", run.id, "codex@1", "--url", server.url).split() == order
        run.finish(early_stop=forecast["earlyStop"])
    assert (run.scorecard["cases"], run.scorecard["stoppedEarly"]) == (20, True)


def test_client_retries_lost_responses_without_duplicating_writes(server, key, monkeypatch):
    client = Client(server.url, key)
    send_request, drop_decisions = httpx2.Client.request, itertools.cycle([True, False])

    def drop_every_other_response(*args, **kwargs):
        response = send_request(*args, **kwargs)
        if next(drop_decisions):
            raise httpx2.ReadError("connection lost")
        return response

    monkeypatch.setattr(httpx2.Client, "request", drop_every_other_response)
    with client.record("pinch@1", "agent@2", model="m") as live_run:
        for passed in (True, False):
            live_run.add("a", {"ok": passed, "points": 3}, usage={"usd": 0.5})

    (run,) = client.get("scorecards")["results"]
    assert (run["status"], run["attempts"]) == ("succeeded", 2)
    assert get_metric_summary(run)["passRate"] == 0.5
    assert get_metric_summary(run, "usd")["mean"] == 0.5


def test_correction_commands_work_with_url(server, key, client_site):
    def run_remote_command(*arguments):
        return json.loads(client_site.run_command(*arguments, "--json", "--url", server.url))

    with Client(server.url, key).record("org/pinch", "a", model="own", metadata={"a": "b"}, hidden=True) as live_run:
        for case_id in "xy":
            live_run.add(case_id, {"ok": True})
    (run,) = run_remote_command("edit", live_run.id, "--note", "checked")["results"]
    assert (run["metadata"], run["note"], run["hidden"]) == ({"a": "b"}, "checked", True)
    dataset = run_remote_command("exclude", "org/pinch", "x", "--reason", "broken")
    assert dataset["versions"][0]["excludedCases"] == {"x": "broken"}
    assert run_remote_command("models", "--price", "own=1,2", "--names")["results"][0]["priceSource"] == "private"
    change_id = run_remote_command("changes")["results"][0]["id"]
    assert run_remote_command("changes", "--revert", change_id)["results"][0]["new"] is None


def test_client_sends_tags(server, key, shared_site, workspace_slug, tmp_path):
    with Client(server.url, key).record("pinch", "agent") as live_run:
        live_run.add("a", {"ok": True}, tags={"topic": "billing"})
    shared_site.run_command("export", tmp_path / "runs.jsonl", "--workspace", workspace_slug)
    assert '"tags":{"topic":"billing"}' in (tmp_path / "runs.jsonl").read_text()


def test_rejected_attempt_raises_problem_and_fails_run(server, key):
    client = Client(server.url, key)
    with pytest.raises(Problem, match="rating") as exc_info, client.record("pinch", "agent") as live_run:
        live_run.add("a", rating="invalid")
    assert exc_info.value.status == 400
    assert live_run.scorecard["status"] == "failed"
