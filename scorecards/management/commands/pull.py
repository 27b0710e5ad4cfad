import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from everdict.core.errors import InvalidInputError, Problem
from everdict.core.limits import LIMITS
from scorecards.importers.base import ImportOptions
from scorecards.importers.otlp import OtlpImporter
from scorecards.management.base import ImportCommand, ImportItems
from scorecards.pipeline.trace_client import (
    ID_PLACEHOLDER,
    MlflowTraceClient,
    OtlpTraceClient,
    TraceClient,
    TraceReference,
)


class Command(ImportCommand):
    help = "Fetch traces by id from MLflow, or from a URL that returns OTLP JSON, and import them as a run."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("traces", nargs="*", metavar="[CASE=]ID", help="a trace id, optionally with its case id")
        server = parser.add_mutually_exclusive_group(required=True)
        server.add_argument("--mlflow", metavar="URL", help="an MLflow tracking server")
        server.add_argument("--otlp", metavar="PATTERN", help="a URL in which {id} is replaced by the trace id")
        parser.add_argument("--ids", metavar="FILE", help="more trace ids, one per line; - reads standard input")
        parser.add_argument(
            "--header", action="append", default=[], metavar="'NAME: VALUE'", help="a header for the trace server"
        )
        super().add_arguments(parser)

    def read_items(self, import_options: ImportOptions, options: dict[str, Any]) -> ImportItems:
        references = _read_trace_references(options["traces"], options["ids"])
        client = _build_client(options)
        try:
            for parsed in OtlpImporter().read_traces(client.fetch_traces(references), import_options):
                yield client.host, parsed
        except Problem as error:
            yield client.host, error


def _read_trace_references(arguments: list[str], ids_path: str | None) -> list[TraceReference]:
    """Return the distinct references in `arguments` and in the file at `ids_path`."""
    lines = list(arguments)
    if ids_path:
        data = sys.stdin.buffer.read() if ids_path == "-" else Path(ids_path).read_bytes()
        try:
            lines += [line for line in data.decode("utf-8-sig").splitlines() if line.strip()]
        except UnicodeDecodeError:
            raise InvalidInputError("the list of trace ids is not UTF-8 text") from None
    if not lines:
        raise InvalidInputError("specify at least one trace id, or --ids FILE")
    LIMITS.enforce_limit("attempts", len(lines), "the number of traces")
    return list(dict.fromkeys(TraceReference.parse(line.strip()) for line in lines))


def _build_client(options: dict[str, Any]) -> TraceClient:
    headers = dict(map(_parse_header, options["header"]))
    if options["mlflow"] is not None:
        return MlflowTraceClient(options["mlflow"], headers)
    if ID_PLACEHOLDER not in options["otlp"]:
        raise InvalidInputError(f"--otlp must contain {ID_PLACEHOLDER}, which is replaced by the trace id")
    return OtlpTraceClient(options["otlp"], headers)


def _parse_header(text: str) -> tuple[str, str]:
    name, separator, value = text.partition(":")
    if not (separator and name.strip()):
        raise InvalidInputError("--header must have the form 'NAME: VALUE'")
    return name.strip().title(), value.strip()
