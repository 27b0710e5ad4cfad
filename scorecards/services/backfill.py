"""Determines which model ran, for stored runs, from the model calls that their traces recorded."""

from collections.abc import Callable

from django.db.models import JSONNull, Q, QuerySet

from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor
from scorecards.models import Scorecard
from scorecards.schemas.runs import BackfillParams, BackfillResponse, RunStatus
from scorecards.services.rescoring import rescore_runs, rescore_stale_runs


def backfill_models(
    actor: Actor,
    params: BackfillParams,
    selection: QuerySet[Scorecard] | None = None,
    report_progress: Callable[[int, int], None] = lambda completed_count, total_count: None,
) -> BackfillResponse:
    actor.require_role(Role.MEMBER)
    scorecards = Scorecard.objects.visible_in(actor.workspace)
    if selection is not None:
        scorecards = scorecards.filter(pk__in=selection.values("pk"))
    scanned_count = scorecards.count()  # before the update, which can remove runs from `selection`
    if not params.recompute:
        scorecards = scorecards.filter(Q(models__isnull=True) | Q(models=JSONNull()), status=RunStatus.SUCCEEDED)
    updated_count = rescore_runs(actor.workspace, scorecards, report_progress)
    rescore_stale_runs(actor.workspace)
    return BackfillResponse(scanned=scanned_count, updated=updated_count)
