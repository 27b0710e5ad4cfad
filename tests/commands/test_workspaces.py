"""The `workspace` and `key` commands."""

from tests.support.api_client import ApiClient


def test_workspace_create_rejects_duplicate_and_reserved_slugs(everdict):
    assert everdict("workspace", "create", "team").stdout == "Created team\n"
    assert everdict("workspace", "create", "team").exit_code == 1
    assert everdict("workspace", "create", "api").exit_code == 1


def test_key_create_prints_only_key_that_works_until_revoked(everdict):
    everdict("workspace", "create", "team")
    (key,) = everdict("key", "create", "--workspace", "team", "--role", "viewer").stdout.splitlines()
    prefix = key[:12]
    assert ApiClient(key).list_runs() == []
    assert prefix in everdict("key", "list").stdout

    everdict("key", "revoke", prefix)
    assert ApiClient(key).request("GET", "scorecards").status_code == 401
