"""No read returns a stored credential, unless an admin asks for it."""

import html
import json
import re

import pytest
from django.utils.module_loading import autodiscover_modules

from everdict.core.serialization import encode_json
from everdict.masking import REVEALING_MASKER
from everdict.mcp.registry import TOOLS
from everdict.workspaces.services.access import get_operator_actor
from leaderboard.models import Experiment
from scorecards.models import Scorecard
from scorecards.services.datasets import get_dataset
from tests.support.factories import build_attempt, build_run_payload

MARKER = "Zq7Xw2Lm9Pt4"  # in every credential
KEY = "sk-" + "proj-" + MARKER * 4
CASE_ID = f"vars {KEY}"
EXPERIMENT = {"name": "n", "dataset": "pinch", "arms": [{"harness": "a"}, {"harness": "b"}]}


def build_payload(harness, passed, **fields):
    attempt = build_attempt(
        CASE_ID,
        False,
        trace=[{"kind": "tool_result", "output": f"OPENAI_API_KEY={KEY}", "env": {"password": MARKER}}],
        failure={"blame": "agent", "message": f"401 for {KEY}"},
    )
    attempt["scores"][0]["detail"] = f"saw {KEY}"
    attempt["scores"][0]["graderId"] = KEY
    attempts = [attempt, build_attempt(CASE_ID, passed), build_attempt(f"{harness} {KEY}")]
    attempts += [build_attempt(f"c{index}") for index in range(10) for _ in range(2)]
    controls = {"api_key": MARKER + harness, "url": f"https://user:{MARKER}@example.com", "max_tokens": 4096}
    return build_run_payload(harness=harness, traces=attempts, controls=controls, **fields)


@pytest.fixture
def ids(api):
    runs = {
        "a": api.ingest(build_payload("a", True, day=1)),
        "b": api.ingest(build_payload("b", False, day=2)),
        "failed": api.ingest(build_payload("b", False, day=3, error="x" * 175 + f" {KEY}")),
        "live": api.post("scorecards", {"dataset": {"id": "pinch"}, "harness": {"id": "live"}}).json(),
        "experiment": api.post("experiments", EXPERIMENT | {"controls": {"api_key": MARKER + "a"}}).json(),
    }
    assert MARKER not in json.dumps(runs)
    api.post(f"scorecards/{runs['live']['id']}/results", {"traces": build_payload("a", True)["traces"]})
    api.request("PATCH", "datasets/pinch", {"rosters": {"2": [CASE_ID, "c0"]}})
    case_id = api.get(f"scorecards/{runs['a']['id']}/results", search="vars")["results"][0]["caseId"]
    return {name: run["id"] for name, run in runs.items()} | {"case": case_id}


def test_rest_and_pages_mask_credentials(ids, sign_in):
    admin = sign_in("admin")
    urls = [
        "/api/scorecards",
        "/api/scorecards/{a}",
        "/api/scorecards/{failed}",
        "/api/scorecards/{a}/results",
        "/api/scorecards/{live}/results",
        "/api/scorecards/{a}/attempt?caseId={case}",
        "/api/scorecards/leaderboard?dataset=pinch",
        "/api/scorecards/leaderboard?dataset=pinch&window=mean&k=2",
        "/api/scorecards/metrics?dataset=pinch&dots=points",
        "/api/scorecards/metrics?dataset=pinch&dots=points&case={case}",
        "/api/scorecards/diff?baseline={a}&candidate={b}",
        "/api/scorecards/gate?baseline=a&candidate=b&dataset=pinch&mustPass={case}",
        "/api/datasets/pinch",
        "/api/experiments",
        "/api/experiments/{experiment}",
        "/acme/scorecards/{a}",
        "/acme/scorecards/{failed}",
        "/acme/scorecards/{live}",
        "/acme/scorecards/{a}/attempt?caseId={case}",
        "/acme/scorecards/leaderboard.json",
        "/acme/scorecards/compare?baseline={a}&candidate={b}",
        "/acme/scorecards/experiments/{experiment}",
        "/acme/scorecards/experiments/{experiment}/edit",
        "/acme/settings/datasets?dataset=pinch",
    ]
    for url in urls:
        response = admin.get(url.format(**ids))
        assert (response.status_code, "[masked:" in response.text, MARKER in response.text) == (200, True, False), url
    for path in ("", "by-harness", "leaderboard", "leaderboard.csv", "metrics", "trend", "experiments"):
        assert MARKER not in admin.get(f"/acme/scorecards/{path}").text, path


def test_admin_site_masks_credentials(ids, admin_client):
    for path in (
        f"scorecards/scorecard/{Scorecard.objects.get(uuid=ids['failed']).pk}",
        f"leaderboard/experiment/{Experiment.objects.get().pk}",
    ):
        text = admin_client.get(f"/admin/{path}/change/").text
        assert ("[masked:" in text, MARKER in text) == (True, False), path


