"""The `compare` command, and `gate`, which adds an exit code to it."""

import json

import pytest
from markdown_it import MarkdownIt

from tests.support.factories import build_attempt, build_run_payload


@pytest.mark.parametrize(
    ("baseline_scores", "candidate_scores", "options", "expected_exit_code"),
    [
        ("1" * 12, "0" * 12, [], 1),
        ("0" * 12, "1" * 12, [], 0),
        ("10" * 6, "10" * 6, ["--strict"], 0),
        ("10" * 6, "01" * 6, [], 0),
        ("10" * 6, "01" * 6, ["--strict"], 3),
        ("10" * 6, "01" * 6, ["--strict", "--margin", "0.9"], 0),
        ("1" * 12, "1", [], 3),
    ],
)
def test_gate_exit_code_follows_verdict(api, everdict, baseline_scores, candidate_scores, options, expected_exit_code):
    run_ids = [api.ingest(build_run_payload(scores))["id"] for scores in (baseline_scores, candidate_scores)]
    assert everdict("gate", *run_ids, *options).exit_code == expected_exit_code


def test_gate_passes_run_against_itself(api, everdict):
    run_id = api.ingest(build_run_payload("101"))["id"]
    assert everdict("gate", run_id, run_id).exit_code == 0


def test_harness_name_resolves_to_latest_succeeded_run(api, everdict):
    _, baseline_id, candidate_id = (
        api.ingest(build_run_payload(version=version, day=day))["id"] for day, version in enumerate("112", 1)
    )
    api.ingest(build_run_payload(version="1", error="crashed"))

    comparison = json.loads(everdict("compare", "codex@1", "codex", "--dataset", "pinch", "--json").stdout)

    assert comparison == api.get("scorecards/diff", baseline=baseline_id, candidate=candidate_id)
    assert everdict("compare", baseline_id, candidate_id).stdout.startswith("inconclusive: The result is inconclusive")


@pytest.mark.parametrize(
    "mismatch",
    [{"model": "small"}, {"variant": "low"}, {"scores": "0"}, {"dataset": {"id": "pinch", "version": "next"}}],
)
def test_gate_prefers_matching_baseline_to_newer_mismatched_run(api, everdict, mismatch):
    api.ingest(build_run_payload("1" * 12, model="Big", version="1", day=1))
    api.ingest(build_run_payload(**{"scores": "0" * 12, "model": "big", "version": "1", "day": 2} | mismatch))
    candidate_id = api.ingest(build_run_payload("0" * 12, model="big", version="2", day=3))["id"]
    for candidate in ("codex@2", candidate_id):
        assert everdict("gate", "codex@1", candidate, "--dataset", "pinch").exit_code == 1


@pytest.mark.parametrize(
    "arguments",
    [["a", "b"], ["codex@1", "b", "--dataset", "pinch"], ["codex@1", "codex", "--dataset", "pinch"]],
    ids=["no dataset", "unknown harness", "same run on both sides"],
)
def test_gate_error_exits_with_2_and_prints_one_line(api, everdict, arguments):
    api.ingest(build_run_payload(version="1"))
    result = everdict("gate", *arguments)
    assert result.exit_code == 2
    assert result.stderr.count("\n") == 1


def test_markdown_output_escapes_user_text(api, everdict):
    markup = "<img src=x> `` [a](b) @all | *b*\n# c"
    payloads = [
        build_run_payload(harness=markup, controls={markup: passed}, traces=[build_attempt(markup, passed, markup)])
        for passed in (True, False)
    ]
    run_ids = [api.ingest(payload)["id"] for payload in payloads]

    html = MarkdownIt("commonmark").enable("table").render(everdict("gate", *run_ids, "--markdown").stdout)

    for tag in ("<img", "<a ", "<em>", "<h1>"):
        assert tag not in html
    assert html.count("<code>&lt;img src=x&gt; ``") == 6
    assert html.count("<td") == 4
