"""CSV, TSV and JSON Lines tables."""

from scorecards.importers.table.importer import TableImporter

__all__ = ["TableImporter"]
