from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

import msgspec

from everdict.core.formatting import sanitize_line, sanitize_lines
from everdict.core.params import parse_params
from everdict.management.base import QueryCommand, add_backend_arguments, add_query_arguments
from leaderboard.presenters.attempt_rows import encode_stream, format_excluded_header
from leaderboard.schemas.attempts import AttemptStreamParams
from leaderboard.services.attempts import open_attempt_stream


class Command(QueryCommand):
    help = "Print a flat row for each attempt of a dataset, as JSON Lines or CSV."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_query_arguments(parser, AttemptStreamParams)
        parser.add_argument("--json", dest="format", action="store_const", const="jsonl", help="the default format")
        add_backend_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        params = parse_params(AttemptStreamParams, options)
        self.connect_backend(options)
        if self.workspace:
            stream = open_attempt_stream(self.workspace, params)
            self.print_stream(map(bytes.decode, encode_stream(stream, params.format)), format_excluded_header(stream))
            return
        assert self.client
        with self.client.stream("attempts", msgspec.to_builtins(params)) as response:
            self.print_stream(response.iter_text(), response.headers.get("Everdict-Excluded"))

    def print_stream(self, texts: Iterable[str], excluded: str | None) -> None:
        for text in texts:
            self.stdout.write(sanitize_lines(text), ending="")
        if excluded:
            self.stderr.write(sanitize_line(f"Excluded: {excluded}"))
