from argparse import ArgumentParser
from typing import Any

from everdict.db import migrate_database
from everdict.management.base import EverdictCommand
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.members import create_workspace


class Command(EverdictCommand):
    help = "Create or list workspaces."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="action", required=True)
        create_parser = subparsers.add_parser("create", help="create a workspace, with the superusers as its admins")
        create_parser.add_argument("slug", help="its name in URLs: lowercase letters, digits and hyphens")
        create_parser.add_argument("--name", default="", help="the display name")
        subparsers.add_parser("list", help="print each workspace's slug")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        migrate_database(create=action == "create")
        if action == "create":
            self.stdout.write(f"Created {create_workspace(options['slug'], options['name']).slug}")
            return
        for workspace in Workspace.objects.all():
            self.stdout.write(workspace.slug)
