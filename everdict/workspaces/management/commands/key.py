from argparse import ArgumentParser
from typing import Any

from everdict.core.formatting import sanitize_line
from everdict.core.serialization import Label, convert_value
from everdict.management.base import EverdictCommand, add_workspace_argument
from everdict.workspaces.models import Role
from everdict.workspaces.services.api_keys import create_api_key, revoke_api_key


class Command(EverdictCommand):
    help = "Create, list or revoke API keys."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="action", required=True)
        create_parser = subparsers.add_parser("create", help="print a new key, which cannot be retrieved later")
        create_parser.add_argument("--role", choices=Role.values, default=Role.MEMBER.value)
        create_parser.add_argument("--name", default="", help="a label for the key")
        revoke_parser = subparsers.add_parser("revoke", help="revoke a key")
        revoke_parser.add_argument("prefix", help="the key's first 12 characters, as `key list` prints them")
        list_parser = subparsers.add_parser("list", help="print the active keys")
        for subparser in (create_parser, revoke_parser, list_parser):
            add_workspace_argument(subparser)

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        actor = self.get_local_actor(options, create=action == "create")
        if action == "create":
            name = convert_value(options["name"].strip(), Label, path="name")
            self.stdout.write(create_api_key(actor, options["role"], name))
        elif action == "revoke":
            revoke_api_key(actor, options["prefix"])
        else:
            for key in actor.workspace.keys.filter(revoked_at=None).order_by("pk"):
                self.stdout.write(sanitize_line(f"{key.prefix}  {key.role:6}  {key.name}").rstrip())
