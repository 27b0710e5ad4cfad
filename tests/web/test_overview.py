import re

import pytest
from django.test import Client

from everdict.workspaces.models import Workspace
from leaderboard.models import SuiteShare
from tests.support.factories import build_run_payload

OVERVIEW_URL = "/acme/scorecards/overview"
ENTRY_FIELDS = ("id", "version", "metric", "weight", "worst", "best")


def ingest_run(api, dataset, harness, scores="10", **fields):
    return api.ingest(build_run_payload(scores, harness, dataset={"id": dataset}, **fields))


def build_suite_form(name, *entries):
    return {"name": name} | {field: [entry.get(field, "") for entry in entries] for field in ENTRY_FIELDS}


def get_confirmation(client):
    markup = client.get("/acme/settings/sharing/preview/overview", {"suite": "release"}).text
    return {"confirm": re.findall(r'name="confirm" value="(\d+)"', markup)}


@pytest.fixture
def suite(api):
    for dataset in ("alpha", "beta"):
        ingest_run(api, dataset, "public-harness", "1110", judgeModel="hidden-judge", usage={"usd": 1})
    for harness in ("public-harness", "hidden-harness"):
        ingest_run(api, "hidden-dataset", harness)
    return api.post("suites", {"name": "release", "datasets": [{"id": "alpha"}, {"id": "beta"}]}).json()


@pytest.fixture
def workspace_admin(sign_in):
    return sign_in("admin")


@pytest.fixture
def publish(workspace_admin, suite):
    """Return a function that publishes the suite as previewed, and returns the next page."""
    url = f"/acme/settings/sharing/suites/{suite['id']}/publish"
    return lambda fields=None: workspace_admin.post(url, fields or get_confirmation(workspace_admin), follow=True)


@pytest.fixture
def share_url(publish):
    publish()
    return SuiteShare.objects.get().get_absolute_url()


def list_public_dataset_ids(share_url):
    return [dataset["id"] for dataset in Client().get(f"{share_url}.json").json()["datasets"]]


def test_home_page_of_empty_workspace_says_how_to_fill_it(sign_in):
    response = sign_in("member").get("/", follow=True)
    assert response.request["PATH_INFO"] == OVERVIEW_URL
    assert "No runs yet" in response.text


def test_page_without_a_complete_row_shows_leaders_and_a_rankable_subset(api, sign_in):
    for dataset, harness in ("ax", "bx", "ay", "by", "cz"):
        ingest_run(api, dataset, harness)
    markup = sign_in("viewer").get(OVERVIEW_URL).text
    assert markup.count("Best on ") == 3
    assert 'href="?dataset=a&amp;dataset=b">Rank 2 on a + b<' in markup
    assert "Best overall" not in markup


def test_page_offers_to_merge_versions_that_ran_different_datasets(api, sign_in):
    ingest_run(api, "a", "x", version="1")
    ingest_run(api, "b", "x", version="2")
    viewer = sign_in("viewer")
    assert 'href="?by=pair"' in viewer.get(OVERVIEW_URL).text
    assert "Best overall" in viewer.get(OVERVIEW_URL, {"by": "pair"}).text


def test_page_explains_a_missing_range_and_links_to_the_form(api, sign_in):
    ingest_run(api, "essays", "x", [7.0])
    response = sign_in("member").get(OVERVIEW_URL, {"dataset": "essays"})
    assert response.status_code == 400
    assert "dataset essays: metric ok is not between 0 and 1" in response.text
    assert 'href="/acme/scorecards/suites/new?dataset=essays"' in response.text


def test_names_stay_text(api, sign_in):
    name = '"><img src=x>'
    for harness in (name, "other"):
        ingest_run(api, name, harness, model=name, version=name, metric=name, usage={"usd": 1})
    api.post("suites", {"name": name, "datasets": [{"id": name}]})
    viewer = sign_in("viewer")
    for response in (viewer.get(OVERVIEW_URL, {"suite": name}), viewer.get("/acme/scorecards/suites")):
        assert "&lt;img src=x&gt;" in response.text
        assert "<img src=x" not in response.text


