from typing import Any, cast

from drf_spectacular.utils import PolymorphicProxySerializer
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import run_query
from everdict.api.openapi import document_operation
from everdict.workspaces.models import Role
from leaderboard.schemas.comparison import ComparisonParams, ComparisonResponse
from leaderboard.schemas.gate import GateParams, GateResponse, SuiteGateResponse
from leaderboard.schemas.leaderboard import LeaderboardParams, LeaderboardResponse
from leaderboard.schemas.metrics import MetricsParams, MetricsResponse
from leaderboard.schemas.trend import TrendParams, TrendResponse
from leaderboard.services.comparison import get_comparison
from leaderboard.services.leaderboard import get_leaderboard
from leaderboard.services.metrics import get_metrics
from leaderboard.services.suite_gate import get_any_gate
from leaderboard.services.trend import get_trend

_GATE_RESPONSE: Any = PolymorphicProxySerializer(
    "AnyGateResponse", cast(Any, [GateResponse, SuiteGateResponse]), resource_type_field_name=None, many=False
)


class AnalysisViewSet(ViewSet):
    write_role = Role.VIEWER  # POST only carries parameters that are too long for a URL

    @document_operation("leaderboard", {200: LeaderboardResponse}, params=LeaderboardParams)
    @action(["get"], detail=False)
    def leaderboard(self, request: Request) -> Response:
        """Rank a dataset's runs by harness and model."""
        return run_query(request, get_leaderboard, LeaderboardParams)

    @document_operation("diff", {200: ComparisonResponse}, params=ComparisonParams)
    @action(["get"], detail=False)
    def diff(self, request: Request) -> Response:
        """Compare a candidate with a baseline."""
        return run_query(request, get_comparison, ComparisonParams)

    @document_operation("diffWithBody", {200: ComparisonResponse}, body=ComparisonParams)
    @diff.mapping.post
    def diff_with_body(self, request: Request) -> Response:
        """Compare a candidate with a baseline, with the parameters in the body."""
        return run_query(request, get_comparison, ComparisonParams)

    @document_operation("gate", {200: _GATE_RESPONSE}, params=GateParams)
    @action(["get"], detail=False)
    def gate(self, request: Request) -> Response:
        """Compare, and apply the gate's rules. `gate.passed` is the decision. With `suite`, on all its datasets."""
        return run_query(request, get_any_gate, GateParams)

    @document_operation("gateWithBody", {200: _GATE_RESPONSE}, body=GateParams)
    @gate.mapping.post
    def gate_with_body(self, request: Request) -> Response:
        """Apply the gate's rules, with the parameters in the body."""
        return run_query(request, get_any_gate, GateParams)

    @document_operation("trend", {200: TrendResponse}, params=TrendParams)
    @action(["get"], detail=False)
    def trend(self, request: Request) -> Response:
        """Get scores over time, with one series per pair."""
        return run_query(request, get_trend, TrendParams)

    @document_operation("metrics", {200: MetricsResponse}, params=MetricsParams)
    @action(["get"], detail=False)
    def metrics(self, request: Request) -> Response:
        """Get each pair's ratings, scores, tokens, cost and duration."""
        return run_query(request, get_metrics, MetricsParams)
