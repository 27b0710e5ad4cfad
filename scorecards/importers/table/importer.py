"""Reads a table with one row per attempt as one run for each dataset, harness, model and variant in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from everdict.core.errors import InvalidInputError, Problem
from everdict.core.formatting import format_quantity
from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest, get_most_common, split_version
from scorecards.domain.validation import encode_attempt_line, number_trials
from scorecards.importers.base import Diagnostic, ImportItem, ImportOptions, ParsedRun
from scorecards.importers.metric_names import infer_lower_is_better
from scorecards.importers.source import Source
from scorecards.importers.table.attempts import MetricColumn, build_attempts
from scorecards.importers.table.cells import NumberParser, parse_date_column
from scorecards.importers.table.columns import COLUMN_ROLES, GENERIC_CASE_RANK, Column, Table
from scorecards.importers.table.detection import find_records, is_result_table, read_sample
from scorecards.importers.table.documents import AmbiguousRowsError
from scorecards.importers.table.former_runs import list_former_attempts
from scorecards.importers.table.headline import select_headline
from scorecards.importers.table.labels import RunLabels, build_harnesses, group_rows_by_run
from scorecards.importers.table.pivot import pivot_long_table
from scorecards.importers.table.readers import read_csv_table, read_json_table
from scorecards.importers.table.roles import MULTI_COLUMN_ROLES, assign_roles, find_titled_column, validate_roles
from scorecards.importers.table.run_numbers import find_run_number_column
from scorecards.importers.table.tags import select_tag_columns, set_tags
from scorecards.importers.table.usage import clear_untracked_usage
from scorecards.schemas.ingest import AttemptRequest, DatasetSpec, HarnessSpec, RunRequest, Score


class ParsedRows(NamedTuple):
    """The table's values, by row index."""

    attempts: list[AttemptRequest]
    dates: Sequence[datetime | None]
    dataset_sizes: list[float | None]
    metrics: dict[str, MetricColumn]  # by name
    tag_columns: list[Column]


class TableImporter:
    def can_read(self, source: Source) -> bool:
        try:
            sample = read_sample(source)
        except AmbiguousRowsError:
            return True  # `read_runs` has the options, which can select a list
        return sample is not None and is_result_table(sample)

    def can_read_with_options(self, source: Source, options: ImportOptions) -> bool:
        """Return whether `source` has the columns that `options` name, which makes it a table of results."""
        column_roles = [*options.columns, *([("metric", options.headline)] if options.headline else [])]
        sample = read_sample(source, column_roles) if column_roles else None
        if sample is None or not (options.columns or sample.find_column("case")):
            return False
        return all(role == "rows" or find_titled_column(sample.columns, title) for role, title in column_roles)

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        if source.is_json:
            headline_roles = [("metric", options.headline)] if options.headline else []
            table = read_json_table(find_records(source, [*options.columns, *headline_roles]))
        else:
            table = read_csv_table(source.data)
        titles = table.titles
        try:
            validate_roles(options.columns)
            items = list(_read_table(table, options))
        except InvalidInputError as error:
            items = [error]
        run_number_column = find_run_number_column(table)

        @cache
        def read_separate_runs(title: str) -> dict[bytes, list[ParsedRun]]:
            runs_by_labels = defaultdict(list)
            for item in self.read_runs(source, replace(options, columns=[*options.columns, ("run", title)])):
                if isinstance(item, ParsedRun):
                    runs_by_labels[_encode_labels(item.run)].append(item)
            return runs_by_labels

        def list_separate_runs(title: str, labels: bytes) -> list[ParsedRun]:
            return read_separate_runs(title)[labels]

        for item in items:
            if isinstance(item, Problem):
                item.data |= InvalidInputError("", columns=titles).data  # masked like other error data
            elif run_number_column:
                item.list_separate_runs = partial(list_separate_runs, run_number_column.title, _encode_labels(item.run))
            yield item


def _encode_labels(run: RunRequest) -> bytes:
    return encode_json([run.dataset.id, run.dataset.version, run.harness])


