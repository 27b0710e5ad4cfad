"""Attempts through the official MCP client, the Python client and the commands' --url."""

import json

import pytest

from everdict.client import Client, Problem
from everdict.mcp.registry import MAX_RESPONSE_BYTES
from tests.server.mcp_client import run_mcp_session
from tests.support.factories import build_attempt, build_run_payload


async def call_tool(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert len(result.content[0].text.encode()) <= MAX_RESPONSE_BYTES
    return result.structured_content


def ingest_long_trace(http):
    trace = [{"kind": "tool_result", "ok": True, "output": "é" * 5000} for _ in range(60)]
    trace[40] = {"kind": "tool_result", "ok": False, "output": "log " * 50_000 + "UnicodeDecodeError"}
    trace[50] = {"kind": "tool_call", "args": list(range(50_000))}
    attempts = [build_attempt(f"c{index:03}", tags={"note": "n" * 200}) for index in range(199)]
    failed = build_attempt("long", False, trace=trace, failure={"blame": "agent", "message": "m" * 100_000})
    return http.post("scorecards/ingest", json=build_run_payload(traces=[*attempts, failed])).json()["id"]


def test_tools_reach_failing_event_within_size_limit(server, key, http):
    ingest_long_trace(http)

    async def follow_tools(client):
        (dataset,) = (await call_tool(client, "list_datasets"))["results"]
        (row,) = (await call_tool(client, "list_attempts", dataset=dataset["id"], outcome="failed"))["results"]
        attempt = {"scorecardId": row["scorecardId"], "caseId": row["caseId"]}
        page = await call_tool(client, "get_attempt", **attempt, start="failure")
        assert (page["start"], page["failingEvents"], page["eventCount"]) == (39, [41], 60)
        assert page["trace"][2]["output"].endswith("UnicodeDecodeError")
        (result,) = (await call_tool(client, "search_traces", dataset="pinch", q="decodeerror"))["results"]
        assert result["event"] == 41

        for name, arguments, items, parameter, expected_count in (
            ("get_attempt", attempt, "trace", "start", 60),
            ("list_attempts", {"dataset": "pinch", "limit": 200}, "results", "cursor", 200),
            ("cases_scorecards", {"dataset": "pinch", "limit": 200}, "cases", "offset", 200),
        ):
            pages = [await call_tool(client, name, **arguments)]
            while pages[-1]["next"]:
                pages.append(await call_tool(client, name, **arguments, **{parameter: pages[-1]["next"]}))
            assert len(pages) > 1
            assert sum(len(page[items]) for page in pages) == expected_count

    run_mcp_session(server.url, key, follow_tools)


def test_viewer_reads_only_own_workspace(shared_site, server, workspace_slug, http):
    run_id = ingest_long_trace(http)
    viewer_key = shared_site.create_key("viewer", "--workspace", workspace_slug)
    shared_site.run_command("workspace", "create", "rival")
    other_key = shared_site.create_key("admin", "--workspace", "rival")

    async def list_visibility(client):
        calls = [
            ("list_datasets", {}, "results"),
            ("list_attempts", {"dataset": "pinch"}, "results"),
            ("list_attempts", {"dataset": "pinch", "scorecardId": run_id}, "results"),
            ("search_traces", {"dataset": "pinch", "q": "log"}, "results"),
            ("cases_scorecards", {"dataset": "pinch"}, "cases"),
            ("get_case", {"dataset": "pinch", "caseId": "long"}, "attempts"),
            ("get_attempt", {"scorecardId": run_id, "caseId": "long"}, "trace"),
        ]
        return {bool((await call_tool(client, name, **arguments)).get(field)) for name, arguments, field in calls}

    assert run_mcp_session(server.url, viewer_key, list_visibility) == {True}
    assert run_mcp_session(server.url, other_key, list_visibility) == {False}


def test_client_and_commands_read_from_server(server, key, http, everdict, monkeypatch, caplog):
    monkeypatch.setenv("EVERDICT_KEY", key)
    ingest_long_trace(http)
    http.post("scorecards/ingest", json=build_run_payload(hidden=True))
    client = Client(server.url)

    rows = list(client.list_attempts("pinch"))
    assert len(rows) == 200
    assert "hidden=1" in caplog.text
    with pytest.raises(Problem, match="The closest names are: pinch"):
        list(client.list_attempts("pinc"))
    client.close()
    output = everdict("attempts", "pinch", "--json", "--url", server.url).stdout
    assert [json.loads(line) for line in output.splitlines()] == rows
    for arguments, path, params in (
        (["cases", "pinch", "--status", "never_solved"], "cases", {"status": "never_solved"}),
        (["cases", "pinch", "--case", "long"], "case", {"caseId": "long"}),
        (["search", "pinch", "log"], "search", {"q": "log"}),
    ):
        expected = http.get(f"scorecards/{path}", params={"dataset": "pinch"} | params).json()
        assert json.loads(everdict(*arguments, "--json", "--url", server.url).stdout) == expected
