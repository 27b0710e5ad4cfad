"""Findings and traces in the commands, in Markdown and on the pages."""

import html
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.factories import build_attempt, build_run_payload
from tests.support.regressions import BROKEN_IDS, CASE_IDS, build_traced_run, ingest_regression
from tests.support.suites import create_release_suite

SECRET = "sk-" + "proj-" + "Zq7xK2mW9v" * 4
MARKUP = "<img src=x> `` [a](b) @all \x1b[31m"


def test_json_output_equals_rest(api, everdict):
    sides = ingest_regression(api)
    assert json.loads(everdict("explain", *sides.values(), "--json").stdout) == api.get("scorecards/explain", **sides)
    output = everdict("trace_diff", *sides.values(), BROKEN_IDS[0], "--json").stdout
    assert json.loads(output) == api.get("scorecards/trace-diff", **sides, caseId=BROKEN_IDS[0])


@pytest.mark.parametrize("command", ["compare", "gate"])
def test_output_opens_with_findings_and_groups_cases(api, everdict, command):
    api.ingest(build_traced_run("1"))
    candidate = build_traced_run("2", BROKEN_IDS)
    candidate["traces"][0]["scores"][0]["pass"] = False
    api.ingest(candidate)
    arguments = [command, "codex@1", "codex@2", "--dataset", "pinch"]

    text, markdown = everdict(*arguments).stdout, everdict(*arguments, "--markdown").stdout
    assert text.index("1. error: apply_patch: UnicodeDecodeError") < text.index("baseline   ")
    assert "Worse on 12 cases (finding 1): sympy-10, " in text
    assert "Worse on 1 case (other cases): django-10" in text
    assert markdown.index("1. **Error** `apply_patch: UnicodeDecodeError") < markdown.index("- Baseline:")
    assert markdown.index("`sympy-21`") < markdown.index("Other cases:") < markdown.index("`django-10`")
    assert "| `ok` | 100.0% | 78.3% | -21.7 pts |" in markdown
    assert "](" not in markdown
    assert "UnicodeDecodeError" not in everdict(*arguments, "--explain", "false").stdout


def test_markdown_links_open_the_pages(api, everdict, settings, sign_in):
    sides = ingest_regression(api)
    settings.EVERDICT_PUBLIC_URL = "https://evals.example.com"
    markdown = everdict("gate", "codex@1", "codex@2", "--dataset", "pinch", "--markdown").stdout
    paths = re.findall(r"\]\(https://evals\.example\.com(\S+?)\)", markdown)
    assert len(paths) == 1 + len(BROKEN_IDS)
    assert sides["candidate"] in paths[0]
    viewer = sign_in("viewer")
    for path in paths[:2]:
        assert "UnicodeDecodeError" in viewer.get(path).text
    label = api.get("scorecards/explain", **sides)["findings"][0]["label"]
    assert all(parse_qs(urlsplit(path).query)["error"] == [label] for path in paths[1:])


def test_markdown_omits_labels_from_links_above_length_limit(api, everdict, settings, monkeypatch):
    monkeypatch.setattr("leaderboard.presenters.markdown._MAX_CASE_LIST_LENGTH", 1000)
    settings.EVERDICT_PUBLIC_URL = "https://evals.example.com"
    markdown = everdict("gate", *ingest_regression(api).values(), "--markdown").stdout
    assert (markdown.count("[traces]("), markdown.count("&error=")) == (len(BROKEN_IDS), 0)


def test_suite_gate_explains_only_the_dataset_that_regressed(api, everdict, settings, sign_in):
    sides = ingest_regression(api)
    for version in "12":
        api.ingest(build_run_payload("1" * 20, version=version, dataset={"id": "unchanged"}))
    create_release_suite([{"id": "unchanged"}, {"id": "pinch"}])
    params = {"baseline": "codex@1", "candidate": "codex@2", "suite": "release"}
    assert api.get("scorecards/gate", **params)["explanations"] == []
    (explanation,) = api.get("scorecards/gate", **params, explain="true")["explanations"]
    assert explanation["label"] == "pinch"
    assert explanation["findings"] == api.get("scorecards/explain", **sides)["findings"]

    settings.EVERDICT_PUBLIC_URL = "https://evals.example.com"
    arguments = ["gate", "codex@1", "codex@2", "--suite", "release"]
    assert "1. error: apply_patch: UnicodeDecodeError" in everdict(*arguments).stdout
    assert "UnicodeDecodeError" not in everdict(*arguments, "--explain", "false").stdout
    markdown = everdict(*arguments, "--markdown").stdout
    assert "1. **Error** `apply_patch: UnicodeDecodeError" in markdown
    (path,) = re.findall(r"\]\(https://evals\.example\.com(\S+?)\)", markdown)
    assert "UnicodeDecodeError" in sign_in("viewer").get(path).text