def _read_table(source_table: Table, options: ImportOptions) -> Iterator[ParsedRun | Problem]:
    assign_roles(source_table, options.columns, is_one_dataset=options.override and bool(options.dataset))
    table = pivot_long_table(source_table)
    attempts, metrics, column_warnings = build_attempts(table)
    rows_by_run = group_rows_by_run(table)
    date_column = table.find_column("date")
    rows = ParsedRows(
        attempts,
        parse_date_column(date_column) if date_column else [None] * table.row_count,
        NumberParser(table).parse_role("size", "count"),
        {metric.name: metric for metric in metrics},
        select_tag_columns(table, {metric.column for metric in metrics}),
    )
    _remove_unused_metrics(attempts, rows_by_run)
    column_roles = _describe_roles(source_table, rows)

    @cache  # the runs of one dataset have the same metrics
    def get_headline(metric_names: tuple[str, ...]) -> str | None:
        scored_metrics = [metric for metric in rows.metrics.values() if metric.name in metric_names]
        return select_headline(table, scored_metrics, options.headline)

    table_warnings = [*_warn_on_totals(table), *column_warnings, *_warn_on_case_column(table)]
    harnesses = build_harnesses(list(rows_by_run))
    row_keys = {labels: _get_leaderboard_row_key(labels, harnesses[labels], options) for labels in rows_by_run}
    run_counts = Counter(row_keys.values())
    for labels, row_indices in rows_by_run.items():
        headline = get_headline(tuple(score.metric for score in attempts[row_indices[0]].scores or ()))
        try:
            parsed = _build_parsed_run(table, rows, row_indices, labels, harnesses[labels], headline)
        except Problem as error:
            yield error
            continue
        # Each of these warnings is attached only to the first run that it applies to.
        if (run_count := run_counts.pop(row_keys[labels], 1)) > 1:
            message = f"{run_count} of the table's runs share a leaderboard row; a variant column separates them"
            parsed.warnings.append(Diagnostic(message))
        parsed.warnings = table_warnings + parsed.warnings
        parsed.column_roles = column_roles
        table_warnings = []
        yield parsed


def _describe_roles(table: Table, rows: ParsedRows) -> dict[str, str]:
    """Return each title's key in `COLUMN_ROLES`. A column whose role another column fills is ignored."""
    metrics = {metric.column.title: metric for metric in rows.metrics.values()}
    tag_titles = {column.title for column in rows.tag_columns}
    is_long_form = table.find_column("metric_name") is not None
    roles = {}
    for column in table.columns:
        role, metric = column.heading.role, metrics.get(column.title)
        if column.title in tag_titles:
            role = "tag"
        elif metric and role == "outcome" and metric.is_verdict:
            role = "passed"
        elif metric and role not in ("passed", "score", "tokens") and not (is_long_form and role == "value"):
            role = "metric"
        elif role == "outcome":
            role = "status"
        elif role not in COLUMN_ROLES or _is_superseded(table, column):
            role = "ignored"
        roles[column.title] = role
    return {title: role for title, role in roles.items() if title}


def _is_superseded(table: Table, column: Column) -> bool:
    role = column.heading.role
    is_single = role not in MULTI_COLUMN_ROLES or (role == "variant" and column.heading.origin == "title")
    return is_single and table.find_column(role) is not column


def _warn_on_totals(table: Table) -> Iterator[Diagnostic]:
    if table.total_line_numbers:
        yield Diagnostic(f"totals rows were omitted: line {', '.join(map(str, table.total_line_numbers[:10]))}")


def _warn_on_case_column(table: Table) -> Iterator[Diagnostic]:
    selected, *alternatives = table.list_columns("case")
    # An `id` usually comes with a `name` or a `question`, but next to a `task` it can be a row number.
    alternatives = [column for column in alternatives if column.heading.name not in ("name", "question")]
    if alternatives and selected.heading.rank >= GENERIC_CASE_RANK:
        yield Diagnostic(f"case ids are read from {selected.title!r}, not {alternatives[0].title!r}", ("columns",))


def _get_leaderboard_row_key(labels: RunLabels, harness: HarnessSpec, options: ImportOptions) -> tuple[str | None, ...]:
    return (
        options.select_value(options.dataset, labels.dataset),
        labels.dataset_version,
        options.select_value(options.harness, labels.harness),
        labels.harness_version,
        options.model_resolver.get_key(options.select_value(options.model, harness.model)),
        options.select_value(options.variant, harness.variant),
    )


def _remove_unused_metrics(attempts: list[AttemptRequest], rows_by_run: Mapping[RunLabels, list[int]]) -> None:
    """Remove from each attempt, in place, the metrics that have no value anywhere in its dataset."""
    attempts_by_dataset: defaultdict[str, list[AttemptRequest]] = defaultdict(list)
    for labels, row_indices in rows_by_run.items():
        attempts_by_dataset[labels.dataset] += (attempts[row_index] for row_index in row_indices)
    for dataset_attempts in attempts_by_dataset.values():
        score_indices = _select_score_indices(dataset_attempts)
        if score_indices == list(range(len(dataset_attempts[0].scores or ()))):
            continue
        for attempt in dataset_attempts:
            if attempt.scores:
                attempt.scores = [attempt.scores[index] for index in score_indices]


