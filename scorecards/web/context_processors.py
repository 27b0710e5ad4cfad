from collections.abc import Mapping

from django.http import HttpRequest

from scorecards.schemas.runs import RunStatus


def get_run_statuses(request: HttpRequest) -> dict[str, Mapping[str, RunStatus]]:
    """Provide `RunStatus.RUNNING` and the others as a mapping, because a template would call the enum class."""
    return {"RunStatus": RunStatus.__members__}
