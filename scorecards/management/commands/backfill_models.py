from argparse import ArgumentParser
from typing import Any

from rich.progress import Progress

from everdict.db import migrate_database
from everdict.management.base import EverdictCommand
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import Actor, get_operator_actor
from scorecards.schemas.runs import BackfillParams
from scorecards.services.backfill import backfill_models


class Command(EverdictCommand):
    help = "Determine which model ran, for runs where that is missing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--recompute", action="store_true", help="recompute every run under the current rules")
        parser.add_argument("--workspace", metavar="SLUG", help="by default, all workspaces")

    def handle(self, *args: Any, recompute: bool, workspace: str | None, **options: Any) -> None:
        migrate_database(create=False)
        actors = (
            [self.get_local_actor({"workspace": workspace})]
            if workspace
            else map(get_operator_actor, Workspace.objects.all())
        )
        for actor in actors:
            self.backfill_workspace(actor, BackfillParams(recompute))

    def backfill_workspace(self, actor: Actor, params: BackfillParams) -> None:
        console = self.build_progress_console()
        with Progress(console=console, transient=True, disable=not self.stderr.isatty()) as progress:
            task_id = progress.add_task(actor.workspace.slug, total=None)
            result = backfill_models(
                actor,
                params,
                report_progress=lambda completed, total: progress.update(task_id, completed=completed, total=total),
            )
        self.stdout.write(f"{actor.workspace.slug}: scanned {result.scanned}, updated {result.updated}")
