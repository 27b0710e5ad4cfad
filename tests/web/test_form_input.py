"""A form keeps its input when the session has ended, and when the stored values have changed."""

import pytest
from django.contrib.sessions.models import Session

from everdict.web.forms import STALE_FORM_MESSAGE
from everdict.workspaces.models import User
from tests.support.factories import build_run_payload
from tests.support.html_forms import create_browser_client, load_form, parse_form
from tests.test_access import EXPERIMENT, SUITE

CREDENTIALS = {"login": "owner", "password": "correct horse battery"}
DATASET_URL = "/acme/settings/datasets?dataset=pinch"
NEW_EXPERIMENT_URL = "/acme/scorecards/experiments/new"
NEW_EXPERIMENT = {"name": 'A "plan" <b>', "dataset": "pinch", "harness": ["a", "b"], "controls": "x = 1\r\ny"}


@pytest.fixture
def browser_client(workspace):
    user = User.objects.create_user("owner", password=CREDENTIALS["password"])
    workspace.members.create(user=user, role="admin")
    return create_browser_client(user)


def submit_page_form(client, response, button_text, changes=None):
    return parse_form(response.text, "/", button_text).submit(client, changes)


def assert_experiment_is_saved(api):
    (experiment,) = api.get("experiments")["results"]
    assert experiment["name"] == NEW_EXPERIMENT["name"]
    assert experiment["arms"] == [{"harness": "a"}, {"harness": "b"}]
    assert experiment["controls"] == {"orchestrator": None, "x": "1", "y": None}


@pytest.mark.parametrize("has_cookies", [True, False])
def test_input_survives_ended_session_and_wrong_password(api, browser_client, has_cookies):
    form = load_form(browser_client, NEW_EXPERIMENT_URL, "Save experiment")
    Session.objects.all().delete()
    if not has_cookies:
        browser_client.cookies.clear()
    response = form.submit(browser_client, NEW_EXPERIMENT)
    assert (response.status_code, "Your session has ended" in response.text) == (403, True)
    response = submit_page_form(browser_client, response, "Sign in", CREDENTIALS | {"password": "wrong"})
    response = submit_page_form(browser_client, response, "Sign in", CREDENTIALS)
    assert api.get("experiments")["results"] == []
    assert submit_page_form(browser_client, response, "Submit again").status_code == 302
    assert_experiment_is_saved(api)


def test_input_survives_sign_in_from_another_tab(api, browser_client):
    form = load_form(browser_client, NEW_EXPERIMENT_URL, "Save experiment")
    Session.objects.all().delete()
    load_form(browser_client, "/accounts/login/", "Sign in").submit(browser_client, CREDENTIALS)
    submit_page_form(browser_client, form.submit(browser_client, NEW_EXPERIMENT), "Submit again")
    assert_experiment_is_saved(api)


@pytest.mark.parametrize("headers", [{"Origin": "http://other.example"}, {"Origin": "null"}, {}])
def test_form_from_another_site_gets_no_valid_token(browser_client, headers):
    form = load_form(browser_client, NEW_EXPERIMENT_URL, "Save experiment")
    response = form.submit(browser_client, NEW_EXPERIMENT | {"csrfmiddlewaretoken": "x" * 64}, headers=headers)
    assert (response.status_code, "Submit again" in response.text) == (403, False)


def test_password_is_not_carried_through_sign_in(browser_client):
    form = load_form(browser_client, "/accounts/password/change/", "Change password")
    Session.objects.all().delete()
    response = form.submit(browser_client, {"oldpassword": CREDENTIALS["password"]})
    assert response["Location"] == "/accounts/login/?next=/accounts/password/change/"


@pytest.mark.parametrize(
    ("page_url", "button_text", "field"),
    [
        ("/acme/scorecards/experiments/{experiment}/edit", "Save experiment", "name"),
        ("/acme/scorecards/suites/{suite}/edit", "Save suite", "name"),
        ("/acme/settings/workspace", "Save", "name"),
        ("/acme/scorecards/{run}", "Save", "note"),
        (DATASET_URL, "Save", "roster"),
        ("/acme/settings/models?alias=deployment", "Save alias", "alias-model"),
    ],
)
def test_stale_form_is_rejected_once_and_keeps_input(api, browser_client, page_url, button_text, field):
    page_url = page_url.format(
        run=api.ingest(build_run_payload())["id"],
        experiment=api.post("experiments", EXPERIMENT).json()["id"],
        suite=api.post("suites", SUITE).json()["id"],
    )

    def get_stored_value():
        return load_form(browser_client, page_url, button_text).fields[field]

    older_form, newer_form = (load_form(browser_client, page_url, button_text) for _ in range(2))
    newer_form.submit(browser_client, {field: "newer"})
    response = older_form.submit(browser_client, {field: "older"})
    assert (response.status_code, STALE_FORM_MESSAGE in response.text) == (400, True)
    assert get_stored_value() == ["newer"]
    parse_form(response.text, older_form.url, button_text).submit(browser_client)
    assert get_stored_value() == ["older"]


def test_stale_role_form_does_not_revert_newer_role(workspace, browser_client, sign_in):
    member = sign_in("admin", "colleague").user.memberships
    form = load_form(browser_client, "/acme/settings/members", "Save")
    member.update(role="viewer")
    assert STALE_FORM_MESSAGE in form.submit(browser_client, follow=True).text
    assert member.get().role == "viewer"


def test_pinned_version_and_roster_are_saved_together_or_kept_together(api, browser_client):
    api.ingest(build_run_payload([2.0]))
    changes = {"pinnedVersion": ["1"], "better": ["lower"], "roster": ['["c000", unquoted]']}
    response = load_form(browser_client, DATASET_URL, "Save").submit(browser_client, changes)
    form = parse_form(response.text, DATASET_URL, "Save")
    assert (response.status_code, {name: form.fields[name] for name in changes}) == (400, changes)
    form.submit(browser_client, {"roster": "c000"})
    dataset = api.get("datasets/pinch")
    assert (dataset["pinnedVersion"], dataset["lowerIsBetter"]["ok"]) == ("1", True)
    assert dataset["rosters"] == {"1": ["c000"]}


@pytest.mark.parametrize(
    ("text", "expected_case_ids"),
    [
        ("c0, c1, c2\r\n", ["c0", "c1", "c2"]),
        ("a=1, b=2\r\na=2, b=2", ["a=1, b=2", "a=2, b=2"]),
        ('["a=1, b=2"]', ["a=1, b=2"]),
        ('["[x]", "y"]', ["[x]", "y"]),
    ],
)
def test_roster_is_parsed_and_survives_saving_again(api, browser_client, text, expected_case_ids):
    api.ingest(build_run_payload())
    for changes in ({"roster": text}, {}):
        assert load_form(browser_client, DATASET_URL, "Save").submit(browser_client, changes).status_code == 302
        assert api.get("datasets/pinch")["rosters"] == {"1": expected_case_ids}
