"""Prints the progress and the result of `ingest` and `pull`."""

import shlex

from django.conf import settings

from everdict.core.formatting import UNKNOWN_VALUE, format_quantity, sanitize_line
from everdict.management.base import EverdictCommand
from scorecards.importers.base import Diagnostic
from scorecards.pipeline.import_runs import ImportReport
from scorecards.pipeline.summary import DatasetTotals, ImportSummary, list_messages

MAX_LISTED_RUNS = 10  # more runs are shown as a table by dataset
MAX_LISTED_DATASETS = 30
MAX_REPEATED_MESSAGES = 3
_OPTION_FLAGS = {"columns": "--column ROLE=NAME", "directions": "--lower-is-better"}


class ImportPrinter:
    def __init__(self, command: EverdictCommand, *, is_verbose: bool, is_dry_run: bool) -> None:
        self.command, self.is_verbose, self.is_dry_run = command, is_verbose, is_dry_run
        self.summary = ImportSummary()
        self._run_lines: list[str] = []

    def print_report(self, report: ImportReport) -> None:
        label = "would import" if self.is_dry_run and not report.error else report.outcome_label
        self.summary.add_report(report, label)
        if report.records:
            self._print_line(f"{label:9} {report.records}")
        if report.run:
            line = f"{label:9} {report.path if self.is_dry_run else report.run.id}  {report.description}"
            if report.run.headline in report.lower_is_better_metrics:
                line += " · lower is better"
            if self.is_verbose:
                self._print_line(line)
            elif len(self._run_lines) <= MAX_LISTED_RUNS:
                self._run_lines.append(line)
        for message_label, subject, diagnostic in list_messages(report, label):
            if self.summary.add_message(message_label, subject, diagnostic) <= self._get_max_repeats(message_label):
                self.command.stderr.write(sanitize_line(f"{message_label} {subject}: {_format_diagnostic(diagnostic)}"))

    def print_summary(self, server_url: str | None, workspace_slug: str | None) -> None:
        for group in self.summary.message_groups.values():
            if (omitted_count := group.count - self._get_max_repeats(group.label)) > 0:
                message = f"{group.label}: {omitted_count:,} more like this (see --verbose): {group.diagnostic.message}"
                self.command.stderr.write(sanitize_line(message))
        run_count = sum(totals.run_counts.total() for totals in self.summary.totals_by_dataset.values())
        if run_count <= MAX_LISTED_RUNS:
            for line in self._run_lines:
                self._print_line(line)
            return
        datasets = sorted(self.summary.totals_by_dataset.items(), key=lambda item: -item[1].run_counts.total())
        rows = [_build_dataset_row(*item) for item in datasets[: None if self.is_verbose else MAX_LISTED_DATASETS]]
        self.command.print_table(["dataset", "runs", "headline", "outcome"], rows, left_aligned_columns=(0, 2, 3))
        if len(rows) < len(datasets):
            self._print_line(f"and {format_quantity(len(datasets) - len(rows), 'more dataset')} (see --verbose)")
        if not self.is_dry_run:
            self._print_line(_suggest_next_step(datasets[0][0], server_url, workspace_slug))

    def _get_max_repeats(self, label: str) -> int:
        """Each rejected file needs the user's attention, so a few more of those are shown."""
        if self.is_verbose:
            return 2**31
        return MAX_LISTED_RUNS if label in ("refused", "kept") else MAX_REPEATED_MESSAGES

    def _print_line(self, line: str) -> None:
        self.command.stdout.write(sanitize_line(line))


def format_run_counts(run_counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {label}" for label, count in run_counts.items()) or "no runs"


def _build_dataset_row(dataset: str, totals: DatasetTotals) -> list[str]:
    headlines = [
        metric + (" (lower is better)" if metric in totals.lower_is_better_metrics else "")
        for metric, _ in totals.headline_counts.most_common(3)
    ]
    run_count = f"{totals.run_counts.total():,}"
    return [dataset, run_count, ", ".join(headlines) or UNKNOWN_VALUE, format_run_counts(totals.run_counts)]


def _suggest_next_step(dataset: str, server_url: str | None, workspace_slug: str | None) -> str:
    arguments = ["everdict", "leaderboard", dataset]
    arguments += ["--url", server_url] if server_url else []
    arguments += ["--workspace", workspace_slug] if workspace_slug else []
    pages_url = server_url or settings.EVERDICT_PUBLIC_URL
    return f"Next: {shlex.join(arguments)}, or " + (f"open {pages_url}" if pages_url else "everdict serve")


def _format_diagnostic(diagnostic: Diagnostic) -> str:
    flags = " and ".join(_OPTION_FLAGS.get(option, f"--{option.replace('_', '-')}") for option in diagnostic.options)
    return f"{diagnostic.message} (see {flags})" if flags else diagnostic.message