def test_summary_without_regressed_cases(api):
    summary = api.get("scorecards/explain", **ingest_regression(api), metric="tool_calls")["summary"]
    assert summary == "No case regressed, but 1 error became more frequent."


def test_trace_diff_reports_excluded_case(api, everdict):
    sides = ingest_regression(api)
    api.request("PATCH", "datasets/pinch", {"excludedCases": {BROKEN_IDS[0]: "broken"}})
    assert "is excluded" in everdict("trace_diff", *sides.values(), BROKEN_IDS[0]).stderr


@pytest.mark.parametrize("padding", [0, 115], ids=["whole", "across the end of the label"])
def test_labels_stay_text_with_credentials_masked(api, everdict, sign_in, padding):
    sides = ingest_regression(api, error=f"ValueError: {MARKUP} {'x' * padding} {SECRET}")
    viewer, params = sign_in("viewer"), sides | {"caseId": BROKEN_IDS[0]}
    texts = [
        *(everdict(command, *sides.values()).stdout for command in ("explain", "compare", "gate")),
        everdict("trace_diff", *sides.values(), BROKEN_IDS[0]).stdout,
    ]
    markups = [
        MarkdownIt().render(everdict("gate", *sides.values(), "--markdown").stdout),
        *(viewer.get(f"/acme/scorecards/{path}", params).text for path in ("compare", "trace-diff")),
    ]
    responses = [json.dumps(api.get(f"scorecards/{path}", **params)) for path in ("explain", "trace-diff")]

    for output in (*texts, *map(html.unescape, markups), *responses):
        assert "<img src=x>" in output
        assert "[masked:" in output
        assert SECRET[:14] not in output
    assert not any("\x1b" in text for text in texts)
    assert not any("<img src=x" in markup or 'href="b"' in markup for markup in markups)


def test_credentials_in_case_ids_and_tags_are_masked(api):
    def ingest_run(broken_ids):
        attempts = [
            build_attempt(f"{case_id} {SECRET}", case_id not in broken_ids, tags={"repo": f"{case_id[:-3]} {SECRET}"})
            for case_id in CASE_IDS
        ]
        return api.ingest(build_run_payload(traces=attempts))["id"]

    sides = {"baseline": ingest_run([]), "candidate": ingest_run(BROKEN_IDS)}
    (finding,) = api.get("scorecards/explain", **sides)["findings"]
    diff = api.get("scorecards/trace-diff", **sides, caseId=finding["caseIds"][0])
    assert diff["candidate"]["verdict"] is False
    assert SECRET not in json.dumps([finding, diff])


@pytest.mark.parametrize("query", ["baseline=codex@9", "baseline=codex@1&candidate=codex@9"])
def test_compare_page_lists_harnesses_for_unknown_selector(api, sign_in, query):
    ingest_regression(api)
    response = sign_in("viewer").get(f"/acme/scorecards/compare?dataset=pinch&{query}")
    assert response.status_code == 404
    assert "codex@9 has no run that succeeded on pinch" in response.text
    assert "recent runs on pinch: codex@2, codex@1." in response.text


def test_error_finding_counts_unscored_cases(api):
    failure = {"blame": "infrastructure", "message": "container exited"}
    baseline, candidate = (
        api.ingest(build_run_payload(traces=attempts))["id"]
        for attempts in (
            [build_attempt(case_id) for case_id in CASE_IDS],
            [
                build_attempt(case_id, None, failure=failure) if case_id in BROKEN_IDS else build_attempt(case_id)
                for case_id in CASE_IDS
            ],
        )
    )
    (finding,) = api.get("scorecards/explain", baseline=baseline, candidate=candidate)["findings"]
    assert finding["description"].endswith("0 of which regressed. The candidate has no score for 12 of them.")
