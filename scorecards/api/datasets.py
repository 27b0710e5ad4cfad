from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import read_body
from everdict.api.authentication import get_actor
from everdict.api.openapi import document_operation
from everdict.core.serialization import decode_json
from everdict.workspaces.models import Role
from scorecards.schemas.datasets import (
    DatasetDetailResponse,
    DatasetListResponse,
    DatasetSettings,
    DatasetUpdateRequest,
)
from scorecards.services.datasets import define_dataset, delete_dataset, get_dataset, list_datasets, update_dataset


class DatasetViewSet(ViewSet):
    lookup_field = "id"
    lookup_value_converter = "path"  # an id can contain a slash, as in "org/name"
    write_role = Role.ADMIN

    @document_operation("listDatasets", {200: DatasetListResponse})
    def list(self, request: Request) -> Response:
        """List datasets and their versions."""
        return Response(list_datasets(get_actor(request).workspace))

    @document_operation("defineDataset", {200: DatasetDetailResponse}, body=DatasetSettings)
    def create(self, request: Request) -> Response:
        """Create a dataset before its runs exist. For an existing dataset, apply only the settings that it lacks."""
        return Response(define_dataset(get_actor(request), decode_json(read_body(request), DatasetSettings)))

    @document_operation("getDataset", {200: DatasetDetailResponse})
    def retrieve(self, request: Request, id: str) -> Response:
        """Get one dataset, with its rosters."""
        return Response(get_dataset(get_actor(request).workspace, id))

    @document_operation("changeDataset", {200: DatasetDetailResponse}, body=DatasetUpdateRequest)
    def partial_update(self, request: Request, id: str) -> Response:
        """Set the pinned version, metric directions, rosters or excluded cases."""
        return Response(update_dataset(get_actor(request), id, decode_json(read_body(request), DatasetUpdateRequest)))

    @document_operation("deleteDataset", {204: None})
    def destroy(self, request: Request, id: str) -> Response:
        """Delete a dataset, with its settings and its shared URL. Returns 409 if it has runs."""
        delete_dataset(get_actor(request), id)
        return Response(status=204)
