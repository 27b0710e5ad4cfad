"""DeepEval's test runs."""

from scorecards.importers.deepeval.importer import DeepEvalImporter

__all__ = ["DeepEvalImporter"]