def _select_score_indices(attempts: list[AttemptRequest]) -> list[int]:
    """Return the first scored metric, then the other scored ones by name, so that column order has no effect."""
    score_columns = zip(*(attempt.scores or () for attempt in attempts), strict=True)
    indices = {scores[0].metric: index for index, scores in enumerate(score_columns) if any(map(_is_scored, scores))}
    if not indices:
        return [0]
    headline, *other_metrics = indices
    return [indices[metric] for metric in (headline, *sorted(other_metrics))]


def _is_scored(score: Score) -> bool:
    return score.value is not None or score.passed is not None


def _build_parsed_run(
    table: Table,
    rows: ParsedRows,
    row_indices: list[int],
    labels: RunLabels,
    harness: HarnessSpec,
    headline: str | None,
) -> ParsedRun:
    _validate_unique_trials(table, rows.attempts, row_indices)
    attempts = [rows.attempts[row_index] for row_index in row_indices]
    clear_untracked_usage(attempts)
    warnings = _list_run_warnings(attempts, headline, has_blame_column=table.find_column("blame") is not None)
    attempts = sorted(number_trials(attempts), key=lambda attempt: (str(attempt.case_id), attempt.trial or 0))

    dataset_id, dataset_version = split_version(labels.dataset)
    dataset_size = int(max(rows.dataset_sizes[row_index] or 0 for row_index in row_indices))
    created_at = min(filter(None, (rows.dates[row_index] for row_index in row_indices)), default=None)
    judge_column = table.find_column("judge")
    # Hash the parsed values and not the file's bytes, so that a table that is saved again or sorted is the same run.
    digest = compute_digest(encode_json([labels, created_at]), *map(encode_attempt_line, attempts))
    # These follow the hash, because they do not change which run it is.
    _set_camel_case_directions(attempts, rows.metrics)
    for row_index in row_indices:
        _move_detail(rows.attempts[row_index].scores or [], headline)
        if rows.tag_columns:
            set_tags(rows.attempts[row_index], rows.tag_columns, row_index)
    run = RunRequest(
        DatasetSpec(dataset_id, labels.dataset_version or dataset_version, dataset_size or None),
        harness,
        created_at=created_at,
        judge_model=get_most_common(judge_column.cells[index] for index in row_indices) if judge_column else None,
        controls=dict(labels.settings) or None,
        headline=headline,
        source_id=f"table:{digest}",
    )
    parsed = ParsedRun(run, attempts, warnings, is_content_addressed=True, name=labels.run or None)
    parsed.list_former_attempts = partial(list_former_attempts, table, rows.attempts, row_indices)
    return parsed


def _set_camel_case_directions(attempts: list[AttemptRequest], metrics: Mapping[str, MetricColumn]) -> None:
    """The pipeline infers a direction from the metric's name, in which `errorRate` has become one word."""
    for index, score in enumerate(attempts[0].scores or ()):
        if infer_lower_is_better(metrics[score.metric].spelling) and not infer_lower_is_better(score.metric):
            for attempt in attempts:
                (attempt.scores or [])[index].lower_is_better = True


def _move_detail(scores: list[Score], headline: str | None) -> None:
    for score in scores[1:]:
        if score.metric == headline:
            score.detail, scores[0].detail = scores[0].detail, None


def _validate_unique_trials(table: Table, attempts: list[AttemptRequest], row_indices: list[int]) -> None:
    first_rows: dict[tuple[object, int], int] = {}
    for row_index in row_indices:
        attempt = attempts[row_index]
        if attempt.trial is None:
            continue
        first_row = first_rows.setdefault((attempt.case_id, attempt.trial), row_index)
        if first_row != row_index:
            raise InvalidInputError(
                f"lines {table.line_numbers[first_row]} and {table.line_numbers[row_index]} are both case "
                f"{attempt.case_id!r}, trial {attempt.trial}; remove one, assign a column the role variant or run, "
                f"or assign {table.get_column('trial').title[:60]!r} the role ignored to read every row as a trial",
                options=["columns"],
            )


def _list_run_warnings(
    attempts: list[AttemptRequest], headline: str | None, *, has_blame_column: bool
) -> list[Diagnostic]:
    """Call it before trials are numbered."""
    messages = []
    unnumbered_counts = Counter(attempt.case_id for attempt in attempts if attempt.trial is None)
    if repeated_count := sum(count > 1 for count in unnumbered_counts.values()):
        messages.append(
            f"the repeated rows of {format_quantity(repeated_count, 'case')} are read as trials; "
            "add a trial column, or a variant column"
        )
    error_count = sum(
        not _is_scored(score)
        for attempt in attempts
        if attempt.failure and attempt.failure.blame == "agent"
        for score in attempt.scores or ()
        if score.metric == headline
    )
    if error_count and not has_blame_column:
        messages.append(
            f"counted as failed: {format_quantity(error_count, 'row')} with an error and no result; "
            "a blame column can change that"
        )
    return [Diagnostic(message) for message in messages]
