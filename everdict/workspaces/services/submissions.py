"""Records form submissions, so that each is applied once by any number of server processes."""

import time
from datetime import timedelta

from django.utils import timezone

from everdict.core.errors import ConflictError
from everdict.workspaces.models import FormSubmission

SUBMISSION_LIFETIME = timedelta(days=7)
CLAIM_TIMEOUT_SECONDS = 15
POLL_INTERVAL_SECONDS = 0.05


def claim_submission(digest: str) -> FormSubmission:
    """Return a new record, which the caller completes or deletes, or the completed one, which has a `location`.

    Waits while another request is processing the same submission.
    """
    FormSubmission.objects.filter(created_at__lt=timezone.now() - SUBMISSION_LIFETIME).delete()
    deadline = time.monotonic() + CLAIM_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        submission, is_new = FormSubmission.objects.get_or_create(digest=digest)
        if is_new or submission.location:
            return submission
        time.sleep(POLL_INTERVAL_SECONDS)
    raise ConflictError(
        "this form was already submitted, and has not finished; go back and reload the page to see whether it was saved"
    )
