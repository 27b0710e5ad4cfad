from uuid import UUID

from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import build_page_response, read_body
from everdict.api.authentication import get_actor
from everdict.api.openapi import document_operation
from everdict.core.params import parse_params
from everdict.core.serialization import decode_json
from everdict.workspaces.models import Role
from scorecards.schemas.edits import (
    ChangeListParams,
    ChangeListResponse,
    ModelSettingsRequest,
    ModelSettingsResponse,
    RevertParams,
)
from scorecards.schemas.model_names import ModelNameListResponse
from scorecards.services.changes import list_changes, revert_change
from scorecards.services.model_names import list_model_names
from scorecards.services.model_settings import get_model_settings, update_model_settings


class ModelSettingsView(APIView):
    write_role = Role.ADMIN

    @document_operation("getModelSettings", {200: ModelSettingsResponse})
    def get(self, request: Request) -> Response:
        """Get the workspace's model aliases and private prices."""
        return Response(get_model_settings(get_actor(request).workspace))

    @document_operation("changeModelSettings", {200: ModelSettingsResponse}, body=ModelSettingsRequest)
    def patch(self, request: Request) -> Response:
        """Add, change or remove aliases and prices. The stored runs are regrouped and repriced."""
        settings = decode_json(read_body(request), ModelSettingsRequest)
        return Response(update_model_settings(get_actor(request), settings))

    @document_operation("replaceModelSettings", {200: ModelSettingsResponse}, body=ModelSettingsRequest)
    def put(self, request: Request) -> Response:
        """Replace all aliases and prices."""
        settings = decode_json(read_body(request), ModelSettingsRequest)
        return Response(update_model_settings(get_actor(request), settings, replace=True))


class ModelNamesView(APIView):
    @document_operation("listModelNames", {200: ModelNameListResponse})
    def get(self, request: Request) -> Response:
        """List the model names in the workspace's runs, with those that have no price first."""
        return Response(list_model_names(get_actor(request).workspace))


class ChangeViewSet(ViewSet):
    lookup_field = "id"
    lookup_value_converter = "uuid"

    @document_operation("listChanges", {200: ChangeListResponse}, params=ChangeListParams)
    def list(self, request: Request) -> Response:
        """List the changes to runs, datasets and model settings, newest first."""
        page = list_changes(get_actor(request).workspace, parse_params(ChangeListParams, request.query_params))
        return build_page_response(request, page, "offset")

    @document_operation("revertChange", {204: None}, params=RevertParams)
    @action(["post"], detail=True)
    def revert(self, request: Request, id: UUID) -> Response:
        """Set the changed field back to its old value."""
        revert_change(get_actor(request), id, batch=parse_params(RevertParams, request.query_params).batch)
        return Response(status=204)
