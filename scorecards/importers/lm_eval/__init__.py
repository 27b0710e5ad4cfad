"""The output of lm-evaluation-harness."""

from scorecards.importers.lm_eval.importer import LmEvalImporter

__all__ = ["LmEvalImporter"]
