"""From a verdict to the failing tool call, through MCP and through commands with --url."""

import json

import pytest

from everdict.mcp.registry import MAX_RESPONSE_BYTES
from tests.server.mcp_client import run_mcp_session
from tests.support.regressions import BROKEN_IDS, build_traced_run
from tests.support.servers import Site

SELECTORS = {"dataset": "pinch", "baseline": "codex@1", "candidate": "codex@2"}


@pytest.fixture
def regression(http):
    """Two runs whose traces are far larger than a response, and whose longer outputs need 3 bytes per character."""
    for version, broken_ids in (("1", ()), ("2", BROKEN_IDS)):
        payload = build_traced_run(version, broken_ids, step_count=12, output="語" * 2000)
        http.post("scorecards/ingest", json=payload).raise_for_status()


def test_mcp_client_goes_from_verdict_to_failing_trace(shared_site, server, workspace_slug, regression):
    async def investigate(client):
        async def call_tool(name, **arguments):
            result = await client.call_tool(name, SELECTORS | arguments)
            assert len(result.content[0].text.encode()) <= MAX_RESPONSE_BYTES
            return result.structured_content

        gate = await call_tool("gate_scorecards")
        case_id = gate["explanation"]["findings"][0]["caseIds"][0]
        pages = [await call_tool("diff_traces", caseId=case_id, offset=0)]
        while pages[-1]["next"]:
            pages.append(await call_tool("diff_traces", caseId=case_id, offset=pages[-1]["next"]))
        return gate, await call_tool("diff_scorecards"), await call_tool("diff_traces", caseId=case_id), pages

    viewer_key = shared_site.create_key("viewer", "--workspace", workspace_slug)
    gate, comparison, diff, pages = run_mcp_session(server.url, viewer_key, investigate)

    assert (gate["verdict"], list(gate)[:3]) == ("regressed", ["verdict", "summary", "explanation"])
    assert comparison["explanation"] == gate["explanation"]
    step = diff["steps"][0]
    assert step["index"] == diff["firstDifference"] == diff["firstNewError"] == 13
    assert step["baseline"][0]["title"] == step["candidate"][0]["title"] == "apply_patch"
    assert "UnicodeDecodeError" in step["candidate"][1]["body"]
    assert [step["index"] for page in pages for step in page["steps"]] == list(range(14))


def test_tools_do_not_read_another_workspace(shared_site, server, http, regression):
    run_id = http.get("scorecards").json()["results"][0]["id"]
    shared_site.run_command("workspace", "create", "rival")

    async def call_tools(client):
        return [
            (await client.call_tool(name, sides | arguments)).structured_content["code"]
            for sides in (SELECTORS, {"baseline": run_id, "candidate": run_id})
            for name, arguments in (("explain_scorecards", {}), ("diff_traces", {"caseId": BROKEN_IDS[0]}))
        ]

    other_key = shared_site.create_key("admin", "--workspace", "rival")
    assert run_mcp_session(server.url, other_key, call_tools) == ["not_found"] * 4


def test_commands_work_with_url(server, key, http, workspace_slug, regression, tmp_path):
    def run_command(name, *arguments):
        site = Site(tmp_path / "client", EVERDICT_KEY=key)
        return site.run_command(name, "codex@1", "codex@2", *arguments, "--dataset", "pinch", "--url", server.url)

    assert json.loads(run_command("explain", "--json")) == http.get("scorecards/explain", params=SELECTORS).json()
    assert "! new error: apply_patch: UnicodeDecodeError" in run_command("trace-diff", BROKEN_IDS[0])
    assert f"]({server.url}/{workspace_slug}/scorecards/trace-diff?caseId=sympy-10" in run_command(
        "compare", "--markdown"
    )
