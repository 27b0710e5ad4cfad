from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import read_body, run_query
from everdict.api.authentication import get_actor
from everdict.api.openapi import document_operation
from everdict.core.serialization import decode_json
from leaderboard.schemas.overview import OverviewParams, OverviewResponse
from leaderboard.schemas.suites import SuiteListResponse, SuiteRequest, SuiteResponse, SuiteUpdateRequest
from leaderboard.services.overview import get_overview
from leaderboard.services.suites import delete_suite, get_suite, list_suites, save_suite


class OverviewViewSet(ViewSet):
    @document_operation("overview", {200: OverviewResponse}, params=OverviewParams)
    @action(["get"], detail=False)
    def overview(self, request: Request) -> Response:
        """Rank configurations across a suite, the given datasets, or the most-run datasets."""
        return run_query(request, get_overview, OverviewParams)


class SuiteViewSet(ViewSet):
    lookup_field = "id"  # a suite's id or its name
    lookup_value_converter = "path"

    @document_operation("listSuites", {200: SuiteListResponse})
    def list(self, request: Request) -> Response:
        """List suites by name."""
        return Response(list_suites(get_actor(request).workspace))

    @document_operation("createSuite", {201: SuiteResponse}, body=SuiteRequest)
    def create(self, request: Request) -> Response:
        """Create a suite."""
        return Response(save_suite(get_actor(request), decode_json(read_body(request), SuiteRequest)), 201)

    @document_operation("getSuite", {200: SuiteResponse})
    def retrieve(self, request: Request, id: str) -> Response:
        """Get a suite by its id or name."""
        return Response(get_suite(get_actor(request).workspace, id))

    @document_operation("replaceSuite", {200: SuiteResponse}, body=SuiteRequest)
    def update(self, request: Request, id: str) -> Response:
        """Replace a suite."""
        return Response(save_suite(get_actor(request), decode_json(read_body(request), SuiteRequest), id))

    @document_operation("changeSuite", {200: SuiteResponse}, body=SuiteUpdateRequest)
    def partial_update(self, request: Request, id: str) -> Response:
        """Change the fields that are sent."""
        return Response(save_suite(get_actor(request), decode_json(read_body(request), SuiteUpdateRequest), id))

    @document_operation("deleteSuite", {204: None})
    def destroy(self, request: Request, id: str) -> Response:
        """Delete a suite and its shared URL. Its runs are kept."""
        delete_suite(get_actor(request), id)
        return Response(status=204)
