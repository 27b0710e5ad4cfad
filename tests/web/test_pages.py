import csv
import html
import io
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.factories import build_attempt, build_llm_call, build_run_payload

BASE_URL = "/acme/scorecards/"
DATASET_PAGES = ["leaderboard", "leaderboard?view=cost", "leaderboard?view=grid", "metrics", "trend", "compare"]
SPARSE_PAYLOADS = {
    "one_case": build_run_payload(),
    "unscored": build_run_payload([None]),
    "summary_only": build_run_payload(summary=[{"metric": "ok", "count": 2, "mean": 3}]),
    "multi_model": build_run_payload(harness="gg"),
}
TOO_FEW_RUNS_MESSAGE = "A comparison needs two runs with attempts"


@pytest.fixture
def viewer(sign_in):
    return sign_in("viewer")


def get_page_text(client, path):
    """Return the text of the page's `<main>` element, with whitespace collapsed."""
    response = client.get(BASE_URL + path)
    assert response.status_code == 200
    markup = response.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def get_chart_data(client, path):
    """Return the JSON that the page's script fetches."""
    response = client.get(BASE_URL + path)
    assert response.status_code == 200
    return client.get(html.unescape(re.search(r'data-source="([^"]+)"', response.text)[1])).json()


@pytest.mark.parametrize("path", ["", "by-harness", "versus", *DATASET_PAGES])
def test_empty_page_links_to_upload(sign_in, path):
    assert "Upload results" in get_page_text(sign_in("member"), path)


@pytest.mark.parametrize(
    ("payload_name", "view", "expected_text"),
    [
        ("one_case", "table", "codex unknown 100.0% 20.7% to 100.0%"),
        ("one_case", "cost", "No ranked row has a cost"),
        ("one_case", "grid", "Harness unknown codex 100.0%"),
        ("unscored", "table", "– codex unknown – –"),
        ("unscored", "cost", "No ranked row has a cost"),
        ("unscored", "grid", "No ranked row has a single model"),
        ("summary_only", "table", "codex unknown summary only 3.000"),
        ("summary_only", "cost", "No ranked row has a cost"),
        ("summary_only", "grid", "Harness unknown codex 3.000"),
        ("multi_model", "table", "Nothing to rank"),
        ("multi_model", "cost", "Nothing to rank"),
        ("multi_model", "grid", "Nothing to rank"),
    ],
)
def test_leaderboard_renders_sparse_data(api, viewer, payload_name, view, expected_text):
    for _ in range(2):
        api.ingest(SPARSE_PAYLOADS[payload_name])
        text = get_page_text(viewer, f"leaderboard?view={view}")
        assert "Leaderboard pinch" in text
        assert expected_text in text


@pytest.mark.parametrize(
    ("payload_name", "path", "expected_series_count"),
    [
        ("one_case", "metrics", 1),
        ("one_case", "trend", 1),
        ("unscored", "metrics", 1),
        ("unscored", "trend", 0),
        ("summary_only", "metrics", 0),
        ("summary_only", "trend", 1),
        ("multi_model", "metrics", 0),
        ("multi_model", "trend", 1),
    ],
)
def test_chart_page_loads_sparse_data(api, viewer, payload_name, path, expected_series_count):
    for _ in range(2):
        api.ingest(SPARSE_PAYLOADS[payload_name])
        assert f"{path.title()} pinch" in get_page_text(viewer, path)
        assert len(get_chart_data(viewer, path)["series"]) == expected_series_count


@pytest.mark.parametrize(
    ("payload_name", "expected_text_for_two_runs"),
    [
        ("one_case", "ok went from 100.0% to 100.0%"),
        ("unscored", "the baseline has no score"),
        ("summary_only", TOO_FEW_RUNS_MESSAGE),
        ("multi_model", "ok went from 100.0% to 100.0%"),
    ],
)
def test_compare_renders_sparse_data(api, viewer, payload_name, expected_text_for_two_runs):
    for expected_text in (TOO_FEW_RUNS_MESSAGE, expected_text_for_two_runs):
        api.ingest(SPARSE_PAYLOADS[payload_name])
        text = get_page_text(viewer, "compare")
        assert "Dataset pinch" in text
        assert expected_text in text


@pytest.mark.parametrize("payload_name", SPARSE_PAYLOADS)
def test_pages_are_empty_for_unknown_dataset(api, viewer, payload_name):
    for _ in range(2):
        api.ingest(SPARSE_PAYLOADS[payload_name])
    assert "Nothing to rank" in get_page_text(viewer, "leaderboard?dataset=nope")
    assert TOO_FEW_RUNS_MESSAGE in get_page_text(viewer, "compare?dataset=nope")
    assert get_chart_data(viewer, "metrics?dataset=nope")["series"] == []
    assert get_chart_data(viewer, "trend?dataset=nope")["series"] == []


