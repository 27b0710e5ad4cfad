import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

from everdict.core.limits import LIMITS
from scorecards.models import Attempt, Dataset, Scorecard
from tests.support.factories import build_attempt, build_llm_call, build_run_payload, get_metric_summary

AGENT_FAILURE = {"blame": "agent", "message": "timed out"}
GZIP_HEADERS = {"Content-Encoding": "gzip"}
FUTURE_TIMESTAMP = (datetime.now(UTC) + timedelta(days=2)).isoformat()


def build_traced_run(trace):
    return build_run_payload(traces=[build_attempt("a", trace=trace)])


def build_nested_body(depth):
    trace = b'[{"kind": "x", "deep": ' + b"[" * depth + b"]" * depth + b"}]"
    return json.dumps(build_traced_run("?")).encode().replace(b'"?"', trace)


def test_ingest_returns_finished_run(api):
    trace = [build_llm_call("gpt-5-2025-08-07"), build_llm_call("judge-model") | {"judge": True}, build_llm_call("")]
    payload = build_run_payload(model="gpt-5", traces=[build_attempt(7, trace=trace)], createdAt="2026-11-02T09:30:00")

    response = api.post("scorecards/ingest", payload)

    assert response.status_code == 201
    run = response.json()
    assert api.get(f"scorecards/{run['id']}") == run
    assert api.list_runs() == [run]
    assert (run["status"], run["createdAt"], run["headline"]) == ("succeeded", "2026-11-02T09:30:00Z", "ok")
    assert (run["harness"]["version"], run["orchestrator"]) == ("unversioned", "one-shot")
    assert run["models"] == {
        "observed": ["gpt-5-2025-08-07"],
        "declared": "gpt-5",
        "primary": "gpt-5-2025-08-07",
        "drift": False,
        "calls": {"gpt-5-2025-08-07": 1},
    }
    assert api.get_row_values("model") == ["gpt-5-2025-08-07"]
    assert api.get(f"scorecards/{run['id']}/attempt", caseId="7")["trace"] == trace


def test_trials_are_averaged_before_cases(api):
    run = api.ingest(build_run_payload([[True, True, True, False], [False], None]))
    summary = get_metric_summary(run)
    assert (run["cases"], run["attempts"]) == (3, 6)
    assert (summary["count"], summary["mean"], summary["passRate"], summary["unscored"]) == (2, 0.375, 0.375, 1)


def test_implicit_trials_skip_explicit_numbers(api):
    run = api.ingest(build_run_payload(traces=[build_attempt("a"), build_attempt("a", trial=1), build_attempt("a")]))
    attempts = api.get(f"scorecards/{run['id']}/results")["results"]
    assert [attempt["trial"] for attempt in attempts] == [0, 1, 2]


def test_headline_defaults_to_first_metric_with_pass_rate(api):
    scores = [{"metric": "style", "value": 7}, {"metric": "tests", "value": 0.9, "pass": False}]
    run = api.ingest(build_run_payload(traces=[{"caseId": "a", "scores": scores}]))
    summary = get_metric_summary(run, "tests")
    assert run["headline"] == "tests"
    assert (summary["mean"], summary["passRate"]) == (0.9, 0)
    assert get_metric_summary(run, "style")["passRate"] is None


def test_only_agent_failures_score_zero(api):
    error_score = {"metric": "errors", "value": 4, "lowerIsBetter": True}
    attempts = [
        {"caseId": "a", "scores": [{"metric": "ok", "pass": True}, error_score], "failure": AGENT_FAILURE},
        build_attempt("b", None, failure=AGENT_FAILURE),
        build_attempt("c", None, failure={"blame": "infrastructure"}),
        build_attempt("d", None, failure={"blame": "grader"}),
    ]
    run = api.ingest(build_run_payload(traces=attempts))
    ok_summary, error_summary = get_metric_summary(run), get_metric_summary(run, "errors")
    assert (ok_summary["passRate"], ok_summary["count"], ok_summary["unscored"]) == (0.5, 2, 2)
    assert (error_summary["mean"], error_summary["count"]) == (4, 1)


def test_whitespace_around_names_is_stripped(api):
    api.ingest(build_run_payload())
    api.ingest(build_run_payload(harness="codex ", variant=" ", dataset={"id": " pinch", "version": "1 "}))
    assert api.get_row_values("runs") == [2]


def test_nan_is_unscored(api):
    assert get_metric_summary(api.ingest(build_run_payload([1.0, float("nan"), 3.0])))["mean"] == 2


@pytest.mark.parametrize("text", ["a\0b", "a\ud800b", "é😀"])
def test_nul_surrogates_and_non_ascii_text_round_trip(api, text):
    attempt = build_attempt(
        "a", trace=[{"t": 0, "kind": "message", "text": text}], failure={"blame": "agent", "message": text}
    )
    attempt["scores"][0]["detail"] = text
    run = api.ingest(build_run_payload(traces=[attempt], error=None))
    stored_attempt = api.get(f"scorecards/{run['id']}/attempt", caseId="a")
    for field in ("trace", "scores", "failure"):
        assert stored_attempt[field] == attempt[field], field


def test_unknown_event_kinds_and_fields_are_stored_unchanged(api):
    trace = [{"t": 1, "kind": "plan", "model": {"deep": [1]}, "cost": "high"}, build_llm_call("m") | {"extra": 1}]
    run = api.ingest(build_traced_run(trace))
    assert run["models"]["observed"] == ["m"]
    assert api.get(f"scorecards/{run['id']}/attempt", caseId="a")["trace"] == trace


