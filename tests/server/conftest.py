"""Each module shares one server, and each test gets its own workspace."""

import os
from uuid import uuid4

import pytest

from tests.support.postgres import create_database
from tests.support.servers import Site

CREATE_WORKSPACE_AND_KEY = """
from django.core.management import call_command
call_command("workspace", "create", {slug!r})
call_command("key", "create", "--role", "admin", "--workspace", {slug!r})
"""


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with create_database(os.environ.get("TEST_DATABASE_URL")) as database_url:
        yield Site(tmp_path_factory.mktemp("server") / "home", database_url)


@pytest.fixture(scope="module")
def server(shared_site):
    with shared_site.run_server() as running_server:
        yield running_server


@pytest.fixture
def workspace_slug():
    return uuid4().hex


@pytest.fixture
def key(shared_site, server, workspace_slug):
    """Create the workspace, and return an admin key for it."""
    script = CREATE_WORKSPACE_AND_KEY.format(slug=workspace_slug)
    return shared_site.run_command("shell", "-v0", "-c", script).split()[-1]


@pytest.fixture
def http(server, key):
    with server.create_client(key) as client:
        yield client
