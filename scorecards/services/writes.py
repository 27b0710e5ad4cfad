"""What all services that write runs share: permission checks, the result type and the retry loop."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from everdict.core.errors import PermissionDeniedError, UnavailableError
from everdict.core.serialization import Name, convert_value
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.models import Scorecard
from scorecards.schemas.edits import RunUpdateRequest
from scorecards.schemas.ingest import RunHeader
from scorecards.schemas.runs import IngestOutcome, IngestParams, RunResponse
from scorecards.services.rescoring import rescore_stale_runs
from scorecards.storage.runs import save_import_details, to_run_response

logger = logging.getLogger(__name__)

MAX_WRITE_TRIES = 20


@dataclass(frozen=True)
class IngestResult:
    run: RunResponse
    outcome: IngestOutcome
    reason: str | None = None  # why the outcome is "kept"


class WriteConflictError(UnavailableError):
    """What a write was computed from changed before it took the workspace lock."""

    def __init__(self) -> None:
        super().__init__("this run or its dataset is being changed by other requests; try again shortly")


def retry_on_conflict[T](write: Callable[[], T]) -> T:
    """Call `write` until it does not raise WriteConflictError, at most MAX_WRITE_TRIES times."""
    for try_number in range(1, MAX_WRITE_TRIES):
        try:
            return write()
        except WriteConflictError:
            logger.info("Write conflict on try %d; retrying", try_number)
    return write()


def complete_write(scorecard: Scorecard, needs_rescoring: bool) -> RunResponse:
    """Call after the transaction that saved `scorecard`. The rescoring can include that run."""
    if needs_rescoring:
        rescore_stale_runs(scorecard.workspace)
        scorecard = Scorecard.objects.filter(pk=scorecard.pk).first() or scorecard
    return to_run_response(scorecard)


def validate_idempotency_key(idempotency_key: str | None) -> None:
    if idempotency_key is not None:
        convert_value(idempotency_key, Name, path="Idempotency-Key")


def validate_new_run(actor: Actor, header: RunHeader, idempotency_key: str | None) -> None:
    validate_idempotency_key(idempotency_key)
    if header.restored:
        actor.require_role(Role.ADMIN)
        convert_value(header.restored.edits, RunUpdateRequest, path="restored.edits")


def update_import_details(actor: Actor, duplicate: Scorecard, params: IngestParams) -> None:
    """Record where and how an unchanged run was last imported, so that a correction of a moved file is recognized."""
    details = (params.origin or duplicate.origin, max(params.importer_version, duplicate.importer_version))
    if details != (duplicate.origin, duplicate.importer_version) and actor.can_modify(duplicate.owner):
        with lock_workspace(actor.workspace):
            save_import_details(duplicate, *details)


def require_owner(actor: Actor, scorecard: Scorecard) -> None:
    if not actor.can_modify(scorecard.owner):
        raise PermissionDeniedError(
            "only the user or key that recorded this run, or an admin, can change it", id=str(scorecard.uuid)
        )
