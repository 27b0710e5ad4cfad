"""Repeated requests: the `Idempotency-Key` header and `sourceId`."""

from tests.support.factories import build_run_payload, get_metric_summary

SUMMARY = [{"metric": "ok", "count": 2, "passRate": 0.5}]


def ingest_with_key(api, payload):
    return api.post("scorecards/ingest", payload, headers={"Idempotency-Key": "k"})


def test_repeated_key_returns_first_run_and_rejects_different_body(api):
    first_response = ingest_with_key(api, build_run_payload("1"))
    assert first_response.status_code == 201

    repeated_response = ingest_with_key(api, build_run_payload("1"))
    assert repeated_response.status_code == 200
    assert repeated_response.json() == first_response.json()

    assert ingest_with_key(api, build_run_payload("0")).status_code == 409
    assert len(api.list_runs()) == 1


def test_keys_and_source_ids_are_scoped_to_workspace(api, other_api):
    assert ingest_with_key(api, build_run_payload(sourceId="s")).status_code == 201
    assert ingest_with_key(other_api, build_run_payload(sourceId="s")).status_code == 201


def test_request_without_key_or_source_id_creates_new_run(api):
    assert api.ingest(build_run_payload())["id"] != api.ingest(build_run_payload())["id"]


def test_same_source_id_replaces_run_only_if_content_differs(api):
    original = api.ingest(build_run_payload("10", sourceId="s"))
    assert api.ingest(build_run_payload("10", sourceId="s")) == original

    replacement = api.ingest(build_run_payload("11", sourceId="s", dataset={"id": "other"}))
    assert (replacement["id"], replacement["createdAt"]) == (original["id"], original["createdAt"])
    assert get_metric_summary(replacement)["passRate"] == 1
    assert [dataset["id"] for dataset in api.get("datasets")["results"]] == ["other"]


def test_summary_only_run_is_replaced_by_attempts_but_never_replaces_them(api):
    api.ingest(build_run_payload(summary=SUMMARY, sourceId="s"))
    detailed_run = api.ingest(build_run_payload("10", sourceId="s"))
    assert not detailed_run["summaryOnly"]
    assert api.ingest(build_run_payload(summary=SUMMARY, sourceId="s")) == detailed_run


def test_member_can_replace_or_delete_only_own_runs(api, member_api):
    admin_run = api.ingest(build_run_payload("1", sourceId="a"))
    member_run = member_api.ingest(build_run_payload("1", sourceId="b"))

    message = member_api.get_ingest_error(build_run_payload("0", sourceId="a"), 403)
    assert "only the user or key that recorded" in message
    assert member_api.ingest(build_run_payload("1", sourceId="a")) == admin_run
    assert member_api.request("DELETE", f"scorecards/{admin_run['id']}").status_code == 403
    assert member_api.request("DELETE", f"scorecards/{member_run['id']}").status_code == 204


def test_invalid_replacement_keeps_original_run(api):
    original = api.ingest(build_run_payload(sourceId="s"))
    api.get_ingest_error(build_run_payload(sourceId="s", headline="typo"))
    assert api.list_runs() == [original]


def test_deleting_run_releases_key_and_source_id(api):
    run = ingest_with_key(api, build_run_payload("1", sourceId="s")).json()
    api.request("DELETE", f"scorecards/{run['id']}")
    assert ingest_with_key(api, build_run_payload("0", sourceId="s")).status_code == 201