def test_summary_only_run_is_ranked_and_marked(api):
    run = api.ingest(build_run_payload(summary=[{"metric": "ok", "count": 16, "passRate": 13 / 16}]))
    assert (run["summaryOnly"], run["cases"], run["attempts"]) == (True, 16, 0)
    expected_interval = pytest.approx([0.5699, 0.9341], abs=5e-5)
    assert api.get_row_values("rank", "summaryOnly", "interval") == [(1, True, expected_interval)]


def test_gzipped_body_with_byte_order_mark_is_accepted(api):
    body = gzip.compress(json.dumps(build_run_payload("10")).encode("utf-8-sig"))
    run = api.post("scorecards/ingest", body, headers=GZIP_HEADERS).json()
    assert get_metric_summary(run)["passRate"] == 0.5


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b"", "not valid JSON"),
        (b'{"dataset": {"id": "pinch"},\n"harness": ', "line 2"),
        (json.dumps(build_traced_run([{"kind": "?"}])).encode().replace(b"?", b"\xff"), "not valid JSON"),
        ([], "must be an object"),
        (build_run_payload(dataset={}), "dataset.id: is required"),
        (build_run_payload(harness=" "), "harness.id"),
        (build_run_payload(harness="a\0"), "harness.id: must not contain NUL"),
        (build_run_payload(harness="a\ud800"), "harness.id: must not contain"),
        (build_run_payload(harness="x" * 256), "EVERDICT_MAX_NAME_LENGTH"),
        (build_run_payload(version="latest"), "harness.version"),
        (build_run_payload(dataset={"id": "pinch", "version": "all"}), "dataset.version"),
        (build_run_payload(createdAt=FUTURE_TIMESTAMP), "createdAt"),
        (build_run_payload(createdAt="0001-01-01T00:00:00+14:00"), "createdAt"),
        (build_run_payload(createdAt="yesterday"), "createdAt"),
        (build_run_payload(traces=None), "traces"),
        (build_run_payload(traces=[]), "traces"),
        (build_run_payload(summary=[{"metric": "ok", "count": 1}]), "summary[0]"),
        (build_run_payload(summary=[{"metric": "ok", "count": 1, "passRate": 65}]), "summary[0].passRate"),
        (build_run_payload(headline="typo"), "headline"),
        (build_run_payload(trace=[]), "trace: is not a known field"),
        (build_run_payload(traces=[{"scores": []}]), "traces[0].caseId: is required"),
        (build_run_payload(traces=[build_attempt("a", trial=0)] * 2), "case 'a', trial 0"),
        (build_run_payload(traces=[{"caseId": "a", "scores": [{"metric": "m", "value": 1}] * 2}]), "metric 'm' twice"),
        (build_run_payload([float("inf")]), "traces[0].scores[0].value"),
        (build_run_payload([1e308]), "traces[0].scores[0].value"),
        (build_run_payload(traces=[build_attempt("a", rating="meh")]), "traces[0].rating"),
        (build_traced_run({}), "traces[0].trace"),
        (build_traced_run([{"t": 0}]), "traces[0].trace[0].kind"),
        (build_traced_run([build_llm_call("m\0")]), "traces[0].trace[].model: must not contain NUL"),
        (build_traced_run([build_llm_call("m", usd=-1)]), "traces[0].trace[0].cost.usd"),
        (build_traced_run([build_llm_call("m", outputTokens=1, reasoningTokens=2)]), "reasoningTokens"),
        (build_run_payload(usage={"inputTokens": 1, "cachedInputTokens": 2}), "cachedInputTokens"),
        (build_run_payload(unlisted="failed"), "no roster"),
    ],
)
def test_invalid_body_is_rejected_and_stores_nothing(api, body, expected_message):
    assert expected_message in api.get_ingest_error(body)
    assert not Scorecard.objects.exists()
    assert not Attempt.objects.exists()
    assert not Dataset.objects.exists()


def test_json_nesting_is_accepted_up_to_limit(api):
    api.ingest(build_nested_body(195))
    for depth in (196, 100_000):
        assert "EVERDICT_MAX_JSON_DEPTH" in api.get_ingest_error(build_nested_body(depth), 413)


@pytest.mark.parametrize(
    ("limit_name", "body"),
    [
        ("attempts", build_run_payload("111")),
        ("metrics", build_run_payload(traces=[build_attempt("a", metric=metric) for metric in "xyz"])),
        ("body_bytes", build_run_payload()),
    ],
)
def test_limit_error_names_setting(api, monkeypatch, limit_name, body):
    monkeypatch.setattr(LIMITS, limit_name, 2)
    assert f"EVERDICT_MAX_{limit_name.upper()}" in api.get_ingest_error(body, 413)
    assert not Scorecard.objects.exists()


@pytest.mark.parametrize(
    ("body", "expected_status"),
    [(gzip.compress(b" " * 5001), 413), (b"not gzip", 400), (gzip.compress(b"{}")[:-4], 400)],
    ids=["over the limit when decompressed", "not gzip", "truncated"],
)
def test_oversized_or_invalid_gzip_body_is_rejected(api, monkeypatch, body, expected_status):
    monkeypatch.setattr(LIMITS, "body_bytes", 5000)
    assert api.post("scorecards/ingest", body, headers=GZIP_HEADERS).status_code == expected_status
