"""Harbor jobs."""

from scorecards.importers.harbor.importer import HarborImporter

__all__ = ["HarborImporter"]
