from argparse import ArgumentParser
from typing import Any

from msgspec import structs

from everdict.core.formatting import format_quantity, sanitize_line
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_query_arguments
from leaderboard.presenters.cases import describe_exclusions, format_match_source
from leaderboard.schemas.attempts import SearchParams, SearchResponse
from leaderboard.services.search import search_attempts
from scorecards.presenters import format_model


class Command(QueryCommand):
    help = "Find text in the traces, failures and grader details of a dataset's runs, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, SearchParams)
        super().add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(SearchParams, options)
        self.connect_backend(options)
        response = self.collect_results(params)
        if options["json"]:
            self.print_json(response)
            return
        for result in response.results:
            run = f"{result.harness} with {format_model(result.model, result.system)} · {result.scorecard_id}"
            self.stdout.write(sanitize_line(f"{result.case_id}, trial {result.trial} · {run}"))
            self.stdout.write(sanitize_line(f"  {format_match_source(result)}: {result.excerpt}"))
        searched = format_quantity(response.searched_attempts, "attempt")
        notes = [
            response.empty_reason or f"{format_quantity(len(response.results), 'result')} in {searched}.",
            describe_exclusions(response),
            response.next and f"Next page: --cursor {response.next}",
        ]
        self.stdout.write(sanitize_line(" ".join(filter(None, notes))))

    def collect_results(self, params: SearchParams) -> SearchResponse:
        """Continue past each page's time limit, until there are `params.limit` results or no more attempts."""
        response = self.execute_query("scorecards/search", search_attempts, params, SearchResponse)
        while response.next and len(response.results) < params.limit:
            page_params = structs.replace(params, cursor=response.next, limit=params.limit - len(response.results))
            page = self.execute_query("scorecards/search", search_attempts, page_params, SearchResponse)
            response.results += page.results
            response.searched_attempts += page.searched_attempts
            response.next = page.next
        return response
