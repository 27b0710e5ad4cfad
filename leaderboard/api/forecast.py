from collections.abc import Callable
from uuid import UUID

from msgspec import structs
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import run_query
from everdict.api.openapi import document_operation
from everdict.workspaces.models import Role, Workspace
from leaderboard.schemas.forecast import ForecastOptions, ForecastParams, ForecastResponse, ScheduleResponse
from leaderboard.services.forecast import get_forecast, get_schedule


def _query_run(request: Request, service: Callable[[Workspace, ForecastParams], object], run_id: UUID) -> Response:
    def call_service(workspace: Workspace, options: ForecastOptions) -> object:
        return service(workspace, ForecastParams(id=run_id, **structs.asdict(options)))

    return run_query(request, call_service, ForecastOptions)


class ForecastViewSet(ViewSet):
    lookup_field = "id"
    lookup_value_converter = "uuid"
    write_role = Role.VIEWER  # POST only carries parameters that are too long for a URL

    @document_operation("schedule", {200: ScheduleResponse}, params=ForecastOptions)
    @action(["get"], detail=True)
    def schedule(self, request: Request, id: UUID) -> Response:
        """Get the order in which to run the cases, so that the run can stop early."""
        return _query_run(request, get_schedule, id)

    @document_operation("scheduleWithBody", {200: ScheduleResponse}, body=ForecastOptions)
    @schedule.mapping.post
    def schedule_with_body(self, request: Request, id: UUID) -> Response:
        """Get the case order, with the parameters in the body."""
        return _query_run(request, get_schedule, id)

    @document_operation("forecast", {200: ForecastResponse}, params=ForecastOptions)
    @action(["get"], detail=True)
    def forecast(self, request: Request, id: UUID) -> Response:
        """Forecast the full run's gate result from the completed prefix of the schedule. See `stop`."""
        return _query_run(request, get_forecast, id)

    @document_operation("forecastWithBody", {200: ForecastResponse}, body=ForecastOptions)
    @forecast.mapping.post
    def forecast_with_body(self, request: Request, id: UUID) -> Response:
        """Forecast the gate result, with the parameters in the body."""
        return _query_run(request, get_forecast, id)
