"""OpenTelemetry traces."""

from scorecards.importers.otlp.console import ConsoleSpansImporter
from scorecards.importers.otlp.importer import OtlpImporter

__all__ = ["ConsoleSpansImporter", "OtlpImporter"]
