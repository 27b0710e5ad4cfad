import io
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from everdict.workspaces.models import User
from everdict.workspaces.services.access import get_operator_actor
from everdict.workspaces.services.api_keys import create_api_key
from everdict.workspaces.services.members import create_workspace
from tests.support.api_client import ApiClient
from tests.support.postgres import create_database
from tests.support.servers import Site

PROJECT_ROOT = Path(__file__).resolve().parent.parent


def require_dependency(is_available, reason):
    """Skip the test if a dependency is missing. In CI, which must have every dependency, fail it."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def create_api_client(workspace, role):
    return ApiClient(create_api_key(get_operator_actor(workspace), role))


@pytest.fixture(scope="session")
def samples():
    """The directory of result files published by other people, which the project cannot include."""
    directory = Path(os.environ.get("SAMPLE_RESULTS", PROJECT_ROOT.parent / "shared" / "data"))
    require_dependency(directory.is_dir(), "published sample results not found; set SAMPLE_RESULTS to their directory")
    return directory


@pytest.fixture
def workspace(db):
    return create_workspace("acme")


@pytest.fixture
def api(workspace):
    """A client with the admin role."""
    return create_api_client(workspace, "admin")


@pytest.fixture
def member_api(workspace):
    return create_api_client(workspace, "member")


@pytest.fixture
def other_api(db):
    """A client with the admin role in a second workspace, "rival"."""
    return create_api_client(create_workspace("rival"), "admin")


@pytest.fixture
def sign_in(workspace):
    """Return a function that signs in a new user with `role` in the workspace, or with no membership for None."""

    def create_session(role, username=None):
        client = Client()
        client.user = User.objects.create_user(username or f"the-{role}")
        if role:
            workspace.members.create(user=client.user, role=role)
        client.force_login(client.user)
        return client

    return create_session


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def everdict(db):
    """Return a function that runs a management command in this process."""

    def run_command(*arguments):
        stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
        try:
            call_command(*map(str, arguments), stdout=stdout, stderr=stderr)
        except CommandError as error:
            exit_code = error.returncode
            stderr.write(f"{error}\n")
        except SystemExit as error:
            exit_code = error.code
        return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())

    return run_command


@pytest.fixture
def site(tmp_path):
    with create_database(os.environ.get("TEST_DATABASE_URL")) as database_url:
        yield Site(tmp_path / "home", database_url)
