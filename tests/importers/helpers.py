"""Helpers that write input files, parse them without a database, and read back what the `ingest` command stored."""

import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from scorecards.domain.attempts import prepare_attempts
from scorecards.domain.columns import MISSING_CODE, build_score_table
from scorecards.domain.pricing import PriceTable
from scorecards.importers.base import Diagnostic, ImportOptions, ParsedRun
from scorecards.importers.registry import read_path
from scorecards.pipeline.dry_run import DryRunBackend
from scorecards.pipeline.import_runs import import_runs
from scorecards.schemas.ingest import AttemptRequest, RunRequest
from scorecards.schemas.runs import RunResponse

TOKEN_FIELDS = ("inputTokens", "cachedInputTokens", "outputTokens")


def write_file(path, content):
    """Write bytes or text unchanged, and any other value as JSON."""
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def to_json_lines(documents):
    return "".join(f"{json.dumps(document)}\n" for document in documents)


@dataclass
class ParseResult:
    """The content of a `ParsedRun` after the options are applied, and the scores that it would be stored with."""

    run: RunRequest
    attempts: list[AttemptRequest]  # sorted by case and trial
    warnings: list[Diagnostic]
    scored: RunResponse

    @property
    def warning_text(self):
        return "\n".join(warning.message for warning in self.warnings)

    def get_summary(self, metric):
        return next(summary for summary in self.scored.summary if summary.metric == metric)

    def get_trace(self, attempt_index=0):
        return json.loads(bytes(self.attempts[attempt_index].trace))

    def list_usages(self):
        """Return each attempt's usage, completed from its trace."""
        return [record.computed_usage for record in self._records]

    def list_values(self):
        """Return each attempt's values by metric, including derived metrics."""
        columns = self._score_table.columns
        rows = zip(*(column.to_dense().values.tolist() for column in columns.values()), strict=True)
        return [
            {metric: None if math.isnan(value) else value for metric, value in zip(columns, row, strict=True)}
            for row in rows
        ]

    def list_passed(self):
        """Return whether each attempt passed on the headline metric, or None if it is unscored."""
        flags = self._score_table.get_column(self.scored.headline).flags.tolist()
        return [None if flag == MISSING_CODE else bool(flag) for flag in flags]

    def list_blames(self):
        return [attempt.failure.blame if attempt.failure else None for attempt in self.attempts]

    @cached_property
    def _records(self):
        prices = PriceTable(self.run.created_at or datetime.now(UTC))
        return [prepared.record for prepared in prepare_attempts(self.attempts, self.run.harness, prices)]

    @cached_property
    def _score_table(self):
        return build_score_table(self._records, [], self.run.headline)


def parse_path(path, **option_values):
    """Return a `ParseResult` for each run under `path`, and a `Diagnostic` for each rejection. Uses no database."""
    options, results, errors = ImportOptions(**option_values), [], []
    backend = DryRunBackend(get_real_backend=None)
    for name, item in read_path(path, path.name, options):
        if isinstance(item, ParsedRun):
            item.attempts = list(item.attempts)
        for report in import_runs(backend, [(name, item)], options):
            if report.run:
                attempts = sorted(item.attempts, key=lambda attempt: (attempt.case_id, attempt.trial))
                results.append(ParseResult(item.run, attempts, report.warnings, report.run))
            elif report.outcome == "refused":
                errors.append(report.error)
    return results, errors


def parse_runs(path, **option_values):
    results, errors = parse_path(path, **option_values)
    assert errors == []
    return results


def parse_run(path, **option_values):
    (result,) = parse_runs(path, **option_values)
    return result


def get_parse_error(path, **option_values):
    """Return the first error of a path that must give no run."""
    results, errors = parse_path(path, **option_values)
    assert results == []
    return errors[0]


def get_only_run(api):
    (run,) = api.list_runs()
    return run


def list_attempts(api, run):
    page = api.get(f"scorecards/{run['id']}/results", limit=200)
    assert page["next"] is None
    return page["results"]


def get_attempt(api, run, case_id):
    return api.get(f"scorecards/{run['id']}/attempt", caseId=case_id)


def sum_usage(attempts, *fields):
    """Return the sum of each of `fields` over `attempts`, or None for a field that no attempt has."""
    columns = [[attempt["usage"][field] for attempt in attempts if field in attempt["usage"]] for field in fields]
    return tuple(sum(values) if values else None for values in columns)


def list_reported_costs(attempts):
    usages = [attempt["usage"] for attempt in attempts]
    return [usage["usd"] for usage in usages if "usd" in usage and not usage.get("estimated")]


def dump_stored_runs(api):
    """Return every stored run and attempt as one JSON string, to search for secrets."""
    runs = api.list_runs()
    attempts = [get_attempt(api, run, attempt["caseId"]) for run in runs for attempt in list_attempts(api, run)]
    return json.dumps([runs, attempts])
