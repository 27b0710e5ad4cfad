from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scorecards.models import Attempt, RunBlob
from scorecards.schemas.runs import RunListParams
from tests.support.factories import build_attempt, build_run_payload, build_trials


def test_pagination_returns_every_run_newest_first_despite_equal_timestamps(api):
    run_ids = [api.ingest(build_run_payload(day=1 + index // 3))["id"] for index in range(7)]
    page = api.get("scorecards", limit=2)
    runs = page["results"]
    while page["next"]:
        (cursor,) = parse_qs(urlsplit(page["next"]).query)["cursor"]
        page = api.get("scorecards", limit=2, cursor=cursor)
        runs += page["results"]
    assert [run["id"] for run in runs] == run_ids[::-1]


@pytest.mark.parametrize(
    ("params", "expected_harnesses"),
    [
        ({"model": "anthropic/Claude-4-Sonnet"}, ["a"]),
        ({"model": "unknown"}, ["c"]),
        ({"harness": ["a", "c"]}, ["c", "a"]),
        ({"dataset": "other"}, ["c"]),
        ({"status": "failed"}, ["b"]),
        ({"from": "2026-01-02", "to": "2026-01-02"}, ["b"]),
        ({"to": "2026-01-02T13:00:00+02:00"}, ["a"]),
    ],
)
def test_run_list_applies_filters(api, params, expected_harnesses):
    api.ingest(build_run_payload(harness="a", model="claude-sonnet-4", day=1))
    api.ingest(build_run_payload(harness="b", model="gpt-5", day=2, error="crashed"))
    api.ingest(build_run_payload(harness="c", day=3, dataset={"id": "other"}))
    assert [run["harness"]["id"] for run in api.list_runs(**params)] == expected_harnesses


@pytest.mark.parametrize("name", sorted(set(RunListParams.__struct_encode_fields__) - {"limit", "cursor"}))
def test_every_run_list_param_can_exclude_a_run(api, name):
    api.ingest(build_run_payload(day=2))
    value = {"from": "2026-01-03", "to": "2026-01-01", "status": "failed", "metadata": "a:b", "hidden": "true"}.get(
        name, "other"
    )
    assert api.list_runs(**{name: value}) == []


@pytest.mark.parametrize(
    ("name", "value"), [("limit", 201), ("from", "soon"), ("status", "?"), ("cursor", "x"), ("harness", "\0")]
)
def test_invalid_param_error_names_field(api, name, value):
    response = api.request("GET", "scorecards", **{name: value})
    assert response.status_code == 400
    assert response.json()["data"]["field"].startswith(name)


@pytest.mark.parametrize(
    ("params", "expected_case_ids"),
    [
        ({"sort": "usd"}, ["a", "C", "b"]),
        ({"sort": "-usd"}, ["C", "a", "b"]),
        ({"outcome": "failed"}, ["b"]),
        ({"outcome": "unscored"}, ["C"]),
        ({"search": "c"}, ["C"]),
        ({"offset": 2}, ["b"]),
    ],
)
def test_attempt_list_filters_and_sorts_with_nulls_last(api, params, expected_case_ids):
    attempts = [
        build_attempt("a", usage={"usd": 1}),
        build_attempt("b", False),
        build_attempt("C", None, usage={"usd": 2}, failure={"blame": "grader"}),
    ]
    run = api.ingest(build_run_payload(traces=attempts))
    page = api.get(f"scorecards/{run['id']}/results", **params)
    assert [attempt["caseId"] for attempt in page["results"]] == expected_case_ids


def test_run_with_trials_reports_reliability_and_flaky_cases(api):
    run = api.ingest(build_run_payload([*build_trials(3, 5), [False, False]]))
    assert run["summary"][0]["reliability"] == {
        "k": 5,
        "cases": 2,
        "passAtK": 1,
        "passAllK": 0.5,
        "flaky": 1,
        "flakyCases": ["c000"],
    }
    assert api.get(f"scorecards/{run['id']}/results", outcome="flaky")["count"] == 5


@pytest.mark.parametrize("run_count", [2, 12])
@pytest.mark.parametrize(
    ("path", "params", "expected_query_count"),
    [
        ("scorecards", {}, 4),
        ("datasets", {}, 4),
        ("scorecards/leaderboard", {}, 7),
        ("scorecards/leaderboard", {"window": "best"}, 7),
    ],
)
def test_query_count_is_constant_and_no_attempts_or_blobs_are_read(api, run_count, path, params, expected_query_count):
    for index in range(run_count):
        api.ingest(build_run_payload(harness=f"h{index % 6}"))
    with CaptureQueriesContext(connection) as queries:
        api.get(path, dataset="pinch", **params)
    assert len(queries) == expected_query_count
    for query in queries:
        assert Attempt._meta.db_table not in query["sql"]
        assert RunBlob._meta.db_table not in query["sql"]
