"""Lists, reads and deletes runs."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from uuid import UUID

from everdict.core.errors import FieldError, NotFoundError
from everdict.core.masking import Masker
from everdict.core.utils import from_microseconds, to_microseconds
from everdict.masking import MASKER
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.filters import filter_scorecards
from scorecards.models import Scorecard
from scorecards.schemas.runs import RunListParams, RunListResponse, RunParams, RunResponse, RunStatus
from scorecards.services.rescoring import read_current_scores, rescore_stale_runs
from scorecards.services.writes import require_owner
from scorecards.storage import groups
from scorecards.storage.dataset_rules import delete_unused_datasets
from scorecards.storage.idempotency import delete_idempotency_keys
from scorecards.storage.model_settings import load_model_resolver
from scorecards.storage.runs import (
    delete_scorecards,
    discard_live_run,
    get_scorecard,
    load_scorecard_values,
    to_run_response,
)


def get_run(workspace: Workspace, params: RunParams, masker: Masker = MASKER) -> RunResponse:
    with read_current_scores(workspace):
        return to_run_response(get_scorecard(workspace, params.id), masker)


def list_runs(workspace: Workspace, params: RunListParams) -> RunListResponse:
    """Return one page, newest first. `next` is the cursor of the following page."""
    queryset = filter_scorecards(workspace, params, partial(load_model_resolver, workspace))
    if params.cursor:
        created_at, pk = _parse_cursor(params.cursor)
        queryset = queryset.filter(created_at__lte=created_at).exclude(created_at=created_at, pk__gte=pk)
    with read_current_scores(workspace):
        scorecards = load_scorecard_values(queryset.order_by("-created_at", "-pk")[: params.limit + 1])
    page = scorecards[: params.limit]
    return RunListResponse(
        results=[to_run_response(scorecard) for scorecard in page],
        next=f"{to_microseconds(page[-1].created_at)}_{page[-1].id}" if len(scorecards) > params.limit else None,
    )


def list_runs_by_id(workspace: Workspace, run_ids: Sequence[UUID]) -> list[RunResponse]:
    """Return those of the runs that exist, newest first."""
    queryset = Scorecard.objects.visible_in(workspace).filter(uuid__in=run_ids).order_by("-created_at", "-pk")
    with read_current_scores(workspace):
        return [to_run_response(scorecard) for scorecard in load_scorecard_values(queryset)] if run_ids else []


def _parse_cursor(cursor: str) -> tuple[datetime, int]:
    try:
        microseconds, pk = map(int, cursor.split("_"))
        return from_microseconds(microseconds), pk
    except ValueError, OverflowError:
        raise FieldError("cursor", f"invalid value {cursor!r}; pass the cursor from the previous page") from None


def delete_runs(actor: Actor, run_ids: Sequence[UUID], *, only_running: bool = False) -> None:
    """With `only_running`, delete a live replacement and keep the finished run with the same id."""
    actor.require_role(Role.MEMBER)
    with lock_workspace(actor.workspace):
        queryset = actor.workspace.scorecards.filter(uuid__in=run_ids)
        scorecards = list(queryset.filter(status=RunStatus.RUNNING) if only_running else queryset)
        if not scorecards:
            raise NotFoundError("scorecard not found")
        for scorecard in scorecards:
            require_owner(actor, scorecard)
        needs_rescoring = False
        if only_running:
            for scorecard in scorecards:
                discard_live_run(scorecard)
        else:
            needs_rescoring = delete_scorecards(actor.workspace, scorecards)
            delete_idempotency_keys(actor.workspace, run_ids)
            actor.workspace.changes.filter(
                object_type="run", object_id__in=[str(run_id) for run_id in run_ids]
            ).delete()
        delete_unused_datasets(actor.workspace, {scorecard.dataset for scorecard in scorecards})
    if needs_rescoring:
        rescore_stale_runs(actor.workspace)


def list_harness_ids(workspace: Workspace) -> list[str]:
    """Return the harnesses that have a succeeded run, the most recently run first."""
    return groups.list_harness_ids(workspace)


def list_model_keys(workspace: Workspace) -> list[str]:
    """Return the values that the `model` filter can select, sorted."""
    return groups.list_model_keys(workspace)
