import json

import httpx2
import pytest
from mcp.shared.exceptions import MCPError

from everdict.mcp.registry import MAX_RESPONSE_BYTES
from tests.server.mcp_client import run_mcp_session
from tests.support.factories import build_run_payload

CORRECTION_TOOLS = ("edit_scorecards", "exclude_cases", "change_model_settings", "revert_change")


@pytest.fixture
def call_tool(server, key):
    """Return a function that calls an MCP tool, and returns its structured content."""

    def send_tool_call(name, arguments=None, api_key=key, mode="auto"):
        result = run_mcp_session(server.url, api_key, lambda client: client.call_tool(name, arguments or {}), mode)
        assert json.loads(result.content[0].text) == result.structured_content
        assert result.is_error == ("code" in result.structured_content)
        return result.structured_content

    return send_tool_call


def test_mcp_tool_responses_match_rest(server, key, http, call_tool):
    def ingest_run(scores):
        return call_tool("ingest_scorecard", build_run_payload(scores, model="m") | {"idempotencyKey": scores})

    baseline, candidate = ingest_run("10"), ingest_run("11")
    assert ingest_run("10") == baseline

    sides = {"baseline": baseline["id"], "candidate": candidate["id"], "explain": True}
    forecast_params = {"id": candidate["id"], "baseline": baseline["id"]}
    queries = {
        "list_scorecards": ("scorecards", {"harness": ["codex"]}),
        "get_scorecard": (f"scorecards/{baseline['id']}", {"id": baseline["id"]}),
        "leaderboard_scorecards": ("scorecards/leaderboard", {"dataset": "pinch", "ranges": True, "model": "m"}),
        "overview_scorecards": ("scorecards/overview", {"dataset": ["pinch"], "model": "m"}),
        "list_suites": ("suites", {}),
        "diff_scorecards": ("scorecards/diff", sides),
        "explain_scorecards": ("scorecards/explain", sides),
        "diff_traces": ("scorecards/trace-diff", sides | {"caseId": "c001"}),
        "gate_scorecards": ("scorecards/gate", sides),
        "trend_scorecards": ("scorecards/trend", {"dataset": "pinch", "from": "2020-01-01"}),
        "metrics_scorecards": ("scorecards/metrics", {"dataset": "pinch", "last": 1}),
        "list_datasets": ("datasets", {}),
        "cases_scorecards": ("scorecards/cases", {"dataset": "pinch"}),
        "get_case": ("scorecards/case", {"dataset": "pinch", "caseId": "c001"}),
        "search_traces": ("scorecards/search", {"dataset": "pinch", "q": "timeout"}),
        "schedule_scorecard": (f"scorecards/{candidate['id']}/schedule", forecast_params),
        "forecast_scorecard": (f"scorecards/{candidate['id']}/forecast", forecast_params),
        "plan_scorecards": ("scorecards/plan", {"dataset": "pinch", "detect": "3%"}),
        "effects_scorecards": ("scorecards/effects", {"dataset": "pinch"}),
        "versus_scorecards": ("scorecards/versus", {"baseline": "codex", "candidate": "codex@unversioned"}),
        "get_model_settings": ("models", {}),
        "list_model_names": ("models/names", {}),
        "list_changes": ("changes", {"type": "run"}),
    }
    for tool_name, (path, params) in queries.items():
        expected = http.get(path, params=params).json()
        assert call_tool(tool_name, params) == expected
        assert call_tool(tool_name, params, mode="legacy") == expected
    assert call_tool("backfill_scorecard_models") == http.post("scorecards/backfill-models").json()

    tools = run_mcp_session(server.url, key, lambda client: client.list_tools()).tools
    assert {tool.name for tool in tools} == {
        *queries,
        *CORRECTION_TOOLS,
        "list_attempts",
        "get_attempt",
        "ingest_scorecard",
        "backfill_scorecard_models",
    }


def test_gate_tool_names_blocking_rules_and_accepts_selectors(call_tool):
    for version, scores in (("1", "1" * 15), ("2", "1" * 10 + "0" * 5)):
        call_tool("ingest_scorecard", build_run_payload(scores, version=version))
    arguments = {"dataset": "pinch", "baseline": "codex@1", "candidate": "codex@2"}

    gate = call_tool("gate_scorecards", arguments)["gate"]
    assert (gate["passed"], gate["exitCode"]) == (False, 3)
    assert [failure["rule"] for failure in gate["failures"]] == ["max_loss"]
    assert call_tool("gate_scorecards", arguments | {"allow": ["max_loss"]})["gate"]["passed"]
    assert call_tool("gate_scorecards", arguments | {"margin": 3})["code"] == "bad_request"


def test_ingest_tool_keeps_more_complete_run_unless_replace_is_set(call_tool):
    stored = call_tool("ingest_scorecard", build_run_payload("111", sourceId="job"))
    smaller_payload = build_run_payload("0", sourceId="job")

    response = call_tool("ingest_scorecard", smaller_payload)
    assert response == stored | {"outcome": "kept", "reason": "the stored run has 3 attempts, and this copy has 1"}
    replaced = call_tool("ingest_scorecard", smaller_payload | {"replace": True})
    assert (replaced["id"], replaced["cases"]) == (stored["id"], 1)
    assert call_tool("get_scorecard", {"id": stored["id"]})["cases"] == 1


