"""The import pipeline: apply the user's options to each parsed run, upload it, and report the outcome."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal

from everdict.core.errors import InvalidInputError, Problem
from everdict.core.formatting import format_quantity
from everdict.core.params import parse_params
from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest, split_version
from everdict.db import find_disk_full_error
from scorecards.domain.model_ids import UNKNOWN_MODEL
from scorecards.importers.base import IMPORTER_VERSION, Diagnostic, ImportItem, ImportOptions, ParsedRun, SkippedFile
from scorecards.importers.registry import READ_ERRORS, to_import_error
from scorecards.pipeline.backends import Backend
from scorecards.pipeline.directions import apply_directions
from scorecards.pipeline.stored_tables import StoredTableMatcher
from scorecards.pipeline.upload import upload_run
from scorecards.presenters import format_run
from scorecards.schemas.datasets import DatasetSettings
from scorecards.schemas.export import RecordBatch
from scorecards.schemas.ingest import UNVERSIONED, DatasetSpec, HarnessSpec, RunRequest
from scorecards.schemas.runs import (
    DatasetRef,
    HarnessInfo,
    IngestOutcome,
    IngestParams,
    RunListParams,
    RunResponse,
    RunStatus,
)
from scorecards.services.writes import IngestResult

# Source tools round their totals, at worst to 0.01%.
_ROUNDING_TOLERANCE = 0.000051
_MAX_SOURCE_ID_LENGTH = 200
_MAX_ROW_RUNS = 20
_RECORD_NOUNS = {
    "changes": "recorded change",
    "modelSettings": "set of model settings",
    "experiments": "experiment",
    "idempotencyKeys": "idempotency key",
    "workspace": "workspace name",
}


@dataclass
class ImportReport:
    """The outcome for one run, file or batch of exported records. It has one of `run`, `error` and `records`."""

    path: str
    outcome: IngestOutcome | Literal["skipped", "refused"]
    run: RunResponse | None = None
    error: Diagnostic | None = None
    warnings: list[Diagnostic] = field(default_factory=list)
    reason: Diagnostic | None = None  # why the outcome is "kept"
    records: str = ""  # such as "2 experiments"
    # What was understood, or for an error, what the user can choose from. An unknown role is empty.
    metrics: list[str] = field(default_factory=list)
    lower_is_better_metrics: set[str] = field(default_factory=set)
    column_roles: dict[str, str] = field(default_factory=dict)

    @property
    def outcome_label(self) -> str:
        return "imported" if self.outcome == "created" else self.outcome

    @property
    def description(self) -> str:
        return format_run(self.run) if self.run else self.records

    @property
    def has_option_hint(self) -> bool:
        """Whether an import option would change the outcome or resolve a warning."""
        return any(diagnostic and diagnostic.options for diagnostic in (self.error, self.reason, *self.warnings))


def build_error_report(path: str, error: Problem) -> ImportReport:
    return ImportReport(
        path,
        "refused",
        error=Diagnostic(error.message, tuple(error.data.get("options", ()))),
        metrics=error.data.get("metrics", []),
        column_roles=dict.fromkeys(error.data.get("columns", ()), ""),
    )


def import_runs(
    backend: Backend, items: Iterable[tuple[str, ImportItem | SkippedFile]], options: ImportOptions
) -> Iterator[ImportReport]:
    current_import, deferred = _Import(backend, options), []
    for path, item in items:
        if isinstance(item, SkippedFile):
            yield ImportReport(path, "skipped", error=Diagnostic(item.reason))
        elif isinstance(item, Problem):
            yield build_error_report(path, item)
        elif isinstance(item, ParsedRun) and item.run.unlisted and isinstance(item.attempts, list):
            deferred.append((path, item))  # it needs a roster, which a later file may declare
        else:
            yield from current_import.import_item(path, item)
    for path, item in deferred:
        yield from current_import.import_item(path, item)


class _Import:
    """One command or upload, across its files."""

    def __init__(self, backend: Backend, options: ImportOptions) -> None:
        self.backend, self.options = backend, options
        self.identity_counts: Counter[bytes] = Counter()
        self.datasets_without_roster: set[str] = set()
        self.table_matcher = StoredTableMatcher(backend)
        self.get_directions = cache(backend.get_directions)

    def import_item(self, path: str, item: ParsedRun | DatasetSettings | RecordBatch) -> Iterator[ImportReport]:
        try:
            if isinstance(item, DatasetSettings):
                self.backend.define_dataset(item)
                return
            if isinstance(item, ParsedRun) and (separate_runs := self.list_stored_separate_runs(path, item)):
                for separate_run in separate_runs:
                    yield from self.import_item(path, replace(separate_run, location=item.location))
                return
            report = self.restore_records(path, item) if isinstance(item, RecordBatch) else self.import_run(path, item)
        except (Problem, *READ_ERRORS) as error:
            problem = find_disk_full_error(error) or to_import_error(error)
            if problem.status in (401, 503):  # every remaining file would fail in the same way
                raise problem from None
            report = build_error_report(path, problem)
            if isinstance(item, ParsedRun):
                report.column_roles = item.column_roles
        yield report

    def list_stored_separate_runs(self, path: str, parsed: ParsedRun) -> list[ParsedRun]:
        """Return the trials of `parsed` as separate runs if one is stored that way, so that none is stored twice."""
        if parsed.list_separate_runs is None:
            return []

        def copy_with_options(original: ParsedRun) -> ParsedRun:
            copied = replace(original, run=deepcopy(original.run))
            _apply_options(copied, self.options.get_for_path(path))
            return copied

        matcher, run = self.table_matcher, copy_with_options(parsed).run
        if not matcher.has_runs(run) or matcher.has_source_id(run):
            return []
        separate_runs = parsed.list_separate_runs()
        return separate_runs if any(map(matcher.is_stored, map(copy_with_options, separate_runs))) else []

    def restore_records(self, path: str, batch: RecordBatch) -> ImportReport:
        created_count = self.backend.restore_records(batch).created
        records = format_quantity(created_count or len(batch.items), _RECORD_NOUNS.get(batch.type, "record"))
        return ImportReport(path, "created" if created_count else "unchanged", records=records)

    def import_run(self, path: str, parsed: ParsedRun) -> ImportReport:
        run, options, lower_is_better_metrics = parsed.run, self.options.get_for_path(path), set()
        if run.restored:
            _validate_restore_options(options)
            params = IngestParams()  # a restore never replaces a run
        else:
            _apply_options(parsed, options)
            origin = self.allocate_origin(parsed)
            params = IngestParams(options.replace, origin, options.keep_both, IMPORTER_VERSION)
            params.replaces_source_id = parsed.former_source_id or self.table_matcher.find_source_id(parsed)
            lower_is_better_metrics = apply_directions(
                parsed, options.directions, partial(self.get_directions, run.dataset.id)
            )
        if parsed.fallback_variant and _is_row_taken(self.backend, run):
            run.harness.variant = parsed.fallback_variant
        result = self.upload_run_or_summary(parsed, params)
        report = ImportReport(path, result.outcome, result.run, column_roles=parsed.column_roles)
        report.metrics = [summary.metric for summary in result.run.summary]
        report.lower_is_better_metrics = lower_is_better_metrics
        if result.outcome == "kept":
            report.reason = Diagnostic(
                result.reason or "the stored run is more complete", () if run.restored else ("replace",)
            )
        else:
            report.warnings += [*parsed.warnings, *_warn_on_score_mismatch(parsed, result.run)]
        if result.outcome in ("created", "replaced") and not run.restored:
            report.warnings += _warn_on_control_mismatch(self.backend, result.run)
        return report

    def allocate_origin(self, parsed: ParsedRun) -> str | None:
        """Return an id for a content-addressed run that stays the same when its results are corrected in its file."""
        if not parsed.is_content_addressed or parsed.location is None:
            return None
        run = parsed.run
        # A name identifies the run, so a correction of its timestamp or controls is still the same run.
        details = parsed.name or [run.created_at, sorted((run.controls or {}).items())]
        identity = encode_json([parsed.location, run.dataset.id, run.dataset.version, run.harness, details])
        occurrence_index = self.identity_counts[identity]
        self.identity_counts[identity] += 1
        return compute_digest(identity, encode_json(occurrence_index))

    def upload_run_or_summary(self, parsed: ParsedRun, params: IngestParams) -> IngestResult:
        run = parsed.run
        try:
            return upload_run(self.backend, run, parsed.attempts, params)
        except Problem as error:
            if parsed.fallback_summary is None or error.data.get("field") != "unlisted":
                raise
        run.summary, run.unlisted = parsed.fallback_summary, None
        result = upload_run(self.backend, run, (), params)
        if result.outcome != "kept" and run.dataset.id not in self.datasets_without_roster:
            self.datasets_without_roster.add(run.dataset.id)
            message = (
                f"runs of {run.dataset.id} that do not list their failed cases are imported as summary-only totals, "
                "because per-case results need a roster"
            )
            parsed.warnings.append(Diagnostic(message, ("cases",)))
        return result


def _validate_restore_options(options: ImportOptions) -> None:
    if options.metadata or options.note or options.hidden:
        raise InvalidInputError("an export is restored unchanged, so it takes no metadata, note or visibility")
    if options.override and any(
        (
            options.dataset,
            options.harness,
            options.model,
            options.variant,
            options.cases,
            options.headline,
            options.directions,
        )
    ):
        raise InvalidInputError("an export is restored unchanged, so it takes no dataset, harness or other override")


def _apply_options(parsed: ParsedRun, options: ImportOptions) -> None:
    run = parsed.run
    is_selected_dataset = _apply_id_option(run.dataset, options.dataset, override=options.override)
    _apply_id_option(run.harness, options.harness, override=options.override)
    if options.override or not run.harness.multi_model:
        run.harness.model = options.select_value(options.model, run.harness.model) or run.harness.model
    run.harness.variant = options.select_value(options.variant, run.harness.variant) or run.harness.variant
    if options.cases is not None and (options.override or (is_selected_dataset and run.dataset.cases is None)):
        run.dataset.cases = [*options.cases]
    if not parsed.column_roles:  # a table has already matched the option to a column's title
        run.headline = options.headline or run.headline
    _apply_provenance(run, options)
    if missing := [name for name in ("dataset", "harness") if not getattr(run, name).id]:
        raise InvalidInputError(f"the file does not name its {' or '.join(missing)}", options=missing)
    if parsed.is_content_addressed:
        if parsed.former_dataset_id not in (None, run.dataset.id) and not (options.dataset and options.override):
            parsed.former_source_id = _qualify_source_id(run, parsed.former_dataset_id)
        run.source_id = _qualify_source_id(run, run.dataset.id)
        if options.metadata:  # a pull request's run can have the same results as the main branch's
            run.source_id += f":{compute_digest(encode_json(run.metadata))[:12]}"
    if run.source_id and len(run.source_id) > _MAX_SOURCE_ID_LENGTH:
        run.source_id = f"{run.source_id[:160]}:{compute_digest(encode_json(run.source_id))}"


def _qualify_source_id(run: RunRequest, dataset_id: str | None) -> str:
    return f"{run.source_id}:{compute_digest(encode_json([dataset_id, run.dataset.version, run.harness]))[:12]}"


def _apply_provenance(run: RunRequest, options: ImportOptions) -> None:
    if options.metadata:
        given, recorded = dict(options.metadata), run.metadata or {}
        # Sorted, so that the order of the options does not change the run's digest.
        run.metadata = dict(sorted((recorded | given if options.override else given | recorded).items()))
    run.note = options.select_value(options.note, run.note) or run.note
    run.hidden = True if options.hidden else run.hidden


def _apply_id_option(spec: DatasetSpec | HarnessSpec, value: str | None, *, override: bool) -> bool:
    """Apply `value`, an `id[@version]`, to `spec` in place. Return False if `spec` keeps an id other than that one."""
    if not value:
        return True
    option_id, option_version = split_version(value)
    if override:
        spec.id, spec.version = option_id, option_version or spec.version
    elif spec.id in ("", option_id):
        spec.id, spec.version = option_id, spec.version or option_version
    return spec.id == option_id


def _is_row_taken(backend: Backend, run: RunRequest) -> bool:
    """Return whether another run from the same source format is in the row that `run` would join."""
    source_format = (run.source_id or "").partition(":")[0]
    source_ids = [
        other.source_id or "" for other in _list_row_runs(backend, run.dataset, run.harness, run.harness.model)
    ]
    return any(source_id != run.source_id and source_id.startswith(f"{source_format}:") for source_id in source_ids)


def _list_row_runs(
    backend: Backend, dataset: DatasetSpec | DatasetRef, harness: HarnessSpec | HarnessInfo, model: str | None
) -> list[RunResponse]:
    """Return the newest runs in one leaderboard row."""
    params = {
        "dataset": dataset.id,
        "datasetVersion": dataset.version or UNVERSIONED,
        "harness": harness.id,
        "harnessVersion": harness.version or UNVERSIONED,
        "variant": harness.variant,
        "model": None if harness.multi_model else model or UNKNOWN_MODEL,
        "status": RunStatus.SUCCEEDED,
        "limit": _MAX_ROW_RUNS,
    }
    return [
        run
        for run in backend.list_runs(parse_params(RunListParams, params)).results
        if (run.harness.variant, run.harness.multi_model) == (harness.variant, bool(harness.multi_model))
    ]


def _warn_on_score_mismatch(parsed: ParsedRun, run: RunResponse) -> Iterator[Diagnostic]:
    for metric, recorded_mean in parsed.recorded_means.items():
        mean = summary.mean if (summary := run.find_metric(metric)) else None
        if mean is None or abs(mean - recorded_mean) > _ROUNDING_TOLERANCE * max(1, abs(recorded_mean)):
            mean_text = "no score" if mean is None else f"{mean:.4f}"
            yield Diagnostic(
                f"{metric} is {mean_text} here and {recorded_mean:.4f} as recorded: {parsed.mismatch_cause}"
            )


def _warn_on_control_mismatch(backend: Backend, run: RunResponse) -> list[Diagnostic]:
    """Warn if `run` shares its row with a run that has different controls."""
    if not run.controls or run.status != RunStatus.SUCCEEDED:
        return []
    for other in _list_row_runs(backend, run.dataset, run.harness, run.model):
        names = sorted(run.controls.keys() | other.controls.keys()) if other.controls else []
        if differing := [name for name in names if run.controls.get(name) != other.controls.get(name)]:
            difference = f"{', '.join(differing)} {'differs' if len(differing) == 1 else 'differ'}"
            message = f"the run shares a row with run {other.id}, whose {difference}; a variant separates them"
            return [Diagnostic(message, ("variant",))]
    return []
