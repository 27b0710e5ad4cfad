from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import run_query
from everdict.api.openapi import document_operation
from leaderboard.schemas.effects import EffectsParams, EffectsResponse
from leaderboard.schemas.versus import VersusParams, VersusResponse
from leaderboard.services.effects import get_effects
from leaderboard.services.versus import get_versus


class HarnessViewSet(ViewSet):
    @document_operation("versus", {200: VersusResponse}, params=VersusParams)
    @action(["get"], detail=False)
    def versus(self, request: Request) -> Response:
        """Compare two harnesses on the datasets that both ran, with the model held fixed."""
        return run_query(request, get_versus, VersusParams)

    @document_operation("effects", {200: EffectsResponse}, params=EffectsParams)
    @action(["get"], detail=False)
    def effects(self, request: Request) -> Response:
        """Estimate how much the harness and the model each move a dataset's score."""
        return run_query(request, get_effects, EffectsParams)
