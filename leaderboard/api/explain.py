from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import run_query
from everdict.api.openapi import document_operation
from everdict.workspaces.models import Role
from leaderboard.schemas.comparison import ComparisonParams
from leaderboard.schemas.explain import ExplainResponse, TraceDiffParams, TraceDiffResponse
from leaderboard.services.explain import get_explanation, get_trace_diff


class ExplainViewSet(ViewSet):
    write_role = Role.VIEWER  # POST only carries parameters that are too long for a URL

    @document_operation("explain", {200: ExplainResponse}, params=ComparisonParams)
    @action(["get"], detail=False)
    def explain(self, request: Request) -> Response:
        """Find the errors, slices and behaviors that a comparison's regressed cases have in common."""
        return run_query(request, get_explanation, ComparisonParams)

    @document_operation("explainWithBody", {200: ExplainResponse}, body=ComparisonParams)
    @explain.mapping.post
    def explain_with_body(self, request: Request) -> Response:
        """Explain a comparison, with the parameters in the body."""
        return run_query(request, get_explanation, ComparisonParams)

    @document_operation("traceDiff", {200: TraceDiffResponse}, params=TraceDiffParams)
    @action(["get"], detail=False, url_path="trace-diff")
    def trace_diff(self, request: Request) -> Response:
        """Get both sides' attempts at one case, aligned by tool call."""
        return run_query(request, get_trace_diff, TraceDiffParams)