def test_form_creates_and_edits_a_suite(api, sign_in):
    member = sign_in("member")
    form = build_suite_form("release", {"id": "a"}, {"id": "b", "weight": "2.5", "worst": "10", "best": "0"}, {})
    assert member.post("/acme/scorecards/suites/new", form)["Location"] == f"{OVERVIEW_URL}?suite=release"
    suite = api.get("suites/release")
    assert [(entry["weight"], entry["range"]) for entry in suite["datasets"]] == [(1, None), (2.5, [10, 0])]

    edit_url = f"/acme/scorecards/suites/{suite['id']}/edit"
    assert 'name="best" value="0"' in member.get(edit_url).text
    member.post(edit_url, build_suite_form("renamed", {"id": "c"}))
    assert [entry["id"] for entry in api.get("suites/renamed")["datasets"]] == ["c"]


@pytest.mark.parametrize(
    ("name", "entries", "expected_message"),
    [
        ("release", [{"id": "a"}], "already exists"),
        ("n", [{}], "A suite needs 1 to 50 datasets."),
        ("n", [{"id": "a", "worst": "0"}], "Best: A range needs both ends."),
        ("n", [{"id": "a", "weight": "0"}], "weight"),
        ("n", [{"id": "a"}, {"id": "a"}], "dataset a is listed more than once"),
    ],
)
def test_form_shows_errors(suite, sign_in, name, entries, expected_message):
    response = sign_in("member").post("/acme/scorecards/suites/new", build_suite_form(name, *entries))
    assert response.status_code == 400
    assert re.search(f'error"[^>]*>[^<]*{expected_message}', response.text)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"dataset": "hidden-dataset"},
        {"suite": "hidden"},
        {"judgeModel": "other"},
        {"metric": "usd", "regressions": "true"},
    ],
    ids=str,
)
def test_shared_suite_exposes_only_its_own_scores(api, share_url, params):
    api.post("suites", {"name": "hidden", "datasets": [{"id": "hidden-dataset"}]})
    page, download = Client().get(share_url, params), Client().get(f"{share_url}.json", params)
    assert download.json() == api.get("scorecards/overview", suite="release", regressions="false")
    assert download.json()["regressions"] is None
    assert "75.0%" in page.text
    for response in (page, download):
        assert response["X-Robots-Tag"] == "noindex"
        assert not re.search("hidden-|/acme/|c000", response.text)
    assert Client().get(share_url.replace("overview", "leaderboard")).status_code == 404


def test_dataset_added_by_member_stays_private_until_published_again(member_api, suite, publish, share_url):
    member_api.request("PATCH", "suites/release", {"datasets": [*suite["datasets"], {"id": "hidden-dataset"}]})
    assert list_public_dataset_ids(share_url) == ["alpha", "beta"]
    assert "hidden-" not in Client().get(share_url).text
    publish()
    assert list_public_dataset_ids(share_url) == ["alpha", "beta", "hidden-dataset"]


def test_suite_that_changed_after_its_preview_is_not_published(member_api, workspace_admin, publish):
    confirmation = get_confirmation(workspace_admin)
    member_api.request("PATCH", "suites/release", {"datasets": [{"id": "hidden-dataset"}]})
    assert "preview it again" in publish(confirmation).text
    assert not SuiteShare.objects.exists()


def test_new_dataset_with_the_name_of_a_deleted_one_is_not_public(api, share_url):
    for run in api.list_runs(dataset=["alpha", "beta"]):
        api.request("DELETE", f"scorecards/{run['id']}")
    ingest_run(api, "alpha", "hidden-harness")
    assert list_public_dataset_ids(share_url) == []
    assert "Nothing to rank" in Client().get(share_url).text


def test_shared_suite_masks_credentials_in_names(api, share_url):
    password = "Zq8vR2mK9xLp4TnW"
    url = f"https://user:{password}@host.example/v1"
    ingest_run(api, "alpha", url, "1110", model=url, version=url, variant=url)
    for path in (share_url, f"{share_url}.json"):
        assert password.lower() not in Client().get(path).text.lower()


def test_only_its_own_workspace_can_revoke_a_suite_share(share_url, workspace_admin, other_api, sign_in):
    revoke_path = f"settings/sharing/suites/{SuiteShare.objects.get().pk}/revoke"
    outsider = sign_in(None)
    Workspace.objects.get(slug="rival").members.create(user=outsider.user, role="admin")
    outsider.post(f"/rival/{revoke_path}")
    assert Client().get(share_url).status_code == 200
    workspace_admin.post(f"/acme/{revoke_path}")
    assert Client().get(share_url).status_code == 404


def test_deleting_a_suite_ends_its_url(api, share_url):
    api.request("DELETE", "suites/release")
    assert Client().get(share_url).status_code == 404
