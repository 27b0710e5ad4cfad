import html
import re

import pytest
from django.test import Client

from leaderboard.models import Share
from tests.support.factories import build_attempt, build_run_payload

MARKUP = "<img src=x>"


@pytest.fixture
def viewer(sign_in):
    return sign_in("viewer")


@pytest.fixture
def run_ids(api):
    trace = [*[{"kind": "message", "text": "hi"}] * 250, {"kind": "error", "message": f"{MARKUP} timeout {MARKUP}"}]
    attempts = [
        build_attempt(f"{prefix}-{index}", index == 0, tags={"items": f"team{index}"}, trace=trace)
        for prefix in ("internal", MARKUP)
        for index in range(2)
    ]
    return [api.ingest(build_run_payload(harness=harness, traces=attempts))["id"] for harness in "ab"]


def follow_link(client, response, text):
    return client.get(html.unescape(re.search(rf'href="([^"]+)"[^>]*>{re.escape(text)}<', response.text)[1]))


def test_case_page_links_to_attempts(viewer, run_ids):
    cases_page = viewer.get("/acme/scorecards/cases?status=never_solved")
    assert "<span>items</span> team1" in cases_page.text
    case_page = follow_link(viewer, cases_page, html.escape(f"{MARKUP}-1"))
    attempt_page = follow_link(viewer, case_page, "failed")
    assert "items: team1" in attempt_page.text
    assert not any(MARKUP in page.text for page in (cases_page, case_page, attempt_page))
    assert len(follow_link(viewer, cases_page, "Attempts as CSV").getvalue().splitlines()) == 9


def test_search_result_opens_matching_event(viewer, run_ids):
    results_page = viewer.get("/acme/scorecards/search?q=TIMEOUT")
    assert f"{html.escape(MARKUP)} <mark>timeout</mark>" in results_page.text
    assert MARKUP not in results_page.text
    assert re.search(r'id="event-251">\s*<details open>', follow_link(viewer, results_page, "internal-0").text)


def test_leaderboard_page_groups_and_slices_by_tag(viewer, run_ids):
    assert ">team1</a><small>2 cases" in viewer.get("/acme/scorecards/leaderboard?view=tags").text
    assert '"score.team0"' in viewer.get("/acme/scorecards/leaderboard.csv?groupBy=items").text
    for view in ("table", "cost", "grid", "tags"):
        assert "tagged items:team1" in viewer.get(f"/acme/scorecards/leaderboard?view={view}&tag=items:team1").text
    comparison = viewer.get("/acme/scorecards/compare", {"run": run_ids, "tag": "items:team1"}, follow=True)
    assert "Only the cases tagged items:team1." in comparison.text


@pytest.mark.parametrize("path", ["cases", "search?q=a", "leaderboard?view=tags"])
def test_pages_explain_unknown_dataset(viewer, run_ids, path):
    response = viewer.get(f"/acme/scorecards/{path}{'&' if '?' in path else '?'}dataset=pinc")
    assert "There is no dataset named pinc." in response.text


@pytest.mark.parametrize("path", ["leaderboard", "leaderboard.csv", "leaderboard.json"])
def test_shared_pages_ignore_tags(workspace, run_ids, path):
    url = f"/share/{Share.objects.create(workspace=workspace, dataset=workspace.datasets.get()).secret}/{path}"
    expected = Client().get(url).text
    for query in ("tag=prefix:internal", "tag=prefix:wrong", "groupBy=prefix"):
        assert Client().get(f"{url}?{query}").text == expected
    assert not re.search("internal|team", expected + Client().get(f"{url}?view=tags").text)


def test_matrix_labels_distinguish_versions_of_one_harness(api, sign_in):
    for version, scores in (("1", "11"), ("2", "10")):
        api.ingest(build_run_payload(scores, version=version))
    response = sign_in("viewer").get("/acme/scorecards/cases?dataset=pinch")
    assert [row["name"] for row in response.context["matrix_data"]["rows"]] == ["codex@1", "codex@2"]
