"""Head to head, effects and the suite gate, through MCP and through commands with --url."""

import json

from tests.server.mcp_client import run_mcp_session
from tests.support.factories import build_run_payload

SIDES = {"baseline": "a", "candidate": "b", "suite": "release"}
QUERIES = {  # by the command's name, which is also the REST path and the prefix of the MCP tool
    "versus": (SIDES, ["a", "b", "--suite", "release"]),
    "gate": (SIDES, ["a", "b", "--suite", "release"]),
    "effects": ({"dataset": "pinch"}, ["pinch"]),
}


def test_viewer_gets_the_rest_response_and_another_workspace_gets_no_runs(site):
    site.run_command("workspace", "create", "acme")
    site.run_command("workspace", "create", "rival")
    admin_key, viewer_key = (site.create_key(role, "--workspace", "acme") for role in ("admin", "viewer"))
    rival_key = site.create_key("admin", "--workspace", "rival")
    site.env["EVERDICT_KEY"] = viewer_key
    with site.run_server() as server, server.create_client(admin_key) as http:
        for harness in "ab":
            http.post("scorecards/ingest", json=build_run_payload("1" * 12, harness, model="private-model"))
        http.post("suites", json={"name": "release", "datasets": [{"id": "pinch"}]})

        def call_tool(name, key):
            result = run_mcp_session(
                server.url, key, lambda client: client.call_tool(f"{name}_scorecards", QUERIES[name][0]), "auto"
            )
            return result.structured_content

        for name, (params, arguments) in QUERIES.items():
            expected = http.get(f"scorecards/{name}", params=params).json()
            assert "private-model" in str(expected)
            assert call_tool(name, viewer_key) == expected
            assert json.loads(site.run_command(name, *arguments, "--json", "--url", server.url)) == expected
            assert "private-model" not in str(call_tool(name, rival_key))
        error = site.run_command("gate", *QUERIES["gate"][1], "--max-loss", "5", "--url", server.url, exit_code=2)
        assert "--max-loss: 5 would mean 500%" in error
