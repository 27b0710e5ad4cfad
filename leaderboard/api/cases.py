from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from everdict.api.adapters import build_page_response, run_query
from everdict.api.authentication import get_actor
from everdict.api.openapi import document_operation
from everdict.core.params import parse_params
from leaderboard.presenters.attempt_rows import CONTENT_TYPES, encode_stream, format_excluded_header
from leaderboard.schemas.attempts import AttemptStreamParams, SearchParams, SearchResponse
from leaderboard.schemas.cases import CaseParams, CaseResponse, CasesParams, CasesResponse
from leaderboard.services.attempts import open_attempt_stream
from leaderboard.services.cases import get_case, get_cases
from leaderboard.services.search import search_attempts


class CaseViewSet(ViewSet):
    @document_operation("cases", {200: CasesResponse}, params=CasesParams)
    @action(["get"], detail=False)
    def cases(self, request: Request) -> Response:
        """List a dataset's cases, with each one's score over the leaderboard's rows, and its status."""
        page = get_cases(get_actor(request).workspace, parse_params(CasesParams, request.query_params))
        return build_page_response(request, page, "offset")

    @document_operation("case", {200: CaseResponse}, params=CaseParams)
    @action(["get"], detail=False)
    def case(self, request: Request) -> Response:
        """Get one case, with its attempts over time."""
        return run_query(request, get_case, CaseParams)

    @document_operation("search", {200: SearchResponse}, params=SearchParams)
    @action(["get"], detail=False)
    def search(self, request: Request) -> Response:
        """Find text in the traces, failures and grader details of a dataset's runs, newest first."""
        return run_query(request, search_attempts, SearchParams)


class AttemptViewSet(ViewSet):
    @document_operation("listAttempts", {}, params=AttemptStreamParams, stream_types=list(CONTENT_TYPES.values()))
    def list(self, request: Request) -> StreamingHttpResponse:
        """Stream a flat row for each attempt of a dataset. The `Everdict-Excluded` header counts what is left out."""
        params = parse_params(AttemptStreamParams, request.query_params)
        stream = open_attempt_stream(get_actor(request).workspace, params)
        filename = f"{slugify(params.dataset) or 'dataset'}-attempts.{params.format}"
        headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=filename)}
        if excluded := format_excluded_header(stream):
            headers["Everdict-Excluded"] = excluded
        return StreamingHttpResponse(
            encode_stream(stream, params.format), CONTENT_TYPES[params.format], headers=headers
        )
