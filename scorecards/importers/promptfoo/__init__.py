"""The output of promptfoo."""

from scorecards.importers.promptfoo.importer import PromptfooImporter

__all__ = ["PromptfooImporter"]