def test_tools_enforce_role_and_workspace(shared_site, workspace_slug, http, call_tool):
    run = call_tool("ingest_scorecard", build_run_payload())
    viewer_key = shared_site.create_key("viewer", "--workspace", workspace_slug)
    shared_site.run_command("workspace", "create", "rival")
    other_workspace_key = shared_site.create_key("admin", "--workspace", "rival")

    assert call_tool("ingest_scorecard", build_run_payload(), viewer_key)["code"] == "forbidden"
    assert call_tool("backfill_scorecard_models", {}, viewer_key)["code"] == "forbidden"
    assert call_tool("get_scorecard", {"id": run["id"]}, other_workspace_key)["code"] == "not_found"

    for tool_name in ("schedule_scorecard", "forecast_scorecard"):
        params = {"id": run["id"], "baseline": run["id"]}
        assert call_tool(tool_name, params, viewer_key)["scorecardId"] == run["id"]
        assert call_tool(tool_name, params, other_workspace_key)["code"] == "not_found"
    assert call_tool("plan_scorecards", {"dataset": "pinch"}, viewer_key)["runs"] == 1
    assert call_tool("plan_scorecards", {"dataset": "pinch"}, other_workspace_key)["runs"] == 0

    suite = http.post("suites", json={"name": "all", "datasets": [{"id": "pinch"}]}).json()
    assert call_tool("list_suites", {}, viewer_key)["results"] == [suite]
    assert len(call_tool("overview_scorecards", {"suite": "all"}, viewer_key)["rows"]) == 1
    assert call_tool("list_suites", {}, other_workspace_key)["results"] == []
    assert call_tool("overview_scorecards", {"suite": suite["id"]}, other_workspace_key)["code"] == "not_found"
    assert call_tool("overview_scorecards", {"dataset": "pinch"}, other_workspace_key)["rows"] == []


def test_correction_tools_write_and_enforce_role_and_workspace(shared_site, workspace_slug, call_tool):
    run = call_tool("ingest_scorecard", build_run_payload("10", model="prod"))
    calls = {
        "edit_scorecards": {"ids": [run["id"]], "metadata": {"branch": "main"}},
        "exclude_cases": {"dataset": "pinch", "excludedCases": {"c001": "broken"}},
        "change_model_settings": {"aliases": {"prod": "gpt-5"}},
    }
    for name, arguments in calls.items():
        assert "code" not in call_tool(name, arguments)
    (row,) = call_tool("leaderboard_scorecards", {"dataset": "pinch"})["rows"]
    assert (row["model"], row["score"]) == ("gpt-5", 1)
    calls["revert_change"] = {"id": call_tool("list_changes", {"type": "run"})["results"][0]["id"]}

    member_key = shared_site.create_key("member", "--workspace", workspace_slug)
    assert {call_tool(name, arguments, member_key)["code"] for name, arguments in calls.items()} == {"forbidden"}
    shared_site.run_command("workspace", "create", "outsider")
    other_key = shared_site.create_key("admin", "--workspace", "outsider")
    for name in ("edit_scorecards", "exclude_cases", "revert_change"):
        assert call_tool(name, calls[name], other_key)["code"] == "not_found"
    for name in ("list_changes", "list_model_names", "get_model_settings"):
        assert not any(call_tool(name, {}, other_key).values())

    assert call_tool("edit_scorecards", {"ids": [run["id"]], "hiden": True})["code"] == "bad_request"
    call_tool("revert_change", calls["revert_change"])
    assert call_tool("get_scorecard", {"id": run["id"]})["metadata"] == {}


def test_tools_reject_invalid_arguments(call_tool):
    assert call_tool("leaderboard_scorecards", {"dataset": "pinch", "harnes": "typo"})["code"] == "bad_request"
    assert call_tool("ingest_scorecard", build_run_payload() | {"idempotencyKey": 5})["code"] == "bad_request"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_unknown_tool_is_a_json_rpc_error(server, key, mode):
    async def call_unknown_tool(client):
        with pytest.raises(MCPError) as exc_info:
            await client.call_tool("missing", {})
        return exc_info.value

    error = run_mcp_session(server.url, key, call_unknown_tool, mode)
    assert (error.code, error.message) == (-32602, "Unknown tool: missing")


def test_endpoint_rejects_missing_key_and_foreign_origin(server, key):
    cross_origin_headers = {"Authorization": f"Bearer {key}", "Origin": "https://elsewhere.example"}
    assert httpx2.post(f"{server.url}/mcp", json={}).status_code == 401
    assert httpx2.post(f"{server.url}/mcp", json={}, headers=cross_origin_headers).status_code == 403


def test_large_response_is_truncated_and_reports_original_lengths(http, call_tool):
    params = {
        side: http.post("scorecards/ingest", json=build_run_payload(score * 2000)).json()["id"]
        for side, score in (("baseline", "1"), ("candidate", "0"))
    }
    truncated = call_tool("diff_scorecards", params)
    complete = call_tool("diff_scorecards", params | {"whole": True})
    assert len(json.dumps(truncated, separators=(",", ":"))) <= MAX_RESPONSE_BYTES
    assert truncated["truncated"] == {"regressions": 2000, "explanation.unexplainedCaseIds": 2000}
    assert truncated["summary"] == complete["summary"]
    assert truncated["regressions"] == complete["regressions"][:100]