def test_mcp_masks_credentials(ids, workspace):
    autodiscover_modules("mcp_tools")
    for name, arguments in [
        ("list_scorecards", {}),
        ("get_scorecard", {"id": ids["failed"]}),
        ("diff_scorecards", {"baseline": ids["a"], "candidate": ids["b"]}),
    ]:
        text = encode_json(TOOLS[name].handler(get_operator_actor(workspace), arguments)).decode()
        assert ("[masked:" in text, MARKER in text) == (True, False), name


@pytest.mark.parametrize("command", ["compare", "gate"])
def test_commands_mask_credentials(ids, everdict, command):
    for options in ([], ["--json"], ["--markdown"]):
        text = everdict(command, "a", "b", "--dataset", "pinch", *options).stdout
        assert ("[masked:" in text, MARKER in text) == (True, False), options


def test_error_masks_quoted_case_id(ids, api):
    response = api.post(f"scorecards/{ids['live']}/results", {"traces": [build_attempt(CASE_ID, trial=0)]})
    assert (response.status_code, MARKER in response.text) == (409, False)


def test_export_is_not_masked(ids, everdict, tmp_path):
    everdict("export", tmp_path / "export.jsonl")
    text = (tmp_path / "export.jsonl").read_text()
    assert f"OPENAI_API_KEY={KEY}" in text
    assert "[masked" not in text


def test_different_masked_values_are_a_confound(ids, api):
    (confound,) = api.get("scorecards/diff", baseline=ids["a"], candidate=ids["b"])["confounds"]
    assert confound["field"] == "api_key"
    assert confound["baseline"] != confound["candidate"]
    assert [item["arm"] for item in api.get(f"experiments/{ids['experiment']}")["confounds"]] == [1]
    assert api.get(f"scorecards/{ids['a']}")["controls"]["max_tokens"] == "4096"


def test_masked_case_id_selects_its_case(ids, api, sign_in):
    sides = {"baseline": ids["a"], "candidate": ids["b"]}
    assert api.get("scorecards/diff", case=ids["case"], **sides)["sharedCases"] == 1
    failures = api.get("scorecards/gate", mustPass=ids["case"], **sides)["gate"]["failures"]
    assert f"1 required case failed: {ids['case']}" in [failure["message"] for failure in failures]
    viewer = sign_in("viewer")
    links = re.findall(r'href="([^"]*/attempt\?[^"]*)"', viewer.get(f"/acme/scorecards/{ids['a']}?search=masked").text)
    assert [viewer.get(html.unescape(link)).status_code for link in links] == [200] * 3


def test_search_does_not_match_masked_value(ids, api, sign_in):
    assert api.get(f"scorecards/{ids['a']}/results", search=MARKER)["count"] == 0
    assert api.get(f"scorecards/{ids['a']}/results", search=MARKER, reveal="true")["count"] == 3
    page = sign_in("viewer").get(f"/acme/scorecards/{ids['a']}/attempt", {"caseId": ids["case"], "search": MARKER})
    assert "No events match." in page.text


def test_only_admin_can_reveal(ids, sign_in):
    admin, member = sign_in("admin"), sign_in("member")
    for template in [
        "/api/scorecards/{a}?reveal=true",
        "/api/scorecards/{a}/results?reveal=true",
        "/api/scorecards/{a}/attempt?caseId={case}&reveal=true",
        "/acme/scorecards/{a}?reveal=true",
        "/acme/scorecards/{a}/attempt?caseId={case}&reveal=true",
    ]:
        url = template.format(**ids)
        assert KEY in admin.get(url).text, url
        assert member.get(url).status_code == 403, url
    assert "Reveal credentials" in admin.get(f"/acme/scorecards/{ids['a']}").text
    assert "Reveal credentials" not in member.get(f"/acme/scorecards/{ids['a']}").text


def test_sending_back_masked_values_keeps_stored_values(ids, api, workspace):
    api.request("PATCH", f"experiments/{ids['experiment']}", {"name": "renamed"})
    assert Experiment.objects.get().controls["api_key"] == MARKER + "a"
    rosters = api.get("datasets/pinch")["rosters"]
    assert api.request("PATCH", "datasets/pinch", {"rosters": rosters}).json()["rosters"] == rosters
    assert get_dataset(workspace, "pinch", REVEALING_MASKER).rosters == {"2": ["c0", CASE_ID]}
    assert api.request("PATCH", "datasets/pinch", {"rosters": {"2": ["other " + ids["case"]]}}).status_code == 400


def test_json_output_escapes_terminal_controls(api, everdict):
    api.ingest(build_run_payload(harness="a\u202e\x9bb"))
    for options in ([], ["--json"]):
        assert not {"\u202e", "\x9b"} & set(everdict("leaderboard", "pinch", *options).stdout)
    assert json.loads(everdict("leaderboard", "pinch", "--json").stdout)["rows"][0]["harness"]["id"] == "a\u202e\x9bb"


def test_orchestrator_and_control_name_are_masked(api):
    run = api.ingest(build_run_payload(orchestrator=KEY, controls={KEY: "1"}))
    assert run["orchestrator"].startswith("[masked:")
    assert run["controls"] == {run["orchestrator"]: "1"}
