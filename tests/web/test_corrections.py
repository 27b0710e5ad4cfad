"""The pages that edit runs, excluded cases and model settings, and that show hidden runs."""

import html
import re

import pytest

from tests.support.factories import build_run_payload
from tests.support.suites import create_release_suite

BASE_URL = "/acme/scorecards/"
DATASET_URL = "/acme/settings/datasets?dataset=pinch"
MODELS_URL = "/acme/settings/models"
SECRET = "sk-ant-api03-" + "aB3dE6gH9" * 5


@pytest.fixture
def admin(sign_in):
    return sign_in("admin")


def find_revision(response):
    return re.search(r'name="revision" value="(\w+)"', response.text)[1]


def list_changed_fields(api):
    return sorted(change["field"] for change in api.get("changes")["results"])


def test_run_page_links_only_http_urls_and_hides_forms_from_viewers(api, sign_in):
    metadata = {"url": 'https://ci.example/"x', "items": "javascript:alert(1)"}
    run = api.ingest(build_run_payload(metadata=metadata, hidden=True))
    api.request("PATCH", f"scorecards/{run['id']}", {"note": "<b>bold"})
    page = sign_in("viewer").get(BASE_URL + run["id"]).text
    for markup in ('href="https://ci.example/&quot;x"', "<dd>javascript:alert(1)</dd>", "&lt;b&gt;bold", ">hidden<"):
        assert markup in page
    assert not any(text in page for text in ("<b>bold", "Edit this run", "Undo"))


def test_edit_form_changes_only_what_the_user_changed(api, admin):
    run = api.ingest(build_run_payload(metadata={"log": "a\nb", "key": SECRET, "old": "1"}, note=f"a\n{SECRET}\n"))
    url = BASE_URL + run["id"]
    page = admin.get(url, {"reveal": "true"})
    texts = dict(re.findall(r'<textarea name="(\w+)"[^>]*>\n(.*?)</textarea>', page.text, re.DOTALL))
    data = {name: html.unescape(text).replace("\n", "\r\n") for name, text in texts.items()}
    data |= {"revision": find_revision(page), "metadata": data["metadata"].replace("old=1", "new=2"), "variant": "v"}
    for _ in range(2):
        assert admin.post(url + "/edit", data)["Location"] == url
    assert list_changed_fields(api) == ["harness.variant", "metadata.new", "metadata.old"]


def test_stale_edit_form_needs_a_second_save(api, admin):
    run = api.ingest(build_run_payload())
    url = BASE_URL + run["id"]
    data = {"revision": find_revision(admin.get(url)), "harness": "codex", "note": "typed"}
    api.request("PATCH", f"scorecards/{run['id']}", {"harness": {"id": "renamed"}})
    response = admin.post(url + "/edit", data)
    assert "overwrite these fields: harness, note" in response.text
    assert api.list_runs()[0]["note"] is None
    admin.post(url + "/edit", data | {"revision": find_revision(response)})
    assert api.list_runs()[0]["note"] == "typed"


@pytest.mark.parametrize(
    ("url", "data", "message"),
    [
        (BASE_URL + "{id}/edit", {"harness": " ", "note": "typed"}, 'id="id_harness_error"'),
        (BASE_URL + "{id}/edit", {"metadata": "typed"}, "write KEY=VALUE"),
        (BASE_URL + "edit?run={id}", {"dataset_version": "all", "note": "typed"}, 'id="id_dataset_version_error"'),
        (BASE_URL + "edit?run={id}", {"note": "typed", "clear": "note"}, "both set and cleared"),
        (DATASET_URL, {"version": "1", "cases": "c9", "reason": "typed"}, "has the case"),
        (DATASET_URL, {"version": "1", "cases": "typed"}, "is required"),
        (DATASET_URL, {"version": "1", "roster": "typed" * 100}, "notice error"),
        (MODELS_URL, {"alias-name": "typed", "alias-model": "Typed"}, "alias of itself"),
        (MODELS_URL, {"price-name": "typed", "price-input": "1"}, "is required"),
    ],
)
def test_rejected_form_keeps_its_input(api, admin, url, data, message):
    response = admin.post(url.format(**api.ingest(build_run_payload())), data)
    assert (response.status_code, list_changed_fields(api)) == (400, [])
    assert message in response.text
    assert re.search(r'(value="|>\n?)typed', response.text)


def test_bulk_edit_skips_blank_fields_and_returns_to_the_filtered_list(api, admin):
    runs = [api.ingest(build_run_payload(harness=name, variant="v", metadata={"a": "1", "b": "2"})) for name in "xy"]
    url = f"{BASE_URL}edit?run={runs[0]['id']}&run={runs[1]['id']}&filters=metadata%3Db%253D2"
    data = {"harness": "", "hidden": "true", "metadata": "a=\r\nc=3", "clear": "variant"}
    for _ in range(2):
        assert admin.post(url, data)["Location"] == BASE_URL + "?metadata=b%3D2"
    assert list_changed_fields(api) == sorted(["harness.variant", "hidden", "metadata.a", "metadata.c"] * 2)
    assert "at least one field" in admin.post(url, {"harness": ""}).text
    for query, expected_count in (("hidden=true&metadata=c=3&metadata=b:2", 2), ("hidden=false", 0), ("metadata=c", 0)):
        response = admin.get(f"{BASE_URL}?{query}")
        assert (response.status_code, response.text.count('name="run"')) == (200, expected_count)


def test_member_cannot_edit_or_undo_the_runs_of_others(api, sign_in):
    run, member = api.ingest(build_run_payload()), sign_in("member")
    api.request("PATCH", f"scorecards/{run['id']}", {"note": "kept"})
    assert member.post(f"{BASE_URL}edit?run={run['id']}", {"note": "mine"}).status_code == 400
    change_id = api.get("changes")["results"][0]["id"]
    response = member.post(f"{BASE_URL}changes/{change_id}/revert", {"next": "//elsewhere.example/"})
    assert (response["Location"], api.list_runs()[0]["note"]) == (BASE_URL + "changes", "kept")


