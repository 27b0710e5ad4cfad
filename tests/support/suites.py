import msgspec

from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import get_operator_actor
from leaderboard.schemas.suites import SuiteRequest
from leaderboard.services.suites import save_suite


def create_release_suite(datasets, workspace_slug="acme"):
    actor = get_operator_actor(Workspace.objects.get(slug=workspace_slug))
    save_suite(actor, msgspec.convert({"name": "release", "datasets": datasets}, SuiteRequest))
