from uuid import UUID

from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import read_body
from everdict.api.authentication import get_actor
from everdict.api.openapi import document_operation
from everdict.core.serialization import decode_json
from leaderboard.schemas.experiments import (
    ExperimentListResponse,
    ExperimentRequest,
    ExperimentResultResponse,
    ExperimentUpdateRequest,
)
from leaderboard.services.experiment_results import get_experiment_result
from leaderboard.services.experiments import delete_experiment, list_experiments, save_experiment, update_experiment


class ExperimentViewSet(ViewSet):
    lookup_field = "id"
    lookup_value_converter = "uuid"

    @document_operation("listExperiments", {200: ExperimentListResponse})
    def list(self, request: Request) -> Response:
        """List experiments, newest first, without their results."""
        return Response(list_experiments(get_actor(request).workspace))

    @document_operation("createExperiment", {201: ExperimentResultResponse}, body=ExperimentRequest)
    def create(self, request: Request) -> Response:
        """Create an experiment."""
        experiment = save_experiment(get_actor(request), decode_json(read_body(request), ExperimentRequest))
        return Response(get_experiment_result(get_actor(request).workspace, experiment.id), 201)

    @document_operation("getExperiment", {200: ExperimentResultResponse})
    def retrieve(self, request: Request, id: UUID) -> Response:
        """Get an experiment, with results computed from the current runs."""
        return Response(get_experiment_result(get_actor(request).workspace, id))

    @document_operation("replaceExperiment", {200: ExperimentResultResponse}, body=ExperimentRequest)
    def update(self, request: Request, id: UUID) -> Response:
        """Replace an experiment."""
        save_experiment(get_actor(request), decode_json(read_body(request), ExperimentRequest), id)
        return self.retrieve(request, id)

    @document_operation("changeExperiment", {200: ExperimentResultResponse}, body=ExperimentUpdateRequest)
    def partial_update(self, request: Request, id: UUID) -> Response:
        """Change the fields that are sent."""
        update_experiment(get_actor(request), id, decode_json(read_body(request), dict[str, object]))
        return self.retrieve(request, id)

    @document_operation("deleteExperiment", {204: None})
    def destroy(self, request: Request, id: UUID) -> Response:
        """Delete an experiment. Its runs are kept."""
        delete_experiment(get_actor(request), id)
        return Response(status=204)
