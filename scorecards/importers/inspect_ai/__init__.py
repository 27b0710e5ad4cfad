"""Inspect AI logs."""

from scorecards.importers.inspect_ai.importer import InspectImporter

__all__ = ["InspectImporter"]
