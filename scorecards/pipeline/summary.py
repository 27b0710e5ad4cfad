"""Condenses the reports of an import: totals by dataset, and repeated messages once."""

import re
from collections import Counter
from dataclasses import dataclass, field

from scorecards.importers.base import Diagnostic
from scorecards.pipeline.import_runs import ImportReport
from scorecards.schemas.runs import RunResponse

# The parts in which repetitions of one message differ: ids, numbers and quoted values.
_VARIABLE_PART = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d[\d.,]*|'[^']*'")


@dataclass
class DatasetTotals:
    run_counts: Counter[str] = field(default_factory=Counter)  # by outcome label
    headline_counts: Counter[str] = field(default_factory=Counter)
    lower_is_better_metrics: set[str] = field(default_factory=set)


@dataclass
class MessageGroup:
    """Messages that differ only in their values. `subject` and `diagnostic` are those of the first."""

    label: str
    subject: str
    diagnostic: Diagnostic
    count: int = 0


class ImportSummary:
    def __init__(self) -> None:
        self.run_counts: Counter[str] = Counter()  # by outcome label, including rejected and skipped files
        self.totals_by_dataset: dict[str, DatasetTotals] = {}
        self.message_groups: dict[tuple[str, str], MessageGroup] = {}

    def add_report(self, report: ImportReport, label: str) -> None:
        if not report.records:
            self.run_counts[label] += 1
        if run := report.run:
            totals = self.totals_by_dataset.setdefault(run.dataset.id, DatasetTotals())
            totals.run_counts[label] += 1
            totals.headline_counts.update(filter(None, [run.headline]))
            totals.lower_is_better_metrics.update(report.lower_is_better_metrics)

    def add_message(self, label: str, subject: str, diagnostic: Diagnostic) -> int:
        """Return how often such a message has now occurred."""
        key = (label, _VARIABLE_PART.sub("", diagnostic.message))
        group = self.message_groups.setdefault(key, MessageGroup(label, subject, diagnostic))
        group.count += 1
        return group.count


def list_messages(report: ImportReport, label: str) -> list[tuple[str, str, Diagnostic]]:
    """Return the label, subject and diagnostic of each error and warning of `report`."""
    messages = [(label, report.path, diagnostic) for diagnostic in (report.error, report.reason) if diagnostic]
    if report.run:
        messages += [("warning", f"{report.path}: {_name_run(report.run)}", warning) for warning in report.warnings]
    return messages


def _name_run(run: RunResponse) -> str:
    return f"{run.harness} {run.model or ''}".rstrip()
