from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import run_query
from everdict.api.openapi import document_operation
from leaderboard.schemas.plan import PlanParams, PlanResponse
from leaderboard.services.plan import get_plan


class PlanViewSet(ViewSet):
    @document_operation("plan", {200: PlanResponse}, params=PlanParams)
    @action(["get"], detail=False)
    def plan(self, request: Request) -> Response:
        """Estimate the cases, trials and dollars that detect a change with 80% power."""
        return run_query(request, get_plan, PlanParams)
