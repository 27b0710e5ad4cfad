"""The dataset and experiment forms."""

import re

import pytest

from leaderboard.schemas.experiments import MAX_ARMS
from leaderboard.web.forms import NO_VARIANT
from tests.support.factories import build_run_payload

DATASET_URL = "/acme/settings/datasets?dataset=pinch"
NEW_EXPERIMENT_URL = "/acme/scorecards/experiments/new"


def build_experiment_form(harnesses, **fields):
    """Return the POST data of a form with one arm row for each item of `harnesses`."""
    blank_columns = {name: [""] * len(harnesses) for name in ("version", "variant", "model")}
    return (
        {"name": "Plan", "dataset": "pinch", "harness": harnesses, "controls": "timeout = 5"} | blank_columns | fields
    )


def test_dataset_form_saves_pinned_version_directions_and_roster(api, sign_in):
    api.ingest(build_run_payload([2.0]))
    admin = sign_in("admin")
    admin.post(DATASET_URL, {"pinnedVersion": "1", "metric": ["ok"], "better": ["lower"]})
    admin.post(DATASET_URL, {"version": "1", "roster": "b\r\n a \r\n"})
    dataset = api.get("datasets/pinch")
    assert dataset["pinnedVersion"] == "1"
    assert dataset["lowerIsBetter"]["ok"] is True
    assert dataset["rosters"] == {"1": ["a", "b"]}


def test_blank_dataset_fields_clear_pinned_version_and_roster(api, sign_in):
    api.post("datasets", {"id": "pinch", "pinnedVersion": "1", "rosters": {"1": ["a"]}})
    admin = sign_in("admin")
    admin.post(DATASET_URL, {"pinnedVersion": ""})
    admin.post(DATASET_URL, {"version": "1", "roster": ""})
    dataset = api.get("datasets/pinch")
    assert dataset["pinnedVersion"] is None
    assert dataset["rosters"] == {}


def test_member_creates_edits_and_deletes_experiment(api, sign_in):
    member = sign_in("member")
    experiment_url = member.post(NEW_EXPERIMENT_URL, build_experiment_form(["a", "", "b"]))["Location"]
    edit_markup = member.get(experiment_url + "/edit").text
    assert "orchestrator" in edit_markup
    assert "timeout = 5" in edit_markup.partition("</textarea>")[0]
    member.post(experiment_url + "/edit", build_experiment_form(["a", "b", "c"], model=["", " m ", ""]))
    (experiment,) = api.get("experiments")["results"]
    assert experiment["arms"] == [{"harness": "a"}, {"harness": "b", "model": "m"}, {"harness": "c"}]
    assert experiment["controls"] == {"orchestrator": None, "timeout": "5"}
    member.post(experiment_url + "/delete")
    assert api.get("experiments")["results"] == []


@pytest.mark.parametrize(
    ("form", "expected_error"),
    [
        (build_experiment_form(["a", "", ""]), "An experiment needs 2 to 20 arms."),
        (build_experiment_form(["a"] * (MAX_ARMS + 1)), "An experiment needs 2 to 20 arms."),
        (build_experiment_form(["a", ""], model=["", "m"]), "Harness: This field is required."),
        (build_experiment_form(["a", "b"], model=["", "m" * 300]), "arms[1].model: the length exceeds"),
        (build_experiment_form(["a", "b"], datasetVersion="all"), 'id="id_datasetVersion_error"'),
    ],
)
def test_invalid_experiment_form_shows_error_and_keeps_input(api, sign_in, form, expected_error):
    response = sign_in("member").post(NEW_EXPERIMENT_URL, form)
    assert response.status_code == 400
    assert expected_error in response.text
    assert 'value="Plan"' in response.text
    assert 'name="harness" value="a"' in response.text
    assert "timeout = 5</textarea>" in response.text
    assert api.get("experiments")["results"] == []


def test_no_variant_survives_editing_and_blank_variant_stays_blank(api, sign_in):
    member = sign_in("member")
    form = build_experiment_form(["a", "a", "b"], variant=[NO_VARIANT, "high", ""])
    edit_url = member.post(NEW_EXPERIMENT_URL, form)["Location"] + "/edit"
    for response in (member.get(edit_url), member.post(edit_url, form | {"name": ""})):
        assert re.findall(r'name="variant"(?: value="(.*?)")?', response.text)[:3] == form["variant"]
    member.post(edit_url, form)
    (experiment,) = api.get("experiments")["results"]
    assert [arm.get("variant") for arm in experiment["arms"]] == ["", "high", None]


def test_changing_dataset_drops_version_and_metric_of_previous_dataset(api, sign_in):
    api.ingest(build_run_payload(harness="a"))
    api.ingest(build_run_payload(harness="a", metric="solved", dataset={"id": "other", "version": "7"}))
    member = sign_in("member")
    form = build_experiment_form(["a", "b"], datasetVersion="1", metric="ok")
    experiment_url = member.post(NEW_EXPERIMENT_URL, form)["Location"]
    markup = member.post(experiment_url + "/edit", form | {"dataset": "other"}, follow=True).text
    for expected in ("other@7", "· solved", "100.0%"):
        assert expected in markup
