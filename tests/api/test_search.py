import json

import pytest

from leaderboard.services import attempt_scan
from tests.support.factories import build_attempt, build_run_payload

SECRET = "sk-proj-" + "a1B2c3D4" * 4


def build_traced_payload(*outputs, **fields):
    attempts = [
        build_attempt(f"c{index}", trace=[{"kind": "message", "text": "hi"}, {"kind": "tool_result", "output": output}])
        for index, output in enumerate(outputs)
    ]
    return build_run_payload(traces=attempts, **fields)


def find_hits(api, query, **params):
    return api.get("scorecards/search", dataset="pinch", q=query, **params)


def test_search_finds_traces_failures_and_grader_details(api):
    api.ingest(build_traced_payload("ok", f"{'x' * 200} raised\nDecodeError: bad {'y' * 300}", day=1))
    failed = build_attempt("a", None, failure={"blame": "agent", "message": "decodeerror"})
    graded = {"caseId": "b", "scores": [{"metric": "ok", "pass": False, "detail": "saw DECODEERROR"}]}
    api.ingest(build_run_payload(traces=[failed, graded], day=2))

    results = find_hits(api, "DecodeError")["results"]
    assert [(item["caseId"], item["source"], item["event"], item["passed"]) for item in results] == [
        ("a", "failure", None, False),
        ("b", "grader", None, False),
        ("c1", "trace", 2, True),
    ]
    excerpt, (start, end) = results[2]["excerpt"], results[2]["highlight"]
    assert (excerpt[start - 7 : start], excerpt[start:end], excerpt[0], excerpt[-1]) == (
        "raised ",
        "DecodeError",
        "…",
        "…",
    )
    assert (
        find_hits(api, "output")["results"] == find_hits(api, "tool_result")["results"] == []
    )  # a field name, and a kind


@pytest.mark.parametrize("text", ['say "a\\b"', "Привет", "src/app.py <T> & 'x'", "100%_(.*)", "😀"])
def test_search_is_literal_whatever_the_json_escaping(api, text):
    body = json.dumps(build_traced_payload(f"before {text} after", "other")).replace("/", "\\/").replace("<", "\\u003c")
    api.ingest(body.encode())
    assert [item["excerpt"] for item in find_hits(api, text.upper())["results"]] == [f"before {text} after"]


@pytest.mark.parametrize("time_limit", [0, 60])
@pytest.mark.parametrize("path", ["search", "case"])
def test_cursor_visits_each_result_once(api, monkeypatch, time_limit, path):
    monkeypatch.setattr(attempt_scan, "PAGE_TIME_LIMIT_SECONDS", time_limit)
    payloads = [build_traced_payload(*["hit", "miss", "hit"][: 1 + index % 3], day=1) for index in range(30)]
    run_ids = [api.ingest(payload)["id"] for payload in payloads]
    params = {"dataset": "pinch", "q": "hit", "case": "c2", "caseId": "c2", "limit": 3}
    found, page_count, cursor = [], 0, ""
    while cursor is not None:
        page = api.get(f"scorecards/{path}", cursor=cursor, **params)
        found += [item["scorecardId"] for item in page.get("results", page.get("attempts"))]
        page_count, cursor = page_count + 1, page["next"]
    assert found == run_ids[::-3]
    assert page_count == (4 if time_limit else 30)


def test_results_do_not_depend_on_credential(api):
    attempt = build_attempt(
        "c0",
        trace=[{"kind": "tool_call", "args": {"command": f"curl -H {SECRET} now", "password": "hunter2"}}],
        failure={"blame": "agent", "message": f"rejected {SECRET}"},
    )
    api.ingest(build_run_payload(traces=[attempt]))

    for guess in ("sk-proj-a", "curl -H sk", "D4 now", "hunter", SECRET, "sk", "masked"):
        assert find_hits(api, guess) | {"q": ""} == find_hits(api, "wrong guess") | {"q": ""}
    for query in ("curl", "rejected"):
        (result,) = find_hits(api, query)["results"]
        assert "[masked:" in result["excerpt"]
        assert "a1B2" not in result["excerpt"]


def test_hidden_run_is_searched_only_by_id(api, other_api):
    api.ingest(build_traced_payload("hit", "hit"))
    hidden_id = api.ingest(build_traced_payload("hit", "hit", hidden=True))["id"]
    api.request("PATCH", "datasets/pinch", {"excludedCases": {"c1": "broken"}})

    response = find_hits(api, "hit")
    assert (len(response["results"]), response["excluded"]["hidden"], response["excludedCases"]) == (1, 1, 1)
    assert [item["scorecardId"] for item in find_hits(api, "hit", scorecardId=hidden_id)["results"]] == [hidden_id]
    assert find_hits(other_api, "hit")["results"] == []


def test_failed_run_is_searched_only_by_id(api):
    run_id = api.ingest(build_traced_payload("hit", error="crashed"))["id"]
    assert find_hits(api, "hit")["results"] == []
    assert [item["passed"] for item in find_hits(api, "hit", scorecardId=run_id)["results"]] == [True]


@pytest.mark.parametrize("cursor", ["x", "1_2", f"{10**30}_1_1"])
def test_invalid_cursor_is_rejected(api, cursor):
    api.ingest(build_traced_payload("hit"))
    assert api.request("GET", "scorecards/search", dataset="pinch", q="a", cursor=cursor).status_code == 400


def test_search_command_continues_past_time_limit(api, everdict, monkeypatch):
    monkeypatch.setattr(attempt_scan, "PAGE_TIME_LIMIT_SECONDS", 0)
    api.ingest(build_traced_payload("miss", "miss", "\x1b[31mhit"))
    output = everdict("search", "pinch", "hit").stdout
    assert output.splitlines()[1:] == ["  tool result, event 2: [31mhit", "1 result in 3 attempts."]


@pytest.mark.parametrize(
    "text",
    ["Traceback:\n  File 'a.py',\tline 1\r\nKeyError:  id", f"rejected {SECRET} twice", f"{SECRET}\n{SECRET}", SECRET],
    ids=["whitespace", "credential", "two credentials", "only a credential"],
)
def test_excerpt_as_query_finds_its_attempt(api, text):
    run_id = api.ingest(build_traced_payload(f"start {text}", "start", f"start {text[:-1]}X"))["id"]
    (result,) = find_hits(api, "start", scorecardId=run_id, case="c0")["results"]
    query = result["excerpt"].removeprefix("start ")
    assert SECRET not in query
    assert [item["caseId"] for item in find_hits(api, query)["results"]] == ["c0"]
