from django.conf import settings
from django.db import transaction
from django.utils.module_loading import import_string

from everdict.core.errors import InvalidInputError
from everdict.management.commands import serve
from everdict.workspaces.models import User
from everdict.workspaces.services.invitations import create_sign_in_link
from everdict.workspaces.services.members import create_workspace


class Command(serve.Command):
    help = "Run the server with synthetic data, in a separate data directory."

    def print_start_message(self, base_url: str) -> None:
        if not settings.EVERDICT_DEMO:
            raise InvalidInputError("run this as `everdict demo`, which keeps the demo separate from real data")
        user = User.objects.filter(username="demo").first() or self.create_demo_data()
        self.stdout.write(f"The demo's runs are synthetic, and are stored in {settings.EVERDICT_HOME}")
        self.stdout.write("The sign-in link works once. Restart the demo for a new one.")
        self.stdout.write(f"Open {base_url}{create_sign_in_link(user)}")

    @transaction.atomic
    def create_demo_data(self) -> User:
        self.stdout.write("Generating a few months of runs…")
        user = User.objects.create_superuser("demo")
        populate_workspace = import_string(settings.EVERDICT_DEMO_GENERATOR)
        populate_workspace(create_workspace("demo", "Demo (synthetic data)", user))
        return user
