from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import read_body
from everdict.api.authentication import get_actor
from everdict.api.openapi import document_operation
from everdict.core.serialization import decode_json
from everdict.workspaces.models import Role
from scorecards.schemas.export import RecordBatch, RestoreResponse
from scorecards.services.export import restore_records


class RestoreViewSet(ViewSet):
    write_role = Role.ADMIN

    @document_operation("restoreRecords", {200: RestoreResponse}, body=RecordBatch)
    def create(self, request: Request) -> Response:
        """Store the missing records of an export's `records` line. Existing records are never changed."""
        return Response(restore_records(get_actor(request), decode_json(read_body(request), RecordBatch)))
