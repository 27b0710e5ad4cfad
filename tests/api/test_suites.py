import pytest

SUITE = {"name": "release / nightly", "datasets": [{"id": "a@2"}, {"id": "b", "weight": 2, "range": [10, 0]}]}


def test_suite_is_created_read_changed_and_deleted(member_api):
    suite = member_api.post("suites", SUITE).json()
    assert suite["datasets"] == [
        {"id": "a", "version": "2", "metric": None, "weight": 1, "range": None},
        {"id": "b", "version": None, "metric": None, "weight": 2, "range": [10, 0]},
    ]
    path = f"suites/{suite['id']}"
    assert member_api.get("suites")["results"] == [suite]
    assert member_api.get(path) == member_api.get(f"suites/{suite['name']}") == suite

    assert member_api.request("PATCH", path, {"name": "renamed"}).json() == suite | {"name": "renamed"}
    replaced = member_api.request("PUT", path, {"name": "renamed", "datasets": suite["datasets"][:1]}).json()
    assert replaced["datasets"] == suite["datasets"][:1]
    assert member_api.request("DELETE", "suites/renamed").status_code == 204
    assert member_api.get("suites")["results"] == []


def test_name_is_unique_within_a_workspace(api, other_api):
    assert [client.post("suites", SUITE).status_code for client in (api, other_api, api)] == [201, 201, 409]


@pytest.mark.parametrize(
    ("fields", "expected_field"),
    [
        ({"name": " "}, "name"),
        ({"datasets": []}, "datasets"),
        ({"datasets": [{"id": "a"}, {"id": "a", "version": "2"}]}, "datasets[1]"),
        ({"datasets": [{"id": "a", "weight": 0}]}, "datasets[0].weight"),
        ({"datasets": [{"id": "a", "range": [1, 1]}]}, "datasets[0].range"),
        ({"datasets": [{"id": "a", "wieght": 1}]}, "datasets[0].wieght"),
    ],
)
def test_invalid_suite_is_rejected(api, fields, expected_field):
    response = api.post("suites", SUITE | fields)
    assert (response.status_code, response.json()["data"]["field"]) == (400, expected_field)