def test_admin_excludes_a_case_from_its_attempt_page(api, admin):
    run = api.ingest(build_run_payload("10"))
    attempt_page = admin.get(f"{BASE_URL}{run['id']}/attempt?caseId=c001").text
    form_url = html.unescape(re.search(r'href="([^"#]+)#exclusion-form"', attempt_page)[1])
    assert "c001</textarea>" in admin.get(form_url).text
    for _ in range(2):
        page = admin.post(form_url, {"version": "1", "cases": "c001", "reason": "bad grader"}, follow=True).text
    assert (api.get_row_values("score"), page.count(">Undo<")) == ([1], 1)
    admin.post(DATASET_URL, {"version": "1", "include": "c001"})
    assert api.get_row_values("score") == [0.5]


def test_models_page_sets_and_removes_prices_and_aliases(api, admin):
    api.ingest(build_run_payload(model="prod", usage={"inputTokens": 1_000_000, "outputTokens": 0}))
    assert "no price" in admin.get(MODELS_URL).text
    for data, expected in (
        ({"alias-name": "prod", "alias-model": "gpt-5"}, ("gpt-5", 1.25)),
        ({"price-name": "gpt-5", "price-input": "2", "price-output": "0"}, ("gpt-5", 2)),
        ({"remove-prices": "gpt-5"}, ("gpt-5", 1.25)),
        ({"remove-aliases": "prod"}, ("prod", None)),
    ):
        for _ in range(2):
            assert admin.post(MODELS_URL, data, follow=True).status_code == 200
        assert api.get_row_values("model", "usd") == [expected]
    assert len(list_changed_fields(api)) == 4


def test_pages_count_hidden_runs_and_excluded_cases(api, admin):
    visible, hidden = (api.ingest(build_run_payload("110", hidden=is_hidden)) for is_hidden in (False, True))
    api.request("PATCH", "datasets/pinch", {"excludedCases": {"c002": "broken"}})
    arms = [{"harness": "codex"}, {"harness": "b"}]
    experiment = api.post("experiments", {"name": "n", "dataset": "pinch", "arms": arms}).json()
    for path in ("leaderboard", "overview", f"experiments/{experiment['id']}"):
        page = admin.get(BASE_URL + path).text
        assert ">1 case</a" in page
        list_url = html.unescape(re.search(r'href="([^"]+)"\s*>1 hidden run', page)[1])
        assert re.findall(r'name="run" value="([^"]+)"', admin.get(list_url).text) == [hidden["id"]]
    response = admin.get(f"{BASE_URL}compare?candidate={hidden['id']}", follow=True)
    assert response.status_code == 200
    assert visible["id"] in response.text


def test_shared_pages_show_no_hidden_run_note_metadata_or_reason(api, admin, client, workspace):
    api.ingest(build_run_payload("110", metadata={"private": "private"}, note="private"))
    dataset = {"id": "pinch", "version": "private"}
    api.ingest(build_run_payload("110", "private", model="private", metric="private", hidden=True))
    api.ingest(build_run_payload("110", dataset=dataset, hidden=True))
    api.request("PATCH", "datasets/pinch", {"version": "1", "excludedCases": {"c002": "private"}})
    create_release_suite([{"id": "pinch"}])
    confirmation = {"dataset": "pinch", "confirm": workspace.datasets.get().pk}
    admin.post("/acme/settings/sharing", confirmation)
    admin.post(f"/acme/settings/sharing/suites/{api.get('suites')['results'][0]['id']}/publish", confirmation)
    secrets = set(re.findall(r"/share/([\w-]+)/", admin.get("/acme/settings/sharing").text))
    paths = [
        "leaderboard",
        "leaderboard.csv",
        "leaderboard.json",
        "metrics",
        "metrics.json",
        "overview",
        "overview.json",
    ]
    responses = [
        client.get(f"/share/{secret}/{path}{query}")
        for secret in secrets
        for path in paths
        for query in ("", "?datasetVersion=all&partial=include&view=grid&systems=include&unit=scorecard")
    ]
    texts = [response.text for response in responses if response.status_code == 200]
    assert len(texts) == 2 * len(paths)
    assert not [text for text in texts if "private" in text or "hidden=true" in text]


def test_upload_takes_metadata_note_and_hidden(api, admin, tmp_path):
    (tmp_path / "results.csv").write_text("case,passed\na,true\nb,false\n")
    fields = {"dataset": "pinch", "harness": "a", "metadata": "branch=main\r\n", "note": "n", "hidden": "on"}
    with (tmp_path / "results.csv").open("rb") as file:
        admin.post(BASE_URL + "upload", fields | {"files": file})
    (run,) = api.list_runs()
    assert (run["metadata"], run["note"], run["hidden"]) == ({"branch": "main"}, "n", True)


def test_admin_site_hides_runs_and_lists_changes(api, admin, workspace):
    api.ingest(build_run_payload(note=SECRET))
    admin.user.is_staff = admin.user.is_superuser = True
    admin.user.save()
    scorecard_pk = workspace.scorecards.get().pk
    admin.post("/admin/scorecards/scorecard/", {"action": "hide_runs", "_selected_action": scorecard_pk})
    assert api.list_runs()[0]["hidden"]
    assert ">hidden<" in admin.get("/admin/scorecards/change/").text
    response = admin.get(f"/admin/scorecards/scorecard/{scorecard_pk}/change/")
    assert (response.status_code, SECRET in response.text) == (200, False)