def test_leaderboard_page_matches_rest(api, viewer):
    attempts = [build_attempt(case, case < 13, trace=[build_llm_call("small", usd=0.5)]) for case in range(16)]
    drifted_run = api.ingest(build_run_payload(model="big", traces=attempts))
    api.ingest(build_run_payload("0" * 16, "mystery"))
    api.ingest(build_run_payload("0" * 16, "gg"))
    markup = viewer.get(BASE_URL + "leaderboard").text
    for expected in (
        f'href="{BASE_URL}{drifted_run["id"]}"',
        ">small<",
        ">drift<",
        ">unknown<",
        "81.2%",
        "57.0% to 93.4%",
        "$0.5000",
        "?systems=include",
    ):
        assert expected in markup
    assert viewer.get(BASE_URL + "leaderboard.json").json() == api.get_leaderboard(ranges="true")


@pytest.mark.parametrize(("path", "expected_query_count"), [("", 10), ("leaderboard", 14)])
def test_query_count_does_not_depend_on_row_count(api, viewer, path, expected_query_count):
    for harness_count in (5, 15):
        for index in range(harness_count):
            api.ingest(build_run_payload(harness=f"h{index}"))
        with CaptureQueriesContext(connection) as queries:
            viewer.get(BASE_URL + path)
        assert len(queries) == expected_query_count


def test_error_page_names_invalid_parameter(api, viewer):
    api.ingest(build_run_payload())
    response = viewer.get(BASE_URL + "leaderboard?window=x")
    assert response.status_code == 400
    assert "window: must be one of best, latest, mean" in response.text


def test_run_page_shows_observed_models_and_scored_case_count(api, viewer):
    trace = [build_llm_call("small")] * 3 + [build_llm_call("big")]
    run = api.ingest(build_run_payload(model="big", traces=[build_attempt("a", trace=trace), build_attempt("b", None)]))
    markup = viewer.get(BASE_URL + run["id"]).text
    assert "75.0% · 3 calls" in markup
    assert ">drift<" in markup
    assert '1 <span class="muted">of 2</span>' in markup


def test_long_trace_is_paginated_and_searchable(api, viewer):
    trace = [{"t": step, "kind": "message", "text": f"step {step} \ud800\0é"} for step in range(5000)]
    run = api.ingest(build_run_payload(traces=[build_attempt("a", trace=trace)]))
    url = f"{BASE_URL}{run['id']}/attempt?caseId=a"
    expected_counts = {"": 200, "&page=25": 200, "&search=STEP+4999": 1, "&search=é": 200}
    for query, expected_count in expected_counts.items():
        assert viewer.get(url + query).text.count('<li id="event') == expected_count, query


def test_selected_rows_redirect_to_compare_with_older_run_as_baseline(api, viewer):
    newer_id = api.ingest(build_run_payload("01", day=2))["id"]
    older_id = api.ingest(build_run_payload("10", day=1))["id"]
    response = viewer.get(BASE_URL + "compare", {"run": [newer_id, older_id]}, follow=True)
    assert response.redirect_chain[0][0].endswith(f"?baseline={older_id}&candidate={newer_id}")
    attempt_urls = re.findall(r'href="([^"]+/attempt[^"]+)"', response.text)
    assert [viewer.get(html.unescape(url)).status_code for url in attempt_urls] == [200] * 4


def test_compare_defaults_to_newest_complete_runs(api, viewer):
    for day, scores in enumerate(("1" * 12, "0" * 12, "1"), 1):
        api.ingest(build_run_payload(scores, day=day))
    assert "The candidate regressed" in get_page_text(viewer, "compare")


@pytest.mark.parametrize(
    ("baseline_scores", "candidate_scores", "expected_titles"),
    [("10", "01", ["Broken", "Fixed"]), ([2.5, 1.5], [1.5, 2.5], ["Worse", "Better"])],
)
def test_compare_titles_case_tables_by_scale(api, viewer, baseline_scores, candidate_scores, expected_titles):
    api.ingest(build_run_payload(baseline_scores, day=1))
    api.ingest(build_run_payload(candidate_scores, day=2))
    assert re.findall(r"(\w+) 1 case Case", get_page_text(viewer, "compare")) == expected_titles


def test_csv_escapes_formulas(api, viewer):
    api.ingest(build_run_payload([-2.5], "=HYPERLINK(1)", model="@x", variant="+1"))
    (row,) = csv.DictReader(io.StringIO(viewer.get(BASE_URL + "leaderboard.csv").content.decode("utf-8-sig")))
    expected_cells = {"harness": "'=HYPERLINK(1)", "model": "'@x", "variant": "'+1", "score": "-2.5", "usd": ""}
    assert {name: row[name] for name in expected_cells} == expected_cells
